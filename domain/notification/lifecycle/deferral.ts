import { addMs, getMsBetween, minDate } from '../../../lib/time.ts';
import { isInboxChannel } from '../../channels/channels.ts';
import { findQuietHoursEnd, type ZonedQuietHours } from '../../recipients/quiet-hours.ts';
import type { Delivery } from '../notification.ts';
import type { NotificationUnitOfWork } from '../unit-of-work.ts';

/** Jitter for deliveries released by a workflow timer. The queue needs none, because the dispatcher limits its rate. */
const MAX_RELEASE_JITTER_MS = 30_000;

/** Extends a default expiry by the deferred time. An explicit `expiresAt` is unchanged. */
function deferUntil({ notification, now, timeline }: NotificationUnitOfWork, end: Date): void {
  const { heldUntil, expiresAt, expiryIsFixed, lifetimeMs, deliveries } = notification;
  if (heldUntil && heldUntil >= end) return;
  notification.heldUntil = end;
  timeline.push({ type: 'held', until: end.toISOString() });
  if (expiryIsFixed) return;
  const deferredMs = getMsBetween(heldUntil && heldUntil > now ? heldUntil : now, end);
  notification.expiresAt = heldUntil ? addMs(expiresAt, deferredMs) : addMs(end, lifetimeMs);
  for (const delivery of deliveries) delivery.fallbackDeadline &&= addMs(delivery.fallbackDeadline, deferredMs);
}

/** Returns true if it requeued the notification until `heldUntil`. */
export function deferInQueue(unitOfWork: NotificationUnitOfWork, quietHours: ZonedQuietHours): boolean {
  const { status, expiresAt, deliveries } = unitOfWork.notification;
  const end = findQuietHoursEnd(quietHours, unitOfWork.now);
  // After a first attempt, the workflow must run to wait for receipts, and it defers the remaining deliveries itself.
  if (!end || status !== 'QUEUED' || expiresAt <= unitOfWork.now || deliveries.some(({ startedAt }) => startedAt))
    return false;
  deferUntil(unitOfWork, end);
  unitOfWork.requeueRequest = {};
  return true;
}

/** Defers a delivery during the recipient's quiet hours and returns its release time. Returns undefined outside them. */
export function deferForQuietHours(unitOfWork: NotificationUnitOfWork, delivery: Delivery): Date | undefined {
  const { priority, id } = unitOfWork.notification;
  if (priority === 'critical' || isInboxChannel(delivery.channel)) return undefined;
  const end = findQuietHoursEnd(unitOfWork.getMessage(delivery)?.quietHours, unitOfWork.now);
  if (!end) return undefined;
  deferUntil(unitOfWork, end);
  // Capped at half of the remaining lifetime, so that jitter cannot expire a short-lived notification.
  const maxJitterMs = Math.min(
    MAX_RELEASE_JITTER_MS,
    getMsBetween(end, minDate(unitOfWork.notification.expiresAt, delivery.fallbackDeadline)) / 2,
  );
  return addMs(end, Math.floor((Number.parseInt(id.slice(0, 8), 16) / 2 ** 32) * maxJitterMs));
}
