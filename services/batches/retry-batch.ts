import { ConflictError, isClientError } from '../../domain/errors.ts';
import { computeBatchRowId } from '../../domain/notification/batch-row-ids.ts';
import { buildWorkflowId, createNameUuid } from '../../domain/notification/ids.ts';
import { iterateFailedRows } from '../../store/batches/batch-rows.ts';
import type { BatchRef, BatchView } from '../../store/batches/batches.ts';
import { findExistingNotifications } from '../../store/notifications/notifications.ts';
import type { Store } from '../../store/store.ts';
import { buildResendSubmission } from '../notifications/resend.ts';
import type { BatchUpload } from './accept-batch.ts';
import type { BatchEntry } from './validate-rows.ts';

/** Deterministic, so that a batch has at most one retry: a second would send duplicates to the same recipients. */
export function computeRetryBatchId(batchId: string): string {
  return createNameUuid(`retry:${batchId}`);
}

async function* streamFailedEntries(store: Store, batch: BatchRef): AsyncGenerator<BatchEntry> {
  const retryId = computeRetryBatchId(batch.batchId);
  let entryCount = 0;
  for await (const failedRows of iterateFailedRows(store, batch)) {
    const ids = failedRows.map(({ id }) => id);
    const existing = await findExistingNotifications(store, batch.tenant, ids);
    for (const { id, batchRow: row, storedRequest } of failedRows) {
      const view = existing.get(id)?.view;
      if (!view || view.resends.length > 0) continue;
      try {
        const submission = buildResendSubmission(view, storedRequest, { key: computeBatchRowId(retryId, row) });
        entryCount += 1;
        // A row is retried the way it ran.
        const execution = view.workflowId === buildWorkflowId({ tenant: batch.tenant, id }) ? 'individual' : 'grouped';
        yield { row, submission: { ...submission, execution, batch: { id: retryId, row } } };
      } catch (error) {
        // The notification was sent after it had failed, or has been erased.
        if (!isClientError(error)) throw error;
      }
    }
  }
  if (entryCount === 0) throw new ConflictError('The batch has no failed rows that can be retried');
}

/** An upload that resends each failed row of a batch, on the channels that were not sent. */
export function buildRetryUpload(
  store: Store,
  tenant: string,
  { batchId, templateCode, queued }: BatchView,
): BatchUpload {
  if (queued > 0) throw new ConflictError(`${queued} rows are still queued; wait for them, or cancel the batch`);
  return {
    templateCode,
    retryOf: batchId,
    entries: streamFailedEntries(store, { tenant, batchId }),
    computeFingerprint: async () => `retry of ${batchId}`,
  };
}
