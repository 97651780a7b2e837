import { applyPendingReceipts } from '../../domain/notification/lifecycle/receipts.ts';
import type { NotificationRef } from '../../domain/notification/notification.ts';
import { createSnapshot } from '../../domain/notification/snapshot.ts';
import { type PollingLoop, startPollingLoop } from '../../lib/polling-loop.ts';
import type { ServiceContext } from '../../services/context.ts';
import { applyReceiptsAndSignal } from '../../services/receipts/receive-webhook.ts';
import { claimOverdueNotifications, findUnappliedReceiptOwners } from '../../store/cross-tenant.ts';
import { requeueNotifications } from '../../store/queue/queue.ts';
import type { WorkflowClient } from '../temporal/workflow-client.ts';

const RECONCILE_BATCH_SIZE = 20;
const RECEIPT_BATCH_SIZE = 200;
const SWEEP_INTERVAL_MS = 5_000;
/** Receipts for unknown messages are never applied and accumulate, so the 30-day scan runs rarely. */
const SWEEPS_PER_FULL_SCAN = 720;

async function reconcileNotification(
  { store, log }: ServiceContext,
  workflows: WorkflowClient,
  ref: NotificationRef,
): Promise<void> {
  if (!(await workflows.isRunning(ref))) {
    log.warn({ tenant: ref.tenant, notificationId: ref.id }, 'Workflow is not running; requeuing the notification');
    await requeueNotifications(store, ref.tenant, [ref.id]);
    return;
  }
  const snapshot = await store.updateNotification(ref, (unitOfWork) => {
    applyPendingReceipts(unitOfWork);
    return createSnapshot(unitOfWork);
  });
  // Only a receipt or a cancellation changes a delivery outside its workflow, and that signal may have been lost.
  const mayHaveMissedSignal = snapshot.steps.some(
    ({ stage, status, asyncFailureCount }) =>
      (stage === 'sending' && asyncFailureCount !== undefined) ||
      stage === 'awaiting-bounce' ||
      status === 'DELIVERED' ||
      status === 'RELAYED' ||
      status === 'BOUNCED' ||
      status === 'FAILED',
  );
  if (mayHaveMissedSignal) await workflows.signal(ref, 'recheck', snapshot);
}

/** Requeues notifications whose workflow no longer exists, and compensates for lost signals. */
export function startReconciler(context: ServiceContext, workflows: WorkflowClient): PollingLoop {
  return startPollingLoop(context.log, {
    name: 'Reconciling with Temporal',
    intervalMs: 2_000,
    async run() {
      const overdue = await claimOverdueNotifications(context.store, RECONCILE_BATCH_SIZE);
      await Promise.all(overdue.map((ref) => reconcileNotification(context, workflows, ref)));
      return overdue.length === RECONCILE_BATCH_SIZE;
    },
  });
}

/** Applies receipts that a process stored but did not apply before it stopped. */
export function startReceiptSweep(context: ServiceContext): PollingLoop {
  let sweepCount = 0;
  return startPollingLoop(context.log, {
    name: 'Sweeping receipts',
    intervalMs: SWEEP_INTERVAL_MS,
    async run() {
      const lookbackWindow = sweepCount % SWEEPS_PER_FULL_SCAN === 0 ? '30 days' : '5 minutes';
      const pendingRefs = await findUnappliedReceiptOwners(context.store, lookbackWindow, RECEIPT_BATCH_SIZE);
      await Promise.all(pendingRefs.map((ref) => applyReceiptsAndSignal(context, ref)));
      if (pendingRefs.length < RECEIPT_BATCH_SIZE) sweepCount += 1;
      return pendingRefs.length === RECEIPT_BATCH_SIZE;
    },
  });
}
