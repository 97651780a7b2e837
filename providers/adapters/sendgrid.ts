import { z } from 'zod';
import { baseUrlSchema, createParsableStringSchema, headerValueSchema } from '../config-fields.ts';
import { createEmailProviderType, type OutgoingEmail, SENDER_FIELDS, TRACKING_FIELDS } from '../email-api.ts';
import { JSON_HEADERS } from '../http/http-send.ts';
import { tryParseJson } from '../json.ts';
import { gatewayIdSchema, optionalTextSchema } from '../response-text.ts';
import { SENDGRID_ERRORS } from './sendgrid-errors.ts';
import { parseSendGridWebhook, parseVerificationKey } from './sendgrid-events.ts';

const configSchema = z
  .strictObject({
    apiKey: headerValueSchema.describe('Secret. An API key with the Mail Send permission'),
    ...SENDER_FIELDS,
    webhookPublicKey: createParsableStringSchema(
      (key) => parseVerificationKey(key).asymmetricKeyType === 'ec',
      "must be the Event Webhook's verification key, in base64",
    )
      .optional()
      .describe('The verification key of the signed Event Webhook, in base64. Without it, there are no receipts'),
    ...TRACKING_FIELDS,
    baseUrl: baseUrlSchema
      .default('https://api.sendgrid.com')
      .describe('The API origin. An EU subuser uses `https://api.eu.sendgrid.com`'),
  })
  .meta({
    description: 'Twilio SendGrid (Mail Send v3).',
    examples: [{ apiKey: 'SG.your-api-key', fromAddress: 'notice@example.com' }],
  });

const toMailbox = (email: string): object => ({ email });
const DISABLED = { enable: false };

function buildRequestBody(email: OutgoingEmail): string {
  const { from, to, cc, bcc, replyTo, text, html, trackClicks } = email;
  return JSON.stringify({
    personalizations: [{ to: [toMailbox(to)], cc: cc?.map(toMailbox), bcc: bcc?.map(toMailbox) }],
    from: { email: from.address, name: from.name },
    reply_to: replyTo && toMailbox(replyTo),
    subject: email.subject,
    // SendGrid requires this order.
    content: [...(text ? [{ type: 'text/plain', value: text }] : []), { type: 'text/html', value: html }],
    headers: email.headers,
    attachments: email.attachments?.map(({ filename, contentType, content }) => ({
      filename,
      // SendGrid rejects a media type with parameters.
      type: contentType.replace(/\s*;.*/, ''),
      content: content.toString('base64'),
      disposition: 'attachment',
    })),
    // Each of these edits the content, and defaults to the account's setting.
    mail_settings: { footer: DISABLED },
    tracking_settings: {
      click_tracking: { enable: trackClicks, enable_text: trackClicks },
      open_tracking: { enable: email.trackOpens },
      subscription_tracking: DISABLED,
      ganalytics: DISABLED,
    },
  });
}

const errorSchema = z.object({ errors: z.array(z.object({ field: optionalTextSchema, message: optionalTextSchema })) });

export const sendgrid = createEmailProviderType({
  config: configSchema,
  secrets: ['apiKey'],
  idempotent: false,
  // SendGrid posts a batch of events when it reaches 768 KB.
  maxWebhookBytes: 1024 * 1024,
  errors: SENDGRID_ERRORS,
  buildRequest: ({ baseUrl, apiKey }, email) => ({
    url: `${baseUrl}/v3/mail/send`,
    headers: { ...JSON_HEADERS, authorization: `Bearer ${apiKey}` },
    body: buildRequestBody(email),
  }),
  parseAcceptance({ status, headers }) {
    const messageId = gatewayIdSchema.safeParse(headers['x-message-id']).data;
    // Status 200 means that the request was only validated.
    return status === 202 && messageId ? { outcome: 'accepted', messageId } : undefined;
  },
  parseError({ text }) {
    const { field, message } = tryParseJson(text, errorSchema)?.errors[0] ?? {};
    return { code: field, message };
  },
  getWebhookKey: ({ webhookPublicKey }) => webhookPublicKey,
  parseWebhook: parseSendGridWebhook,
});
