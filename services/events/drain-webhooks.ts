import { isEndpointFailure, isWebhookExpired, type WebhookResult } from '../../domain/events/webhook-attempts.ts';
import type { WebhookEndpoint } from '../../domain/events/webhooks.ts';
import type { CompletedWebhook, DueWebhook } from '../../store/events/webhook-queue.ts';

/** Per endpoint. A post counts until its result is recorded, so a crash repeats at most this many. */
const MAX_CONCURRENT_POSTS = 50;
/** Results are recorded together: when this many are ready, when no post is in flight, or after the delay. */
const RESULT_BATCH_SIZE = 40;
const MAX_RESULT_DELAY_MS = 50;
/** After this many consecutive failures, an endpoint receives only probes until one succeeds. */
const FAILURE_THRESHOLD = 50;
const PROBES_PER_INTERVAL = 10;
const PROBE_INTERVAL_MS = 1_000;
/** An idle drain stays available this long, so that a trickle of events shares one workflow and one activity. */
export const DRAIN_IDLE_TIMEOUT_MS = 30_000;
/** With the time that the last posts can take, this is below the activity's `startToCloseTimeout`. */
const MAX_DRAIN_DURATION_MS = 4 * 60_000;

export interface WebhookQueue {
  findEnabledEndpoint(): Promise<WebhookEndpoint | undefined>;
  /** Must not reject. */
  attempt(endpoint: WebhookEndpoint, delivery: DueWebhook): Promise<WebhookResult>;
  recordAndClaim(request: { results: CompletedWebhook[]; inFlightIds: string[]; limit: number }): Promise<DueWebhook[]>;
}

export interface WebhookDrain {
  /** Resolves to true if the drain was stopped or ran out of time, and to false if it was idle. */
  result: Promise<boolean>;
  /** Reports that a delivery is due. The drain does not poll. */
  wake(): void;
  /** Ends the drain once the posts in flight are recorded. */
  stop(): void;
}

/** Posts one endpoint's due webhook deliveries until it has been idle for `DRAIN_IDLE_TIMEOUT_MS`. */
export function startWebhookDrain(queue: WebhookQueue): WebhookDrain {
  const inFlightPosts = new Map<string, Promise<void>>();
  const results: CompletedWebhook[] = [];
  const stopsAt = performance.now() + MAX_DRAIN_DURATION_MS;
  let isStopped = false;
  let mayHaveDueDeliveries = true;
  let consecutiveFailureCount = 0;
  let nextProbeAt = 0;
  let interruptWait = (): void => {};

  const isEndpointFailing = (): boolean => consecutiveFailureCount >= FAILURE_THRESHOLD;

  /** Resolves to true after `timeoutMs`, or earlier to false when the drain's state changes. */
  function waitForChange(timeoutMs: number): Promise<boolean> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, timeoutMs, true);
      interruptWait = () => {
        clearTimeout(timer);
        resolve(false);
      };
    });
  }

  const isResultBatchReady = (): boolean => results.length >= RESULT_BATCH_SIZE || inFlightPosts.size === 0;

  function getClaimLimit(): number {
    if (isStopped || !mayHaveDueDeliveries) return 0;
    const freeSlotCount = MAX_CONCURRENT_POSTS - inFlightPosts.size;
    if (!isEndpointFailing()) return freeSlotCount;
    return performance.now() < nextProbeAt ? 0 : Math.min(freeSlotCount, PROBES_PER_INTERVAL);
  }

  function failWithoutPost({ id }: DueWebhook, error: string): void {
    results.push({ id, status: 'FAILED', attempt: { at: new Date().toISOString(), error } });
  }

  async function postDelivery(endpoint: WebhookEndpoint, delivery: DueWebhook): Promise<void> {
    nextProbeAt = performance.now() + PROBE_INTERVAL_MS;
    const result = await queue.attempt(endpoint, delivery);
    consecutiveFailureCount = isEndpointFailure(result.attempt) ? consecutiveFailureCount + 1 : 0;
    inFlightPosts.delete(delivery.id);
    results.push({ id: delivery.id, ...result });
    if (results.length === 1 || isResultBatchReady()) interruptWait();
  }

  async function recordAndPost(limit: number): Promise<void> {
    // Cleared before the query, so that a `wake` during it is not lost.
    if (limit > 0) mayHaveDueDeliveries = false;
    const inFlightIds = [...inFlightPosts.keys()];
    const deliveries = await queue.recordAndClaim({ results: results.splice(0), inFlightIds, limit });
    if (deliveries.length === 0) return;
    if (deliveries.length === limit) mayHaveDueDeliveries = true;
    const endpoint = await queue.findEnabledEndpoint();
    for (const delivery of deliveries) {
      if (!endpoint) failWithoutPost(delivery, 'The endpoint is disabled or deleted');
      else if (isEndpointFailing() && isWebhookExpired(delivery, new Date()))
        failWithoutPost(delivery, 'The endpoint was still failing when the retry period ended');
      else inFlightPosts.set(delivery.id, postDelivery(endpoint, delivery));
    }
  }

  async function runLoop(): Promise<boolean> {
    while (true) {
      if (results.length > 0 && !isResultBatchReady()) await waitForChange(MAX_RESULT_DELAY_MS);
      if (performance.now() >= stopsAt) isStopped = true;
      const limit = getClaimLimit();
      if (results.length > 0 || limit > 0) await recordAndPost(limit);
      else if (inFlightPosts.size > 0) await waitForChange(DRAIN_IDLE_TIMEOUT_MS);
      else if (isStopped) return true;
      else if (mayHaveDueDeliveries) await waitForChange(nextProbeAt - performance.now());
      else if (await waitForChange(DRAIN_IDLE_TIMEOUT_MS)) return false;
    }
  }

  return {
    result: runLoop().catch(async (error) => {
      // The activity's retry must not add its posts to those still in flight.
      await Promise.all(inFlightPosts.values());
      throw error;
    }),
    wake() {
      mayHaveDueDeliveries = true;
      interruptWait();
    },
    stop() {
      isStopped = true;
      interruptWait();
    },
  };
}
