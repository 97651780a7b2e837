import { X509Certificate } from 'node:crypto';
import type { SMTPError } from 'nodemailer/lib/smtp-connection';
import { z } from 'zod';
import { EMAIL_FIELDS } from '../../domain/providers/capabilities.ts';
import type { CopyRejection, SendFailure, SendResult } from '../../domain/providers/gateway.ts';
import { createParsableStringSchema, emailAddressSchema, fromNameSchema } from '../config-fields.ts';
import { toHttpFailure } from '../http/http-call.ts';
import { validateSubject } from '../limits.ts';
import { buildMimeMessage } from '../mime-message.ts';
import {
  GATEWAY_TIMEOUT_MS,
  type Gateway,
  type GatewayConnection,
  type GatewayConnectionPool,
  type GatewayContext,
  type ProviderType,
  type SendRequest,
} from '../provider.ts';
import { sanitizeErrorText } from '../response-text.ts';
import { classifySmtpReply } from './smtp-errors.ts';
import { createSmtpPool, type SessionReservation } from './smtp-pool.ts';
import { openSmtpSession, type SmtpSession, type SmtpTransactionFailure } from './smtp-session.ts';

const credentialSchema = z.string().regex(/^\P{Cc}{1,1000}$/u, 'must be one line of text');

const configSchema = z
  .strictObject({
    host: z
      .union([z.hostname(), z.ipv6()], 'must be a host name or an IP address')
      .describe('The host name or IP address of the server'),
    port: z.int().min(1).max(65_535).default(587).describe('The TCP port of the server'),
    tls: z
      .enum(['starttls', 'implicit', 'none'])
      .optional()
      .describe(
        'Default: `implicit` on port 465, otherwise `starttls`, which requires the upgrade. `none` is rejected with a password',
      ),
    ca: createParsableStringSchema((pem) => Boolean(new X509Certificate(pem)), 'must be a certificate in PEM')
      .optional()
      .describe("A CA certificate in PEM, which replaces Node's root certificates. Verification cannot be disabled"),
    username: credentialSchema.optional().describe('Set both `username` and `password`, or neither'),
    password: credentialSchema.optional().describe('Secret. Set both `username` and `password`, or neither'),
    fromAddress: emailAddressSchema.describe('The sender address'),
    fromName: fromNameSchema,
    maxConnections: z.int().min(1).max(100).default(5).describe('The size of the connection pool, per process'),
  })
  .refine(({ username, password }) => !username === !password, {
    path: ['password'],
    error: 'must be set if and only if username is set',
  })
  .refine(({ tls, password }) => tls !== 'none' || !password, {
    path: ['tls'],
    error: 'cannot be "none" with a password, which would be sent unencrypted',
  })
  .meta({
    description: 'An SMTP server. It sends no receipts.',
    examples: [
      {
        host: 'smtp.example.com',
        port: 587,
        username: 'tidings',
        password: 'your-password',
        fromAddress: 'notice@example.com',
        fromName: 'Example Bank',
      },
    ],
  });
type Config = z.infer<typeof configSchema>;

function toSendFailure(config: Config, to: string, { error, wasTransmitted }: SmtpTransactionFailure): SendFailure {
  const { response, command, originalCode } = error;
  if (response && /^[45]\d\d/.test(response)) {
    const classification = classifySmtpReply(response, command, { from: config.fromAddress, to });
    return { ...classification, reason: sanitizeErrorText(response, [config.password]) };
  }
  return toHttpFailure(originalCode ? { code: originalCode } : error, wasTransmitted);
}

function toCopyRejection(config: Config, error: SMTPError): CopyRejection {
  const address = error.recipient ?? '';
  const { outcome, reason } = toSendFailure(config, address, { error, wasTransmitted: false });
  return { address, reason, isDeadAddress: outcome === 'dead-address' };
}

async function sendMessage(
  config: Config,
  session: SmtpSession | SMTPError,
  message: SendRequest,
): Promise<SendResult> {
  const { address, idempotencyKey, cc = [], bcc = [] } = message;
  if (session instanceof Error) return toSendFailure(config, address, { error: session, wasTransmitted: false });
  const copies = [...cc, ...bcc];
  const envelope = { from: config.fromAddress, to: address, copies };
  const result = await session.sendMessage(envelope, await buildMimeMessage(config, message));
  if ('error' in result) {
    const failure = toSendFailure(config, address, result);
    return copies.length > 0 ? { ...failure, address: result.error.recipient } : failure;
  }
  const rejectedCopies = result.copyErrors?.map((error) => toCopyRejection(config, error));
  return { outcome: 'accepted', requestId: idempotencyKey, rejectedCopies };
}

function connect(config: Config, context: GatewayContext): Gateway {
  const tls = config.tls ?? (config.port === 465 ? 'implicit' : 'starttls');
  const pool = createSmtpPool(config.maxConnections, () => openSmtpSession({ ...config, tls }, context));
  const toConnection = (reservation: SessionReservation | undefined): GatewayConnection | undefined =>
    reservation && {
      send: (message) => sendMessage(config, reservation.session, message).finally(reservation.release),
      release: reservation.release,
    };
  const connections: GatewayConnectionPool = {
    reserveIdle: () => toConnection(pool.reserveIdle()),
    reserve: async (options) => toConnection(await pool.reserve(options)),
  };

  return {
    connections,
    async send(message) {
      const connection = await connections.reserve({ isCritical: false, timeoutMs: GATEWAY_TIMEOUT_MS });
      const reason = `No connection is available (maxConnections is ${config.maxConnections})`;
      return connection?.send(message) ?? { outcome: 'retryable', reason };
    },
    close: pool.close,
  };
}

export const smtp: ProviderType<Config> = {
  channels: ['EMAIL'],
  config: configSchema,
  secrets: ['password'],
  getCapabilities: () => ({ receipts: 'none', idempotent: false, fields: EMAIL_FIELDS }),
  validateContent: (_config, _channel, message) => validateSubject(message),
  connect,
};
