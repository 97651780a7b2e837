import { describe, expect } from 'vitest';
import { PAYMENT_REQUEST } from '../../harness/api-client.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import {
  buildSmsRequest,
  createTenantTest,
  EMAIL_AND_SMS_REQUEST,
  EMAIL_REQUEST,
  getIsoTimeFromNow,
  getTimeline,
  HOUR_MS,
  listAttempts,
  listEvents,
  NO_EARLY_RETRY,
  PHONE,
  SMS_REQUEST,
  saveTemplateContent,
  sendAndWaitForResult,
  waitForDeliveryStatus,
  waitForGatewayCall,
} from '../../support/tenant-test.ts';

const test = createTenantTest(setUpSharedServer());

describe.concurrent('scheduling and expiry', () => {
  test('sendAt defers sending, uses the content at acceptance, and expires 24 hours after release', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider();
    await api.requestOrThrow('PUT', '/recipients/p-1', { phone: PHONE });
    await saveTemplateContent(api, 'NEWS', ['SMS'], 'As accepted');
    const sendAt = getIsoTimeFromNow(3000);
    const id = await api.sendNotification({ templateCode: 'NEWS', partyId: 'p-1', sendAt });
    await saveTemplateContent(api, 'NEWS', ['SMS'], 'As changed');

    const notification = await api.waitForFinalStatus(id);

    expect(gateway.messages).toMatchObject([{ content: 'As accepted' }]);
    expect((await listAttempts(api, id))[0].at >= sendAt).toBe(true);
    const releaseTime = Math.max(Date.parse(sendAt), Date.parse(notification.createdAt));
    expect((Date.parse(notification.expiresAt) - releaseTime) / 1000).toBeCloseTo(24 * 3600, 1);
  });

  test('a sendAt far in the past sends immediately and does not expire', async ({ api, addSureNotifyProvider }) => {
    await addSureNotifyProvider();
    expect(await sendAndWaitForResult(api, { ...SMS_REQUEST, sendAt: getIsoTimeFromNow(-48 * HOUR_MS) })).toMatchObject(
      { status: 'SENT' },
    );
  });

  test('an expired notification never reaches the gateway', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider();
    expect(await sendAndWaitForResult(api, { ...SMS_REQUEST, expiresAt: getIsoTimeFromNow(-1000) })).toMatchObject({
      failCode: 'EXPIRED',
    });
    expect(gateway.calls).toEqual([]);
  });

  test.for([
    ['a retry', { status: 500 }],
    ['provider account recovery', { rejectAs: 'account-fault' }],
  ] as const)('expiry ends the wait for %s', async ([, behavior], { api, addSureNotifyProvider }) => {
    (await addSureNotifyProvider(NO_EARLY_RETRY)).setBehavior(() => behavior);
    const notification = await sendAndWaitForResult(api, { ...SMS_REQUEST, expiresAt: getIsoTimeFromNow(4000) });
    expect(notification).toMatchObject({ status: 'FAILED', failCode: 'EXPIRED', deliveries: [{ status: 'FAILED' }] });
  });
});

describe.concurrent('a delivery counts as sent when its final status is', () => {
  test.for([
    ['ACCEPTED, when the provider has receipts disabled', SMS_REQUEST, { receiptTimeout: '0s' }, [], 'ACCEPTED'],
    ['DELIVERED, on the receipt of an SMS', SMS_REQUEST, {}, ['delivery'], 'DELIVERED'],
    [
      'RELAYED, when no bounce follows the receipt of an email',
      EMAIL_REQUEST,
      { bounceGrace: '1s' },
      ['delivery'],
      'RELAYED',
    ],
    ['UNCONFIRMED, when no receipt arrives', SMS_REQUEST, { receiptTimeout: '1s' }, [], 'UNCONFIRMED'],
  ] as const)('%s', async ([, request, settings, receipts, status], { api, addSureNotifyProvider }) => {
    (await addSureNotifyProvider(settings)).setBehavior(() => ({ receipts }));
    const notification = await sendAndWaitForResult(api, request);

    expect(notification).toMatchObject({
      status: 'SENT',
      failCode: null,
      deliveries: [{ status, provider: 'main', attempts: 1 }],
    });
    expect((await listEvents(api, notification.notificationId)).map(({ payload }) => payload)).toEqual([
      { notificationId: notification.notificationId, channels: request.preferredChannels, sentAt: notification.sentAt },
    ]);
  });
});

describe.concurrent('a delivery', () => {
  test('is PENDING during the call, and ACCEPTED while it waits for the receipt', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider();
    const { promise: stallPromise, resolve: endStall } = Promise.withResolvers<void>();
    gateway.setBehavior(() => ({ stall: stallPromise, receipts: [] }));
    const id = await api.sendNotification(SMS_REQUEST);
    const { messageId } = await waitForGatewayCall(gateway);
    expect(await api.requestOrThrow('GET', `/notifications/${id}`)).toMatchObject({
      deliveries: [{ status: 'PENDING' }],
    });

    endStall();
    expect(await waitForDeliveryStatus(api, id, 'SMS', 'ACCEPTED')).toMatchObject({ status: 'QUEUED', sentAt: null });
    await gateway.postReceipt(messageId, 'delivery');
    expect(await api.waitForFinalStatus(id)).toMatchObject({ status: 'SENT' });
  });

  test('is BOUNCED when a bounce follows the receipt within bounceGrace', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider({ bounceGrace: '1h' });
    const id = await api.sendNotification(EMAIL_REQUEST);
    const { messageId } = await waitForGatewayCall(gateway);
    await gateway.waitForReceipts();
    expect(await waitForDeliveryStatus(api, id, 'EMAIL', 'ACCEPTED')).toMatchObject({ status: 'QUEUED' });

    await gateway.postReceipt(messageId, 'bounce');

    expect(await api.waitForFinalStatus(id)).toMatchObject({
      failCode: 'BOUNCED',
      deliveries: [{ status: 'BOUNCED' }],
    });
  });

  test.for([
    ['delivery', 'DELIVERED'],
    ['permanent-bounce', 'BOUNCED'],
  ] as const)(
    "gets a %s from SureNotify's event query when no webhook arrives",
    async ([kind, status], { api, addSureNotifyProvider }) => {
      (await addSureNotifyProvider({ receiptTimeout: '1s' })).setBehavior(() => ({ receipts: [{ kind, times: 0 }] }));
      expect(await sendAndWaitForResult(api, SMS_REQUEST)).toMatchObject({ deliveries: [{ status }] });
    },
  );

  test.for(['list', 'map'] as const)(
    'is FAILED, with the reason, on a 200 whose failure is a %s',
    async (shape, { api, addSureNotifyProvider }) => {
      const gateway = await addSureNotifyProvider();
      gateway.setBehavior(({ address }) => ({ failure: { shape, reason: `${address} is on the block list` } }));
      const notification = await sendAndWaitForResult(api, EMAIL_REQUEST);

      expect(notification).toMatchObject({
        status: 'FAILED',
        failCode: 'REJECTED',
        deliveries: [{ status: 'FAILED' }],
      });
      expect(notification.failReason).toBe('EMAIL: m***@example.com is on the block list');
      expect(gateway.calls).toHaveLength(1);
      expect(await api.listItems('/suppressions')).toEqual([]);
    },
  );

  test('to a dead address fails, and the next one is SUPPRESSED without a call', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider();
    gateway.setBehavior(() => ({ rejectAs: 'dead-address' }));
    expect(await sendAndWaitForResult(api, SMS_REQUEST)).toMatchObject({ failCode: 'REJECTED' });
    expect(await sendAndWaitForResult(api, SMS_REQUEST)).toMatchObject({
      failCode: 'SUPPRESSED',
      deliveries: [{ status: 'SUPPRESSED', attempts: 0 }],
    });
    expect(gateway.calls).toHaveLength(1);
  });

  test.for([
    ['no recipient is specified', {}],
    ['the party is unknown', { partyId: 'p-2' }],
    [
      '`to` has no address for the channel, although the stored recipient does',
      { partyId: 'p-1', to: { email: 'mei@example.com' } },
    ],
  ] as const)('is NO_ADDRESS when %s', async ([, recipient], { api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider();
    await api.requestOrThrow('PUT', '/recipients/p-1', { phone: PHONE });
    expect(
      await sendAndWaitForResult(api, { ...PAYMENT_REQUEST, preferredChannels: ['SMS'], ...recipient }),
    ).toMatchObject({
      failCode: 'NO_ADDRESS',
      deliveries: [{ status: 'NO_ADDRESS' }],
    });
    expect(gateway.calls).toEqual([]);
  });
});

describe.concurrent('retries', () => {
  test('keep the status QUEUED, increment retryCount, and never repeat a successful channel', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider();
    const { promise: stallPromise, resolve: endStall } = Promise.withResolvers<void>();
    gateway.setBehavior(({ channel, attempt }) =>
      channel === 'SMS' ? (attempt < 3 ? { status: 500 } : { stall: stallPromise }) : {},
    );
    const id = await api.sendNotification(EMAIL_AND_SMS_REQUEST);
    expect(await api.waitForNotification(id, ({ retryCount }) => retryCount === 2)).toMatchObject({ status: 'QUEUED' });
    endStall();

    expect(await api.waitForFinalStatus(id)).toMatchObject({
      status: 'SENT',
      retryCount: 2,
      deliveries: [{ attempts: 1 }, { attempts: 3, reason: null }],
    });
    expect(gateway.calls.filter(({ channel }) => channel === 'EMAIL')).toHaveLength(1);
  });

  test('end after maxAttempts', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider({ retry: { maxAttempts: 3, initialInterval: '50ms' } });
    gateway.setBehavior(() => ({ status: 502, body: '<html>Bad gateway</html>' }));
    expect(await sendAndWaitForResult(api, SMS_REQUEST)).toMatchObject({
      failCode: 'RETRIES_EXHAUSTED',
      failReason: expect.stringContaining('HTTP 502'),
      retryCount: 3,
    });
    expect(gateway.calls).toHaveLength(3);
  });

  test('deliver every notification exactly once after a period of HTTP 500 responses', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider({
      receiptTimeout: '0s',
      retry: { maxAttempts: 100, initialInterval: '200ms' },
    });
    gateway.setBehavior(() => ({ status: 500 }));
    const requests = Array.from({ length: 10 }, (_, index) => buildSmsRequest(index));
    const ids = await Promise.all(requests.map((request) => api.sendNotification(request)));
    await waitForGatewayCall(gateway, 7);

    gateway.setBehavior();

    for (const id of ids) expect(await api.waitForFinalStatus(id)).toMatchObject({ status: 'SENT' });
    expect(gateway.messages.map(({ address }) => address).sort()).toEqual(requests.map(({ to }) => to.phone));
  });

  test('stop when the address is suppressed between attempts', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider();
    const { promise: stallPromise, resolve: endStall } = Promise.withResolvers<void>();
    gateway.setBehavior(() => ({ status: 500, stall: stallPromise }));
    const id = await api.sendNotification(SMS_REQUEST);
    await waitForGatewayCall(gateway);
    await api.requestOrThrow('POST', '/suppressions', { address: PHONE, reason: 'Asked at the counter' });
    endStall();

    expect(await api.waitForFinalStatus(id)).toMatchObject({ failCode: 'SUPPRESSED' });
    expect(gateway.calls).toHaveLength(1);
  });

  test('are not consumed by an invalid provider API key, and sending resumes once it is corrected', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider({ retry: { maxAttempts: 1, initialInterval: '100ms' } });
    const { settings } = gateway;
    await api.requestOrThrow('PUT', '/providers/main', {
      ...settings,
      config: { ...settings.config, apiKey: 'wrong' },
    });
    const id = await api.sendNotification(SMS_REQUEST);
    await waitForGatewayCall(gateway, 3);
    expect(await api.requestOrThrow('GET', `/notifications/${id}`)).toMatchObject({
      status: 'QUEUED',
      retryCount: 0,
      deliveries: [{ status: 'PENDING', attempts: 0, reason: expect.stringContaining('403') }],
    });

    await api.requestOrThrow('PUT', '/providers/main', settings);

    expect(await api.waitForFinalStatus(id)).toMatchObject({ status: 'SENT', deliveries: [{ attempts: 1 }] });
    expect((await getTimeline(api, id)).filter(({ outcome }) => outcome === 'account-fault')).toHaveLength(1);
  });
});
