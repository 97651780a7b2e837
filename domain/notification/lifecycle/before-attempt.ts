import { addMs, getMsBetween, minDate } from '../../../lib/time.ts';
import { MAX_UNKNOWN_OUTCOMES } from '../../providers/availability.ts';
import { isOptedOut } from '../../recipients/preferences.ts';
import type { Delivery } from '../notification.ts';
import { endDelivery, type NotificationUnitOfWork } from '../unit-of-work.ts';
import { deferForQuietHours } from './deferral.ts';
import { hasFallbackChannel } from './fallback.ts';
import { computeRecoveryRetryDelayMs } from './retry-delay.ts';

/**
 * Prevents another worker from repeating a call. It is renewed during the call, so it expires only if the worker stops.
 * An interrupted call waits this long, so it only just exceeds the 10 s that Temporal takes to detect a dead worker.
 */
export const LEASE_MS = 12_000;

/** One call to one provider, with that provider's retry and receipt settings. */
export interface SendAttempt {
  leaseId: string;
  providerId: string;
  providerName: string;
  idempotent: boolean;
  maxAttempts: number;
  initialIntervalMs: number;
  /** 0 if the gateway sends no receipts. */
  receiptTimeoutMs: number;
  bounceGraceMs: number | null;
}

export function getDeliveryDeadline({ notification }: NotificationUnitOfWork, delivery: Delivery): Date {
  return minDate(notification.expiresAt, delivery.fallbackDeadline);
}

export function isInFlight({ now }: NotificationUnitOfWork, { leaseEndsAt }: Delivery): boolean {
  return leaseEndsAt !== null && leaseEndsAt > now;
}

/** Handles a lease that expired without a result: the worker stopped, and the gateway may have accepted the message. */
function recordInterruptedAttempt(unitOfWork: NotificationUnitOfWork, delivery: Delivery): void {
  delivery.leaseId = null;
  delivery.leaseEndsAt = null;
  delivery.uncertainProviderId = delivery.providerId;
  delivery.unknownOutcomes += 1;
  unitOfWork.timeline.push({
    type: 'attempt',
    channel: delivery.channel,
    provider: delivery.providerName,
    outcome: 'interrupted',
    reason: 'The worker stopped during the call, so the gateway may have accepted the message',
    possibleDuplicate: false,
  });
}

/** Ends a pending delivery that must not be attempted again. A call in flight is left to finish. */
export function endDeliveryIfIneligible(unitOfWork: NotificationUnitOfWork, delivery: Delivery): void {
  if (delivery.status !== 'PENDING' || isInFlight(unitOfWork, delivery)) return;
  if (delivery.leaseEndsAt) recordInterruptedAttempt(unitOfWork, delivery);
  const uncertaintyNote = delivery.uncertainProviderId ? ' An earlier attempt may have been sent.' : '';
  if (unitOfWork.notification.cancelledAt) {
    endDelivery(unitOfWork, delivery, 'FAILED', { failCode: 'CANCELLED', reason: `Cancelled.${uncertaintyNote}` });
  } else if (getDeliveryDeadline(unitOfWork, delivery) <= unitOfWork.now) {
    const cause =
      unitOfWork.notification.expiresAt <= unitOfWork.now
        ? 'Expired'
        : `Reached the fallback deadline ${delivery.fallbackDeadline?.toISOString()} (half of the time that remained until expiresAt)`;
    const lastErrorNote = delivery.reason ? ` Last error: ${delivery.reason}` : '';
    endDelivery(unitOfWork, delivery, 'FAILED', {
      failCode: 'EXPIRED',
      reason: `${cause}.${uncertaintyNote}${lastErrorNote}`,
    });
  } else if (delivery.unknownOutcomes >= MAX_UNKNOWN_OUTCOMES) {
    const reason = `${delivery.unknownOutcomes} attempts had an unknown outcome, and each may have been sent`;
    endDelivery(unitOfWork, delivery, 'FAILED', {
      failCode: 'RETRIES_EXHAUSTED',
      reason: delivery.reason ? `${reason}: ${delivery.reason}` : reason,
    });
  } else if (isOptedOut(unitOfWork.getPreferences(delivery), unitOfWork.notification, delivery.channel)) {
    endDelivery(unitOfWork, delivery, 'SKIPPED', { failCode: 'OPTED_OUT', reason: 'The recipient has opted out' });
  } else if (unitOfWork.isSuppressed(delivery)) {
    endDelivery(unitOfWork, delivery, 'SUPPRESSED', { failCode: 'SUPPRESSED', reason: 'The address is suppressed' });
  }
}

/** Runs the checks that precede every attempt, and updates `delivery`. Returns true if it can be sent now. */
export function prepareAttempt(unitOfWork: NotificationUnitOfWork, delivery: Delivery): boolean {
  endDeliveryIfIneligible(unitOfWork, delivery);
  if (delivery.status !== 'PENDING' || isInFlight(unitOfWork, delivery)) return false;
  delivery.startedAt ??= unitOfWork.now;
  if (!delivery.fallbackDeadline && hasFallbackChannel(unitOfWork, delivery)) {
    delivery.fallbackDeadline = addMs(
      unitOfWork.now,
      getMsBetween(unitOfWork.now, unitOfWork.notification.expiresAt) / 2,
    );
  }
  if (delivery.retryAt && delivery.retryAt > unitOfWork.now) return false;
  const releaseAt = deferForQuietHours(unitOfWork, delivery);
  if (releaseAt) scheduleRetry(unitOfWork, delivery, getMsBetween(unitOfWork.now, releaseAt));
  return !releaseAt;
}

export function acquireLease(unitOfWork: NotificationUnitOfWork, delivery: Delivery, attempt: SendAttempt): void {
  const isDeduplicatedByGateway = attempt.idempotent && attempt.providerId === delivery.uncertainProviderId;
  if (delivery.uncertainProviderId && !isDeduplicatedByGateway) delivery.possibleDuplicate = true;
  delivery.leaseId = attempt.leaseId;
  delivery.leaseEndsAt = addMs(unitOfWork.now, LEASE_MS);
  delivery.providerId = attempt.providerId;
  delivery.providerName = attempt.providerName;
  delivery.retryAt = null;
}

/** Does nothing if the attempt's result has been recorded, or if another worker has taken over. */
export function renewLease(unitOfWork: NotificationUnitOfWork, delivery: Delivery, leaseId: string): void {
  if (delivery.leaseId === leaseId && delivery.leaseEndsAt) delivery.leaseEndsAt = addMs(unitOfWork.now, LEASE_MS);
}

export function scheduleRetry(unitOfWork: NotificationUnitOfWork, delivery: Delivery, delayMs: number): void {
  delivery.retryAt = minDate(addMs(unitOfWork.now, delayMs), getDeliveryDeadline(unitOfWork, delivery));
}

/** Schedules a retry without counting an attempt. The delay grows with the time elapsed since `startedAt`. */
export function scheduleRetryWithoutAttempt(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  minDelayMs: number,
): void {
  const elapsedMs = getMsBetween(delivery.startedAt ?? unitOfWork.now, unitOfWork.now);
  scheduleRetry(unitOfWork, delivery, computeRecoveryRetryDelayMs(minDelayMs, elapsedMs));
}
