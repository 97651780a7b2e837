// A run is woken in the transaction that stores its input. That changes the run's version, so that a step that was
// computed without the input cannot commit.

import type { Transaction } from '../database/database.ts';
import type { Store } from '../store.ts';
import { HAS_CANCELLABLE_NOTIFICATION_SQL } from './run-notifications.ts';

/** Also named by the SQL function `wake_journey_runs`. */
export const JOURNEY_CHANNEL = 'tidings_journeys';

function buildWakeSql(runIdsSql: string): string {
  return `SELECT wake_journey_runs(ARRAY(SELECT id FROM journey_runs WHERE id = ANY(${runIdsSql}) AND ended_at IS NULL))`;
}

export function wakeRuns(tx: Transaction, runIds: readonly string[]): void {
  tx.enqueueStatement(buildWakeSql('$1'), runIds);
}

/** Returns a query that wakes the runs of the notifications whose ids `notificationIdsSql` selects. */
export function buildWakeByNotificationsSql(notificationIdsSql: string): string {
  return buildWakeSql(
    `ARRAY(SELECT run_id FROM journey_notifications WHERE notification_id = ANY(ARRAY(${notificationIdsSql})))`,
  );
}

/** Records the request on each run that is running or has a notification to stop, and returns those runs. */
export async function requestRunCancellation(store: Store, tenant: string, ids: readonly string[]): Promise<string[]> {
  const sql = `
    UPDATE journey_runs r SET cancelled_at = coalesce(cancelled_at, date_trunc('milliseconds', now())),
      version = version + 1, due_at = 'epoch'
    WHERE id = ANY($1) AND (ended_at IS NULL OR ${HAS_CANCELLABLE_NOTIFICATION_SQL}) RETURNING id`;
  return (await store.queryAsTenant<{ id: string }>(tenant, sql, ids)).map(({ id }) => id);
}
