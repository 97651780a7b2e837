import { createHmac, randomBytes } from 'node:crypto';
import { MAILBOX_NOT_FOUND, parseMailbox, startEmailApiSimulator, toJsonResponse } from './email-api.ts';

const apiKey = 'mailgun-api-key';
const domain = 'mg.example.com';
const webhookSecret = 'mailgun-signing-key';

const buildError = (status, message) => toJsonResponse(status, { message });

/** Mailgun's responses for each entry of the adapter's error table. */
export const MAILGUN_ERROR_RESPONSES = {
  unauthorizedRecipient: [
    buildError(
      403,
      `Domain ${domain} is not allowed to send: Free accounts are for test purposes only. Please upgrade or add the address to authorized recipients in Account Settings.`,
    ),
  ],
  sendingLimit: [buildError(403, `Domain ${domain} is not allowed to send: recipient limit exceeded`)],
  rateLimit: [buildError(429, 'Too Many Requests')],
  domainDisabled: [buildError(400, `Domain ${domain} is not allowed to send: The domain is unverified`)],
  invalidSender: [buildError(400, 'from parameter is not a valid address. please check documentation')],
  invalidKey: [{ status: 401, body: 'Forbidden' }],
  domainNotFound: [buildError(404, `Domain not found: ${domain}`)],
  unknownPath: [{ status: 200, body: 'Mailgun Magnificent API' }],
  invalidRequest: [
    buildError(400, 'to parameter is not a valid address. please check documentation'),
    buildError(413, 'Request Entity Too Large'),
  ],
};

/** `signedAt` is the time of this attempt to post the event, and `at` is the time of the event. */
export function buildMailgunWebhook(
  fields,
  { messageId, address = 'mei@example.com', at = new Date(), signedAt = new Date() },
) {
  const timestamp = String(Math.floor(signedAt.getTime() / 1000));
  const token = randomBytes(25).toString('hex');
  const signature = createHmac('sha256', webhookSecret).update(timestamp).update(token).digest('hex');
  const event = {
    id: btoa(String(at.getTime())),
    timestamp: at.getTime() / 1000,
    recipient: address,
    message: { headers: { 'message-id': messageId } },
    ...fields,
  };
  return {
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ signature: { timestamp, token, signature }, 'event-data': event }),
  };
}

async function parseEmail({ headers, bytes }) {
  const form = await new Response(bytes, { headers: { 'content-type': headers['content-type'] } }).formData();
  // A form's line breaks are CR LF, as an email's are.
  const getText = (name) => form.get(name)?.replaceAll('\r\n', '\n');
  const { 'Reply-To': replyTo, ...mailHeaders } = Object.fromEntries(
    [...form].filter(([name]) => name.startsWith('h:')).map(([name, value]) => [name.slice(2), value]),
  );
  const attachments = await Array.fromAsync(form.getAll('attachment'), async (file) => ({
    filename: file.name,
    contentType: file.type,
    content: Buffer.from(await file.bytes()),
  }));
  const isTracked = (name) => form.get('o:tracking') !== 'no' && form.get(name) !== 'no';
  return {
    from: parseMailbox(getText('from')),
    to: getText('to'),
    cc: getText('cc')?.split(','),
    bcc: getText('bcc')?.split(','),
    replyTo,
    subject: getText('subject'),
    html: getText('html'),
    text: getText('text'),
    headers: mailHeaders,
    attachments,
    trackOpens: isTracked('o:tracking-opens'),
    trackClicks: isTracked('o:tracking-clicks'),
  };
}

export const startMailgunSimulator = () =>
  startEmailApiSimulator({
    config: { apiKey, domain, webhookSecret },
    path: `/v3/${domain}/messages`,
    notFoundResponse: MAILGUN_ERROR_RESPONSES.domainNotFound[0],
    parseEmail,
    validateRequest: ({ headers }) =>
      headers.authorization === `Basic ${btoa(`api:${apiKey}`)}` ? undefined : MAILGUN_ERROR_RESPONSES.invalidKey[0],
    generateMessageId: () => `20270101000000.${randomBytes(8).toString('hex')}@${domain}`,
    buildSuccessResponse: ({ messageId }) =>
      toJsonResponse(200, { id: `<${messageId}>`, message: 'Queued. Thank you.' }),
    errorResponses: {
      retryable: MAILGUN_ERROR_RESPONSES.rateLimit[0],
      permanent: MAILGUN_ERROR_RESPONSES.invalidRequest[0],
      'account-fault': MAILGUN_ERROR_RESPONSES.domainDisabled[0],
    },
    eventsByKind: {
      delivery: { event: 'delivered', 'delivery-status': { code: 250, message: 'OK', description: '' } },
      bounce: { event: 'failed', severity: 'permanent', reason: 'old', 'delivery-status': { message: 'Too old' } },
      'permanent-bounce': {
        event: 'failed',
        severity: 'permanent',
        reason: 'bounce',
        'delivery-status': { code: 550, 'enhanced-code': '5.1.1', message: MAILBOX_NOT_FOUND },
      },
      complaint: { event: 'complained' },
      open: { event: 'opened', 'client-info': { bot: '' } },
      click: { event: 'clicked', url: 'https://example.com/' },
    },
    buildWebhook: buildMailgunWebhook,
  });
