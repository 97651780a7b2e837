import { createHmac, randomUUID } from 'node:crypto';
import { describe, expect, inject } from 'vitest';
import type { ReceiptKind } from '../../../domain/providers/gateway.ts';
import { startLoopbackServer } from '../../../simulators/loopback-server.ts';
import { purgeDeletedProviders, saveProvider } from '../../../store/providers/providers.ts';
import { createApiClient, type Json } from '../../harness/api-client.ts';
import { queryOnce } from '../../harness/installation.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { startMailgunSimulator } from '../../simulators/mailgun.ts';
import { startPostmarkSimulator } from '../../simulators/postmark.ts';
import { startResendSimulator } from '../../simulators/resend.ts';
import { buildSendGridEvent, signSendGridEvents, startSendGridSimulator } from '../../simulators/sendgrid.ts';
import { AUTO_REPLY_EVENT, buildSnsWebhook, startSesSimulator } from '../../simulators/ses.ts';
import { withStore } from '../../support/seeded-tenant.ts';
import {
  createTenantTest,
  EMAIL_ADDRESS,
  EMAIL_REQUEST,
  expectProblem,
  getIsoTimeFromNow,
  getTimeline,
  HOUR_MS,
  listEvents,
  SMS_REQUEST,
  sendAndWaitForResult,
  waitForDeliveryStatus,
  waitForGatewayCall,
} from '../../support/tenant-test.ts';
import { setUpTestServer } from '../../support/test-server.ts';

const server = setUpTestServer();
const test = createTenantTest(server);

const API_KEY = 'surenotify-api-key';
const computeSignature = (id: string, event: string, key = API_KEY) =>
  createHmac('sha256', key)
    .update(id + event)
    .digest('hex');

/** Posts a webhook as SureNotify does, authenticated only by its signature. */
function postSureNotifyWebhook(
  path: string,
  id: string,
  event: string,
  { detail = {}, to = EMAIL_ADDRESS, headers = {} } = {},
) {
  return createApiClient(server.url, '').request(
    'POST',
    path.replace(/^.*\/api\/v1/, ''),
    { event, mail: { id, to }, [event]: { timestamp: 1798761600000, ...detail } },
    { authorization: undefined, 'x-surenotify-signature': computeSignature(id, event), ...headers },
  );
}

const withSignature = (signature: string | undefined) => ({ headers: { 'x-surenotify-signature': signature } });
const buildExpectedResponse = (result: string) => ({ status: 200, body: { result } });
const listStoredReceipts = (messageId: string) =>
  server.installation.sql('SELECT kind FROM receipts WHERE message_id = $1', messageId);

const DEFAULT_TENANT_WEBHOOK_PATH = '/notifications/surenotify/webhook';

describe.for(["the provider's webhook URL", "the default tenant's SureNotify webhook URL"])('at %s', (endpoint) => {
  const isDefaultTenant = endpoint.includes('default');
  const endpointTest = test.extend({
    api: async ({ task: _task }, use) =>
      use(isDefaultTenant ? { ...server.api, slug: 'default' } : await server.api.createTenant()),
  });

  endpointTest('a webhook returns 401, ACCEPTED, DUPLICATE or IGNORED', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider();
    gateway.setBehavior(() => ({ receipts: [] }));
    const url = isDefaultTenant ? DEFAULT_TENANT_WEBHOOK_PATH : gateway.webhookUrl;
    const id = await api.sendNotification(SMS_REQUEST);
    await waitForDeliveryStatus(api, id, 'SMS', 'ACCEPTED');
    const { messageId } = await waitForGatewayCall(gateway);

    for (const signature of [
      undefined,
      'short',
      computeSignature(messageId, 'delivery', 'another-key'),
      computeSignature(messageId, 'open'),
    ]) {
      expectProblem(
        await postSureNotifyWebhook(url, messageId, 'delivery', withSignature(signature)),
        401,
        'CC-PLT-4010',
        'signature',
      );
    }
    expect(await postSureNotifyWebhook(url, messageId, 'teleported')).toMatchObject(buildExpectedResponse('IGNORED'));
    expect(await postSureNotifyWebhook(url, '', 'delivery')).toMatchObject(buildExpectedResponse('IGNORED'));
    await server.waitForOutput(new RegExp(`"tenant":"${api.slug}".*A signed webhook was ignored`));
    expect(await listStoredReceipts(messageId)).toEqual([]);

    const upperCaseSignature = withSignature(computeSignature(messageId, 'delivery').toUpperCase());
    expect(await postSureNotifyWebhook(url, messageId, 'delivery', upperCaseSignature)).toMatchObject(
      buildExpectedResponse('ACCEPTED'),
    );
    expect(await postSureNotifyWebhook(url, messageId, 'delivery')).toMatchObject(buildExpectedResponse('DUPLICATE'));
    const notification = await api.waitForFinalStatus(id);
    expect(notification).toMatchObject({ status: 'SENT', deliveries: [{ status: 'DELIVERED' }] });

    expect(await postSureNotifyWebhook(url, messageId, 'open')).toMatchObject(buildExpectedResponse('ACCEPTED'));
    expect(await postSureNotifyWebhook(url, messageId, 'open', { detail: { timestamp: 1798761660000 } })).toMatchObject(
      buildExpectedResponse('ACCEPTED'),
    );
    expect(await postSureNotifyWebhook(url, messageId, 'click')).toMatchObject(buildExpectedResponse('ACCEPTED'));
    expect(await listStoredReceipts(messageId)).toHaveLength(4);
    expect(await api.requestOrThrow('GET', `/notifications/${id}`)).toEqual(notification);
    expect(await listEvents(api, id)).toHaveLength(1);
  });

  endpointTest(
    'a receipt that cannot be stored returns 503, and is accepted on redelivery',
    async ({ api, addSureNotifyProvider }) => {
      const gateway = await addSureNotifyProvider();
      const url = isDefaultTenant ? DEFAULT_TENANT_WEBHOOK_PATH : gateway.webhookUrl;
      const messageId = randomUUID();
      const database = new URL(server.installation.databaseUrl).pathname.slice(1);
      const runAdminQuery = (statement: string) => queryOnce(inject('servers').postgresUrl, statement);

      await runAdminQuery(`ALTER DATABASE ${database} ALLOW_CONNECTIONS false`);
      try {
        await waitUntil('all database connections to close', async () => {
          const terminatedBackends = await runAdminQuery(
            `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '${database}'`,
          );
          return terminatedBackends.length === 0;
        });
        expectProblem(await postSureNotifyWebhook(url, messageId, 'delivery'), 503, 'CC-PLT-5030');
        expectProblem(await api.postNotification(SMS_REQUEST), 503, 'CC-PLT-5030');
      } finally {
        await runAdminQuery(`ALTER DATABASE ${database} ALLOW_CONNECTIONS true`);
      }

      await waitUntil(
        'the receipt to be accepted',
        async () => (await postSureNotifyWebhook(url, messageId, 'delivery')).status === 200,
      );
      expect(await listStoredReceipts(messageId)).toEqual([{ kind: 'delivery' }]);
      expect(await sendAndWaitForResult(api, SMS_REQUEST)).toMatchObject({ status: 'SENT' });
    },
  );
});

describe.concurrent('provider webhook', () => {
  test('returns 404 for an unknown provider, and 30 days after a deletion', async ({ api, addSureNotifyProvider }) => {
    const { webhookUrl } = await addSureNotifyProvider();
    await api.requestOrThrow('DELETE', '/providers/main');
    const purgeAfterDays = (dayCount: number) =>
      withStore(server.installation, (store) =>
        purgeDeletedProviders(store, api.slug, new Date(Date.now() + dayCount * 24 * HOUR_MS)),
      );
    const selectAccount = async () =>
      (await server.installation.sql('SELECT account FROM providers WHERE id = $1', webhookUrl.split('/').at(-1)))[0]
        .account;

    await purgeAfterDays(29);
    expect(await selectAccount()).toBeInstanceOf(Buffer);
    await purgeAfterDays(31);
    expect(await selectAccount()).toBeNull();

    await waitUntil(
      'the configuration cache to be invalidated',
      async () => (await postSureNotifyWebhook(webhookUrl, 'm-1', 'delivery')).status === 404,
    );
    for (const url of [webhookUrl, `/webhooks/${randomUUID()}`, '/webhooks/1']) {
      expectProblem(await postSureNotifyWebhook(url, 'm-1', 'delivery'), 404, 'CC-PLT-4040', 'provider');
    }
  });

  test('accepts the previous secret for 24 hours after rotation, then rejects it', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const { settings, webhookUrl } = await addSureNotifyProvider();
    const updatedProvider = await api.requestOrThrow('PUT', '/providers/main', {
      ...settings,
      config: { ...settings.config, apiKey: 'new-key' },
    });
    const postSignedWith = (key: string) =>
      postSureNotifyWebhook(webhookUrl, key, 'delivery', withSignature(computeSignature(key, 'delivery', key)));

    expect(updatedProvider.webhookUrl).toBe(webhookUrl);
    expect(await postSignedWith(API_KEY)).toMatchObject(buildExpectedResponse('ACCEPTED'));
    expect(await postSignedWith('new-key')).toMatchObject(buildExpectedResponse('ACCEPTED'));
    expect((await postSignedWith('never-a-key')).status).toBe(401);

    // Shortens the grace period to one second, so that it expires while the server is running.
    let gracePeriodMs = 0;
    await withStore(server.installation, (store) =>
      saveProvider(store, api.slug, 'main', ({ retired: [retiredConfig], ...account }: Json) => {
        gracePeriodMs = Date.parse(retiredConfig.until) - Date.now();
        return { ...account, retired: [{ ...retiredConfig, until: getIsoTimeFromNow(1_000) }] };
      }),
    );
    expect(gracePeriodMs / HOUR_MS).toBeCloseTo(24, 1);
    await waitUntil('the previous secret to be rejected', async () => (await postSignedWith(API_KEY)).status === 401);
    expect(await postSignedWith('new-key')).toMatchObject(buildExpectedResponse('DUPLICATE'));
  });

  test('does not affect a message sent through another provider', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider();
    const otherGateway = await addSureNotifyProvider({ order: 20 }, 'other');
    const notification = await sendAndWaitForResult(api, SMS_REQUEST);

    await otherGateway.postReceipt((await waitForGatewayCall(gateway)).messageId, 'permanent-bounce');

    expect(await api.requestOrThrow('GET', `/notifications/${notification.notificationId}`)).toEqual(notification);
    expect(await api.listItems('/suppressions')).toEqual([]);
  });
});

describe.concurrent('receipt', () => {
  test('of SES for an out-of-office reply does not fail the delivery', async ({ api, addProvider }) => {
    const ses = await addProvider(startSesSimulator(), { type: 'ses', channels: ['EMAIL'] });
    ses.setBehavior(() => ({ receipts: [] }));
    const id = await api.sendNotification(EMAIL_REQUEST);
    const { messageId } = await waitForGatewayCall(ses);

    const Message = JSON.stringify({ ...AUTO_REPLY_EVENT, mail: { messageId } });
    expect((await ses.postWebhook(() => buildSnsWebhook({ Message }))).status).toBe(200);
    await ses.postReceipt(messageId, 'delivery');

    expect(await api.waitForFinalStatus(id)).toMatchObject({ status: 'SENT', deliveries: [{ status: 'DELIVERED' }] });
  });

  test('query with an unreadable response is logged', async ({ api, addSureNotifyProvider, onTestFinished }) => {
    const gateway = await startLoopbackServer(({ method }, response) => {
      response.end(JSON.stringify(method === 'POST' ? { success: [{ id: 'm-1' }] } : { rows: [] }));
    });
    onTestFinished(gateway.close);
    await addSureNotifyProvider({ receiptTimeout: '1s', config: { baseUrl: gateway.url } }, 'unreadable');

    expect(await sendAndWaitForResult(api, SMS_REQUEST)).toMatchObject({ deliveries: [{ status: 'UNCONFIRMED' }] });
    await server.waitForOutput(
      /"provider":"unreadable".*no `events` or `items` array.*A receipt query could not be read/,
    );
  });

  test.for([
    ['delivery', 'DELIVERED'],
    ['bounce', 'BOUNCED'],
  ] as const)(
    'of kind %s is applied when it arrives before the send call returns',
    async ([kind, status], { api, addSureNotifyProvider }) => {
      (await addSureNotifyProvider()).setBehavior(() => ({ receiptsFirst: true, receipts: [kind] }));
      expect(await sendAndWaitForResult(api, SMS_REQUEST)).toMatchObject({ deliveries: [{ status }] });
    },
  );

  test.for([true, false])(
    'of kind delivery does not override an earlier bounce (receiptsFirst: %s)',
    async (receiptsFirst, { api, addSureNotifyProvider }) => {
      const gateway = await addSureNotifyProvider();
      gateway.setBehavior(() => ({ receiptsFirst, receipts: ['bounce', 'delivery'] }));
      const { notificationId: id } = await sendAndWaitForResult(api, EMAIL_REQUEST);
      await waitUntil('both receipts', async () =>
        (await getTimeline(api, id)).some(({ kind }) => kind === 'delivery'),
      );

      expect(await api.requestOrThrow('GET', `/notifications/${id}`)).toMatchObject({
        failCode: 'BOUNCED',
        deliveries: [{ status: 'BOUNCED' }],
      });
    },
  );

  test('posted ten times concurrently is applied once', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider();
    gateway.setBehavior(() => ({ receipts: [] }));
    const id = await api.sendNotification(SMS_REQUEST);
    const { messageId } = await waitForGatewayCall(gateway);

    const responses = await Promise.all(
      Array.from({ length: 10 }, () => postSureNotifyWebhook(gateway.webhookUrl, messageId, 'bounce')),
    );

    expect(responses.map(({ body }) => body.result).sort()).toEqual(['ACCEPTED', ...Array(9).fill('DUPLICATE')]);
    await api.waitForFinalStatus(id);
    expect((await listEvents(api, id)).map(({ eventType }) => eventType)).toEqual([
      'notification.bounced.v1',
      'notification.failed.v1',
    ]);
  });

  test.for<[ReceiptKind, string, string[], string[]]>([
    ['delivery', 'DELIVERED', [], []],
    ['bounce', 'BOUNCED', ['temporary'], []],
    ['permanent-bounce', 'BOUNCED', ['permanent'], ['bounce']],
    ['complaint', 'UNCONFIRMED', ['complaint'], ['complaint']],
  ])(
    'of kind %s after finalization leaves the delivery %s and the notification SENT',
    async ([kind, status, expectedBounceKinds, expectedSuppressionSources], { api, addSureNotifyProvider }) => {
      const gateway = await addSureNotifyProvider({ receiptTimeout: '1ms' });
      gateway.setBehavior(() => ({ receipts: [] }));
      const { notificationId: id, sentAt } = await sendAndWaitForResult(api, SMS_REQUEST);

      await gateway.postReceipt((await waitForGatewayCall(gateway)).messageId, kind);

      expect(await api.requestOrThrow('GET', `/notifications/${id}`)).toMatchObject({
        status: 'SENT',
        sentAt,
        deliveries: [{ status }],
      });
      expect((await listEvents(api, id)).slice(1).map(({ payload }) => payload.kind)).toEqual(expectedBounceKinds);
      expect((await api.listItems('/suppressions')).map(({ source }) => source)).toEqual(expectedSuppressionSources);
    },
  );

  test.for([
    [1, [EMAIL_ADDRESS]],
    ['1', [EMAIL_ADDRESS]],
    [0, []],
    [2, []],
    [undefined, []],
  ])(
    'with bounce type %j suppresses %j, never the address in the webhook body',
    async ([type, expectedSuppressions], { api, addSureNotifyProvider }) => {
      const gateway = await addSureNotifyProvider();
      gateway.setBehavior(() => ({ receipts: [] }));
      const id = await api.sendNotification(EMAIL_REQUEST);
      const { messageId } = await waitForGatewayCall(gateway);

      await postSureNotifyWebhook(gateway.webhookUrl, messageId, 'bounce', {
        detail: { type },
        to: 'bystander@example.com',
      });

      expect(await api.waitForFinalStatus(id)).toMatchObject({ failCode: 'BOUNCED' });
      expect((await api.listItems('/suppressions')).map(({ address }) => address)).toEqual(expectedSuppressions);
    },
  );
});

describe.concurrent("an email API's signed receipt", () => {
  test('completes a notification from a SendGrid batch of 700 KB', async ({ api, addProvider }) => {
    const sendgrid = await addProvider(startSendGridSimulator(), { type: 'sendgrid', channels: ['EMAIL'] });
    sendgrid.setBehavior(() => ({ receipts: [] }));
    const id = await api.sendNotification(EMAIL_REQUEST);
    await waitForDeliveryStatus(api, id, 'EMAIL', 'ACCEPTED');
    const [{ messageId, address }] = sendgrid.messages;
    const otherEvent = buildSendGridEvent({ event: 'processed', category: 'x'.repeat(500) }, { messageId: 'other' });
    const batch = signSendGridEvents([
      ...Array(1000).fill(otherEvent),
      buildSendGridEvent({ event: 'delivered' }, { messageId, address }),
    ]);

    const modified = await sendgrid.postWebhook(() => ({ ...batch, body: batch.body.replace('delivered', 'dropped') }));
    expect(modified.status).toBe(401);
    expect(await sendgrid.postWebhook(() => batch)).toEqual({ status: 200, body: '{"result":"ACCEPTED"}' });
    expect(await sendgrid.postWebhook(() => batch)).toEqual({ status: 200, body: '{"result":"DUPLICATE"}' });

    expect(await api.waitForFinalStatus(id)).toMatchObject({
      status: 'SENT',
      deliveries: [{ provider: 'sendgrid', status: 'DELIVERED' }],
    });
  });

  test.for([
    ['sendgrid', startSendGridSimulator],
    ['postmark', startPostmarkSimulator],
    ['resend', startResendSimulator],
    ['mailgun', startMailgunSimulator],
  ] as const)("from %s for a copy's bounce suppresses only that copy", async ([type, start], { api, addProvider }) => {
    const gateway = await addProvider(start(), { type, channels: ['EMAIL'] });
    gateway.setBehavior(() => ({ receipts: [] }));
    const request = { ...EMAIL_REQUEST, email: { cc: ['copy@example.com'] } };
    const id = await api.sendNotification(request);
    await waitForDeliveryStatus(api, id, 'EMAIL', 'ACCEPTED');

    await gateway.postRecipientReceipt(gateway.messages[0], 'permanent-bounce', 'copy@example.com');

    const notification = await api.requestOrThrow('GET', `/notifications/${id}`);
    expect(notification).toMatchObject({ status: 'QUEUED', deliveries: [{ status: 'ACCEPTED' }] });
    await api.sendNotification(request);
    const { email } = await waitForGatewayCall(gateway, 2);
    expect([email.to, email.cc]).toEqual([EMAIL_ADDRESS, undefined]);
  });

  test('retries an email with copies after Resend reports email.failed', async ({ api, addProvider }) => {
    const resend = await addProvider(startResendSimulator(), { type: 'resend', channels: ['EMAIL'] });
    resend.setBehavior(() => ({ receipts: [] }));
    const id = await api.sendNotification({ ...EMAIL_REQUEST, email: { cc: ['copy@example.com'] } });
    await waitForDeliveryStatus(api, id, 'EMAIL', 'ACCEPTED');

    await resend.postRecipientReceipt(resend.messages[0], 'send-failure', EMAIL_ADDRESS);

    await waitForGatewayCall(resend, 2);
    await waitForDeliveryStatus(api, id, 'EMAIL', 'ACCEPTED');
    expect(resend.messages).toHaveLength(2);
  });

  test("completes a notification after Resend's response was lost, with one email", async ({ api, addProvider }) => {
    const resend = await addProvider(startResendSimulator(), { type: 'resend', channels: ['EMAIL'] });
    resend.setBehavior(({ attempt }) => (attempt === 1 ? { drop: 'after-accepting' } : {}));

    const notification = await sendAndWaitForResult(api, EMAIL_REQUEST);

    expect(notification).toMatchObject({ status: 'SENT', deliveries: [{ status: 'DELIVERED', attempts: 2 }] });
    // The unsubscribe link is part of the body that Resend compares between the attempts.
    expect(resend.messages).toMatchObject([{ email: { headers: { 'List-Unsubscribe': expect.any(String) } } }]);
  });
});
