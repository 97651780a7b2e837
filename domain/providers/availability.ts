// When a provider may be called, given its circuit and its rate limit. What may not be sent waits in the queue.

import type { Priority } from '../notification/notification.ts';
import type { ProviderAccount } from './provider-account.ts';

/** How long a provider with an open circuit is skipped in favour of another. */
const SKIP_DURATION_MS = 10_000;
const PROBE_INTERVAL_MS = { min: 1_000, max: 5_000 };
const LAST_ATTEMPT_PROBE_INTERVAL_MS = { min: 60_000, max: 600_000 };

/** Limits duplicates: each attempt with an unknown outcome may have reached the recipient. */
export const MAX_UNKNOWN_OUTCOMES = 3;

/** The fraction of a provider's rate available to `normal` and `bulk`. The remainder is reserved for `critical`. */
const NON_CRITICAL_RATE_FRACTION = 0.9;

/**
 * Lengths of a rate limiter's backlog of reservations. The dispatcher refills it from `low` to `high` with rows of
 * blocked partitions, which may wait up to `max`. Other rows reserve only below `unblocked`, so they cannot overtake.
 */
const RATE_BACKLOG_MS = { unblocked: 400, low: 700, high: 1_500, max: 5_000 };

/** The state after consecutive failures. */
export interface OpenCircuit {
  /** True if several notifications have failed, so the cause is the provider and not one message. */
  isOutage: boolean;
  /** True if the last failure was an account error. */
  isAccountError: boolean;
  openMs: number;
  /** The time since the last call started, or since the circuit opened. */
  idleMs: number;
}

/** One process's view of a provider, for one priority. */
export interface ProviderLoad {
  openCircuit?: OpenCircuit;
  /** The time until the provider may be called, or 0. */
  pauseMs: number;
  /** The time until the rate limiter's next free reservation. */
  rateBacklogMs: number;
}

/** The interval grows with the outage. A message that one more unknown outcome would fail is a probe only rarely. */
export function isProbeDue({ openMs, idleMs }: OpenCircuit, unknownOutcomes: number): boolean {
  const { min, max } = unknownOutcomes < MAX_UNKNOWN_OUTCOMES - 1 ? PROBE_INTERVAL_MS : LAST_ATTEMPT_PROBE_INTERVAL_MS;
  return idleMs >= Math.min(Math.max(openMs - idleMs, min), max);
}

/** During an outage, only probes are sent. */
export function canCallProvider({ openCircuit, pauseMs }: ProviderLoad, unknownOutcomes: number): boolean {
  return pauseMs === 0 && (!openCircuit?.isOutage || isProbeDue(openCircuit, unknownOutcomes));
}

/** True if another provider is preferred. */
export function shouldSkipProvider({ openCircuit }: ProviderLoad): boolean {
  return openCircuit !== undefined && openCircuit.idleMs < SKIP_DURATION_MS;
}

/** Returns undefined if the provider has no rate limit. */
export function getRatePerSecond({ ratePerSecond }: ProviderAccount, priority: Priority): number | undefined {
  return ratePerSecond && priority !== 'critical' ? ratePerSecond * NON_CRITICAL_RATE_FRACTION : ratePerSecond;
}

/** The longest time that a delivery may wait inside its activity for a rate limit. */
export function getMaxRateWaitMs(priority: Priority, isFromBlockedPartition: boolean): number {
  return isFromBlockedPartition || priority === 'critical' ? RATE_BACKLOG_MS.max : RATE_BACKLOG_MS.unblocked;
}

/** Returns how many rows of a blocked partition may be dispatched to a provider now. */
export function countAdmissibleRows(load: ProviderLoad, ratePerSecond: number | undefined): number {
  if (!canCallProvider(load, 0)) return 0;
  if (ratePerSecond && load.rateBacklogMs > RATE_BACKLOG_MS.low) return 0;
  if (load.openCircuit?.isOutage) return 1;
  if (!ratePerSecond) return Number.POSITIVE_INFINITY;
  return Math.ceil(((RATE_BACKLOG_MS.high - load.rateBacklogMs) * ratePerSecond) / 1000);
}
