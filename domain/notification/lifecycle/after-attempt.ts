import { addMs, minDate } from '../../../lib/time.ts';
import type { SendAcceptance, SendFailure, SendResult } from '../../providers/gateway.ts';
import { countsAsSent, type Delivery } from '../notification.ts';
import { endDelivery, type NotificationUnitOfWork, suppressDeliveryAddress } from '../unit-of-work.ts';
import {
  endDeliveryIfIneligible,
  type SendAttempt,
  scheduleRetry,
  scheduleRetryWithoutAttempt,
} from './before-attempt.ts';
import { applyCopyRejection, omitRejectedCopies } from './copies.ts';
import { hasFallbackChannel } from './fallback.ts';
import { computeRetryDelayMs } from './retry-delay.ts';

export interface AttemptResult {
  attempt: SendAttempt;
  result: SendResult;
  /** Another provider is available for immediate failover. */
  canFailOver: boolean;
  /** Set if an earlier provider in this failover pass returned `retryable`, so the normal retry policy applies. */
  priorRetryableFailure?: { retryAfterMs: number };
  segments?: number;
  /** The call failed during an outage of the provider, so it does not count against the message. */
  isOutage?: boolean;
}

function countsAsAttempt({ result, isOutage }: AttemptResult): boolean {
  return result.outcome !== 'account-fault' && !isOutage;
}

export function shouldFailOver(result: SendResult): boolean {
  if (result.outcome === 'permanent') return result.allowsFailover === true;
  return result.outcome === 'retryable' || result.outcome === 'account-fault';
}

function markAccepted(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  attempt: SendAttempt,
  { messageId }: SendAcceptance,
): void {
  const awaitsReceipt = messageId !== undefined && attempt.receiptTimeoutMs > 0;
  delivery.status = 'ACCEPTED';
  delivery.failCode = null;
  delivery.reason = null;
  delivery.retryAt = null;
  delivery.providerId = attempt.providerId;
  delivery.providerName = attempt.providerName;
  delivery.messageId = messageId ?? null;
  delivery.bounceGraceMs = attempt.bounceGraceMs;
  delivery.waitEndsAt = awaitsReceipt
    ? minDate(addMs(unitOfWork.now, attempt.receiptTimeoutMs), delivery.fallbackDeadline)
    : null;
}

/** Returns true if it ended `delivery`. */
export function endDeliveryIfRetriesExhausted(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  maxAttempts: number,
  reason: string,
): boolean {
  if (delivery.attempts < maxAttempts) return false;
  const summary = `Failed after ${delivery.attempts} ${delivery.attempts === 1 ? 'attempt' : 'attempts'}`;
  endDelivery(unitOfWork, delivery, 'FAILED', { failCode: 'RETRIES_EXHAUSTED', reason: `${summary}: ${reason}` });
  return true;
}

function scheduleRetryOrFail(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  attempt: SendAttempt,
  reason: string,
  retryAfterMs: number,
): void {
  if (endDeliveryIfRetriesExhausted(unitOfWork, delivery, attempt.maxAttempts, reason)) return;
  const delayMs = computeRetryDelayMs(attempt.initialIntervalMs, delivery.failedAttempts, retryAfterMs);
  scheduleRetry(unitOfWork, delivery, delayMs);
}

/**
 * Handles a provider account error. Fails the delivery as `REJECTED` if a fallback channel exists; otherwise
 * schedules a retry after at least `intervalMs` without counting an attempt.
 */
export function handleAccountError(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  reason: string,
  intervalMs: number,
): void {
  delivery.reason = reason;
  if (hasFallbackChannel(unitOfWork, delivery))
    endDelivery(unitOfWork, delivery, 'FAILED', { failCode: 'REJECTED', reason });
  else scheduleRetryWithoutAttempt(unitOfWork, delivery, intervalMs);
}

function handleSendFailure(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  result: SendFailure,
  attemptResult: AttemptResult,
): void {
  const { attempt, canFailOver, priorRetryableFailure, isOutage } = attemptResult;
  const { outcome, reason } = result;
  delivery.reason = reason;
  if (omitRejectedCopies(unitOfWork, delivery, result)) {
    scheduleRetry(unitOfWork, delivery, 0);
    return;
  }
  if (countsAsAttempt(attemptResult)) delivery.failedAttempts += 1;
  if (outcome === 'unknown') delivery.uncertainProviderId = attempt.providerId;
  if (outcome === 'unknown' && !attempt.idempotent) delivery.unknownOutcomes += 1;
  if (outcome === 'dead-address') {
    suppressDeliveryAddress(unitOfWork, delivery, { source: result.isOptOut ? 'opt-out' : 'gateway', reason });
  }

  if (canFailOver && shouldFailOver(result)) return;
  // A rejection by this provider alone is not final if another provider may still accept the message.
  const hasRetryableProvider =
    priorRetryableFailure || delivery.faultedProviderIds.length > 0 || delivery.asyncFailureProviderIds.length > 0;
  if (outcome === 'dead-address' || (outcome === 'permanent' && !(result.allowsFailover && hasRetryableProvider))) {
    endDelivery(unitOfWork, delivery, 'FAILED', { failCode: 'REJECTED', reason });
    return;
  }
  const retryAfterMs = Math.max(
    result.outcome === 'retryable' ? (result.retryAfterMs ?? 0) : 0,
    priorRetryableFailure?.retryAfterMs ?? 0,
  );
  const isAccountError = outcome === 'account-fault' && !priorRetryableFailure;
  if (isAccountError && (!isOutage || hasFallbackChannel(unitOfWork, delivery)))
    handleAccountError(unitOfWork, delivery, reason, attempt.initialIntervalMs);
  // During an outage, the circuit decides when the next call is made.
  else if (isOutage) scheduleRetry(unitOfWork, delivery, retryAfterMs);
  else scheduleRetryOrFail(unitOfWork, delivery, attempt, reason, retryAfterMs);
}

function appendAttemptToTimeline(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  { attempt, result, segments, isOutage }: AttemptResult,
): void {
  if (result.outcome === 'account-fault' || (isOutage && result.outcome === 'retryable')) {
    // These errors recur without limit, so record them once per provider. `delivery.reason` has the latest text.
    if (delivery.faultedProviderIds.includes(attempt.providerId)) return;
    delivery.faultedProviderIds = [...delivery.faultedProviderIds, attempt.providerId];
  }
  const { outcome } = result;
  unitOfWork.timeline.push({
    type: 'attempt',
    channel: delivery.channel,
    provider: attempt.providerName,
    outcome,
    ...(outcome === 'accepted'
      ? { messageId: result.messageId, requestId: result.requestId }
      : { reason: result.reason }),
    segments,
    possibleDuplicate: delivery.possibleDuplicate,
  });
}

/** Records an attempt's result. Calling it twice, or after the lease has expired, never causes another send. */
export function recordAttemptResult(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  attemptResult: AttemptResult,
): void {
  const { attempt, result } = attemptResult;
  const holdsLease = delivery.leaseId === attempt.leaseId;
  if (holdsLease && !delivery.leaseEndsAt) return;
  if (holdsLease) delivery.leaseEndsAt = null;
  if (result.outcome === 'unknown' && !attempt.idempotent) delivery.possibleDuplicate = true;
  if (countsAsAttempt(attemptResult)) delivery.attempts += 1;
  appendAttemptToTimeline(unitOfWork, delivery, attemptResult);

  if (result.outcome === 'accepted') {
    for (const rejection of result.rejectedCopies ?? []) applyCopyRejection(unitOfWork, delivery, rejection);
    // Applies even if the delivery has already failed, because a late acceptance means that the message was sent.
    if (!countsAsSent(delivery) && delivery.status !== 'BOUNCED') markAccepted(unitOfWork, delivery, attempt, result);
  } else if (holdsLease && delivery.status === 'PENDING') {
    handleSendFailure(unitOfWork, delivery, result, attemptResult);
    endDeliveryIfIneligible(unitOfWork, delivery);
  }
}
