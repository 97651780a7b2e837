import { setTimeout } from 'node:timers/promises';
import { isSmsChannel } from '../../domain/channels/channels.ts';
import { countSegments } from '../../domain/channels/sms-segments.ts';
import { isUnavailableError } from '../../domain/errors.ts';
import {
  type AttemptResult,
  recordAttemptResult,
  shouldFailOver,
} from '../../domain/notification/lifecycle/after-attempt.ts';
import { requeueBusyDelivery, requeueIfBlocked } from '../../domain/notification/lifecycle/backpressure.ts';
import { finalizeIfComplete } from '../../domain/notification/lifecycle/final-result.ts';
import {
  decideNextSendAction,
  type FailoverContext,
  type LeasedAttempt,
} from '../../domain/notification/lifecycle/next-send-action.ts';
import { applyPendingReceipts } from '../../domain/notification/lifecycle/receipts.ts';
import type { Delivery, DeliveryKey, Notification, NotificationRef } from '../../domain/notification/notification.ts';
import { createSnapshot, type NotificationSnapshot } from '../../domain/notification/snapshot.ts';
import { getDelivery, type NotificationUnitOfWork } from '../../domain/notification/unit-of-work.ts';
import type { SendResult } from '../../domain/providers/gateway.ts';
import type { ProviderAccount } from '../../domain/providers/provider-account.ts';
import { selectSendHealthEvent } from '../../domain/providers/provider-health.ts';
import { recordHealthEvent } from '../../store/providers/health-events.ts';
import { findNotificationsWithPendingReceipts } from '../../store/providers/receipts.ts';
import { readLayoutVariants } from '../../store/templates/layouts.ts';
import { getTenantConfig } from '../../store/tenants/tenant-config.ts';
import { metrics } from '../../telemetry/metrics.ts';
import { SpanKind, startSpan } from '../../telemetry/traces.ts';
import type { WorkerContext } from '../worker-context.ts';
import { isProviderFailure } from './circuit-breakers.ts';
import { createEmailPreparer, type EmailPreparer } from './email-preparer.ts';
import { prepareGatewayCall } from './gateway-call.ts';
import { type ConnectionHolder, createConnectionHolder } from './gateway-connection.ts';
import { renewLeaseDuring } from './lease-renewal.ts';
import { decideAndRecordEmail } from './record-email.ts';

const WRITE_RETRY_DELAY_MS = 200;

interface SendContext extends WorkerContext {
  failover: FailoverContext;
  connectionHolder: ConnectionHolder;
  emailPreparer: EmailPreparer;
  ref: NotificationRef;
  key: DeliveryKey;
}

/** Applies `update` and any pending receipts. Then finalizes the notification if it is complete, or requeues it if blocked. */
function updateDelivery<Result>(
  { store, ref, key, failover }: SendContext,
  update: (unitOfWork: NotificationUnitOfWork, delivery: Delivery) => Result,
): Promise<{ result: Result; snapshot: NotificationSnapshot }> {
  return store.updateNotification(ref, (unitOfWork) => {
    applyPendingReceipts(unitOfWork);
    const result = update(unitOfWork, getDelivery(unitOfWork, key));
    applyPendingReceipts(unitOfWork);
    finalizeIfComplete(unitOfWork);
    if (!unitOfWork.requeueRequest && failover.reservedProviderId === undefined) requeueIfBlocked(unitOfWork, failover);
    return { result, snapshot: createSnapshot(unitOfWork) };
  });
}

function buildRecipientReference({ partyId, accountId, id }: Notification): string {
  if (partyId) return `party:${partyId}`;
  return accountId ? `account:${accountId}` : `notification:${id}`;
}

async function callGateway(context: SendContext, leasedAttempt: LeasedAttempt): Promise<SendResult> {
  const {
    store,
    providerMonitor: { breakers },
    backpressure,
    log,
    ref,
    key,
  } = context;
  const { account, notification, delivery, message } = leasedAttempt;
  const recipientReference = buildRecipientReference(notification);
  const send = await prepareGatewayCall(context, {
    ...leasedAttempt,
    tenant: ref.tenant,
    key,
    recipientReference,
    connection: context.connectionHolder.getConnection(),
    attachments: context.emailPreparer.getAttachments(),
  });
  store.priorityGate.release(ref.id);
  const span = startSpan(`send ${key.channel}`, SpanKind.CLIENT, ref.traceparent);
  const stopTimer = metrics.gatewayCalls.startTimer({ type: account.type, channel: key.channel });
  const result = await backpressure.trackIoWait(
    ref,
    'response',
    breakers.trackCall(account, send(), {
      notificationId: ref.id,
      address: message.to?.address,
      failingSince: (delivery.failedAttempts > 0 && delivery.startedAt) || undefined,
      isGrouped: ref.isGrouped,
    }),
  );
  const { outcome } = result;
  const logFields = {
    tenant: ref.tenant,
    notificationId: ref.id,
    channel: key.channel,
    provider: account.name,
    outcome,
  };
  stopTimer({ outcome });
  span?.end(logFields, outcome !== 'accepted');
  const healthEvent = selectSendHealthEvent(result, breakers.getCallHistory(account));
  if (healthEvent) recordHealthEvent(store, ref.tenant, account.id, healthEvent);
  if (outcome === 'accepted') log.debug(logFields, 'Gateway accepted the message');
  else log.warn(logFields, 'Gateway did not accept the message');
  return result;
}

/** Retries the write while the database is unavailable. The gateway has responded, so the send must not be repeated. */
async function persistAttemptResult(
  context: SendContext,
  account: ProviderAccount,
  attemptResult: AttemptResult,
): Promise<NotificationSnapshot> {
  // Evaluated in the transaction, when the other calls that failed at the same time have been counted.
  const isOutage = (): boolean =>
    isProviderFailure(attemptResult.result) &&
    context.providerMonitor.breakers.getOpenCircuit(account)?.isOutage === true;
  for (;;) {
    try {
      return (
        await updateDelivery(context, (unitOfWork, delivery) =>
          recordAttemptResult(unitOfWork, delivery, { ...attemptResult, isOutage: isOutage() }),
        )
      ).snapshot;
    } catch (error) {
      if (!isUnavailableError(error)) throw error;
      await setTimeout(WRITE_RETRY_DELAY_MS);
    }
  }
}

async function hasEarlyReceipt({ store, ref }: SendContext, { attempt, result }: AttemptResult): Promise<boolean> {
  if (result.outcome !== 'accepted' || !result.messageId || attempt.receiptTimeoutMs === 0) return false;
  const message = { providerId: attempt.providerId, messageId: result.messageId };
  return (await findNotificationsWithPendingReceipts(store, ref.tenant, message)).length > 0;
}

/** Tries the delivery's providers in order, until a result does not call for failover or no provider remains. */
async function sendWithFailover(context: SendContext): Promise<NotificationSnapshot> {
  const { store, providerMonitor, backpressure, connectionHolder, failover, ref, key } = context;
  let priorRetryableFailure: AttemptResult['priorRetryableFailure'];
  for (;;) {
    const { result: action, snapshot } = await updateDelivery(context, (unitOfWork, delivery) =>
      decideAndRecordEmail(context, unitOfWork, () => decideNextSendAction(unitOfWork, delivery, failover)),
    );
    if (action.kind === 'stop') return snapshot;
    if (snapshot.isRequeued && action.kind !== 'send') return snapshot;
    if (action.kind === 'reload') continue;
    if (action.kind === 'load-layout') {
      await readLayoutVariants(store, ref.tenant, action.revision);
      continue;
    }
    if (action.kind === 'prepare-email') {
      const update = await context.emailPreparer.prepare(action);
      const updatedSnapshot = update && (await updateDelivery(context, update)).snapshot;
      if (updatedSnapshot?.isRequeued) return updatedSnapshot;
      continue;
    }
    if (action.kind === 'wait-for-connection') {
      if (await connectionHolder.waitForConnection(action.account, action.priority)) continue;
      if (!action.canFailOver) return (await updateDelivery(context, requeueBusyDelivery)).snapshot;
      failover.triedProviderIds.add(action.account.id);
      priorRetryableFailure ??= { retryAfterMs: 0 };
      continue;
    }
    if (action.kind === 'wait-for-rate-limit') {
      const reservation = providerMonitor.rateLimiters.waitForSendTime(ref.tenant, action.rateLimit);
      if (await backpressure.trackIoWait(ref, 'response', reservation))
        failover.reservedProviderId = action.rateLimit.account.id;
      continue;
    }

    const { account, attempt, canFailOver, message } = action;
    failover.reservedProviderId = undefined;
    const result = await renewLeaseDuring(context, attempt.leaseId, callGateway(context, action));
    connectionHolder.release();
    context.emailPreparer.release();
    const segments = isSmsChannel(key.channel) ? countSegments(message.content.body).segments : undefined;
    const attemptResult: AttemptResult = { attempt, result, canFailOver, priorRetryableFailure, segments };
    const persistedSnapshot = await persistAttemptResult(context, account, attemptResult);
    if (await hasEarlyReceipt(context, attemptResult))
      return (await updateDelivery(context, applyPendingReceipts)).snapshot;
    if (!canFailOver || !shouldFailOver(result) || persistedSnapshot.isRequeued) return persistedSnapshot;
    failover.triedProviderIds.add(attempt.providerId);
    if (result.outcome === 'retryable') {
      priorRetryableFailure = {
        retryAfterMs: Math.max(result.retryAfterMs ?? 0, priorRetryableFailure?.retryAfterMs ?? 0),
      };
    }
  }
}

export type DeliverySender = (ref: NotificationRef, key: DeliveryKey) => Promise<NotificationSnapshot>;

/** Returns the function that sends a delivery on any channel, for an individual workflow or for a group. */
export function createDeliverySender(context: WorkerContext): DeliverySender {
  const { store, providerMonitor, testRecipients } = context;
  // A retried activity joins the in-flight send, which may still be writing its result, instead of expiring its lease.
  const inFlightSends = new Map<string, Promise<NotificationSnapshot>>();

  async function startSend(ref: NotificationRef, key: DeliveryKey): Promise<NotificationSnapshot> {
    const connectionHolder = createConnectionHolder(context, ref);
    const emailPreparer = createEmailPreparer(context, ref, key);
    const failover: FailoverContext = {
      ...providerMonitor.createProviderContext(await getTenantConfig(store, ref.tenant), ref.isGrouped === true),
      testRecipients,
      markCallStarted: providerMonitor.breakers.markCallStarted,
      tryReserveConnection: connectionHolder.tryReserve,
      isEmailPrepared: emailPreparer.isPrepared,
      triedProviderIds: new Set(),
    };
    return sendWithFailover({ ...context, failover, connectionHolder, emailPreparer, ref, key }).finally(() => {
      connectionHolder.release();
      emailPreparer.release();
    });
  }

  return async (ref, key) => {
    const sendId = `${ref.tenant} ${ref.id} ${key.channel} ${key.slot}`;
    const pendingSend = inFlightSends.get(sendId) ?? startSend(ref, key).finally(() => inFlightSends.delete(sendId));
    inFlightSends.set(sendId, pendingSend);
    return pendingSend.finally(() => context.backpressure.releasePermit(ref));
  };
}
