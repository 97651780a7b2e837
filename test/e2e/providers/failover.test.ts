import { describe, expect } from 'vitest';
import { reserveClosedAddress } from '../../harness/ports.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { FCM_ERROR_RESPONSES, startFcmSimulator } from '../../simulators/fcm.ts';
import { startLineSimulator } from '../../simulators/line.ts';
import { startMitakeSimulator } from '../../simulators/mitake.ts';
import { startSesSimulator } from '../../simulators/ses.ts';
import { startSmtpSimulator } from '../../simulators/smtp.ts';
import { buildTwilioWebhook, startTwilioSimulator, TWILIO_ERROR_RESPONSES } from '../../simulators/twilio.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import {
  ALERT_REQUEST,
  buildPushToken,
  buildSmsRequest,
  createTenantTest,
  EMAIL_REQUEST,
  expectProblem,
  getTimeline,
  listAttempts,
  listEvents,
  NO_EARLY_RETRY,
  NO_RECEIPTS,
  SMS_REQUEST,
  sendAndWaitForResult,
  waitForDeliveryStatus,
  waitForGatewayCall,
} from '../../support/tenant-test.ts';

const test = createTenantTest(setUpSharedServer());

const TWILIO = { type: 'twilio', channels: ['SMS'], order: 20 };

describe.concurrent('failover', () => {
  test('skips a provider after five consecutive failures, and returns to it after recovery', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const main = await addSureNotifyProvider(NO_RECEIPTS);
    const backup = await addSureNotifyProvider({ ...NO_RECEIPTS, order: 20 }, 'backup');
    main.setBehavior(() => ({ status: 500 }));
    for (let index = 0; index < 5; index++) await sendAndWaitForResult(api, buildSmsRequest(index));

    const afterCircuitOpened = await sendAndWaitForResult(api, SMS_REQUEST);
    expect(await listAttempts(api, afterCircuitOpened.notificationId)).toMatchObject([{ provider: 'backup' }]);
    expect([main.calls.length, backup.messages.length]).toEqual([5, 6]);

    main.setBehavior();
    await waitUntil(
      'the main provider to be retried',
      async () => (await sendAndWaitForResult(api, SMS_REQUEST)).deliveries[0].provider === 'main',
    );
    expect(await sendAndWaitForResult(api, SMS_REQUEST)).toMatchObject({ deliveries: [{ provider: 'main' }] });
  });

  test.for(['retryable', 'account-fault'] as const)(
    'occurs immediately after a %s outcome',
    async (rejectAs, { api, addProvider, addSureNotifyProvider }) => {
      const twilio = await addProvider(startTwilioSimulator(), { ...TWILIO, ...NO_EARLY_RETRY });
      (await addSureNotifyProvider(NO_EARLY_RETRY)).setBehavior(() => ({ rejectAs }));

      const notification = await sendAndWaitForResult(api, SMS_REQUEST);

      expect(notification).toMatchObject({ status: 'SENT', deliveries: [{ provider: 'twilio', status: 'DELIVERED' }] });
      expect(await listAttempts(api, notification.notificationId)).toMatchObject([
        { provider: 'main', outcome: rejectAs },
        { provider: 'twilio', outcome: 'accepted', possibleDuplicate: false },
      ]);
      expect(twilio.messages).toHaveLength(1);
    },
  );

  test("from SureNotify to Mitake ends with Mitake's callback", async ({ api, addProvider, addSureNotifyProvider }) => {
    (await addSureNotifyProvider(NO_EARLY_RETRY)).setBehavior(() => ({ status: 503 }));
    const settings = { type: 'mitake', channels: ['SMS'], order: 20, config: { maxSegments: 4 } };
    const mitake = await addProvider(startMitakeSimulator(), settings);
    // The first response is lost, and the retry has the same client id.
    mitake.setBehavior(({ attempt }) => ({ drop: attempt === 1 ? 'after-accepting' : undefined, receipts: [] }));

    const id = await api.sendNotification(SMS_REQUEST);
    await waitForDeliveryStatus(api, id, 'SMS', 'ACCEPTED');
    expect([mitake.calls.length, mitake.messages.length]).toEqual([2, 1]);
    const [{ messageId }] = mitake.messages;
    const forged = await fetch(`${mitake.webhookUrl}/${'x'.repeat(32)}?msgid=${messageId}&StatusFlag=4`);
    expect(forged.status).toBe(401);
    expect(await api.requestOrThrow('GET', `/notifications/${id}`)).toMatchObject({ status: 'QUEUED' });

    const acknowledgement = { status: 200, body: `magicid=sms_gateway_rpack\nmsgid=${messageId}\n` };
    expect(await mitake.postReceipt(messageId, 'delivery')).toEqual(acknowledgement);
    expect(await mitake.postReceipt(messageId, 'delivery')).toEqual(acknowledgement);

    expect(await api.waitForFinalStatus(id)).toMatchObject({
      status: 'SENT',
      deliveries: [{ provider: 'mitake', status: 'DELIVERED' }],
    });
    const attempts = await listAttempts(api, id);
    expect(attempts[0]).toMatchObject({ provider: 'main', outcome: 'retryable' });
    expect(attempts.at(-1)).toMatchObject({ provider: 'mitake', outcome: 'accepted', possibleDuplicate: false });
  });

  test.for([
    ['rejects the destination', TWILIO_ERROR_RESPONSES.noRouteFromSender],
    ['reports a send failure', { receipts: [{ kind: 'send-failure', delayMs: 200 }] }],
    ['reports a send failure before its response', { receipts: ['send-failure'], receiptsFirst: true }],
  ] as const)('occurs immediately if Twilio %s', async ([, behavior], { api, addProvider, addSureNotifyProvider }) => {
    const twilio = await addProvider(startTwilioSimulator(), { ...TWILIO, ...NO_EARLY_RETRY, order: 1 });
    twilio.setBehavior(() => behavior);
    const backup = await addSureNotifyProvider(NO_EARLY_RETRY, 'backup');

    const notification = await sendAndWaitForResult(api, SMS_REQUEST);

    expect(notification).toMatchObject({
      status: 'SENT',
      deliveries: [{ provider: 'backup', status: 'DELIVERED', attempts: 2 }],
    });
    expect([twilio.calls.length, backup.calls.length]).toEqual([1, 1]);
    expect(await listEvents(api, notification.notificationId)).toHaveLength(1);
  });

  test('is replaced by retries, up to maxAttempts, after a send failure of the only provider', async ({
    api,
    addProvider,
  }) => {
    const twilio = await addProvider(startTwilioSimulator(), {
      ...TWILIO,
      retry: { maxAttempts: 3, initialInterval: '100ms' },
    });
    twilio.setBehavior(() => ({ receipts: ['send-failure'] }));

    const notification = await sendAndWaitForResult(api, SMS_REQUEST);

    expect(notification).toMatchObject({
      failCode: 'RETRIES_EXHAUSTED',
      failReason: 'SMS: Failed after 3 attempts: Not sent: failed 30001',
    });
    const timeline = await getTimeline(api, notification.notificationId);
    expect(timeline.filter(({ kind }) => kind === 'send-failure')).toHaveLength(3);
    expect(twilio.calls).toHaveLength(3);
    expect(twilio.calls[2].arrivedAt - twilio.calls[1].arrivedAt).toBeGreaterThanOrEqual(200);
  });

  test('follows an account error in a status callback, which makes the provider unhealthy until a delivery', async ({
    api,
    addProvider,
    addSureNotifyProvider,
  }) => {
    const twilio = await addProvider(startTwilioSimulator(), { ...TWILIO, order: 1 });
    await addSureNotifyProvider(NO_RECEIPTS, 'backup');
    const waitForHealth = (status: string) =>
      waitUntil(`health status ${status}`, async () => {
        const { health } = await api.requestOrThrow('GET', '/providers/twilio');
        return health.status === status && health;
      });
    twilio.setBehavior(() => ({ receipts: [] }));
    const id = await api.sendNotification(SMS_REQUEST);
    const { messageId } = await waitUntil('an accepted message', () => twilio.messages[0]);

    await twilio.postWebhook((url) =>
      buildTwilioWebhook(url, { MessageSid: messageId, MessageStatus: 'failed', ErrorCode: '30002' }),
    );

    expect(await api.waitForFinalStatus(id)).toMatchObject({ status: 'SENT', deliveries: [{ provider: 'backup' }] });
    expect(await waitForHealth('unhealthy')).toMatchObject({ problems: ['ACCOUNT_FAULT'] });
    twilio.setBehavior();
    await sendAndWaitForResult(api, SMS_REQUEST);
    expect(await waitForHealth('healthy')).toMatchObject({ problems: [] });
  });

  test("is not needed for other push tokens after one token's quota or sender error", async ({ api, addProvider }) => {
    const fcm = await addProvider(startFcmSimulator(), { type: 'fcm', channels: ['PUSH'] });
    const [throttledToken, foreignToken, validToken] = ['throttled', 'foreign', 'valid'].map(buildPushToken);
    const responses = {
      [throttledToken]: FCM_ERROR_RESPONSES.deviceQuota,
      [foreignToken]: FCM_ERROR_RESPONSES.senderIdMismatch,
    };
    fcm.setBehavior(({ address }) => responses[address]);
    const buildRequest = (token: string) => ({ ...ALERT_REQUEST, priority: 'normal', to: { pushTokens: [token] } });
    await api.waitForNotification(
      await api.sendNotification(buildRequest(throttledToken)),
      ({ retryCount }) => retryCount === 1,
    );

    expect(await sendAndWaitForResult(api, buildRequest(validToken))).toMatchObject({ status: 'SENT' });
    expect(await sendAndWaitForResult(api, buildRequest(foreignToken))).toMatchObject({ failCode: 'REJECTED' });
    expect(await api.requestOrThrow('GET', '/providers/fcm')).toMatchObject({ health: { status: 'healthy' } });
    expect(await api.listItems('/suppressions')).toEqual([]);
  });

  test("occurs when an SMTP relay's daily quota is exhausted", async ({ api, addProvider }) => {
    const smtp = await addProvider(startSmtpSimulator(), { type: 'smtp', channels: ['EMAIL'], order: 1 });
    await addProvider(startSesSimulator(), { type: 'ses', channels: ['EMAIL'], order: 2 });
    smtp.rejectCommand('DATA', '550 5.4.5 Daily user sending limit exceeded');

    const { notificationId } = await sendAndWaitForResult(api, EMAIL_REQUEST);

    expect(await listAttempts(api, notificationId)).toMatchObject([
      { provider: 'smtp', outcome: 'account-fault' },
      { provider: 'ses', outcome: 'accepted' },
    ]);
  });

  test('ends after maxAttempts for one rejected SMTP recipient, and the provider stays healthy', async ({
    api,
    addProvider,
  }) => {
    const retry = { maxAttempts: 6, initialInterval: '1ms' };
    const smtp = await addProvider(startSmtpSimulator(), { type: 'smtp', channels: ['EMAIL'], retry });
    smtp.rejectCommand('RCPT TO', '550 5.7.1 Recipient address rejected');

    const notification = await sendAndWaitForResult(api, EMAIL_REQUEST);

    expect(notification).toMatchObject({ status: 'FAILED', failCode: 'RETRIES_EXHAUSTED' });
    expect(await listAttempts(api, notification.notificationId)).toHaveLength(6);
    expect((await api.requestOrThrow('GET', '/providers/smtp')).health.status).toBe('healthy');
  });

  test('occurs after a refused connection', async ({ api, addSureNotifyProvider, onTestFinished }) => {
    await addSureNotifyProvider({ order: 20 }, 'backup');
    await addSureNotifyProvider({
      ...NO_EARLY_RETRY,
      config: { baseUrl: `http://${await reserveClosedAddress(onTestFinished)}` },
    });
    expect(await sendAndWaitForResult(api, SMS_REQUEST)).toMatchObject({
      status: 'SENT',
      deliveries: [{ provider: 'backup' }],
    });
  });

  test.for(['permanent', 'dead-address'] as const)(
    'does not occur after a %s outcome',
    async (rejectAs, { api, addSureNotifyProvider }) => {
      (await addSureNotifyProvider()).setBehavior(() => ({ rejectAs }));
      const backup = await addSureNotifyProvider({ order: 20 }, 'backup');
      expect(await sendAndWaitForResult(api, SMS_REQUEST)).toMatchObject({ failCode: 'REJECTED' });
      expect(backup.calls).toEqual([]);
    },
  );

  test('restarts from the first provider when all have failed', async ({ api, addSureNotifyProvider }) => {
    (await addSureNotifyProvider()).setBehavior(({ attempt }) => (attempt === 1 ? { status: 500 } : {}));
    (await addSureNotifyProvider({ order: 20 }, 'backup')).setBehavior(() => ({ status: 500 }));
    const { notificationId } = await sendAndWaitForResult(api, SMS_REQUEST);
    expect((await listAttempts(api, notificationId)).map(({ provider }) => provider)).toEqual([
      'main',
      'backup',
      'main',
    ]);
  });

  test("records each provider's account error in the timeline once", async ({ api, addSureNotifyProvider }) => {
    const main = await addSureNotifyProvider();
    main.setBehavior(({ attempt }) => (attempt <= 3 ? { status: 403 } : {}));
    (await addSureNotifyProvider({ order: 20 }, 'backup')).setBehavior(() => ({ rejectAs: 'account-fault' }));
    const { notificationId } = await sendAndWaitForResult(api, SMS_REQUEST);
    expect((await listAttempts(api, notificationId)).map(({ provider, outcome }) => `${provider} ${outcome}`)).toEqual([
      'main account-fault',
      'backup account-fault',
      'main accepted',
    ]);
  });
});

describe.concurrent('an unknown outcome', () => {
  test('includes a LINE 502, which is retried with the same account and retry key', async ({ api, addProvider }) => {
    const line = await addProvider(startLineSimulator(), { type: 'line', channels: ['LINE_BC'] });
    const backup = await addProvider(
      startLineSimulator(),
      { type: 'line', channels: ['LINE_BC'], order: 20 },
      'backup',
    );
    line.setBehavior(({ attempt }) => (attempt === 1 ? { status: 502 } : {}));

    const { notificationId } = await sendAndWaitForResult(api, ALERT_REQUEST);

    expect(await listAttempts(api, notificationId)).toMatchObject([
      { provider: 'line', outcome: 'unknown' },
      { provider: 'line', outcome: 'accepted', possibleDuplicate: false },
    ]);
    expect(line.calls[1].idempotencyKey).toBe(line.calls[0].idempotencyKey);
    expect(backup.calls).toEqual([]);
  });

  test('consumes an attempt, and flags later sends as possible duplicates', async ({ api, addSureNotifyProvider }) => {
    const main = await addSureNotifyProvider();
    main.setBehavior(({ attempt }) => (attempt === 1 ? { drop: 'after-accepting' } : { status: 500 }));
    await addSureNotifyProvider({ order: 20 }, 'backup');

    const notification = await sendAndWaitForResult(api, SMS_REQUEST);

    expect(notification).toMatchObject({ status: 'SENT', retryCount: 2, deliveries: [{ possibleDuplicate: true }] });
    expect(await listAttempts(api, notification.notificationId)).toMatchObject([
      { provider: 'main', outcome: 'unknown', possibleDuplicate: true },
      { provider: 'main', outcome: 'retryable' },
      { provider: 'backup', outcome: 'accepted', possibleDuplicate: true },
    ]);
  });

  test('fails the delivery on the third occurrence', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider();
    gateway.setBehavior(() => ({ drop: 'after-accepting' }));
    expect(await sendAndWaitForResult(api, SMS_REQUEST)).toMatchObject({
      failCode: 'RETRIES_EXHAUSTED',
      failReason: expect.stringContaining('may have been sent'),
    });
    expect(gateway.calls).toHaveLength(3);
  });

  test("is neither flagged as a duplicate nor limited to three with LINE's retry key", async ({ api, addProvider }) => {
    const line = await addProvider(startLineSimulator(), { type: 'line', channels: ['LINE_BC'] });
    line.setBehavior(({ attempt }) => (attempt <= 3 ? { drop: 'after-accepting' } : {}));

    const notification = await sendAndWaitForResult(api, ALERT_REQUEST);

    expect(notification).toMatchObject({ status: 'SENT', deliveries: [{ status: 'ACCEPTED', attempts: 4 }] });
    expect(notification.deliveries[0]).not.toHaveProperty('possibleDuplicate');
    expect(line.messages).toHaveLength(1);
  });
});

describe.concurrent('routing', () => {
  test('by domain sends Gmail to SES and the rest to SureNotify', async ({
    api,
    addProvider,
    addSureNotifyProvider,
  }) => {
    const routing = { domains: ['gmail.com'] };
    const ses = await addProvider(startSesSimulator(), { type: 'ses', channels: ['EMAIL'], order: 1, routing });
    const defaultGateway = await addSureNotifyProvider();
    for (const email of ['mei@GMAIL.com', 'mei@notgmail.com'])
      await sendAndWaitForResult(api, { ...EMAIL_REQUEST, to: { email } });
    expect(ses.calls).toMatchObject([{ address: 'mei@gmail.com' }]);
    expect(defaultGateway.calls).toMatchObject([{ address: 'mei@notgmail.com' }]);
  });

  test('by country also applies to retries, and rejects a number that matches no provider', async ({
    api,
    addProvider,
    addSureNotifyProvider,
  }) => {
    const domestic = await addSureNotifyProvider({ routing: { countries: ['TW'] } });
    domestic.setBehavior(({ attempt }) => (attempt === 1 ? { status: 500 } : {}));
    const international = await addProvider(startTwilioSimulator(), {
      ...TWILIO,
      routing: { exceptCountries: ['TW', 'GB'] },
    });

    for (const phone of ['0912345678', '+819012345678'])
      await sendAndWaitForResult(api, { ...SMS_REQUEST, to: { phone } });

    expect(domestic.messages).toMatchObject([{ address: '+886912345678' }]);
    expect(international.calls).toMatchObject([{ address: '+819012345678' }]);
    expectProblem(
      await api.postNotification({ ...SMS_REQUEST, to: { phone: '+447400123456' } }),
      422,
      'CC-NOT-1002',
      'this address',
    );
  });
});

test('a stalled gateway does not block other gateways', async ({ api, addSureNotifyProvider }) => {
  const stalled = await addSureNotifyProvider({ ...NO_RECEIPTS, channels: ['SMS'] });
  await addSureNotifyProvider({ channels: ['EMAIL'] }, 'mail');
  const { promise: stallPromise, resolve: endStall } = Promise.withResolvers<void>();
  stalled.setBehavior(() => ({ stall: stallPromise }));
  // 30 exceeds the number of workflows that a worker starts concurrently.
  const ids = await Promise.all(Array.from({ length: 30 }, (_, index) => api.sendNotification(buildSmsRequest(index))));
  await waitForGatewayCall(stalled, 30);

  expect(await sendAndWaitForResult(api, EMAIL_REQUEST)).toMatchObject({ status: 'SENT' });
  expect(await api.listItems('/notifications?status=QUEUED')).toHaveLength(30);

  endStall();
  for (const id of ids) expect(await api.waitForFinalStatus(id)).toMatchObject({ status: 'SENT' });
});
