import { setTimeout } from 'node:timers/promises';

/** A hold that is not released by then has stalled on something other than the event loop. */
const MAX_HOLD_MS = 250;
/** Waiting work keeps at least half of the time, after a burst of this much. */
const BURST_MS = 500;
const POLL_INTERVAL_MS = 4;

/**
 * Lets urgent work have the event loop. It needs dozens of iterations, and each lasts tens of milliseconds while
 * background work is running.
 */
export interface PriorityGate {
  /** Holds back background work until `release(id)`. */
  hold(id: string): void;
  release(id: string): void;
  /** Background work calls this before each step. */
  waitForTurn(): Promise<void>;
}

export function createPriorityGate(now: () => number = () => performance.now()): PriorityGate {
  /** In order of expiry. */
  const holdEndTimes = new Map<string, number>();
  /** Each millisecond of waiting moves this two milliseconds ahead. */
  let budgetRestoredAt = 0;
  let sharedWait: Promise<void> | undefined;

  function hasActiveHold(): boolean {
    for (const [id, endsAt] of holdEndTimes) {
      if (endsAt > now()) return true;
      holdEndTimes.delete(id);
    }
    return false;
  }

  const shouldWait = (): boolean => hasActiveHold() && budgetRestoredAt - now() < BURST_MS;

  async function waitForRelease(): Promise<void> {
    while (shouldWait()) {
      const startedAt = now();
      await setTimeout(POLL_INTERVAL_MS);
      budgetRestoredAt = Math.max(budgetRestoredAt, startedAt) + 2 * (now() - startedAt);
    }
    sharedWait = undefined;
  }

  return {
    hold(id) {
      // Also removes the expired holds, if no background work does.
      hasActiveHold();
      if (!holdEndTimes.has(id)) holdEndTimes.set(id, now() + MAX_HOLD_MS);
    },
    release: (id) => void holdEndTimes.delete(id),
    async waitForTurn() {
      if (!sharedWait && shouldWait()) sharedWait = waitForRelease();
      await sharedWait;
    },
  };
}
