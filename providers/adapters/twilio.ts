import { randomUUID } from 'node:crypto';
import { parsePhoneNumberFromString } from 'libphonenumber-js/max';
import { z } from 'zod';
import type { FailureClassification, Receipt, SendResult } from '../../domain/providers/gateway.ts';
import { type InboundReply, parseConsentKeyword } from '../../domain/replies/reply.ts';
import { baseUrlSchema, headerValueSchema } from '../config-fields.ts';
import { classifyGatewayError } from '../error-table.ts';
import type { HttpResponse } from '../http/http-call.ts';
import { FORM_HEADERS, isSuccess, sendOverHttp, toSendFailure } from '../http/http-send.ts';
import { tryParseJson } from '../json.ts';
import { computeTtlSeconds, validateText } from '../limits.ts';
import type { ProviderType, SendRequest, WebhookParseResult, WebhookRequest } from '../provider.ts';
import { gatewayIdSchema, joinErrorText, optionalTextSchema } from '../response-text.ts';
import { TWILIO_ERRORS } from './twilio-errors.ts';
import { hasValidTwilioSignature } from './twilio-signature.ts';

const MAX_TEXT_LENGTH = 1600;
const MAX_VALIDITY_SECONDS = 36_000;
/** By default Twilio retries a callback only after a connection failure, not after a 503. */
const RETRY_POLICY = '#rc=3&rp=all';
/** Twilio reads the response to an inbound message as TwiML, and logs error 12300 for any other content type. */
const EMPTY_TWIML = { contentType: 'text/xml', body: '<?xml version="1.0" encoding="UTF-8"?><Response></Response>' };

const createSidSchema = (prefix: string): z.ZodString =>
  z.string().regex(new RegExp(`^${prefix}[\\da-fA-F]{32}$`), `must be ${prefix} and 32 hexadecimal digits`);

const configSchema = z
  .strictObject({
    accountSid: createSidSchema('AC').describe('The Account SID: `AC` and 32 hexadecimal digits'),
    authToken: headerValueSchema.describe("Secret. The account's auth token, which also verifies webhooks"),
    from: z
      .string()
      .regex(/^(\+\d{7,15}|[\w &+-]{1,11})$/, 'must be a number in E.164, a short code or a sender id')
      .optional()
      .describe(
        'The sender: an E.164 number, a short code or a sender id. Required unless `messagingServiceSid` is set',
      ),
    messagingServiceSid: createSidSchema('MG')
      .optional()
      .describe('The SID of a Messaging Service: `MG` and 32 hexadecimal digits. Required unless `from` is set'),
    statusCallbacks: z
      .boolean()
      .default(true)
      .describe('Requests delivery receipts. Disable it if Twilio cannot reach `TIDINGS_PUBLIC_URL`'),
    baseUrl: baseUrlSchema
      .default('https://api.twilio.com')
      .describe('The API origin. Change it only for a proxy or a simulator'),
  })
  .refine(({ from, messagingServiceSid }) => from || messagingServiceSid, {
    path: ['from'],
    error: 'is required unless messagingServiceSid is set',
  })
  .meta({
    description: 'Twilio Programmable Messaging. Set `from`, `messagingServiceSid` or both.',
    examples: [{ accountSid: `AC${'0'.repeat(32)}`, authToken: 'your-auth-token', from: '+15005550006' }],
  });
type Config = z.infer<typeof configSchema>;

function buildRequestBody(config: Config, webhookUrl: string, { address, body, expiresAt }: SendRequest): string {
  const validity = String(computeTtlSeconds(expiresAt, MAX_VALIDITY_SECONDS));
  const form = new URLSearchParams({ To: address, Body: body, ValidityPeriod: validity });
  if (config.from) form.set('From', config.from);
  if (config.messagingServiceSid) form.set('MessagingServiceSid', config.messagingServiceSid);
  if (config.statusCallbacks) form.set('StatusCallback', webhookUrl + RETRY_POLICY);
  return form.toString();
}

function classifyError(code: string | undefined, phone: string): FailureClassification | undefined {
  return classifyGatewayError(TWILIO_ERRORS, { code, phoneType: parsePhoneNumberFromString(phone)?.getType() });
}

const successSchema = z.object({ sid: gatewayIdSchema });
const errorSchema = z.object({ code: optionalTextSchema, message: optionalTextSchema });

function parseSendResponse(response: HttpResponse, phone: string): SendResult {
  const sent = isSuccess(response) ? tryParseJson(response.text, successSchema) : undefined;
  if (sent) return { outcome: 'accepted', messageId: sent.sid };
  const { code, message } = tryParseJson(response.text, errorSchema) ?? {};
  return toSendFailure(response, [code, message].filter(Boolean).join(' '), classifyError(code, phone));
}

function parseInboundMessage(form: URLSearchParams): InboundReply {
  const text = form.get('Body') ?? '';
  // `OptOutType` covers the keywords that an account has added, in any language. Twilio also treats YES as START.
  const keyword = form.get('OptOutType') ?? text;
  return {
    id: gatewayIdSchema.safeParse(form.get('MessageSid')).data ?? randomUUID(),
    from: form.get('From') ?? '',
    text,
    consent: keyword.trim().toUpperCase() === 'YES' ? 'restored' : parseConsentKeyword(keyword),
  };
}

const INTERIM_STATUSES = new Set(['accepted', 'scheduled', 'queued', 'sending', 'sent']);
const FAILED_STATUSES = new Set(['undelivered', 'failed', 'canceled']);

function toFailureReceipt(
  failure: FailureClassification | undefined,
): Pick<Receipt, 'kind' | 'isOptOut' | 'isAccountFault'> {
  if (failure?.outcome === 'account-fault') return { kind: 'send-failure', isAccountFault: true };
  if (failure?.outcome === 'dead-address') return { kind: 'permanent-bounce', isOptOut: failure.isOptOut };
  const isFinal = !failure || (failure.outcome === 'permanent' && !failure.allowsFailover);
  return { kind: isFinal ? 'bounce' : 'send-failure' };
}

function parseStatusCallback(status: string, form: URLSearchParams): WebhookParseResult {
  const messageId = gatewayIdSchema.safeParse(form.get('MessageSid')).data;
  if (!messageId) return { status: 'ignored', reason: 'MessageSid is missing or invalid' };
  if (INTERIM_STATUSES.has(status)) return { status: 'parsed', receipts: [] };
  if (status === 'delivered' || status === 'read')
    return {
      status: 'parsed',
      receipts: [{ messageId, kind: status === 'read' ? 'open' : 'delivery', occurrence: '' }],
    };
  if (!FAILED_STATUSES.has(status)) return { status: 'ignored', reason: 'unknown status' };
  const code = form.get('ErrorCode') ?? undefined;
  const failure = toFailureReceipt(classifyError(code, form.get('To') ?? ''));
  return {
    status: 'parsed',
    receipts: [{ messageId, ...failure, occurrence: '', reason: joinErrorText(status, code) }],
  };
}

function parseWebhook(authToken: string, request: WebhookRequest): WebhookParseResult {
  if (!hasValidTwilioSignature(authToken, request)) return { status: 'bad-signature' };
  const form = new URLSearchParams(request.body.toString());
  const status = form.get('MessageStatus') ?? form.get('SmsStatus') ?? '';
  return status === 'received'
    ? { status: 'parsed', receipts: [], replies: [parseInboundMessage(form)], reply: EMPTY_TWIML }
    : parseStatusCallback(status, form);
}

export const twilio: ProviderType<Config> = {
  channels: ['SMS'],
  config: configSchema,
  secrets: ['authToken'],
  getCapabilities: ({ statusCallbacks }) => ({ receipts: statusCallbacks ? 'delivered' : 'none', idempotent: false }),
  validateContent: (_config, _channel, { body }) => validateText(body, MAX_TEXT_LENGTH),
  connect(config, context) {
    const credentials = Buffer.from(`${config.accountSid}:${config.authToken}`).toString('base64');
    return {
      send: (message) =>
        sendOverHttp(context, {
          url: `${config.baseUrl}/2010-04-01/Accounts/${config.accountSid}/Messages.json`,
          headers: { ...FORM_HEADERS, authorization: `Basic ${credentials}` },
          body: buildRequestBody(config, context.webhookUrl, message),
          secrets: [config.authToken, credentials],
          parseResponse: (response) => parseSendResponse(response, message.address),
        }),
      parseWebhook: async (request) => parseWebhook(config.authToken, request),
    };
  },
};
