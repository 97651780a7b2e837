import type { Status } from '../../domain/notification/notification.ts';
import { storedRequestCodec } from '../codecs/notifications.ts';
import type { StoredRequest } from '../notifications/new-notification.ts';
import type { Store } from '../store.ts';
import { type BatchRef, readBatchState } from './batches.ts';
import { unpackNextPart } from './uploads.ts';

/** Decrypting and formatting a page blocks the event loop for about 10 ms. */
const PAGE_SIZE = 500;

export interface BatchRow {
  id: string;
  batchRow: number;
  yearMonth: string;
  number: string;
  status: Status;
  failCode: string | null;
  failReason: string | null;
  endedAt: Date | null;
  /** Absent after the recipient is erased, or after a sensitive notification ends. */
  storedRequest?: StoredRequest;
}

// Erasure unpacks parts out of order. The result stops at the first packed part, or a cursor would skip that part's rows.
function buildSelectRowsSql(columnsSql: string, conditionSql = 'true'): string {
  return `
    SELECT ${columnsSql} FROM notifications
    WHERE batch_id = $1 AND ${conditionSql} AND batch_row > $2 AND batch_row < coalesce((
      SELECT first_row FROM upload_parts WHERE upload_id = (SELECT upload_id FROM batches WHERE id = $1)
      ORDER BY part LIMIT 1), ${2 ** 31 - 1})
    ORDER BY batch_row LIMIT $3`;
}

const ROW_COLUMNS_SQL = `id, batch_row AS "batchRow", year_month AS "yearMonth", number, status, fail_code AS "failCode",
  fail_reason AS "failReason", ended_at AS "endedAt", request`;
const SELECT_ROWS = buildSelectRowsSql(ROW_COLUMNS_SQL);
const SELECT_FAILED_ROWS = buildSelectRowsSql(ROW_COLUMNS_SQL, "status = 'FAILED' AND fail_code <> 'CANCELLED'");
const SELECT_QUEUED_ROWS = buildSelectRowsSql('id, batch_row AS "batchRow"', "status = 'QUEUED'");

/** Returns up to `limit` queued rows after `afterRow`, in file order. */
export function findQueuedRows(
  store: Store,
  { tenant, batchId }: BatchRef,
  afterRow: number,
  limit: number,
): Promise<Pick<BatchRow, 'id' | 'batchRow'>[]> {
  return store.queryAsTenant(tenant, SELECT_QUEUED_ROWS, batchId, afterRow, limit);
}

/** Also unpacks upload parts that no worker has processed yet, so a new batch yields all of its rows. */
async function* iteratePages(store: Store, ref: BatchRef, sql: string): AsyncGenerator<BatchRow[]> {
  const { tenant, batchId } = ref;
  const batch = await readBatchState(store, ref);
  let mayHaveParts = true;
  for (let afterRow = 0; batch;) {
    const rows = await store.queryAsTenant<BatchRow & { request: Buffer | null }>(
      tenant,
      sql,
      batchId,
      afterRow,
      PAGE_SIZE,
    );
    afterRow = rows.at(-1)?.batchRow ?? afterRow;
    if (rows.length > 0) {
      yield rows.map(({ request, ...row }) => ({
        ...row,
        storedRequest: request ? store.cipher.decrypt(tenant, storedRequestCodec, request) : undefined,
      }));
    } else if (mayHaveParts) mayHaveParts = await unpackNextPart(store, { tenant, uploadId: batch.uploadId });
    else return;
  }
}

/** Yields every row, in file order. */
export function iterateBatchRows(store: Store, ref: BatchRef): AsyncGenerator<BatchRow[]> {
  return iteratePages(store, ref, SELECT_ROWS);
}

/** Yields the failed rows in file order, except cancelled ones, which were stopped deliberately. */
export function iterateFailedRows(store: Store, ref: BatchRef): AsyncGenerator<BatchRow[]> {
  return iteratePages(store, ref, SELECT_FAILED_ROWS);
}
