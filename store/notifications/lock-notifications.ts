import type { Delivery, DeliveryKey, Notification } from '../../domain/notification/notification.ts';
import type { QueueEntry } from '../../domain/notification/unit-of-work.ts';
import type { ReceiptKind } from '../../domain/providers/gateway.ts';
import type { Transaction } from '../database/database.ts';
import {
  buildAddressPreferencesSql,
  buildPartyPreferencesSql,
  type PreferenceRows,
} from '../recipients/recipient-preferences.ts';

type MutableDeliveryField = Exclude<keyof Delivery, keyof DeliveryKey>;

export const DELIVERY_COLUMNS: Record<MutableDeliveryField, string> = {
  status: 'status',
  failCode: 'fail_code',
  reason: 'reason',
  providerId: 'provider_id',
  providerName: 'provider_name',
  messageId: 'message_id',
  attempts: 'attempts',
  failedAttempts: 'failed_attempts',
  unknownOutcomes: 'unknown_outcomes',
  uncertainProviderId: 'uncertain_provider_id',
  faultedProviderIds: 'faulted_provider_ids',
  asyncFailureProviderIds: 'async_failure_provider_ids',
  possibleDuplicate: 'possible_duplicate',
  leaseId: 'lease_id',
  leaseEndsAt: 'lease_ends_at',
  startedAt: 'started_at',
  retryAt: 'retry_at',
  fallbackDeadline: 'give_up_at',
  waitEndsAt: 'wait_ends_at',
  bounceGraceMs: 'bounce_grace_ms',
  hasRelayReceipt: 'left_gateway',
};

export const DELIVERY_FIELDS = Object.keys(DELIVERY_COLUMNS) as MutableDeliveryField[];

const NOTIFICATION_COLUMNS: Record<
  Exclude<keyof NotificationRow, 'now' | 'resolvedPartyId' | 'partyPreferences' | 'isBatchPaused'>,
  string
> = {
  id: 'id',
  templateCode: 'template_code',
  mode: 'mode',
  priority: 'priority',
  sensitive: 'sensitive',
  mandatory: 'mandatory',
  category: 'category',
  partyId: 'party_id',
  accountId: 'account_id',
  namedChannels: 'named_channels',
  digestId: 'digest_id',
  digestSize: 'digest_size',
  heldUntil: 'held_until',
  expiresAt: 'expires_at',
  expiryIsFixed: 'expiry_is_fixed',
  lifetimeMs: 'lifetime_ms',
  status: 'status',
  failCode: 'fail_code',
  failReason: 'fail_reason',
  endedAt: 'ended_at',
  cancelledAt: 'cancelled_at',
  eventCount: 'event_count',
};

function buildSelectList(columnsByField: Record<string, string>): string {
  return Object.entries(columnsByField)
    .map(([field, column]) => `${column} AS "${field}"`)
    .join(', ');
}

export interface NotificationRow extends Omit<Notification, 'deliveries'> {
  eventCount: number;
  now: Date;
  resolvedPartyId: string | null;
  partyPreferences: PreferenceRows;
  isBatchPaused: boolean | null;
}

export interface DeliveryRow extends Delivery {
  notificationId: string;
  encryptedMessage: Buffer | null;
  suppressed: boolean | null;
  /** Repeated in each row of the notification. */
  queueEntry: Omit<QueueEntry, 'isBatchPaused'> | null;
  addressPreferences: PreferenceRows;
  receipts: { kind: ReceiptKind; occurrence: string; details: string; isOptOut: boolean; receivedAt: string }[] | null;
}

/** The `party_id` of notification `n`, or else the party that owns its `account_id`. */
export const RESOLVED_PARTY_ID_SQL =
  'coalesce(n.party_id, (SELECT party_id FROM recipient_accounts WHERE account_id = n.account_id))';

// Locks in id order, so that concurrent transactions cannot deadlock.
const LOCK_NOTIFICATIONS = `
  SELECT *, ${buildPartyPreferencesSql('locked."resolvedPartyId"', 'locked."templateCode"')} AS "partyPreferences",
    clock_timestamp() AS now
  FROM (
    SELECT ${buildSelectList(NOTIFICATION_COLUMNS)}, ${RESOLVED_PARTY_ID_SQL} AS "resolvedPartyId",
      (SELECT state <> 'RUNNING' FROM batches WHERE id = n.batch_id) AS "isBatchPaused"
    FROM notifications n WHERE id = ANY($1) ORDER BY id FOR NO KEY UPDATE) locked`;

const DELIVERY_TEMPLATE_CODE_SQL = '(SELECT template_code FROM notifications WHERE id = d.notification_id)';

// A separate statement, because the locking statement's snapshot predates its wait for the lock.
const SELECT_DELIVERIES = `
  SELECT notification_id AS "notificationId", channel, slot, letter AS "encryptedMessage",
    ${buildSelectList(DELIVERY_COLUMNS)},
    (SELECT json_build_object('partitionKey', lane, 'started', started, 'groupId', group_id)
      FROM queue q WHERE q.notification_id = d.notification_id
    ) AS "queueEntry",
    (SELECT bool_or(lifted_at IS NULL AND s.channel IN ('*', d.channel))
      FROM suppressions s WHERE s.address_hash = d.address_hash
    ) AS suppressed,
    CASE WHEN status = 'PENDING' AND address_hash IS NOT NULL
      THEN ${buildAddressPreferencesSql('d.address_hash', DELIVERY_TEMPLATE_CODE_SQL)} END AS "addressPreferences",
    (SELECT json_agg(json_build_object(
        'kind', kind, 'occurrence', occurrence, 'details', encode(details, 'base64'),
        'isOptOut', is_opt_out, 'receivedAt', received_at
      ) ORDER BY received_at)
      FROM receipts r WHERE r.provider_id = d.provider_id AND r.message_id = d.message_id AND applied IS NOT TRUE
    ) AS receipts
  FROM deliveries d WHERE notification_id = ANY($1)`;

export interface LockedRows {
  notification: NotificationRow;
  deliveries: DeliveryRow[];
}

export async function lockNotifications(tx: Transaction, ids: readonly string[]): Promise<LockedRows[]> {
  const [notifications, deliveries] = await Promise.all([
    tx.query<NotificationRow>(LOCK_NOTIFICATIONS, ids),
    tx.query<DeliveryRow>(SELECT_DELIVERIES, ids),
  ]);
  const deliveriesById = Map.groupBy(deliveries, ({ notificationId }) => notificationId);
  return notifications.map((notification) => ({
    notification,
    deliveries: deliveriesById.get(notification.id) ?? [],
  }));
}
