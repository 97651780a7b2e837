import { expect, onTestFinished, test, vi } from 'vitest';
import { buildMitakeCallback, buildMitakeError, startMitakeSimulator } from '../../../simulators/mitake.ts';
import { buildSendRequest, connectToSimulator } from '../../../simulators/provider-fixture.ts';

const connect = (config = {}) => connectToSimulator('mitake', startMitakeSimulator(), { config });
const readForm = (call) => Object.fromEntries(new URLSearchParams(call.request.body));

test('sends a national number, the client id, the callback URL and ASCII 6 for each line break', async () => {
  const { simulator, gateway, webhookUrl } = await connect();
  const request = buildSendRequest('SMS', { body: '第一行\r\n第二行\nthird line' });
  await gateway.send(request);
  await gateway.send(buildSendRequest('SMS', { address: '+819012345678' }));
  expect(simulator.calls.map(readForm)).toMatchObject([
    {
      dstaddr: '0912345678',
      smbody: '第一行\x06第二行\x06third line',
      clientid: request.idempotencyKey,
      response: `${webhookUrl}/${simulator.config.webhookSecret}`,
    },
    { dstaddr: '+819012345678' },
  ]);
});

test("sends the expiry in Taiwan's time zone, at most 24 hours ahead", async () => {
  const { simulator, gateway } = await connect();
  vi.useFakeTimers({ toFake: ['Date'], now: new Date('2027-01-31T20:00:00Z') });
  onTestFinished(() => void vi.useRealTimers());
  for (const expiresAt of ['2027-01-31T20:05:00Z', '2027-03-01T00:00:00Z'])
    await gateway.send(buildSendRequest('SMS', { expiresAt: new Date(expiresAt) }));
  expect(simulator.calls.map((call) => readForm(call).vldtime)).toEqual(['20270201040500', '20270202040000']);
});

test('returns the original messageId for a repeated client id', async () => {
  const { simulator, gateway } = await connect();
  const request = buildSendRequest('SMS');
  const expected = await gateway.send(request);
  expect(await gateway.send(request)).toEqual(expected);
  expect(simulator.messages).toMatchObject([{ messageId: expected.messageId }]);
});

test.each([
  ['[1]\r\nmsgid=#000000013\r\nstatuscode=1\r\nAccountPoint=126', { outcome: 'accepted', messageId: '000000013' }],
  ['[1]\nmsgid=0000000014\nstatuscode=4\nDuplicate=Y\n', { outcome: 'accepted', messageId: '0000000014' }],
  ['[1]\r\nstatuscode=1\r\n', { outcome: 'unknown' }],
  [buildMitakeError('q').body, { outcome: 'unknown', reason: 'HTTP 200: statuscode q, which is not documented' }],
])('parses the response %j', async (body, expected) => {
  const { simulator, gateway } = await connect();
  simulator.setBehavior(() => ({ status: 200, body }));
  expect(await gateway.send(buildSendRequest('SMS'))).toMatchObject(expected);
});

test('limits the text to maxSegments', async () => {
  const { provider, config } = await connect();
  const validate = (length, maxSegments) =>
    provider.validateContent({ ...config, maxSegments }, 'SMS', { body: '字'.repeat(length) });
  expect([validate(70, 1), validate(134, 2)]).toEqual([undefined, undefined]);
  expect(validate(71, 1)).toBe('The text has 2 segments, and the limit is 1');
  expect(validate(135, 2)).toBe('The text has 3 segments, and the limit is 2');
});

test.each([['0', []], ['2', []], ['4', ['delivery']], ...['5', '6', '7', '8', '9'].map((flag) => [flag, ['bounce']])])(
  'parses and acknowledges a callback with StatusFlag %s',
  async (StatusFlag, expectedKinds) => {
    const { simulator, webhookUrl, parseWebhook } = await connect();
    const fields = { msgid: '#000000013', statuscode: '0', StatusFlag };
    const callback = buildMitakeCallback(`${webhookUrl}/${simulator.config.webhookSecret}`, fields);
    expect(await parseWebhook(callback, callback.url)).toMatchObject({
      receipts: [...expectedKinds].map((kind) => ({ messageId: '000000013', kind })),
      reply: { contentType: 'text/plain', body: 'magicid=sms_gateway_rpack\nmsgid=#000000013\n' },
    });
  },
);

test.each([{ StatusFlag: '4' }, { msgid: '1\nmagicid=x', StatusFlag: '4' }, { msgid: '1', statuscode: '4' }])(
  'ignores the callback %j',
  async (fields) => {
    const { simulator, webhookUrl, parseWebhook } = await connect();
    const callback = buildMitakeCallback(`${webhookUrl}/${simulator.config.webhookSecret}`, fields);
    expect(await parseWebhook(callback, callback.url)).toMatchObject({ status: 'ignored' });
  },
);

test('queries the status of a message whose callback never arrived', async () => {
  const { simulator, gateway } = await connect();
  simulator.setBehavior(({ attempt }) => ({ receipts: attempt === 1 ? [{ kind: 'delivery', times: 0 }] : [] }));
  const delivered = await gateway.send(buildSendRequest('SMS'));
  const pending = await gateway.send(buildSendRequest('SMS'));
  await simulator.waitForReceipts();
  const query = (messageId) => gateway.queryReceipts({ channel: 'SMS', messageId });

  expect(await query(delivered.messageId)).toEqual({
    receipts: [{ messageId: delivered.messageId, kind: 'delivery', occurrence: '' }],
  });
  expect(await query(pending.messageId)).toEqual({ receipts: [] });
  expect(await query('1')).toEqual({ receipts: [], error: expect.stringContaining('no known status') });
});

test('reserves at most maxConnections connections, and serves a critical message first', async () => {
  const { connections } = (await connect({ maxConnections: 1 })).gateway;
  const first = connections.reserveIdle();
  expect(connections.reserveIdle()).toBeUndefined();
  expect(await connections.reserve({ isCritical: true, timeoutMs: 1 })).toBeUndefined();

  const normal = connections.reserve({ isCritical: false, timeoutMs: 60_000 });
  const critical = connections.reserve({ isCritical: true, timeoutMs: 60_000 });
  expect(await first.send(buildSendRequest('SMS'))).toMatchObject({ outcome: 'accepted' });
  first.release();
  expect(await Promise.race([normal.then(() => 'normal'), critical.then(() => 'critical')])).toBe('critical');
  expect(connections.reserveIdle()).toBeUndefined();

  (await critical).release();
  (await normal).release();
  expect(connections.reserveIdle()).toBeDefined();
});
