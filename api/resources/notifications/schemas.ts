import { z } from 'zod';
import { eventEnvelopeSchema } from '../../../domain/events/output-events.ts';
import { NOTIFICATION_NO_PATTERN } from '../../../domain/notification/ids.ts';
import { DELIVERY_STATUSES, FAIL_CODES, STATUSES } from '../../../domain/notification/notification.ts';
import { notificationRequestSchema } from '../../../domain/notification/request.ts';
import { notificationViewSchema } from '../../../domain/notification/views.ts';
import { SEND_OUTCOMES } from '../../../domain/providers/gateway.ts';
import { instantSchema, referenceSchema } from '../../../domain/validation.ts';
import type { Evidence } from '../../../services/notifications/evidence.ts';
import { channelSchema, notificationIdSchema, paginationShape } from '../common-schemas.ts';
import { messageSchema, templateVariantSchema } from '../templates/schemas.ts';

const RECEIPT_KINDS = ['delivery', 'bounce', 'permanent-bounce', 'complaint', 'open', 'click', 'send-failure'] as const;

/** Accepts any string, because a malformed id is reported as 404 and not as 400. */
export const notificationParams = z.object({
  notificationId: z.string().meta({ format: 'uuid', description: 'Notification id' }),
});

export const sendNotificationBody = notificationRequestSchema.meta({
  id: 'NotificationRequest',
  description: 'A null field is treated as absent. Unknown fields are rejected',
  examples: [{ templateCode: 'PAYMENT_RECEIVED', variables: { amount: 15000, currency: 'TWD' }, partyId: 'p-1' }],
});

export const resendNotificationBody = notificationRequestSchema
  .pick({ to: true })
  .meta({ examples: [{ to: { phone: '+886912345678' } }] });

export const cancelByKeyBody = z
  .strictObject({ cancellationKey: referenceSchema.describe('The `cancellationKey` of the notifications to cancel') })
  .meta({ examples: [{ cancellationKey: 'invoice-1042' }] });

export const listNotificationsQuery = z
  .strictObject({
    ...paginationShape,
    status: z.enum(STATUSES).optional().describe('Filters by status'),
    templateCode: referenceSchema.optional().describe('Filters by exact template code'),
    partyId: referenceSchema.optional().describe('Filters by exact party id'),
    accountId: referenceSchema.optional().describe('Filters by exact account id'),
    batchId: z.guid().optional().describe('Filters by batch id'),
    digestId: z.guid().optional().describe('Filters by digest id'),
    notificationNo: z
      .string()
      .regex(NOTIFICATION_NO_PATTERN, 'must be a notification number, such as NOTIF202701000003')
      .optional()
      .describe('Filters by exact notification number'),
    address: z.string().optional().describe('Filters by the address of any delivery, in any notation'),
    from: instantSchema.optional().describe('Inclusive lower bound of `createdAt`'),
    to: instantSchema.optional().describe('Exclusive upper bound of `createdAt`'),
  })
  .meta({ examples: [{ address: '+886912345678', status: 'FAILED' }] });

const cancellationSchema = z.object({
  stopped: z.array(channelSchema).describe('Channels whose deliveries were cancelled'),
  tooLate: z.array(channelSchema).describe('Channels that a gateway has accepted, or whose send is in progress'),
});

export const cancellationResultSchema = cancellationSchema.extend({ notificationId: notificationIdSchema });

export const cancelledNotificationSchema = notificationViewSchema.extend({
  cancellation: cancellationSchema.describe('Result of the cancellation by channel'),
});

const reasonSchema = z.string().optional().describe('Error or status text, with addresses masked');

export const sendResultSchema = z.object({
  channel: channelSchema,
  outcome: z
    .enum(SEND_OUTCOMES)
    .describe(
      "Result of the gateway call. `dead-address`: the address is undeliverable. `account-fault`: the provider's " +
        'account has an error. `unknown`: the gateway may have accepted the message',
    ),
  reason: reasonSchema,
  messageId: z.string().optional().describe("The gateway's id for the message"),
  requestId: z.string().optional().describe("The gateway's id for the request, for use in support tickets"),
});

function createTimelineItemSchema<Type extends z.ZodType, Shape extends z.ZodRawShape>(type: Type, shape: Shape) {
  return z.object({ at: z.date().describe('Time of the entry'), type: type.describe('Entry type'), ...shape });
}

export const timelineItemSchema = z
  .union([
    createTimelineItemSchema(z.enum(['accepted', 'sent']), {}),
    createTimelineItemSchema(z.literal('attempt'), {
      ...sendResultSchema.shape,
      provider: z.string().nullable().describe('Provider name'),
      outcome: z
        .enum([...SEND_OUTCOMES, 'interrupted'])
        .describe(`${sendResultSchema.shape.outcome.description}. \`interrupted\`: no result was recorded`),
      segments: z.int().optional().describe('SMS only: number of segments'),
      possibleDuplicate: z.boolean().describe('The recipient may receive the message twice'),
    }),
    createTimelineItemSchema(z.literal('receipt'), {
      channel: channelSchema,
      kind: z.enum(RECEIPT_KINDS).describe('Receipt kind'),
      reason: reasonSchema,
    }),
    createTimelineItemSchema(z.literal('delivery'), {
      channel: channelSchema,
      status: z.enum(DELIVERY_STATUSES).describe('New status of the delivery'),
      reason: reasonSchema,
    }),
    createTimelineItemSchema(z.literal('copy'), {
      channel: channelSchema,
      outcome: z
        .enum([...RECEIPT_KINDS, 'suppressed', 'rejected'])
        .describe(
          'The kind of a receipt for a cc or bcc address, or why that address was omitted. It changes no status',
        ),
      reason: z.string().optional().describe("The masked address, and the gateway's error text"),
    }),
    createTimelineItemSchema(z.literal('held'), {
      until: z.iso
        .datetime()
        .describe('End of the quiet-hours deferral. A deferral known at acceptance has no entry, only `heldUntil`'),
    }),
    createTimelineItemSchema(z.literal('cancel'), cancellationSchema.shape),
    createTimelineItemSchema(z.literal('failed'), {
      failCode: z.enum(FAIL_CODES).describe('Failure code'),
      reason: z.string().describe('Failure message, with addresses masked'),
    }),
  ])
  .meta({ id: 'TimelineItem' });

const receiptSchema = z.object({
  channel: channelSchema,
  provider: z.string().describe('Provider name'),
  messageId: z.string().describe("The gateway's id for the message"),
  // The store reads this column as `string`.
  kind: z.enum(RECEIPT_KINDS).describe('Receipt kind') as z.ZodType<string>,
  occurrence: z.string().describe("The gateway's timestamp or event id"),
  receivedAt: z.date().describe('When Tidings received the receipt'),
  address: z.string().optional().describe('EMAIL only: the recipient, cc or bcc address that the receipt names'),
});

const evidenceShape = {
  notification: notificationViewSchema,
  messages: z.array(messageSchema).describe('The rendered messages'),
  templates: z.array(templateVariantSchema).describe('The template variants that the messages were rendered from'),
  timeline: z.array(timelineItemSchema).describe('Timeline entries, oldest first'),
  receipts: z.array(receiptSchema).describe('Receipts from gateways'),
  events: z.array(eventEnvelopeSchema).describe('Output events of the notification'),
};

const DIGEST_DESCRIPTION = 'For a digest member, which sends nothing itself: the evidence of its digest';

const evidenceSchema: z.ZodType<Evidence> = z
  .object({
    ...evidenceShape,
    digest: z
      .lazy(() => evidenceSchema)
      .optional()
      .describe(DIGEST_DESCRIPTION),
  })
  .meta({ id: 'Evidence' });

export const exportedEvidenceSchema = z.object({
  exportedAt: z.date().describe('Time of the export'),
  exportedBy: z.string().describe('The actor that requested the export'),
  tenant: z.string().describe('Tenant slug'),
  ...evidenceShape,
  digest: evidenceSchema.optional().describe(DIGEST_DESCRIPTION),
});
