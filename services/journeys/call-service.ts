import { z } from 'zod';
import { MAX_DATA_BYTES } from '../../domain/journeys/definition.ts';
import { findDataIssue } from '../../domain/journeys/events.ts';
import type { FetchEffect, FetchResult } from '../../domain/journeys/interpreter.ts';
import { validateJson } from '../../domain/json.ts';
import { callHttp } from '../../providers/http/http-call.ts';
import { isSuccess, JSON_HEADERS } from '../../providers/http/http-send.ts';
import { tryParseJson } from '../../providers/json.ts';
import { type Egress, GATEWAY_TIMEOUT_MS } from '../../providers/provider.ts';
import type { RunSnapshot } from '../../store/journeys/run-snapshots.ts';

/** The attempt at the deadline still gets this long. */
const MIN_CALL_TIMEOUT_MS = 1_000;

function parseResponseBody(text: string): FetchResult {
  const data = tryParseJson(text, z.unknown());
  if (data === undefined) return { error: `The response is not JSON of at most ${MAX_DATA_BYTES} bytes` };
  try {
    validateJson(data);
  } catch {
    return { error: 'The response is nested too deep, or contains a NUL character or an unpaired surrogate' };
  }
  const issue = findDataIssue(data);
  return issue ? { error: `The response ${issue.message}` } : { data };
}

/** Makes one attempt of a `fetch` step. Only a 2xx response with JSON is a result, so a failure never selects a branch. */
export async function callTenantService(
  egress: Egress,
  { ref, journeyCode, correlationKey, run }: RunSnapshot,
  { step, url }: FetchEffect,
  remainingMs: number,
): Promise<FetchResult> {
  const { method = 'GET', headers } = step;
  const { partyId = null, accountId = null, variables = {} } = run.data.request;
  const body = { runId: ref.id, journeyCode, stepId: step.id, partyId, accountId, correlationKey, variables };
  const response = await callHttp(egress, {
    url,
    method,
    timeoutMs: Math.min(Math.max(remainingMs, MIN_CALL_TIMEOUT_MS), GATEWAY_TIMEOUT_MS),
    ...(method === 'POST' ? { headers: { ...headers, ...JSON_HEADERS }, body: JSON.stringify(body) } : { headers }),
  });
  if ('outcome' in response) return { error: response.reason };
  return isSuccess(response) ? parseResponseBody(response.text) : { error: `HTTP ${response.status}` };
}
