import type { WaitResult } from '../../domain/journeys/interpreter.ts';
import type { RunRef } from '../../domain/journeys/run.ts';
import type { StopResult } from '../../domain/journeys/transitions.ts';
import type { Cancellation } from '../../domain/notification/lifecycle/cancel.ts';
import type { Status } from '../../domain/notification/notification.ts';
import type { Store } from '../store.ts';

/** For a run `r`. */
export const HAS_CANCELLABLE_NOTIFICATION_SQL = `EXISTS (
  SELECT FROM journey_notifications sent, LATERAL (
    SELECT ended_at, cancelled_at FROM notifications WHERE id = sent.notification_id OFFSET 0) n
  WHERE sent.run_id = r.id AND n.ended_at IS NULL AND n.cancelled_at IS NULL)`;

/** Returns the notification's result. If it has none yet, its final commit wakes the run. */
export async function subscribeToResult(
  store: Store,
  { tenant, id }: RunRef,
  notificationId: string,
): Promise<WaitResult | undefined> {
  // Not in the run's transaction: the final commit locks the notification first, and the run second.
  const [row] = await store.withTenantTransaction(tenant, (tx) => {
    tx.enqueueStatement(
      'UPDATE notifications SET awaiting_run_id = $2 WHERE id = $1 AND ended_at IS NULL AND awaiting_run_id IS NULL',
      notificationId,
      id,
    );
    return tx.query<{ status: Status; failCode: string | null; endedAt: Date | null }>(
      'SELECT status, fail_code AS "failCode", ended_at AS "endedAt" FROM notifications WHERE id = $1',
      notificationId,
    );
  });
  if (!row?.endedAt) return undefined;
  return { receivedAt: row.endedAt.getTime(), output: { status: row.status, failCode: row.failCode } };
}

interface NotificationRow {
  notificationId: string;
  status: Status;
  endedAt: Date | null;
  cancellation: Cancellation | null;
}

const SELECT_CANCELLATIONS = `
  SELECT id AS "notificationId", status, ended_at AS "endedAt",
    (SELECT entry FROM timeline WHERE notification_id = n.id AND entry ->> 'type' = 'cancel' LIMIT 1) AS cancellation
  FROM notifications n WHERE id = ANY($1)`;

/** Reads the outcome of a cancellation from the timelines, so that it is the same if the stop is repeated. */
export async function readStopResults(
  store: Store,
  tenant: string,
  notificationIds: readonly string[],
  requestedAt: number,
): Promise<(StopResult & { isQueued: boolean })[]> {
  const rows = await store.queryAsTenant<NotificationRow>(tenant, SELECT_CANCELLATIONS, notificationIds);
  return rows.map(({ notificationId, status, endedAt, cancellation }) => ({
    notificationId,
    isQueued: status === 'QUEUED',
    isStopped: Boolean(cancellation?.stopped.length),
    isTooLate: cancellation
      ? cancellation.tooLate.length > 0
      : status !== 'FAILED' && (endedAt === null || endedAt.getTime() >= requestedAt),
  }));
}
