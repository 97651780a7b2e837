import { z } from 'zod';
import type { SendResult } from '../../domain/providers/gateway.ts';
import { baseUrlSchema, headerValueSchema, urlSecretSchema } from '../config-fields.ts';
import {
  createEmailProviderType,
  formatMailbox,
  type OutgoingEmail,
  SENDER_FIELDS,
  TRACKING_FIELDS,
} from '../email-api.ts';
import type { HttpResponse } from '../http/http-call.ts';
import { JSON_HEADERS, toSendFailure } from '../http/http-send.ts';
import { tryParseJson } from '../json.ts';
import { gatewayIdSchema, optionalTextSchema } from '../response-text.ts';
import { POSTMARK_ERRORS } from './postmark-errors.ts';
import { parsePostmarkWebhook } from './postmark-events.ts';

const configSchema = z
  .strictObject({
    apiKey: headerValueSchema.describe('Secret. The server API token'),
    ...SENDER_FIELDS,
    messageStream: z
      .string()
      .regex(/^[\w-]{1,100}$/, 'must be the id of a message stream')
      .default('outbound')
      .describe('The id of the message stream to send with'),
    webhookSecret: urlSecretSchema
      .optional()
      .describe("Secret. The password of the webhook's Basic authentication. Without it, there are no receipts"),
    ...TRACKING_FIELDS,
    baseUrl: baseUrlSchema
      .default('https://api.postmarkapp.com')
      .describe('The API origin. Change it only for a proxy or a simulator'),
  })
  .meta({
    description: "Postmark's email API.",
    examples: [{ apiKey: 'your-server-token', fromAddress: 'notice@example.com' }],
  });

function buildRequestBody(messageStream: string, email: OutgoingEmail): string {
  return JSON.stringify({
    MessageStream: messageStream,
    From: formatMailbox(email.from),
    To: email.to,
    Cc: email.cc?.join(','),
    Bcc: email.bcc?.join(','),
    ReplyTo: email.replyTo,
    Subject: email.subject,
    HtmlBody: email.html,
    TextBody: email.text,
    Headers: email.headers && Object.entries(email.headers).map(([Name, Value]) => ({ Name, Value })),
    Attachments: email.attachments?.map(({ filename, contentType, content }) => ({
      Name: filename,
      ContentType: contentType,
      Content: content.toString('base64'),
    })),
    TrackOpens: email.trackOpens,
    TrackLinks: email.trackClicks ? 'HtmlAndText' : 'None',
  });
}

const acceptanceSchema = z.object({ MessageID: gatewayIdSchema, Message: optionalTextSchema });
const errorSchema = z.object({ ErrorCode: optionalTextSchema, Message: optionalTextSchema });
const INACTIVE_REASON = 'Postmark has marked the address as inactive';

/** If only some recipients are inactive, Postmark sends to the others, and lists the inactive ones in `Message`. */
function parseAcceptance(response: HttpResponse, { to, cc = [], bcc = [] }: OutgoingEmail): SendResult | undefined {
  const sent = tryParseJson(response.text, acceptanceSchema);
  if (!sent) return undefined;
  const [, inactiveList] = (sent.Message ?? '').toLowerCase().split('inactive addresses:');
  if (inactiveList === undefined) return { outcome: 'accepted', messageId: sent.MessageID };
  const words = new Set(inactiveList.split(/[\s,]+/).map((word) => word.replace(/\.$/, '')));
  const isInactive = (address: string): boolean => words.has(address.toLowerCase());
  if (isInactive(to)) return { ...toSendFailure(response, INACTIVE_REASON, { outcome: 'dead-address' }), address: to };
  const rejectedCopies = [...cc, ...bcc]
    .filter(isInactive)
    .map((address) => ({ address, reason: INACTIVE_REASON, isDeadAddress: true }));
  return { outcome: 'accepted', messageId: sent.MessageID, rejectedCopies };
}

export const postmark = createEmailProviderType({
  config: configSchema,
  secrets: ['apiKey', 'webhookSecret'],
  idempotent: false,
  // Postmark allows 10 MB for the whole message, after base64 encoding.
  maxAttachmentBytes: 6.5 * 2 ** 20,
  errors: POSTMARK_ERRORS,
  buildRequest: ({ baseUrl, apiKey, messageStream }, email) => ({
    url: `${baseUrl}/email`,
    headers: { ...JSON_HEADERS, 'x-postmark-server-token': apiKey },
    body: buildRequestBody(messageStream, email),
  }),
  parseAcceptance,
  parseError({ text }) {
    const { ErrorCode, Message } = tryParseJson(text, errorSchema) ?? {};
    return { code: ErrorCode, message: Message };
  },
  getWebhookKey: ({ webhookSecret }) => webhookSecret,
  parseWebhook: parsePostmarkWebhook,
});
