import { generateKeyPairSync, randomBytes, sign } from 'node:crypto';
import { MAILBOX_NOT_FOUND, startEmailApiSimulator, toJsonResponse } from './email-api.ts';

const apiKey = 'SG.simulator-key';

export function generateSendGridKeys() {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  return { privateKey, webhookPublicKey: publicKey.export({ type: 'spki', format: 'der' }).toString('base64') };
}
const { privateKey, webhookPublicKey } = generateSendGridKeys();

const buildError = (status, message, field = null) =>
  toJsonResponse(status, { errors: [{ message, field, help: null }] });

/** SendGrid's responses for each entry of the adapter's error table. */
export const SENDGRID_ERROR_RESPONSES = {
  invalidKeyOrNoCredits: [
    buildError(401, 'The provided authorization grant is invalid, expired, or revoked'),
    buildError(401, 'Maximum credits exceeded'),
  ],
  forbidden: [buildError(403, 'The from address does not match a verified Sender Identity.', 'from')],
  invalidSender: [buildError(400, 'The from email does not contain a valid address.', 'from.email')],
  rateLimit: [buildError(429, 'too many requests')],
  invalidRequest: [
    buildError(400, 'Does not contain a valid address.', 'personalizations.0.to.0.email'),
    { status: 413, body: '<html><title>413 Request Entity Too Large</title></html>' },
  ],
};

export function buildSendGridEvent(fields, { messageId, address = 'mei@example.com', at = new Date() }) {
  return {
    email: address,
    timestamp: Math.floor(at.getTime() / 1000),
    sg_event_id: Buffer.from(`${fields.event}-${messageId}-${at.getTime()}`).toString('base64url'),
    sg_message_id: `${messageId}.recvd-5f54b5d587-pczjm-1-67BADEEA-6.0`,
    ...fields,
  };
}

/** Signs a batch of events. The body ends in CR LF, which the signature covers. */
export function signSendGridEvents(events) {
  const body = `${JSON.stringify(events)}\r\n`;
  const timestamp = String(Math.floor(Date.now() / 1000));
  const signature = sign('sha256', Buffer.from(timestamp + body), privateKey).toString('base64');
  return {
    headers: {
      'content-type': 'application/json',
      'x-twilio-email-event-webhook-timestamp': timestamp,
      'x-twilio-email-event-webhook-signature': signature,
    },
    body,
  };
}

export const buildSendGridWebhook = (fields, receipt) => signSendGridEvents([buildSendGridEvent(fields, receipt)]);

function parseEmail({ body }) {
  const { personalizations, from, reply_to, subject, content, headers, attachments, tracking_settings } =
    JSON.parse(body);
  const listAddresses = (name) => personalizations[0][name]?.map(({ email }) => email);
  const getPart = (type) => content.find((part) => part.type === type)?.value;
  return {
    from: { address: from.email, name: from.name },
    to: listAddresses('to').join(),
    cc: listAddresses('cc'),
    bcc: listAddresses('bcc'),
    replyTo: reply_to?.email,
    subject,
    html: getPart('text/html'),
    text: getPart('text/plain'),
    headers,
    attachments: attachments?.map(({ filename, type, content: base64 }) => ({
      filename,
      contentType: type,
      content: Buffer.from(base64, 'base64'),
    })),
    trackOpens: tracking_settings?.open_tracking?.enable ?? true,
    trackClicks: tracking_settings?.click_tracking?.enable ?? true,
  };
}

function validateRequest({ headers }, { text, attachments }) {
  if (headers.authorization !== `Bearer ${apiKey}`) return SENDGRID_ERROR_RESPONSES.invalidKeyOrNoCredits[0];
  if (text === '')
    return buildError(400, 'The content value must be a string at least one character in length.', 'content.0.value');
  return attachments?.some(({ contentType }) => contentType.includes(';'))
    ? buildError(400, "The attachment type cannot contain ';', or CRLF characters.", 'attachments.0.type')
    : undefined;
}

export const startSendGridSimulator = () =>
  startEmailApiSimulator({
    config: { apiKey, webhookPublicKey },
    path: '/v3/mail/send',
    notFoundResponse: buildError(404, 'not found'),
    parseEmail,
    validateRequest,
    generateMessageId: () => randomBytes(16).toString('base64url'),
    buildSuccessResponse: ({ messageId }) => ({ status: 202, headers: { 'x-message-id': messageId }, body: '' }),
    errorResponses: {
      retryable: SENDGRID_ERROR_RESPONSES.rateLimit[0],
      permanent: SENDGRID_ERROR_RESPONSES.invalidRequest[0],
      'account-fault': SENDGRID_ERROR_RESPONSES.forbidden[0],
    },
    eventsByKind: {
      delivery: { event: 'delivered', response: '250 OK' },
      bounce: { event: 'bounce', type: 'blocked', status: '4.0.0', reason: 'unable to connect to the mail server' },
      'permanent-bounce': { event: 'bounce', type: 'bounce', status: '5.1.1', reason: MAILBOX_NOT_FOUND },
      'send-failure': { event: 'dropped', reason: 'Recipient List over Package Quota' },
      complaint: { event: 'spamreport' },
      open: { event: 'open', sg_machine_open: false },
      click: { event: 'click', url: 'https://example.com/' },
    },
    buildWebhook: buildSendGridWebhook,
  });
