import { describe, expect, inject } from 'vitest';
import { computeNotificationId } from '../../../domain/notification/ids.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import {
  buildSmsRequest,
  createTenantTest,
  expectProblem,
  listEvents,
  PHONE,
  SMS_REQUEST,
  saveTemplateContent,
} from '../../support/tenant-test.ts';

const server = setUpSharedServer();
const buildKeyHeader = (key) => ({ 'x-idempotency-key': key });
// The key determines the workflow id, and a workflow can outlive its test. In single-owner mode no tenant separates
// the tests, so each test needs a unique key.
const test = createTenantTest(server).extend<{ key: { 'x-idempotency-key': string }; id: string }>({
  key: ({ task }, use) => use(buildKeyHeader(`order-${task.id}`)),
  id: ({ key }, use) => use(computeNotificationId(key['x-idempotency-key'])),
});

const buildReplayResponse = (notificationId) => ({
  status: 201,
  headers: { 'idempotent-replayed': 'true' },
  body: { notificationId },
});

describe.concurrent('an idempotency key', () => {
  test.skipIf(inject('singleOwner'))(
    'yields the same id as Java, independently in each tenant',
    async ({ api, addSureNotifyProvider }) => {
      await addSureNotifyProvider();
      const otherTenant = await server.api.createTenant();
      await otherTenant.requestOrThrow('PUT', '/providers/log', { type: 'log', channels: ['SMS'], config: {} });

      const key = { 'x-idempotency-key': 'order-20270104-0001' };
      // The result of Java's `UUID.nameUUIDFromBytes("notif:order-20270104-0001".getBytes())`.
      const id = '4c5c8daf-1889-3dcb-bc66-b2c70fc5ea70';

      expect([
        await api.sendNotification(SMS_REQUEST, key),
        await otherTenant.sendNotification(buildSmsRequest(1), key),
      ]).toEqual([id, id]);

      expect(await api.waitForFinalStatus(id)).toMatchObject({ status: 'SENT', deliveries: [{ provider: 'main' }] });
      expect(await otherTenant.waitForFinalStatus(id)).toMatchObject({
        status: 'SENT',
        deliveries: [{ provider: 'log' }],
      });
    },
  );

  test('sent 50 times concurrently produces one notification, one gateway call and one event', async ({
    api,
    key,
    id,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider();
    const responses = await Promise.all(Array.from({ length: 50 }, () => api.postNotification(SMS_REQUEST, key)));

    expect(new Set(responses.map(({ status, body }) => `${status} ${body.notificationNo}`)).size).toBe(1);
    expect(responses.filter(({ headers }) => !headers['idempotent-replayed'])).toMatchObject([{ status: 201 }]);
    await api.waitForFinalStatus(id);
    expect(gateway.calls).toHaveLength(1);
    expect(await api.listItems('/notifications')).toHaveLength(1);
    expect(await listEvents(api, id)).toHaveLength(1);
  });

  const reordered = { to: SMS_REQUEST.to, variables: { currency: 'TWD', amount: 15000 }, preferredChannels: ['SMS'] };
  test.for([
    ['JSON keys in a different order', { ...reordered, templateCode: SMS_REQUEST.templateCode }, buildKeyHeader],
    [
      'null in place of omitted fields',
      { ...SMS_REQUEST, partyId: null, mode: null, to: { phone: PHONE, email: null } },
      buildKeyHeader,
    ],
    ['the standard header', SMS_REQUEST, (key) => ({ 'x-idempotency-key': undefined, 'idempotency-key': key })],
    [
      'both headers, the standard one quoted',
      SMS_REQUEST,
      (key) => ({ ...buildKeyHeader(key), 'idempotency-key': `"${key}"` }),
    ],
  ] as const)('is replayed with %s', async ([, body, buildHeaders], { api, key, id, addSureNotifyProvider }) => {
    await addSureNotifyProvider();
    await api.sendNotification(SMS_REQUEST, key);
    expect(await api.postNotification(body, buildHeaders(key['x-idempotency-key']))).toMatchObject(
      buildReplayResponse(id),
    );
  });

  test('is replayed after completion with the final state, without resending', async ({
    api,
    key,
    id,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider();
    const notification = await api.waitForFinalStatus(await api.sendNotification(SMS_REQUEST, key));

    expect(await api.postNotification(SMS_REQUEST, key)).toMatchObject({
      ...buildReplayResponse(id),
      body: notification,
    });

    await api.waitForFinalStatus(await api.sendNotification(buildSmsRequest(1)));
    expect(gateway.calls.filter(({ address }) => address === PHONE)).toHaveLength(1);
  });

  test('is replayed after a template change that would reject the same body', async ({
    api,
    key,
    id,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider();
    await api.sendNotification(SMS_REQUEST, key);
    await saveTemplateContent(api, SMS_REQUEST.templateCode, ['SMS'], 'Dear {{ name }}');

    expectProblem(await api.postNotification(SMS_REQUEST), 422, 'CC-NOT-1003', 'name');
    expect(await api.postNotification(SMS_REQUEST, key)).toMatchObject(buildReplayResponse(id));
  });

  test('is rejected with a different body, including concurrent requests', async ({
    api,
    key,
    id,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider();
    const responses = await Promise.all([1, 2, 3, 4].map((index) => api.postNotification(buildSmsRequest(index), key)));

    const acceptedIndex = responses.findIndex(({ status }) => status === 201);
    for (const response of responses.toSpliced(acceptedIndex, 1))
      expectProblem(response, 422, 'CC-NOT-1004', 'different body');
    await api.waitForFinalStatus(id);
    expect(gateway.calls).toMatchObject([{ address: buildSmsRequest(acceptedIndex + 1).to.phone }]);
  });
});
