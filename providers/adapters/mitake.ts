import querystring from 'node:querystring';
import { z } from 'zod';
import { countSegments } from '../../domain/channels/sms-segments.ts';
import type { SendResult } from '../../domain/providers/gateway.ts';
import { limitConcurrentCalls } from '../call-limit.ts';
import { baseUrlSchema, headerValueSchema, urlSecretSchema } from '../config-fields.ts';
import { classifyGatewayError } from '../error-table.ts';
import { callHttp, type HttpResponse } from '../http/http-call.ts';
import { FORM_HEADERS, isSuccess, sendOverHttp, toSendFailure } from '../http/http-send.ts';
import { computeTtlSeconds, validateSize, validateText } from '../limits.ts';
import type { Gateway, GatewayContext, ProviderType, ReceiptQueryResult, SendRequest } from '../provider.ts';
import { describeMitakeStatus, MITAKE_ERRORS } from './mitake-errors.ts';
import { parseMitakeCallback, parseMitakeMessageId, parseMitakeQueryResponse } from './mitake-receipts.ts';

/** Carriers report no status for a message with a longer validity. */
const MAX_VALIDITY_SECONDS = 24 * 60 * 60;
const TAIPEI_OFFSET_MS = 8 * 60 * 60 * 1000;
/** Mitake's notation for a line break. */
const LINE_BREAK = '\x06';

const configSchema = z
  .strictObject({
    username: headerValueSchema.describe('The account name'),
    password: headerValueSchema.describe('Secret. The password of the account'),
    webhookSecret: urlSecretSchema
      .optional()
      .describe('Secret. A random string that authenticates callbacks. Without it, there are no receipts'),
    maxSegments: z
      .int()
      .min(1)
      .max(10)
      .default(1)
      .describe('The longest message, in segments. Raise it only if Mitake has enabled long messages for the account'),
    maxConnections: z
      .int()
      .min(1)
      .max(100)
      .default(5)
      .describe('Concurrent sends per process. Mitake allows an account 15 connections in total'),
    baseUrl: baseUrlSchema
      .default('https://smsapi.mitake.com.tw/api/mtk')
      .describe('The URL before `/SmSend`. A B2C account uses `https://smsb2c.mitake.com.tw/b2c/mtk`'),
  })
  .meta({
    description: 'SMS through Mitake (三竹簡訊).',
    examples: [{ username: '12345678', password: 'your-password', webhookSecret: 'replace-with-32-random-characters' }],
  });
type Config = z.infer<typeof configSchema>;

/** Returns YYYYMMDDHHMMSS in Taiwan's time zone. */
function formatValidity(expiresAt: Date): string {
  const validUntil = Date.now() + computeTtlSeconds(expiresAt, MAX_VALIDITY_SECONDS) * 1000;
  return new Date(validUntil + TAIPEI_OFFSET_MS).toISOString().replace(/\D/g, '').slice(0, 14);
}

/** `URLSearchParams` is not used, because Mitake asks that a space is not encoded as `+`. */
function buildRequestBody(config: Config, webhookUrl: string, message: SendRequest): string {
  return querystring.stringify({
    username: config.username,
    password: config.password,
    dstaddr: message.address.replace(/^\+886/, '0'),
    smbody: message.body.toWellFormed().replace(/\r\n?|\n/g, LINE_BREAK),
    vldtime: formatValidity(message.expiresAt),
    clientid: message.idempotencyKey,
    ...(config.webhookSecret && { response: `${webhookUrl}/${config.webhookSecret}` }),
  });
}

/** The response has one `name=value` on each line. For a repeated `clientid`, it is the original response. */
function parseSendResponse(response: HttpResponse): SendResult {
  const code = /^statuscode=(\S)[^\S\n]*$/m.exec(response.text)?.[1];
  if (!code) return toSendFailure(response);
  const messageId = parseMitakeMessageId(/^msgid=(\S+)/m.exec(response.text)?.[1]);
  if (isSuccess(response) && /[0-4]/.test(code)) {
    return messageId ? { outcome: 'accepted', messageId } : toSendFailure(response, 'the response has no msgid');
  }
  return toSendFailure(response, describeMitakeStatus(code), classifyGatewayError(MITAKE_ERRORS, { code }));
}

async function queryStatus(config: Config, context: GatewayContext, msgid: string): Promise<ReceiptQueryResult> {
  const response = await callHttp(context.egress, {
    url: `${config.baseUrl}/SmQuery`,
    headers: FORM_HEADERS,
    body: querystring.stringify({ username: config.username, password: config.password, msgid }),
    timeoutMs: context.timeoutMs,
  });
  if ('outcome' in response) return { receipts: [], error: response.reason };
  if (!isSuccess(response)) return { receipts: [], error: `HTTP ${response.status}` };
  return parseMitakeQueryResponse(msgid, response.text);
}

function connect(config: Config, context: GatewayContext): Gateway {
  const { webhookSecret } = config;
  const send = (message: SendRequest): Promise<SendResult> =>
    sendOverHttp(context, {
      // The default character set is Big5.
      url: `${config.baseUrl}/SmSend?CharsetURL=UTF-8`,
      headers: FORM_HEADERS,
      body: buildRequestBody(config, context.webhookUrl, message),
      secrets: [config.password, webhookSecret],
      parseResponse: parseSendResponse,
    });
  return {
    send,
    connections: limitConcurrentCalls(config.maxConnections, send),
    parseWebhook: webhookSecret ? async (request) => parseMitakeCallback(webhookSecret, request) : undefined,
    queryReceipts: ({ messageId }) => queryStatus(config, context, messageId),
  };
}

export const mitake: ProviderType<Config> = {
  channels: ['SMS'],
  config: configSchema,
  secrets: ['password', 'webhookSecret'],
  getCapabilities: ({ webhookSecret }) => ({ receipts: webhookSecret ? 'delivered' : 'none', idempotent: true }),
  // Without the permission for long messages, Mitake truncates the text and reports success.
  validateContent: ({ maxSegments }, _channel, { body }) =>
    validateText(body, Number.POSITIVE_INFINITY) ??
    validateSize('text', countSegments(body).segments, maxSegments, 'segments'),
  connect,
};
