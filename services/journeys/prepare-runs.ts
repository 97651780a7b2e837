import { isClientError, NotFoundError, Problem } from '../../domain/errors.ts';
import { computeRunId } from '../../domain/journeys/ids.ts';
import type { RunData, RunRequest } from '../../domain/journeys/run.ts';
import { checkRunStart, omitStepResultIssues, toStepProblem } from '../../domain/journeys/start-checks.ts';
import { buildStepKey, buildStepRequest } from '../../domain/journeys/step-request.ts';
import { toCanonicalJson } from '../../domain/json.ts';
import { resolveRecipient } from '../../domain/notification/delivery-messages.ts';
import type { Origin } from '../../domain/notification/notification.ts';
import { listAddresses, type Recipient } from '../../domain/recipients/recipient.ts';
import type { NewRun } from '../../store/journeys/insert-runs.ts';
import { readJourney } from '../../store/journeys/journeys.ts';
import { findRecipients } from '../../store/recipients/recipients.ts';
import type { Store } from '../../store/store.ts';
import { getTenantConfig } from '../../store/tenants/tenant-config.ts';
import { prepareSubmissions } from '../acceptance/prepare-submissions.ts';
import { runWithRenderQuota } from '../templates/render-quota.ts';

/** A request to start a run, from REST or from a route. */
export interface RunSubmission extends Pick<RunData, 'event'> {
  /** The idempotency key. */
  key: string;
  journeyCode: string;
  origin: Origin;
  request: RunRequest;
  /** The `occurredAt` of the Kafka event that starts the run. */
  occurredAt?: Date;
}

export interface PreparedRun {
  submission: RunSubmission;
  result: NewRun | Problem;
}

/** Its hash is stored, to distinguish a replay from the reuse of an idempotency key, so its format must not change. */
export function computeRunFingerprint({ journeyCode, request }: RunSubmission): string {
  return toCanonicalJson({ journeyCode, request });
}

interface BuildOptions {
  storedRecipient: Recipient | undefined;
  /** In epoch milliseconds. */
  startedAt: number;
  /** Default: the current revision. */
  revision?: number;
}

/** Throws for every error that is known before the run starts, while it can still be returned to the caller. */
export async function buildRun(
  store: Store,
  tenant: string,
  submission: RunSubmission,
  { storedRecipient, startedAt, revision }: BuildOptions,
): Promise<NewRun> {
  const { key, journeyCode, origin, request, event, occurredAt } = submission;
  const journey = await readJourney(store, tenant, journeyCode, revision);
  if (!journey)
    throw new NotFoundError(`No journey has the code ${journeyCode}${revision ? ` and the revision ${revision}` : ''}`);
  const { profile } = await getTenantConfig(store, tenant);
  const id = computeRunId(key);
  const data: RunData = { request, event, outputs: {} };
  const recipient = resolveRecipient({ ...request, templateCode: '' }, storedRecipient, profile.region);
  const context = { now: startedAt, recipient, timeZone: recipient?.timeZone ?? profile.timeZone };
  const sendSteps = await runWithRenderQuota(tenant, () => checkRunStart(journey.program, data, context));

  const prepared = await prepareSubmissions(
    store,
    tenant,
    sendSteps.map((step) => ({
      key: buildStepKey(id, step.id),
      origin,
      event,
      request: buildStepRequest(data, step, context.timeZone),
    })),
  );
  for (const [index, step] of sendSteps.entries()) {
    const result = prepared[index]?.result;
    const problem = result instanceof Problem && omitStepResultIssues(journey.program, step.id, result);
    if (problem) throw toStepProblem(step.id, problem);
  }
  return {
    id,
    journey,
    origin,
    partyId: request.partyId ?? storedRecipient?.partyId,
    addresses: request.to && recipient ? listAddresses(recipient) : [],
    correlationKey: request.correlationKey ?? id,
    fingerprint: computeRunFingerprint(submission),
    occurredAt,
    data,
  };
}

/** Builds a run or a client error for each submission. Writes nothing. */
export async function prepareRuns(
  store: Store,
  tenant: string,
  submissions: readonly RunSubmission[],
): Promise<PreparedRun[]> {
  const recipients = await findRecipients(
    store,
    tenant,
    submissions.map(({ request }) => request),
  );
  const prepared: PreparedRun[] = [];
  for (const [index, submission] of submissions.entries()) {
    const options = { storedRecipient: recipients[index], startedAt: Date.now() };
    const result = await buildRun(store, tenant, submission, options).catch((error) =>
      isClientError(error) ? error : Promise.reject(error),
    );
    prepared.push({ submission, result });
  }
  return prepared;
}
