import { type PollingLoop, startPollingLoop } from '../../lib/polling-loop.ts';
import type { ServiceContext } from '../../services/context.ts';
import { DRAIN_IDLE_TIMEOUT_MS } from '../../services/events/drain-webhooks.ts';
import { getEndpointKey, type WebhookDrains } from '../../services/events/webhook-drains.ts';
import { findDueEndpoints } from '../../store/cross-tenant.ts';
import type { WorkflowClient } from '../temporal/workflow-client.ts';

/** A drain starts after each signal and outlasts this interval, so a second signal within it would add nothing. */
const MIN_SIGNAL_INTERVAL_MS = DRAIN_IDLE_TIMEOUT_MS / 2;

/**
 * Wakes the drain of each endpoint that has a due delivery, or signals its workflow, which starts it if necessary.
 * A delivery stays due until its result is recorded, so one that a drain misses as it ends is found by the next poll.
 */
export function startWebhookMonitor(
  { store, log }: ServiceContext,
  workflows: WorkflowClient,
  drains: WebhookDrains,
): PollingLoop {
  const signalTimes = new Map<string, number>();
  return startPollingLoop(log, {
    name: 'Starting webhook workflows',
    intervalMs: 500,
    async run() {
      const now = performance.now();
      for (const [key, signaledAt] of signalTimes) {
        if (now - signaledAt >= MIN_SIGNAL_INTERVAL_MS) signalTimes.delete(key);
      }
      const endpoints = (await findDueEndpoints(store)).filter(
        (ref) => !drains.wake(ref) && !signalTimes.has(getEndpointKey(ref)),
      );
      await Promise.all(
        endpoints.map(async (ref) => {
          await workflows.wakeWebhookEndpoint(ref);
          signalTimes.set(getEndpointKey(ref), now);
        }),
      );
      return false;
    },
  });
}
