import { isUnavailableError, NotificationNotFoundError } from '../../domain/errors.ts';
import { listReceiptEngagements } from '../../domain/notification/engagements.ts';
import type { NotificationRef } from '../../domain/notification/notification.ts';
import type { NotificationUnitOfWork } from '../../domain/notification/unit-of-work.ts';
import { createBatcher } from '../../lib/batcher.ts';
import { metrics } from '../../telemetry/metrics.ts';
import { releaseSensitiveAttachments } from '../attachments/references.ts';
import { insertEngagements } from '../engagements/engagements.ts';
import { insertWebhookDeliveries } from '../events/webhook-queue.ts';
import type { Store } from '../store.ts';
import { getTenantConfig } from '../tenants/tenant-config.ts';
import { flushUnitsOfWork } from './flush-unit-of-work.ts';
import { lockNotifications } from './lock-notifications.ts';
import { createTrackedUnitOfWork, type TrackedUnitOfWork } from './tracked-unit-of-work.ts';

const MAX_UPDATES_PER_TRANSACTION = 100;

// The message omits the id, so the response is identical for an unknown id and for another tenant's id.
export function createNotificationNotFoundError(): NotificationNotFoundError {
  return new NotificationNotFoundError('No notification has this id');
}

type UpdateCallback<Result> = (unitOfWork: NotificationUnitOfWork) => Result;
type LockedNotifications = ReadonlyMap<string, TrackedUnitOfWork>;

interface Update extends NotificationRef {
  callback: UpdateCallback<unknown>;
}

/** Locks the notifications with `ids`, runs `applyUpdates` on them, and commits their changes in one transaction. */
async function commitUpdates<Result>(
  store: Store,
  tenant: string,
  ids: readonly string[],
  applyUpdates: (locked: LockedNotifications) => Result,
): Promise<Result> {
  const { cipher } = store;
  const { webhooks } = await getTenantConfig(store, tenant);
  const { result, events } = await store.withTenantTransaction(tenant, async (tx) => {
    const units = (await lockNotifications(tx, ids)).map((rows) => createTrackedUnitOfWork(cipher, tenant, rows));
    const result = applyUpdates(new Map(units.map((tracked) => [tracked.notification.id, tracked])));
    const webhookEvents = webhooks.length > 0 ? [] : undefined;
    flushUnitsOfWork({ tx, cipher, tenant, webhookEvents }, units);
    if (webhookEvents) insertWebhookDeliveries(tx, webhooks, webhookEvents);
    insertEngagements(
      tx,
      units.flatMap(({ unitOfWork }) => listReceiptEngagements(unitOfWork.notification.id, unitOfWork.timeline)),
    );
    await releaseSensitiveAttachments(tx, units);
    return { result, events: units.flatMap(({ unitOfWork }) => unitOfWork.events) };
  });
  for (const { type, payload } of events) {
    if (type !== 'bounced') metrics.completed.inc({ result: type === 'failed' ? payload.failCode : 'SENT' });
  }
  if (events.length > 0) store.listeners.onEventWritten?.();
  return result;
}

/** If the callback throws, reverts its changes and keeps those of earlier updates to the same notification. */
function applyIsolatedUpdate(locked: LockedNotifications, { id, callback }: Update): PromiseSettledResult<unknown> {
  const tracked = locked.get(id);
  if (!tracked) return { status: 'rejected', reason: createNotificationNotFoundError() };
  const rollBack = tracked.createSavepoint();
  try {
    return { status: 'fulfilled', value: callback(tracked.unitOfWork) };
  } catch (reason) {
    rollBack();
    return { status: 'rejected', reason };
  }
}

/**
 * Groups use separate transactions, so that they do not delay a tenant's other updates. They use two, split by id, so
 * that this process and PostgreSQL work at the same time.
 */
function getBatchKey({ tenant, id, isGrouped }: NotificationRef): string {
  return isGrouped ? `${tenant} ${id.slice(-1) < '8'}` : tenant;
}

/** Implements `Store.updateNotification`. Concurrent updates of one tenant share a transaction. */
export function createNotificationUpdater(getStore: () => Store): Store['updateNotification'] {
  const enqueueUpdate = createBatcher<Update, PromiseSettledResult<unknown>>({
    maxSize: MAX_UPDATES_PER_TRANSACTION,
    isBatchWideError: isUnavailableError,
    async run(_batchKey, updates) {
      const [{ tenant, isGrouped }] = updates;
      if (isGrouped) await getStore().priorityGate.waitForTurn();
      const ids = updates.map(({ id }) => id);
      return commitUpdates(getStore(), tenant, ids, (locked) =>
        updates.map((update) => applyIsolatedUpdate(locked, update)),
      );
    },
  });
  return async (ref, callback) => {
    const result = await enqueueUpdate(getBatchKey(ref), { ...ref, callback });
    if (result.status === 'rejected') throw result.reason;
    return result.value as ReturnType<typeof callback>;
  };
}

/**
 * Applies `callback` to all notifications with `ids` atomically. It uses a separate transaction, so that it does not
 * delay the tenant's sends.
 */
export async function updateNotifications<Result>(
  store: Store,
  tenant: string,
  ids: readonly string[],
  callback: UpdateCallback<Result>,
): Promise<Result[]> {
  if (ids.length === 0) return [];
  return commitUpdates(store, tenant, ids, (locked) =>
    ids.map((id) => {
      const tracked = locked.get(id);
      if (!tracked) throw createNotificationNotFoundError();
      return callback(tracked.unitOfWork);
    }),
  );
}
