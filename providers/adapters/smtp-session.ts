import { once } from 'node:events';
import { createConnection } from 'node:net';
import { Readable } from 'node:stream';
import type SMTPConnection from 'nodemailer/lib/smtp-connection';
import type { SMTPError } from 'nodemailer/lib/smtp-connection';
import pTimeout from 'p-timeout';
import { createTimeoutError } from '../http/http-call.ts';
import { GATEWAY_TIMEOUT_MS, type GatewayContext } from '../provider.ts';

/** RFC 5321, 4.5.3.2.6. The server already has the message, so an earlier timeout would cause a duplicate. */
const DATA_REPLY_TIMEOUT_MS = 10 * 60_000;
/** Relays limit the number of messages per connection. */
const MAX_MESSAGES_PER_SESSION = 100;
/** Below the 5 minutes after which servers close an idle connection (RFC 5321, 4.5.3.2.7). */
const IDLE_TIMEOUT_MS = 4 * 60_000;

export interface SmtpServer {
  host: string;
  port: number;
  tls: 'starttls' | 'implicit' | 'none';
  ca?: string | undefined;
  username?: string | undefined;
  password?: string | undefined;
}

export interface SmtpTransactionFailure {
  error: SMTPError;
  /** True if the whole message was sent, so the server may have accepted it. */
  wasTransmitted: boolean;
}

interface SmtpEnvelope {
  from: string;
  /** The main recipient. If the server rejects it, the copies are not sent either, because a retry would repeat them. */
  to: string;
  copies: string[];
}

interface SmtpAcceptance {
  /** The replies for the copies that the server rejected. */
  copyErrors?: SMTPError[];
}

/** An authenticated connection, which carries one mail transaction at a time. */
export interface SmtpSession {
  sendMessage(envelope: SmtpEnvelope, mimeMessage: Buffer): Promise<SmtpAcceptance | SmtpTransactionFailure>;
  isOpen(): boolean;
  close(): void;
}

/** Runs one operation of `connection`. Rejects if the connection fails first, which does not always call the callback. */
function runOperation(
  connection: SMTPConnection,
  start: (callback: (error?: Error | null) => void) => void,
): Promise<void> {
  const { promise, resolve, reject } = Promise.withResolvers<void>();
  // Deferred, because a callback that follows the `end` event has the server's reply.
  const rejectAsReset = (): void =>
    void setImmediate(reject, Object.assign(new Error('The connection was closed'), { code: 'ECONNRESET' }));
  connection.once('error', reject).once('end', rejectAsReset);
  start((error) => (error ? reject(error) : resolve()));
  return promise.finally(() => connection.off('error', reject).off('end', rejectAsReset));
}

function withTimeout<Result>(operation: Promise<Result>, milliseconds: number): Promise<Result> {
  return pTimeout(operation, { milliseconds, fallback: () => Promise.reject(createTimeoutError()) });
}

async function connectAndAuthenticate(
  { host, port, tls, ca, username, password }: SmtpServer,
  { egress }: GatewayContext,
  signal: AbortSignal,
): Promise<SMTPConnection> {
  const { default: Connection } = await import('nodemailer/lib/smtp-connection');
  // The socket connects to the validated IP address, but the certificate is verified against the host name.
  const socket = createConnection({ host: await egress.resolve(host), port, signal });
  // After a TLS upgrade, nothing else listens on this socket.
  socket.on('error', () => {});
  await once(socket, 'connect');
  const connection = new Connection({
    connection: socket,
    host,
    port,
    secure: tls === 'implicit',
    requireTLS: tls === 'starttls',
    ignoreTLS: tls === 'none',
    tls: { ca, rejectUnauthorized: true },
    socketTimeout: DATA_REPLY_TIMEOUT_MS + GATEWAY_TIMEOUT_MS,
    socketCloseTimeout: 0,
  });
  // An error on an idle connection only closes it.
  connection.on('error', () => {});
  signal.addEventListener('abort', () => connection.close());
  await runOperation(connection, (callback) => connection.connect(callback));
  if (username && connection.allowsAuth)
    await runOperation(connection, (callback) => connection.login({ user: username, pass: password }, callback));
  return connection;
}

/** Rejects with the server's reply or a network error. The whole handshake has one gateway timeout. */
export async function openSmtpSession(server: SmtpServer, context: GatewayContext): Promise<SmtpSession> {
  const { timeoutMs = GATEWAY_TIMEOUT_MS, dataReplyTimeoutMs = DATA_REPLY_TIMEOUT_MS } = context;
  const handshake = new AbortController();
  const connection = await withTimeout(connectAndAuthenticate(server, context, handshake.signal), timeoutMs).catch(
    (error: unknown) => {
      handshake.abort();
      throw error;
    },
  );
  let messageCount = 0;
  let isSending = false;
  const idleTimer = setTimeout(() => isSending || connection.close(), IDLE_TIMEOUT_MS).unref();
  connection.once('end', () => clearTimeout(idleTimer));

  async function resetOrClose({ response }: SMTPError): Promise<void> {
    if (!response) return connection.close();
    const reset = runOperation(connection, (callback) => connection.reset(callback));
    await withTimeout(reset, timeoutMs).catch(() => connection.close());
  }

  return {
    async sendMessage({ from, to, copies }, mimeMessage) {
      isSending = true;
      // nodemailer adds the RCPT TO errors to this object, and reads the stream once any recipient is accepted.
      const envelope: SMTPConnection.Envelope & { rejectedErrors?: SMTPError[] } = { from, to: [to, ...copies] };
      const findRecipientError = (): SMTPError | undefined =>
        envelope.rejectedErrors?.find(({ recipient }) => recipient === to);
      const stream = new Readable({
        read() {
          // After DATA, only closing the connection aborts the transaction.
          if (findRecipientError()) return connection.close();
          this.push(mimeMessage);
          this.push(null);
        },
      });
      const transmission = new Promise((resolve) => stream.once('end', resolve));
      const reply = runOperation(connection, (callback) => connection.send(envelope, stream, callback));
      try {
        await withTimeout(Promise.race([transmission, reply]), timeoutMs);
        await withTimeout(reply, dataReplyTimeoutMs);
        return { copyErrors: envelope.rejectedErrors?.length ? envelope.rejectedErrors : undefined };
      } catch (error) {
        await resetOrClose(error as SMTPError);
        // With pipelining, a rejected sender causes an error for each recipient too.
        const recipientError = (error as SMTPError).command === 'MAIL FROM' ? undefined : findRecipientError();
        return { error: recipientError ?? (error as SMTPError), wasTransmitted: stream.readableDidRead };
      } finally {
        isSending = false;
        idleTimer.refresh();
        messageCount += 1;
        if (messageCount >= MAX_MESSAGES_PER_SESSION) connection.close();
      }
    },
    isOpen: () => !connection.destroyed,
    close: () => connection.close(),
  };
}
