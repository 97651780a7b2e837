import { createECDH, hkdfSync, randomBytes, randomUUID } from 'node:crypto';
import { decrypt, encodings } from '@apeleghq/rfc8188';
import { jwtVerify } from 'jose';
import { generateVAPIDKeys } from 'web-push';
import { startHttpSimulator } from '../../simulators/http-simulator.ts';

export const WEB_PUSH_PATH = '/push/subscription-1';
const vapidKeys = generateVAPIDKeys();

const buildError = (status, body) => ({ status, body: typeof body === 'string' ? body : JSON.stringify(body) });

/** Responses of Google's, Mozilla's, Apple's and Microsoft's services for each entry of the adapter's error table. */
export const WEB_PUSH_ERROR_RESPONSES = {
  expiredSubscription: [
    buildError(410, 'push subscription has unsubscribed or expired.\n'),
    buildError(404, { code: 404, errno: 102, error: 'Not Found', message: 'Invalid token' }),
  ],
  vapidRejected: [
    buildError(403, { reason: 'VapidPkHashMismatch' }),
    buildError(401, { code: 401, errno: 109, error: 'Unauthorized', message: 'VAPID public key mismatch' }),
  ],
  invalidRequest: [
    buildError(413, { code: 413, errno: 104, error: 'Payload Too Large', message: 'Data payload too large' }),
    buildError(400, { reason: 'BadWebPushTopic' }),
  ],
  rateLimit: [buildError(429, 'Too many requests'), buildError(406, 'Not Acceptable')],
};
const ERROR_RESPONSES = {
  retryable: WEB_PUSH_ERROR_RESPONSES.rateLimit[0],
  permanent: WEB_PUSH_ERROR_RESPONSES.invalidRequest[0],
  'dead-address': WEB_PUSH_ERROR_RESPONSES.expiredSubscription[0],
};

/** Decrypts as a browser does (RFC 8291), with a library that shares no code with the one that encrypts. */
export async function decryptWebPush(bytes, deviceKey, authSecret) {
  function deriveInputKey(keyId) {
    const senderKey = Buffer.from(keyId);
    const info = Buffer.concat([Buffer.from('WebPush: info\0'), deviceKey.getPublicKey(), senderKey]);
    return hkdfSync('sha256', deviceKey.computeSecret(senderKey), authSecret, info, 32);
  }
  const plaintext = decrypt(encodings.aes128gcm, new Blob([bytes]).stream(), deriveInputKey);
  return Buffer.concat(await Array.fromAsync(plaintext, (chunk) => Buffer.from(chunk))).toString();
}

/** The subscription is restricted to `vapidKeys`, as a browser's is to its `applicationServerKey`. */
async function isAuthorized({ url, headers }) {
  const [, token, publicKey] = /^vapid t=(\S+), k=(\S+)$/.exec(headers.authorization) ?? [];
  if (publicKey !== vapidKeys.publicKey) return false;
  const algorithm = { name: 'ECDSA', namedCurve: 'P-256' };
  const key = await crypto.subtle.importKey('raw', Buffer.from(publicKey, 'base64url'), algorithm, false, ['verify']);
  return jwtVerify(token, key, { audience: url.origin, requiredClaims: ['sub', 'exp'] }).then(Boolean, () => false);
}

function validateMessage({ headers, bytes }) {
  if (bytes.length > 4096) return WEB_PUSH_ERROR_RESPONSES.invalidRequest[0];
  if (!/^\d+$/.test(headers.ttl)) return buildError(400, { reason: 'BadTtl' });
  if (headers['content-encoding'] !== 'aes128gcm') return buildError(400, { reason: 'BadWebPushRequest' });
  return /^[\w-]{0,32}$/.test(headers.topic ?? '') ? undefined : WEB_PUSH_ERROR_RESPONSES.invalidRequest[1];
}

/** A push service with one subscription. Each call has a `payload`: the JSON that the device decrypted. */
export async function startWebPushSimulator() {
  const deviceKey = createECDH('prime256v1');
  const authSecret = randomBytes(16);
  const keys = { p256dh: deviceKey.generateKeys('base64url'), auth: authSecret.toString('base64url') };

  const simulator = await startHttpSimulator({
    async parseRequest(request) {
      if (request.url.pathname !== WEB_PUSH_PATH) return WEB_PUSH_ERROR_RESPONSES.expiredSubscription[1];
      const payload = JSON.parse(await decryptWebPush(request.bytes, deviceKey, authSecret));
      const { title: subject, body: content } = payload;
      return {
        submission: { channel: 'PUSH', address: WEB_PUSH_PATH, subject, content, messageId: randomUUID(), payload },
        rejection: (await isAuthorized(request)) ? validateMessage(request) : WEB_PUSH_ERROR_RESPONSES.vapidRejected[0],
      };
    },
    buildSuccessResponse: ({ messageId }) => ({ status: 201, headers: { location: `/m/${messageId}` }, body: '' }),
    buildErrorResponse: (_call, { rejectAs }) => ERROR_RESPONSES[rejectAs],
    buildReceipt: () => undefined,
  });
  const endpoint = simulator.url + WEB_PUSH_PATH;
  return {
    ...simulator,
    config: { subject: 'mailto:ops@example.com', ...vapidKeys },
    subscription: { endpoint, keys },
    /** The fields of a send request that address the subscription. */
    destination: { address: endpoint, webPushKeys: keys },
  };
}
