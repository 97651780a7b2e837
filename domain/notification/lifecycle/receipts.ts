import { addMs, minDate } from '../../../lib/time.ts';
import type { BounceKind } from '../../events/output-events.ts';
import { redactGatewayError } from '../../providers/gateway-errors.ts';
import { countsAsSent, type Delivery } from '../notification.ts';
import {
  endDelivery,
  getDelivery,
  type NotificationUnitOfWork,
  type StoredReceipt,
  suppressDeliveryAddress,
} from '../unit-of-work.ts';
import { reopenDelivery } from './async-failure.ts';
import { applyCopyReceipt } from './copies.ts';
import { skipUnneededChannels } from './fallback.ts';

function applyDeliveryReceipt(unitOfWork: NotificationUnitOfWork, delivery: Delivery): void {
  if (delivery.status !== 'ACCEPTED' && delivery.status !== 'UNCONFIRMED') return;
  if (delivery.bounceGraceMs === null) {
    endDelivery(unitOfWork, delivery, 'DELIVERED');
  } else if (delivery.waitEndsAt === null || delivery.bounceGraceMs === 0) {
    endDelivery(unitOfWork, delivery, 'RELAYED');
  } else if (!delivery.hasRelayReceipt) {
    delivery.hasRelayReceipt = true;
    delivery.waitEndsAt = minDate(addMs(unitOfWork.now, delivery.bounceGraceMs), delivery.fallbackDeadline);
  }
}

/** The recipient has the message, so no wait for a bounce is needed. */
function applyEngagementReceipt(unitOfWork: NotificationUnitOfWork, delivery: Delivery): void {
  if (countsAsSent(delivery) && delivery.status !== 'DELIVERED') endDelivery(unitOfWork, delivery, 'DELIVERED');
}

function applyBounceOrComplaint(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  kind: BounceKind,
  { receivedAt, isOptOut }: StoredReceipt,
  errorText: string | undefined,
): void {
  const label = { permanent: 'Permanent bounce', temporary: 'Temporary bounce', complaint: 'Complaint' }[kind];
  const reason = errorText ? `${label}: ${errorText}` : label;
  if (kind !== 'complaint') endDelivery(unitOfWork, delivery, 'BOUNCED', { failCode: 'BOUNCED', reason });
  if (isOptOut) {
    suppressDeliveryAddress(unitOfWork, delivery, { source: 'opt-out', reason });
  } else if (kind !== 'temporary') {
    // A temporary bounce, such as a switched-off phone, must not block later messages.
    suppressDeliveryAddress(unitOfWork, delivery, { source: kind === 'complaint' ? 'complaint' : 'bounce', reason });
  }
  unitOfWork.events.push({
    type: 'bounced',
    payload: {
      notificationId: unitOfWork.notification.id,
      channel: delivery.channel,
      kind,
      at: receivedAt.toISOString(),
    },
  });
}

function applyReceipt(unitOfWork: NotificationUnitOfWork, receipt: StoredReceipt): void {
  const { kind } = receipt;
  const delivery = getDelivery(unitOfWork, receipt.delivery);
  const reason =
    receipt.reason &&
    redactGatewayError({ reason: receipt.reason }, unitOfWork.getMessage(delivery), unitOfWork.notification.sensitive);
  if (applyCopyReceipt(unitOfWork, delivery, receipt, reason)) return;
  unitOfWork.timeline.push({ type: 'receipt', channel: delivery.channel, kind, reason });
  if (kind === 'delivery') applyDeliveryReceipt(unitOfWork, delivery);
  if (kind === 'open' || kind === 'click') applyEngagementReceipt(unitOfWork, delivery);
  if (kind === 'send-failure' && !reopenDelivery(unitOfWork, delivery, reason ? `Not sent: ${reason}` : 'Not sent'))
    applyBounceOrComplaint(unitOfWork, delivery, 'temporary', receipt, reason);
  if (kind === 'bounce') applyBounceOrComplaint(unitOfWork, delivery, 'temporary', receipt, reason);
  if (kind === 'permanent-bounce') applyBounceOrComplaint(unitOfWork, delivery, 'permanent', receipt, reason);
  if (kind === 'complaint') applyBounceOrComplaint(unitOfWork, delivery, 'complaint', receipt, reason);
}

/** Applies each stored receipt once. A receipt can race the send result, so both code paths call this. */
export function applyPendingReceipts(unitOfWork: NotificationUnitOfWork): void {
  for (const receipt of unitOfWork.receipts) applyReceipt(unitOfWork, receipt);
  unitOfWork.receipts = [];
  skipUnneededChannels(unitOfWork);
}

export function isReceiptWaitExpired({ now }: NotificationUnitOfWork, { waitEndsAt }: Delivery): boolean {
  return waitEndsAt !== null && waitEndsAt <= now;
}

/** Applies pending receipts, then ends the wait for a receipt or bounce if `waitEndsAt` has passed. */
export function endExpiredReceiptWait(unitOfWork: NotificationUnitOfWork, delivery: Delivery): void {
  applyPendingReceipts(unitOfWork);
  if (!isReceiptWaitExpired(unitOfWork, delivery)) return;
  if (delivery.hasRelayReceipt) endDelivery(unitOfWork, delivery, 'RELAYED');
  else endDelivery(unitOfWork, delivery, 'UNCONFIRMED', { reason: 'Timed out waiting for a receipt' });
  skipUnneededChannels(unitOfWork);
}
