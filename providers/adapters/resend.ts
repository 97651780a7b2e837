import { z } from 'zod';
import { baseUrlSchema, headerValueSchema } from '../config-fields.ts';
import { createEmailProviderType, formatMailbox, type OutgoingEmail, SENDER_FIELDS } from '../email-api.ts';
import { JSON_HEADERS } from '../http/http-send.ts';
import { webhookSecretSchema } from '../http/standard-webhooks.ts';
import { tryParseJson } from '../json.ts';
import { gatewayIdSchema, optionalTextSchema } from '../response-text.ts';
import { RESEND_ERRORS } from './resend-errors.ts';
import { buildMainRecipientTag, parseResendWebhook } from './resend-events.ts';

const configSchema = z
  .strictObject({
    apiKey: headerValueSchema.describe('Secret. An API key with sending access'),
    ...SENDER_FIELDS,
    webhookSecret: webhookSecretSchema
      .optional()
      .describe("Secret. The webhook's signing secret, which starts with `whsec_`. Without it, there are no receipts"),
    baseUrl: baseUrlSchema
      .default('https://api.resend.com')
      .describe('The API origin. Change it only for a proxy or a simulator'),
  })
  .meta({
    description: "Resend's email API. Open and click tracking are settings of the domain at Resend.",
    examples: [{ apiKey: 're_your-api-key', fromAddress: 'notice@example.com' }],
  });

/** Must be the same in each attempt, because Resend rejects an idempotency key with another body. */
function buildRequestBody(email: OutgoingEmail): string {
  const { to, cc, bcc, subject, html, text, headers } = email;
  return JSON.stringify({
    from: formatMailbox(email.from),
    to: [to],
    cc,
    bcc,
    reply_to: email.replyTo,
    subject,
    html,
    text,
    headers,
    attachments: email.attachments?.map(({ filename, contentType, content }) => ({
      filename,
      content_type: contentType,
      content: content.toString('base64'),
    })),
    tags: email.hasCopies ? [buildMainRecipientTag(to)] : undefined,
  });
}

const acceptanceSchema = z.object({ id: gatewayIdSchema });
const errorSchema = z.object({ name: optionalTextSchema, message: optionalTextSchema });

export const resend = createEmailProviderType({
  config: configSchema,
  secrets: ['apiKey', 'webhookSecret'],
  idempotent: true,
  errors: RESEND_ERRORS,
  buildRequest: ({ baseUrl, apiKey }, email) => ({
    url: `${baseUrl}/emails`,
    headers: { ...JSON_HEADERS, authorization: `Bearer ${apiKey}`, 'idempotency-key': email.idempotencyKey },
    body: buildRequestBody(email),
  }),
  parseAcceptance({ text }) {
    const sent = tryParseJson(text, acceptanceSchema);
    return sent && { outcome: 'accepted', messageId: sent.id };
  },
  parseError({ text }) {
    const { name, message } = tryParseJson(text, errorSchema) ?? {};
    return { code: name, message };
  },
  getWebhookKey: ({ webhookSecret }) => webhookSecret,
  parseWebhook: parseResendWebhook,
});
