import { z } from 'zod';
import { CHANNELS } from '../channels/channels.ts';
import { formatNotificationNo } from './ids.ts';
import {
  DELIVERY_STATUSES,
  FAIL_CODES,
  MODES,
  type Notification,
  ORIGINS,
  type Origin,
  PRIORITIES,
  STATUSES,
  selectBestDeliveryPerChannel,
} from './notification.ts';
import { selectResendChannels } from './resend.ts';

export interface Page<Item> {
  items: Item[];
  nextCursor: string | null;
}

export interface PageRequest {
  limit: number;
  cursor?: string;
}

export interface StoredNotification extends Notification {
  number: bigint | string;
  yearMonth: string;
  origin: Origin;
  resendOf: string | null;
  /** Oldest first. */
  resends: Pick<StoredNotification, 'id' | 'number' | 'yearMonth' | 'status'>[];
  batchId: string | null;
  createdAt: Date;
  sendAt: Date | null;
  erasedAt: Date | null;
  workflowId?: string;
}

const deliveryViewSchema = z
  .object({
    channel: z.enum(CHANNELS).describe('The channel of this delivery'),
    status: z.enum(DELIVERY_STATUSES).describe('On a channel with several devices, the best status among them'),
    provider: z.string().nullable().describe('The name of the provider that was used last'),
    attempts: z.int().describe('The number of attempts. Account errors and failures during an outage are not counted'),
    reason: z.string().nullable().describe('The last error, or the cause of the status. Addresses are masked'),
    possibleDuplicate: z
      .literal(true)
      .optional()
      .describe('Present if an attempt had an unknown outcome, so the recipient may have received a duplicate'),
  })
  .meta({ id: 'Delivery' });

const resendViewSchema = z.object({
  notificationId: z.guid().describe('The id of the resend'),
  notificationNo: z.string().describe('The number of the resend'),
  status: z.enum(STATUSES).describe('The status of the resend'),
});

export const notificationViewSchema = z
  .object({
    notificationId: z.guid().describe('Derived from the idempotency key'),
    notificationNo: z
      .string()
      .describe(
        "`NOTIF`, the year and month in the tenant's time zone, and an installation-wide sequence number of 6 or more digits",
      ),
    templateCode: z.string().describe('The template that was requested'),
    status: z.enum(STATUSES).describe('`SENT` and `FAILED` are final'),
    channels: z.array(z.enum(CHANNELS)).describe('The channels that have a delivery'),
    retryCount: z.int().describe('The highest number of failed attempts of any delivery'),
    failCode: z.enum(FAIL_CODES).nullable().describe('Null unless `status` is `FAILED`'),
    failReason: z.string().nullable().describe('The reason of each unsent channel. Null unless `status` is `FAILED`'),
    sentAt: z.date().nullable().describe('Null unless `status` is `SENT`'),
    deliveries: z.array(deliveryViewSchema).describe('One entry per channel'),
    partyId: z.string().nullable().describe('From the request, or else the party that the directory named'),
    accountId: z.string().nullable().describe('From the request'),
    mode: z.enum(MODES).describe('The effective mode'),
    priority: z.enum(PRIORITIES).describe('The effective priority'),
    origin: z.enum(ORIGINS).describe("The request's `X-Channel` header"),
    resendOf: z.guid().nullable().describe('The id of the original notification, if this is a resend'),
    resends: z.array(resendViewSchema).describe('The resends of this notification, oldest first'),
    canResend: z
      .boolean()
      .describe('True if the notification failed or bounced, has an unsent channel, and its request is still stored'),
    createdAt: z.date().describe('When the notification was accepted'),
    sendAt: z.date().nullable().describe('The scheduled send time'),
    heldUntil: z.date().nullable().describe('The end of the most recent quiet-hours deferral'),
    expiresAt: z.date().describe('No attempt starts after this time'),
    batchId: z.guid().nullable().describe('The batch that contains this notification'),
    digestId: z.guid().nullable().describe('The digest that includes this notification'),
    digestSize: z.int().nullable().describe('The member count, if this notification is a digest'),
    workflowId: z
      .string()
      .nullable()
      .describe(
        'The Temporal workflow that runs it, or ran it last: its own or that of its group. Null until one starts',
      ),
    erasedAt: z.date().nullable().describe("When the notification's personal data was erased"),
  })
  .meta({
    id: 'Notification',
    examples: [
      {
        notificationId: '4c5c8daf-1889-3dcb-bc66-b2c70fc5ea70',
        notificationNo: 'NOTIF202701000003',
        templateCode: 'PAYMENT_RECEIVED',
        status: 'SENT',
        channels: ['SMS'],
        retryCount: 0,
        failCode: null,
        failReason: null,
        sentAt: '2027-01-04T01:00:02.000Z',
        deliveries: [{ channel: 'SMS', status: 'DELIVERED', provider: 'main', attempts: 1, reason: null }],
        partyId: 'p-1',
        accountId: null,
        mode: 'all',
        priority: 'normal',
        origin: 'WEB',
        resendOf: null,
        resends: [],
        canResend: false,
        createdAt: '2027-01-04T01:00:00.000Z',
        sendAt: null,
        heldUntil: null,
        expiresAt: '2027-01-05T01:00:00.000Z',
        batchId: null,
        digestId: null,
        digestSize: null,
        workflowId: 'default:4c5c8daf-1889-3dcb-bc66-b2c70fc5ea70',
        erasedAt: null,
      },
    ],
  });

export type NotificationView = z.output<typeof notificationViewSchema>;

export function toNotificationView(notification: StoredNotification): NotificationView {
  const { deliveries, status } = notification;
  const bestDeliveries = selectBestDeliveryPerChannel(deliveries);
  return {
    notificationId: notification.id,
    notificationNo: formatNotificationNo(notification.yearMonth, notification.number),
    templateCode: notification.templateCode,
    status,
    channels: bestDeliveries.map(({ channel }) => channel),
    retryCount: Math.max(0, ...deliveries.map(({ failedAttempts }) => failedAttempts)),
    failCode: notification.failCode,
    failReason: notification.failReason,
    sentAt: status === 'SENT' ? notification.endedAt : null,
    deliveries: bestDeliveries.map((delivery) => ({
      channel: delivery.channel,
      status: delivery.status,
      provider: delivery.providerName,
      attempts: delivery.attempts,
      reason: delivery.reason,
      ...(deliveries.some((candidate) => candidate.channel === delivery.channel && candidate.possibleDuplicate) && {
        possibleDuplicate: true,
      }),
    })),
    partyId: notification.partyId,
    accountId: notification.accountId,
    mode: notification.mode,
    priority: notification.priority,
    origin: notification.origin,
    resendOf: notification.resendOf,
    resends: notification.resends.map((resend) => ({
      notificationId: resend.id,
      notificationNo: formatNotificationNo(resend.yearMonth, resend.number),
      status: resend.status,
    })),
    canResend: !notification.sensitive && !notification.erasedAt && selectResendChannels(notification).length > 0,
    createdAt: notification.createdAt,
    sendAt: notification.sendAt,
    heldUntil: notification.heldUntil,
    expiresAt: notification.expiresAt,
    batchId: notification.batchId,
    digestId: notification.digestId,
    digestSize: notification.digestSize,
    workflowId: notification.workflowId ?? null,
    erasedAt: notification.erasedAt,
  };
}
