import { once } from 'node:events';
import { constants, createSecureServer } from 'node:http2';
import { createServer } from 'node:net';
import { getCACertificates, setDefaultCACertificates } from 'node:tls';
import { expect, onTestFinished, test, vi } from 'vitest';
import { APNS_ERROR_RESPONSES, APNS_TOKEN, startApnsSimulator } from '../../../simulators/apns.ts';
import { createCertificate } from '../../../simulators/certificate.ts';
import { buildSendRequest, connectToSimulator, NEVER_RESOLVES } from '../../../simulators/provider-fixture.ts';

const connect = (options = {}, settings = {}) => connectToSimulator('apns', startApnsSimulator(settings), options);
const buildRequest = (overrides = {}) => buildSendRequest('PUSH', { address: APNS_TOKEN, ...overrides });

async function listenUntilTestEnds(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return server.address().port;
}

test('sends an alert with the rich fields beside aps', async () => {
  const { simulator, gateway } = await connect();
  const richFields = {
    url: 'bank://bill/1',
    imageUrl: 'https://example.com/a.png',
    actions: [{ label: 'Pay', url: 'https://example.com/pay' }],
  };
  const request = buildRequest({ ...richFields, data: { screen: 'bill' } });
  expect(await gateway.send(request)).toEqual({ outcome: 'accepted', requestId: request.idempotencyKey });

  const { headers, body } = simulator.calls[0].request;
  expect(JSON.parse(body)).toEqual({
    aps: { alert: { title: request.subject, body: request.body }, sound: 'default', 'mutable-content': 1 },
    notificationId: request.notificationId,
    screen: 'bill',
    ...richFields,
  });
  expect(headers).toMatchObject({ 'apns-push-type': 'alert', 'apns-collapse-id': request.idempotencyKey });
  expect(Math.abs(headers['apns-expiration'] * 1000 - request.expiresAt)).toBeLessThanOrEqual(2000);
});

test('shares one connection and one provider token, within the limit of concurrent streams', async () => {
  const { simulator, gateway } = await connect({}, { maxConcurrentStreams: 1 });
  const results = await Promise.all(Array.from({ length: 10 }, () => gateway.send(buildRequest())));
  expect(new Set(results.map(({ outcome }) => outcome))).toEqual(new Set(['accepted']));
  expect(simulator.sessions).toHaveLength(1);
  expect(new Set(simulator.calls.map(({ request }) => request.headers.authorization)).size).toBe(1);
});

test('renews the provider token after 20 to 60 minutes, and after APNs reports it expired', async () => {
  const { simulator, gateway } = await connect();
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers());
  simulator.setBehavior(({ attempt }) => (attempt === 4 ? APNS_ERROR_RESPONSES.staleProviderToken[0] : {}));
  for (const elapsedMinutes of [0, 21, 38, 0, 0]) {
    vi.setSystemTime(Date.now() + elapsedMinutes * 60_000);
    await gateway.send(buildRequest());
  }
  const tokens = simulator.calls.map(({ request }) => request.headers.authorization);
  expect(tokens.map((token) => tokens.indexOf(token))).toEqual([0, 0, 2, 2, 4]);
});

test('classifies a refused stream as retryable', async () => {
  const { simulator, gateway } = await connect();
  simulator.server.prependOnceListener('stream', (stream) => {
    stream.on('error', () => {}).close(constants.NGHTTP2_REFUSED_STREAM);
  });
  expect(await gateway.send(buildRequest())).toMatchObject({ outcome: 'retryable' });
});

test('classifies a lost connection as unknown, and reconnects', async () => {
  const { simulator, gateway } = await connect();
  simulator.setBehavior(({ attempt }) => {
    if (attempt > 1) return {};
    simulator.sessions[0].destroy();
    return { stall: NEVER_RESOLVES };
  });
  expect(await gateway.send(buildRequest())).toMatchObject({ outcome: 'unknown' });
  expect(await gateway.send(buildRequest())).toMatchObject({ outcome: 'accepted' });
  expect(simulator.sessions).toHaveLength(2);
});

test('completes the request in flight after GOAWAY, and sends the next on a new connection', async () => {
  const { simulator, gateway } = await connect();
  simulator.setBehavior(({ attempt }) => void (attempt === 1 && simulator.sessions[0].close()));
  expect(await gateway.send(buildRequest())).toMatchObject({ outcome: 'accepted' });
  expect(await gateway.send(buildRequest())).toMatchObject({ outcome: 'accepted' });
  expect(simulator.sessions).toHaveLength(2);
});

test('classifies a connection that closes before the HTTP/2 handshake as retryable', async () => {
  const port = await listenUntilTestEnds(createServer((socket) => socket.resume().end()));
  const { gateway } = await connect({ config: { baseUrl: `http://127.0.0.1:${port}` } });
  expect(await gateway.send(buildRequest())).toMatchObject({ outcome: 'retryable' });
});

test('negotiates HTTP/2 over TLS, and verifies the certificate against the host name', async () => {
  const certificate = await createCertificate();
  const port = await listenUntilTestEnds(
    createSecureServer(certificate, (request, response) => {
      request.resume().on('end', () => response.writeHead(200, { 'apns-id': request.authority }).end());
    }),
  );
  const sendTo = async (host) =>
    (await connect({ config: { baseUrl: `https://${host}:${port}` } })).gateway.send(buildRequest());
  expect(await sendTo('localhost')).toEqual({ outcome: 'retryable', reason: expect.stringContaining('SELF_SIGNED') });

  const defaultCertificates = getCACertificates();
  setDefaultCACertificates([certificate.cert]);
  onTestFinished(() => setDefaultCACertificates(defaultCertificates));
  expect(await sendTo('localhost')).toEqual({ outcome: 'accepted', requestId: `localhost:${port}` });
  expect(await sendTo('127.0.0.1')).toEqual({ outcome: 'retryable', reason: expect.stringContaining('ALTNAME') });
});
