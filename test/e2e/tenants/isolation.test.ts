import { randomUUID } from 'node:crypto';
import pg from 'pg';
import { afterAll, beforeAll, expect, test } from 'vitest';
import type { Route } from '../../../api/route.ts';
import { ROUTES } from '../../../api/routes.ts';
import { type Json, PAYMENT_REQUEST } from '../../harness/api-client.ts';
import { connectSureNotify } from '../../harness/gateway.ts';
import {
  buildRouteRequests,
  buildRouteUrls,
  formatRoute,
  type RouteRequests,
  requestRoute,
} from '../../support/route-requests.ts';
import { readTenantTables, SEEDED_RECIPIENT, seedTenant, type TenantApiClient } from '../../support/seeded-tenant.ts';
import {
  getDeliveryStatuses,
  saveTemplateContent,
  sendAndWaitForResult,
  waitForGatewayCall,
} from '../../support/tenant-test.ts';
import { setUpTestServer } from '../../support/test-server.ts';

const server = setUpTestServer();
const cleanups: (() => Promise<void>)[] = [];
let owner: TenantApiClient;
let seeded: Awaited<ReturnType<typeof seedTenant>>;
let ownerRows: Json;
let ids: RouteRequests['ids'];
let getRequestBodies: RouteRequests['getValidBodies'];

beforeAll(async () => {
  owner = await server.api.createTenant({ name: 'Our own bank' });
  seeded = await seedTenant(owner, server.installation, (cleanup) => cleanups.push(cleanup));
  ownerRows = await readTenantTables(server.installation, owner.slug);
  ({ ids, getValidBodies: getRequestBodies } = buildRouteRequests(owner, seeded, ownerRows));
});
afterAll(() => Promise.all(cleanups.map((cleanup) => cleanup())));

const readRoutes = ROUTES.filter(({ method }) => method === 'get');

test("reads with another tenant's ids return the same responses as reads with unknown ids", async () => {
  const otherTenant = await server.api.createTenant();
  const unknownIds = {
    ...Object.fromEntries(Object.keys(ids).map((name) => [name, randomUUID()])),
    code: 'NONE',
    channel: 'SMS',
    locale: '*',
  };
  // /audit changes with the caller's own earlier requests. The next test covers it.
  for (const route of readRoutes.filter(({ path }) => path !== '/audit')) {
    const unknownUrls = buildRouteUrls(route, unknownIds);
    for (const [index, url] of buildRouteUrls(route, ids).entries()) {
      if (url === unknownUrls[index]) continue;
      const response = await requestRoute(otherTenant, route, url);
      expect(response.status, url).toBeOneOf([200, 403, 404]);
      expect(response, url).toEqual(await requestRoute(otherTenant, route, unknownUrls[index] ?? ''));
    }
  }
});

async function findChangedTables(): Promise<string[]> {
  // A workflow task retried by Temporal renews its throttle_uses row, so only that table's row count is compared.
  const serializeTable = (tables: Json, name: string) =>
    JSON.stringify(name === 'throttle_uses' ? tables[name].length : tables[name]);
  const currentRows = await readTenantTables(server.installation, owner.slug);
  return Object.keys(ownerRows).filter((name) => serializeTable(currentRows, name) !== serializeTable(ownerRows, name));
}

/** Calls `routes` as a new tenant using the owner's ids, and returns the isolation violations. */
async function findIsolationViolations(routes: Route[]): Promise<string[]> {
  const otherTenant = await server.api.createTenant();
  const { actor: operator } = await server.api.requestOrThrow('GET', '/tenant');
  const uuids =
    JSON.stringify(ownerRows)
      .replaceAll(operator, '')
      .match(/[\da-f]{8}-[\da-f-]{27}/g) ?? [];
  const secrets = new Set([
    'Our own',
    'our-own',
    SEEDED_RECIPIENT.note,
    SEEDED_RECIPIENT.phone,
    SEEDED_RECIPIENT.email,
    SEEDED_RECIPIENT.accountId,
    owner.slug,
    ...uuids,
  ]);
  const violations = new Set<string>();
  for (const route of routes) {
    const idSets = [
      ids,
      ...(route.path.includes(':notificationId') ? [{ ...ids, notificationId: seeded.scheduledId }] : []),
    ];
    let allowedStatuses = [200, 201, 202, 204, 400, 404, 409, 422];
    if (/:(?!party)\w+Id/.test(route.path)) allowedStatuses = [404];
    if (route.scope === 'admin') allowedStatuses = [403];
    for (const url of idSets.flatMap((idSet) => buildRouteUrls(route, idSet))) {
      for (const body of getRequestBodies(route)) {
        const { status, text } = await requestRoute(otherTenant, route, url, body);
        // A tenant may read back a value that it has stored itself.
        if (status < 300) for (const secret of secrets) if (body?.includes(secret)) secrets.delete(secret);
        if (!allowedStatuses.includes(status)) violations.add(`${formatRoute(route)} returns ${status}`);
        for (const secret of secrets)
          if (text.includes(secret)) violations.add(`${formatRoute(route)} leaks ${secret}`);
      }
    }
  }
  return [...violations, ...(await findChangedTables()).map((name) => `${name} has changed`)];
}

test("no route leaks the owner's data to another tenant or modifies the owner's rows", async () => {
  // Reads run first, before any write removes a value from `secrets`. The reverse pass exercises the resources that the
  // forward pass created with the same names as the owner's.
  expect(await findIsolationViolations([...readRoutes, ...ROUTES, ...ROUTES.toReversed()])).toEqual([]);
});

test("the application role cannot select, update, delete or insert another tenant's rows in any table", async ({
  onTestFinished,
}) => {
  const otherTenant = await server.api.createTenant();
  const client = new pg.Client(server.installation.databaseUrl);
  await client.connect();
  onTestFinished(() => client.end());
  await client.query('SET ROLE tidings_app');
  const queryAsTenant = async (tenant: string, sql: string, ...values: unknown[]) => {
    await client.query("SELECT set_config('tidings.tenant', $1, false)", [tenant]);
    return client.query(sql, values).then(
      ({ rowCount }) => rowCount,
      ({ code }) => (code === '42501' ? 'refused' : code),
    );
  };

  for (const table of Object.keys(ownerRows)) {
    const ownerFilter = `WHERE tenant_id = '${owner.slug}'`;
    expect(
      await queryAsTenant(owner.slug, `SELECT FROM ${table}`),
      `the owner needs a row in ${table}`,
    ).toBeGreaterThan(0);
    expect(await queryAsTenant(otherTenant.slug, `SELECT FROM ${table} ${ownerFilter}`), table).toBe(0);
    expect(
      await queryAsTenant(otherTenant.slug, `UPDATE ${table} SET tenant_id = '${otherTenant.slug}' ${ownerFilter}`),
      table,
    ).toBeOneOf([0, 'refused']);
    expect(await queryAsTenant(otherTenant.slug, `DELETE FROM ${table} ${ownerFilter}`), table).toBeOneOf([
      0,
      'refused',
    ]);
    const [{ row }] = await server.installation.sql(
      `SELECT to_json(t)::text AS row FROM ${table} t ${ownerFilter} LIMIT 1`,
    );
    const insertSql = `INSERT INTO ${table} OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::${table}, $1)`;
    expect(await queryAsTenant(otherTenant.slug, insertSql, row), table).toBe('refused');
    expect(await queryAsTenant('', `SELECT FROM ${table}`), table).toBe('refused');
  }
  expect(await findChangedTables()).toEqual([]);
});

test('the ids used by the isolation checks exist: the owner can read each one', async () => {
  for (const route of readRoutes.filter(({ scope }) => scope !== 'admin')) {
    for (const url of buildRouteUrls(route, ids)) expect((await requestRoute(owner, route, url)).status, url).toBe(200);
  }
});

test('identical keys, party ids, template codes, receipts and suppressions in two tenants do not collide', async ({
  onTestFinished,
}) => {
  const otherTenant = await server.api.createTenant();
  const gateway = await connectSureNotify(otherTenant, { bounceGrace: '0s' });
  onTestFinished(gateway.close);
  await saveTemplateContent(otherTenant, 'NOTE', ['SMS'], 'Other words');
  await otherTenant.requestOrThrow('PUT', `/recipients/${SEEDED_RECIPIENT.partyId}`, { phone: '+886900111222' });

  const response = await otherTenant.postNotification(
    { templateCode: 'NOTE', partyId: SEEDED_RECIPIENT.partyId },
    seeded.idempotencyHeaders,
  );
  expect(response).toMatchObject({ status: 201, body: { notificationId: seeded.sentId } });
  expect(response.headers['idempotent-replayed']).toBeUndefined();
  expect(await waitForGatewayCall(gateway)).toMatchObject({ address: '+886900111222', content: 'Other words' });

  const delivered = seeded.gateway.messages.find(({ channel }) => channel === 'SMS');
  const notificationsBefore = await owner.listItems('/notifications');
  expect((await gateway.postReceipt((await waitForGatewayCall(gateway)).messageId, 'delivery')).status).toBe(200);
  seeded.gateway.setWebhookUrl(gateway.webhookUrl);
  expect((await seeded.gateway.postReceipt(delivered?.messageId ?? '', 'permanent-bounce')).status).toBe(200);
  expect(await owner.listItems('/notifications')).toEqual(notificationsBefore);

  const emailRequest = { ...PAYMENT_REQUEST, preferredChannels: ['EMAIL'], to: { email: SEEDED_RECIPIENT.email } };
  expect(getDeliveryStatuses(await sendAndWaitForResult(owner, emailRequest))).toEqual({ EMAIL: 'SUPPRESSED' });
  expect(getDeliveryStatuses(await sendAndWaitForResult(otherTenant, emailRequest))).toEqual({ EMAIL: 'RELAYED' });
});

test('the isolation check fails when a table has row-level security disabled', async () => {
  await server.installation.sql('ALTER TABLE legal_holds DISABLE ROW LEVEL SECURITY');
  expect(await findIsolationViolations(ROUTES.filter(({ path }) => path.startsWith('/legal-holds')))).toEqual(
    expect.arrayContaining(['GET /legal-holds leaks Our own', 'legal_holds has changed']),
  );
});
