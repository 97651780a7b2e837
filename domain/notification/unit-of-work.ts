import type { MessageAttachment } from '../attachments/attachment.ts';
import type { AddressField } from '../channels/address-fields.ts';
import type { Channel } from '../channels/channels.ts';
import type { MessageContent } from '../channels/message-content.ts';
import type { OutputEvent } from '../events/output-events.ts';
import type { EmailOptions, ReceiptKind, SendResult } from '../providers/gateway.ts';
import type { WebPushKeys } from '../recipients/destination-urls.ts';
import type { RecipientPreferences } from '../recipients/preferences.ts';
import type { ZonedQuietHours } from '../recipients/quiet-hours.ts';
import type { UnsubscribeUrlPosition } from '../templates/unsubscribe-placeholder.ts';
import {
  type Delivery,
  type DeliveryKey,
  type DeliveryStatus,
  type FailCode,
  isSameDelivery,
  type Notification,
} from './notification.ts';

export interface Destination {
  field: AddressField;
  address: string;
  /** Set for a Web Push subscription. */
  keys?: WebPushKeys;
}

/** The email that a delivery passes to gateways, recorded with the lease of its first attempt. */
export interface SentEmail {
  /** The HTML document, as a delta against its layout and body. */
  htmlDelta: string;
  /** The revision of the layout variant in the dictionary, or 0 for none. */
  layoutVariantRevision: number;
  unsubscribeUrl?: string;
}

/** One delivery's content and address. */
export interface RenderedMessage {
  content: MessageContent;
  locale: string;
  templateRevision: number;
  /** Set if a built-in variant was rendered. */
  builtInVersion?: string;
  /** HTML channels only: the inputs for rendering the layout. */
  emailLayout?: { brand: string; layoutRevision: number; defaultLocale: string };
  unsubscribeUrlPositions?: UnsubscribeUrlPosition[];
  sentEmail?: SentEmail;
  email?: EmailOptions;
  /** The addresses that were removed from cc or bcc, because they are suppressed or the gateway rejected them. */
  omittedCopies?: string[];
  attachments?: MessageAttachment[];
  quietHours?: ZonedQuietHours;
  /** Absent if the recipient has no address on this channel. */
  to?: Destination;
}

/** The kind of a receipt for a cc or bcc address, or why that address was omitted. */
export type CopyOutcome = ReceiptKind | 'suppressed' | 'rejected';

export type TimelineEntry =
  | {
      type: 'attempt';
      channel: Channel;
      provider: string | null;
      /** `interrupted`: the worker stopped during the call. */
      outcome: SendResult['outcome'] | 'interrupted';
      reason?: string;
      messageId?: string;
      requestId?: string;
      segments?: number;
      possibleDuplicate: boolean;
    }
  | { type: 'receipt'; channel: Channel; kind: ReceiptKind; reason?: string }
  | { type: 'delivery'; channel: Channel; status: DeliveryStatus; reason?: string }
  | { type: 'copy'; channel: Channel; outcome: CopyOutcome; reason?: string }
  | { type: 'held'; until: string }
  | { type: 'cancel'; stopped: Channel[]; tooLate: Channel[] };

export interface StoredReceipt {
  delivery: DeliveryKey;
  kind: ReceiptKind;
  reason?: string;
  isOptOut?: boolean;
  /** Set if the receipt names a recipient, which is stored as a hash. */
  matchesAddress?: ((address: string) => boolean) | undefined;
  receivedAt: Date;
}

export interface NewSuppression {
  address: string;
  channel: Channel;
  /** `opt-out`: the recipient has blocked the sender at the gateway, and a later opt-in lifts it. */
  source: 'bounce' | 'complaint' | 'gateway' | 'opt-out';
  reason: string;
}

/** Where a notification runs. */
export interface QueueEntry {
  partitionKey: string;
  /** True while a workflow owns the notification. */
  started: boolean;
  /** The group that claimed it last. */
  groupId: string | null;
  /** Also true in a cancelled batch, whose rows are cancelled over time. */
  isBatchPaused: boolean;
}

export interface RequeueRequest {
  /** Default: its ordinary partition. */
  partitionKey?: string;
  /** When the notification must be dispatched although its partition is blocked. */
  recheckAt?: Date;
}

/**
 * A row-locked notification and its pending writes. Domain rules mutate it in memory and append to its lists;
 * the store then commits all changes atomically.
 */
export interface NotificationUnitOfWork {
  /** The database's clock, which every worker shares. */
  readonly now: Date;
  readonly notification: Notification;
  /** Stored receipts for its deliveries that have not been applied yet, oldest first. */
  receipts: StoredReceipt[];
  readonly timeline: TimelineEntry[];
  /** The number of events that were committed before `events`. */
  readonly storedEventCount: number;
  readonly events: OutputEvent[];
  readonly suppressions: NewSuppression[];
  /** The notification's `partyId`, or else the party that owns its `accountId`. */
  readonly resolvedPartyId: string | null;
  /** Set to put a message into that party's inbox. */
  inboxMessage?: MessageContent;
  /** Absent for a digest member, and once the notification has ended. */
  readonly queueEntry?: QueueEntry;
  /** Set to take the notification from its workflow, and return it to the queue. */
  requeueRequest?: RequeueRequest;
  /** Set to make its group, or else the dispatcher, look at the notification again by this time. */
  wakeAt?: Date;
  getPreferences(key: DeliveryKey): RecipientPreferences;
  isSuppressed(key: DeliveryKey): boolean;
  /** Returns undefined until the delivery has been rendered. */
  getMessage(key: DeliveryKey): RenderedMessage | undefined;
  setMessage(key: DeliveryKey, message: RenderedMessage): void;
}

export function getDelivery({ notification }: NotificationUnitOfWork, key: DeliveryKey): Delivery {
  const delivery = notification.deliveries.find((candidate) => isSameDelivery(candidate, key));
  if (!delivery) throw new Error(`The notification has no delivery with channel=${key.channel} slot=${key.slot}`);
  return delivery;
}

export function endDelivery(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  status: DeliveryStatus,
  cause?: { failCode?: FailCode; reason: string },
): void {
  delivery.status = status;
  delivery.failCode = cause?.failCode ?? null;
  delivery.reason = cause?.reason ?? null;
  delivery.retryAt = null;
  delivery.waitEndsAt = null;
  unitOfWork.timeline.push({ type: 'delivery', channel: delivery.channel, status, reason: cause?.reason });
}

/**
 * Suppresses the address that the message was sent to, never an address taken from a gateway response, and only on the
 * delivery's channel: a phone number that cannot receive SMS can still receive LINE messages.
 */
export function suppressDeliveryAddress(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  suppression: Omit<NewSuppression, 'address' | 'channel'>,
): void {
  const address = unitOfWork.getMessage(delivery)?.to?.address;
  if (address) unitOfWork.suppressions.push({ address, channel: delivery.channel, ...suppression });
}
