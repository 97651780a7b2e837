import { createECDH } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { NIL } from 'uuid';
import { z } from 'zod';
import type { MessageContent } from '../../domain/channels/message-content.ts';
import type { SendResult } from '../../domain/providers/gateway.ts';
import { createParsableStringSchema } from '../config-fields.ts';
import { classifyGatewayError } from '../error-table.ts';
import type { HttpResponse } from '../http/http-call.ts';
import { sendOverHttp, toSendFailure } from '../http/http-send.ts';
import { tryParseJson } from '../json.ts';
import { computeTtlSeconds, validatePayloadSize } from '../limits.ts';
import type { Gateway, GatewayContext, ProviderType } from '../provider.ts';
import { optionalTextSchema } from '../response-text.ts';
import { WEB_PUSH_ERRORS } from './webpush-errors.ts';

/** A push service must accept 4,096 bytes, of which the encryption uses 103 (RFC 8291, section 4). */
const MAX_PAYLOAD_BYTES = 3993;
const MAX_TTL_SECONDS = 28 * 24 * 60 * 60;
/** A VAPID token is valid for 12 hours, and Apple asks that it is renewed at most once an hour. */
const AUTHORIZATION_CACHE = { max: 100, ttl: 6 * 60 * 60 * 1000 };

function derivePublicKey(privateKey: string): string {
  const ecdh = createECDH('prime256v1');
  ecdh.setPrivateKey(privateKey, 'base64url');
  return ecdh.getPublicKey('base64url');
}

const configSchema = z
  .strictObject({
    subject: z
      .string()
      .max(200)
      .regex(/^(?:mailto:[\w.+-]+@|https:\/\/)[a-z\d-]+(?:\.[a-z\d-]+)+(?:\/[!-~]*)?$/i, {
        error: 'must be a mailto: or https: URL with a domain name',
      })
      .describe('A `mailto:` or `https:` URL at which push services can contact you'),
    publicKey: z.string().max(87).describe('The VAPID public key in base64url, which is the `applicationServerKey`'),
    privateKey: createParsableStringSchema(
      (key) => /^[\w-]{43}$/.test(key) && derivePublicKey(key) !== '',
      'must be a P-256 private key of 32 bytes, in base64url without padding',
    ).describe('Secret. The VAPID private key in base64url'),
  })
  .meta({
    description: 'Web Push to browsers (RFC 8030, 8291 and 8292). It sends to `webPushSubscriptions`.',
    examples: [{ subject: 'mailto:ops@example.com', publicKey: 'your-public-key', privateKey: 'your-private-key' }],
  });
type Config = z.infer<typeof configSchema>;

function buildPayload({ subject, body, url, imageUrl, actions, data }: MessageContent, notificationId: string): string {
  return JSON.stringify({ notificationId, title: subject, body, url, imageUrl, actions, data });
}

/** Apple's service sets `reason`, and Mozilla's sets `message`. */
const errorSchema = z.object({ reason: optionalTextSchema, message: optionalTextSchema });

function parseSendResponse(response: HttpResponse): SendResult {
  const { status, text } = response;
  if (status === 201 || status === 202) return { outcome: 'accepted' };
  const error = tryParseJson(text, errorSchema);
  // Google's service responds with a line of plain text.
  const errorText = error ? (error.reason ?? error.message) : /^[^<{\n]+/.exec(text)?.[0];
  return toSendFailure(response, errorText, classifyGatewayError(WEB_PUSH_ERRORS, { status }));
}

/** Otherwise a few subscriptions with a blocked, slow or failing endpoint would stop the messages to all others. */
function toMessageScopedResult(result: SendResult): SendResult {
  if (result.outcome === 'account-fault') return { ...result, outcome: 'permanent' };
  return result.outcome === 'retryable' || result.outcome === 'unknown' ? { ...result, isMessageScoped: true } : result;
}

function connect({ subject, publicKey, privateKey }: Config, context: GatewayContext): Gateway {
  const authorizationByOrigin = new LRUCache<string, string>(AUTHORIZATION_CACHE);

  return {
    async send(message) {
      const { address, webPushKeys } = message;
      if (!webPushKeys) return { outcome: 'permanent', reason: 'The subscription has no encryption keys' };
      // The library's own sender is not used, because it would bypass `egress`.
      const { encrypt, getVapidHeaders } = await import('web-push');
      const { origin } = new URL(address);
      const authorization =
        authorizationByOrigin.get(origin) ??
        getVapidHeaders(origin, subject, publicKey, privateKey, 'aes128gcm').Authorization;
      authorizationByOrigin.set(origin, authorization, { noUpdateTTL: true });
      const payload = buildPayload(message, message.notificationId);
      const result = await sendOverHttp(context, {
        url: address,
        headers: {
          authorization,
          'content-type': 'application/octet-stream',
          'content-encoding': 'aes128gcm',
          ttl: String(computeTtlSeconds(message.expiresAt, MAX_TTL_SECONDS)),
          urgency: 'high',
          // A resend replaces a message with the same topic that is not yet delivered. The limit is 32 characters.
          topic: message.idempotencyKey.replaceAll('-', ''),
        },
        body: encrypt(webPushKeys.p256dh, webPushKeys.auth, payload, 'aes128gcm').cipherText,
        secrets: [authorization],
        parseResponse: parseSendResponse,
      });
      return toMessageScopedResult(result);
    },
  };
}

export const webpush: ProviderType<Config> = {
  channels: ['PUSH'],
  config: configSchema,
  secrets: ['privateKey'],
  validateConfig: ({ publicKey, privateKey }) =>
    publicKey === derivePublicKey(privateKey)
      ? undefined
      : { path: 'publicKey', code: 'invalid', message: 'must be the public key of privateKey, without padding' },
  getCapabilities: () => ({
    receipts: 'none',
    idempotent: false,
    addressField: 'webPushSubscriptions',
    fields: ['url', 'imageUrl', 'data', 'actions'],
  }),
  validateContent: (_config, _channel, content) =>
    validatePayloadSize(content, Buffer.byteLength(buildPayload(content, NIL)), MAX_PAYLOAD_BYTES),
  connect,
};
