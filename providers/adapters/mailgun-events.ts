import { createHmac } from 'node:crypto';
import { z } from 'zod';
import type { ReceiptKind } from '../../domain/providers/gateway.ts';
import { classifyHardBounce, toWebhookResult } from '../email-events.ts';
import { tryParseJson } from '../json.ts';
import type { WebhookParseResult, WebhookRequest } from '../provider.ts';
import { optionalTextSchema } from '../response-text.ts';
import { isSameSignature } from '../signature.ts';

/** The signature does not cover the event, so it must expire. Mailgun retries a webhook for about 8 hours. */
const MAX_SIGNATURE_AGE_MS = 12 * 60 * 60 * 1000;

const webhookSchema = z.object({
  signature: z.object({ timestamp: optionalTextSchema, token: z.string(), signature: z.string() }),
  'event-data': z.unknown().optional(),
});

const eventSchema = z.object({
  event: z.string(),
  id: optionalTextSchema,
  recipient: optionalTextSchema,
  severity: optionalTextSchema,
  reason: optionalTextSchema,
  message: z.object({ headers: z.object({ 'message-id': optionalTextSchema }).nullish() }).nullish(),
  'delivery-status': z
    .object({ 'enhanced-code': optionalTextSchema, message: optionalTextSchema, description: optionalTextSchema })
    .nullish(),
  'client-info': z.object({ bot: optionalTextSchema }).nullish(),
});
type MailgunEvent = z.infer<typeof eventSchema>;

function classifyFailure({ severity, reason, 'delivery-status': status }: MailgunEvent): ReceiptKind[] {
  // Mailgun retries the delivery, and reports a permanent failure if it stops.
  if (severity === 'temporary') return [];
  if (reason === 'bounce') return classifyHardBounce(Object.values(status ?? {}).join(' '));
  if (reason === 'suppress-bounce') return ['permanent-bounce'];
  return reason === 'suppress-complaint' ? ['complaint', 'bounce'] : ['bounce'];
}

const EVENT_CLASSIFIERS = new Map<string, (event: MailgunEvent) => ReceiptKind[]>([
  ['accepted', () => []],
  ['delivered', () => ['delivery']],
  ['failed', classifyFailure],
  ['rejected', () => ['bounce']],
  ['complained', () => ['complaint']],
  // `bot` names a mail client or a scanner that loaded the URL without a person.
  ['opened', (event) => (event['client-info']?.bot ? [] : ['open'])],
  ['clicked', (event) => (event['client-info']?.bot ? [] : ['click'])],
]);

/** The send response has the id in angle brackets, and an event has it without them. */
export function stripAngleBrackets(messageId: string): string {
  return messageId.replace(/^<|>$/g, '');
}

function isValidSignature(
  signingKey: string,
  { timestamp, token, signature }: z.infer<typeof webhookSchema>['signature'],
): boolean {
  const isRecent = Math.abs(Date.now() - Number(timestamp) * 1000) <= MAX_SIGNATURE_AGE_MS;
  const expected = createHmac('sha256', signingKey).update(`${timestamp}${token}`).digest('hex');
  return isRecent && isSameSignature(signature, expected);
}

export function parseMailgunWebhook(signingKey: string, { body }: WebhookRequest): WebhookParseResult {
  const webhook = tryParseJson(body, webhookSchema);
  if (!webhook || !isValidSignature(signingKey, webhook.signature)) return { status: 'bad-signature' };
  const event = eventSchema.safeParse(webhook['event-data']).data;
  return toWebhookResult([
    event && {
      messageId: stripAngleBrackets(event.message?.headers?.['message-id'] ?? ''),
      kinds: EVENT_CLASSIFIERS.get(event.event)?.(event),
      eventId: event.id,
      recipient: event.recipient,
      errorTexts: [event.reason, event['delivery-status']?.message || event['delivery-status']?.description],
    },
  ]);
}
