import type { Backlog } from '../../domain/batches/estimate.ts';
import type { QueuePartition } from '../../domain/notification/queue-partition.ts';
import { workloadCodec } from '../codecs/batches.ts';
import type { Store } from '../store.ts';
import type { BatchRef } from './batches.ts';

type TenantPartition = Pick<QueuePartition, 'priority' | 'partitionKey'>;

/** A batch's backlog without its count. `workload` is undefined if version 0.1.0 accepted the batch. */
export type BatchSchedule = Omit<Backlog, 'workload' | 'queuedCount'> & Partial<Pick<Backlog, 'workload'>>;

interface ScheduleRow {
  id: string;
  workload: unknown;
  createdAt: Date;
  resumedAt: Date | null;
  endedCount: number;
}

/** Returns the schedules of those of `batchIds` that are neither paused nor cancelled. */
export async function readBatchSchedules(
  store: Store,
  tenant: string,
  batchIds: readonly string[],
): Promise<Map<string, BatchSchedule>> {
  const sql = `
    SELECT id, workload, created_at AS "createdAt", resumed_at AS "resumedAt", ended_before_resume AS "endedCount"
    FROM batches WHERE id = ANY($1) AND state = 'RUNNING'`;
  const rows = await store.queryAsTenant<ScheduleRow>(tenant, sql, batchIds);
  return new Map(
    rows.map(({ id, workload, createdAt, resumedAt, endedCount }) => [
      id,
      {
        workload: workload ? workloadCodec.decode(workload) : undefined,
        acceptedAt: createdAt.getTime(),
        resumption: resumedAt ? { at: resumedAt.getTime(), endedCount } : undefined,
      },
    ]),
  );
}

export async function recordEndedBeforeResume(
  store: Store,
  { tenant, batchId }: BatchRef,
  count: number,
): Promise<void> {
  await store.queryAsTenant(tenant, 'UPDATE batches SET ended_before_resume = $2 WHERE id = $1', batchId, count);
}

// A loose index scan that reads one row per partition.
const SELECT_PARTITIONS = `
  WITH RECURSIVE partitions AS (
    (SELECT priority, lane FROM queue WHERE NOT started ORDER BY priority, lane LIMIT 1)
    UNION ALL
    SELECT next.* FROM partitions p, LATERAL (
      SELECT priority, lane FROM queue WHERE NOT started AND (priority, lane) > (p.priority, p.lane)
      ORDER BY priority, lane LIMIT 1) next)
  SELECT priority, lane AS "partitionKey" FROM partitions`;

export function listWaitingPartitions(store: Store, tenant: string): Promise<TenantPartition[]> {
  return store.queryAsTenant(tenant, SELECT_PARTITIONS);
}

/** These batches can have rows that are not in the queue yet. */
export async function listUnpackingBatchIds(store: Store, tenant: string): Promise<string[]> {
  const sql = "SELECT subject FROM jobs WHERE kind = 'advance-batch'";
  return (await store.queryAsTenant<{ subject: string }>(tenant, sql)).map(({ subject }) => subject);
}

const COUNT_DUE_ROWS = `
  SELECT priority, lane AS "partitionKey", (
    SELECT count(*)::integer FROM queue WHERE NOT started AND priority = p.priority AND lane = p.lane AND due_at <= now()
  ) AS "rowCount"
  FROM unnest($1::text[], $2::text[]) AS p (priority, lane)`;

export function countDueRows(
  store: Store,
  tenant: string,
  partitions: readonly TenantPartition[],
): Promise<(TenantPartition & { rowCount: number })[]> {
  const [priorities, keys] = [
    partitions.map(({ priority }) => priority),
    partitions.map(({ partitionKey }) => partitionKey),
  ];
  return store.queryAsTenant(tenant, COUNT_DUE_ROWS, priorities, keys);
}
