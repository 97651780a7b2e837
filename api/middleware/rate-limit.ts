import { reserveSendTimes } from '../../store/providers/rate-limiters.ts';
import type { Store } from '../../store/store.ts';

/** Allows a burst of one second of the quota. */
const BURST_MS = 1_000;
/** Each process reserves this much of the shared quota per query, so that most requests need no database call. */
const RESERVATION_MS = 25;

/** Consumes one request from the tenant's quota, shared by all API replicas. Resolves to false if it is exhausted. */
export type CheckRateLimit = (tenant: string, limiterName: string, requestsPerSecond: number) => Promise<boolean>;

interface TokenBucket {
  requestsPerSecond: number;
  tokenCount: number;
  blockedUntil: number;
  pendingRefill?: Promise<void>;
}

export function createRequestRateLimiter(store: Store): CheckRateLimit {
  const buckets = new Map<string, TokenBucket>();

  async function refillBucket(tenant: string, limiterName: string, bucket: TokenBucket): Promise<void> {
    const reservedTokens = Math.ceil((bucket.requestsPerSecond * RESERVATION_MS) / 1000);
    const reservedMs = (reservedTokens * 1000) / bucket.requestsPerSecond;
    const { waitsMs } = await reserveSendTimes(store, tenant, limiterName, reservedMs, [BURST_MS - reservedMs]);
    if (waitsMs[0] === undefined) {
      bucket.blockedUntil = Date.now() + RESERVATION_MS;
    } else {
      bucket.tokenCount += reservedTokens;
    }
  }

  return async (tenant, limiterName, requestsPerSecond) => {
    const bucketKey = `${tenant} ${limiterName}`;
    const existing = buckets.get(bucketKey);
    const bucket: TokenBucket =
      existing?.requestsPerSecond === requestsPerSecond
        ? existing
        : { requestsPerSecond, tokenCount: 0, blockedUntil: 0 };
    buckets.set(bucketKey, bucket);
    while (bucket.tokenCount === 0) {
      if (Date.now() < bucket.blockedUntil) return false;
      bucket.pendingRefill ??= refillBucket(tenant, limiterName, bucket).finally(() => {
        bucket.pendingRefill = undefined;
      });
      await bucket.pendingRefill;
    }
    bucket.tokenCount -= 1;
    return true;
  };
}
