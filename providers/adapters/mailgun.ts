import { z } from 'zod';
import { baseUrlSchema, headerValueSchema } from '../config-fields.ts';
import {
  createEmailProviderType,
  formatMailbox,
  type OutgoingEmail,
  SENDER_FIELDS,
  TRACKING_FIELDS,
} from '../email-api.ts';
import { tryParseJson } from '../json.ts';
import { gatewayIdSchema, optionalTextSchema } from '../response-text.ts';
import { MAILGUN_ERRORS } from './mailgun-errors.ts';
import { parseMailgunWebhook, stripAngleBrackets } from './mailgun-events.ts';

const configSchema = z
  .strictObject({
    apiKey: headerValueSchema.describe("Secret. An API key, or the domain's sending key"),
    domain: z.hostname().describe('The sending domain, as it is named at Mailgun'),
    ...SENDER_FIELDS,
    webhookSecret: headerValueSchema
      .optional()
      .describe("Secret. The account's HTTP webhook signing key. Without it, there are no receipts"),
    ...TRACKING_FIELDS,
    baseUrl: baseUrlSchema
      .default('https://api.mailgun.net')
      .describe('The API origin. A domain in the EU region uses `https://api.eu.mailgun.net`'),
  })
  .meta({
    description: "Mailgun's messages API (v3).",
    examples: [{ apiKey: 'your-api-key', domain: 'mg.example.com', fromAddress: 'notice@example.com' }],
  });

const formatFlag = (isEnabled: boolean): string => (isEnabled ? 'yes' : 'no');

/** The `%` that starts a variable such as `%recipient_email%`, `%recipient.name%` or `%tag_unsubscribe_url%`. */
const VARIABLE_START_PATTERN = /%(?=(?:recipient|unsubscribe|(?:tag|mailing_list)_unsubscribe)[\w.-]{0,100}%)/gi;

// Mailgun has no escape syntax. An entity in HTML, and a word joiner in text, display the same but match no variable.
const escapeHtmlVariables = (html: string): string => html.replace(VARIABLE_START_PATTERN, '&#37;');
const escapeTextVariables = (text: string): string => text.replace(VARIABLE_START_PATTERN, '%\u2060');

function buildForm(email: OutgoingEmail): FormData {
  const headers = { ...email.headers, 'Reply-To': email.replyTo };
  const fields = {
    from: formatMailbox(email.from),
    to: email.to,
    cc: email.cc?.join(','),
    bcc: email.bcc?.join(','),
    subject: escapeTextVariables(email.subject),
    html: escapeHtmlVariables(email.html),
    text: email.text && escapeTextVariables(email.text),
    ...Object.fromEntries(Object.entries(headers).map(([name, value]) => [`h:${name}`, value])),
    // Each of these defaults to the domain's setting.
    'o:tracking': formatFlag(email.trackOpens || email.trackClicks),
    'o:tracking-opens': formatFlag(email.trackOpens),
    'o:tracking-clicks': formatFlag(email.trackClicks),
  };
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) if (value !== undefined) form.append(name, value);
  for (const { filename, contentType, content } of email.attachments ?? [])
    form.append('attachment', new Blob([content as Uint8Array<ArrayBuffer>], { type: contentType }), filename);
  return form;
}

const acceptanceSchema = z.object({ id: gatewayIdSchema });
const errorSchema = z.object({ message: optionalTextSchema });

export const mailgun = createEmailProviderType({
  config: configSchema,
  secrets: ['apiKey', 'webhookSecret'],
  idempotent: false,
  // Mailgun allows 25 MB for the whole message, which includes the base64 encoding.
  maxAttachmentBytes: 17 * 2 ** 20,
  errors: MAILGUN_ERRORS,
  async buildRequest({ baseUrl, domain, apiKey }, email) {
    const multipart = new Response(buildForm(email));
    return {
      url: `${baseUrl}/v3/${domain}/messages`,
      headers: { ...Object.fromEntries(multipart.headers), authorization: `Basic ${btoa(`api:${apiKey}`)}` },
      body: Buffer.from(await multipart.arrayBuffer()),
    };
  },
  parseAcceptance({ text }) {
    const sent = tryParseJson(text, acceptanceSchema);
    return sent && { outcome: 'accepted', messageId: stripAngleBrackets(sent.id) };
  },
  // Some errors are a line of plain text.
  parseError: ({ text }) => ({ message: tryParseJson(text, errorSchema)?.message ?? /^[\w ]+$/.exec(text)?.[0] }),
  getWebhookKey: ({ webhookSecret }) => webhookSecret,
  parseWebhook: parseMailgunWebhook,
});
