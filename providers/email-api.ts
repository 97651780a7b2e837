import { z } from 'zod';
import { EMAIL_FIELDS } from '../domain/providers/capabilities.ts';
import type { EmailOptions, SendResult } from '../domain/providers/gateway.ts';
import { emailAddressSchema, fromNameSchema } from './config-fields.ts';
import { replaceEmailAddresses } from './email-errors.ts';
import { buildUnsubscribeHeaders, convertHtmlToText, getSenderName } from './email-text.ts';
import { classifyGatewayError, type ErrorTable } from './error-table.ts';
import type { HttpRequest, HttpResponse } from './http/http-call.ts';
import { isSuccess, sendOverHttp, toSendFailure } from './http/http-send.ts';
import { validateSubject } from './limits.ts';
import type { OutgoingAttachment, ProviderType, SendRequest, WebhookParseResult, WebhookRequest } from './provider.ts';

export const SENDER_FIELDS = {
  fromAddress: emailAddressSchema.describe('The sender address, which the vendor must have verified'),
  fromName: fromNameSchema,
};

export const TRACKING_FIELDS = {
  trackOpens: z.boolean().default(false).describe('Lets the vendor add an image that reports `open` receipts'),
  trackClicks: z.boolean().default(false).describe('Lets the vendor rewrite links, to report `click` receipts'),
};

interface EmailApiConfig {
  apiKey: string;
  fromAddress: string;
  fromName?: string;
  trackOpens?: boolean;
  trackClicks?: boolean;
}

export interface OutgoingEmail extends EmailOptions {
  from: { address: string; name?: string };
  to: string;
  subject: string;
  html: string;
  /** Absent if `html` has no text. */
  text?: string;
  /** Absent if there are none. */
  headers?: Record<string, string>;
  attachments?: OutgoingAttachment[];
  hasCopies: boolean;
  trackOpens: boolean;
  trackClicks: boolean;
  /** Changes after a `send-failure`, because the vendor would answer the earlier key without sending. */
  idempotencyKey: string;
}

/** What differs between the vendors that send email through an HTTP API with an API key. */
export interface EmailApi<Config extends EmailApiConfig>
  extends Pick<ProviderType<Config>, 'config' | 'secrets' | 'maxWebhookBytes'> {
  idempotent: boolean;
  /** Omitted if the vendor's limit is above that of Tidings. */
  maxAttachmentBytes?: number;
  errors: ErrorTable;
  buildRequest(config: Config, email: OutgoingEmail): HttpRequest | Promise<HttpRequest>;
  /** Called for a 2xx response. Returns undefined if it is not the vendor's acceptance. */
  parseAcceptance(response: HttpResponse, email: OutgoingEmail): SendResult | undefined;
  parseError(response: HttpResponse): { code?: string; message?: string };
  /** Without a key, webhooks cannot be authenticated, so the account has no receipts. */
  getWebhookKey(config: Config): string | undefined;
  parseWebhook(webhookKey: string, request: WebhookRequest): WebhookParseResult;
}

/** Returns `"name" <address>`. The vendor encodes a name that is not ASCII. */
export function formatMailbox({ name, address }: OutgoingEmail['from']): string {
  return name ? `"${name.replace(/["\\]/g, '\\$&')}" <${address}>` : address;
}

async function buildOutgoingEmail(config: EmailApiConfig, message: SendRequest): Promise<OutgoingEmail> {
  const { address, subject = '', body, html = body, unsubscribeUrl, cc, bcc, replyTo, attachments } = message;
  const { idempotencyKey, asyncFailureCount } = message;
  const hasCopies = Boolean(cc ?? bcc);
  return {
    from: { address: config.fromAddress, name: getSenderName(config, message) },
    to: address,
    cc,
    bcc,
    replyTo,
    subject,
    html,
    text: (await convertHtmlToText(html)) || undefined,
    headers: unsubscribeUrl ? buildUnsubscribeHeaders(unsubscribeUrl) : undefined,
    attachments,
    hasCopies,
    // Copies can share the tracking URLs, so a copy's open or click could be reported as the main recipient's.
    trackOpens: config.trackOpens === true && !hasCopies,
    trackClicks: config.trackClicks === true && !hasCopies,
    idempotencyKey: asyncFailureCount ? `${idempotencyKey}-${asyncFailureCount}` : idempotencyKey,
  };
}

export function createEmailProviderType<Config extends EmailApiConfig>(api: EmailApi<Config>): ProviderType<Config> {
  const { config, secrets, maxWebhookBytes, idempotent, maxAttachmentBytes } = api;

  function parseSendResponse(response: HttpResponse, email: OutgoingEmail): SendResult {
    const acceptance = isSuccess(response) ? api.parseAcceptance(response, email) : undefined;
    if (acceptance) return acceptance;
    const { code, message = '' } = api.parseError(response);
    // No table infers a sender error from an address, so a recipient who is also the sender counts as the recipient.
    const text = replaceEmailAddresses(message, { from: '', to: email.to });
    const classification = classifyGatewayError(api.errors, { status: response.status, code, text });
    const failure = toSendFailure(response, `${code ?? ''} ${message}`.trim(), classification);
    // Each rule for a dead address requires that the error names the main recipient.
    return failure.outcome === 'dead-address' ? { ...failure, address: email.to } : failure;
  }

  return {
    channels: ['EMAIL'],
    config,
    secrets,
    maxWebhookBytes,
    getCapabilities: (accountConfig) => ({
      receipts: api.getWebhookKey(accountConfig) ? 'delivered' : 'none',
      idempotent,
      fields: EMAIL_FIELDS,
      maxAttachmentBytes,
    }),
    validateContent: (_config, _channel, message) => validateSubject(message),
    connect(accountConfig, context) {
      const webhookKey = api.getWebhookKey(accountConfig);
      return {
        async send(message) {
          const email = await buildOutgoingEmail(accountConfig, message);
          const request = await api.buildRequest(accountConfig, email);
          return sendOverHttp(context, {
            ...request,
            // Resend rejects a request without a User-Agent.
            headers: { accept: 'application/json', 'user-agent': 'tidings', ...request.headers },
            secrets: [accountConfig.apiKey, request.headers?.authorization],
            parseResponse: (response) => parseSendResponse(response, email),
          });
        },
        parseWebhook: webhookKey ? async (request) => api.parseWebhook(webhookKey, request) : undefined,
      };
    },
  };
}
