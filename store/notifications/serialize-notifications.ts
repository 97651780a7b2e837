import { setImmediate } from 'node:timers/promises';
import { renderedMessageCodec } from '../codecs/messages.ts';
import { storedRequestCodec, workflowInputCodec } from '../codecs/notifications.ts';
import type { FieldCipher } from '../crypto/field-cipher.ts';
import type { NewNotification } from './new-notification.ts';

/** About 2 ms of encryption. */
const ROWS_PER_EVENT_LOOP_TURN = 40;

/**
 * The JSON input of `buildInsertSql`, with binary values in Base64. Upload parts store it, so a key is never renamed, and
 * a new key must be optional.
 */
export type SerializedNotifications = [sharedValues: string, notificationRows: string, deliveryRows: string];

type Cipher = Pick<FieldCipher, 'encrypt' | 'hash'>;
type Row = Record<string, string | number | boolean | undefined>;

function hashToBase64(cipher: Cipher, tenant: string, text: string | undefined): string | undefined {
  return text && cipher.hash(tenant, text).toString('base64');
}

function toNotificationRow(cipher: Cipher, tenant: string, notification: NewNotification): Row {
  const { request, digest } = notification.storedRequest;
  return {
    id: notification.id,
    year_month: notification.yearMonth,
    template_code: request.templateCode,
    template_revision: notification.templateRevision,
    origin: notification.origin,
    mode: notification.mode,
    priority: notification.priority,
    sensitive: notification.sensitive,
    mandatory: notification.mandatory,
    category: notification.category,
    party_id: request.partyId,
    account_id: request.accountId,
    named_channels: `{${notification.namedChannels}}`,
    resend_of: notification.resendOf,
    cancellation_hash: hashToBase64(cipher, tenant, request.cancellationKey),
    batch_id: notification.batch?.id,
    batch_row: notification.batch?.row,
    digest_hash: hashToBase64(cipher, tenant, notification.digestGroup),
    digest_size: notification.digestSize,
    request_hash: hashToBase64(cipher, tenant, notification.fingerprint),
    request: cipher.encrypt(tenant, storedRequestCodec, notification.storedRequest).toString('base64'),
    send_at: request.sendAt,
    held_until: notification.heldUntil,
    expires_at: request.expiresAt,
    lifetime_ms: notification.lifetimeMs,
    window_ms: digest?.windowMs ?? 0,
    lane: notification.partitionKey,
    plan: JSON.stringify(workflowInputCodec.encode(notification.workflowInput)),
  };
}

function toDeliveryRows(cipher: Cipher, tenant: string, { id, deliveries }: NewNotification): Row[] {
  return deliveries.map(({ channel, slot, message, address }) => ({
    id,
    channel,
    slot,
    letter: message && cipher.encrypt(tenant, renderedMessageCodec, message).toString('base64'),
    address_hash: hashToBase64(cipher, tenant, message?.to?.address ?? address),
  }));
}

/** Encrypts the personal values of `notifications`. A value that all rows share is serialized once. */
export async function serializeNotifications(
  cipher: Cipher,
  tenant: string,
  notifications: readonly NewNotification[],
): Promise<SerializedNotifications> {
  const rows: Row[] = [];
  const deliveryRows: Row[] = [];
  for (const notification of notifications) {
    deliveryRows.push(...toDeliveryRows(cipher, tenant, notification));
    if (rows.push(toNotificationRow(cipher, tenant, notification)) % ROWS_PER_EVENT_LOOP_TURN === 0)
      await setImmediate();
  }
  const [firstRow = {}] = rows;
  const { shared = [], varying = [] } = Object.groupBy(Object.keys(firstRow), (key) =>
    rows.every((row) => row[key] === firstRow[key]) ? 'shared' : 'varying',
  );
  return [JSON.stringify(firstRow, shared), JSON.stringify(rows, varying), JSON.stringify(deliveryRows)];
}
