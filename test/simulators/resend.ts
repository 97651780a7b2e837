import { createHmac, randomUUID } from 'node:crypto';
import { parseMailbox, startEmailApiSimulator, toJsonResponse } from './email-api.ts';

const apiKey = 're_simulator_key';
const signingKey = Buffer.from('resend webhook signing key 01234');

const buildError = (statusCode, name, message) => toJsonResponse(statusCode, { statusCode, name, message });

/** Resend's responses for each entry of the adapter's error table. */
export const RESEND_ERROR_RESPONSES = {
  keyInUse: [
    buildError(409, 'invalid_idempotent_request', 'Same idempotency key used with a different request payload.'),
    buildError(409, 'concurrent_idempotent_requests', 'The original request is still in progress.'),
  ],
  quotaExceeded: [
    buildError(429, 'daily_quota_exceeded', 'You have reached your daily email sending quota.'),
    buildError(429, 'monthly_quota_exceeded', 'You have reached your monthly email quota.'),
  ],
  rateLimit: [buildError(429, 'rate_limit_exceeded', 'Too many requests.')],
  invalidKey: [
    buildError(403, 'invalid_api_key', 'API key is invalid.'),
    buildError(401, 'missing_api_key', 'Missing API key in the authorization header.'),
  ],
  invalidSender: [buildError(422, 'invalid_from_address', 'Invalid `from` field.')],
  invalidAccountField: [
    buildError(400, 'validation_error', 'API key is invalid'),
    buildError(422, 'validation_error', 'Invalid `from` field.'),
  ],
  unverifiedDomain: [buildError(403, 'validation_error', 'The example.com domain is not verified.')],
  invalidRequest: [
    buildError(422, 'validation_error', 'Invalid `to` field.'),
    buildError(451, 'security_error', 'We may have found a security issue with the request.'),
  ],
};

/** `signedAt` is the time of this attempt to post the event, and `at` is the time of the event. */
export function buildResendWebhook(
  { type, ...details },
  { messageId, call, address = 'mei@example.com', at = new Date(), signedAt = new Date() },
) {
  const tags = call?.email.tags && Object.fromEntries(call.email.tags.map(({ name, value }) => [name, value]));
  const body = JSON.stringify({ type, created_at: at, data: { email_id: messageId, to: [address], tags, ...details } });
  const id = `msg_${at.getTime()}`;
  const timestamp = String(Math.floor(signedAt.getTime() / 1000));
  const signature = createHmac('sha256', signingKey).update(`${id}.${timestamp}.${body}`).digest('base64');
  return { headers: { 'svix-id': id, 'svix-timestamp': timestamp, 'svix-signature': `v1,${signature}` }, body };
}

function parseEmail({ body }) {
  const { from, to, reply_to, attachments, ...fields } = JSON.parse(body);
  return {
    ...fields,
    from: parseMailbox(from),
    to: to.join(),
    replyTo: reply_to,
    attachments: attachments?.map(({ filename, content_type, content }) => ({
      filename,
      contentType: content_type,
      content: Buffer.from(content, 'base64'),
    })),
  };
}

export function startResendSimulator() {
  const bodiesByKey = new Map();
  const getIdempotencyKey = ({ headers }) => headers['idempotency-key'];

  function validateRequest(request) {
    if (!request.headers['user-agent']) return { status: 403, body: 'error code: 1010' };
    if (request.headers.authorization !== `Bearer ${apiKey}`) return RESEND_ERROR_RESPONSES.invalidKey[0];
    const key = getIdempotencyKey(request);
    const isConflict = key && bodiesByKey.getOrInsert(key, request.body) !== request.body;
    return isConflict ? RESEND_ERROR_RESPONSES.keyInUse[0] : undefined;
  }

  return startEmailApiSimulator({
    config: { apiKey, webhookSecret: `whsec_${signingKey.toString('base64')}` },
    path: '/emails',
    notFoundResponse: buildError(404, 'not_found', 'The requested endpoint does not exist.'),
    parseEmail,
    validateRequest,
    getIdempotencyKey,
    generateMessageId: randomUUID,
    buildSuccessResponse: ({ messageId }) => toJsonResponse(200, { id: messageId }),
    errorResponses: {
      retryable: RESEND_ERROR_RESPONSES.rateLimit[0],
      permanent: RESEND_ERROR_RESPONSES.invalidRequest[1],
      'account-fault': RESEND_ERROR_RESPONSES.quotaExceeded[0],
    },
    eventsByKind: {
      delivery: { type: 'email.delivered' },
      bounce: { type: 'email.bounced', bounce: { type: 'Transient', subType: 'MailboxFull', message: 'Inbox full' } },
      'permanent-bounce': {
        type: 'email.bounced',
        bounce: { type: 'Permanent', subType: 'General', message: 'The email provider sent a hard bounce message.' },
      },
      'send-failure': { type: 'email.failed', failed: { reason: 'internal_error' } },
      complaint: { type: 'email.complained' },
      open: { type: 'email.opened' },
      click: { type: 'email.clicked', click: { link: 'https://example.com/' } },
    },
    buildWebhook: buildResendWebhook,
  });
}
