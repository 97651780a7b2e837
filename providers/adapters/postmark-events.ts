import { z } from 'zod';
import type { ReceiptKind } from '../../domain/providers/gateway.ts';
import { classifyHardBounce, toWebhookResult } from '../email-events.ts';
import { tryParseJson } from '../json.ts';
import type { WebhookParseResult, WebhookRequest } from '../provider.ts';
import { optionalTextSchema } from '../response-text.ts';
import { isSameSignature } from '../signature.ts';

const eventSchema = z.object({
  RecordType: z.string(),
  MessageID: optionalTextSchema,
  // A bounce or a complaint has `Email`, and the other events have `Recipient`.
  Email: optionalTextSchema,
  Recipient: optionalTextSchema,
  Type: optionalTextSchema,
  Details: optionalTextSchema,
  DeliveredAt: optionalTextSchema,
  BouncedAt: optionalTextSchema,
  ReceivedAt: optionalTextSchema,
});
type PostmarkEvent = z.infer<typeof eventSchema>;

/** Postmark reports these as bounces, although the message was delivered or may still be. */
const NOTICE_TYPES = new Set<string | undefined>([
  'Transient',
  'AutoResponder',
  'AddressChange',
  'Subscribe',
  'Unsubscribe',
  'OpenRelayTest',
  'ChallengeVerification',
]);

function classifyBounce({ Type, Details = '' }: PostmarkEvent): ReceiptKind[] {
  if (Type === 'HardBounce' || Type === 'BadEmailAddress') return classifyHardBounce(Details);
  if (Type === 'SpamComplaint') return ['complaint'];
  return NOTICE_TYPES.has(Type) ? [] : ['bounce'];
}

const EVENT_CLASSIFIERS = new Map<string, (event: PostmarkEvent) => ReceiptKind[]>([
  ['Delivery', () => ['delivery']],
  ['Bounce', classifyBounce],
  ['SpamComplaint', () => ['complaint']],
  ['Open', () => ['open']],
  ['Click', () => ['click']],
  ['SubscriptionChange', () => []],
]);

/** Postmark signs nothing. It sends the credentials of the webhook's URL, of which only the password is checked. */
function hasValidPassword(webhookSecret: string, { headers }: WebhookRequest): boolean {
  const credentials = Buffer.from(/^Basic (.+)/i.exec(headers.authorization ?? '')?.[1] ?? '', 'base64').toString();
  return isSameSignature(/:(.*)/s.exec(credentials)?.[1], webhookSecret);
}

export function parsePostmarkWebhook(webhookSecret: string, request: WebhookRequest): WebhookParseResult {
  if (!hasValidPassword(webhookSecret, request)) return { status: 'bad-signature' };
  const event = tryParseJson(request.body, eventSchema);
  return toWebhookResult([
    event && {
      messageId: event.MessageID,
      kinds: EVENT_CLASSIFIERS.get(event.RecordType)?.(event),
      eventId: event.DeliveredAt ?? event.BouncedAt ?? event.ReceivedAt,
      recipient: event.Email ?? event.Recipient,
      errorTexts: [event.Type, event.Details],
    },
  ]);
}
