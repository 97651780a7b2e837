import { generateKeyPairSync, randomUUID, verify } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http2';
import { text } from 'node:stream/consumers';
import { startHttpSimulator } from '../../simulators/http-simulator.ts';

const teamId = 'DEF123GHIJ';
const keyId = 'ABC123DEFG';
const bundleId = 'com.example.bank';
export const APNS_TOKEN = 'a1b2c3d4'.repeat(8);

export function generateApnsKey() {
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  return privateKey.export({ type: 'pkcs8', format: 'pem' });
}
const privateKey = generateApnsKey();

const buildError = (status, reason) => ({ status, body: JSON.stringify({ reason }) });

/** Apple's responses for each entry of the adapter's error table. */
export const APNS_ERROR_RESPONSES = {
  unregistered: [buildError(410, 'Unregistered'), buildError(410, 'ExpiredToken')],
  foreignToken: [buildError(400, 'BadDeviceToken'), buildError(400, 'DeviceTokenNotForTopic')],
  invalidPayload: [buildError(413, 'PayloadTooLarge'), buildError(400, 'PayloadEmpty')],
  deviceRateLimit: [buildError(429, 'TooManyRequests')],
  staleProviderToken: [buildError(403, 'ExpiredProviderToken'), buildError(429, 'TooManyProviderTokenUpdates')],
  unavailable: [buildError(400, 'IdleTimeout'), buildError(500, 'InternalServerError'), buildError(503, 'Shutdown')],
  invalidTopic: [buildError(400, 'TopicDisallowed'), buildError(400, 'BadTopic'), buildError(400, 'MissingTopic')],
  invalidKey: [buildError(403, 'InvalidProviderToken'), buildError(403, 'Forbidden')],
};
const ERROR_RESPONSES = {
  retryable: APNS_ERROR_RESPONSES.deviceRateLimit[0],
  permanent: APNS_ERROR_RESPONSES.invalidPayload[0],
  'dead-address': APNS_ERROR_RESPONSES.unregistered[0],
  'account-fault': APNS_ERROR_RESPONSES.invalidTopic[0],
};

/** Verifies with `node:crypto`, which is independent of the library that signs. */
function validateProviderToken(authorization = '') {
  const [header = '', claims = '', signature = ''] = authorization.replace(/^bearer /, '').split('.');
  const key = { key: privateKey, dsaEncoding: 'ieee-p1363' };
  if (!verify('sha256', Buffer.from(`${header}.${claims}`), key, Buffer.from(signature, 'base64url')))
    return APNS_ERROR_RESPONSES.invalidKey[0];
  const [{ alg, kid }, { iss, iat }] = [header, claims].map((part) => JSON.parse(Buffer.from(part, 'base64url')));
  if (alg !== 'ES256' || kid !== keyId || iss !== teamId) return APNS_ERROR_RESPONSES.invalidKey[0];
  return Date.now() / 1000 - iat < 3600 ? undefined : APNS_ERROR_RESPONSES.staleProviderToken[0];
}

function validateMessage(headers, body) {
  if (headers['apns-topic'] !== bundleId) return APNS_ERROR_RESPONSES.foreignToken[1];
  return Buffer.byteLength(body) > 4096 ? APNS_ERROR_RESPONSES.invalidPayload[0] : undefined;
}

/** Serves HTTP/2 without TLS. `sessions` has one entry for each connection. */
export async function startApnsSimulator({ maxConcurrentStreams = 1000 } = {}) {
  const sessions = [];
  const server = createServer({ settings: { maxConcurrentStreams } });
  server.on('session', (session) => sessions.push(session));

  async function startHttp2Server(handleRequest) {
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const url = `http://127.0.0.1:${server.address().port}`;
    server.on('request', async (request, response) => {
      const body = await text(request).catch(() => '');
      if (body) await handleRequest({ url: new URL(url + request.url), headers: request.headers, body }, response);
    });
    const close = () =>
      new Promise((resolve) => {
        server.close(resolve);
        for (const session of sessions) session.destroy();
      });
    return { url, close };
  }

  const protocol = {
    parseRequest({ url, headers, body }) {
      const address = /^\/3\/device\/(\w+)$/.exec(url.pathname)?.[1];
      if (!address) return buildError(404, 'BadPath');
      const { title, body: content } = JSON.parse(body).aps.alert;
      return {
        submission: {
          channel: 'PUSH',
          address,
          subject: title,
          content,
          messageId: headers['apns-id'] ?? randomUUID(),
        },
        rejection: validateProviderToken(headers.authorization) ?? validateMessage(headers, body),
      };
    },
    buildSuccessResponse: ({ messageId }) => ({ status: 200, headers: { 'apns-id': messageId }, body: '' }),
    buildErrorResponse: (_call, { rejectAs }) => ERROR_RESPONSES[rejectAs],
    buildReceipt: () => undefined,
  };
  const simulator = await startHttpSimulator(protocol, 0, startHttp2Server);
  return {
    ...simulator,
    destination: { address: APNS_TOKEN },
    server,
    sessions,
    config: { teamId, keyId, privateKey, bundleId, baseUrl: simulator.url },
  };
}
