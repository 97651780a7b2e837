import type { NotificationRef } from '../../domain/notification/notification.ts';
import { parsePartitionKey, type QueuePartition } from '../../domain/notification/queue-partition.ts';
import type { NotificationUnitOfWork } from '../../domain/notification/unit-of-work.ts';
import { workflowInputCodec } from '../codecs/notifications.ts';
import type { Transaction } from '../database/database.ts';
import type { QueuedWorkflowInput } from '../notifications/new-notification.ts';
import { buildDefaultExpirySql, buildDueTimeSql, RELEASE_TIME_SQL } from '../notifications/schedule-sql.ts';
import type { Store } from '../store.ts';
import { getTenantConfig } from '../tenants/tenant-config.ts';
import { UNBLOCKED_LANE_SQL } from './partition-sql.ts';

export const QUEUE_CHANNEL = 'tidings_queue';

/** The payload on `QUEUE_CHANNEL`. Processes of other releases read it, so the key stays `lane`. */
export function formatQueueNotice({ tenant, priority, partitionKey }: QueuePartition): string {
  return JSON.stringify({ tenant, priority, lane: partitionKey });
}

export function parseQueueNotice(payload: string): QueuePartition {
  const { tenant, priority, lane } = JSON.parse(payload);
  return { tenant, priority, partitionKey: lane };
}

export interface ClaimedNotification {
  id: string;
  workflowInput: QueuedWorkflowInput;
  /** True if a workflow may have returned it to the queue, and may still be closing. */
  wasRequeued: boolean;
}

export interface ClaimOptions {
  limit: number;
  /** The group that the claimed rows join. */
  groupId?: string;
  /** Prefers the rows that were tried least, so that neither a bad message nor its duplicates are repeated. */
  isProbe?: boolean;
}

const PROBE_CANDIDATE_COUNT = 2_000;
const SELECT_DUE_ROWS = `SELECT notification_id, deferrals, number FROM queue
  WHERE NOT started AND priority = $1 AND lane = $2 AND due_at <= now() ORDER BY due_at, number`;

// If the worker crashes before starting the workflow, the reconciler finds the row at the new `due_at`, or the job
// finds the group.
function buildClaimSql(selectRowsSql: string): string {
  return `
    WITH claimed AS (
      UPDATE queue SET started = true, due_at = now() + interval '10 s', group_id = $4, recheck_at = NULL
      WHERE notification_id = ANY(ARRAY(SELECT notification_id FROM (${selectRowsSql}) selected))
      RETURNING notification_id, number, plan, deferrals
    ), job AS (
      INSERT INTO jobs (kind, subject, due_at) SELECT 'check-group', $4, now() + interval '10 s'
      WHERE $4 IS NOT NULL AND EXISTS (SELECT FROM claimed))
    SELECT notification_id AS id, plan, deferrals > 0 AS "wasRequeued" FROM claimed ORDER BY number`;
}

const CLAIM_ROWS = buildClaimSql(`${SELECT_DUE_ROWS} LIMIT $3 FOR UPDATE SKIP LOCKED`);
const CLAIM_PROBE = buildClaimSql(`
  SELECT notification_id FROM queue WHERE started IS FALSE AND notification_id = ANY(ARRAY(
    SELECT notification_id FROM (${SELECT_DUE_ROWS} LIMIT ${PROBE_CANDIDATE_COUNT}) candidates
    ORDER BY deferrals, number DESC LIMIT $3))
  FOR UPDATE SKIP LOCKED`);

// The default lifetime restarts when a paused batch is resumed ($2).
const EXTEND_DEFAULT_EXPIRY = `
  UPDATE notifications SET expires_at = greatest(expires_at, ${buildDefaultExpirySql('$2::timestamptz')})
  WHERE id = ANY(ARRAY(SELECT id FROM notifications WHERE id = ANY($1) ORDER BY id FOR NO KEY UPDATE)) AND NOT expiry_is_fixed`;

type ClaimedRow = { id: string; plan: unknown; wasRequeued: boolean };

function claimRows(
  tx: Transaction,
  { priority, partitionKey }: QueuePartition,
  { limit, groupId, isProbe }: ClaimOptions,
): Promise<ClaimedRow[]> {
  return tx.query(isProbe ? CLAIM_PROBE : CLAIM_ROWS, priority, partitionKey, limit, groupId);
}

// Once its job has cancelled every row, the rows that remain of a cancelled batch only wait for receipts.
const SELECT_CLAIMABLE_BATCH = `
  SELECT resumed_at FROM batches WHERE id = $1 AND (state = 'RUNNING'
    OR state = 'CANCELLED' AND NOT EXISTS (SELECT FROM jobs WHERE kind = 'advance-batch' AND subject = $1))`;

/** The expiry is extended in the same transaction, because a group is restarted without a new claim. */
async function claimBatchRows(
  tx: Transaction,
  partition: QueuePartition,
  batchId: string,
  options: ClaimOptions,
): Promise<ClaimedRow[]> {
  const [batch] = await tx.query<{ resumed_at: Date | null }>(SELECT_CLAIMABLE_BATCH, batchId);
  const rows = batch ? await claimRows(tx, partition, options) : [];
  if (batch?.resumed_at)
    tx.enqueueStatement(
      EXTEND_DEFAULT_EXPIRY,
      rows.map(({ id }) => id),
      batch.resumed_at,
    );
  return rows;
}

/** Claims up to `limit` due rows. Claims none if the tenant is suspended or the partition's batch is paused. */
export async function claimFromPartition(
  store: Store,
  partition: QueuePartition,
  options: ClaimOptions,
): Promise<ClaimedNotification[]> {
  if ((await getTenantConfig(store, partition.tenant)).restrictions.suspended) return [];
  const { batchId } = parsePartitionKey(partition.partitionKey);
  // The promise is wrapped in an object so that COMMIT is pipelined with a claim of one statement.
  const { rows } = await store.withTenantTransaction(partition.tenant, async (tx) => ({
    rows: batchId ? await claimBatchRows(tx, partition, batchId, options) : claimRows(tx, partition, options),
  }));
  return (await rows).map(({ id, plan, wasRequeued }) => ({
    id,
    wasRequeued,
    workflowInput: workflowInputCodec.decode(plan),
  }));
}

// A group that attempted nothing is forgotten, because its workflow may never have started.
const REQUEUE_ASSIGNMENTS_SQL = `started = false, checks = 0,
  due_at = (SELECT greatest(${RELEASE_TIME_SQL}, CASE WHEN held_until > now() THEN ${buildDueTimeSql('held_until')} END)
    FROM notifications WHERE id = q.notification_id),
  group_id = (SELECT q.group_id FROM deliveries WHERE notification_id = q.notification_id AND started_at IS NOT NULL LIMIT 1)`;

/** Requeues notifications that no workflow will run, at their original position or at the end of their deferral. */
export async function requeueNotifications(
  store: Store,
  tenant: string,
  ids: readonly NotificationRef['id'][],
): Promise<void> {
  await store.queryAsTenant(
    tenant,
    `UPDATE queue q SET ${REQUEUE_ASSIGNMENTS_SQL}, lane = ${UNBLOCKED_LANE_SQL} WHERE notification_id = ANY($1)`,
    ids,
  );
}

const APPLY_REQUEUE_REQUESTS = `
  UPDATE queue q SET ${REQUEUE_ASSIGNMENTS_SQL}, deferrals = deferrals + 1,
    lane = coalesce(($2::text[])[array_position($1, notification_id)], ${UNBLOCKED_LANE_SQL}),
    recheck_at = ($3::timestamptz[])[array_position($1, notification_id)]
  WHERE notification_id = ANY($1::uuid[])`;

const ADVANCE_RECHECKS = `
  UPDATE queue SET recheck_at = least(recheck_at, ($2::timestamptz[])[array_position($1, notification_id)])
  WHERE notification_id = ANY($1::uuid[]) AND started IS FALSE`;

// `due_at` always changes, so that a run of the job that is in progress does not reschedule or delete it.
const ADVANCE_GROUP_CHECK = `
  UPDATE jobs SET due_at = least(due_at - interval '1 ms', $2) WHERE kind = 'check-group' AND subject = $1`;

/** Writes the `requeueRequest` and `wakeAt` of each unit of work. It must follow the updates of their other rows. */
export function writeQueueChanges(tx: Transaction, units: readonly NotificationUnitOfWork[]): void {
  const listIds = (selected: readonly NotificationUnitOfWork[]): string[] =>
    selected.map(({ notification }) => notification.id);
  const queuedUnits = units.filter(({ notification }) => notification.status === 'QUEUED');
  const requeued = queuedUnits.filter(({ requeueRequest }) => requeueRequest);
  if (requeued.length > 0) {
    const requests = requeued.map(({ requeueRequest }) => requeueRequest);
    const [keys, recheckTimes] = [
      requests.map((request) => request?.partitionKey),
      requests.map((request) => request?.recheckAt),
    ];
    tx.enqueueStatement(APPLY_REQUEUE_REQUESTS, listIds(requeued), keys, recheckTimes);
  }
  const woken = Map.groupBy(
    queuedUnits.filter(({ wakeAt }) => wakeAt),
    ({ queueEntry, requeueRequest }) => (queueEntry?.started && !requeueRequest && queueEntry.groupId) || '',
  );
  // In id order, so that concurrent transactions cannot deadlock.
  for (const groupId of [...woken.keys()].sort()) {
    const members = woken.get(groupId) ?? [];
    const wakeTimes = members.map(({ wakeAt, now }) => wakeAt ?? now);
    if (groupId) tx.enqueueStatement(ADVANCE_GROUP_CHECK, groupId, new Date(Math.min(...wakeTimes.map(Number))));
    else tx.enqueueStatement(ADVANCE_RECHECKS, listIds(members), wakeTimes);
  }
}
