import { z } from 'zod';
import type { WorkloadSegment } from '../../domain/batches/workload.ts';
import type { Page, PageRequest } from '../../domain/notification/views.ts';
import { workloadCodec } from '../codecs/batches.ts';
import { buildPage, dateStringSchema, decodeCursor } from '../database/pagination.ts';
import { readDatabaseTime } from '../database/prisma.ts';
import { deleteJobs, scheduleJob, scheduleJobWithPrisma } from '../queue/jobs.ts';
import type { Store } from '../store.ts';

export interface BatchRef {
  tenant: string;
  batchId: string;
}

type BatchState = 'RUNNING' | 'PAUSED' | 'CANCELLED';

export interface BatchView {
  batchId: string;
  templateCode: string;
  state: BatchState | 'FINISHED';
  rows: number;
  queued: number;
  sent: number;
  failed: number;
  retryOf: string | null;
  createdAt: Date;
}

export interface Batch {
  view: BatchView;
  uploadId: string;
  uploadHash: Buffer;
  cancelledUpTo: number;
}

const BATCHES_WITH_COUNTS_SQL = `batches b, LATERAL (
  SELECT coalesce(sum(sent), 0)::integer AS sent, coalesce(sum(failed), 0)::integer AS failed
  FROM batch_counts WHERE batch_id = b.id) counts`;

const BATCH_COLUMNS_SQL = `
  id AS "batchId", row_count AS rows, sent, failed,
  template_code AS "templateCode", state, retry_of AS "retryOf", created_at AS "createdAt",
  upload_id AS "uploadId", upload_hash AS "uploadHash", cancelled_up_to AS "cancelledUpTo"`;

type Row = Omit<BatchView, 'queued'> & Omit<Batch, 'view'>;

function toBatch({ uploadId, uploadHash, cancelledUpTo, ...view }: Row): Batch {
  const queued = view.rows - view.sent - view.failed;
  const state = queued === 0 && view.state !== 'CANCELLED' ? 'FINISHED' : view.state;
  return { view: { ...view, queued, state }, uploadId, uploadHash, cancelledUpTo };
}

export async function readBatch(store: Store, { tenant, batchId }: BatchRef): Promise<Batch | undefined> {
  const [row] = await store.queryAsTenant<Row>(
    tenant,
    `SELECT ${BATCH_COLUMNS_SQL} FROM ${BATCHES_WITH_COUNTS_SQL} WHERE id = $1`,
    batchId,
  );
  return row && toBatch(row);
}

/** Uses SQL because the worker calls it for every upload part. */
export async function readBatchState(
  store: Store,
  { tenant, batchId }: BatchRef,
): Promise<(Omit<Batch, 'view'> & { state: BatchState }) | undefined> {
  const sql = `
    SELECT state, upload_id AS "uploadId", upload_hash AS "uploadHash", cancelled_up_to AS "cancelledUpTo"
    FROM batches WHERE id = $1`;
  return (await store.queryAsTenant<Omit<Batch, 'view'> & { state: BatchState }>(tenant, sql, batchId))[0];
}

/** Newest first. */
export async function listBatches(
  store: Store,
  tenant: string,
  { limit, cursor }: PageRequest,
): Promise<Page<BatchView>> {
  const before = decodeCursor(cursor, z.tuple([dateStringSchema, z.guid()])) ?? [
    'infinity',
    'ffffffff-ffff-ffff-ffff-ffffffffffff',
  ];
  const sql = `SELECT ${BATCH_COLUMNS_SQL} FROM ${BATCHES_WITH_COUNTS_SQL} WHERE (created_at, id) < ($1, $2) ORDER BY created_at DESC, id DESC LIMIT $3`;
  return buildPage(
    await store.queryAsTenant<Row>(tenant, sql, ...before, limit + 1),
    limit,
    (row) => toBatch(row).view,
    (row) => [row.createdAt, row.batchId],
  );
}

export interface NewBatch {
  uploadId: string;
  uploadHash: Buffer;
  templateCode: string;
  rows: number;
  retryOf?: string;
  workload: WorkloadSegment[];
}

/** Accepts all rows of an upload atomically. Returns false if `batchId` already exists. */
export function commitBatch(store: Store, { tenant, batchId }: BatchRef, batch: NewBatch): Promise<boolean> {
  const sql = `INSERT INTO batches (id, upload_id, upload_hash, template_code, row_count, retry_of, workload)
    VALUES ($1, $2, $3, $4, $5, $6, $7)
    ON CONFLICT ON CONSTRAINT batches_pkey DO NOTHING RETURNING 1`;
  return store.withTenantTransaction(tenant, async (tx) => {
    const insertedRows = await tx.query(
      sql,
      batchId,
      batch.uploadId,
      batch.uploadHash,
      batch.templateCode,
      batch.rows,
      batch.retryOf,
      JSON.stringify(workloadCodec.encode(batch.workload)),
    );
    if (insertedRows.length === 0) return false;
    deleteJobs(tx, 'drop-upload', [batch.uploadId]);
    scheduleJob(tx, 'advance-batch', batchId);
    return true;
  });
}

/** Has no effect on a cancelled batch. */
export function setBatchState(store: Store, { tenant, batchId: id }: BatchRef, state: BatchState): Promise<void> {
  return store.withTenantPrisma(tenant, async (prisma) => {
    const { count } = await prisma.batch.updateMany({
      where: { id, state: { notIn: ['CANCELLED', state] } },
      // Only a paused batch can change to RUNNING.
      data: { state, resumedAt: state === 'RUNNING' ? await readDatabaseTime(prisma) : undefined },
    });
    if (count > 0 && state === 'CANCELLED') await scheduleJobWithPrisma(prisma, 'advance-batch', id);
  });
}

export async function recordCancelledUpTo(store: Store, { tenant, batchId }: BatchRef, row: number): Promise<void> {
  await store.queryAsTenant(
    tenant,
    'UPDATE batches SET cancelled_up_to = greatest(cancelled_up_to, $2) WHERE id = $1',
    batchId,
    row,
  );
}
