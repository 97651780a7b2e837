import { Webhook } from 'standardwebhooks';
import { z } from 'zod';
import { GATEWAY_CHANNELS } from '../../domain/channels/channels.ts';
import { pickRichContent } from '../../domain/channels/rich-content.ts';
import { MESSAGE_FIELDS } from '../../domain/providers/capabilities.ts';
import type { SendResult } from '../../domain/providers/gateway.ts';
import { parseConsentKeyword } from '../../domain/replies/reply.ts';
import { headerValueSchema, httpUrlSchema } from '../config-fields.ts';
import { classifyGatewayError } from '../error-table.ts';
import type { HttpResponse } from '../http/http-call.ts';
import { isSuccess, JSON_HEADERS, sendOverHttp, toSendFailure } from '../http/http-send.ts';
import { buildSignatureHeaders, webhookSecretSchema } from '../http/standard-webhooks.ts';
import { tryParseJson } from '../json.ts';
import { validateSize } from '../limits.ts';
import type { ProviderType, SendRequest, WebhookParseResult, WebhookRequest } from '../provider.ts';
import { gatewayIdSchema, joinErrorText, optionalTextSchema } from '../response-text.ts';
import { HTTP_ERRORS } from './http-errors.ts';

const configSchema = z
  .strictObject({
    url: httpUrlSchema.describe('The URL to which each message is posted: http or https, without credentials'),
    secret: webhookSecretSchema.describe(
      'Secret. Signs requests and verifies receipts: `whsec_` and 24 to 64 bytes in base64',
    ),
    authorization: headerValueSchema.optional().describe('Secret. Sent as the `Authorization` header'),
    receipts: z
      .enum(['none', 'relayed', 'delivered'])
      .default('none')
      .describe('The receipts that the gateway posts: `none`, `delivered`, or `relayed` if a bounce may follow'),
    idempotent: z.boolean().default(false).describe('True if the gateway sends each message `id` only once'),
    maxLength: z.int().positive().optional().describe('The maximum length of a body, in characters. Default: no limit'),
    fields: z
      .array(z.enum(MESSAGE_FIELDS))
      .optional()
      .describe('The optional message fields that the gateway implements. Default: none'),
  })
  .meta({
    description: 'Your own HTTP gateway. Requests and receipts are signed according to Standard Webhooks.',
    examples: [
      {
        url: 'https://gateway.example.com/send',
        secret: `whsec_${btoa('replace-with-random-bytes')}`,
        fields: [...MESSAGE_FIELDS],
        receipts: 'delivered',
        idempotent: true,
      },
    ],
  });
type Config = z.infer<typeof configSchema>;

function buildRequestBody(message: SendRequest, receiptUrl: string | undefined): string {
  const {
    idempotencyKey: id,
    notificationId,
    channel,
    address: to,
    subject,
    body,
    html,
    unsubscribeUrl,
    expiresAt,
  } = message;
  return JSON.stringify({
    id,
    notificationId,
    channel,
    to,
    subject,
    body,
    ...pickRichContent(message),
    html,
    cc: message.cc,
    bcc: message.bcc,
    replyTo: message.replyTo,
    attachments: message.attachments?.map(({ content, ...metadata }) => ({
      ...metadata,
      contentBase64: content.toString('base64'),
    })),
    unsubscribeUrl,
    expiresAt,
    receiptUrl,
  });
}

const acceptanceSchema = z.object({ outcome: z.literal('accepted'), messageId: gatewayIdSchema.nullish() });
const failureSchema = z.object({
  outcome: optionalTextSchema,
  reason: optionalTextSchema,
  address: optionalTextSchema,
});

function parseSendResponse(response: HttpResponse, id: string): SendResult {
  const accepted = isSuccess(response) ? tryParseJson(response.text, acceptanceSchema) : undefined;
  if (accepted) return { outcome: 'accepted', messageId: accepted.messageId ?? id };
  const failure = tryParseJson(response.text, failureSchema);
  const classification = classifyGatewayError(HTTP_ERRORS, { status: response.status, code: failure?.outcome });
  return { ...toSendFailure(response, failure?.reason, classification), address: failure?.address };
}

const receiptSchema = z.object({
  messageId: gatewayIdSchema,
  kind: z.enum(['delivery', 'bounce', 'permanent-bounce', 'complaint', 'open', 'click']),
  reason: optionalTextSchema,
  address: optionalTextSchema,
});

const replySchema = z.object({ kind: z.literal('reply'), from: z.string().min(1), text: z.string() });

function parseWebhook(signer: Webhook, { headers, body }: WebhookRequest): WebhookParseResult {
  try {
    signer.verify(body, headers as Record<string, string>, { jsonParse: false });
  } catch {
    return { status: 'bad-signature' };
  }
  const receipt = tryParseJson(body, receiptSchema);
  const occurrence = gatewayIdSchema.safeParse(headers['webhook-id']).data;
  const reply = receipt ? undefined : tryParseJson(body, replySchema);
  if (reply && occurrence) {
    const { from, text } = reply;
    return {
      status: 'parsed',
      receipts: [],
      replies: [{ id: occurrence, from, text, consent: parseConsentKeyword(text) }],
    };
  }
  if (!receipt || !occurrence) return { status: 'ignored', reason: 'not a receipt or a reply' };
  return { status: 'parsed', receipts: [{ ...receipt, occurrence, reason: joinErrorText(receipt.reason) }] };
}

export const http: ProviderType<Config> = {
  channels: GATEWAY_CHANNELS,
  config: configSchema,
  secrets: ['secret', 'authorization'],
  // A gateway accepts a request whose extra fields it ignores, so it is sent only those that it declares.
  getCapabilities: ({ receipts, idempotent, fields = [] }) => ({ receipts, idempotent, fields }),
  validateContent: ({ maxLength }, _channel, { body }) => validateSize('body', body.length, maxLength),
  connect(config, context) {
    const signer = new Webhook(config.secret);
    const { authorization } = config;
    return {
      send(message) {
        const id = message.idempotencyKey;
        const body = buildRequestBody(message, config.receipts === 'none' ? undefined : context.webhookUrl);
        return sendOverHttp(context, {
          url: config.url,
          headers: {
            ...JSON_HEADERS,
            ...(authorization && { authorization }),
            'idempotency-key': `"${id}"`,
            ...buildSignatureHeaders(config.secret, id, body),
          },
          body,
          // Strip `whsec_` and a scheme such as `Bearer`, which an echoed value may omit.
          secrets: [config.secret.slice(6), authorization?.split(' ').at(-1)],
          parseResponse: (response) => parseSendResponse(response, id),
        });
      },
      parseWebhook: async (request) => parseWebhook(signer, request),
    };
  },
};
