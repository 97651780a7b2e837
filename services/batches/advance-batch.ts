import { findQueuedRows } from '../../store/batches/batch-rows.ts';
import { type BatchRef, readBatchState, recordCancelledUpTo } from '../../store/batches/batches.ts';
import { unpackNextPart } from '../../store/batches/uploads.ts';
import type { ServiceContext } from '../context.ts';
import { cancelNotifications } from '../notifications/cancel.ts';

const CANCEL_BATCH_SIZE = 1_000;

/** Returns false if no queued rows remain after `afterRow`. */
async function cancelNextRows(context: ServiceContext, ref: BatchRef, afterRow: number): Promise<boolean> {
  const rows = await findQueuedRows(context.store, ref, afterRow, CANCEL_BATCH_SIZE);
  const lastRow = rows.at(-1);
  if (!lastRow) return false;
  await cancelNotifications(
    context,
    ref.tenant,
    rows.map(({ id }) => id),
  );
  await recordCancelledUpTo(context.store, ref, lastRow.batchRow);
  return true;
}

/** Unpacks the next upload part and, if the batch is cancelled, cancels the next rows. Returns 0 while work remains. */
export async function advanceBatch(context: ServiceContext, ref: BatchRef): Promise<number | undefined> {
  const batch = await readBatchState(context.store, ref);
  if (!batch) return undefined;
  const unpacked = await unpackNextPart(context.store, { tenant: ref.tenant, uploadId: batch.uploadId });
  // Cancel in the same step, so that retrying rows do not wait for the rest of a large batch to be unpacked.
  const cancelled = batch.state === 'CANCELLED' && (await cancelNextRows(context, ref, batch.cancelledUpTo));
  return unpacked || cancelled ? 0 : undefined;
}
