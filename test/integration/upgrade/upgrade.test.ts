// Runs the current build on data that the released version wrote. See test/fixtures/format-1/README.md.
import { randomBytes } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Client } from '@temporalio/client';
import { Webhook } from 'standardwebhooks';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { applyMigrations } from '../../../store/database/migrate.ts';
import { listEncryptedColumns } from '../../fixtures/format-1/encrypted-columns.ts';
import { DIRECTORY_PHONE, type MockServer, postReceipt, startMockServer } from '../../fixtures/format-1/mock-server.ts';
import {
  PUBLIC_URL,
  QUIET_HOURS_UTC_OFFSET_HOURS,
  type Recording,
  TENANCY_MODES,
} from '../../fixtures/format-1/recording.ts';
import { type ApiClient, createApiClient } from '../../harness/api-client.ts';
import { buildCsvHeaders, waitForBatchCompletion } from '../../harness/batches.ts';
import { createDatabase, queryOnce } from '../../harness/installation.ts';
import type { ServerAddresses } from '../../harness/servers.ts';
import type { OnFinished } from '../../harness/temp-directory.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { connectTemporal } from '../../support/temporal-client.ts';
import { resetDeadlines, selectQuietHours } from './deadlines.ts';
import { transformCiphertext } from './format-1-cipher.ts';
import { type RestoredInstallation, readFixtureFile, restoreInstallation, startRestoredServers } from './restore.ts';
import { migrateWithUnsubscription } from './unsubscription.ts';

const MEI_PHONE = '+886912000100';

/** Returns a function that registers cleanups, which run in reverse order after the enclosing suite. */
function createSuiteCleanup(): OnFinished {
  const cleanups = new AsyncDisposableStack();
  afterAll(() => cleanups.disposeAsync());
  return (cleanup) => cleanups.defer(cleanup);
}

/** An email that was never attempted is rendered by the current build, whose unsubscribe token has more claims. */
function ignoreUnsentTokens(evidence) {
  if (!evidence.timeline || evidence.timeline.some(({ type }) => type === 'attempt')) return evidence;
  const messages = evidence.messages.map((message) =>
    message.html ? { ...message, html: expect.stringContaining(message.html.split('/unsubscribe/')[0]) } : message,
  );
  return { ...evidence, messages };
}

/** A response may have more fields than the recorded one. */
async function expectRecordedResponses(api: ApiClient, responses: Recording['responses']): Promise<void> {
  for (const [path, recorded] of Object.entries(responses)) {
    const expected = recorded.exportedAt
      ? { ...ignoreUnsentTokens(recorded), exportedAt: expect.any(String) }
      : recorded;
    expect((await api.request('GET', path)).body, `GET ${path}`).toMatchObject(expected);
  }
}

let servers: ServerAddresses;
let temporalClient: Client;
const onFileFinished = createSuiteCleanup();

beforeAll(async () => {
  servers = await startRestoredServers(onFileFinished);
  const { client, close } = await connectTemporal(servers.temporalAddress);
  onFileFinished(close);
  temporalClient = client;
});

describe.each(TENANCY_MODES)('format 1, tenancy %s', (tenancy) => {
  let mockServer: MockServer;
  let installation: RestoredInstallation;
  let recording: Recording;
  let api: ApiClient;
  const onSuiteFinished = createSuiteCleanup();
  const getId = (key: string) => recording.notifications[key].id;

  beforeAll(async () => {
    mockServer = await startMockServer(onSuiteFinished);
    installation = await restoreInstallation(servers, tenancy, mockServer.origin, onSuiteFinished);
    recording = installation.recording;
    api = await installation.startApi();
  });

  describe('before a worker starts', () => {
    test('configuration, views, messages and evidence match the responses of the released version', async () => {
      await expectRecordedResponses(api, recording.responses);
    });

    test('evidence keeps the sent email and the built-in variant when their inputs change', async ({
      onTestFinished,
    }) => {
      const { schema } = installation;
      const [emailId, smsId] = [getId('email-to-party'), getId('delivered')];
      const key = Buffer.from(recording.environment.TIDINGS_ENCRYPTION_KEYS.split(':')[1], 'base64');
      // The recording has no email sent by account and no built-in message, so two of its rows are converted.
      const copy = await restoreInstallation(servers, tenancy, mockServer.origin, onTestFinished, async (url) => {
        const whereSms = `WHERE notification_id = '${smsId}'`;
        const [{ letter }] = await queryOnce(url, `SELECT letter FROM ${schema}.deliveries ${whereSms}`);
        const builtInMessage = transformCiphertext(letter, key, recording.tenant, (json) =>
          JSON.stringify({ ...JSON.parse(json), templateRevision: 0, locale: 'en' }),
        );
        await queryOnce(url, `UPDATE ${schema}.deliveries SET letter = $1 ${whereSms}`, [builtInMessage]);
        await queryOnce(
          url,
          `UPDATE ${schema}.notifications SET template_code = 'PAYMENT_RECEIVED' WHERE id = '${smsId}';
           UPDATE ${schema}.notifications SET party_id = NULL, account_id = 'account-mei' WHERE id = '${emailId}';
           UPDATE ${schema}.recipient_accounts SET party_id = 'jun' WHERE account_id = 'account-mei'`,
        );
      });
      await copy.startApi();
      await queryOnce(copy.databaseUrl, `DELETE FROM ${schema}.recipient_accounts`);
      const movedApi = await copy.startApi({ TIDINGS_PUBLIC_URL: 'https://moved.example.com' });

      const path = `/notifications/${emailId}/evidence`;
      expect((await movedApi.requestOrThrow('GET', path)).messages).toMatchObject([
        { html: recording.responses[path].messages[0].html, htmlSource: 'reconstructed' },
      ]);
      const body =
        '{{ brand }}: We have received your credit card payment of {{ amount | money: currency }}. Thank you.';
      expect((await movedApi.requestOrThrow('GET', `/notifications/${smsId}/evidence`)).templates).toEqual([
        { source: 'built-in', channel: 'SMS', locale: 'en', body, enabled: true, revision: 0 },
      ]);
    });

    test("a party's unsubscription is extended to the address that received the email", async () => {
      const { emailedAddressHash, addressPreferences } = await migrateWithUnsubscription(servers, tenancy, recording);
      expect(addressPreferences).toEqual([
        { reader: emailedAddressHash, linked_party_id: 'jun', name: 'notices', channel: 'EMAIL', enabled: false },
      ]);
    });

    test("stored audit entries are found by party, number and target, and show their key's name", async () => {
      const { notificationId, notificationNo } = await api.requestOrThrow(
        'GET',
        `/notifications/${getId('all-channels')}`,
      );
      const { name: actorName } = (await api.listItems('/api-keys')).find(({ revokedAt }) => !revokedAt);
      for (const query of ['partyId=mei', `notificationNo=${notificationNo}`, `target=${notificationId}`]) {
        // Only an entry of the released version has no `notificationNo`.
        expect(await api.listItems(`/audit?limit=100&${query}`), query).toContainEqual(
          expect.objectContaining({
            action: 'GET /notifications/{notificationId}/messages',
            notificationId,
            notificationNo: null,
            actorName,
          }),
        );
      }
    });

    test('the migration schedules a member update for a digest that changed after its final status', async () => {
      const { schema } = installation;
      const databaseUrl = await createDatabase(servers.postgresUrl);
      await queryOnce(databaseUrl, readFixtureFile(`${tenancy}.sql`).toString());
      const digests = await queryOnce(
        databaseUrl,
        `UPDATE ${schema}.notifications SET event_count = 2 WHERE digest_size IS NOT NULL RETURNING id AS subject`,
      );

      await applyMigrations(databaseUrl, { schema, tenancy });

      const selectJobs = `SELECT subject FROM ${schema}.jobs WHERE kind = 'end-digest-members'`;
      expect(digests).toHaveLength(1);
      expect(await queryOnce(databaseUrl, selectJobs)).toEqual(digests);
      expect(await queryOnce(installation.databaseUrl, selectJobs)).toEqual([]);
    });

    test('a stored policy is its first revision', async () => {
      expect(await api.listItems('/templates/NOTICE/revisions')).toMatchObject([
        { policy: { category: 'notices' }, savedBy: 'tidings' },
      ]);
    });

    test('a revoked API key is rejected', async () => {
      expect((await createApiClient(api.url, recording.revokedApiKey).request('GET', '/notifications')).status).toBe(
        401,
      );
    });

    test("an inbox token opens its party's inbox and no other", async () => {
      const inboxApi = createApiClient(api.url, recording.inboxToken);
      const path = '/recipients/mei/inbox';
      expect(await inboxApi.requestOrThrow('GET', path)).toMatchObject(recording.responses[path]);
      expect((await inboxApi.request('GET', '/recipients/jun/inbox')).status).toBe(403);
    });

    test('each idempotency key returns its notification', async () => {
      for (const [key, { id, idempotencyKey, request }] of Object.entries(recording.notifications)) {
        expect.soft(await api.postNotification(request, { 'x-idempotency-key': idempotencyKey }), key).toMatchObject({
          headers: { 'idempotent-replayed': 'true' },
          body: { notificationId: id },
        });
      }
    });

    test('the idempotency key of a batch returns that batch', async () => {
      const { id, path, idempotencyKey, csv } = recording.batch;
      expect(
        await api.request('POST', path, csv, buildCsvHeaders({ 'x-idempotency-key': idempotencyKey })),
      ).toMatchObject({
        headers: { 'idempotent-replayed': 'true' },
        body: { batchId: id },
      });
    });

    test('reencrypt rewrites every encrypted value, and the new key alone reads them', async ({ onTestFinished }) => {
      const copy = await restoreInstallation(servers, tenancy, mockServer.origin, onTestFinished);
      const columns = await listEncryptedColumns(copy.databaseUrl, copy.schema);
      const selects = columns.map(
        ({ table, column }) =>
          `SELECT '${table}.${column}' AS name, md5("${column}") AS hash
           FROM ${copy.schema}.${table} WHERE "${column}" IS NOT NULL`,
      );
      const listCiphertexts = () => queryOnce(copy.databaseUrl, selects.join(' UNION ALL '));
      const oldCiphertexts = await listCiphertexts();
      const oldHashes = new Set(oldCiphertexts.map(({ hash }) => hash));
      const newKey = `k2:${randomBytes(32).toString('base64')}`;
      const bothKeys = `${newKey},${recording.environment.TIDINGS_ENCRYPTION_KEYS}`;

      await copy.runCommand(['reencrypt'], { TIDINGS_ENCRYPTION_KEYS: bothKeys });

      const newCiphertexts = await listCiphertexts();
      // The command replaces the stored upload parts with their rows' requests and messages.
      expect(newCiphertexts.filter(({ name }) => name.startsWith('upload_parts'))).toEqual([]);
      expect(newCiphertexts).toHaveLength(oldCiphertexts.length + 4);
      expect(newCiphertexts.filter(({ hash }) => oldHashes.has(hash))).toEqual([]);
      // The command adds an audit entry, and the unpacked rows to the lists of notifications.
      const responses = Object.entries(recording.responses).filter(
        ([path]) => !/^\/(audit|notifications(\?|$))/.test(path),
      );
      const newKeyApi = await copy.startApi({ TIDINGS_ENCRYPTION_KEYS: newKey });
      await expectRecordedResponses(newKeyApi, Object.fromEntries(responses));
    });
  });

  describe('with a worker', { concurrent: true }, () => {
    const { activeStartHour, inactiveStartHour } = selectQuietHours(new Date());
    let newDigestMemberId: string;

    /** Waits for status `SENT`, and returns every gateway request of the notification. */
    async function waitForMessages(notificationId: string) {
      expect(await api.waitForFinalStatus(notificationId)).toMatchObject({ status: 'SENT' });
      return mockServer.listMessages(notificationId);
    }

    /** Sends a recorded request under a new idempotency key, and returns its final view. */
    const repeatRequest = async (key: string) =>
      api.waitForFinalStatus(await api.sendNotification(recording.notifications[key].request));

    beforeAll(async () => {
      const { request } = recording.notifications['digest-first'];
      newDigestMemberId = await api.sendNotification({
        ...request,
        variables: { ...request.variables, text: 'digest-new' },
      });
      const scheduledKeys = Object.keys(recording.notifications).filter((key) => key.startsWith('scheduled'));
      const dueKeys = [...scheduledKeys, `quiet-${activeStartHour}`, `quiet-${inactiveStartHour}`];
      await resetDeadlines(installation, dueKeys.map(getId));
      await installation.startWorker();
    });

    test.for([
      ['queued', '+886912000006', 'Notice v1: queued'],
      ['retrying', '+886912000002', 'Notice v1: retrying'],
      ['scheduled-within-throttle', '+886912000008', 'Limited: scheduled-within-throttle'],
    ])('the SMS "%s" is sent once', async ([key, to, body]) => {
      expect(await waitForMessages(getId(key))).toMatchObject([{ channel: 'SMS', to, body }]);
    });

    test('a scheduled notification is sent with its stored content and layout revision', async () => {
      const body = 'Notice v1: scheduled';
      const html = expect.stringContaining(`<h1>Maple Bank v1</h1>${body}`);
      expect(await waitForMessages(getId('scheduled'))).toMatchObject([
        { channel: 'EMAIL', to: 'later@example.com', subject: 'About scheduled', body, html },
        { channel: 'SMS', to: '+886912000007', body },
      ]);
    });

    test('a scheduled notification for an account is rendered from the revisions at its acceptance', async () => {
      const body = 'Notice v1: scheduled-for-account';
      const pushMessage = { channel: 'PUSH', subject: 'About scheduled-for-account', body };
      const messages = await waitForMessages(getId('scheduled-for-account'));
      expect(messages).toMatchObject([
        { channel: 'EMAIL', to: 'mei@example.com', body, html: expect.stringContaining('Maple Bank v1') },
        pushMessage,
        pushMessage,
        { channel: 'SMS', to: MEI_PHONE, body },
      ]);
      expect([messages[1].to, messages[2].to].sort()).toEqual(recording.responses['/recipients/mei'].pushTokens);
    });

    test('gateway requests carry the stored credentials', async () => {
      await api.waitForFinalStatus(getId('queued'));
      const requests = mockServer.listRequests('/gateway');
      const [{ body, headers }] = requests.filter(({ json }) => json.notificationId === getId('queued'));
      expect(headers.authorization).toBe('Bearer gateway-token');
      expect(new Webhook(recording.secrets.current).verify(body, headers)).toMatchObject({ channel: 'SMS' });
    });

    test('a receipt signed with the retired secret completes the delivery that awaited it', async () => {
      const notificationId = getId('awaiting-receipt');
      const receipt = { notificationId, kind: 'delivery' };
      const response = await postReceipt(api, recording.receiptPath, recording.secrets.retired, receipt);
      expect(response).toMatchObject({ status: 200, body: { result: 'ACCEPTED' } });
      expect(await api.waitForFinalStatus(notificationId)).toMatchObject({
        status: 'SENT',
        deliveries: [{ status: 'DELIVERED' }],
      });
      expect(mockServer.listMessages(notificationId)).toEqual([]);
      await expectRunToComplete(notificationId);
    });

    /** Checks the recorded run itself, because the reconciler would replace a lost workflow with a new run. */
    async function expectRunToComplete(id: string): Promise<void> {
      const [{ workflowId, runId }] = recording.runningWorkflows.filter((run) => run.workflowId.endsWith(id));
      const status = await waitUntil(`workflow ${workflowId} to close`, async () => {
        const { name } = (await temporalClient.workflow.getHandle(workflowId, runId).describe()).status;
        return name !== 'RUNNING' && name;
      });
      expect(status).toBe('COMPLETED');
    }

    test('the workflow of the retrying notification resumes', () => expectRunToComplete(getId('retrying')));

    test('the pending webhook is posted once, signed with the stored secret', async () => {
      const [pending] = recording.responses['/webhook-endpoints/crm/deliveries'].items;
      await expectRunToComplete(pending.id);
      // That workflow ends when it passes the delivery to the endpoint's workflow.
      await waitUntil(
        'the webhook delivery to end',
        async () => (await api.listItems('/webhook-endpoints/crm/deliveries?status=PENDING')).length === 0,
      );
      const events = mockServer
        .listRequests('/webhook')
        .map(({ body, headers }) => new Webhook(recording.secrets.webhook).verify(body, headers));
      expect(events).toMatchObject([pending.event]);
      expect(await api.listItems('/webhook-endpoints/crm/deliveries')).toMatchObject([
        { id: pending.id, status: 'DELIVERED' },
        { status: 'DELIVERED' },
      ]);
    });

    test('the open digest accepts a new member and is sent once', async () => {
      const memberIds = [getId('digest-first'), getId('digest-second'), newDigestMemberId];
      const members = await Promise.all(memberIds.map((id) => api.waitForFinalStatus(id)));
      const [{ digestId }] = members;
      expect(members).toMatchObject(memberIds.map(() => ({ status: 'SENT', digestId })));
      expect(await waitForMessages(digestId)).toMatchObject([
        { to: '+886912000010', body: '3 on 4242: digest-first digest-second digest-new' },
      ]);
      expect(memberIds.flatMap(mockServer.listMessages)).toEqual([]);
    });

    test('the half-unpacked batch sends its remaining rows, and no others', async () => {
      expect(await waitForBatchCompletion(api, recording.batch.id)).toMatchObject({ rows: 23, sent: 23, failed: 0 });
      const rows = await api.listItems(`/notifications?batchId=${recording.batch.id}`);
      const messages = rows.flatMap(({ notificationId }) => mockServer.listMessages(notificationId));
      expect(messages.map(({ to, body }) => `${body} to ${to}`).sort()).toEqual([
        'Notice v1: row-21 to +886912000321',
        'Notice v1: row-22 to +886912000322',
        `Notice v1: row-23 to ${MEI_PHONE}`,
      ]);
      // The rows that this build unpacked have the same attributes as those that the release unpacked.
      const distinctAttributes = await queryOnce(
        installation.databaseUrl,
        `SELECT DISTINCT origin, mode, priority, category, sensitive, mandatory, named_channels, template_revision,
           lifetime_ms, year_month
         FROM ${installation.schema}.notifications WHERE batch_id = $1`,
        [recording.batch.id],
      );
      expect(distinctAttributes).toHaveLength(1);
    });

    test('a recorded throttle use limits a stored request and a new one', async () => {
      const throttled = { status: 'FAILED', failCode: 'THROTTLED' };
      expect(await api.waitForFinalStatus(getId('scheduled-over-throttle'))).toMatchObject(throttled);
      expect(await repeatRequest('within-throttle')).toMatchObject(throttled);
    });

    test('stored quiet hours defer a notification inside them, and not one outside them', async () => {
      const deferredId = getId(`quiet-${activeStartHour}`);
      const { heldUntil } = await api.waitForNotification(deferredId, (view) => view.heldUntil);
      expect(new Date(heldUntil).getUTCHours()).toBe((activeStartHour + 12 - QUIET_HOURS_UTC_OFFSET_HOURS) % 24);
      expect(await waitForMessages(getId(`quiet-${inactiveStartHour}`))).toMatchObject([
        { to: `+${886912000200 + inactiveStartHour}`, body: `Notice v1: quiet-${inactiveStartHour}` },
      ]);
      expect(mockServer.listMessages(deferredId)).toEqual([]);
    });

    test("a queued event's recipient is looked up in the directory", async () => {
      const { queued, queuedNotificationId } = recording.events;
      expect(await waitForMessages(queuedNotificationId)).toMatchObject([
        { to: DIRECTORY_PHONE, body: 'Order: queued-event' },
      ]);
      expect(mockServer.listRequests('/directory')).toMatchObject([
        {
          headers: { 'x-token': 'directory-token' },
          json: { aggregateId: queued.aggregateId, eventType: queued.eventType },
        },
      ]);
    });

    test('a consumed id is skipped whatever its content, and a lower sequence number is stale', async () => {
      const { consumed } = recording.events;
      const path = join(installation.directory, 'events.json');
      await writeFile(
        path,
        JSON.stringify([
          consumed,
          { ...consumed, eventId: 'new-event', sequenceNo: 0 },
          { ...consumed, aggregateId: 'other' },
        ]),
      );
      expect(await installation.runCommand(['feed', path])).toMatch(
        /Event 1: skipped.*\nEvent 2: .*STALE.*\nEvent 3: skipped/,
      );
    });

    test('the dead letter can be replayed', async () => {
      const { notificationId } = await api.requestOrThrow('POST', `/dead-letters/${recording.deadLetterId}/replay`);
      expect(await waitForMessages(notificationId)).toMatchObject([{ to: MEI_PHONE, body: 'Order: stale-event' }]);
    });

    test('a failed notification is resent from its stored request', async () => {
      const path = `/notifications/${getId('rejected')}/resend`;
      const { notificationId } = await api.requestOrThrow('POST', path, {}, { 'x-channel': 'WEB' });
      expect(await waitForMessages(notificationId)).toMatchObject([
        { to: '+886912000001', body: 'Notice v2: rejected' },
      ]);
    });

    test('a cancellation key cancels its notification', async () => {
      const { items } = await api.requestOrThrow('POST', '/notifications/cancel', { cancellationKey: 'bill-4711' });
      expect(items).toMatchObject([{ notificationId: getId('cancellable'), stopped: ['SMS'] }]);
    });

    test.for([
      ['suppressed', 'SUPPRESSED'],
      ['bounced', 'SUPPRESSED'],
      ['opted-out', 'OPTED_OUT'],
    ])('a new request like "%s" fails as %s', async ([key, failCode]) => {
      expect(await repeatRequest(key)).toMatchObject({ status: 'FAILED', failCode });
    });

    test.for(['party', 'address'] as const)('an unsubscribe link opts out its %s', async (recipientKind) => {
      const key = `email-to-${recipientKind}`;
      expect(await repeatRequest(key)).toMatchObject({ status: 'SENT' });
      const url = recording.unsubscribeUrls[recipientKind].replace(PUBLIC_URL, api.url);
      expect((await fetch(url, { method: 'POST' })).status).toBe(200);
      expect(await repeatRequest(key)).toMatchObject({ status: 'FAILED', failCode: 'OPTED_OUT' });
      const email = { party: 'jun@example.com', address: 'guest@example.com' }[recipientKind];
      const id = await api.sendNotification({
        ...recording.notifications[key].request,
        partyId: 'other',
        to: { email },
      });
      expect(await api.waitForFinalStatus(id)).toMatchObject({ failCode: 'OPTED_OUT' });
    });

    test("a search by a stored recipient's address finds its unrendered notification", async () => {
      const { request } = recording.notifications['opted-out'];
      const notificationId = await api.sendNotification({ ...request, sendAt: '2100-01-01T00:00:00Z' });
      await waitUntil('the stored recipients to be indexed', async () => {
        const { items } = await api.requestOrThrow('POST', '/notifications/search', { address: '+886912000101' });
        return items.some((item) => item.notificationId === notificationId);
      });
    });

    test('the legal hold prevents erasure', async () => {
      expect((await api.request('DELETE', '/recipients/mei')).status).toBe(409);
    });

    test('the stored purge schedule runs, and keeps what is within the retention period', async () => {
      const schedule = temporalClient.schedule.getHandle(recording.purgeScheduleId);
      const recordedRunCount = (await schedule.describe()).info.recentActions.length;
      await schedule.trigger();
      const { action } = await waitUntil(
        'a purge run',
        async () => (await schedule.describe()).info.recentActions[recordedRunCount],
      );
      await temporalClient.workflow.getHandle(action.workflow.workflowId).result();
      const path = `/notifications/${getId('delivered')}/evidence`;
      await expectRecordedResponses(api, { [path]: recording.responses[path] });
    });

    test('no message is sent twice, before or after the upgrade', { concurrent: false }, async () => {
      await api.waitForFinalStatus(getId('retrying'));
      const messages = mockServer.listRequests('/gateway').map(({ json }) => json);
      const completedIds = recording.responses['/notifications?limit=100'].items
        .filter(({ status }) => status !== 'QUEUED')
        .map(({ notificationId }) => notificationId);
      expect(completedIds).toContain(getId('delivered'));
      expect(messages.filter(({ notificationId }) => completedIds.includes(notificationId))).toEqual([]);
      expect(new Set(messages.map(({ id }) => id)).size).toBe(messages.length);
    });
  });
});
