import { createSign, randomUUID } from 'node:crypto';
import { Sha256 } from '@aws-crypto/sha256-js';
import { SignatureV4 } from '@smithy/signature-v4';
import PostalMime from 'postal-mime';
import type { SES_ERRORS } from '../../providers/adapters/ses-errors.ts';
import { startHttpSimulator } from '../../simulators/http-simulator.ts';
import { createCertificate } from './certificate.ts';
import { formatUnverifiedIdentities } from './ses-messages.ts';

const region = 'ap-northeast-1';
const credentials = { accessKeyId: 'TESTACCESSKEYID', secretAccessKey: 'ses/secret+access-key' };
const topicArn = `arn:aws:sns:${region}:123456789012:receipts`;
const CERTIFICATE_PATH = '/SimpleNotificationService-0123abcd.pem';
export const snsCertificate = await createCertificate();

export const buildSesError = (status, name, message) => ({
  status,
  headers: { 'x-amzn-errortype': name },
  body: JSON.stringify({ message }),
});

/** SES's responses for each rule of the error table, to a message from bank@example.com to mei@example.com. */
export const SES_ERROR_RESPONSES = {
  dailyQuota: [
    buildSesError(429, 'TooManyRequestsException', 'Daily message quota exceeded.'),
    buildSesError(400, 'ThrottlingException', 'Daily message quota exceeded.'),
  ],
  sendingRate: [
    buildSesError(429, 'TooManyRequestsException', 'Maximum sending rate exceeded.'),
    buildSesError(400, 'ThrottlingException', 'Maximum sending rate exceeded.'),
  ],
  sendingSuspended: [
    buildSesError(400, 'SendingPausedException:http://internal.example/', 'Sending is paused.'),
    buildSesError(400, 'com.amazonaws.sesv2#AccountSuspendedException', 'Sending is restricted.'),
  ],
  resourceLimit: [buildSesError(400, 'LimitExceededException', 'Too many instances of the resource type.')],
  unverifiedMailFromDomain: [
    buildSesError(400, 'MailFromDomainNotVerifiedException', 'Mail FROM domain is not verified'),
  ],
  unverifiedRecipient: [buildSesError(400, 'MessageRejected', formatUnverifiedIdentities('mei@example.com'))],
  unverifiedSender: [
    buildSesError(400, 'MessageRejected', formatUnverifiedIdentities('bank@example.com')),
    buildSesError(400, 'MessageRejected', formatUnverifiedIdentities('mei@example.com, bank@example.com')),
  ],
  accountPaused: [buildSesError(400, 'MessageRejected', 'Account is paused')],
  missingConfigurationSet: [buildSesError(400, 'BadRequestException', 'Configuration set <receipts> does not exist.')],
  invalidCredentials: [buildSesError(400, 'IncompleteSignature', 'The request signature is incomplete.')],
  rejectedContent: [buildSesError(400, 'MessageRejected', 'Message contains a virus.')],
  invalidRequest: [buildSesError(400, 'BadRequestException', 'Local address contains illegal character')],
} satisfies Record<keyof typeof SES_ERRORS, object[]>;

const ERROR_RESPONSES = {
  retryable: SES_ERROR_RESPONSES.sendingRate[0],
  permanent: SES_ERROR_RESPONSES.rejectedContent[0],
  'account-fault': SES_ERROR_RESPONSES.dailyQuota[0],
};

/** How SES reports an out-of-office reply. */
export const AUTO_REPLY_EVENT = {
  notificationType: 'Bounce',
  bounce: {
    bounceType: 'Transient',
    bounceSubType: 'General',
    bouncedRecipients: [{ emailAddress: 'mei@example.com' }],
  },
};

const buildBounceEvent = (bounceType, bounceSubType, diagnosticCode) => ({
  eventType: 'Bounce',
  bounce: { bounceType, bounceSubType, bouncedRecipients: [{ diagnosticCode }] },
});
const EVENTS = {
  delivery: { notificationType: 'Delivery' },
  bounce: buildBounceEvent('Transient', 'MailboxFull', 'smtp; 452 4.2.2 full'),
  'permanent-bounce': buildBounceEvent('Permanent', 'General', 'smtp; 550 5.1.1 unknown'),
  complaint: { notificationType: 'Complaint', complaint: { complaintFeedbackType: 'abuse' } },
  open: { eventType: 'Open' },
  click: { eventType: 'Click' },
};

/** Builds a signed SNS webhook request. `fields` override the defaults before signing. */
export function buildSnsWebhook(fields) {
  const defaults = {
    Type: 'Notification',
    MessageId: randomUUID(),
    TopicArn: topicArn,
    Timestamp: new Date().toISOString(),
  };
  const {
    SignatureVersion = '2',
    SigningCertURL = `https://sns.${region}.amazonaws.com${CERTIFICATE_PATH}`,
    ...signedFields
  } = { ...defaults, ...fields };
  const signer = createSign(SignatureVersion === '1' ? 'RSA-SHA1' : 'RSA-SHA256');
  for (const name of Object.keys(signedFields).sort()) signer.update(`${name}\n${signedFields[name]}\n`);
  const Signature = signer.sign(snsCertificate.key, 'base64');
  return {
    headers: { 'content-type': 'text/plain; charset=UTF-8' },
    body: JSON.stringify({ ...signedFields, SignatureVersion, SigningCertURL, Signature }),
  };
}

/** Recomputes the signature with AWS's signer and compares it with the `authorization` header. */
async function hasValidSignature({ method, url, headers, body }) {
  const headerNames = /SignedHeaders=([^,]+)/.exec(headers.authorization)?.[1].split(';') ?? [];
  const signer = new SignatureV4({ service: 'ses', region, credentials, sha256: Sha256, applyChecksum: false });
  const signingDate = new Date(headers['x-amz-date'].replace(/(....)(..)(..T..)(..)(..)/, '$1-$2-$3:$4:$5'));
  const request = { method, protocol: url.protocol, hostname: url.hostname, path: url.pathname, body };
  const signedHeaders = Object.fromEntries(headerNames.map((name) => [name, headers[name]]));
  const expected = await signer.sign({ ...request, headers: signedHeaders }, { signingDate });
  return headerNames.includes('host') && expected.headers.authorization === headers.authorization;
}

/** Simulates SES's send endpoint and SNS's certificate and subscription confirmation endpoints. */
export async function startSesSimulator() {
  const snsRequests = [];

  function handleSnsRequest(url) {
    snsRequests.push(url);
    if (url.pathname === CERTIFICATE_PATH) return { status: 200, body: snsCertificate.cert };
    const isConfirmation = url.searchParams.get('Action') === 'ConfirmSubscription';
    return isConfirmation ? { status: 200, body: '<ConfirmSubscriptionResponse/>' } : { status: 404, body: '' };
  }

  const simulator = await startHttpSimulator({
    async parseRequest(request) {
      if (request.url.pathname !== '/v2/email/outbound-emails') return handleSnsRequest(request.url);
      const { Destination, Content } = JSON.parse(request.body);
      const { subject, html } = Content.Raw
        ? await PostalMime.parse(Buffer.from(Content.Raw.Data, 'base64'))
        : { subject: Content.Simple.Subject.Data, html: Content.Simple.Body.Html.Data };
      const [address] = Destination.ToAddresses;
      return {
        submission: {
          channel: 'EMAIL',
          address,
          subject,
          content: html,
          messageId: randomUUID(),
        },
        rejection: (await hasValidSignature(request))
          ? undefined
          : buildSesError(403, 'InvalidSignatureException', 'No match.'),
      };
    },
    buildSuccessResponse: ({ messageId }) => ({ status: 200, body: { MessageId: messageId } }),
    buildErrorResponse: (_call, { rejectAs }) => ERROR_RESPONSES[rejectAs],
    buildReceipt: ({ messageId, kind, at }) =>
      buildSnsWebhook({
        MessageId: `${messageId}-${kind}-${at.getTime()}`,
        Message: JSON.stringify({ ...EVENTS[kind], mail: { messageId } }),
      }),
  });
  const { url } = simulator;
  return {
    ...simulator,
    config: { region, ...credentials, fromAddress: 'bank@example.com', topicArn, baseUrl: url, snsBaseUrl: url },
    snsRequests,
  };
}
