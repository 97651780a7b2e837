import { randomUUID } from 'node:crypto';
import type { ApiClient, Json } from '../harness/api-client.ts';
import { waitUntil } from '../harness/wait-until.ts';

export const DELAY_STEPS = [{ id: 'pause', type: 'delay', duration: '1h' }];

export const postRun = (api: ApiClient, code: string, body: object, key: string = randomUUID()) =>
  api.request('POST', `/journeys/${code}/runs`, body, { 'x-channel': 'WEB', 'x-idempotency-key': key });

export async function startRun(api: ApiClient, code: string, body: object): Promise<string> {
  const response = await postRun(api, code, body);
  if (response.status !== 201) throw new Error(`HTTP ${response.status}: ${JSON.stringify(response.body)}`);
  return response.body.runId;
}

export const waitForRun = (api: ApiClient, runId: string, predicate: (run: Json) => unknown): Promise<Json> =>
  waitUntil(`run ${runId}`, async () => {
    const run = await api.requestOrThrow('GET', `/journey-runs/${runId}`);
    if (!predicate(run)) throw new Error(`Run does not satisfy the predicate: ${JSON.stringify(run)}`);
    return run;
  });

export const getStepStatuses = ({ steps }: Json): Record<string, string> =>
  Object.fromEntries(steps.map(({ id, status }: Json) => [id, status]));

export const waitForRunEnd = (api: ApiClient, runId: string) =>
  waitForRun(api, runId, ({ status }) => status !== 'RUNNING');

export const waitForStep = (api: ApiClient, runId: string, stepId: string, status = 'WAITING') =>
  waitForRun(api, runId, (run) => getStepStatuses(run)[stepId] === status);
