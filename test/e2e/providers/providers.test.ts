import { describe, expect } from 'vitest';
import { type ApiClient, type Json, PAYMENT_REQUEST } from '../../harness/api-client.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { startFcmSimulator } from '../../simulators/fcm.ts';
import { startHttpGatewaySimulator } from '../../simulators/http-gateway.ts';
import { startLineSimulator } from '../../simulators/line.ts';
import { startMailgunSimulator } from '../../simulators/mailgun.ts';
import { startPostmarkSimulator } from '../../simulators/postmark.ts';
import { startSesSimulator } from '../../simulators/ses.ts';
import { startSmtpSimulator } from '../../simulators/smtp.ts';
import { startConfiguredSureNotify } from '../../simulators/surenotify.ts';
import { buildTwilioWebhook, startTwilioSimulator } from '../../simulators/twilio.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import {
  ALERT_REQUEST,
  createTenantTest,
  EMAIL_ADDRESS,
  EMAIL_AND_SMS_REQUEST,
  EMAIL_REQUEST,
  expectProblem,
  getDeliveryStatuses,
  LINE_USER_ID,
  PHONE,
  SMS_REQUEST,
  saveTemplateContent,
  sendAndWaitForResult,
  waitForDeliveryStatus,
  waitForGatewayCall,
} from '../../support/tenant-test.ts';

const test = createTenantTest(setUpSharedServer());

const startLinePhoneSimulator = () => startLineSimulator({ addressBy: 'phone' });

describe.concurrent('each provider type sends, processes receipts and redacts its secrets', () => {
  test.for<[string, string, string, () => Promise<Json>, unknown, string[]]>([
    ['surenotify', 'EMAIL', 'RELAYED', startConfiguredSureNotify, EMAIL_ADDRESS, ['apiKey']],
    ['line', 'LINE_BC', 'ACCEPTED', startLineSimulator, LINE_USER_ID, ['channelAccessToken', 'channelSecret']],
    [
      'line',
      'LINE_BC',
      'DELIVERED',
      startLinePhoneSimulator,
      expect.stringMatching(/^[\da-f]{64}$/),
      ['channelSecret'],
    ],
    ['fcm', 'PUSH', 'ACCEPTED', startFcmSimulator, ALERT_REQUEST.to.pushTokens[0], ['privateKey']],
    ['smtp', 'EMAIL', 'ACCEPTED', startSmtpSimulator, EMAIL_ADDRESS, ['password']],
    ['ses', 'EMAIL', 'DELIVERED', startSesSimulator, EMAIL_ADDRESS, ['secretAccessKey']],
    ['postmark', 'EMAIL', 'DELIVERED', startPostmarkSimulator, EMAIL_ADDRESS, ['apiKey', 'webhookSecret']],
    ['mailgun', 'EMAIL', 'DELIVERED', startMailgunSimulator, EMAIL_ADDRESS, ['apiKey', 'webhookSecret']],
    ['twilio', 'SMS', 'DELIVERED', startTwilioSimulator, PHONE, ['authToken']],
    ['http', 'SMS', 'DELIVERED', startHttpGatewaySimulator, PHONE, ['secret']],
  ])(
    '%s: a %s delivery ends as %s',
    async ([type, channel, status, startSimulator, address, secretFields], { api, addProvider }) => {
      const gateway = await addProvider(startSimulator(), { type, channels: [channel], bounceGrace: '0s' });
      const provider = await api.requestOrThrow('GET', `/providers/${type}`);
      // A GET response is a valid PUT body, and saving it preserves the secrets.
      const responsesJson = JSON.stringify([
        provider,
        await api.requestOrThrow('PUT', `/providers/${type}`, provider),
        await api.listItems('/providers'),
      ]);
      for (const secretField of secretFields)
        expect(responsesJson).not.toContain(JSON.stringify(gateway.config[secretField]));

      const notification = await sendAndWaitForResult(api, ALERT_REQUEST);

      expect(notification).toMatchObject({
        status: 'SENT',
        deliveries: [{ channel, status, provider: type, attempts: 1 }],
      });
      expect(gateway.calls).toMatchObject([{ address, accepted: true, content: expect.stringContaining('NT$150') }]);
      expect(JSON.stringify(gateway.calls)).not.toContain(api.apiKey);
    },
  );
});

describe.concurrent('provider configuration', () => {
  test('is saved with defaults, listed by order and deleted', async ({ api, addSureNotifyProvider }) => {
    await addSureNotifyProvider({ order: 20 }, 'backup');
    await addSureNotifyProvider({ retry: null, bounceGrace: null });
    const mainProvider = await api.requestOrThrow('GET', '/providers/main');
    expect(mainProvider).toMatchObject({
      order: 10,
      receiptTimeout: '10m',
      bounceGrace: '2m',
      retry: { maxAttempts: 10, initialInterval: '2s' },
      webhookUrl: `${api.url}/api/v1/webhooks/${mainProvider.providerId}`,
      health: { status: 'healthy', problems: [] },
    });
    expect(await api.listItems('/providers')).toMatchObject([mainProvider, { name: 'backup' }]);

    expect((await api.request('DELETE', '/providers/main')).status).toBe(204);

    for (const method of ['GET', 'DELETE'])
      expectProblem(await api.request(method, '/providers/main'), 404, 'CC-PLT-4040');
    expect(await sendAndWaitForResult(api, SMS_REQUEST)).toMatchObject({ deliveries: [{ provider: 'backup' }] });
  });

  test('with an equal order places the older provider first, also after an update', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const { settings } = await addSureNotifyProvider();
    await addSureNotifyProvider({}, 'backup');
    await api.requestOrThrow('PUT', '/providers/main', settings);
    expect(await api.listItems('/providers')).toMatchObject([{ name: 'main' }, { name: 'backup' }]);
    expect(await sendAndWaitForResult(api, SMS_REQUEST)).toMatchObject({ deliveries: [{ provider: 'main' }] });
  });

  test('has a warning for a setting without effect, but not for an echoed default', async ({ api, addProvider }) => {
    const { settings } = await addProvider(startFcmSimulator(), { type: 'fcm', channels: ['PUSH'] });
    const saveProvider = (body: object) => api.requestOrThrow('PUT', '/providers/fcm', body);
    const saved = await saveProvider({ ...settings, receiptTimeout: '10m' });
    expect(saved.warnings).toEqual(['receiptTimeout has no effect: this fcm provider receives no receipts']);
    expect((await saveProvider(saved)).warnings).toEqual([]);
  });

  test('of type twilio answers an inbound message with empty TwiML', async ({ addProvider }) => {
    const twilio = await addProvider(startTwilioSimulator(), { type: 'twilio', channels: ['SMS'] });
    const response = await fetch(twilio.webhookUrl, {
      method: 'POST',
      ...buildTwilioWebhook(twilio.webhookUrl, { SmsStatus: 'received', From: PHONE, Body: 'Hello' }),
    });
    expect([response.status, response.headers.get('content-type'), await response.text()]).toEqual([
      200,
      'text/xml; charset=utf-8',
      '<?xml version="1.0" encoding="UTF-8"?><Response></Response>',
    ]);
  });

  test('is rejected with the name of the invalid field, and remains unchanged', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const { settings, url } = await addSureNotifyProvider();
    const originalProviders = await api.listItems('/providers');
    const overrideConfig = (overrides: object) => ({ config: { ...settings.config, ...overrides } });
    const invalidCases: [string, object][] = [
      ['type', { type: 'pigeon' }],
      ['channels', { channels: ['PUSH'] }],
      ['channels', { channels: [] }],
      ['receiptTimeout', { receiptTimeout: '10 minutes' }],
      ['retry.maxAttempts', { retry: { maxAttempts: 0 } }],
      ['ratePerSecond', { ratePerSecond: -1 }],
      ['routing.countries', { routing: { countries: ['Taiwan'] } }],
      ['oder', { oder: 1 }],
      ['config.apiKey', overrideConfig({ apiKey: 'two\nlines' })],
      ['config.baseUrl', overrideConfig({ baseUrl: url.replace('http', 'ftp') })],
      ['config.fromAddress', overrideConfig({ fromAddress: null })],
      ['config.fromNmae', overrideConfig({ fromNmae: 'Bank' })],
      // A stored secret must not be reused when `baseUrl` changes.
      ['config.apiKey', overrideConfig({ apiKey: undefined, baseUrl: `${url}/elsewhere` })],
    ];
    for (const [field, overrides] of invalidCases) {
      expectProblem(
        await api.request('PUT', '/providers/main', { ...settings, ...overrides }),
        400,
        'CC-PLT-4000',
        field,
      );
    }
    expect(await api.listItems('/providers')).toEqual(originalProviders);
  });

  test('of type surenotify sends the brand, the unsubscribe link and an opaque recipient name', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider();
    await api.sendNotification({ ...EMAIL_REQUEST, partyId: 'p-1' });
    expect(JSON.parse((await waitForGatewayCall(gateway)).request.body)).toEqual({
      subject: expect.any(String),
      fromAddress: 'bank@example.com',
      fromName: (await api.requestOrThrow('GET', '/tenant')).brand,
      unsubscribedLink: expect.stringContaining('/unsubscribe/'),
      content: expect.any(String),
      recipients: [{ name: 'party:p-1', address: EMAIL_ADDRESS }],
    });
  });

  test('of type line verifies the webhook signature over the raw body, including emoji', async ({ addProvider }) => {
    const line = await addProvider(startLineSimulator(), { type: 'line', channels: ['LINE_BC'] });
    const response = await line.postEvents([{ type: 'message', message: { type: 'text', text: '謝謝 🤨' } }]);
    expect(response.status).toBe(200);
  });
});

describe.concurrent('a removed provider account', () => {
  test.for(['deleted', 'replaced by another type'])(
    'still applies receipts and opt-outs after it is %s',
    async (removal, { api, addProvider, addSureNotifyProvider }) => {
      const twilio = await addProvider(startTwilioSimulator(), { type: 'twilio', channels: ['SMS'] }, 'main');
      twilio.setBehavior(() => ({ receipts: [] }));
      const id = await api.sendNotification(SMS_REQUEST);
      await waitForDeliveryStatus(api, id, 'SMS', 'ACCEPTED');
      if (removal === 'deleted') await api.requestOrThrow('DELETE', '/providers/main');
      else await addSureNotifyProvider({ channels: ['EMAIL'] });

      expect((await twilio.postWebhook(() => ({ headers: {}, body: '' }))).status).toBe(401);
      await twilio.postReceipt(twilio.messages[0].messageId, 'permanent-bounce');
      await twilio.postReply('+886912000001', 'STOP');

      expect(await api.waitForFinalStatus(id)).toMatchObject({ status: 'FAILED', failCode: 'BOUNCED' });
      expect(
        (await api.listItems('/suppressions')).map(({ source, channel }) => `${source} ${channel}`).sort(),
      ).toEqual(['bounce SMS', 'opt-out SMS']);
    },
  );

  test('passes nothing to a new provider of the same name', async ({ api, addSureNotifyProvider }) => {
    const { webhookUrl, settings } = await addSureNotifyProvider();
    await api.requestOrThrow('POST', '/providers/main/test', { to: SMS_REQUEST.to });
    await api.requestOrThrow('DELETE', '/providers/main');

    const withoutSecret = { ...settings, config: { ...settings.config, apiKey: undefined } };
    expectProblem(await api.request('PUT', '/providers/main', withoutSecret), 400, 'CC-PLT-4000', 'config.apiKey');
    const created = await api.requestOrThrow('PUT', '/providers/main', settings);

    expect(created.webhookUrl).not.toBe(webhookUrl);
    expect(created.health).toEqual({ status: 'healthy', problems: [], lastAcceptedAt: null, lastReceiptAt: null });
  });
});

describe.concurrent('log provider', () => {
  const saveLogProvider = (api: ApiClient, channels: string[]) =>
    api.requestOrThrow('PUT', '/providers/log', { type: 'log', channels, config: {} });

  test('is available only after it is saved, and requires no address', async ({ api }) => {
    expectProblem(await api.postNotification(PAYMENT_REQUEST), 422, 'CC-NOT-1002', 'no provider');
    await saveLogProvider(api, ['SMS']);

    const notification = await sendAndWaitForResult(api, PAYMENT_REQUEST);

    expect(notification).toMatchObject({ status: 'SENT', deliveries: [{ status: 'ACCEPTED', provider: 'log' }] });
    expect(await api.listItems(`/notifications/${notification.notificationId}/messages`)).toMatchObject([
      { to: null, body: expect.stringMatching(/^【Test Bank】.*NT\$150/) },
    ]);
  });

  test.for([
    ['SMS', 160],
    ['PUSH', 200],
    ['LINE_BC', 1000],
    ['EMAIL', 2000],
  ] as const)('rejects %s content longer than %i characters at send time', async ([channel, limit], { api }) => {
    await saveLogProvider(api, [channel]);
    await saveTemplateContent(api, 'ECHO', [channel], '{{ value }}');
    const sendWithLength = (length: number) =>
      sendAndWaitForResult(api, { templateCode: 'ECHO', variables: { value: 'a'.repeat(length) } });

    expect(await Promise.all([sendWithLength(limit), sendWithLength(limit + 1)])).toMatchObject([
      { status: 'SENT' },
      { failCode: 'REJECTED', failReason: expect.stringContaining(`limit is ${limit}`) },
    ]);
  });

  test('is never a failover target', async ({ api, addSureNotifyProvider }) => {
    await saveLogProvider(api, ['SMS']);
    (await addSureNotifyProvider({ order: 20, retry: { maxAttempts: 1 } })).setBehavior(() => ({ status: 500 }));
    expect(await sendAndWaitForResult(api, SMS_REQUEST)).toMatchObject({
      failCode: 'RETRIES_EXHAUSTED',
      deliveries: [{ provider: 'main' }],
    });
  });

  test('skips its deliveries when a real provider exists, so an undelivered notification is not SENT', async ({
    api,
    addSureNotifyProvider,
  }) => {
    await saveLogProvider(api, ['EMAIL']);
    await addSureNotifyProvider({ channels: ['SMS'] });

    const notification = await sendAndWaitForResult(api, EMAIL_AND_SMS_REQUEST);

    expect([notification.status, getDeliveryStatuses(notification)]).toEqual([
      'SENT',
      { EMAIL: 'SKIPPED', SMS: 'DELIVERED' },
    ]);
    expect(await sendAndWaitForResult(api, EMAIL_REQUEST)).toMatchObject({
      status: 'FAILED',
      deliveries: [{ status: 'SKIPPED' }],
    });
  });
});

describe.concurrent('provider health', () => {
  const waitForHealthProblems = (api: ApiClient, ...problems: string[]) =>
    waitUntil(`health problems to equal [${problems}]`, async () => {
      const { health } = await api.requestOrThrow('GET', '/providers/main');
      expect(health).toMatchObject({ status: problems.length > 0 ? 'unhealthy' : 'healthy', problems });
      return health;
    });

  test('reports RECEIPTS_SILENT until a receipt arrives', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider({ receiptTimeout: '1s' });
    gateway.setBehavior(() => ({ receipts: [{ kind: 'delivery', times: 0 }] }));
    await sendAndWaitForResult(api, SMS_REQUEST);
    expect(await waitForHealthProblems(api, 'RECEIPTS_SILENT')).toMatchObject({ lastReceiptAt: null });

    await gateway.postReceipt((await waitForGatewayCall(gateway)).messageId, 'open');
    expect(await waitForHealthProblems(api)).toMatchObject({ lastReceiptAt: expect.any(String) });
  });

  test('reports NEVER_ACCEPTED after a failed test message, until one succeeds', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider();
    async function testAndGetHealth() {
      await api.requestOrThrow('POST', '/providers/main/test', { to: SMS_REQUEST.to });
      return (await api.requestOrThrow('GET', '/providers/main')).health;
    }
    gateway.setBehavior(() => ({ status: 500 }));
    expect(await testAndGetHealth()).toMatchObject({ status: 'unhealthy', problems: ['NEVER_ACCEPTED'] });

    gateway.setBehavior();
    expect(await testAndGetHealth()).toMatchObject({ status: 'healthy', lastAcceptedAt: expect.any(String) });
  });

  test('reports SIGNATURE_FAILING until a valid signature arrives', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider();
    await gateway.postWebhook(() => ({ headers: { 'x-surenotify-signature': 'wrong' }, body: '{}' }));
    await waitForHealthProblems(api, 'SIGNATURE_FAILING');

    await gateway.postReceipt('m-1', 'delivery');
    expect(await waitForHealthProblems(api)).toMatchObject({ lastReceiptAt: expect.any(String) });
  });

  test.for([
    ['ACCOUNT_FAULT', { rejectAs: 'account-fault' }],
    ['GATEWAY_DOWN', { status: 500 }],
  ] as const)(
    'reports %s until the gateway accepts a message',
    async ([problem, behavior], { api, addSureNotifyProvider }) => {
      const gateway = await addSureNotifyProvider({ retry: { maxAttempts: 100, initialInterval: '10ms' } });
      gateway.setBehavior(() => behavior);
      await api.sendNotification(SMS_REQUEST);
      await waitForHealthProblems(api, problem);

      gateway.setBehavior();
      expect(await waitForHealthProblems(api)).toMatchObject({ lastAcceptedAt: expect.any(String) });
    },
  );
});

describe.concurrent('provider test message', () => {
  const sendTestMessage = (api: ApiClient, body: object, name = 'main') =>
    api.request('POST', `/providers/${name}/test`, body);

  test('is sent once, only to the named provider, and returns the gateway response', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const firstGateway = await addSureNotifyProvider({ order: 1 }, 'first');
    const gateway = await addSureNotifyProvider();

    const { body } = await sendTestMessage(api, { to: { phone: '0912345678' } });
    expect(body).toMatchObject({ channel: 'SMS', outcome: 'accepted', messageId: gateway.messages[0]?.messageId });

    gateway.setBehavior(() => ({ rejectAs: 'account-fault' }));
    expect(await sendTestMessage(api, { to: EMAIL_AND_SMS_REQUEST.to, channel: 'EMAIL' })).toMatchObject({
      status: 200,
      body: { channel: 'EMAIL', outcome: 'account-fault', reason: expect.stringContaining('domain unverified') },
    });
    expect(gateway.calls).toMatchObject([{ address: PHONE }, { address: EMAIL_ADDRESS }]);
    expect(firstGateway.calls).toEqual([]);
    expect(await api.listItems('/notifications')).toEqual([]);
  });

  test('is rejected for a missing, invalid or suppressed address', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider();
    await api.requestOrThrow('POST', '/suppressions', { address: PHONE, reason: 'Asked' });

    expectProblem(await sendTestMessage(api, { to: { lineUserId: LINE_USER_ID } }), 422, 'CC-NOT-1002', 'no address');
    expectProblem(await sendTestMessage(api, { to: { phone: '12' } }), 422, 'CC-NOT-1005', 'phone');
    expectProblem(await sendTestMessage(api, { to: SMS_REQUEST.to }), 422, 'CC-NOT-1005', 'suppressed');
    expectProblem(await sendTestMessage(api, { to: SMS_REQUEST.to }, 'other'), 404, 'CC-PLT-4040', 'provider');
    expect(gateway.calls).toEqual([]);
  });
});
