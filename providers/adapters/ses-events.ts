import { z } from 'zod';
import type { Receipt, ReceiptKind } from '../../domain/providers/gateway.ts';
import { isPolicyBounce } from '../email-errors.ts';
import { tryParseJson } from '../json.ts';
import type { WebhookParseResult } from '../provider.ts';
import { gatewayIdSchema, joinErrorText, optionalTextSchema } from '../response-text.ts';

const bounceSchema = z.object({
  bounceType: optionalTextSchema,
  bounceSubType: optionalTextSchema,
  // These fields come from the delivery status notification (DSN), if there is one.
  bouncedRecipients: z
    .array(
      z.object({
        emailAddress: optionalTextSchema,
        action: optionalTextSchema,
        status: optionalTextSchema,
        diagnosticCode: optionalTextSchema,
      }),
    )
    .catch([]),
});
const complaintSchema = z.object({
  complaintFeedbackType: optionalTextSchema,
  complaintSubType: optionalTextSchema,
  complainedRecipients: z.array(z.object({ emailAddress: optionalTextSchema })).catch([]),
});
const addressesSchema = z.array(z.string()).catch([]);

const eventSchema = z.object({
  // The first comes from an identity's notifications, the second from a configuration set.
  notificationType: optionalTextSchema,
  eventType: optionalTextSchema,
  mail: z.object({ messageId: gatewayIdSchema, destination: addressesSchema }),
  delivery: z.object({ recipients: addressesSchema }).nullish().catch(undefined),
  bounce: bounceSchema.nullish(),
  complaint: complaintSchema.nullish(),
  reject: z.object({ reason: optionalTextSchema }).nullish(),
});
type SesEvent = z.infer<typeof eventSchema>;
type EventRecipient = z.infer<typeof bounceSchema>['bouncedRecipients'][number];

/** The other `Permanent` subtypes, such as a validation estimate, are no evidence that the mailbox does not exist. */
const DEAD_ADDRESS_SUBTYPES = new Set(['General', 'NoEmail', 'Suppressed', 'OnAccountSuppressionList']);
/** A message that was moved out of the spam folder, and a DMARC failure report, which no recipient sends. */
const NON_COMPLAINT_FEEDBACK_TYPES = new Set<string | undefined>(['not-spam', 'auth-failure']);

function classifyBounce({ bounce }: SesEvent, { action, status, diagnosticCode }: EventRecipient): ReceiptKind[] {
  const { bounceType, bounceSubType = 'General' } = bounce ?? {};
  if (bounceType === 'Permanent') {
    const isDeadAddress = DEAD_ADDRESS_SUBTYPES.has(bounceSubType) && !isPolicyBounce(`${status} ${diagnosticCode}`);
    return [isDeadAddress ? 'permanent-bounce' : 'bounce'];
  }
  // SES reports an out-of-office reply as a general transient bounce without a DSN.
  const isAutoReply =
    bounceType === 'Transient' && bounceSubType === 'General' && !diagnosticCode && action !== 'failed';
  return isAutoReply || action === 'delayed' ? [] : ['bounce'];
}

function classifyComplaint({ complaint }: SesEvent): ReceiptKind[] {
  // SES did not send the message, because of an earlier complaint.
  if (complaint?.complaintSubType === 'OnAccountSuppressionList') return ['complaint', 'bounce'];
  return NON_COMPLAINT_FEEDBACK_TYPES.has(complaint?.complaintFeedbackType) ? [] : ['complaint'];
}

const EVENT_CLASSIFIERS = new Map<string | undefined, (event: SesEvent, recipient: EventRecipient) => ReceiptKind[]>([
  ['Send', () => []],
  ['DeliveryDelay', () => []],
  ['Delivery', () => ['delivery']],
  ['Bounce', classifyBounce],
  ['Reject', () => ['bounce']],
  ['Complaint', classifyComplaint],
  ['Open', () => ['open']],
  ['Click', () => ['click']],
]);

/** An open or a click names no recipient. A rejection concerns all of them. */
function listRecipients({ mail, bounce, complaint, delivery, reject }: SesEvent): EventRecipient[] {
  const addresses = reject ? mail.destination : delivery?.recipients;
  const recipients =
    bounce?.bouncedRecipients ??
    complaint?.complainedRecipients ??
    addresses?.map((emailAddress) => ({ emailAddress }));
  if (!recipients?.length) return [{}];
  if (mail.destination.length <= 1) return [{ ...recipients[0], emailAddress: undefined }];
  // If a mailbox provider does not say who complained, SES lists every recipient at that provider.
  return complaint && !complaint.complaintSubType && recipients.length > 1 ? [{}] : recipients;
}

export function parseSesEvent(message: string, snsMessageId: string): WebhookParseResult {
  const event = tryParseJson(message, eventSchema);
  if (!event) return { status: 'ignored', reason: 'not an SES message event' };
  const classifyEvent = EVENT_CLASSIFIERS.get(event.notificationType ?? event.eventType);
  if (!classifyEvent) return { status: 'ignored', reason: 'unknown event' };
  const { mail, bounce, complaint, reject } = event;
  const receipts = listRecipients(event).flatMap((recipient): Receipt[] => {
    const reason = joinErrorText(
      bounce?.bounceSubType,
      recipient.diagnosticCode,
      complaint?.complaintFeedbackType,
      complaint?.complaintSubType,
      reject?.reason,
    );
    const fields = { messageId: mail.messageId, occurrence: snsMessageId, address: recipient.emailAddress, reason };
    return classifyEvent(event, recipient).map((kind) => ({ ...fields, kind }));
  });
  return { status: 'parsed', receipts };
}
