import {
  compareDeliveryKeys,
  type DeliveryProgress,
  type GroupRef,
  type Mode,
} from '../../domain/notification/notification.ts';
import type { QueuePartition } from '../../domain/notification/queue-partition.ts';
import { type DeliverySnapshot, toDeliverySnapshot } from '../../domain/notification/snapshot.ts';
import { workflowInputCodec } from '../codecs/notifications.ts';
import type { Store } from '../store.ts';
import { deleteJobs } from './jobs.ts';

const IS_MEMBER_SQL = 'q.group_id = $1 AND q.started';

export interface GroupMember {
  id: string;
  mode: Mode;
  traceparent?: string;
  /** Absent until a notification that was not rendered at acceptance has its first attempt. */
  deliveries?: DeliverySnapshot[];
}

type MemberRow = DeliveryProgress & { id: string; plan: unknown; hasStarted: boolean };

// OFFSET 0 keeps one index lookup per member, whatever the planner estimates.
const SELECT_MEMBERS = `
  SELECT q.notification_id AS id, q.plan, d.* FROM queue q, LATERAL (
    SELECT channel, slot, status, started_at IS NOT NULL AS "hasStarted", wait_ends_at AS "waitEndsAt",
      lease_ends_at AS "leaseEndsAt", retry_at AS "retryAt", left_gateway AS "hasRelayReceipt"
    FROM deliveries WHERE notification_id = q.notification_id OFFSET 0) d
  WHERE ${IS_MEMBER_SQL} ORDER BY q.number`;

/** Returns the members that have neither ended nor been requeued, in order of acceptance. It takes no locks. */
export async function readGroupMembers(store: Store, { tenant, groupId }: GroupRef): Promise<GroupMember[]> {
  const [rows, [clock]] = await store.withTenantTransaction(tenant, (tx) =>
    Promise.all([
      tx.query<MemberRow>(SELECT_MEMBERS, groupId),
      tx.query<{ now: Date }>('SELECT clock_timestamp() AS now'),
    ]),
  );
  const now = clock?.now ?? new Date();
  return Array.from(
    Map.groupBy(rows, ({ id }) => id),
    ([id, memberRows]) => {
      const { mode, traceparent, deliveries: renderedKeys } = workflowInputCodec.decode(memberRows[0]?.plan);
      const isRendered = renderedKeys !== undefined || memberRows.some(({ hasStarted }) => hasStarted);
      const deliveries = memberRows.sort(compareDeliveryKeys).map((row) => toDeliverySnapshot(row, now));
      return { id, mode, traceparent, deliveries: isRendered ? deliveries : undefined };
    },
  );
}

/** Returns undefined if the group has no members left. */
export async function findGroupPartition(
  store: Store,
  { tenant, groupId }: GroupRef,
): Promise<QueuePartition | undefined> {
  const sql = `SELECT priority, lane AS "partitionKey" FROM queue q WHERE ${IS_MEMBER_SQL} LIMIT 1`;
  const [row] = await store.queryAsTenant<Omit<QueuePartition, 'tenant'>>(tenant, sql, groupId);
  return row && { tenant, ...row };
}

/** Call it once the group has no members. None can join later. */
export async function deleteGroupJob(store: Store, { tenant, groupId }: GroupRef): Promise<void> {
  await store.withTenantTransaction(tenant, (tx) => deleteJobs(tx, 'check-group', [groupId]));
}

/** True if a member has a call in flight, or has not been looked at. */
export async function hasUnattemptedMembers(store: Store, { tenant, groupId }: GroupRef): Promise<boolean> {
  const sql = `
    SELECT FROM queue q WHERE ${IS_MEMBER_SQL} AND (
      SELECT bool_or(lease_ends_at > now()) OR bool_and(started_at IS NULL AND reason IS NULL)
      FROM deliveries WHERE notification_id = q.notification_id) LIMIT 1`;
  return (await store.queryAsTenant(tenant, sql, groupId)).length > 0;
}
