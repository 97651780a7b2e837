import { createPrivateKey } from 'node:crypto';
import { NIL } from 'uuid';
import { z } from 'zod';
import type { MessageContent } from '../../domain/channels/message-content.ts';
import type { SendResult } from '../../domain/providers/gateway.ts';
import { baseUrlSchema, createParsableStringSchema } from '../config-fields.ts';
import { classifyGatewayError } from '../error-table.ts';
import type { HttpResponse } from '../http/http-call.ts';
import { JSON_HEADERS, toSendFailure } from '../http/http-send.ts';
import { createHttp2Client } from '../http/http2-client.ts';
import { tryParseJson } from '../json.ts';
import { computeTtlSeconds, validatePayloadSize } from '../limits.ts';
import type { Gateway, GatewayContext, ProviderType, SendRequest } from '../provider.ts';
import { gatewayIdSchema, optionalTextSchema, sanitizeErrorText } from '../response-text.ts';
import { APNS_ERRORS } from './apns-errors.ts';

const MAX_PAYLOAD_BYTES = 4096;
const MAX_TTL_SECONDS = 30 * 24 * 60 * 60;
/** APNs rejects a provider token after 60 minutes, and a new one within 20 minutes of the last. */
const TOKEN_LIFETIME_MS = 40 * 60 * 1000;

const appleIdSchema = z.string().regex(/^[A-Z\d]{10}$/, 'must be 10 uppercase letters and digits');

const configSchema = z
  .strictObject({
    teamId: appleIdSchema.describe('The Team ID of the Apple developer account'),
    keyId: appleIdSchema.describe('The Key ID of the APNs signing key'),
    privateKey: createParsableStringSchema(
      (pem) => createPrivateKey(pem).asymmetricKeyDetails?.namedCurve === 'prime256v1',
      'must be a P-256 private key in PEM',
    ).describe("Secret. The content of the signing key's `.p8` file"),
    bundleId: z
      .string()
      .regex(/^[A-Za-z\d.-]{1,155}$/, 'must be a bundle id, such as com.example.bank')
      .describe("The app's bundle id, which is the topic"),
    baseUrl: baseUrlSchema
      .default('https://api.push.apple.com')
      .describe('The API origin. A development build of the app needs `https://api.sandbox.push.apple.com`'),
  })
  .meta({
    description: 'Apple Push Notification service, with token-based authentication. It sends to `apnsTokens`.',
    examples: [
      {
        teamId: 'DEF123GHIJ',
        keyId: 'ABC123DEFG',
        privateKey: '-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----\n',
        bundleId: 'com.example.bank',
      },
    ],
  });
type Config = z.infer<typeof configSchema>;

function buildPayload({ subject, body, url, imageUrl, actions, data }: MessageContent, notificationId: string): string {
  // `mutable-content` starts the app's service extension, which downloads the image.
  const aps = { alert: { title: subject, body }, sound: 'default', 'mutable-content': imageUrl ? 1 : undefined };
  return JSON.stringify({ ...data, aps, notificationId, url, imageUrl, actions });
}

async function signProviderToken({ teamId, keyId, privateKey }: Config): Promise<string> {
  const { SignJWT } = await import('jose');
  return new SignJWT({ iss: teamId })
    .setProtectedHeader({ alg: 'ES256', kid: keyId })
    .setIssuedAt()
    .sign(createPrivateKey(privateKey));
}

function buildHeaders({ bundleId }: Config, providerToken: string, message: SendRequest): Record<string, string> {
  const expiration = Math.floor(Date.now() / 1000) + computeTtlSeconds(message.expiresAt, MAX_TTL_SECONDS);
  return {
    ...JSON_HEADERS,
    authorization: `bearer ${providerToken}`,
    'apns-topic': bundleId,
    'apns-push-type': 'alert',
    'apns-priority': '10',
    'apns-expiration': String(expiration),
    'apns-id': message.idempotencyKey,
    // APNs does not deduplicate, but a resend with the same collapse id replaces the first notification on the device.
    'apns-collapse-id': message.idempotencyKey,
  };
}

const errorSchema = z.object({ reason: optionalTextSchema });

function parseSendResponse(response: HttpResponse, errorCode: string | undefined, providerToken: string): SendResult {
  const requestId = gatewayIdSchema.safeParse(response.headers['apns-id']).data;
  if (response.status === 200 && requestId) return { outcome: 'accepted', requestId };
  const classification = classifyGatewayError(APNS_ERRORS, { status: response.status, code: errorCode });
  return toSendFailure(
    response,
    errorCode && sanitizeErrorText(`APNs returned ${errorCode}`, [providerToken]),
    classification,
  );
}

function connect(config: Config, context: GatewayContext): Gateway {
  const client = createHttp2Client(context, config.baseUrl);
  let cachedToken: { value: Promise<string>; renewAt: number } | undefined;

  return {
    async send(message) {
      if (!cachedToken || Date.now() >= cachedToken.renewAt)
        cachedToken = { value: signProviderToken(config), renewAt: Date.now() + TOKEN_LIFETIME_MS };
      const token = cachedToken;
      const providerToken = await token.value;
      const response = await client.post(
        `/3/device/${encodeURIComponent(message.address)}`,
        buildHeaders(config, providerToken, message),
        buildPayload(message, message.notificationId),
      );
      if ('outcome' in response) return response;
      const errorCode = tryParseJson(response.text, errorSchema)?.reason;
      if (errorCode === 'ExpiredProviderToken') token.renewAt = 0;
      return parseSendResponse(response, errorCode, providerToken);
    },
    close: client.close,
  };
}

export const apns: ProviderType<Config> = {
  channels: ['PUSH'],
  config: configSchema,
  secrets: ['privateKey'],
  getCapabilities: () => ({
    receipts: 'none',
    idempotent: false,
    addressField: 'apnsTokens',
    fields: ['url', 'imageUrl', 'data', 'actions'],
  }),
  validateContent: (_config, _channel, content) =>
    validatePayloadSize(content, Buffer.byteLength(buildPayload(content, NIL)), MAX_PAYLOAD_BYTES),
  connect,
};
