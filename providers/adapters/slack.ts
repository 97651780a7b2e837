import { z } from 'zod';
import type { SendResult } from '../../domain/providers/gateway.ts';
import { isUrlAddress } from '../../domain/recipients/address-masking.ts';
import { createWebhookHostsSchema, isWebhookOnHosts, listWebhookSecrets } from '../chat-webhooks.ts';
import { baseUrlSchema, headerValueSchema } from '../config-fields.ts';
import { classifyGatewayError } from '../error-table.ts';
import type { HttpResponse } from '../http/http-call.ts';
import { type HttpSendRequest, isSuccess, sendOverHttp, toSendFailure } from '../http/http-send.ts';
import { tryParseJson } from '../json.ts';
import type { ProviderType, SendRequest } from '../provider.ts';
import { gatewayIdSchema, optionalTextSchema } from '../response-text.ts';
import { SLACK_API_ERRORS, SLACK_WEBHOOK_ERRORS } from './slack-errors.ts';
import { buildSlackMessage, validateSlackMessage } from './slack-message.ts';

/** Slack returns a warning if the charset is missing. */
const HEADERS = { 'content-type': 'application/json; charset=utf-8' };

const configSchema = z
  .strictObject({
    botToken: headerValueSchema
      .optional()
      .describe('Secret. A bot token with the scope `chat:write`. Without it, the provider serves only webhook URLs'),
    webhookHosts: createWebhookHostsSchema(['hooks.slack.com', 'hooks.slack-gov.com']),
    baseUrl: baseUrlSchema
      .default('https://slack.com/api')
      .describe("The Web API's base URL. Change it only for GovSlack, a proxy or a simulator"),
  })
  .meta({
    description: 'Slack, through a bot token or incoming webhooks.',
    examples: [{ botToken: 'xoxb-your-bot-token' }],
  });
type Config = z.infer<typeof configSchema>;

const successSchema = z.object({ ok: z.literal(true), ts: gatewayIdSchema });
const errorSchema = z.object({
  error: optionalTextSchema,
  response_metadata: z
    .object({ messages: z.array(z.string()) })
    .optional()
    .catch(undefined),
});

function parseApiResponse(response: HttpResponse): SendResult {
  const sent = isSuccess(response) ? tryParseJson(response.text, successSchema) : undefined;
  if (sent) return { outcome: 'accepted', requestId: sent.ts };
  const { error: code, response_metadata: metadata } = tryParseJson(response.text, errorSchema) ?? {};
  const errorText = code && ['Slack returned', code, ...(metadata?.messages ?? [])].join(' ');
  return toSendFailure(response, errorText, classifyGatewayError(SLACK_API_ERRORS, { status: response.status, code }));
}

function parseWebhookResponse(response: HttpResponse): SendResult {
  const code = /^\w{1,100}$/.exec(response.text.trim())?.[0];
  if (isSuccess(response) && code === 'ok') return { outcome: 'accepted' };
  const classification = classifyGatewayError(SLACK_WEBHOOK_ERRORS, { status: response.status, code });
  return toSendFailure(response, code && `Slack returned ${code}`, classification);
}

function buildApiRequest({ baseUrl, botToken }: Config, message: SendRequest): HttpSendRequest {
  return {
    url: `${baseUrl}/chat.postMessage`,
    headers: { ...HEADERS, authorization: `Bearer ${botToken}` },
    body: JSON.stringify({ channel: message.address, ...buildSlackMessage(message) }),
    secrets: [botToken],
    parseResponse: parseApiResponse,
  };
}

/** The URL is the credential, so the bot token is not sent. */
function buildWebhookRequest(message: SendRequest): HttpSendRequest {
  return {
    url: message.address,
    headers: HEADERS,
    body: JSON.stringify(buildSlackMessage(message)),
    secrets: listWebhookSecrets(message.address),
    parseResponse: parseWebhookResponse,
  };
}

export const slack: ProviderType<Config> = {
  channels: ['CHAT'],
  config: configSchema,
  secrets: ['botToken'],
  validateConfig: ({ botToken, webhookHosts }) =>
    botToken || webhookHosts.length > 0
      ? undefined
      : { path: 'botToken', code: 'required', message: 'is required if webhookHosts is empty' },
  getCapabilities: () => ({ receipts: 'none', idempotent: false, fields: ['url', 'imageUrl', 'data', 'actions'] }),
  supportsAddress: ({ botToken, webhookHosts }, address) =>
    isUrlAddress(address) ? isWebhookOnHosts(address, webhookHosts) : botToken !== undefined,
  validateContent: (_config, _channel, content) => validateSlackMessage(content),
  connect: (config, context) => ({
    send: (message) =>
      sendOverHttp(
        context,
        isUrlAddress(message.address) ? buildWebhookRequest(message) : buildApiRequest(config, message),
      ),
  }),
};
