export interface AcquireOptions {
  owner: string;
  /** Must not exceed the capacity. */
  weight: number;
  timeoutMs: number;
  /** Places the request before the owner's other waiting requests. */
  isUrgent?: boolean;
}

/** Resolves to a function that releases the weight and is idempotent, or to undefined after `timeoutMs`. */
export type AcquireWeight = (options: AcquireOptions) => Promise<(() => void) | undefined>;

interface Waiter {
  weight: number;
  grant(): void;
}

/**
 * A weighted semaphore with a FIFO queue for each owner. Beyond its first request, an owner may hold no more than remains
 * free, so one that is slow to release cannot block the others.
 */
export function createFairSemaphore(capacity: number): AcquireWeight {
  const owners = new Map<string, { heldWeight: number; waiters: Waiter[] }>();
  let freeWeight = capacity;

  function grantWaiters(): void {
    // An owner that holds nothing goes first. If its request does not fit yet, smaller ones must not starve it.
    for (const [name, owner] of [...owners].sort(([, left], [, right]) => left.heldWeight - right.heldWeight)) {
      for (let waiter = owner.waiters[0]; waiter; waiter = owner.waiters[0]) {
        if (owner.heldWeight === 0 && waiter.weight > freeWeight) return;
        if (owner.heldWeight > 0 && owner.heldWeight + waiter.weight > freeWeight - waiter.weight) break;
        owner.waiters.shift();
        owner.heldWeight += waiter.weight;
        freeWeight -= waiter.weight;
        // Reinserted last, so that owners with equal weights are served round-robin.
        owners.delete(name);
        owners.set(name, owner);
        waiter.grant();
      }
      if (owner.heldWeight === 0 && owner.waiters.length === 0) owners.delete(name);
    }
  }

  return ({ owner: name, weight, timeoutMs, isUrgent }) => {
    const owner = owners.getOrInsert(name, { heldWeight: 0, waiters: [] });
    const { promise, resolve } = Promise.withResolvers<(() => void) | undefined>();
    let isReleased = false;

    function releaseWeight(): void {
      if (isReleased) return;
      isReleased = true;
      owner.heldWeight -= weight;
      freeWeight += weight;
      grantWaiters();
    }
    const timer = setTimeout(() => {
      owner.waiters.splice(owner.waiters.indexOf(waiter), 1);
      resolve(undefined);
      grantWaiters();
    }, timeoutMs);
    const waiter: Waiter = {
      weight,
      grant() {
        clearTimeout(timer);
        resolve(releaseWeight);
      },
    };

    if (isUrgent) owner.waiters.unshift(waiter);
    else owner.waiters.push(waiter);
    grantWaiters();
    return promise;
  };
}
