// Every retry delay of a notification is computed here. `scheduleRetry` then caps it at the delivery's deadline.

import { parseDurationMs } from '../../../lib/durations.ts';
import type { ProviderAccount } from '../../providers/provider-account.ts';

const MAX_BACKOFF_MULTIPLIER = 100;
const MAX_RECOVERY_RETRY_DELAY_MS = 60_000;
const INITIAL_DIRECTORY_RETRY_DELAY_MS = 1_000;
const MAX_DIRECTORY_RETRY_DELAY_MS = 30_000;

/** The retry delay after a failed attempt: exponential backoff, or the gateway's Retry-After if that is longer. */
export function computeRetryDelayMs(initialIntervalMs: number, failedAttempts: number, retryAfterMs: number): number {
  return Math.max(initialIntervalMs * Math.min(2 ** (failedAttempts - 1), MAX_BACKOFF_MULTIPLIER), retryAfterMs);
}

/** The time from the first attempt to the last, if every attempt fails immediately. */
export function computeRetryPeriodMs({ maxAttempts, initialInterval }: ProviderAccount['retry']): number {
  const initialIntervalMs = parseDurationMs(initialInterval);
  let periodMs = 0;
  for (let attempt = 1; attempt < maxAttempts; attempt++)
    periodMs += computeRetryDelayMs(initialIntervalMs, attempt, 0);
  return periodMs;
}

/** The retry delay during an account error. It grows with `elapsedMs`, not with attempts. */
export function computeRecoveryRetryDelayMs(minDelayMs: number, elapsedMs: number): number {
  return Math.max(minDelayMs, Math.min(elapsedMs / 4, MAX_RECOVERY_RETRY_DELAY_MS));
}

/** The retry delay after the recipient directory has failed `failedLookups` times. */
export function computeDirectoryRetryDelayMs(failedLookups: number): number {
  return Math.min(INITIAL_DIRECTORY_RETRY_DELAY_MS * 2 ** (failedLookups - 1), MAX_DIRECTORY_RETRY_DELAY_MS);
}
