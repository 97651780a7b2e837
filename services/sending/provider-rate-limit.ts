import { setTimeout } from 'node:timers/promises';
import { isUnavailableError } from '../../domain/errors.ts';
import type { ProviderRateLimit } from '../../domain/notification/lifecycle/next-send-action.ts';
import type { Priority } from '../../domain/notification/notification.ts';
import { getMaxRateWaitMs, getRatePerSecond } from '../../domain/providers/availability.ts';
import type { ProviderAccount } from '../../domain/providers/provider-account.ts';
import { createBatcher } from '../../lib/batcher.ts';
import { reserveSendTimes } from '../../store/providers/rate-limiters.ts';
import type { Store } from '../../store/store.ts';

const MAX_RESERVATIONS_PER_TRANSACTION = 1_000;

/** This process's access to the rate limiters, which all workers share. */
export interface RateLimiters {
  /** The time until the next free send time, as of this process's last reservation. */
  getBacklogMs(account: ProviderAccount, priority: Priority): number;
  /** Reserves a send time and waits for it. Returns false if none is available within `maxWaitMs`. */
  waitForSendTime(tenant: string, rateLimit: ProviderRateLimit): Promise<boolean>;
}

interface Limiter {
  /** Stored in the database. */
  name: string;
  perSecond: number;
}

interface ReservationRequest extends Limiter {
  tenant: string;
  maxWaitMs: number;
}

/** Every message passes the last limiter, and one that is not critical first passes a slower one. */
function listLimiters(account: ProviderAccount, priority: Priority): Limiter[] {
  const perSecond = getRatePerSecond(account, priority);
  if (!perSecond || !account.ratePerSecond) return [];
  const sharedLimiter = { name: `${account.id} all`, perSecond: account.ratePerSecond };
  return priority === 'critical' ? [sharedLimiter] : [{ name: `${account.id} ordinary`, perSecond }, sharedLimiter];
}

export function createRateLimiters(store: Store): RateLimiters {
  const freeTimes = new Map<string, number>();
  const reserveSendTime = createBatcher<ReservationRequest, number | undefined>({
    maxSize: MAX_RESERVATIONS_PER_TRANSACTION,
    isBatchWideError: isUnavailableError,
    async run(name, requests) {
      const [{ tenant, perSecond }] = requests;
      const maxWaitsMs = requests.map(({ maxWaitMs }) => maxWaitMs);
      const { waitsMs, backlogMs } = await reserveSendTimes(store, tenant, name, 1000 / perSecond, maxWaitsMs);
      freeTimes.set(name, performance.now() + backlogMs);
      return waitsMs;
    },
  });

  return {
    getBacklogMs: (account, priority) =>
      Math.max(0, ...listLimiters(account, priority).map(({ name }) => (freeTimes.get(name) ?? 0) - performance.now())),
    async waitForSendTime(tenant, { account, priority, maxWaitMs }) {
      for (const [index, limiter] of listLimiters(account, priority).entries()) {
        // A reservation on the first limiter is not given up for a short wait on the second.
        const request = { ...limiter, tenant, maxWaitMs: index === 0 ? maxWaitMs : getMaxRateWaitMs(priority, true) };
        const waitMs = await reserveSendTime(limiter.name, request);
        if (waitMs === undefined) return false;
        if (waitMs >= 1) await setTimeout(waitMs);
      }
      return true;
    },
  };
}
