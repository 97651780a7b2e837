import type { Channel } from '../../channels/channels.ts';
import {
  countsAsSent,
  type Delivery,
  type FailCode,
  isDeliveryComplete,
  type Notification,
  selectBestDeliveryPerChannel,
} from '../notification.ts';
import type { NotificationUnitOfWork } from '../unit-of-work.ts';

export type NotificationResult =
  { status: 'SENT'; channels: Channel[] } | { status: 'FAILED'; failCode: FailCode; failReason: string };

type ResultInput = Pick<Notification, 'mode' | 'namedChannels' | 'deliveries'>;

/** True if an unsent channel failed or was explicitly requested, as opposed to being unavailable for this recipient. */
function countsAsFailure({ namedChannels }: ResultInput, { status, channel }: Delivery): boolean {
  if (status === 'BOUNCED' || status === 'FAILED') return true;
  return status !== 'SKIPPED' && namedChannels.includes(channel);
}

/** Returns undefined while any delivery is incomplete. */
export function computeResult(notification: ResultInput): NotificationResult | undefined {
  if (!notification.deliveries.every(isDeliveryComplete)) return undefined;
  const channels = selectBestDeliveryPerChannel(notification.deliveries);
  const sent = channels.filter(countsAsSent);
  const unsent = channels.filter((delivery) => !countsAsSent(delivery));
  const failures = {
    all: unsent.filter((delivery) => countsAsFailure(notification, delivery)),
    strict: unsent,
    first: [],
  }[notification.mode];
  if (sent.length > 0 && failures.length === 0) return { status: 'SENT', channels: sent.map(({ channel }) => channel) };

  const primaryFailure =
    failures[0] ??
    unsent.find((delivery) => countsAsFailure(notification, delivery)) ??
    unsent.find(({ failCode }) => failCode === 'SUPPRESSED' || failCode === 'OPTED_OUT') ??
    unsent[0];
  const orderedUnsent = unsent.toSorted(
    (left, right) => Number(right === primaryFailure) - Number(left === primaryFailure),
  );
  return {
    status: 'FAILED',
    failCode: primaryFailure?.failCode ?? 'REJECTED',
    failReason: orderedUnsent.map(({ channel, reason, status }) => `${channel}: ${reason ?? status}`).join('; '),
  };
}

/** Keeps the address, because a late bounce must still suppress it. */
function wipeContent(unitOfWork: NotificationUnitOfWork): void {
  for (const delivery of unitOfWork.notification.deliveries) {
    const message = unitOfWork.getMessage(delivery);
    if (!message) continue;
    const attachments = message.attachments?.map(({ contentType, size }) => ({ filename: '', contentType, size }));
    unitOfWork.setMessage(delivery, { ...message, content: { body: '' }, sentEmail: undefined, attachments });
  }
}

/** Sets the notification's final status and emits its single final event. */
export function applyFinalResult(unitOfWork: NotificationUnitOfWork, result: NotificationResult): void {
  const { notification, now } = unitOfWork;
  notification.status = result.status;
  notification.endedAt = now;
  if (notification.sensitive) wipeContent(unitOfWork);
  const notificationId = notification.id;
  if (result.status === 'SENT') {
    unitOfWork.events.push({
      type: 'sent',
      payload: { notificationId, channels: result.channels, sentAt: now.toISOString() },
    });
    return;
  }
  const { failCode, failReason } = result;
  notification.failCode = failCode;
  notification.failReason = failReason;
  unitOfWork.events.push({
    type: 'failed',
    payload: { notificationId, failCode, failReason, failedAt: now.toISOString() },
  });
}

export function finalizeIfComplete(unitOfWork: NotificationUnitOfWork): void {
  const result = unitOfWork.notification.status === 'QUEUED' ? computeResult(unitOfWork.notification) : undefined;
  if (result) applyFinalResult(unitOfWork, result);
}
