import { createDelivery } from '../../domain/notification/notification.ts';
import { parsePartitionKey } from '../../domain/notification/queue-partition.ts';
import { type NotificationView, toNotificationView } from '../../domain/notification/views.ts';
import { metrics } from '../../telemetry/metrics.ts';
import { insertNotificationAttachments } from '../attachments/references.ts';
import type { Transaction, TransactionCallback } from '../database/database.ts';
import { recordConsumedEvents } from '../events/consumed-events.ts';
import { formatQueueNotice, parseQueueNotice, QUEUE_CHANNEL } from '../queue/queue.ts';
import type { Store } from '../store.ts';
import { buildInsertSql } from './insert-sql.ts';
import type { NewNotification } from './new-notification.ts';
import { serializeNotifications } from './serialize-notifications.ts';

const INSERT_NOTIFICATIONS = `
  ${buildInsertSql({ sourceSql: 'SELECT $1::json, $2::json, $3::json', recordsKeys: true })}
  SELECT id, number, created_at AS "createdAt", expires_at AS "expiresAt" FROM inserted_notifications`;

interface InsertedRow {
  id: string;
  number: string;
  createdAt: Date;
  expiresAt: Date;
}

function toInitialView(notification: NewNotification, insertedRow: InsertedRow): NotificationView {
  const { templateCode, partyId = null, accountId = null, sendAt, expiresAt } = notification.storedRequest.request;
  const { category = null, resendOf = null, digestSize = null, heldUntil, batch } = notification;
  return toNotificationView({
    ...notification,
    ...insertedRow,
    templateCode,
    partyId,
    accountId,
    category,
    resendOf,
    digestSize,
    batchId: batch?.id ?? null,
    digestId: null,
    sendAt: sendAt ? new Date(sendAt) : null,
    heldUntil: heldUntil ? new Date(heldUntil) : null,
    expiryIsFixed: expiresAt !== undefined,
    status: 'QUEUED',
    failCode: null,
    failReason: null,
    endedAt: null,
    cancelledAt: null,
    erasedAt: null,
    resends: [],
    deliveries: notification.deliveries.map(createDelivery),
  });
}

/** Sends the notices when `tx` commits, unless this process has a dispatcher. */
export function notifyRemoteDispatchers({ listeners }: Store, tx: Transaction, notices: Iterable<string>): void {
  if (listeners.onEnqueued) return;
  for (const notice of notices) tx.enqueueStatement('SELECT pg_notify($1, $2)', QUEUE_CHANNEL, notice);
}

/** Call after the commit. */
export function notifyLocalDispatcher({ listeners }: Store, notices: Iterable<string>): void {
  for (const notice of notices) listeners.onEnqueued?.(parseQueueNotice(notice));
}

/** Records only the events whose notification was inserted. */
async function recordEventsOfInsertedRows(
  tx: Transaction,
  notifications: readonly NewNotification[],
  rows: Promise<InsertedRow[]>,
): Promise<void> {
  if (!notifications.some(({ consumedEvent }) => consumedEvent)) return;
  const insertedIds = new Set((await rows).map(({ id }) => id));
  await recordConsumedEvents(
    tx,
    notifications.flatMap(({ id, consumedEvent }) => (consumedEvent && insertedIds.has(id) ? consumedEvent : [])),
  );
}

/**
 * Inserts `notifications`, which must have distinct ids, with their deliveries, queue rows and consumed events.
 * `beforeInsert` runs in the same transaction. Returns views of the inserted notifications; ids that already exist are
 * skipped.
 */
export async function insertNotifications(
  store: Store,
  tenant: string,
  notifications: readonly NewNotification[],
  beforeInsert?: TransactionCallback<void>,
): Promise<Map<string, NotificationView>> {
  if (notifications.length === 0) return new Map();
  for (const { id, priority, partitionKey } of store.listeners.onEnqueued ? notifications : [])
    if (priority === 'critical' && parsePartitionKey(partitionKey).execution === 'individual')
      store.priorityGate.hold(id);
  const serialized = await serializeNotifications(store.cipher, tenant, notifications);
  const queueNotices = new Set(
    notifications.map(({ priority, partitionKey }) => formatQueueNotice({ tenant, priority, partitionKey })),
  );
  // The promise is wrapped in an object so that COMMIT is pipelined with the insert.
  const { inserted } = await store.withTenantTransaction(tenant, async (tx) => {
    await beforeInsert?.(tx);
    const inserted = tx.query<InsertedRow>(INSERT_NOTIFICATIONS, ...serialized);
    notifyRemoteDispatchers(store, tx, queueNotices);
    await recordEventsOfInsertedRows(tx, notifications, inserted);
    await insertNotificationAttachments(tx, store, tenant, notifications, inserted);
    return { inserted };
  });
  notifyLocalDispatcher(store, queueNotices);

  const insertedById = new Map((await inserted).map((row) => [row.id, row]));
  const views = new Map<string, NotificationView>();
  for (const notification of notifications) {
    const row = insertedById.get(notification.id);
    if (!row) continue;
    views.set(row.id, toInitialView(notification, row));
    metrics.accepted.inc({ priority: notification.priority });
  }
  return views;
}
