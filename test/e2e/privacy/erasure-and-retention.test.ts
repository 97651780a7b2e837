import { describe, expect } from 'vitest';
import { INITIAL_PURGE_CURSOR, purgeNotifications } from '../../../store/privacy/purge.ts';
import { buildCsvHeaders, SMS_PAYMENT_BATCH_QUERY, startBatch } from '../../harness/batches.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { buildPaymentEvent } from '../../support/kafka/fixtures.ts';
import {
  findTablesContaining,
  ingestPaymentEvents,
  NOTE_REQUEST,
  readTenantTables,
  runPurge,
  SEEDED_RECIPIENT,
  seedTenant,
  waitForTenantIdle,
  withStore,
} from '../../support/seeded-tenant.ts';
import {
  createTenantTest,
  expectProblem,
  getIsoTimeFromNow,
  HOUR_MS,
  PHONE,
  SMS_REQUEST,
  saveTemplateContent,
  sendAndWaitForResult,
  waitForGatewayCall,
} from '../../support/tenant-test.ts';
import { setUpTestServer } from '../../support/test-server.ts';

const server = setUpTestServer();
const test = createTenantTest(server);
const { partyId, phone, email } = SEEDED_RECIPIENT;
const PERSONAL_VALUES = [...Object.values(SEEDED_RECIPIENT), phone.slice(4)];
const findTenantTablesContaining = async (api, ...values) =>
  findTablesContaining(await readTenantTables(server.installation, api.slug), ...values);
const listNotificationIds = async (api) =>
  (await api.listItems('/notifications')).map(({ notificationId }) => notificationId).sort();

describe.concurrent('erasure', () => {
  test('leaves no decryptable personal data, and keeps the suppression effective', async ({ api, onTestFinished }) => {
    const { gateway, scheduledId, bouncedId, request, idempotencyHeaders } = await seedTenant(
      api,
      server.installation,
      onTestFinished,
    );
    const messageIds = gateway.messages.map(({ messageId }) => messageId);
    await api.requestOrThrow(
      'POST',
      `/batches?templateCode=NOTE&sendAt=${getIsoTimeFromNow(HOUR_MS)}`,
      `partyId,note\n${partyId},${SEEDED_RECIPIENT.note}\n`,
      buildCsvHeaders(),
    );
    expect(await findTenantTablesContaining(api, ...PERSONAL_VALUES, ...messageIds)).toEqual(
      expect.arrayContaining([
        'aggregate_sequences',
        'dead_letters',
        'deliveries',
        'inbox_messages',
        'notifications',
        'preferences',
        'receipts',
        'recipients',
        'suppressions',
      ]),
    );

    await api.requestOrThrow('DELETE', `/recipients/${partyId}`);

    expect(await findTenantTablesContaining(api, ...PERSONAL_VALUES, ...messageIds)).toEqual([]);
    expect(await api.waitForFinalStatus(scheduledId)).toMatchObject({ failCode: 'CANCELLED', partyId: null });
    expect(await api.requestOrThrow('GET', `/notifications/${bouncedId}/evidence`)).toMatchObject({
      messages: [],
      receipts: [],
    });
    expectProblem(await api.postNotification(request, idempotencyHeaders), 422, 'CC-NOT-1004', 'erased');
    expect(await api.listItems('/suppressions')).toMatchObject([{ address: '', reason: 'Erased' }]);
    expect(
      await sendAndWaitForResult(api, { ...NOTE_REQUEST, preferredChannels: ['EMAIL'], to: { email } }),
    ).toMatchObject({
      failCode: 'SUPPRESSED',
    });
    expect(await api.listItems(`/audit?partyId=${partyId}&limit=1`)).toMatchObject([
      { action: 'DELETE /recipients/{partyId}' },
    ]);
  });

  test('during a gateway call is not undone by the response, and the notification still completes', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const [gateway, { promise: stallPromise, resolve: endStall }] = [
      await addSureNotifyProvider(),
      Promise.withResolvers<void>(),
    ];
    gateway.setBehavior(() => ({ stall: stallPromise, receipts: ['permanent-bounce'] }));
    const id = await api.sendNotification({ ...SMS_REQUEST, partyId, to: { phone } });
    await waitForGatewayCall(gateway);
    await api.requestOrThrow('DELETE', `/recipients/${partyId}`);
    endStall();
    await api.waitForFinalStatus(id);
    expect(await findTenantTablesContaining(api, ...PERSONAL_VALUES)).toEqual([]);
  });

  test('covers both a sent digest and an open digest', async ({ api }) => {
    await saveTemplateContent(api, 'NOTE', ['IN_APP'], '{% for item in items %}{{ item.note }}{% endfor %}');
    await api.requestOrThrow('PUT', '/templates/NOTE', { digest: { window: '100ms' } });
    expect(await sendAndWaitForResult(api, { ...NOTE_REQUEST, partyId })).toMatchObject({
      status: 'SENT',
      digestId: expect.any(String),
    });
    await api.requestOrThrow('PUT', '/templates/NOTE', { digest: { window: '1h' } });
    const pendingMemberId = await api.sendNotification({ ...NOTE_REQUEST, partyId });
    await api.requestOrThrow('DELETE', `/recipients/${partyId}`);
    expect(await api.waitForFinalStatus(pendingMemberId)).toMatchObject({ failCode: 'CANCELLED' });
    expect(await findTenantTablesContaining(api, ...PERSONAL_VALUES)).toEqual([]);
  });

  test('covers notifications sent to an account before it was linked to the party', async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider();
    await sendAndWaitForResult(api, { ...SMS_REQUEST, accountId: SEEDED_RECIPIENT.accountId, to: { phone } });
    await api.requestOrThrow('PUT', `/recipients/${partyId}`, { accountIds: [SEEDED_RECIPIENT.accountId] });
    await api.requestOrThrow('DELETE', `/recipients/${partyId}`);
    expect(await findTenantTablesContaining(api, ...PERSONAL_VALUES)).toEqual([]);
  });

  test('unpacks only the upload parts that name the person, and the batch keeps every row', async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider();
    await api.requestOrThrow('PUT', `/recipients/${partyId}`, { phone });
    // Postpones this tenant's jobs, so that no worker unpacks the upload.
    await server.installation.sql(`
      CREATE FUNCTION postpone_job() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.due_at = now() + interval ''1 day''; RETURN NEW; END'`);
    await server.installation.sql(`
      CREATE TRIGGER postpone BEFORE INSERT ON jobs FOR EACH ROW WHEN (NEW.tenant_id = '${api.slug}') EXECUTE FUNCTION postpone_job()`);
    const rows = [...Array.from({ length: 530 }, (_, index) => `other-${index},`), `${partyId},`, `,${phone}`];
    const batchId = await startBatch(
      api,
      `${SMS_PAYMENT_BATCH_QUERY}&sendAt=${getIsoTimeFromNow(HOUR_MS)}`,
      `partyId,phone,amount,currency\n${rows.map((row) => `${row},100,TWD\n`).join('')}`,
    );

    await api.requestOrThrow('DELETE', `/recipients/${partyId}`);

    const tables = await readTenantTables(server.installation, api.slug);
    expect(tables.upload_parts.map(({ part }) => part).sort()).toEqual([0, 1]);
    expect(findTablesContaining(tables, ...PERSONAL_VALUES)).toEqual([]);
    const results = await api.requestOrThrow('GET', `/batches/${batchId}/results`);
    expect(results.match(/QUEUED|FAILED/g)).toEqual([...Array(530).fill('QUEUED'), 'FAILED', 'FAILED']);
  });

  test('covers a migrated notification of an account that the party no longer owns', async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider();
    await api.requestOrThrow('PUT', `/recipients/${partyId}`, { phone, accountIds: ['closed'] });
    const { notificationId } = await sendAndWaitForResult(api, { ...SMS_REQUEST, to: undefined, accountId: 'closed' });
    await waitForTenantIdle(api, server.installation);
    await server.installation.sql(
      `UPDATE deliveries SET legacy_party_id = '${partyId}' WHERE notification_id = '${notificationId}'`,
    );
    await api.requestOrThrow('PUT', `/recipients/${partyId}`, { phone });

    await api.requestOrThrow('DELETE', `/recipients/${partyId}`);

    expect(await findTenantTablesContaining(api, ...PERSONAL_VALUES)).toEqual([]);
  });

  test('while awaiting a receipt still lets the notification complete', async ({ api, addSureNotifyProvider }) => {
    (await addSureNotifyProvider({ receiptTimeout: '3s' })).setBehavior(() => ({ receipts: [] }));
    const id = await api.sendNotification({ ...SMS_REQUEST, partyId, to: { phone } });
    await api.waitForNotification(id, ({ deliveries }) => deliveries[0].status !== 'PENDING');
    await api.requestOrThrow('DELETE', `/recipients/${partyId}`);
    expect(await api.waitForFinalStatus(id)).toMatchObject({ status: 'SENT', partyId: null });
  });

  test("preserves another party's dead letters and notifications to a shared phone number", async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider();
    await api.requestOrThrow('PUT', `/recipients/${partyId}`, { phone: PHONE });
    const { notificationId } = await sendAndWaitForResult(api, { ...SMS_REQUEST, partyId: 'spouse' });
    await ingestPaymentEvents(
      server.installation,
      api.slug,
      buildPaymentEvent({ eventType: 'other' }, { partyId: `${partyId}-2` }),
    );
    await api.requestOrThrow('DELETE', `/recipients/${partyId}`);
    expect(await api.listItems(`/notifications/${notificationId}/messages`)).toMatchObject([{ to: PHONE }]);
    expect(await api.listItems('/dead-letters')).toHaveLength(1);
  });

  test.for([{ partyId }, { category: 'payments' }, {}])(
    'is rejected under a legal hold on %j until the hold is lifted',
    async (hold, { api, addSureNotifyProvider }) => {
      await addSureNotifyProvider();
      await api.requestOrThrow('PUT', '/templates/PAYMENT_RECEIVED', { category: 'payments' });
      await sendAndWaitForResult(api, { ...SMS_REQUEST, partyId });
      await api.requestOrThrow('PUT', '/legal-holds/case-1', { reason: 'Court order', ...hold });
      expectProblem(await api.request('DELETE', `/recipients/${partyId}`), 409, 'CC-PLT-4090', 'legal hold');
      expect(await findTenantTablesContaining(api, PHONE)).toContain('deliveries');
      await api.requestOrThrow('DELETE', '/legal-holds/case-1');
      await api.requestOrThrow('DELETE', `/recipients/${partyId}`);
      expect(await findTenantTablesContaining(api, PHONE, partyId)).toEqual([]);
    },
  );

  test("a sensitive template's variables are erased from every table", async ({ api, addSureNotifyProvider }) => {
    await addSureNotifyProvider();
    await saveTemplateContent(api, 'CODE', ['SMS'], 'Your code is {{ code }}');
    await api.requestOrThrow('PUT', '/templates/CODE', { sensitive: true });
    await sendAndWaitForResult(api, { templateCode: 'CODE', variables: { code: 'QX7-ZK9' }, to: { phone } });
    expect(await findTenantTablesContaining(api, 'QX7-ZK9')).toEqual([]);
  });
});

describe.concurrent('the purge', () => {
  test('deletes nothing without a retention period, then every completed notification, and preserves deduplication', async ({
    api,
    onTestFinished,
  }) => {
    const { gateway, scheduledId, batchId, event, request, idempotencyHeaders } = await seedTenant(
      api,
      server.installation,
      onTestFinished,
    );
    await api.requestOrThrow('DELETE', '/legal-holds/main');
    const [idsBeforePurge, callCount] = [await listNotificationIds(api), gateway.calls.length];
    await runPurge(server.installation);
    expect(await listNotificationIds(api)).toEqual(idsBeforePurge);

    await api.requestOrThrow('PUT', '/retention', { default: '1ms' });
    await runPurge(server.installation);

    expect(await listNotificationIds(api)).toEqual([scheduledId]);
    expect(await readTenantTables(server.installation, api.slug)).toMatchObject({
      receipts: [],
      outbox: [],
      timeline: [],
      deliveries: expect.toSatisfy((rows) => rows.every((row) => row.notification_id === scheduledId)),
      queue: [{ notification_id: scheduledId }],
      dead_letters: [],
      inbox_messages: [],
      webhook_deliveries: [],
      inboxes: [{ unread: 0 }],
    });
    expect(await api.listItems('/audit?actor=tidings')).toMatchObject([
      { action: 'purge', target: { deadLetterCount: 1, receiptCount: 0 } },
      { action: 'purge', target: { notificationCount: idsBeforePurge.length - 1, retention: { default: '1ms' } } },
    ]);
    expect(await api.requestOrThrow('GET', `/batches/${batchId}`)).toMatchObject({ state: 'FINISHED', sent: 1 });
    expectProblem(await api.postNotification(request, idempotencyHeaders), 422, 'CC-NOT-1004', 'purged');
    expect(await ingestPaymentEvents(server.installation, api.slug, event)).toEqual([
      { result: 'repeat', key: event.eventId },
    ]);
    expect(await listNotificationIds(api)).toEqual([scheduledId]);
    expect(gateway.calls).toHaveLength(callCount);
  });

  test("applies a category's retention period, and skips a party under legal hold", async ({ api }) => {
    for (const code of ['BRIEF', 'LASTING']) {
      await saveTemplateContent(api, code, ['IN_APP'], 'Hello');
      await api.requestOrThrow('PUT', `/templates/${code}`, { category: code });
    }
    const sendNotification = async (templateCode, partyId) =>
      (await sendAndWaitForResult(api, { templateCode, partyId })).notificationId;
    const [, ...retainedIds] = await Promise.all([
      sendNotification('BRIEF', 'free'),
      sendNotification('BRIEF', 'held'),
      sendNotification('LASTING', 'free'),
    ]);
    await waitForTenantIdle(api, server.installation);
    await api.requestOrThrow('PUT', '/legal-holds/case-1', { reason: 'Court order', partyId: 'held' });
    await api.requestOrThrow('PUT', '/retention', { default: '1ms', categories: { LASTING: '30d' } });
    await runPurge(server.installation);
    expect(await listNotificationIds(api)).toEqual(retainedIds.sort());
  });

  test("skips a notification that names only a held party's stored address", async ({ api, addSureNotifyProvider }) => {
    await addSureNotifyProvider();
    await api.requestOrThrow('PUT', '/recipients/held', { phone });
    const [{ notificationId }] = await Promise.all(
      [{ to: { phone } }, { to: { phone }, partyId: 'spouse' }, { to: { phone: PHONE } }].map((fields) =>
        sendAndWaitForResult(api, { ...SMS_REQUEST, ...fields }),
      ),
    );
    await waitForTenantIdle(api, server.installation);
    await api.requestOrThrow('PUT', '/legal-holds/case-1', { reason: 'Court order', partyId: 'held' });
    await api.requestOrThrow('PUT', '/retention', { default: '1ms' });
    await runPurge(server.installation);
    expect(await listNotificationIds(api)).toEqual([notificationId]);
  });

  test('waits for the active Kafka outbox consumer, and ignores obsolete cursors', async ({ api }) => {
    await saveTemplateContent(api, 'HELLO', ['IN_APP'], 'Hello');
    const { notificationId } = await sendAndWaitForResult(api, { templateCode: 'HELLO', partyId });
    await waitForTenantIdle(api, server.installation);
    await server.installation.sql("INSERT INTO relay_cursors VALUES ('gone', 0)");
    const purgeWithConsumer = (outboxConsumer?: string) =>
      withStore(server.installation, (store) =>
        purgeNotifications(store, api.slug, { default: '1ms', categories: {} }, outboxConsumer, INITIAL_PURGE_CURSOR),
      );

    await purgeWithConsumer('never reached');
    expect(await listNotificationIds(api)).toEqual([notificationId]);
    await purgeWithConsumer();
    expect(await listNotificationIds(api)).toEqual([]);
  });

  test('deletes expired throttle uses even without a retention period', async ({ api }) => {
    const sendNotification = async (templateCode, per) => {
      await saveTemplateContent(api, templateCode, ['IN_APP'], 'Hello');
      await api.requestOrThrow('PUT', `/templates/${templateCode}`, { throttle: { limit: 1, per } });
      return (await sendAndWaitForResult(api, { templateCode, partyId })).notificationId;
    };
    const [, unexpiredId] = [await sendNotification('BRIEF', '100ms'), await sendNotification('LASTING', '1h')];
    const activeUsesQuery = 'SELECT FROM throttle_uses WHERE tenant_id = $1 AND ends_at >= now()';
    await waitUntil(
      'the throttle use to expire',
      async () => (await server.installation.sql(activeUsesQuery, api.slug)).length === 1,
    );
    await runPurge(server.installation);
    expect((await readTenantTables(server.installation, api.slug)).throttle_uses).toMatchObject([
      { notification_id: unexpiredId },
    ]);
  });

  test('accepts multi-year periods, and rejects the unit m, which could be read as months', async ({ api }) => {
    expectProblem(await api.request('PUT', '/retention', { default: '6m' }), 400, 'CC-PLT-4000', 'minutes');
    expect(await api.requestOrThrow('GET', '/retention')).toEqual({ categories: {} });
    await api.requestOrThrow('PUT', '/retention', { categories: { statements: '5479d' } });
  });

  test('continues across multiple delete batches', async ({ api }) => {
    await saveTemplateContent(api, 'HELLO', ['IN_APP'], 'Hello');
    const { notificationId } = await sendAndWaitForResult(api, { templateCode: 'HELLO', partyId });
    await server.installation.sql(
      `INSERT INTO notifications SELECT (jsonb_populate_record(n, jsonb_build_object('id', gen_random_uuid(), 'number', -i))).*
       FROM notifications n, generate_series(1, 1200) i WHERE id = $1`,
      notificationId,
    );
    await waitForTenantIdle(api, server.installation);
    await api.requestOrThrow('PUT', '/retention', { default: '1ms' });
    await runPurge(server.installation);
    expect(await listNotificationIds(api)).toEqual([]);
  });
});
