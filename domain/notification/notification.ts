import { CHANNELS, type Channel } from '../channels/channels.ts';

export const MODES = ['all', 'strict', 'first'] as const;
export type Mode = (typeof MODES)[number];

/** Most urgent first. */
export const PRIORITIES = ['critical', 'normal', 'bulk'] as const;
export type Priority = (typeof PRIORITIES)[number];

/** `individual`: one workflow for one notification. `grouped`: one workflow for many. */
export const EXECUTIONS = ['individual', 'grouped'] as const;
export type Execution = (typeof EXECUTIONS)[number];

export const STATUSES = ['QUEUED', 'SENT', 'FAILED'] as const;
export type Status = (typeof STATUSES)[number];

/** Where a request came from. */
export const ORIGINS = ['WEB', 'MOBILE', 'PARTNER', 'BATCH', 'SYSTEM'] as const;
export type Origin = (typeof ORIGINS)[number];

export const FAIL_CODES = [
  'REJECTED',
  'RETRIES_EXHAUSTED',
  'BOUNCED',
  'SUPPRESSED',
  'NO_ADDRESS',
  'OPTED_OUT',
  'THROTTLED',
  'EXPIRED',
  'CANCELLED',
] as const;
export type FailCode = (typeof FAIL_CODES)[number];

/** Best first: a channel with several devices shows the best status among them. */
export const DELIVERY_STATUSES = [
  'PENDING',
  'DELIVERED',
  'RELAYED',
  'ACCEPTED',
  'UNCONFIRMED',
  'BOUNCED',
  'FAILED',
  'SUPPRESSED',
  'NO_ADDRESS',
  'SKIPPED',
] as const;
export type DeliveryStatus = (typeof DELIVERY_STATUSES)[number];

export interface NotificationRef {
  tenant: string;
  id: string;
  /** Set inside a workflow if tracing is enabled. */
  traceparent?: string;
  /** Set while a group works on it. */
  isGrouped?: true;
}

/** Notifications that share a workflow. */
export interface GroupRef {
  tenant: string;
  groupId: string;
}

export interface DeliveryKey {
  channel: Channel;
  /** The device index: the position of the push token. 0 on every other channel. */
  slot: number;
}

/** One message to one address, retried independently. */
export interface Delivery extends DeliveryKey {
  status: DeliveryStatus;
  failCode: FailCode | null;
  reason: string | null;
  providerId: string | null;
  providerName: string | null;
  messageId: string | null;
  attempts: number;
  failedAttempts: number;
  unknownOutcomes: number;
  /** The provider of the last call with an unknown outcome. */
  uncertainProviderId: string | null;
  /** Providers whose account error is already recorded in the timeline. */
  faultedProviderIds: readonly string[];
  /** The provider of each `send-failure` receipt that returned this delivery to `PENDING`. */
  asyncFailureProviderIds: readonly string[];
  possibleDuplicate: boolean;
  /** Retained after the result is recorded, which makes recording idempotent. */
  leaseId: string | null;
  leaseEndsAt: Date | null;
  startedAt: Date | null;
  retryAt: Date | null;
  /** In mode `first`, the deadline for falling back to the next channel. */
  fallbackDeadline: Date | null;
  /** Set while an accepted message waits for a receipt, or for a bounce. */
  waitEndsAt: Date | null;
  /** Set if the provider's delivery receipt confirms only that the gateway relayed the message. */
  bounceGraceMs: number | null;
  hasRelayReceipt: boolean;
}

/** The fields that determine what a delivery waits for. */
export type DeliveryProgress = Pick<
  Delivery,
  keyof DeliveryKey | 'status' | 'waitEndsAt' | 'leaseEndsAt' | 'retryAt' | 'hasRelayReceipt'
>;

/** The state that drives a notification's lifecycle. It contains no address, variable or content. */
export interface Notification {
  id: string;
  templateCode: string;
  mode: Mode;
  priority: Priority;
  sensitive: boolean;
  mandatory: boolean;
  category: string | null;
  partyId: string | null;
  accountId: string | null;
  /** The request's `preferredChannels`. */
  namedChannels: Channel[];
  /** The digest that includes this notification. */
  digestId: string | null;
  /** The member count, if this notification is a digest. */
  digestSize: number | null;
  /** The end of the most recent quiet-hours deferral. */
  heldUntil: Date | null;
  expiresAt: Date;
  /** True if the request set `expiresAt`. Otherwise the notification expires `lifetimeMs` after release. */
  expiryIsFixed: boolean;
  lifetimeMs: number;
  status: Status;
  failCode: FailCode | null;
  failReason: string | null;
  endedAt: Date | null;
  cancelledAt: Date | null;
  /** In digital-first order. */
  deliveries: Delivery[];
}

const NO_PROVIDER_IDS: readonly string[] = [];

export function createDelivery({ channel, slot }: DeliveryKey): Delivery {
  return {
    channel,
    slot,
    status: 'PENDING',
    failCode: null,
    reason: null,
    providerId: null,
    providerName: null,
    messageId: null,
    attempts: 0,
    failedAttempts: 0,
    unknownOutcomes: 0,
    uncertainProviderId: null,
    faultedProviderIds: NO_PROVIDER_IDS,
    asyncFailureProviderIds: NO_PROVIDER_IDS,
    possibleDuplicate: false,
    leaseId: null,
    leaseEndsAt: null,
    startedAt: null,
    retryAt: null,
    fallbackDeadline: null,
    waitEndsAt: null,
    bounceGraceMs: null,
    hasRelayReceipt: false,
  };
}

export function isSameDelivery(left: DeliveryKey, right: DeliveryKey): boolean {
  return left.channel === right.channel && left.slot === right.slot;
}

export function isDeliveryComplete(delivery: DeliveryProgress): boolean {
  return delivery.status !== 'PENDING' && delivery.waitEndsAt === null;
}

/** A gateway accepted the message, and no bounce has been reported. */
export const SENT_DELIVERY_STATUSES: readonly DeliveryStatus[] = ['ACCEPTED', 'DELIVERED', 'RELAYED', 'UNCONFIRMED'];

export function countsAsSent({ status }: Pick<Delivery, 'status'>): boolean {
  return SENT_DELIVERY_STATUSES.includes(status);
}

/** Selects the delivery with the best status on each channel: a push succeeds if any device received it. */
export function selectBestDeliveryPerChannel<Item extends Pick<Delivery, 'channel' | 'status'>>(
  deliveries: readonly Item[],
): Item[] {
  const best = new Map<Channel, Item>();
  for (const delivery of deliveries) {
    const currentBest = best.get(delivery.channel);
    if (!currentBest || DELIVERY_STATUSES.indexOf(delivery.status) < DELIVERY_STATUSES.indexOf(currentBest.status)) {
      best.set(delivery.channel, delivery);
    }
  }
  return [...best.values()];
}

export function compareDeliveryKeys(left: DeliveryKey, right: DeliveryKey): number {
  return CHANNELS.indexOf(left.channel) - CHANNELS.indexOf(right.channel) || left.slot - right.slot;
}

/** Returns the sets of deliveries that run one after another: one per channel in mode `first`, otherwise a single set. */
export function splitIntoConcurrentSets<Key extends DeliveryKey>(mode: Mode, keys: readonly Key[]): (readonly Key[])[] {
  return mode === 'first' ? CHANNELS.map((channel) => keys.filter((key) => key.channel === channel)) : [keys];
}

/** Returns the incomplete deliveries that do not wait for an earlier channel. */
export function selectCurrentDeliveries<Item extends DeliveryProgress>(
  mode: Mode,
  deliveries: readonly Item[],
): readonly Item[] {
  const incomplete = deliveries.filter((delivery) => !isDeliveryComplete(delivery));
  return splitIntoConcurrentSets(mode, incomplete).find(({ length }) => length > 0) ?? [];
}

/** When the next attempt can start, or the current wait ends. */
export function getDueTime({ waitEndsAt, leaseEndsAt, retryAt }: DeliveryProgress, now: Date): Date {
  return waitEndsAt ?? leaseEndsAt ?? retryAt ?? now;
}
