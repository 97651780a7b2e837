import { createPrivateKey } from 'node:crypto';
import { z } from 'zod';
import type { MessageContent } from '../../domain/channels/message-content.ts';
import type { SendResult } from '../../domain/providers/gateway.ts';
import { baseUrlSchema, createParsableStringSchema, emailAddressSchema, httpUrlSchema } from '../config-fields.ts';
import { classifyGatewayError } from '../error-table.ts';
import type { HttpResponse } from '../http/http-call.ts';
import { isSuccess, JSON_HEADERS, sendOverHttp, toSendFailure } from '../http/http-send.ts';
import { tryParseJson } from '../json.ts';
import { computeTtlSeconds, validatePayloadSize } from '../limits.ts';
import {
  GATEWAY_TIMEOUT_MS,
  type Gateway,
  type GatewayContext,
  type ProviderType,
  type SendRequest,
} from '../provider.ts';
import { gatewayIdSchema, optionalTextSchema } from '../response-text.ts';
import { FCM_ERRORS } from './fcm-errors.ts';
import { createTokenSource } from './google-token.ts';

/** FCM's payload limit is 4,096 bytes; the remainder is reserved for `notificationId` and the JSON keys. */
const MAX_CONTENT_BYTES = 3900;
const RESERVED_DATA_KEY = /^(?:(?:from|message_type|collapse_key)$|google|gcm)/;
const MAX_TTL_SECONDS = 28 * 24 * 60 * 60;
/** Google's recommended delays for responses without Retry-After. */
const QUOTA_RETRY_DELAY_MS = 60_000;
const OUTAGE_RETRY_DELAY_MS = 10_000;

function isSigningKey(pem: string): boolean {
  const key = createPrivateKey(pem);
  return key.asymmetricKeyType === 'rsa' && (key.asymmetricKeyDetails?.modulusLength ?? 0) >= 2048;
}

const configSchema = z
  .strictObject({
    projectId: z
      .string()
      .regex(/^[a-z\d][a-z\d.:-]{0,99}$/, 'must be a Firebase project id')
      .describe("`project_id` in the service account's JSON key"),
    clientEmail: emailAddressSchema.describe("`client_email` in the service account's JSON key"),
    privateKey: createParsableStringSchema(
      isSigningKey,
      'must be an RSA private key in PEM, of 2048 bits or more',
    ).describe("Secret. `private_key` in the service account's JSON key: RSA in PEM, at least 2048 bits"),
    baseUrl: baseUrlSchema
      .default('https://fcm.googleapis.com')
      .describe('The API origin. Change it only for a proxy or a simulator'),
    tokenUrl: httpUrlSchema.default('https://oauth2.googleapis.com/token').describe('The OAuth 2.0 token endpoint'),
  })
  .meta({
    description: 'Firebase Cloud Messaging (HTTP v1), authenticated as a service account.',
    examples: [
      {
        projectId: 'example-bank',
        clientEmail: 'push@example-bank.iam.gserviceaccount.com',
        privateKey: '-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----\n',
      },
    ],
  });
type Config = z.infer<typeof configSchema>;

const toFcmNotification = ({ subject, body, imageUrl }: MessageContent): object => ({
  title: subject,
  body,
  image: imageUrl,
});

/** FCM has no field for a link or buttons on every platform, so the app reads them from `data`, whose values are strings. */
function toFcmData({ data, url, actions }: MessageContent): Record<string, string | undefined> {
  return { ...data, url, actions: actions && JSON.stringify(actions) };
}

function validateContent(content: MessageContent): string | undefined {
  const reservedKey = Object.keys(content.data ?? {}).find((key) => RESERVED_DATA_KEY.test(key));
  if (reservedKey) return `The key data.${reservedKey} is reserved by FCM`;
  const size = Buffer.byteLength(
    JSON.stringify(toFcmNotification(content)) + JSON.stringify(toFcmData(content)).slice(1, -1),
  );
  return validatePayloadSize(content, size, MAX_CONTENT_BYTES);
}

function buildRequestBody(message: SendRequest): string {
  const ttlSeconds = computeTtlSeconds(message.expiresAt, MAX_TTL_SECONDS);
  const expiration = String(Math.floor(Date.now() / 1000) + ttlSeconds);
  return JSON.stringify({
    message: {
      token: message.address,
      notification: toFcmNotification(message),
      data: { ...toFcmData(message), notificationId: message.notificationId },
      // FCM has no idempotency key, but a resend with the same tag replaces the first notification on the device.
      android: { priority: 'high', ttl: `${ttlSeconds}s`, notification: { tag: message.idempotencyKey } },
      apns: {
        headers: { 'apns-expiration': expiration, 'apns-collapse-id': message.idempotencyKey },
        // iOS shows an image only through the app's notification service extension, which this flag starts.
        payload: message.imageUrl && { aps: { 'mutable-content': 1 } },
      },
      // Browsers open only an https link.
      webpush: message.url?.startsWith('https:') ? { fcm_options: { link: message.url } } : undefined,
    },
  });
}

const successSchema = z.object({ name: gatewayIdSchema });
const errorSchema = z.object({
  error: z.object({
    status: optionalTextSchema,
    message: optionalTextSchema,
    details: z.array(z.object({ '@type': optionalTextSchema, errorCode: optionalTextSchema })).catch([]),
  }),
});

function parseError(response: HttpResponse): { fcmCode?: string; errorText: string } {
  const error = tryParseJson(response.text, errorSchema)?.error;
  const fcmCode = error?.details.find((detail) => detail['@type']?.endsWith('.fcm.v1.FcmError'))?.errorCode;
  return { fcmCode, errorText: [fcmCode ?? error?.status, error?.message].filter(Boolean).join(' ') };
}

function parseSendResponse(response: HttpResponse): SendResult {
  const sent = isSuccess(response) ? tryParseJson(response.text, successSchema) : undefined;
  if (sent) return { outcome: 'accepted', requestId: sent.name };
  const { fcmCode, errorText } = parseError(response);
  const retryAfterMs =
    response.retryAfterMs ?? (response.status === 429 ? QUOTA_RETRY_DELAY_MS : OUTAGE_RETRY_DELAY_MS);
  const classification = classifyGatewayError(FCM_ERRORS, { status: response.status, code: fcmCode, text: errorText });
  return toSendFailure({ ...response, retryAfterMs }, errorText, classification);
}

function connect(config: Config, context: GatewayContext): Gateway {
  // The token request has its own timeout. If it shortened the send's, a slow token would make a sent push `unknown`.
  const tokenTimeoutMs = (context.timeoutMs ?? GATEWAY_TIMEOUT_MS) / 2;
  const scope = 'https://www.googleapis.com/auth/firebase.messaging';
  const tokenSource = createTokenSource(context.egress, { ...config, scope, timeoutMs: tokenTimeoutMs });

  async function attemptSend(message: SendRequest): Promise<{ result: SendResult; isTokenStale: boolean }> {
    const token = await tokenSource.getToken();
    let isTokenStale = false;
    if (typeof token !== 'string') return { result: token, isTokenStale };
    const result = await sendOverHttp(context, {
      url: `${config.baseUrl}/v1/projects/${config.projectId}/messages:send`,
      headers: { ...JSON_HEADERS, authorization: `Bearer ${token}` },
      body: buildRequestBody(message),
      secrets: [token],
      parseResponse(response) {
        // A 401 with an FCM error code concerns the project's APNs key, which a new access token does not fix.
        isTokenStale = response.status === 401 && !parseError(response).fcmCode;
        return parseSendResponse(response);
      },
    });
    if (isTokenStale) tokenSource.invalidateToken(token);
    return { result, isTokenStale };
  }

  return {
    async send(message) {
      const startedAt = performance.now();
      const first = await attemptSend(message);
      const hasTimeToRenew = performance.now() - startedAt < tokenTimeoutMs;
      return first.isTokenStale && hasTimeToRenew ? (await attemptSend(message)).result : first.result;
    },
  };
}

export const fcm: ProviderType<Config> = {
  channels: ['PUSH'],
  config: configSchema,
  secrets: ['privateKey'],
  getCapabilities: () => ({ receipts: 'none', idempotent: false, fields: ['url', 'imageUrl', 'data', 'actions'] }),
  validateContent: (_config, _channel, content) => validateContent(content),
  connect,
};
