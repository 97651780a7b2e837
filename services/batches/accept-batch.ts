import { randomUUID } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { createWorkloadBuilder } from '../../domain/batches/workload.ts';
import { IdempotencyConflictError, isClientError, Problem } from '../../domain/errors.ts';
import { computeBatchRowId } from '../../domain/notification/batch-row-ids.ts';
import { createNameUuid } from '../../domain/notification/ids.ts';
import { type BatchRef, commitBatch, readBatchState } from '../../store/batches/batches.ts';
import { deleteUpload, storeUploadPart } from '../../store/batches/uploads.ts';
import type { Store } from '../../store/store.ts';
import { getTenantConfig } from '../../store/tenants/tenant-config.ts';
import type { Submission } from '../acceptance/submission.ts';
import type { ParsedRow } from './parse-rows.ts';
import { getRowWorkload } from './row-workload.ts';
import { type BatchEntry, MAX_BATCH_ROWS, validateRows } from './validate-rows.ts';

const ROWS_PER_EVENT_LOOP_TURN = 500;

export interface BatchUpload {
  templateCode: string;
  entries: AsyncIterable<BatchEntry>;
  /** Returns the same value for the same file and settings. Consumes any unread part of the file. */
  computeFingerprint(): Promise<string>;
  retryOf?: string;
  /** Complete once `entries` has been read. */
  unusedColumns?: ReadonlySet<string>;
}

export function computeBatchId(idempotencyKey: string): string {
  return createNameUuid(`batch:${idempotencyKey}`);
}

export async function* toBatchEntries(
  batchId: string,
  settings: Pick<Submission, 'origin' | 'execution'>,
  rows: AsyncIterable<ParsedRow> | Iterable<ParsedRow>,
): AsyncGenerator<BatchEntry> {
  for await (const { row, request } of rows) {
    if (request instanceof Problem) yield { row, error: request };
    else
      yield {
        row,
        submission: { key: computeBatchRowId(batchId, row), ...settings, request, batch: { id: batchId, row } },
      };
  }
}

/** Returns false if a concurrent upload has committed the same batch id. */
async function stageAndCommit(store: Store, ref: BatchRef, upload: BatchUpload): Promise<boolean> {
  const { tenant } = ref;
  const uploadId = randomUUID();
  let [rowCount, partCount] = [0, 0];
  const { providers } = await getTenantConfig(store, tenant);
  const workload = createWorkloadBuilder();
  // Each part is written while the next is validated.
  let pendingWrite = Promise.resolve();
  try {
    for await (const part of validateRows(store, tenant, upload.entries)) {
      await pendingWrite;
      pendingWrite = storeUploadPart(
        store,
        { tenant, uploadId },
        partCount,
        part.map(({ result }) => result),
      );
      pendingWrite.catch(() => {});
      for (const row of part) workload.add(getRowWorkload(row, providers));
      rowCount += part.length;
      partCount += 1;
    }
    await pendingWrite;
    const uploadHash = store.cipher.hash(tenant, await upload.computeFingerprint());
    return await commitBatch(store, ref, {
      uploadId,
      uploadHash,
      rows: rowCount,
      templateCode: upload.templateCode,
      retryOf: upload.retryOf,
      workload: workload.build(),
    });
  } finally {
    // If this cleanup fails, a background job deletes the upload later.
    await Promise.allSettled([pendingWrite]).then(() => deleteUpload(store, { tenant, uploadId }).catch(() => {}));
  }
}

/** Parses a replayed file without rendering or storing it, which fills `unusedColumns`. */
async function collectUnusedColumns({ entries }: BatchUpload): Promise<void> {
  let rowCount = 0;
  try {
    for await (const _entry of entries) {
      rowCount += 1;
      if (rowCount > MAX_BATCH_ROWS) return;
      if (rowCount % ROWS_PER_EVENT_LOOP_TURN === 0) await setImmediate();
    }
  } catch (error) {
    // The fingerprint alone decides a replay. An accepted file can fail to parse after its template changes.
    if (!isClientError(error)) throw error;
  }
}

/** Accepts all rows or none. `replayed` is true if the key was already accepted with the same file. */
export async function acceptBatch(store: Store, ref: BatchRef, upload: BatchUpload): Promise<{ replayed: boolean }> {
  if (!(await readBatchState(store, ref))) {
    if (await stageAndCommit(store, ref, upload)) return { replayed: false };
  } else if (upload.unusedColumns) await collectUnusedColumns(upload);
  const [existingBatch, fingerprint] = await Promise.all([readBatchState(store, ref), upload.computeFingerprint()]);
  if (existingBatch?.uploadHash.equals(store.cipher.hash(ref.tenant, fingerprint))) return { replayed: true };
  throw new IdempotencyConflictError('This idempotency key was already used with a different file');
}
