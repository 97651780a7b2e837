import type { Store } from '../store.ts';

// Also locks the row, until the reservations are added.
const READ_BACKLOG = `
  INSERT INTO rate_clocks AS c (name, free_at) VALUES ($1, clock_timestamp())
  ON CONFLICT ON CONSTRAINT rate_clocks_pkey DO UPDATE SET free_at = greatest(c.free_at, clock_timestamp())
  RETURNING greatest(0, extract(epoch FROM free_at - clock_timestamp())::float8 * 1000) AS "backlogMs"`;
const ADD_RESERVATIONS = "UPDATE rate_clocks SET free_at = free_at + $2 * interval '1 ms' WHERE name = $1";

export interface Reservations {
  /** For each request, the wait for its send time. Undefined, and not reserved, if that exceeds its maximum. */
  waitsMs: (number | undefined)[];
  /** The time until the next free send time. */
  backlogMs: number;
}

/** Reserves send times, `intervalMs` apart, on a rate limiter that all workers share. */
export function reserveSendTimes(
  store: Store,
  tenant: string,
  limiterName: string,
  intervalMs: number,
  maxWaitsMs: readonly number[],
): Promise<Reservations> {
  return store.withTenantTransaction(tenant, async (tx) => {
    const [row] = await tx.query<{ backlogMs: number }>(READ_BACKLOG, limiterName);
    const initialBacklogMs = row?.backlogMs ?? 0;
    let reservedMs = 0;
    const waitsMs = maxWaitsMs.map((maxWaitMs) => {
      const waitMs = initialBacklogMs + reservedMs;
      if (waitMs > maxWaitMs) return undefined;
      reservedMs += intervalMs;
      return waitMs;
    });
    tx.enqueueStatement(ADD_RESERVATIONS, limiterName, reservedMs);
    return { waitsMs, backlogMs: initialBacklogMs + reservedMs };
  });
}
