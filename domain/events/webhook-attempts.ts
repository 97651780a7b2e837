import type { WebhookAttempt, WebhookStatus } from './webhooks.ts';

const SECOND_MS = 1_000;
const MINUTE_MS = 60 * SECOND_MS;
const HOUR_MS = 60 * MINUTE_MS;

/** About three days in total, to outlast an endpoint outage over a weekend. */
const RETRY_DELAYS_MS = [
  2 * SECOND_MS,
  10 * SECOND_MS,
  MINUTE_MS,
  5 * MINUTE_MS,
  30 * MINUTE_MS,
  2 * HOUR_MS,
  5 * HOUR_MS,
  10 * HOUR_MS,
  14 * HOUR_MS,
  20 * HOUR_MS,
  24 * HOUR_MS,
];
const RETRY_PERIOD_MS = RETRY_DELAYS_MS.reduce((sum, delayMs) => sum + delayMs);

export const HTTP_GONE = 410;
/** These responses reject one event, and show that the endpoint is running. */
const EVENT_REJECTION_STATUSES = [400, 409, 413, 422];

export interface WebhookResult {
  status: WebhookStatus;
  attempt: WebhookAttempt;
  /** Set if `status` is `PENDING`. */
  retryDelayMs?: number;
}

function isAccepted({ status }: WebhookAttempt): boolean {
  return status !== undefined && status >= 200 && status < 300;
}

/** `failureCount` excludes `attempt`. */
export function getWebhookResult(attempt: WebhookAttempt, failureCount: number, retryAfterMs = 0): WebhookResult {
  if (isAccepted(attempt)) return { status: 'DELIVERED', attempt };
  const delayMs = RETRY_DELAYS_MS[failureCount];
  if (delayMs === undefined || attempt.status === HTTP_GONE) return { status: 'FAILED', attempt };
  return { status: 'PENDING', attempt, retryDelayMs: Math.max(delayMs, retryAfterMs) };
}

/** True if the attempt's failure is likely to repeat for any other event. */
export function isEndpointFailure(attempt: WebhookAttempt): boolean {
  return !isAccepted(attempt) && !EVENT_REJECTION_STATUSES.includes(attempt.status ?? 0);
}

/**
 * True if a delivery to a failing endpoint ends without its remaining attempts. Probes are too few to exhaust the
 * retries of a large backlog, and a pending delivery keeps its notification from being purged.
 */
export function isWebhookExpired({ createdAt, dueAt }: { createdAt: Date; dueAt: Date }, now: Date): boolean {
  return now.getTime() - createdAt.getTime() > RETRY_PERIOD_MS && now.getTime() - dueAt.getTime() > HOUR_MS;
}
