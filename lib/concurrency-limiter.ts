/** A key may use this many times the slots that remain free, so that a stalled key never takes them all. */
const SHARE_FACTOR = 4;

interface Waiter {
  signal: AbortSignal;
  resolve(isAcquired: boolean): void;
}

interface KeyState {
  limit: number;
  runningCount: number;
  waiters: Waiter[];
}

/** Runs `task` when a slot is free. Resolves to undefined, without running it, if `signal` is aborted first. */
export type ConcurrencyLimiter = <Result>(
  request: { key: string; limit: number; signal: AbortSignal },
  task: () => Promise<Result>,
) => Promise<Result | undefined>;

/** Limits concurrency for each key, to its latest `limit`, and over all keys. Keys take turns; a key's tasks start in order. */
export function createConcurrencyLimiter(totalLimit: number): ConcurrencyLimiter {
  const states = new Map<string, KeyState>();
  let totalCount = 0;

  function grantSlots(): void {
    // A key that is served moves to the end of the map, where this loop visits it again.
    for (const [key, state] of states) {
      const { limit, runningCount, waiters } = state;
      if (waiters.length === 0 && runningCount === 0) states.delete(key);
      if (waiters.length === 0 || runningCount >= Math.min(limit, SHARE_FACTOR * (totalLimit - totalCount))) continue;
      state.runningCount += 1;
      totalCount += 1;
      waiters.shift()?.resolve(true);
      states.delete(key);
      states.set(key, state);
    }
  }

  function rejectAbortedWaiters(): void {
    for (const state of states.values()) {
      for (const { signal, resolve } of state.waiters) if (signal.aborted) resolve(false);
      state.waiters = state.waiters.filter(({ signal }) => !signal.aborted);
    }
  }

  return async ({ key, limit, signal }, task) => {
    if (signal.aborted) return undefined;
    // Adding the same listener again has no effect.
    signal.addEventListener('abort', rejectAbortedWaiters);
    const state = states.get(key) ?? { limit, runningCount: 0, waiters: [] };
    states.set(key, state);
    state.limit = limit;
    const { promise, resolve } = Promise.withResolvers<boolean>();
    state.waiters.push({ signal, resolve });
    grantSlots();
    if (!(await promise)) return undefined;
    try {
      return await task();
    } finally {
      state.runningCount -= 1;
      totalCount -= 1;
      grantSlots();
    }
  };
}
