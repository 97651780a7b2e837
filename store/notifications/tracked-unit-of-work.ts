import {
  compareDeliveryKeys,
  type Delivery,
  type DeliveryKey,
  isSameDelivery,
} from '../../domain/notification/notification.ts';
import type { NotificationUnitOfWork, RenderedMessage, StoredReceipt } from '../../domain/notification/unit-of-work.ts';
import { receiptDetailsCodec } from '../codecs/events.ts';
import { renderedMessageCodec } from '../codecs/messages.ts';
import type { FieldCipher } from '../crypto/field-cipher.ts';
import { decodeOccurrence } from '../providers/receipt-address.ts';
import { toRecipientPreferences } from '../recipients/recipient-preferences.ts';
import type { DeliveryRow, LockedRows } from './lock-notifications.ts';

/** A unit of work with the rows it was loaded from, for change detection. */
export interface TrackedUnitOfWork extends LockedRows {
  unitOfWork: NotificationUnitOfWork;
  findDeliveryRow(key: DeliveryKey): DeliveryRow | undefined;
  getUpdatedMessage(key: DeliveryKey): RenderedMessage | undefined;
  /** The primary key of each receipt that was pending when the unit of work was loaded. */
  receiptKeys: Map<StoredReceipt, unknown[]>;
  /** Returns a function that reverts, in place, all changes made to `unitOfWork` after this call. */
  createSavepoint(): () => void;
}

export function createTrackedUnitOfWork(cipher: FieldCipher, tenant: string, rows: LockedRows): TrackedUnitOfWork {
  const { eventCount, now, resolvedPartyId, partyPreferences, isBatchPaused, ...fields } = rows.notification;
  const queueEntry = rows.deliveries[0]?.queueEntry;
  const findDeliveryRow = (key: DeliveryKey): DeliveryRow | undefined =>
    rows.deliveries.find((row) => isSameDelivery(row, key));
  const toMapKey = ({ channel, slot }: DeliveryKey): string => `${channel}/${slot}`;
  const updatedMessages = new Map<string, RenderedMessage>();
  const storedMessages = new Map<string, RenderedMessage>();

  const receiptKeys = new Map<StoredReceipt, unknown[]>();
  for (const { channel, slot, providerId, messageId, receipts } of rows.deliveries) {
    for (const { kind, occurrence, details, isOptOut, receivedAt } of receipts ?? []) {
      const { reason } = cipher.decrypt(tenant, receiptDetailsCodec, Buffer.from(details, 'base64'));
      const { matchesAddress } = decodeOccurrence(cipher, tenant, occurrence);
      const receipt = {
        delivery: { channel, slot },
        kind,
        reason,
        isOptOut,
        matchesAddress,
        receivedAt: new Date(receivedAt),
      };
      receiptKeys.set(receipt, [providerId, messageId, kind, occurrence]);
    }
  }

  function getStoredMessage(key: DeliveryKey): RenderedMessage | undefined {
    const ciphertext = findDeliveryRow(key)?.encryptedMessage;
    if (ciphertext && !storedMessages.has(toMapKey(key)))
      storedMessages.set(toMapKey(key), cipher.decrypt(tenant, renderedMessageCodec, ciphertext));
    return storedMessages.get(toMapKey(key));
  }

  const unitOfWork: NotificationUnitOfWork = {
    now,
    resolvedPartyId,
    queueEntry: queueEntry ? { ...queueEntry, isBatchPaused: isBatchPaused === true } : undefined,
    notification: {
      ...fields,
      deliveries: rows.deliveries.map((row): Delivery => ({ ...row })).sort(compareDeliveryKeys),
    },
    receipts: [...receiptKeys.keys()],
    timeline: [],
    storedEventCount: eventCount,
    events: [],
    suppressions: [],
    getPreferences: (key) =>
      toRecipientPreferences(fields.templateCode, resolvedPartyId, partyPreferences, [
        findDeliveryRow(key)?.addressPreferences ?? null,
      ]),
    isSuppressed: (key) => findDeliveryRow(key)?.suppressed === true,
    getMessage: (key) => updatedMessages.get(toMapKey(key)) ?? getStoredMessage(key),
    setMessage: (key, message) => void updatedMessages.set(toMapKey(key), message),
  };

  // Shallow copies suffice: rules replace field values and never mutate them, which change detection also requires.
  function createSavepoint(): () => void {
    const { notification, receipts, timeline, events, suppressions, inboxMessage, requeueRequest, wakeAt } = unitOfWork;
    const objects = [notification, ...notification.deliveries].map((object) => [object, { ...object }] as const);
    const arrays = [notification.deliveries, receipts, timeline, events, suppressions].map(
      (array: unknown[]) => [array, [...array]] as const,
    );
    const messages = [...updatedMessages];
    return () => {
      Object.assign(unitOfWork, { receipts, inboxMessage, requeueRequest, wakeAt });
      for (const [object, copy] of objects) Object.assign(object, copy);
      for (const [array, copy] of arrays) array.splice(0, array.length, ...copy);
      updatedMessages.clear();
      for (const [key, message] of messages) updatedMessages.set(key, message);
    };
  }

  return {
    ...rows,
    createSavepoint,
    unitOfWork,
    findDeliveryRow,
    receiptKeys,
    getUpdatedMessage: (key) => updatedMessages.get(toMapKey(key)),
  };
}
