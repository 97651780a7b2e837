import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import PostalMime from 'postal-mime';
import { SMTPServer } from 'smtp-server';
import type { SMTP_ERRORS } from '../../providers/adapters/smtp-errors.ts';
import { createSimulation } from '../../simulators/simulation.ts';
import { createCertificate } from './certificate.ts';
import { formatUnverifiedIdentities } from './ses-messages.ts';

const username = 'tidings';
const password = 'smtp-password';
const certificate = await createCertificate();

type SmtpCommand = 'CONNECT' | 'AUTH' | 'MAIL FROM' | 'RCPT TO' | 'DATA';

/** Replies of real servers for each rule of the error table, to a message from bank@example.com to mei@example.com. */
export const SMTP_ERROR_REPLIES = {
  dailyQuota: [
    ['DATA', '550 5.4.5 Daily user sending limit exceeded.'],
    ['RCPT TO', '550 5.4.5 Daily sending quota exceeded'],
    ['DATA', '550 5.7.1 Daily SMTP relay limit exceeded for customer.'],
    ['DATA', '454 Throttling failure: Daily message quota exceeded'],
  ],
  submissionQuota: [
    ['DATA', '554 5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException'],
    ['DATA', '554 5.2.2 mailbox full; STOREDRV.Submission.Exception:SubmissionQuotaExceededException'],
  ],
  creditsExhausted: [['AUTH', '451 Authentication failed: Maximum credits exceeded']],
  sendingLimit: [['DATA', '550 5.4.5 SMTP relay limit exceeded']],
  sendingSuspended: [
    ['DATA', '554 5.2.0 STOREDRV.Submission.Exception:OutboundSpamException; WASCL UserAction verdict is not None'],
    ['DATA', '550 5.4.6 Unusual sending activity detected. Please try after sometime.'],
    ['RCPT TO', '550 5.7.0 Mail Sending denied.'],
  ],
  sendAsDenied: [
    ['DATA', '554 5.2.0 STOREDRV.Submission.Exception:SendAsDeniedException.MapiExceptionSendAsDenied; Failed'],
    ['DATA', '550 5.7.60 SMTP; Client does not have permissions to send as this sender'],
    ['DATA', '554 Access denied: User `arn:aws:iam::1:user/a` is not authorized to perform `ses:SendRawEmail`'],
  ],
  unverifiedRecipient: [['DATA', `554 Message rejected: ${formatUnverifiedIdentities('mei@example.com')}`]],
  unverifiedSender: [
    ['DATA', '550 The from address does not match a verified Sender Identity.'],
    ['DATA', `554 Message rejected: ${formatUnverifiedIdentities('bank@example.com, mei@example.com')}`],
  ],
  relayDenied: [
    ['RCPT TO', '454 4.7.1 <mei@example.com>: Relay access denied'],
    ['RCPT TO', '550 5.7.0 Mail relay denied'],
    ['RCPT TO', '550 5.7.1 Invalid credentials for relay'],
  ],
  messageTooLarge: [
    ['MAIL FROM', '552 5.3.4 Message size exceeds fixed limit'],
    ['DATA', "552 5.2.3 Your message exceeded Google's message size limits."],
  ],
  mailboxFull: [
    ['RCPT TO', '552 5.2.2 The email account that you tried to reach is over quota.'],
    ['RCPT TO', '452 4.2.2 The email account that you tried to reach is over quota.'],
  ],
  recipientRateLimit: [['RCPT TO', '550 5.2.1 The user you are trying to contact is receiving mail at a rate that']],
  relayRateLimit: [
    ['RCPT TO', '450 4.2.1 Peak SMTP relay limit exceeded for customer.'],
    ['DATA', '454 Throttling failure: Maximum sending rate exceeded'],
  ],
  serverUnavailable: [['CONNECT', '421 Too many concurrent SMTP connections']],
  recipientDeferred: [['RCPT TO', '450 4.2.0 <mei@example.com>: Recipient address rejected: Greylisted']],
  transientFailure: [['DATA', '451 4.3.0 Mail server temporarily rejected message.']],
  sessionRejected: [
    ['CONNECT', '554 No SMTP service here'],
    ['MAIL FROM', '550 5.1.1 No such user'],
  ],
  authenticationRequired: [['RCPT TO', '530 5.5.1 Authentication Required.']],
  senderRejected: [['RCPT TO', '550 5.1.1 <bank@example.com>: Sender address rejected: User unknown']],
  senderBlocked: [
    ['RCPT TO', '550 5.1.8 Access denied, bad outbound sender'],
    ['DATA', '550 5.7.26 This mail has been blocked because the sender is unauthenticated.'],
    ['DATA', '550 5.7.705 Access denied, tenant has exceeded threshold'],
  ],
  unknownRecipient: [
    ['RCPT TO', '550 5.1.1 The email account that you tried to reach does not exist.'],
    ['RCPT TO', '556 5.1.10 <mei@example.com>: Recipient address rejected: Domain does not accept mail (nullMX)'],
  ],
  mailboxDisabled: [['RCPT TO', '550 5.2.1 The email account that you tried to reach is disabled.']],
  malformedContent: [['DATA', '554 5.6.0 Mail message is malformed. Not accepted.']],
  blockedContent: [
    ['DATA', '552 5.7.0 This message was blocked because its content presents a potential security issue.'],
  ],
  policyRejection: [['RCPT TO', '550 5.7.1 <mei@example.com>: Recipient address rejected: Access denied']],
  unlistedRejection: [
    ['RCPT TO', '550 No such user'],
    ['RCPT TO', '550 Blocked, see 5.1.1'],
  ],
} satisfies Record<keyof typeof SMTP_ERRORS, [SmtpCommand, string][]>;

const ERROR_REPLIES = {
  retryable: SMTP_ERROR_REPLIES.transientFailure[0][1],
  permanent: SMTP_ERROR_REPLIES.malformedContent[0][1],
  'dead-address': SMTP_ERROR_REPLIES.unknownRecipient[0][1],
  'account-fault': SMTP_ERROR_REPLIES.dailyQuota[0][1],
};

const toSmtpError = (reply) =>
  reply && Object.assign(new Error(reply.slice(4)), { responseCode: Number(reply.slice(0, 3)) });

/**
 * Starts a real SMTP server. A behavior applies after DATA has been read, and any `status` maps to a 451 reply.
 * `rejectCommand` sets the reply to any command, and `rejectRecipient` the RCPT TO reply for one address.
 * `serverOptions` are passed to smtp-server.
 */
export async function startSmtpSimulator(serverOptions = {}) {
  const simulation = createSimulation(() => undefined);
  const replyByCommand = {};
  const replyByRecipient = {};
  const sessions = [];

  function destroyConnection(session) {
    [...server.connections].find((connection) => connection.id === session.id)?._socket.destroy();
  }

  async function onData(stream, session, callback) {
    const body = await text(stream).catch(() => undefined);
    // The client disconnected during DATA.
    if (body === undefined) return;
    const { subject, html, messageId } = await PostalMime.parse(body);
    const recipients = session.envelope.rcptTo.map(({ address }) => address);
    const [address] = recipients;
    const submission = { channel: 'EMAIL', address, subject, content: html.trimEnd(), messageId };
    const { call, behavior } = simulation.recordCall(submission, { headers: {}, body, recipients });
    const errorReply = replyByCommand.DATA ?? ERROR_REPLIES[behavior.status ? 'retryable' : behavior.rejectAs];
    if (!errorReply && behavior.drop !== 'before-accepting') simulation.acceptCall(call);
    simulation.startBehavior(call, behavior, () =>
      behavior.drop ? destroyConnection(session) : callback(toSmtpError(errorReply)),
    );
  }

  const server = new SMTPServer({
    ...certificate,
    hideENHANCEDSTATUSCODES: true,
    disableReverseLookup: true,
    closeTimeout: 1,
    onConnect(session, callback) {
      sessions.push(session);
      callback(toSmtpError(replyByCommand.CONNECT));
    },
    onAuth(auth, _session, callback) {
      if (replyByCommand.AUTH) callback(toSmtpError(replyByCommand.AUTH));
      else if (auth.username === username && auth.password === password) callback(null, { user: username });
      else callback(toSmtpError(`535 5.7.8 Wrong password ${auth.password}`));
    },
    onMailFrom: (_address, _session, callback) => callback(toSmtpError(replyByCommand['MAIL FROM'])),
    onRcptTo: ({ address }, _session, callback) =>
      callback(toSmtpError(replyByRecipient[address] ?? replyByCommand['RCPT TO'])),
    onData,
    ...serverOptions,
  });
  // Tests deliberately disconnect clients and reject the certificate, so these errors are expected.
  server.on('error', () => {});
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.server.address();

  return {
    ...simulation.controls,
    url: `smtp://127.0.0.1:${port}`,
    config: { host: 'localhost', port, ca: certificate.cert, username, password, fromAddress: 'bank@example.com' },
    sessions,
    rejectCommand(command: SmtpCommand, reply?: string) {
      replyByCommand[command] = reply;
    },
    rejectRecipient(address: string, reply?: string) {
      replyByRecipient[address] = reply;
    },
    async close() {
      await Promise.all([simulation.controls.close(), new Promise((resolve) => server.close(resolve))]);
    },
  };
}
