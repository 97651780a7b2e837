import type { Gateway, GatewayConnection, GatewayConnectionPool } from './provider.ts';

type Waiter = (connection: GatewayConnection | undefined) => void;

/** Limits concurrent calls to `send`, for an HTTP gateway that refuses connections beyond `maxCalls`. */
export function limitConcurrentCalls(maxCalls: number, send: Gateway['send']): GatewayConnectionPool {
  const criticalWaiters = new Set<Waiter>();
  const otherWaiters = new Set<Waiter>();
  let reservationCount = 0;

  function reserveIdle(): GatewayConnection | undefined {
    if (reservationCount >= maxCalls) return undefined;
    reservationCount += 1;
    let isReleased = false;
    function release(): void {
      if (isReleased) return;
      isReleased = true;
      reservationCount -= 1;
      const nextWaiter = criticalWaiters.values().next().value ?? otherWaiters.values().next().value;
      nextWaiter?.(reserveIdle());
    }
    return { send: (request) => send(request).finally(release), release };
  }

  return {
    reserveIdle,
    reserve: async ({ isCritical, timeoutMs }) =>
      reserveIdle() ??
      new Promise((resolve) => {
        const waiters = isCritical ? criticalWaiters : otherWaiters;
        const waiter: Waiter = (connection) => {
          clearTimeout(timer);
          waiters.delete(waiter);
          resolve(connection);
        };
        const timer = setTimeout(waiter, timeoutMs, undefined);
        waiters.add(waiter);
      }),
  };
}
