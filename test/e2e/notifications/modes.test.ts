import { describe, expect } from 'vitest';
import { startFcmSimulator } from '../../simulators/fcm.ts';
import { startLineSimulator } from '../../simulators/line.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import {
  ALERT_REQUEST,
  createTenantTest,
  EMAIL_ADDRESS,
  EMAIL_AND_SMS_REQUEST,
  getDeliveryStatuses,
  getIsoTimeFromNow,
  getTimeline,
  listEvents,
  NO_EARLY_RETRY,
  PHONE,
  sendAndWaitForResult,
  waitForDeliveryStatus,
  waitForGatewayCall,
} from '../../support/tenant-test.ts';

const test = createTenantTest(setUpSharedServer());

const EXPLICIT_CHANNELS = { preferredChannels: ['EMAIL', 'SMS'] };
const NO_EMAIL_ADDRESS = { to: { phone: PHONE } };
const FIRST_MODE_REQUEST = { ...EMAIL_AND_SMS_REQUEST, mode: 'first' };

describe.concurrent('mode first', () => {
  test('limits a channel to half of the time remaining until expiresAt', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider(NO_EARLY_RETRY);
    gateway.setBehavior(({ channel }) => (channel === 'EMAIL' ? { status: 500 } : {}));
    const notification = await sendAndWaitForResult(api, {
      ...FIRST_MODE_REQUEST,
      expiresAt: getIsoTimeFromNow(40_000),
    });

    expect(notification).toMatchObject({
      status: 'SENT',
      deliveries: [{ status: 'FAILED', reason: expect.stringContaining('half of the time') }, { status: 'DELIVERED' }],
    });
    const failureEntry = (await getTimeline(api, notification.notificationId)).find(
      ({ status }) => status === 'FAILED',
    );
    expect(Date.parse(failureEntry.at)).toBeGreaterThanOrEqual(
      (Date.parse(notification.createdAt) + Date.parse(notification.expiresAt)) / 2 - 1,
    );
  });

  test('tries one channel at a time, and skips the rest after a success', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider();
    gateway.setBehavior(() => ({ receipts: [] }));
    const id = await api.sendNotification(FIRST_MODE_REQUEST);
    expect(getDeliveryStatuses(await waitForDeliveryStatus(api, id, 'EMAIL', 'ACCEPTED')).SMS).toBe('PENDING');

    await gateway.postReceipt((await waitForGatewayCall(gateway)).messageId, 'delivery');

    expect(getDeliveryStatuses(await api.waitForFinalStatus(id))).toEqual({ EMAIL: 'RELAYED', SMS: 'SKIPPED' });
    expect(gateway.calls).toHaveLength(1);
    expect(await listEvents(api, id)).toMatchObject([{ payload: { channels: ['EMAIL'] } }]);
  });

  test.for([
    ['a permanent rejection', { rejectAs: 'permanent' }, 'FAILED'],
    ['exhausting retries', { status: 500 }, 'FAILED'],
    ['a provider account error', { rejectAs: 'account-fault' }, 'FAILED'],
    ['a bounce', { receipts: ['bounce'] }, 'BOUNCED'],
  ] as const)('falls back after %s', async ([, behavior, status], { api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider({ retry: { maxAttempts: 2, initialInterval: '50ms' } });
    gateway.setBehavior(({ channel }) => (channel === 'EMAIL' ? behavior : {}));
    const notification = await sendAndWaitForResult(api, FIRST_MODE_REQUEST);
    expect(notification).toMatchObject({ status: 'SENT', deliveries: [{ status }, { status: 'DELIVERED' }] });
    expect(gateway.calls.at(-1)?.channel).toBe('SMS');
  });

  test('falls back after UNCONFIRMED, which still counts as sent if later channels fail', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider({ receiptTimeout: '1s' });
    gateway.setBehavior(({ channel }) => (channel === 'EMAIL' ? { receipts: [] } : { rejectAs: 'permanent' }));
    const notification = await sendAndWaitForResult(api, FIRST_MODE_REQUEST);
    expect(notification).toMatchObject({
      status: 'SENT',
      deliveries: [{ status: 'UNCONFIRMED' }, { status: 'FAILED' }],
    });
  });

  test('waits for provider account recovery when no fallback channel has an address', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider();
    gateway.setBehavior(({ attempt }) => (attempt < 3 ? { rejectAs: 'account-fault' } : {}));
    const notification = await sendAndWaitForResult(api, { ...FIRST_MODE_REQUEST, to: { email: EMAIL_ADDRESS } });
    expect(notification).toMatchObject({ status: 'SENT', deliveries: [{ status: 'RELAYED' }, { attempts: 0 }] });
  });

  test("fails with the first channel's code and every channel's reason", async ({ api, addSureNotifyProvider }) => {
    (await addSureNotifyProvider()).setBehavior(({ channel }) =>
      channel === 'EMAIL' ? { receipts: ['bounce'] } : { rejectAs: 'permanent' },
    );
    expect(await sendAndWaitForResult(api, FIRST_MODE_REQUEST)).toMatchObject({
      failCode: 'BOUNCED',
      failReason: expect.stringMatching(/^EMAIL: .*; SMS: /),
    });
  });

  test.for([
    ['normal', 'stops when LINE accepts it', {}, ['ACCEPTED', 'SKIPPED', 'SKIPPED']],
    ['normal', 'falls back to push when LINE rejects it', { rejectAs: 'permanent' }, ['FAILED', 'ACCEPTED', 'SKIPPED']],
    ['critical', 'continues to SMS past channels without receipts', {}, ['ACCEPTED', 'ACCEPTED', 'DELIVERED']],
  ] as const)(
    'a %s alert %s',
    async ([priority, , lineBehavior, statuses], { api, addProvider, addSureNotifyProvider }) => {
      const line = await addProvider(startLineSimulator(), { type: 'line', channels: ['LINE_BC'] });
      const push = await addProvider(startFcmSimulator(), { type: 'fcm', channels: ['PUSH'] });
      const sms = await addSureNotifyProvider({ channels: ['SMS'] });
      line.setBehavior(() => lineBehavior);

      const notification = await sendAndWaitForResult(api, { ...ALERT_REQUEST, mode: 'first', priority });

      expect(notification).toMatchObject({ status: 'SENT', deliveries: statuses.map((status) => ({ status })) });
      const arrivalTimes = [line, push, sms].flatMap(({ calls }) => calls.map(({ arrivedAt }) => arrivedAt));
      expect(arrivalTimes).toHaveLength(statuses.filter((status) => status !== 'SKIPPED').length);
      expect(arrivalTimes).toEqual(arrivalTimes.toSorted((left, right) => left - right));
    },
  );

  test('falls back from LINE to push to SMS when the LINE receipt times out and the push token is invalid', async ({
    api,
    addProvider,
    addSureNotifyProvider,
  }) => {
    const settings = { type: 'line', channels: ['LINE_BC'], receiptTimeout: '1s' };
    (await addProvider(startLineSimulator({ addressBy: 'phone' }), settings)).setBehavior(() => ({ receipts: [] }));
    (await addProvider(startFcmSimulator(), { type: 'fcm', channels: ['PUSH'] })).setBehavior(() => ({
      rejectAs: 'dead-address',
    }));
    await addSureNotifyProvider({ channels: ['SMS'] });

    const notification = await sendAndWaitForResult(api, { ...ALERT_REQUEST, mode: 'first', priority: 'normal' });

    expect(getDeliveryStatuses(notification)).toEqual({ LINE_BC: 'UNCONFIRMED', PUSH: 'FAILED', SMS: 'DELIVERED' });
    expect(await listEvents(api, notification.notificationId)).toMatchObject([
      { payload: { channels: ['LINE_BC', 'SMS'] } },
    ]);
  });
});

describe.concurrent('with the SMS delivered', () => {
  test.for([
    ['all', 'is relayed', { channels: ['EMAIL', 'SMS'] }, {}],
    ['all', 'is rejected', { failCode: 'REJECTED' }, { behavior: { rejectAs: 'permanent' } }],
    ['all', 'bounces', { failCode: 'BOUNCED' }, { behavior: { receipts: ['bounce'] } }],
    ['all', 'has no address', { channels: ['SMS'] }, { request: NO_EMAIL_ADDRESS }],
    [
      'all',
      'was requested and has no address',
      { failCode: 'NO_ADDRESS' },
      { request: { ...NO_EMAIL_ADDRESS, ...EXPLICIT_CHANNELS } },
    ],
    ['all', 'is suppressed', { channels: ['SMS'] }, { suppressed: true }],
    [
      'all',
      'was requested and is suppressed',
      { failCode: 'SUPPRESSED' },
      { suppressed: true, request: EXPLICIT_CHANNELS },
    ],
    ['strict', 'is relayed', { channels: ['EMAIL', 'SMS'] }, {}],
    ['strict', 'has no address', { failCode: 'NO_ADDRESS' }, { request: NO_EMAIL_ADDRESS }],
    ['strict', 'is suppressed', { failCode: 'SUPPRESSED' }, { suppressed: true }],
    [
      'first',
      'was requested and has no address',
      { channels: ['SMS'] },
      { request: { ...NO_EMAIL_ADDRESS, ...EXPLICIT_CHANNELS } },
    ],
    ['first', 'is suppressed', { channels: ['SMS'] }, { suppressed: true }],
  ] as [string, string, object, { behavior?: object; request?: object; suppressed?: true }][])(
    'in mode %s, an email that %s results in %j',
    async ([mode, , payload, { behavior, request, suppressed }], { api, addSureNotifyProvider }) => {
      (await addSureNotifyProvider()).setBehavior(({ channel }) => (channel === 'EMAIL' ? behavior : {}));
      if (suppressed) await api.requestOrThrow('POST', '/suppressions', { address: EMAIL_ADDRESS, reason: 'Asked' });

      const notification = await sendAndWaitForResult(api, { ...EMAIL_AND_SMS_REQUEST, ...request, mode });

      expect(getDeliveryStatuses(notification).SMS).toBe('DELIVERED');
      expect(notification.status).toBe('failCode' in payload ? 'FAILED' : 'SENT');
      expect((await listEvents(api, notification.notificationId)).at(-1)).toMatchObject({ payload });
    },
  );
});

describe.concurrent('in any mode', () => {
  test.for(['all', 'strict', 'first'])(
    '%s fails when no channel was sent',
    async (mode, { api, addSureNotifyProvider }) => {
      await addSureNotifyProvider();
      expect(await sendAndWaitForResult(api, { ...EMAIL_AND_SMS_REQUEST, to: {}, mode })).toMatchObject({
        failCode: 'NO_ADDRESS',
      });
    },
  );

  test("uses the template's mode unless the request specifies one", async ({ api, addSureNotifyProvider }) => {
    await addSureNotifyProvider();
    await api.requestOrThrow('PUT', '/templates/PAYMENT_RECEIVED', { mode: 'first' });
    expect(getDeliveryStatuses(await sendAndWaitForResult(api, EMAIL_AND_SMS_REQUEST)).SMS).toBe('SKIPPED');
    expect(getDeliveryStatuses(await sendAndWaitForResult(api, { ...EMAIL_AND_SMS_REQUEST, mode: 'all' })).SMS).toBe(
      'DELIVERED',
    );
  });
});
