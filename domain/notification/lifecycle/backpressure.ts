// A notification that cannot be sent now leaves its workflow, and waits as a queue row.

import { addMs, getMsBetween, minDate } from '../../../lib/time.ts';
import { isInboxChannel } from '../../channels/channels.ts';
import { findEligibleProviders } from '../../providers/routing.ts';
import { type Delivery, getDueTime, selectCurrentDeliveries } from '../notification.ts';
import { buildPartitionKey, hashProviderVersions, parsePartitionKey } from '../queue-partition.ts';
import type { NotificationUnitOfWork } from '../unit-of-work.ts';
import { getDeliveryDeadline, isInFlight, scheduleRetry } from './before-attempt.ts';
import { hasFallbackChannel } from './fallback.ts';
import { finalizeIfComplete } from './final-result.ts';
import { isRateLimited, type ProviderCandidate, type ProviderContext, selectProvider } from './provider-selection.ts';
import { computeRetryPeriodMs } from './retry-delay.ts';

/** The retry delay of a blocked delivery whose notification cannot be requeued yet, because another is being sent. */
export const BLOCKED_RETRY_DELAY_MS = 2_000;

/** An outage consumes no attempts, so a delivery falls back to the next channel when its retries would have ended. */
export function getOutageFallbackTime(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  providers: readonly ProviderCandidate[],
): Date | undefined {
  const isOutage = providers.length > 0 && providers.every(({ openCircuit }) => openCircuit?.isOutage);
  if (!isOutage || !delivery.startedAt || !hasFallbackChannel(unitOfWork, delivery)) return undefined;
  return addMs(delivery.startedAt, Math.max(...providers.map(({ account }) => computeRetryPeriodMs(account.retry))));
}

/** Returns the providers that `delivery` waits for, which are none if its channel has none. Undefined if it can proceed. */
function findBlockingProviders(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  { listCandidates }: ProviderContext,
): ProviderCandidate[] | undefined {
  if (isInboxChannel(delivery.channel)) return undefined;
  const candidates = listCandidates(delivery.channel, unitOfWork.notification.priority);
  const hasFallback = hasFallbackChannel(unitOfWork, delivery);
  // Its fallback deadline is set when it starts.
  if (hasFallback && !delivery.startedAt) return undefined;
  const message = unitOfWork.getMessage(delivery);
  // Whether it has a fallback channel is known only once it is rendered.
  if (!message && unitOfWork.notification.mode === 'first') return undefined;
  if (candidates.length === 0) return message?.to && !hasFallback ? [] : undefined;
  const providers = message ? findEligibleProviders(candidates, message).eligibleProviders : candidates;
  if (providers.length === 0) return undefined;
  const selected = selectProvider(unitOfWork, delivery, providers)?.provider;
  if (!selected) return providers;
  if (!isRateLimited(unitOfWork, selected)) return undefined;
  // A rate limit causes no failover, but a provider that was skipped may recover.
  return providers.filter(
    (provider) => provider === selected || provider.openCircuit?.isOutage || provider.pauseMs > 0,
  );
}

/** The dispatcher claims nothing of a suspended tenant or a paused batch. */
export function isSendingPaused({ queueEntry }: NotificationUnitOfWork, context: ProviderContext): boolean {
  return context.isTenantSuspended || queueEntry?.isBatchPaused === true;
}

/** Requeues the notification if a delivery is blocked and no other can proceed. Returns true if it did. */
export function requeueIfBlocked(unitOfWork: NotificationUnitOfWork, context: ProviderContext): boolean {
  const { notification, now, queueEntry } = unitOfWork;
  if (!queueEntry || notification.status !== 'QUEUED') return false;
  const pendingDeliveries = selectCurrentDeliveries(notification.mode, notification.deliveries).filter(
    ({ status }) => status === 'PENDING',
  );
  if (pendingDeliveries.length === 0 || pendingDeliveries.some((delivery) => isInFlight(unitOfWork, delivery)))
    return false;
  if (isSendingPaused(unitOfWork, context)) {
    // It is computed again afterwards, because the default lifetime of a batch restarts when it is resumed.
    for (const delivery of pendingDeliveries) delivery.fallbackDeadline = null;
    unitOfWork.requeueRequest = {};
    return true;
  }

  let providerNames: string[] | undefined;
  let recheckAt = notification.expiresAt;
  for (const delivery of pendingDeliveries) {
    const dueAt = getDueTime(delivery, now);
    const isDueSoon = getMsBetween(now, dueAt) <= BLOCKED_RETRY_DELAY_MS;
    const providers = isDueSoon ? findBlockingProviders(unitOfWork, delivery, context) : undefined;
    if (providers) providerNames = [...(providerNames ?? []), ...providers.map(({ account }) => account.name)];
    const fallbackTime = providers && getOutageFallbackTime(unitOfWork, delivery, providers);
    recheckAt = minDate(
      recheckAt,
      providers ? minDate(getDeliveryDeadline(unitOfWork, delivery), fallbackTime ?? null) : dueAt,
    );
  }
  if (!providerNames || recheckAt <= now) return false;
  const blockedAtVersion = hashProviderVersions(context.accounts);
  const partitionKey = buildPartitionKey({
    ...parsePartitionKey(queueEntry.partitionKey),
    providerNames,
    blockedAtVersion,
  });
  unitOfWork.requeueRequest = { partitionKey, recheckAt };
  return true;
}

/** For a delivery that found no free connection. It gives way to the rows before it, unless another call is in flight. */
export function requeueBusyDelivery(unitOfWork: NotificationUnitOfWork, delivery: Delivery): void {
  // The delivery may have been cancelled during the wait.
  if (delivery.status !== 'PENDING') return;
  if (unitOfWork.notification.deliveries.some((other) => isInFlight(unitOfWork, other)))
    scheduleRetry(unitOfWork, delivery, BLOCKED_RETRY_DELAY_MS);
  else unitOfWork.requeueRequest = {};
}

/**
 * Call it after a receipt or a cancellation. Returns true if the notification has a workflow of its own, which the
 * caller must signal. Any other ends in this commit, or is looked at again when its next step is due.
 */
export function handOverToWorkflow(unitOfWork: NotificationUnitOfWork): boolean {
  const { notification, now, queueEntry } = unitOfWork;
  if (!queueEntry) return false;
  if (queueEntry.started && !queueEntry.groupId) return true;
  finalizeIfComplete(unitOfWork);
  for (const delivery of selectCurrentDeliveries(notification.mode, notification.deliveries))
    unitOfWork.wakeAt = minDate(getDueTime(delivery, now), unitOfWork.wakeAt ?? null);
  return false;
}
