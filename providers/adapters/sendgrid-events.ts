import { createPublicKey, type KeyObject, verify } from 'node:crypto';
import { z } from 'zod';
import type { ReceiptKind } from '../../domain/providers/gateway.ts';
import { classifyHardBounce, type EmailEvent, toWebhookResult } from '../email-events.ts';
import { tryParseJson } from '../json.ts';
import type { WebhookParseResult, WebhookRequest } from '../provider.ts';
import { optionalTextSchema } from '../response-text.ts';

const eventSchema = z.object({
  event: z.string(),
  email: optionalTextSchema,
  sg_event_id: optionalTextSchema,
  sg_message_id: optionalTextSchema,
  'smtp-id': optionalTextSchema,
  type: optionalTextSchema,
  status: optionalTextSchema,
  reason: optionalTextSchema,
  sg_machine_open: z.boolean().catch(false),
});
type SendGridEvent = z.infer<typeof eventSchema>;
const batchSchema = z.array(eventSchema.optional().catch(undefined));

const QUOTA_DROP_REASON = 'Recipient List over Package Quota';
/** SendGrid drops a message for an address on one of its suppression lists. */
const KINDS_BY_DROP_REASON = new Map<string | undefined, ReceiptKind[]>([
  ['Bounced Address', ['permanent-bounce']],
  ['Invalid', ['permanent-bounce']],
  ['Spam Reporting Address', ['complaint', 'bounce']],
  [QUOTA_DROP_REASON, ['send-failure']],
]);

const EVENT_CLASSIFIERS = new Map<string, (event: SendGridEvent) => ReceiptKind[]>([
  ['processed', () => []],
  ['deferred', () => []],
  ['delivered', () => ['delivery']],
  [
    'bounce',
    ({ type, status, reason }) => (type === 'bounce' ? classifyHardBounce(`${status} ${reason}`) : ['bounce']),
  ],
  ['dropped', ({ reason }) => KINDS_BY_DROP_REASON.get(reason) ?? ['bounce']],
  ['spamreport', () => ['complaint']],
  // Apple Mail loads images before, or without, a person reading the message.
  ['open', ({ sg_machine_open }) => (sg_machine_open ? [] : ['open'])],
  ['click', () => ['click']],
]);

/** Both ids start with the send response's `X-Message-Id`. A delayed bounce can lack `sg_message_id`. */
function getMessageId(event: SendGridEvent): string | undefined {
  const { sg_message_id: id, 'smtp-id': smtpId = '' } = event;
  if (!id) return /^<([^@]+)@/.exec(smtpId)?.[1];
  // The suffix names a server. In the older format, the part before it also contains dots.
  return /^(.+?)\.filter/.exec(id)?.[1] ?? id.split('.')[0];
}

function toEmailEvent(event: SendGridEvent): EmailEvent {
  return {
    messageId: getMessageId(event),
    kinds: EVENT_CLASSIFIERS.get(event.event)?.(event),
    eventId: event.sg_event_id,
    recipient: event.email,
    errorTexts: [event.reason],
    isAccountFault: event.reason === QUOTA_DROP_REASON || undefined,
  };
}

/** SendGrid displays the key as base64 DER. */
export function parseVerificationKey(base64: string): KeyObject {
  return createPublicKey({ key: Buffer.from(base64, 'base64'), format: 'der', type: 'spki' });
}

/** The timestamp's age is not checked, because a replayed event has the same id and is stored only once. */
function hasValidSignature(publicKey: string, { headers, body }: WebhookRequest): boolean {
  const timestamp = Buffer.from(headers['x-twilio-email-event-webhook-timestamp'] ?? '');
  const signature = Buffer.from(headers['x-twilio-email-event-webhook-signature'] ?? '', 'base64');
  return verify('sha256', Buffer.concat([timestamp, body]), parseVerificationKey(publicKey), signature);
}

export function parseSendGridWebhook(publicKey: string, request: WebhookRequest): WebhookParseResult {
  if (!hasValidSignature(publicKey, request)) return { status: 'bad-signature' };
  const events = tryParseJson(request.body, batchSchema) ?? [];
  return toWebhookResult(events.map((event) => event && toEmailEvent(event)));
}
