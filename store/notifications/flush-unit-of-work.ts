import { hasDigestResultChanged } from '../../domain/notification/lifecycle/digest-members.ts';
import { createDelivery, type Delivery } from '../../domain/notification/notification.ts';
import { getDelivery } from '../../domain/notification/unit-of-work.ts';
import { renderedMessageCodec } from '../codecs/messages.ts';
import type { FieldCipher } from '../crypto/field-cipher.ts';
import type { Transaction } from '../database/database.ts';
import { enqueueForRows, toByteaLiteral } from '../database/sql-literals.ts';
import { scheduleJob } from '../queue/jobs.ts';
import { writeQueueChanges } from '../queue/queue.ts';
import { insertInboxMessage } from '../recipients/inbox.ts';
import { insertSuppression } from '../recipients/suppressions.ts';
import { type HistoryContext, writeHistory } from './flush-history.ts';
import { DELIVERY_COLUMNS, DELIVERY_FIELDS } from './lock-notifications.ts';
import type { TrackedUnitOfWork } from './tracked-unit-of-work.ts';

// An update names its ids again in $2, so that no plan can read more than those rows.
const INSERT_DELIVERIES = `
  INSERT INTO deliveries (notification_id, channel, slot)
  SELECT notification_id, channel, slot FROM json_populate_recordset(NULL::deliveries, $1)`;
const UPDATE_DELIVERIES = `
  UPDATE deliveries d SET ${Object.values(DELIVERY_COLUMNS)
    .map((column) => `${column} = r.${column}`)
    .join(', ')},
    letter = coalesce(r.letter, d.letter),
    address_hash = CASE WHEN r.letter IS NULL THEN d.address_hash ELSE r.address_hash END
  FROM json_populate_recordset(NULL::deliveries, $1) r
  WHERE d.notification_id = ANY($2) AND (d.notification_id, d.channel, d.slot) = (r.notification_id, r.channel, r.slot)`;
const UPDATE_PARTY_ID = 'UPDATE notifications SET party_id = $2 WHERE id = $1 AND erased_at IS NULL';
const UPDATE_NOTIFICATIONS = `
  UPDATE notifications n SET status = r.status, fail_code = r.fail_code, fail_reason = r.fail_reason,
    ended_at = r.ended_at, cancelled_at = r.cancelled_at, held_until = r.held_until, expires_at = r.expires_at,
    event_count = r.event_count, group_id = coalesce(r.group_id, n.group_id),
    request = CASE WHEN n.sensitive AND r.status <> 'QUEUED' THEN NULL ELSE n.request END
  FROM json_populate_recordset(NULL::notifications, $1) r WHERE n.id = ANY($2) AND n.id = r.id`;
const MARK_RECEIPTS_APPLIED = `
  UPDATE receipts SET applied = true WHERE ctid = ANY(ARRAY(
    SELECT (SELECT ctid FROM receipts WHERE (provider_id, message_id, kind, occurrence) = (r.provider_id, r.message_id, r.kind, r.occurrence))
    FROM json_populate_recordset(NULL::receipts, $1) r))`;

interface WriteContext extends HistoryContext {
  cipher: FieldCipher;
}

type DeliveryUpdate = { notification_id: string } & Record<string, unknown>;

/** Returns undefined if `delivery` is unchanged. Null fields are omitted, which PostgreSQL reads as null. */
function toDeliveryUpdate(
  { cipher, tenant }: WriteContext,
  tracked: TrackedUnitOfWork,
  delivery: Delivery,
): DeliveryUpdate | undefined {
  const before = tracked.findDeliveryRow(delivery) ?? createDelivery(delivery);
  const message = tracked.getUpdatedMessage(delivery);
  if (!message && DELIVERY_FIELDS.every((field) => delivery[field] === before[field])) return undefined;
  const update: DeliveryUpdate = {
    notification_id: tracked.notification.id,
    channel: delivery.channel,
    slot: delivery.slot,
    letter: message && toByteaLiteral(cipher.encrypt(tenant, renderedMessageCodec, message)),
    address_hash: message?.to && toByteaLiteral(cipher.hash(tenant, message.to.address)),
  };
  for (const field of DELIVERY_FIELDS) update[DELIVERY_COLUMNS[field]] = delivery[field] ?? undefined;
  return update;
}

function writeDeliveries(context: WriteContext, units: readonly TrackedUnitOfWork[]): void {
  const newKeys: object[] = [];
  const updates: DeliveryUpdate[] = [];
  for (const tracked of units) {
    for (const delivery of tracked.unitOfWork.notification.deliveries) {
      const { channel, slot } = delivery;
      if (!tracked.findDeliveryRow(delivery)) newKeys.push({ notification_id: tracked.notification.id, channel, slot });
      const update = toDeliveryUpdate(context, tracked, delivery);
      if (update) updates.push(update);
    }
  }
  enqueueForRows(context.tx, INSERT_DELIVERIES, newKeys);
  enqueueForRows(
    context.tx,
    UPDATE_DELIVERIES,
    updates,
    updates.map((update) => update.notification_id),
  );
}

function writeNotifications(tx: Transaction, units: readonly TrackedUnitOfWork[]): void {
  const updates = units.flatMap(({ unitOfWork: { notification, events, queueEntry }, notification: before }) => {
    const { id, status, partyId, cancelledAt, heldUntil } = notification;
    if (partyId !== before.partyId) tx.enqueueStatement(UPDATE_PARTY_ID, id, partyId);
    if (events.length === 0 && cancelledAt === before.cancelledAt && heldUntil === before.heldUntil) return [];
    return {
      id,
      status,
      fail_code: notification.failCode,
      fail_reason: notification.failReason,
      ended_at: notification.endedAt,
      cancelled_at: cancelledAt,
      held_until: heldUntil,
      expires_at: notification.expiresAt,
      event_count: before.eventCount + events.length,
      group_id: status === 'QUEUED' ? undefined : queueEntry?.groupId,
    };
  });
  enqueueForRows(
    tx,
    UPDATE_NOTIFICATIONS,
    updates,
    updates.map(({ id }) => id),
  );
  const endedIds = updates.filter(({ status }) => status !== 'QUEUED').map(({ id }) => id);
  if (endedIds.length > 0) tx.enqueueStatement('DELETE FROM queue WHERE notification_id = ANY($1)', endedIds);
}

function listAppliedReceiptKeys({ unitOfWork, receiptKeys }: TrackedUnitOfWork): object[] {
  return [...receiptKeys].flatMap(([receipt, [provider_id, message_id, kind, occurrence]]) => {
    // A reopened delivery has no `messageId`, so its receipts stay unapplied and are purged as unmatched.
    const isMatched = getDelivery(unitOfWork, receipt.delivery).messageId !== null;
    return isMatched && !unitOfWork.receipts.includes(receipt) ? { provider_id, message_id, kind, occurrence } : [];
  });
}

/** Enqueues statements for only the changes made to `units`: one for each table that most notifications change. */
export function flushUnitsOfWork(context: WriteContext, units: readonly TrackedUnitOfWork[]): void {
  const { tx, cipher, tenant } = context;
  writeDeliveries(context, units);
  writeNotifications(tx, units);
  writeHistory(context, units);
  writeQueueChanges(
    tx,
    units.map(({ unitOfWork }) => unitOfWork),
  );
  enqueueForRows(tx, MARK_RECEIPTS_APPLIED, units.flatMap(listAppliedReceiptKeys));
  for (const { unitOfWork } of units) {
    const { notification, suppressions, inboxMessage, resolvedPartyId } = unitOfWork;
    if (hasDigestResultChanged(unitOfWork)) scheduleJob(tx, 'end-digest-members', notification.id);
    for (const suppression of suppressions) insertSuppression(tx, cipher, tenant, suppression);
    if (inboxMessage && resolvedPartyId)
      insertInboxMessage(tx, cipher, { tenant, partyId: resolvedPartyId }, notification, inboxMessage);
  }
}
