import pg from 'pg';
import { describe, expect, inject } from 'vitest';
import { createApiClient } from '../../harness/api-client.ts';
import {
  buildPaymentsCsv,
  SMS_PAYMENT_BATCH_QUERY,
  startBatch,
  waitForBatchCompletion,
} from '../../harness/batches.ts';
import { connectSureNotify } from '../../harness/gateway.ts';
import { createInstallation } from '../../harness/installation.ts';
import { runConcurrently } from '../../harness/load.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import {
  buildSmsRequest,
  createTenantTest,
  EMAIL_ADDRESS,
  expectProblem,
  getIsoTimeFromNow,
  HOUR_MS,
  listEvents,
  NO_RECEIPTS,
  PHONE,
  saveTemplateContent,
  sendAndWaitForResult,
  waitForDeliveryStatus,
  waitForGatewayCall,
} from '../../support/tenant-test.ts';

const server = setUpSharedServer();
const test = createTenantTest(server);

const DIGEST_TEMPLATE_BODY = '[{{ count }}:{% for item in items %} {{ item.n }}{% endfor %}]';
const LARGE_DIGEST_SIZE = Number(process.env.DIGEST_ITEMS ?? 600);

async function saveDigestTemplate(api, digest, policy = {}) {
  await saveTemplateContent(api, 'CHARGES', ['EMAIL'], DIGEST_TEMPLATE_BODY);
  await api.requestOrThrow('PUT', '/templates/CHARGES', { digest, ...policy });
}

const buildChargeRequest = (n, fields = {}, card = 'a') => ({
  templateCode: 'CHARGES',
  variables: { n, card },
  to: { email: EMAIL_ADDRESS },
  ...fields,
});

const parseDigestItems = ({ content }) => /\[\d+:([\d ]*)\]/.exec(content)?.[1].trim().split(' ').map(Number);
const range = (count) => Array.from({ length: count }, (_, index) => index);
const sortAscending = (numbers) => numbers.toSorted((left, right) => left - right);
const waitForAllComplete = (api, timeoutMs = undefined) =>
  waitUntil(
    'every notification to complete',
    async () => (await api.listItems('/notifications?status=QUEUED&limit=1')).length === 0,
    timeoutMs,
  );

/** Moves the tenant's notifications and jobs two hours back, so that tests can use long windows without racing them. */
function simulateTwoHoursPassing({ slug }) {
  return server.installation.sql(
    `WITH aged AS (
       UPDATE notifications SET created_at = created_at - $2::interval, send_at = send_at - $2, expires_at = expires_at - $2
       WHERE tenant_id = $1)
     UPDATE jobs SET due_at = due_at - $2 WHERE tenant_id = $1`,
    slug,
    '2h',
  );
}

/** Starts an API with no worker, so that all members are accepted before any window can close. */
async function startApiWithoutWorker(onTestFinished) {
  const installation = await createInstallation(inject('servers'));
  onTestFinished(installation.close);
  const { api } = await installation.serve({ roles: 'api' });
  const gateway = await connectSureNotify(api, NO_RECEIPTS);
  onTestFinished(gateway.close);
  return { installation, api, gateway };
}

/** Locks a notification's row. Returns functions to wait for a worker to block on the lock and to release it. */
async function lockRow(installation, id) {
  const client = new pg.Client(installation.databaseUrl);
  await client.connect();
  await client.query('BEGIN');
  await client.query('SELECT FROM notifications WHERE id = $1 FOR UPDATE', [id]);
  const blockedSessionsQuery = 'SELECT FROM pg_stat_activity WHERE $1 = ANY(pg_blocking_pids(pid))';
  return {
    waitForBlockedWorker: () =>
      waitUntil(
        'a worker to block on the lock',
        async () => (await installation.sql(blockedSessionsQuery, client.processID)).length,
      ),
    release: () => client.end(),
  };
}

describe.concurrent('digests', () => {
  test('a variant that uses neither items nor count merges only identical messages', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider({ channels: ['SMS'], ...NO_RECEIPTS });
    const { warnings } = await api.requestOrThrow('PUT', '/templates/PAYMENT_RECEIVED', { digest: { window: '1h' } });
    expect(warnings).toEqual([expect.stringContaining('merges only notifications whose messages are identical')]);
    const ids = await Array.fromAsync([10_000, 20_000, 30_000, '10000'], (amount, reference) =>
      api.sendNotification({ ...buildSmsRequest(1), variables: { amount, currency: 'TWD', reference } }),
    );
    await simulateTwoHoursPassing(api);

    const members = await Promise.all(ids.map((id) => api.waitForFinalStatus(id)));
    expect(members).toMatchObject(ids.map(() => ({ status: 'SENT' })));
    const digestIds = members.map(({ digestId }) => digestId);
    expect(digestIds.map((digestId) => digestIds.indexOf(digestId))).toEqual([0, 1, 2, 0]);
    const amounts = gateway.messages.map(({ content }) => /NT\$\d+/.exec(content)?.[0]);
    expect(amounts.sort()).toEqual(['NT$100', 'NT$200', 'NT$300']);
  });

  test('a kill -9 while a window closes loses no digest member, scheduled notification or batch', async ({
    onTestFinished,
  }) => {
    const { installation, api: initialApi, gateway } = await startApiWithoutWorker(onTestFinished);
    await saveDigestTemplate(initialApi, { window: '100ms' });
    const ids = await Promise.all(range(5).map((n) => initialApi.sendNotification(buildChargeRequest(n))));
    await installation.sql('UPDATE notifications SET created_at = now()');
    await installation.sql("UPDATE jobs SET due_at = now() + interval '100 ms'");
    const farFutureId = await initialApi.sendNotification({
      ...buildSmsRequest(9),
      sendAt: getIsoTimeFromNow(2000 * HOUR_MS),
    });
    const lock = await lockRow(installation, ids[2]);
    const worker = await installation.serve({ roles: 'worker' });
    await lock.waitForBlockedWorker();

    await worker.kill();
    await lock.release();
    const reminderId = await initialApi.sendNotification({ ...buildSmsRequest(1), sendAt: getIsoTimeFromNow(500) });
    const batchId = await startBatch(
      initialApi,
      SMS_PAYMENT_BATCH_QUERY,
      buildPaymentsCsv([buildSmsRequest(2).to.phone]),
    );
    // Simulates the expiry of the killed worker's job claim.
    await installation.sql('UPDATE jobs SET due_at = now()');
    const api = createApiClient((await installation.serve()).url, installation.apiKey);

    for (const id of [...ids, reminderId]) expect(await api.waitForFinalStatus(id)).toMatchObject({ status: 'SENT' });
    expect(await waitForBatchCompletion(api, batchId)).toMatchObject({ sent: 1 });
    expect(gateway.calls).toHaveLength(3);
    expect(sortAscending(parseDigestItems(gateway.calls.find(({ channel }) => channel === 'EMAIL')))).toEqual(range(5));
    expect(await api.listItems('/notifications?status=QUEUED')).toMatchObject([{ notificationId: farFutureId }]);
  });

  test(`${LARGE_DIGEST_SIZE} items in one window produce one message`, {
    timeout: 180_000 + 60 * LARGE_DIGEST_SIZE,
  }, async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    await saveDigestTemplate(api, { window: '1h' });
    await runConcurrently(50, LARGE_DIGEST_SIZE, (n) => api.sendNotification(buildChargeRequest(n)));

    await simulateTwoHoursPassing(api);

    await waitForAllComplete(api, 60_000 + 30 * LARGE_DIGEST_SIZE);
    expect(gateway.calls).toHaveLength(1);
    expect(sortAscending(parseDigestItems(gateway.calls[0]))).toEqual(range(LARGE_DIGEST_SIZE));
    expect(await api.listItems('/notifications?status=FAILED')).toEqual([]);
  });

  test('keys a, b, a, b produce one digest per key, and each member completes with its digest', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    await saveDigestTemplate(api, { window: '100ms', key: 'card' });
    const sendAt = getIsoTimeFromNow(HOUR_MS);

    const ids = await Promise.all(
      ['a', 'b', 'a', 'b'].map((card, n) => api.sendNotification(buildChargeRequest(n, { sendAt }, card))),
    );
    await simulateTwoHoursPassing(api);

    const members = await Promise.all(ids.map(api.waitForFinalStatus));
    expect(gateway.calls.map((call) => sortAscending(parseDigestItems(call))).sort()).toEqual([
      [0, 2],
      [1, 3],
    ]);
    const [digestIdA, digestIdB] = members.map(({ digestId }) => digestId);
    expect(members.map(({ digestId, status }) => [digestId, status])).toEqual(
      [digestIdA, digestIdB, digestIdA, digestIdB].map((id) => [id, 'SENT']),
    );
    expect(await api.waitForFinalStatus(digestIdA)).toMatchObject({ status: 'SENT', digestSize: 2, digestId: null });
    expect(await api.listItems(`/notifications?digestId=${digestIdB}`)).toHaveLength(2);
    expect(await listEvents(api, ids[0])).toMatchObject([
      { eventType: 'notification.sent.v1', payload: { notificationId: ids[0], channels: ['EMAIL'] } },
    ]);
  });

  test('a stream that spans several windows sends every item exactly once', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    await saveDigestTemplate(api, { window: '100ms' });

    let count = 0;
    await runConcurrently(2, 2, async () => {
      while ((await api.listItems('/notifications?limit=1000')).filter(({ digestSize }) => digestSize).length < 3) {
        await api.sendNotification(buildChargeRequest(count++));
      }
    });

    await waitForAllComplete(api);
    expect(sortAscending(gateway.calls.flatMap(parseDigestItems))).toEqual(range(count));
  });

  test('closes each window that accumulated during an outage separately', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    await saveDigestTemplate(api, { window: '1s' });
    const start = Date.now() + HOUR_MS;
    await runConcurrently(20, 120, (n) =>
      api.sendNotification(buildChargeRequest(n, { sendAt: new Date(start + 50 * n).toISOString() })),
    );

    await simulateTwoHoursPassing(api);

    await waitForAllComplete(api);
    const digests = gateway.calls.map(parseDigestItems).sort(([left], [right]) => left - right);
    expect(digests).toEqual(range(6).map((window) => range(20).map((n) => 20 * window + n)));
  });

  test("a window includes its first member's time and excludes its end time", async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    await saveDigestTemplate(api, { window: '500ms' });
    const start = Date.now() + HOUR_MS;

    await Promise.all(
      [0, 499, 500, 999].map((n) =>
        api.sendNotification(buildChargeRequest(n, { sendAt: new Date(start + n).toISOString() })),
      ),
    );

    await simulateTwoHoursPassing(api);
    await waitForAllComplete(api);
    expect(gateway.calls.map(parseDigestItems).sort()).toEqual([
      [0, 499],
      [500, 999],
    ]);
  });

  test('excludes cancelled and expired members, and reports tooLate for a cancel after the window closes', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider({ receiptTimeout: '1h' });
    gateway.setBehavior(() => ({ receipts: [] }));
    await saveDigestTemplate(api, { window: '500ms' });
    const start = Date.now() + HOUR_MS;
    const [sendAt, expiresAt] = [start, start + 100].map((time) => new Date(time).toISOString());
    const [cancelledId, expiredId, includedId] = await Promise.all(
      [{ sendAt }, { sendAt, expiresAt }, { sendAt }].map((fields, n) =>
        api.sendNotification(buildChargeRequest(n, fields)),
      ),
    );
    await api.requestOrThrow('POST', `/notifications/${cancelledId}/cancel`);
    await simulateTwoHoursPassing(api);

    const call = await waitForGatewayCall(gateway);

    expect(parseDigestItems(call)).toEqual([2]);
    expect(await api.waitForFinalStatus(cancelledId)).toMatchObject({ failCode: 'CANCELLED', digestId: null });
    expect(await api.waitForFinalStatus(expiredId)).toMatchObject({ failCode: 'EXPIRED', digestId: null });
    const { cancellation } = await api.requestOrThrow('POST', `/notifications/${includedId}/cancel`);
    expect(cancellation).toEqual({ stopped: [], tooLate: ['EMAIL'] });
    await gateway.postReceipt(call.messageId, 'delivery');
    expect(await api.waitForFinalStatus(includedId)).toMatchObject({
      status: 'SENT',
      deliveries: [{ status: 'RELAYED' }],
    });
  });

  test('members follow receipts that arrive after their digest is SENT', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider({ receiptTimeout: '100ms' });
    gateway.setBehavior(() => ({ receipts: [] }));
    await saveDigestTemplate(api, { window: '1h' });
    const ids = await Promise.all([0, 1].map((n) => api.sendNotification(buildChargeRequest(n))));
    await simulateTwoHoursPassing(api);
    const waitForMembers = (status) => Promise.all(ids.map((id) => waitForDeliveryStatus(api, id, 'EMAIL', status)));
    await waitForMembers('UNCONFIRMED');
    const [{ messageId }] = gateway.messages;

    await gateway.postReceipt(messageId, 'delivery');
    await waitForMembers('RELAYED');
    await gateway.postReceipt(messageId, 'permanent-bounce');
    await waitForMembers('BOUNCED');

    await waitUntil('the events to be published', async () => (await listEvents(api, ids[0])).length === 2);
    expect(await api.requestOrThrow('GET', `/notifications/${ids[0]}/evidence`)).toMatchObject({
      notification: { status: 'SENT', deliveries: [{ status: 'BOUNCED' }] },
      events: [
        { eventType: 'notification.sent.v1' },
        { eventType: 'notification.bounced.v1', payload: { notificationId: ids[0], kind: 'permanent' } },
      ],
    });
  });

  test("members inherit their digest's failure, and the whole digest can be resent", async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    gateway.setBehavior(({ attempt }) => (attempt === 1 ? { rejectAs: 'permanent' } : {}));
    await saveDigestTemplate(api, { window: '100ms' });
    const sendAt = getIsoTimeFromNow(HOUR_MS);
    const [id] = await Promise.all([0, 1].map((n) => api.sendNotification(buildChargeRequest(n, { sendAt }))));
    await simulateTwoHoursPassing(api);
    const member = await api.waitForFinalStatus(id);
    const { failReason } = await api.waitForFinalStatus(member.digestId);

    expect(member).toMatchObject({ status: 'FAILED', failCode: 'REJECTED', failReason });
    await api.requestOrThrow('POST', `/notifications/${member.digestId}/resend`, {});
    expect(sortAscending(parseDigestItems(await waitForGatewayCall(gateway, 2)))).toEqual([0, 1]);
  });

  test('a digest is not retried after its last member has expired', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    gateway.setBehavior(() => ({ rejectAs: 'account-fault' }));
    await saveDigestTemplate(api, { window: '100ms' });

    expect(
      await sendAndWaitForResult(api, buildChargeRequest(1, { expiresAt: getIsoTimeFromNow(3_000) })),
    ).toMatchObject({ failCode: 'EXPIRED' });
  });

  test('a template content change starts a new digest, since earlier items may lack its variables', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    await saveDigestTemplate(api, { window: '100ms' });
    const sendAt = getIsoTimeFromNow(HOUR_MS);
    await api.sendNotification(buildChargeRequest(1, { sendAt }));
    await saveTemplateContent(api, 'CHARGES', ['EMAIL'], DIGEST_TEMPLATE_BODY.replace('item.n', 'item.m'));
    await api.sendNotification(buildChargeRequest(0, { sendAt, variables: { m: 2 } }));
    await simulateTwoHoursPassing(api);

    await waitForAllComplete(api);
    expect(gateway.calls.map(parseDigestItems).sort()).toEqual([[1], [2]]);
  });

  test('a digest counts once against the throttle, and is deferred by quiet hours', async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider(NO_RECEIPTS);
    await saveDigestTemplate(api, { window: '1h' }, { throttle: { limit: 1, per: '1d' } });
    async function createTwoMemberDigest() {
      const [id] = await Promise.all([0, 1].map((n) => api.sendNotification(buildChargeRequest(n))));
      await simulateTwoHoursPassing(api);
      return { id, digestId: (await api.waitForNotification(id, (notification) => notification.digestId)).digestId };
    }

    expect(await api.waitForFinalStatus((await createTwoMemberDigest()).id)).toMatchObject({ status: 'SENT' });
    expect(await api.waitForFinalStatus((await createTwoMemberDigest()).id)).toMatchObject({ failCode: 'THROTTLED' });

    const [start, end] = [getIsoTimeFromNow(-HOUR_MS), getIsoTimeFromNow(HOUR_MS)].map((time) => time.slice(11, 16));
    await api.requestOrThrow('PATCH', '/tenant', { timeZone: 'UTC', quietHours: { start, end } });
    const { id, digestId } = await createTwoMemberDigest();
    expect((await api.waitForNotification(digestId, (notification) => notification.heldUntil)).heldUntil).toContain(
      `T${end}:00.000Z`,
    );
    await api.requestOrThrow('POST', `/notifications/${digestId}/cancel`);
    expect(await api.waitForFinalStatus(id)).toMatchObject({ failCode: 'CANCELLED' });
  });

  test('a critical notification bypasses the digest, and a request without the key variable is rejected', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    await saveDigestTemplate(api, { window: '1h', key: 'card' });

    expect(await sendAndWaitForResult(api, buildChargeRequest(7, { priority: 'critical' }))).toMatchObject({
      status: 'SENT',
      digestId: null,
    });
    expect(gateway.calls.map(parseDigestItems)).toEqual([[7]]);
    expectProblem(
      await api.postNotification(buildChargeRequest(1, { variables: { n: 1 } })),
      422,
      'CC-NOT-1003',
      'card is missing',
    );
  });

  test('a pending member is searchable by address, and is erased with its recipient', async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider();
    await saveDigestTemplate(api, { window: '1h' });
    await api.requestOrThrow('PUT', '/recipients/p-1', { email: EMAIL_ADDRESS, phone: PHONE });
    const id = await api.sendNotification(buildChargeRequest(1));

    expect(await api.listItems(`/notifications?address=${EMAIL_ADDRESS}`)).toMatchObject([{ notificationId: id }]);
    await api.requestOrThrow('DELETE', '/recipients/p-1');
    expect(await api.waitForFinalStatus(id)).toMatchObject({ failCode: 'CANCELLED', erasedAt: expect.any(String) });
  });
});
