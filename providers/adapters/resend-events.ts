import { createHash } from 'node:crypto';
import { Webhook } from 'standardwebhooks';
import { z } from 'zod';
import type { ReceiptKind } from '../../domain/providers/gateway.ts';
import { classifyHardBounce, toWebhookResult } from '../email-events.ts';
import { tryParseJson } from '../json.ts';
import type { WebhookParseResult, WebhookRequest } from '../provider.ts';
import { optionalTextSchema } from '../response-text.ts';

const MAIN_RECIPIENT_TAG = 'tidings_to';

const eventSchema = z.object({
  type: z.string(),
  data: z.object({
    email_id: optionalTextSchema,
    to: z.array(z.string()).catch([]),
    tags: z.object({ [MAIN_RECIPIENT_TAG]: optionalTextSchema }).nullish(),
    bounce: z
      .object({
        type: optionalTextSchema,
        subType: optionalTextSchema,
        message: optionalTextSchema,
        diagnosticCode: z.array(optionalTextSchema).catch([]),
      })
      .nullish(),
    failed: z.object({ reason: optionalTextSchema }).nullish(),
    suppressed: z.object({ message: optionalTextSchema }).nullish(),
  }),
});
type EventData = z.infer<typeof eventSchema>['data'];

function classifyBounce({ bounce }: EventData): ReceiptKind[] {
  return bounce?.type === 'Permanent'
    ? classifyHardBounce([bounce.message, ...bounce.diagnosticCode].join(' '))
    : ['bounce'];
}

const EVENT_CLASSIFIERS = new Map<string, (data: EventData) => ReceiptKind[]>([
  ['email.sent', () => []],
  ['email.delivery_delayed', () => []],
  ['email.delivered', () => ['delivery']],
  ['email.bounced', classifyBounce],
  ['email.suppressed', () => ['permanent-bounce']],
  ['email.failed', () => ['send-failure']],
  ['email.complained', () => ['complaint']],
  ['email.opened', () => ['open']],
  ['email.clicked', () => ['click']],
]);

/** A tag's value cannot contain `@` or `.`. */
const hashAddress = (address: string): string => createHash('sha256').update(address.toLowerCase()).digest('hex');

/** Marks a message that has cc or bcc. Resend returns tags in each event. */
export function buildMainRecipientTag(address: string): { name: string; value: string } {
  return { name: MAIN_RECIPIENT_TAG, value: hashAddress(address) };
}

/** True if the receiving server's reply quotes `address`. */
function isNamedInBounce({ bounce }: EventData, address: string): boolean {
  const words = (bounce?.diagnosticCode ?? [])
    .join(' ')
    .toLowerCase()
    .split(/[\s<>()[\]:;,"]+/);
  return words.some((word) => word.replace(/\.+$/, '') === address.toLowerCase());
}

/** Resend does not document whose address a copy's event has, so one with the main recipient's is ambiguous. */
function getRecipient(data: EventData): string | undefined {
  const [recipient, ...others] = data.to;
  if (!recipient || others.length > 0) return undefined;
  const isAmbiguous = data.tags?.[MAIN_RECIPIENT_TAG] === hashAddress(recipient) && !isNamedInBounce(data, recipient);
  return isAmbiguous ? undefined : recipient;
}

/** Resend signs according to Standard Webhooks, under Svix's header names. */
function hasValidSignature(webhookSecret: string, { headers, body }: WebhookRequest): boolean {
  try {
    const standardHeaders = Object.fromEntries(
      ['id', 'timestamp', 'signature'].map((name) => [`webhook-${name}`, headers[`svix-${name}`] ?? '']),
    );
    new Webhook(webhookSecret).verify(body, standardHeaders, { jsonParse: false });
    return true;
  } catch {
    return false;
  }
}

export function parseResendWebhook(webhookSecret: string, request: WebhookRequest): WebhookParseResult {
  if (!hasValidSignature(webhookSecret, request)) return { status: 'bad-signature' };
  const event = tryParseJson(request.body, eventSchema);
  if (!event) return toWebhookResult([]);
  const { bounce, failed, suppressed, tags } = event.data;
  const recipient = getRecipient(event.data);
  // A delivery receipt without a recipient would apply to the whole email, although only a copy may have received it.
  const isAmbiguousDelivery = event.type === 'email.delivered' && !recipient && Boolean(tags?.[MAIN_RECIPIENT_TAG]);
  return toWebhookResult([
    {
      messageId: event.data.email_id,
      kinds: isAmbiguousDelivery ? [] : EVENT_CLASSIFIERS.get(event.type)?.(event.data),
      eventId: request.headers['svix-id'],
      recipient,
      isAccountFault: failed?.reason?.includes('quota') || undefined,
      errorTexts: [bounce?.subType, bounce?.message, failed?.reason, suppressed?.message],
    },
  ]);
}
