import { NIL } from 'uuid';
import { handOverToWorkflow } from '../../domain/notification/lifecycle/backpressure.ts';
import {
  applyCancellation,
  type Cancellation,
  createAlreadyFinalError,
} from '../../domain/notification/lifecycle/cancel.ts';
import type { NotificationRef } from '../../domain/notification/notification.ts';
import { createSnapshot, type NotificationSnapshot } from '../../domain/notification/snapshot.ts';
import type { NotificationUnitOfWork } from '../../domain/notification/unit-of-work.ts';
import { recordAuditedNotifications } from '../../store/audit/audit-details.ts';
import { unpackMatchingParts } from '../../store/batches/uploads.ts';
import { findCancellableIds } from '../../store/notifications/notifications.ts';
import { createNotificationNotFoundError, updateNotifications } from '../../store/notifications/update-notification.ts';
import type { ServiceContext } from '../context.ts';

const CANCEL_BATCH_SIZE = 200;

type CancelContext = Pick<ServiceContext, 'store' | 'signal'>;

export interface CancelledNotification extends Cancellation {
  notificationId: string;
}

interface CancelResult {
  cancelled: CancelledNotification;
  /** Absent if no workflow can be waiting. A workflow that has not started sees the cancellation in its first activity. */
  snapshot?: NotificationSnapshot;
}

function cancelLockedNotification(unitOfWork: NotificationUnitOfWork): CancelResult {
  const hasStarted = unitOfWork.notification.deliveries.some(({ startedAt, reason }) => startedAt ?? reason);
  const cancelled = { notificationId: unitOfWork.notification.id, ...applyCancellation(unitOfWork) };
  return { cancelled, snapshot: handOverToWorkflow(unitOfWork) && hasStarted ? createSnapshot(unitOfWork) : undefined };
}

function signalCancellation(
  { signal }: CancelContext,
  tenant: string,
  { cancelled, snapshot }: CancelResult,
): CancelledNotification {
  if (snapshot) signal({ tenant, id: cancelled.notificationId }, 'cancel', snapshot);
  return cancelled;
}

export async function cancelNotification(context: CancelContext, ref: NotificationRef): Promise<Cancellation> {
  // Not `store.updateNotification`, whose shared transaction would not include the audit entry.
  const [result] = await updateNotifications(context.store, ref.tenant, [ref.id], (unitOfWork) => {
    const { status } = unitOfWork.notification;
    if (status !== 'QUEUED') throw createAlreadyFinalError(status);
    return cancelLockedNotification(unitOfWork);
  });
  if (!result) throw createNotificationNotFoundError();
  const { stopped, tooLate } = signalCancellation(context, ref.tenant, result);
  return { stopped, tooLate };
}

/** Skips notifications that already have a final status. */
export async function cancelNotifications(
  context: CancelContext,
  tenant: string,
  ids: readonly string[],
): Promise<CancelledNotification[]> {
  const cancelled: CancelledNotification[] = [];
  for (let start = 0; start < ids.length; start += CANCEL_BATCH_SIZE) {
    const results = await updateNotifications(
      context.store,
      tenant,
      ids.slice(start, start + CANCEL_BATCH_SIZE),
      (unitOfWork) => (unitOfWork.notification.status === 'QUEUED' ? cancelLockedNotification(unitOfWork) : undefined),
    );
    for (const result of results) if (result) cancelled.push(signalCancellation(context, tenant, result));
  }
  return cancelled;
}

export async function cancelByKey(
  context: CancelContext,
  tenant: string,
  cancellationKey: string,
): Promise<CancelledNotification[]> {
  // A batch row cannot be found until it is unpacked.
  await unpackMatchingParts(context.store, tenant, [cancellationKey]);
  const cancelled: CancelledNotification[] = [];
  for (let lastId: string | undefined = NIL; lastId;) {
    const ids: string[] = await findCancellableIds(context.store, tenant, cancellationKey, lastId, CANCEL_BATCH_SIZE);
    await recordAuditedNotifications(context.store, tenant, ids);
    cancelled.push(...(await cancelNotifications(context, tenant, ids)));
    lastId = ids[CANCEL_BATCH_SIZE - 1];
  }
  return cancelled;
}
