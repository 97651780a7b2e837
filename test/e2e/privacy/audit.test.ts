import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { describe, expect } from 'vitest';
import { ROUTES } from '../../../api/routes.ts';
import type { ApiClient } from '../../harness/api-client.ts';
import { createTempDirectory } from '../../harness/temp-directory.ts';
import { buildRouteRequests, buildRouteUrls, formatRoute, requestRoute } from '../../support/route-requests.ts';
import { findTablesContaining, readTenantTables, SEEDED_RECIPIENT, seedTenant } from '../../support/seeded-tenant.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import {
  createTenantTest,
  getIsoTimeFromNow,
  HOUR_MS,
  PHONE,
  SMS_REQUEST,
  saveTemplateContent,
  sendAndWaitForResult,
} from '../../support/tenant-test.ts';

const server = setUpSharedServer();
const test = createTenantTest(server);
const PERSONAL_VALUES = [SEEDED_RECIPIENT.phone.slice(4), SEEDED_RECIPIENT.email, SEEDED_RECIPIENT.note];
const getLatestEntry = async (api: ApiClient) => (await api.listItems('/audit?limit=1'))[0];

describe.concurrent('the audit log', () => {
  test('has an entry for each route that reveals personal data or changes state', async ({
    api,
    createScopedClient,
    onTestFinished,
  }) => {
    const seeded = await seedTenant(api, server.installation, onTestFinished);
    const { ids, getValidBodies } = buildRouteRequests(
      api,
      seeded,
      await readTenantTables(server.installation, api.slug),
    );
    const [withoutReveal, operator] = [
      await createScopedClient('send', 'read', 'manage'),
      await createScopedClient('send', 'read', 'manage', 'reveal', 'admin'),
    ];
    const { actor } = await operator.requestOrThrow('GET', '/tenant');
    const routesByAuditKind = { reveal: new Set<string>(), change: new Set<string>(), none: new Set<string>() };

    const getMethodRank = ({ method }) => ['get', 'post', 'put', 'patch', 'delete'].indexOf(method);
    for (const route of ROUTES.toSorted((left, right) => getMethodRank(left) - getMethodRank(right))) {
      const name = formatRoute(route).replaceAll(/:(\w+)/g, '{$1}');
      for (const url of buildRouteUrls(route, ids)) {
        const isRead = route.method === 'get' || route.path.endsWith('/search');
        const containsPersonalData = ({ text }) => PERSONAL_VALUES.some((value) => text.includes(value));
        for (const body of getValidBodies(route)) {
          if (isRead)
            expect(
              containsPersonalData(await requestRoute(withoutReveal, route, url, body)),
              `${name} without the scope`,
            ).toBe(false);
          const previousEntry = await getLatestEntry(operator);
          const response = await requestRoute(operator, route, url, body);
          if (response.status >= 300 || (isRead && !containsPersonalData(response))) continue;
          const entry = await getLatestEntry(operator);
          const kind = isRead || name.endsWith('/inbox/token') ? 'reveal' : 'change';
          if (entry.id !== previousEntry.id) expect(entry).toMatchObject({ actor, kind, action: name });
          routesByAuditKind[entry.id === previousEntry.id ? 'none' : kind].add(name);
        }
      }
    }

    // Notifications, batches, runs, events and engagements are their own records. The others change no state.
    expect([...routesByAuditKind.none].sort()).toEqual([
      'POST /batches',
      'POST /batches/dry-run',
      'POST /journey-events',
      'POST /journeys/{code}/runs',
      'POST /journeys/{code}/simulate',
      'POST /notifications',
      'POST /notifications/{notificationId}/engagements',
      'POST /routes/{name}/test',
      'POST /templates/{code}/preview',
    ]);
    expect([...routesByAuditKind.reveal]).toEqual(
      expect.arrayContaining(['GET /dead-letters/{deadLetterId}', 'GET /recipients/{partyId}', 'GET /suppressions']),
    );
    expect(routesByAuditKind.change.size).toBeGreaterThan(25);
    const tables = await readTenantTables(server.installation, api.slug, ['audit']);
    expect(findTablesContaining(tables, ...Object.values(SEEDED_RECIPIENT), 'simulator-key', 'whsec_', 'tdk_')).toEqual(
      [],
    );
  });

  test('records the new values, shows operator actions to the tenant, and omits rejected requests', async ({ api }) => {
    await api.requestOrThrow('POST', '/api-keys', { name: 'reports', scopes: ['reveal'] });
    await api.requestOrThrow('PUT', '/retention', { default: '365d' });
    await api.request('DELETE', '/legal-holds/none');
    await server.api.requestOrThrow('PATCH', `/tenants/${api.slug}`, { requestsPerSecond: 500 });
    const { actor } = await server.api.requestOrThrow('GET', '/tenant');
    expect(await api.listItems('/audit')).toMatchObject([
      { actor, action: 'PATCH /tenants/{slug}', target: { requestsPerSecond: 500 } },
      { action: 'PUT /retention', target: { default: '365d' } },
      { action: 'POST /api-keys', target: { name: 'reports', scopes: ['reveal'] } },
      { actor, action: 'POST /tenants' },
    ]);
  });

  test('records changes made from the command line', async ({ api, onTestFinished }) => {
    const file = join(await createTempDirectory(onTestFinished), 'dead.csv');
    await writeFile(file, `address\n${PHONE}\n`);
    const [{ id }] = await api.listItems('/api-keys');
    const runCommand = (...args: string[]) =>
      server.installation.run([...args, '--tenant', api.slug], { USER: 'operator' });
    const [created] = await Promise.all([
      runCommand('keys', 'create'),
      runCommand('keys', 'revoke', id),
      runCommand('import', 'suppressions', file),
    ]);
    const { items } = await api.requestOrThrow('GET', '/audit?actor=command:operator', undefined, {
      authorization: `Bearer ${created.stdout.trim()}`,
    });
    expect(Object.fromEntries(items.map(({ action, target }) => [action, target]))).toMatchObject({
      'tidings keys create': { name: 'command line' },
      'tidings keys revoke': { keyId: id },
      'tidings import suppressions': { file: 'dead.csv' },
    });
  });

  test("finds the entries of a notification by its party, account's party, number and id", async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider();
    await api.requestOrThrow('PUT', '/recipients/p-1', { phone: PHONE, accountIds: ['a-1'] });
    const request = { ...SMS_REQUEST, sendAt: getIsoTimeFromNow(HOUR_MS), cancellationKey: 'bill' };
    const [{ body: byParty }, { body: byAccount }, { body: other }] = await Promise.all(
      [{ partyId: 'p-1' }, { accountId: 'a-1' }, { partyId: 'p-2' }].map((fields) =>
        api.postNotification({ ...request, ...fields }),
      ),
    );
    await api.requestOrThrow('GET', `/notifications/${byParty.notificationId}/messages`);
    await api.requestOrThrow('GET', `/notifications/${byAccount.notificationId}/evidence`);
    await api.requestOrThrow('GET', `/notifications/${other.notificationId}/messages`);
    await api.requestOrThrow('POST', '/notifications/cancel', { cancellationKey: 'bill' });
    // Erasure removes the party and account ids from the notifications.
    await api.requestOrThrow('DELETE', '/recipients/p-1');

    expect(await api.listItems('/audit?partyId=p-1&kind=reveal')).toMatchObject(
      [byAccount, byParty].map(({ notificationId, notificationNo }) => ({ notificationId, notificationNo })),
    );
    for (const query of [`notificationNo=${other.notificationNo}`, `target=${other.notificationId}`, 'partyId=p-2']) {
      expect(await api.listItems(`/audit?${query}`), query).toMatchObject([
        { action: 'POST /notifications/cancel', notificationId: other.notificationId },
        { action: 'GET /notifications/{notificationId}/messages', notificationId: other.notificationId },
      ]);
    }
  });

  test("records the actor's name, the target and the changed fields, and filters by target and time", async ({
    api,
    addSureNotifyProvider,
  }) => {
    const { settings } = await addSureNotifyProvider();
    const rotatedSettings = { ...settings, config: { ...settings.config, apiKey: 'rotated-key' } };
    const variantPath = '/templates/NOTE/EMAIL/en';
    const url = 'https://hooks.example.com/a';
    const edits = [
      ['PUT', '/providers/main', settings, rotatedSettings, ['config.apiKey']],
      [
        'PUT',
        '/recipients/p-1',
        { phone: PHONE, locale: 'en' },
        { phone: PHONE, email: 'a@example.com' },
        ['email', 'locale'],
      ],
      ['PUT', variantPath, { subject: 'A', body: 'A' }, { subject: 'A', body: 'B' }, ['body']],
      ['PUT', '/templates/NOTE', { category: 'a', mandatory: true }, { category: 'a' }, ['mandatory']],
      ['PUT', '/retention', { default: '400d' }, { default: '400d', categories: { a: '500d' } }, ['categories.a']],
      ['PUT', '/legal-holds/case', { reason: 'A', category: 'a' }, { reason: 'B', category: 'a' }, ['reason']],
      ['PUT', '/webhook-endpoints/crm', { url }, { url, enabled: false }, ['enabled']],
      ['PATCH', '/tenant', { brand: 'A' }, { brand: 'A', region: 'TW', timeZone: 'UTC' }, ['timeZone']],
    ] as const;
    for (const [method, path, before, after, changedFields] of edits) {
      await api.requestOrThrow(method, path, before);
      await api.requestOrThrow(method, path, after);
      expect(await getLatestEntry(api), path).toMatchObject({ actorName: 'first', changedFields });
    }
    const suppression = await api.requestOrThrow('POST', '/suppressions', { address: PHONE, reason: 'Asked' });
    const key = await api.requestOrThrow('POST', '/api-keys', { name: 'reports', scopes: ['read'] });

    expect(await api.listItems('/audit?target=NOTE')).toHaveLength(4);
    expect(await api.listItems(`/audit?target=${suppression.id}`)).toMatchObject([{ action: 'POST /suppressions' }]);
    const [{ at }] = await api.listItems(`/audit?target=${key.id}`);
    expect(await api.listItems(`/audit?target=${key.id}&from=${at}`)).toHaveLength(1);
    expect(await api.listItems(`/audit?target=${key.id}&to=${at}`)).toEqual([]);
    expect(await api.listItems(`/audit?from=${getIsoTimeFromNow(HOUR_MS)}`)).toEqual([]);
  });

  test('a cancellation and a resend are rolled back if their entry cannot be written', async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider();
    const { notificationId: failedId } = await sendAndWaitForResult(api, { ...SMS_REQUEST, to: {} });
    const scheduledId = await api.sendNotification({ ...SMS_REQUEST, sendAt: getIsoTimeFromNow(HOUR_MS) });
    expect((await api.request('POST', `/notifications/${failedId}/cancel`)).status).toBe(409);
    expect(await api.listItems(`/audit?notificationId=${failedId}`)).toEqual([]);
    await server.installation.sql(`ALTER TABLE audit ADD CHECK (tenant_id <> '${api.slug}') NOT VALID`);

    expect((await api.request('POST', `/notifications/${scheduledId}/cancel`)).status).toBe(500);
    expect((await api.request('POST', `/notifications/${failedId}/resend`, {})).status).toBe(500);

    expect(await api.listItems('/notifications')).toMatchObject([
      { notificationId: scheduledId, status: 'QUEUED' },
      { notificationId: failedId, resends: [] },
    ]);
  });

  test.for(["UPDATE audit SET actor = ''", 'DELETE FROM audit'])('rejects %s, even from a superuser', async (sql) => {
    await expect(server.installation.sql(sql)).rejects.toThrow('append-only');
  });

  test('is atomic with the operation: if the entry cannot be written, nothing is changed or revealed', async ({
    api,
  }) => {
    await api.requestOrThrow('PUT', '/recipients/p-1', { phone: PHONE });
    const { id } = await api.requestOrThrow('POST', '/suppressions', { address: PHONE, reason: 'Asked' });
    await server.installation.sql(`ALTER TABLE audit ADD CHECK (tenant_id <> '${api.slug}') NOT VALID`);
    const responses = [
      await api.request('PUT', '/retention', { default: '1d' }),
      await api.request('POST', `/suppressions/${id}/lift`, { reason: 'Asked' }),
      await api.request('GET', '/recipients/p-1'),
    ];
    expect(responses.map(({ status }) => status)).toEqual([500, 500, 500]);
    expect(await readTenantTables(server.installation, api.slug, ['settings', 'suppressions'])).toMatchObject({
      settings: [{ name: 'profile' }],
      suppressions: [{ lifted_at: null }],
    });
  });

  test('evidence includes content, template revision, attempts and receipts, and its export is audited', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider();
    gateway.setBehavior(({ attempt }) => (attempt === 1 ? { rejectAs: 'retryable' } : {}));
    const { revision } = await api.requestOrThrow('PUT', '/templates/PAYMENT_RECEIVED/SMS/*', {
      body: 'Paid {{ amount }}',
    });
    const { notificationId, sentAt } = await sendAndWaitForResult(api, SMS_REQUEST);
    await saveTemplateContent(api, 'PAYMENT_RECEIVED', ['SMS'], 'Updated body');

    const evidence = await api.requestOrThrow('GET', `/notifications/${notificationId}/evidence`);
    expect(evidence).toMatchObject({
      notification: { status: 'SENT', sentAt },
      messages: [{ to: PHONE, body: gateway.messages[0]?.content, templateRevision: revision }],
      templates: [{ revision, body: 'Paid {{ amount }}' }],
      receipts: [{ kind: 'delivery' }],
      events: [{ eventType: 'notification.sent.v1' }],
    });
    expect(evidence.timeline.filter(({ type }) => type === 'attempt')).toMatchObject([
      { outcome: 'retryable' },
      { outcome: 'accepted', messageId: gateway.messages[0]?.messageId },
    ]);
    expect(await api.listItems(`/audit?notificationId=${notificationId}`)).toMatchObject([
      { kind: 'reveal', actor: evidence.exportedBy },
    ]);
  });
});
