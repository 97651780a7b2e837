import { isClientError } from '../../domain/errors.ts';
import {
  findEnabledVariant,
  type RenderInput,
  renderDeliveryMessages,
  resolveRecipient,
} from '../../domain/notification/delivery-messages.ts';
import { endDeliveryIfIneligible } from '../../domain/notification/lifecycle/before-attempt.ts';
import { computeDirectoryRetryDelayMs } from '../../domain/notification/lifecycle/retry-delay.ts';
import {
  compareDeliveryKeys,
  createDelivery,
  type Delivery,
  type NotificationRef,
} from '../../domain/notification/notification.ts';
import { createSnapshot, type NotificationSnapshot } from '../../domain/notification/snapshot.ts';
import { endDelivery, type NotificationUnitOfWork } from '../../domain/notification/unit-of-work.ts';
import { LAYOUT_CODE } from '../../domain/templates/email-layout.ts';
import type { TenantConfig } from '../../domain/tenants/tenant.ts';
import { getMsBetween } from '../../lib/time.ts';
import { getAddressFields } from '../../providers/channel-providers.ts';
import { type DirectoryLookupResult, lookUpRecipient } from '../../providers/recipient-directory.ts';
import { createBatchedOperation } from '../../store/database/batched-operation.ts';
import type { StoredRequest } from '../../store/notifications/new-notification.ts';
import { readStoredRequest } from '../../store/notifications/notifications.ts';
import { acquireThrottleQuota } from '../../store/notifications/throttles.ts';
import { findRecipients } from '../../store/recipients/recipients.ts';
import { readTemplate } from '../../store/templates/templates.ts';
import { getTenantConfig } from '../../store/tenants/tenant-config.ts';
import { RetryLaterError } from '../retry-later.ts';
import type { WorkerContext } from '../worker-context.ts';

const findStoredRecipient = createBatchedOperation(findRecipients);

async function findRecipient(
  context: WorkerContext,
  ref: NotificationRef,
  tenantConfig: TenantConfig,
  { request, event }: StoredRequest,
): Promise<DirectoryLookupResult & { isFromDirectory?: true }> {
  const identity = { partyId: request.partyId, accountId: request.accountId, ...event };
  const storedRecipient = await findStoredRecipient(context.store, ref.tenant, identity);
  const recipient = resolveRecipient(request, storedRecipient, tenantConfig.profile.region);
  if (recipient) return { outcome: 'found', recipient, invalidFields: [] };
  if (!tenantConfig.directory) return { outcome: 'not-found' };
  const directoryRequest = lookUpRecipient(
    context.gateways.egress,
    tenantConfig.directory,
    identity,
    tenantConfig.profile.region,
  );
  const lookupResult = await context.backpressure.trackIoWait(ref, 'response', directoryRequest);
  if (lookupResult.outcome === 'found' && lookupResult.invalidFields.length > 0) {
    const fields = lookupResult.invalidFields;
    context.log.warn(
      { tenant: ref.tenant, notificationId: ref.id, fields },
      'The recipient directory returned invalid fields',
    );
  }
  return { ...lookupResult, isFromDirectory: true };
}

function selectDeliveriesToRender(unitOfWork: NotificationUnitOfWork): Delivery[] {
  for (const delivery of unitOfWork.notification.deliveries) endDeliveryIfIneligible(unitOfWork, delivery);
  return unitOfWork.notification.deliveries.filter(
    (delivery) => delivery.status === 'PENDING' && !unitOfWork.getMessage(delivery),
  );
}

/** Can fail after a successful acceptance, because the recipient's locale may select a different template variant. */
function renderChannel(unitOfWork: NotificationUnitOfWork, delivery: Delivery, renderInput: RenderInput): void {
  const variant = findEnabledVariant(renderInput, delivery.channel);
  if (!variant) {
    endDelivery(unitOfWork, delivery, 'SKIPPED', { reason: "The template is not enabled in the recipient's locale" });
    return;
  }
  try {
    for (const { message, ...key } of renderDeliveryMessages(renderInput, [variant])) {
      if (key.slot > 0) unitOfWork.notification.deliveries.push(createDelivery(key));
      unitOfWork.setMessage(key, message);
    }
    unitOfWork.notification.deliveries.sort(compareDeliveryKeys);
  } catch (error) {
    if (!isClientError(error)) throw error;
    endDelivery(unitOfWork, delivery, 'FAILED', { failCode: 'REJECTED', reason: error.message });
  }
}

/** Does nothing once a delivery has started: a restarted workflow may have lost its throttle quota, but must continue. */
function endAsThrottled(
  unitOfWork: NotificationUnitOfWork,
  { limit, perMs }: NonNullable<StoredRequest['throttle']>,
): NotificationSnapshot {
  const { deliveries, templateCode } = unitOfWork.notification;
  const failure = {
    failCode: 'THROTTLED',
    reason: `Throttle exceeded for template ${templateCode}: limit=${limit} per ${perMs} ms for this recipient`,
  } as const;
  if (!deliveries.some(({ startedAt }) => startedAt)) {
    for (const delivery of deliveries)
      if (delivery.status === 'PENDING') endDelivery(unitOfWork, delivery, 'SKIPPED', failure);
  }
  return createSnapshot(unitOfWork);
}

/**
 * Resolves the recipient, and renders each channel from the template revisions that were current at acceptance.
 * Throws `RetryLaterError` if the directory lookup fails; the delay grows with `attemptNumber`, which counts from 1.
 */
export async function renderNotification(
  context: WorkerContext,
  ref: NotificationRef,
  attemptNumber: number,
): Promise<NotificationSnapshot> {
  const { store } = context;
  const [storedRequest, tenantConfig] = await Promise.all([
    readStoredRequest(store, ref),
    getTenantConfig(store, ref.tenant),
  ]);
  if (!storedRequest) return store.updateNotification(ref, createSnapshot);
  const { request, items, throttle, templateRevision } = storedRequest;
  if (throttle && !(await acquireThrottleQuota(store, ref, throttle)))
    return store.updateNotification(ref, (unitOfWork) => endAsThrottled(unitOfWork, throttle));
  const [template, layout] = await Promise.all(
    [request.templateCode, LAYOUT_CODE].map((code) => readTemplate(store, ref.tenant, code, templateRevision)),
  );
  const lookupResult = await findRecipient(context, ref, tenantConfig, storedRequest);

  const { snapshot, remainingMs } = await store.updateNotification(ref, (unitOfWork) => {
    const unrenderedDeliveries = selectDeliveriesToRender(unitOfWork);
    // Erasure and legal holds find the notification by this id. An erased notification has nothing left to render.
    if (lookupResult.outcome === 'found' && lookupResult.isFromDirectory && unrenderedDeliveries.length > 0)
      unitOfWork.notification.partyId ??= lookupResult.recipient.partyId ?? null;
    for (const delivery of unrenderedDeliveries) {
      delivery.reason =
        lookupResult.outcome === 'failed' ? `The directory lookup failed: ${lookupResult.reason}` : null;
      if (lookupResult.outcome === 'failed') continue;
      renderChannel(unitOfWork, delivery, {
        request,
        items,
        isMandatory: unitOfWork.notification.mandatory,
        layoutRevision: layout?.revision ?? 0,
        variants: template?.rows ?? [],
        profile: tenantConfig.profile,
        recipient: lookupResult.outcome === 'found' ? lookupResult.recipient : undefined,
        getAddressFields: (channel) => getAddressFields(tenantConfig.providers, channel),
      });
    }
    const shouldRetryLookup = lookupResult.outcome === 'failed' && unrenderedDeliveries.length > 0;
    return {
      snapshot: createSnapshot(unitOfWork),
      remainingMs: shouldRetryLookup ? getMsBetween(unitOfWork.now, unitOfWork.notification.expiresAt) : undefined,
    };
  });
  if (remainingMs === undefined) return snapshot;
  throw new RetryLaterError(Math.min(computeDirectoryRetryDelayMs(attemptNumber), remainingMs));
}
