import { randomUUID } from 'node:crypto';
import { MAILBOX_NOT_FOUND, parseMailbox, startEmailApiSimulator, toJsonResponse } from './email-api.ts';

const apiKey = 'postmark-server-token';
const webhookSecret = 'postmark-webhook-password-0123456789';

const buildError = (status, ErrorCode, Message) => toJsonResponse(status, { ErrorCode, Message });
const INACTIVE_NOTE = 'Inactive recipients are ones that have generated a hard bounce or a spam complaint.';
const buildInactiveError = (address) =>
  buildError(
    422,
    406,
    `You tried to send to recipient(s) that have been marked as inactive. Found inactive addresses: ${address}. ${INACTIVE_NOTE}`,
  );

/** The response when some recipients are inactive, and the others receive the message. */
export const buildPostmarkPartialAcceptance = (...addresses) =>
  toJsonResponse(200, {
    MessageID: 'message-1',
    ErrorCode: 0,
    Message: `Message OK, but will not deliver to these inactive addresses: ${addresses.join(', ')}. ${INACTIVE_NOTE}`,
  });

/** Postmark's responses for each entry of the adapter's error table. */
export const POSTMARK_ERROR_RESPONSES = {
  inactiveRecipient: [buildInactiveError('mei@example.com')],
  invalidToken: [buildError(401, 10, 'Request does not contain a valid Server token.')],
  invalidServer: [buildError(422, 422, 'Invalid Server or Account.')],
  unauthorizedIpAddress: [buildError(422, 1480, 'You are not authorized to send emails from your current IP address')],
  invalidSender: [buildError(422, 300, "Invalid 'From' address: 'notice@example.com'.")],
  unconfirmedSender: [
    buildError(422, 400, 'Sender Signature not found'),
    buildError(422, 401, 'Sender signature not confirmed'),
  ],
  noCredits: [buildError(422, 405, 'Not allowed to send')],
  accountNotApproved: [buildError(422, 412, 'Account is Pending'), buildError(422, 413, 'Account May Not Send')],
  invalidMessageStream: [buildError(422, 1235, "The 'MessageStream' provided does not exist on this server.")],
  maintenance: [buildError(503, 100, 'Maintenance')],
  rateLimit: [buildError(429, 429, 'Rate Limit Exceeded')],
  invalidRequest: [
    buildError(422, 300, "Invalid 'To' address: 'mei@example.com'."),
    buildError(422, 411, 'Forbidden attachment type'),
    buildInactiveError('other@example.com'),
  ],
};

const TIME_FIELDS = { Delivery: 'DeliveredAt', Bounce: 'BouncedAt', SpamComplaint: 'BouncedAt' };

export function buildPostmarkWebhook(fields, { messageId, address = 'mei@example.com', at = new Date() }) {
  const timeField = TIME_FIELDS[fields.RecordType] ?? 'ReceivedAt';
  const addressField = timeField === 'BouncedAt' ? 'Email' : 'Recipient';
  return {
    headers: { 'content-type': 'application/json', authorization: `Basic ${btoa(`postmark:${webhookSecret}`)}` },
    body: JSON.stringify({ MessageID: messageId, [addressField]: address, [timeField]: at, ...fields }),
  };
}

function parseEmail({ body }) {
  const message = JSON.parse(body);
  return {
    from: parseMailbox(message.From),
    to: message.To,
    cc: message.Cc?.split(','),
    bcc: message.Bcc?.split(','),
    replyTo: message.ReplyTo,
    subject: message.Subject,
    html: message.HtmlBody,
    text: message.TextBody,
    headers: message.Headers && Object.fromEntries(message.Headers.map(({ Name, Value }) => [Name, Value])),
    attachments: message.Attachments?.map(({ Name, ContentType, Content }) => ({
      filename: Name,
      contentType: ContentType,
      content: Buffer.from(Content, 'base64'),
    })),
    trackOpens: message.TrackOpens ?? true,
    trackClicks: message.TrackLinks !== 'None',
  };
}

function validateRequest({ headers, body }) {
  if (headers['x-postmark-server-token'] !== apiKey) return POSTMARK_ERROR_RESPONSES.invalidToken[0];
  if (headers.accept !== 'application/json') return buildError(422, 409, 'JSON required');
  return JSON.parse(body).MessageStream === 'outbound' ? undefined : POSTMARK_ERROR_RESPONSES.invalidMessageStream[0];
}

export const startPostmarkSimulator = () =>
  startEmailApiSimulator({
    config: { apiKey, webhookSecret },
    path: '/email',
    notFoundResponse: { status: 404, body: '' },
    parseEmail,
    validateRequest,
    generateMessageId: randomUUID,
    buildSuccessResponse: ({ address, messageId }) =>
      toJsonResponse(200, { To: address, SubmittedAt: new Date(), MessageID: messageId, ErrorCode: 0, Message: 'OK' }),
    errorResponses: {
      retryable: POSTMARK_ERROR_RESPONSES.rateLimit[0],
      permanent: POSTMARK_ERROR_RESPONSES.invalidRequest[1],
      'dead-address': POSTMARK_ERROR_RESPONSES.inactiveRecipient[0],
      'account-fault': POSTMARK_ERROR_RESPONSES.noCredits[0],
    },
    eventsByKind: {
      delivery: { RecordType: 'Delivery', Details: 'smtp;250 2.0.0 OK' },
      bounce: { RecordType: 'Bounce', Type: 'SoftBounce', TypeCode: 4096, Details: 'smtp;552 5.2.2 Mailbox full' },
      'permanent-bounce': { RecordType: 'Bounce', Type: 'HardBounce', TypeCode: 1, Details: MAILBOX_NOT_FOUND },
      complaint: { RecordType: 'SpamComplaint', Type: 'SpamComplaint' },
      open: { RecordType: 'Open', FirstOpen: true },
      click: { RecordType: 'Click', OriginalLink: 'https://example.com/' },
    },
    buildWebhook: buildPostmarkWebhook,
  });
