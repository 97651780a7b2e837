import { createECDH } from 'node:crypto';
import { expect, test } from 'vitest';
import { generateVAPIDKeys } from 'web-push';
import { createCircuitBreakers } from '../../../../services/sending/circuit-breakers.ts';
import { buildSendRequest, connectToSimulator } from '../../../simulators/provider-fixture.ts';
import { decryptWebPush, startWebPushSimulator } from '../../../simulators/webpush.ts';

const connect = (options = {}) => connectToSimulator('webpush', startWebPushSimulator(), options);

test("the simulator's device decrypts the example of RFC 8291", async () => {
  const deviceKey = createECDH('prime256v1');
  deviceKey.setPrivateKey('q1dXpw3UpT5VOmu_cf_v6ih07Aems3njxI-JWgLcM94', 'base64url');
  const ciphertext = Buffer.from(
    'DGv6ra1nlYgDCS1FRnbzlwAAEABBBP4z9KsN6nGRTbVYI_c7VJSPQTBtkgcy27mlmlMoZIIgDll6e3vCYLocInmYWAmS6TlzAC8wEqKK6PBru3jl7A_yl95bQpu6cVPTpK4Mqgkf1CXztLVBSt2Ks3oZwbuwXPXLWyouBWLVWGNWQexSgSxsj_Qulcy4a-fN',
    'base64url',
  );
  expect(await decryptWebPush(ciphertext, deviceKey, Buffer.from('BTBZMqHH6r4Tts7J_aSIgg', 'base64url'))).toBe(
    'When I grow up, I want to be a watermelon',
  );
});

test('encrypts the payload with its rich fields, and reuses the VAPID token', async () => {
  const { simulator, gateway } = await connect();
  const richFields = {
    url: 'https://example.com/bill',
    imageUrl: 'https://example.com/a.png',
    data: { title: '帳單' },
    actions: [{ label: 'Pay', url: 'https://example.com/pay' }],
  };
  const request = buildSendRequest('PUSH', { ...simulator.destination, ...richFields });
  await gateway.send(request);
  await gateway.send(request);

  const [first, second] = simulator.messages;
  const { notificationId, subject: title, body } = request;
  expect(first.payload).toEqual({ notificationId, title, body, ...richFields });
  expect(first.request.body).not.toContain(body);
  expect(Number(first.request.headers.ttl)).toBeLessThanOrEqual(600);
  const { authorization, topic } = first.request.headers;
  expect(second.request.headers).toMatchObject({ authorization, topic });
});

test("signs a token for each push service's origin", async () => {
  const { simulator, gateway } = await connect();
  const other = (await connect()).simulator;
  for (const { destination } of [simulator, other])
    expect(await gateway.send(buildSendRequest('PUSH', destination))).toEqual({ outcome: 'accepted' });
});

test.each([
  ['is blocked by the egress check', { allow: [] }, {}],
  ['redirects', {}, { status: 307, headers: { location: '/elsewhere' } }],
  ['is unavailable', {}, { status: 503, retryAfter: 60 }],
  ['drops the connection', {}, { drop: 'after-accepting' }],
])('an endpoint that %s neither opens the circuit nor pauses the provider', async (_label, options, behavior) => {
  const { simulator, gateway } = await connect(options);
  simulator.setBehavior(() => behavior);
  const breakers = createCircuitBreakers();
  const account = { id: 'provider-1', version: 1 };
  for (let callCount = 0; callCount < 6; callCount++) {
    const request = buildSendRequest('PUSH', simulator.destination);
    const result = await breakers.trackCall(account, gateway.send(request), request);
    expect(result.outcome).not.toBe('accepted');
  }
  expect([breakers.getOpenCircuit(account), breakers.getPauseMs(account, false)]).toEqual([undefined, 0]);
});

test('rejects a publicKey that does not belong to privateKey', async () => {
  const { provider, config } = await connect();
  const { publicKey } = generateVAPIDKeys();
  expect(provider.validateConfig(config, ['PUSH'])).toBeUndefined();
  expect(provider.validateConfig({ ...config, publicKey }, ['PUSH'])).toMatchObject({ path: 'publicKey' });
});
