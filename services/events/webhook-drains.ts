import type { EndpointRef } from '../../domain/events/webhooks.ts';
import { RetryLaterError } from '../retry-later.ts';
import { startWebhookDrain, type WebhookDrain, type WebhookQueue } from './drain-webhooks.ts';

const SHUTDOWN_RETRY_DELAY_MS = 1_000;

/** The drains that run in this process's activities. */
export interface WebhookDrains {
  /** Runs a drain, and resolves to true if another must follow it. */
  run(ref: EndpointRef, cancellation: AbortSignal): Promise<boolean>;
  /** Returns false if this process has no drain for the endpoint. */
  wake(ref: EndpointRef): boolean;
  /** Stops every drain, and rejects new ones, so that Temporal retries them on another worker. */
  stop(): void;
}

export function getEndpointKey({ tenant, endpoint }: EndpointRef): string {
  return `${tenant} ${endpoint}`;
}

export function createWebhookDrains(createQueue: (ref: EndpointRef) => WebhookQueue): WebhookDrains {
  const drains = new Map<string, WebhookDrain>();
  let isStopped = false;
  return {
    async run(ref, cancellation) {
      const key = getEndpointKey(ref);
      // The drain of an activity that timed out, or whose workflow was terminated, can still be running.
      for (let previous = drains.get(key); previous; previous = drains.get(key)) {
        previous.stop();
        await Promise.allSettled([previous.result]);
      }
      if (isStopped || cancellation.aborted) throw new RetryLaterError(SHUTDOWN_RETRY_DELAY_MS);
      const drain = startWebhookDrain(createQueue(ref));
      drains.set(key, drain);
      cancellation.addEventListener('abort', drain.stop);
      return drain.result.finally(() => drains.delete(key));
    },
    wake(ref) {
      const drain = drains.get(getEndpointKey(ref));
      drain?.wake();
      return drain !== undefined;
    },
    stop() {
      isStopped = true;
      for (const drain of drains.values()) drain.stop();
    },
  };
}
