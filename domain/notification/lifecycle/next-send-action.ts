import { randomUUID } from 'node:crypto';
import { parseDurationMs } from '../../../lib/durations.ts';
import { isInboxChannel } from '../../channels/channels.ts';
import type { ProviderAccount } from '../../providers/provider-account.ts';
import {
  type ChannelProvider,
  describeUnusableAddress,
  findEligibleProviders,
  isLogProvider,
} from '../../providers/routing.ts';
import type { TestRecipients } from '../delivery-messages.ts';
import { hasCopies, listCopies, removeCopies } from '../email-options.ts';
import type { Delivery, Notification, Priority } from '../notification.ts';
import { endDelivery, type NotificationUnitOfWork, type RenderedMessage } from '../unit-of-work.ts';
import { handleAccountError } from './after-attempt.ts';
import { applyAsyncFailureRetryPolicy } from './async-failure.ts';
import { findUnfetchedIndex } from './attachment-fetch.ts';
import { BLOCKED_RETRY_DELAY_MS, getOutageFallbackTime, isSendingPaused, requeueIfBlocked } from './backpressure.ts';
import { acquireLease, prepareAttempt, type SendAttempt, scheduleRetry } from './before-attempt.ts';
import {
  getAllowedRateWaitMs,
  isRateLimited,
  type ProviderCandidate,
  type ProviderContext,
  selectProvider,
} from './provider-selection.ts';

/** The state of one failover pass over a delivery's providers. */
export interface FailoverContext extends ProviderContext {
  testRecipients: TestRecipients;
  /** Called with each lease, so that the next decision in the same transaction does not send a second probe. */
  markCallStarted(account: ProviderAccount): void;
  /** Returns false if the provider's connections are limited and none is free. */
  tryReserveConnection(account: ProviderAccount): boolean;
  /** True once the email's copies are checked against the suppressions, and its attachments are in memory. */
  isEmailPrepared(): boolean;
  triedProviderIds: Set<string>;
  /** The provider for which a rate-limit reservation was just acquired. */
  reservedProviderId?: string;
}

export interface ProviderRateLimit {
  account: ProviderAccount;
  priority: Priority;
  maxWaitMs: number;
}

export interface LeasedAttempt {
  kind: 'send';
  account: ProviderAccount;
  attempt: SendAttempt;
  message: RenderedMessage;
  notification: Notification;
  resolvedPartyId: string | null;
  canFailOver: boolean;
  /** The delivery as leased. */
  delivery: Delivery;
}

/** It precedes the lease, so a failure is no attempt, and a crash cannot mark a possible duplicate. */
export interface EmailPreparation {
  kind: 'prepare-email';
  message: RenderedMessage;
  priority: Priority;
}

export type SendAction =
  | LeasedAttempt
  | EmailPreparation
  | { kind: 'wait-for-connection'; account: ProviderAccount; priority: Priority; canFailOver: boolean }
  | { kind: 'wait-for-rate-limit'; rateLimit: ProviderRateLimit }
  /** An address changed, so its suppressions and preferences must be read again. */
  | { kind: 'reload' }
  /** The delivery is not pending, or not yet due. */
  | { kind: 'stop' };

const STOP = { kind: 'stop' } as const;

/** Returns true if any pending delivery's address changed. */
function redirectToTestRecipients(unitOfWork: NotificationUnitOfWork, testRecipients: TestRecipients): boolean {
  let isRedirected = false;
  for (const delivery of unitOfWork.notification.deliveries) {
    const to = testRecipients[delivery.channel];
    const message = to && delivery.status === 'PENDING' ? unitOfWork.getMessage(delivery) : undefined;
    if (!message || (message.to?.address === to?.address && !hasCopies(message))) continue;
    const email = message.email && removeCopies(message.email, listCopies(message));
    unitOfWork.setMessage(delivery, { ...message, to, email });
    isRedirected = true;
  }
  return isRedirected;
}

/** Needs no lease, because the inbox message and the delivery status commit in one transaction. */
function deliverToInbox(unitOfWork: NotificationUnitOfWork, delivery: Delivery, { content }: RenderedMessage): void {
  if (!unitOfWork.resolvedPartyId) {
    endDelivery(unitOfWork, delivery, 'NO_ADDRESS', { failCode: 'NO_ADDRESS', reason: 'An inbox requires a partyId' });
    return;
  }
  unitOfWork.inboxMessage = content;
  delivery.attempts += 1;
  delivery.providerName = 'inbox';
  endDelivery(unitOfWork, delivery, 'DELIVERED');
}

/** Ends the delivery, or schedules a retry if the channel's providers were removed and may be restored. */
function handleNoEligibleProvider(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  {
    hasAddress,
    hasProvider,
    rejectionReasons,
  }: { hasAddress: boolean; hasProvider: boolean; rejectionReasons: string[] },
): void {
  if (rejectionReasons.length > 0) {
    endDelivery(unitOfWork, delivery, 'FAILED', { failCode: 'REJECTED', reason: rejectionReasons.join('; ') });
  } else if (hasAddress && !hasProvider) {
    handleAccountError(unitOfWork, delivery, `No provider serves channel ${delivery.channel}`, BLOCKED_RETRY_DELAY_MS);
  } else {
    const reason = hasAddress ? 'No provider serves this address' : 'The recipient has no address for this channel';
    endDelivery(unitOfWork, delivery, 'NO_ADDRESS', { failCode: 'NO_ADDRESS', reason });
  }
}

/** Requeues the notification. If another of its deliveries can proceed, schedules a retry of this one instead. */
function deferBlockedDelivery(unitOfWork: NotificationUnitOfWork, delivery: Delivery, context: ProviderContext): void {
  if (!requeueIfBlocked(unitOfWork, context)) scheduleRetry(unitOfWork, delivery, BLOCKED_RETRY_DELAY_MS);
}

function handleUnavailableProviders(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  providers: readonly ProviderCandidate[],
  context: ProviderContext,
): void {
  const fallbackTime = getOutageFallbackTime(unitOfWork, delivery, providers);
  if (!fallbackTime || fallbackTime > unitOfWork.now) {
    deferBlockedDelivery(unitOfWork, delivery, context);
    return;
  }
  const reason = `Every provider was unavailable for the whole retry period: ${providers.map(({ account }) => account.name).join(', ')}`;
  endDelivery(unitOfWork, delivery, 'FAILED', { failCode: 'RETRIES_EXHAUSTED', reason });
}

function buildSendAttempt({ account, capabilities: { receipts, idempotent } }: ChannelProvider): SendAttempt {
  return {
    leaseId: randomUUID(),
    providerId: account.id,
    providerName: account.name,
    idempotent,
    maxAttempts: account.retry.maxAttempts,
    initialIntervalMs: parseDurationMs(account.retry.initialInterval),
    receiptTimeoutMs: receipts === 'none' ? 0 : parseDurationMs(account.receiptTimeout),
    bounceGraceMs: receipts === 'relayed' ? parseDurationMs(account.bounceGrace) : null,
  };
}

function decideGatewayAction(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  message: RenderedMessage,
  failover: FailoverContext,
): SendAction {
  const { notification, resolvedPartyId } = unitOfWork;
  const { priority } = notification;
  const candidates = failover.listCandidates(delivery.channel, priority);
  // A tenant with a real provider must not see a logged message reported as sent.
  if (candidates.some(({ account }) => isLogProvider(account)) && !failover.accounts.every(isLogProvider)) {
    endDelivery(unitOfWork, delivery, 'SKIPPED', {
      reason: 'Only the log provider serves this channel, and it sends nothing',
    });
    return STOP;
  }
  const unusableReason = describeUnusableAddress(delivery.channel, message.to);
  if (unusableReason) {
    endDelivery(unitOfWork, delivery, 'NO_ADDRESS', { failCode: 'NO_ADDRESS', reason: unusableReason });
    return STOP;
  }
  const { eligibleProviders, rejectionReasons } = findEligibleProviders(candidates, message);
  if (eligibleProviders.length === 0) {
    handleNoEligibleProvider(unitOfWork, delivery, {
      hasAddress: message.to !== undefined,
      hasProvider: candidates.length > 0,
      rejectionReasons,
    });
    return STOP;
  }

  // Before a provider is selected, because the size of the file can exclude some.
  if (findUnfetchedIndex(message) >= 0) return { kind: 'prepare-email', message, priority };
  const untriedProviders = eligibleProviders.filter(({ account }) => !failover.triedProviderIds.has(account.id));
  const selection = selectProvider(unitOfWork, delivery, untriedProviders);
  if (!selection) {
    if (untriedProviders.length > 0) handleUnavailableProviders(unitOfWork, delivery, untriedProviders, failover);
    return STOP;
  }
  const { provider, canFailOver } = selection;
  const { account } = provider;
  if (!applyAsyncFailureRetryPolicy(unitOfWork, delivery, account, failover.triedProviderIds.size === 0)) return STOP;
  const needsReservation = account.ratePerSecond !== undefined && failover.reservedProviderId !== account.id;
  if (needsReservation && isRateLimited(unitOfWork, provider)) {
    deferBlockedDelivery(unitOfWork, delivery, failover);
    return STOP;
  }
  // Before the rate limit, so that no further wait separates a reserved send time from its call.
  if (!failover.tryReserveConnection(account)) return { kind: 'wait-for-connection', account, priority, canFailOver };
  if (needsReservation)
    return {
      kind: 'wait-for-rate-limit',
      rateLimit: { account, priority, maxWaitMs: getAllowedRateWaitMs(unitOfWork) },
    };
  // Last, so that no attachment occupies memory during the waits above.
  if ((message.attachments || hasCopies(message)) && !failover.isEmailPrepared())
    return { kind: 'prepare-email', message, priority };
  const attempt = buildSendAttempt(provider);
  acquireLease(unitOfWork, delivery, attempt);
  failover.markCallStarted(account);
  return { kind: 'send', account, attempt, delivery, message, notification, resolvedPartyId, canFailOver };
}

/** Selects the next action for `delivery` under the notification's row lock. A `send` action has acquired the lease. */
export function decideNextSendAction(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  failover: FailoverContext,
): SendAction {
  if (redirectToTestRecipients(unitOfWork, failover.testRecipients)) return { kind: 'reload' };
  if (!prepareAttempt(unitOfWork, delivery)) return STOP;
  const message = unitOfWork.getMessage(delivery);
  if (!message) throw new Error(`The ${delivery.channel} delivery has not been rendered`);
  if (isSendingPaused(unitOfWork, failover)) deferBlockedDelivery(unitOfWork, delivery, failover);
  else if (isInboxChannel(delivery.channel)) deliverToInbox(unitOfWork, delivery, message);
  else return decideGatewayAction(unitOfWork, delivery, message, failover);
  return STOP;
}
