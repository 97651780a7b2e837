import { afterAll, beforeAll, inject } from 'vitest';
import type { Environment } from '../../app/environment.ts';
import { DEFAULT_TENANT } from '../../domain/tenants/tenant.ts';
import { createInstallation, type Installation, type TidingsServer } from '../harness/installation.ts';
import { waitUntil } from '../harness/wait-until.ts';

export type TestServer = TidingsServer & { installation: Installation };

/** Single-tenant mode cannot create a tenant per test, so its tests run serially and each starts with empty tables. */
async function resetTables({ api, installation }: TestServer) {
  const tables = await installation.sql(
    `SELECT tablename FROM pg_tables WHERE schemaname = 'notices'
     AND tablename NOT IN ('tidings_migrations', 'installation', 'api_keys', 'global_built_in_variants')`,
  );
  const deleteStatements = tables.map(({ tablename }) => `DELETE FROM notices.${tablename};`);
  // Retried because it can deadlock with background work from the previous test.
  await waitUntil('the tables to be emptied', () =>
    installation.sql(`SET LOCAL session_replication_role = replica; ${deleteStatements.join(' ')}`).then(() => true),
  );
  // Any settings update invalidates the server's configuration cache.
  await api.requestOrThrow('PATCH', '/tenant', {});
  return { ...api, slug: DEFAULT_TENANT };
}

/** Starts `tidings serve` with a new database, on the shared PostgreSQL and Temporal servers. */
export async function startTestServer(environment?: Environment): Promise<TestServer> {
  const singleTenantSettings = inject('singleOwner') && {
    TIDINGS_TENANCY: 'single',
    TIDINGS_DATABASE_SCHEMA: 'notices',
  };
  const installation = await createInstallation(inject('servers'), { ...singleTenantSettings, ...environment });
  try {
    const server = { ...(await installation.serve()), installation };
    if (singleTenantSettings) server.api.createTenant = () => resetTables(server);
    await server.waitForOutput(/"Working"/);
    return server;
  } catch (error) {
    await installation.close();
    throw error;
  }
}

/** Starts one server for the test file. Each test creates a tenant for isolation. */
export function setUpTestServer(environment?: Environment): TestServer {
  const server = {} as TestServer;
  beforeAll(async () => void Object.assign(server, await startTestServer(environment)));
  afterAll(() => server.installation?.close());
  return server;
}
