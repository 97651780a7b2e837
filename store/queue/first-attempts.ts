import type { Store } from '../store.ts';

/** `waiting`: no gateway call has begun. `calling`: the first call is in flight. `done`: it ended, or is not needed now. */
export type FirstAttemptState = 'waiting' | 'calling' | 'done';

// A delivery that ended without an attempt, such as a skipped channel, counts only if no other is still pending.
const SELECT_STATES = `
  SELECT notification_id AS id, CASE
    WHEN bool_or(lease_ends_at > now()) THEN 'calling'
    WHEN bool_or(attempts > 0 OR retry_at IS NOT NULL) OR bool_and(status <> 'PENDING')
      OR (SELECT NOT started FROM queue WHERE notification_id = d.notification_id) THEN 'done'
    ELSE 'waiting' END AS state
  FROM deliveries d WHERE notification_id = ANY($1) GROUP BY notification_id`;

/** Returns states by notification id. A notification that has been deleted is omitted. */
export async function readFirstAttemptStates(
  store: Store,
  tenant: string,
  ids: readonly string[],
): Promise<Map<string, FirstAttemptState>> {
  const rows = await store.queryAsTenant<{ id: string; state: FirstAttemptState }>(tenant, SELECT_STATES, ids);
  return new Map(rows.map(({ id, state }) => [id, state]));
}
