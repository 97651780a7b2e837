import { createHash, createHmac } from 'node:crypto';
import { z } from 'zod';
import { MAX_LINE_TEXT_LENGTH } from '../../domain/channels/line/message.ts';
import type { ConsentChange, Receipt, SendResult } from '../../domain/providers/gateway.ts';
import { type InboundReply, parseConsentKeyword } from '../../domain/replies/reply.ts';
import { baseUrlSchema, headerValueSchema } from '../config-fields.ts';
import { classifyGatewayError } from '../error-table.ts';
import type { HttpResponse } from '../http/http-call.ts';
import { type HttpSendRequest, isSuccess, JSON_HEADERS, sendOverHttp, toSendFailure } from '../http/http-send.ts';
import { tryParseJson } from '../json.ts';
import { validateText } from '../limits.ts';
import type { ProviderType, SendRequest, WebhookParseResult, WebhookRequest } from '../provider.ts';
import { gatewayIdSchema, joinErrorText, optionalTextSchema } from '../response-text.ts';
import { isSameSignature } from '../signature.ts';
import { LINE_ERRORS } from './line-errors.ts';

const configSchema = z
  .strictObject({
    channelAccessToken: headerValueSchema.describe(
      'Secret. A long-lived channel access token; Tidings does not renew it',
    ),
    channelSecret: headerValueSchema
      .optional()
      .describe('Secret. Verifies webhooks; without it, every webhook is rejected. Required if `addressBy` is `phone`'),
    addressBy: z
      .enum(['userId', 'phone'])
      .default('userId')
      .describe("Whether messages are addressed to the recipient's `lineUserId` or `phone`"),
    baseUrl: baseUrlSchema
      .default('https://api.line.me')
      .describe('The API origin. Change it only for a proxy or a simulator'),
  })
  .refine(({ addressBy, channelSecret }) => addressBy === 'userId' || channelSecret, {
    path: ['channelSecret'],
    error: 'is required if addressBy is "phone", to verify receipts',
  })
  .meta({
    description: 'The LINE Messaging API.',
    examples: [{ channelAccessToken: 'your-channel-access-token', channelSecret: 'your-channel-secret' }],
  });
type Config = z.infer<typeof configSchema>;

const successSchema = z.union([z.object({ sentMessages: z.array(z.unknown()) }), z.strictObject({})]);
const errorSchema = z.object({
  message: optionalTextSchema,
  details: z.array(z.object({ property: optionalTextSchema, message: optionalTextSchema })).catch([]),
});

function parseSendResponse(response: HttpResponse, messageId?: string): SendResult {
  // A 409 with this header means that an earlier attempt with the same retry key was accepted.
  const acceptedRequestId = response.status === 409 ? response.headers['x-line-accepted-request-id'] : undefined;
  if (acceptedRequestId || (isSuccess(response) && tryParseJson(response.text, successSchema))) {
    const requestId = gatewayIdSchema.safeParse(acceptedRequestId ?? response.headers['x-line-request-id']).data;
    return { outcome: 'accepted', messageId, requestId };
  }
  const { message = '', details = [] } = tryParseJson(response.text, errorSchema) ?? {};
  const errorText = [message, ...details.map((detail) => joinErrorText(detail.property, detail.message))].join('; ');
  return toSendFailure(
    response,
    errorText,
    classifyGatewayError(LINE_ERRORS, { status: response.status, text: message }),
  );
}

interface PushRequest {
  path: string;
  to: string;
  headers: Record<string, string>;
  parseResponse: HttpSendRequest['parseResponse'];
}

function buildUserIdRequest({ address, idempotencyKey }: SendRequest): PushRequest {
  return {
    path: '/v2/bot/message/push',
    to: address,
    headers: { 'x-line-retry-key': idempotencyKey },
    parseResponse: parseSendResponse,
  };
}

function buildPhoneRequest({ address, idempotencyKey }: SendRequest): PushRequest {
  return {
    path: '/bot/pnp/push',
    to: createHash('sha256').update(address).digest('hex'),
    // This endpoint rejects a retry key. The tag is returned in the delivery event.
    headers: { 'x-line-delivery-tag': idempotencyKey },
    parseResponse: (response) => parseSendResponse(response, idempotencyKey),
  };
}

const webhookSchema = z.object({ events: z.array(z.unknown()) });
const deliverySchema = z.object({
  type: z.literal('delivery'),
  webhookEventId: gatewayIdSchema.catch(''),
  delivery: z.object({ data: gatewayIdSchema }),
});
const timestampSchema = z.number().nonnegative().pipe(z.coerce.date()).optional().catch(undefined);
const userIdSchema = z.string().regex(/^U[\da-f]{32}$/);
const consentSchema = z.object({
  type: z.enum(['follow', 'unfollow']),
  timestamp: timestampSchema,
  source: z.object({ userId: userIdSchema }),
});
const replySchema = z.object({
  type: z.enum(['message', 'postback']),
  webhookEventId: gatewayIdSchema,
  timestamp: timestampSchema,
  // A message in a group or a room is not addressed to the account.
  source: z.object({ type: z.literal('user'), userId: userIdSchema }),
  message: z.object({ type: z.string(), text: optionalTextSchema }).optional(),
  postback: z.object({ data: z.string() }).optional(),
});

function parseReplyEvent(event: unknown): InboundReply[] {
  const { data } = replySchema.safeParse(event);
  if (!data) return [];
  const { webhookEventId: id, timestamp: at, source, message, postback } = data;
  // A button's data is the sender's own text, so a button named "cancel" is an answer and not an opt-out.
  if (postback) return [{ id, from: source.userId, text: postback.data, at }];
  const text = (message?.type === 'text' && message.text) || '';
  return [{ id, from: source.userId, text, consent: parseConsentKeyword(text), at }];
}

function parseReceiptEvent(event: unknown): Receipt[] {
  const { data } = deliverySchema.safeParse(event);
  return data ? [{ messageId: data.delivery.data, kind: 'delivery', occurrence: data.webhookEventId }] : [];
}

function parseConsentEvent(event: unknown): ConsentChange[] {
  const { data } = consentSchema.safeParse(event);
  if (!data) return [];
  return [
    { address: data.source.userId, consent: data.type === 'follow' ? 'restored' : 'withdrawn', at: data.timestamp },
  ];
}

function parseWebhook(channelSecret: string | undefined, { headers, body }: WebhookRequest): WebhookParseResult {
  const expected = channelSecret && createHmac('sha256', channelSecret).update(body).digest('base64');
  if (!expected || !isSameSignature(headers['x-line-signature'], expected)) return { status: 'bad-signature' };
  const events = tryParseJson(body, webhookSchema)?.events;
  if (!events) return { status: 'ignored', reason: 'events is missing or not an array' };
  // A LINE channel has one webhook for all event types, so unrelated events such as `join` are expected.
  return {
    status: 'parsed',
    receipts: events.flatMap(parseReceiptEvent),
    consents: events.flatMap(parseConsentEvent),
    replies: events.flatMap(parseReplyEvent),
  };
}

export const line: ProviderType<Config> = {
  channels: ['LINE_BC', 'LINE_AOA'],
  config: configSchema,
  secrets: ['channelAccessToken', 'channelSecret'],
  getCapabilities: ({ addressBy }) =>
    addressBy === 'phone'
      ? { receipts: 'delivered', idempotent: false, addressField: 'phone', fields: ['lineMessage'] }
      : { receipts: 'none', idempotent: true, fields: ['lineMessage'] },
  // Rendering has already checked `lineMessage` against LINE's limits.
  validateContent: (_config, _channel, { body, lineMessage }) =>
    lineMessage ? undefined : validateText(body, MAX_LINE_TEXT_LENGTH),
  connect: (config, context) => ({
    send(message) {
      const { path, to, headers, parseResponse } =
        config.addressBy === 'phone' ? buildPhoneRequest(message) : buildUserIdRequest(message);
      return sendOverHttp(context, {
        url: config.baseUrl + path,
        headers: { ...JSON_HEADERS, ...headers, authorization: `Bearer ${config.channelAccessToken}` },
        body: JSON.stringify({ to, messages: [message.lineMessage ?? { type: 'text', text: message.body }] }),
        secrets: [config.channelAccessToken],
        parseResponse,
      });
    },
    parseWebhook: async (request) => parseWebhook(config.channelSecret, request),
  }),
};
