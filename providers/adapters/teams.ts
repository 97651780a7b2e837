import { z } from 'zod';
import type { MessageContent } from '../../domain/channels/message-content.ts';
import type { SendResult } from '../../domain/providers/gateway.ts';
import {
  createWebhookHostsSchema,
  isWebhookOnHosts,
  listWebhookSecrets,
  validateAbsoluteLinks,
} from '../chat-webhooks.ts';
import { classifyGatewayError } from '../error-table.ts';
import type { HttpResponse } from '../http/http-call.ts';
import { JSON_HEADERS, sendOverHttp, toSendFailure } from '../http/http-send.ts';
import { tryParseJson } from '../json.ts';
import { validatePayloadSize } from '../limits.ts';
import type { ProviderType } from '../provider.ts';
import { gatewayIdSchema, optionalTextSchema } from '../response-text.ts';
import { TEAMS_ERRORS } from './teams-errors.ts';

/** Microsoft's limit is "approximately 28 KB". A larger card fails after the 202 response, so this leaves a margin. */
const MAX_PAYLOAD_BYTES = 25_000;
const WORD_JOINER = '\u2060';
const NO_BREAK_SPACE = '\u00a0';

const configSchema = z
  .strictObject({ webhookHosts: createWebhookHostsSchema(['api.powerplatform.com', 'logic.azure.com']) })
  .meta({
    description: 'Microsoft Teams, through the webhook URL of a workflow. It needs no settings.',
    examples: [{}],
  });
type Config = z.infer<typeof configSchema>;

/** A card has no escape syntax. An invisible character breaks up an `<at>` mention, a Markdown link and `{{DATE()}}`. */
function neutralizeMarkup(text: string): string {
  return text.replace(/<(?=\s*\/?\s*at\b)|\](?=\()|\{(?=\{)/gi, `$&${WORD_JOINER}`);
}

/** A `TextBlock` would read the text as Markdown. */
function buildParagraph(text: string, runOptions: object = {}, spacing?: 'None'): object {
  return {
    type: 'RichTextBlock',
    spacing,
    inlines: [{ type: 'TextRun', text: neutralizeMarkup(text), ...runOptions }],
  };
}

function buildRequestBody({ subject, body, imageUrl, url, actions }: MessageContent): string {
  const lines = body.split(/\r\n?|\n/);
  const content = {
    type: 'AdaptiveCard',
    version: '1.4',
    body: [
      ...(subject ? [buildParagraph(subject, { weight: 'Bolder', size: 'Medium' })] : []),
      ...lines.map((line, index) => buildParagraph(line || NO_BREAK_SPACE, {}, index > 0 ? 'None' : undefined)),
      ...(imageUrl ? [{ type: 'Image', url: imageUrl }] : []),
      ...(url ? [buildParagraph(url, { color: 'Accent', selectAction: { type: 'Action.OpenUrl', url } })] : []),
    ],
    actions: actions?.map((action) => ({
      type: 'Action.OpenUrl',
      title: neutralizeMarkup(action.label),
      url: action.url,
    })),
  };
  const attachment = { contentType: 'application/vnd.microsoft.card.adaptive', contentUrl: null, content };
  return JSON.stringify({ type: 'message', attachments: [attachment] });
}

function validateContent(content: MessageContent): string | undefined {
  if (content.body.trim() === '') return 'The body is empty';
  return (
    validateAbsoluteLinks(content) ??
    validatePayloadSize(content, Buffer.byteLength(buildRequestBody(content)), MAX_PAYLOAD_BYTES)
  );
}

const errorSchema = z.object({ error: z.object({ code: optionalTextSchema, message: optionalTextSchema }) });

function parseSendResponse(response: HttpResponse): SendResult {
  const { status, headers } = response;
  if (status === 202)
    return { outcome: 'accepted', requestId: gatewayIdSchema.safeParse(headers['x-ms-workflow-run-id']).data };
  const { code, message } = tryParseJson(response.text, errorSchema)?.error ?? {};
  const errorText = [code, message].filter(Boolean).join(' ');
  return toSendFailure(response, errorText, classifyGatewayError(TEAMS_ERRORS, { status, code, text: message }));
}

export const teams: ProviderType<Config> = {
  channels: ['CHAT'],
  config: configSchema,
  secrets: [],
  validateConfig: ({ webhookHosts }) =>
    webhookHosts.length > 0 ? undefined : { path: 'webhookHosts', code: 'invalid', message: 'must not be empty' },
  getCapabilities: () => ({ receipts: 'none', idempotent: false, fields: ['url', 'imageUrl', 'actions'] }),
  supportsAddress: ({ webhookHosts }, address) => isWebhookOnHosts(address, webhookHosts),
  validateContent: (_config, _channel, content) => validateContent(content),
  connect: (_config, context) => ({
    send: (message) =>
      sendOverHttp(context, {
        url: message.address,
        headers: JSON_HEADERS,
        body: buildRequestBody(message),
        secrets: listWebhookSecrets(message.address),
        parseResponse: parseSendResponse,
      }),
  }),
};
