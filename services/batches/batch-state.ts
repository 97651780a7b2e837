import { ConflictError, NotFoundError } from '../../domain/errors.ts';
import { recordEndedBeforeResume } from '../../store/batches/backlogs.ts';
import { type BatchRef, type BatchView, readBatch, setBatchState } from '../../store/batches/batches.ts';
import type { Store } from '../../store/store.ts';
import { addEstimate, type EstimatedBatch } from './estimate-batches.ts';

export async function requireBatchView(store: Store, ref: BatchRef): Promise<BatchView> {
  const batch = await readBatch(store, ref);
  if (!batch) throw new NotFoundError('The batch was not found');
  return batch.view;
}

export async function requireEstimatedBatch(store: Store, ref: BatchRef): Promise<EstimatedBatch> {
  return addEstimate(store, ref.tenant, await requireBatchView(store, ref));
}

/** Pauses, resumes or cancels a batch. Cancelling a cancelled batch succeeds, so that the request can be retried. */
export async function changeBatchState(
  store: Store,
  ref: BatchRef,
  state: 'PAUSED' | 'RUNNING' | 'CANCELLED',
): Promise<EstimatedBatch> {
  const current = await requireBatchView(store, ref);
  if (current.state === 'FINISHED' || (current.state === 'CANCELLED' && state !== 'CANCELLED')) {
    throw new ConflictError(`The batch is already ${current.state}`);
  }
  if (current.state === 'PAUSED' && state === 'RUNNING')
    await recordEndedBeforeResume(store, ref, current.rows - current.queued);
  await setBatchState(store, ref, state);
  return requireEstimatedBatch(store, ref);
}
