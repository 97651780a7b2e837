import { createHmac } from 'node:crypto';
import { expect, test } from 'vitest';
import { buildStandardWebhook, startHttpGatewaySimulator } from '../../../simulators/http-gateway.ts';
import { buildSendRequest, connectToSimulator } from '../../../simulators/provider-fixture.ts';

const connect = (config = {}) => connectToSimulator('http', startHttpGatewaySimulator(), { config });

test('sends a request in the documented format', async () => {
  const { simulator, config, gateway, webhookUrl } = await connect({ authorization: 'Bearer own-token' });
  const message = buildSendRequest('EMAIL', { html: '<html>' });
  const { idempotencyKey: id, notificationId, subject, body } = message;
  await gateway.send(message);
  const { headers, body: rawBody } = simulator.messages[0].request;
  expect(JSON.parse(rawBody)).toEqual({
    ...{ id, notificationId, channel: 'EMAIL', to: 'mei@example.com', subject, body, html: '<html>' },
    ...{ expiresAt: message.expiresAt.toISOString(), receiptUrl: webhookUrl },
  });
  const key = Buffer.from(config.secret.slice('whsec_'.length), 'base64');
  const signature = createHmac('sha256', key)
    .update(`${id}.${headers['webhook-timestamp']}.${rawBody}`)
    .digest('base64');
  expect(headers).toMatchObject({
    authorization: 'Bearer own-token',
    'idempotency-key': `"${id}"`,
    'webhook-id': id,
    'webhook-signature': `v1,${signature}`,
  });
});

test.each([
  [200, { outcome: 'accepted' }, { outcome: 'accepted', messageId: 'key-1' }],
  [200, { outcome: 'dead-address', reason: 'Gone' }, { outcome: 'dead-address', reason: 'HTTP 200: Gone' }],
  [504, { outcome: 'unknown' }, { outcome: 'unknown' }],
  [500, { outcome: 'accepted' }, { outcome: 'retryable' }],
])('maps the response %i %j to %j', async (status, body, expected) => {
  const { simulator, gateway } = await connect();
  simulator.setBehavior(() => ({ status, body: JSON.stringify(body) }));
  expect(await gateway.send(buildSendRequest('SMS', { idempotencyKey: 'key-1' }))).toMatchObject(expected);
});

test('rejects a receipt with a stale timestamp, and ignores a signed receipt of an unknown kind', async () => {
  const { parseWebhook } = await connect();
  const staleWebhook = buildStandardWebhook(
    'r-1',
    { messageId: 'm-1', kind: 'delivery' },
    new Date(Date.now() - 600_000),
  );
  expect(await parseWebhook(staleWebhook)).toEqual({ status: 'bad-signature' });
  expect(await parseWebhook(buildStandardWebhook('r-2', { messageId: 'm-1', kind: 'novel' }))).toMatchObject({
    status: 'ignored',
  });
});

test('enforces the configured maxLength', async () => {
  const { provider, config } = await connect({ maxLength: 3 });
  expect(provider.validateContent(config, 'SMS', { body: 'abc' })).toBeUndefined();
  expect(provider.validateContent(config, 'SMS', { body: 'abcd' })).toContain('limit is 3');
});

test('sends copies and attachments, and reads the address that a failure concerns', async () => {
  const { simulator, gateway } = await connect();
  const email = { cc: ['cc@example.com'], bcc: ['bcc@example.com'], replyTo: 'help@example.com' };
  const metadata = { filename: '帳單.pdf', contentType: 'application/pdf' };
  const failure = { outcome: 'dead-address', address: 'cc@example.com' };
  simulator.setBehavior(() => ({ status: 422, body: JSON.stringify(failure) }));
  const attachments = [{ ...metadata, content: Buffer.from([0, 255]) }];
  expect(await gateway.send(buildSendRequest('EMAIL', { ...email, attachments }))).toMatchObject(failure);
  expect(JSON.parse(simulator.calls[0].request.body)).toMatchObject({
    ...email,
    attachments: [{ ...metadata, contentBase64: 'AP8=' }],
  });
});

test('declares only the fields that the config lists', async () => {
  const { provider, config } = await connect({ fields: ['replyTo'] });
  expect(provider.getCapabilities(config, 'EMAIL').fields).toEqual(['replyTo']);
  expect(provider.getCapabilities({ ...config, fields: undefined }, 'EMAIL').fields).toEqual([]);
});
