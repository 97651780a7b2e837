import { afterAll, test } from 'vitest';
import { DEFAULT_TENANT } from '../../domain/tenants/tenant.ts';
import type { Installation } from '../harness/installation.ts';
import { waitUntil } from '../harness/wait-until.ts';
import { startTestServer, type TestServer } from './test-server.ts';

/** Omits the members that stop the server or add a process to it. */
type SharedServer = Pick<TestServer, 'url' | 'api' | 'output' | 'waitForOutput'> & {
  installation: Omit<Installation, 'serve' | 'close'>;
};

const workerTest = test.extend<{ $worker: { workerServer: TestServer } }>({
  workerServer: [
    // biome-ignore lint/correctness/noEmptyPattern: Vitest reads a fixture's dependencies from this pattern
    async ({}, use) => {
      const server = await startTestServer();
      await use(server);
      await server.installation.close();
    },
    { scope: 'worker' },
  ],
});

/** Deletes the rows of the tenants that a file created, so that their pending work does not run during the next file. */
async function deleteTenantRows({ sql }: SharedServer['installation']): Promise<void> {
  const tables = await sql(
    `SELECT oid::regclass::text AS name FROM pg_class
     WHERE relkind = 'r' AND oid IN (SELECT attrelid FROM pg_attribute WHERE attname = 'tenant_id')`,
  );
  const statements = tables.map(({ name }) => `DELETE FROM ${name} WHERE tenant_id <> '${DEFAULT_TENANT}';`);
  // Retried because it can deadlock with that work.
  await waitUntil('the tenant rows to be deleted', () =>
    sql(`SET LOCAL session_replication_role = replica; ${statements.join(' ')}`).then(() => true),
  );
}

/**
 * Like `setUpTestServer`, but the files that one Vitest worker runs in sequence reuse one server, which saves its
 * startup and warm-up. For files that use the default settings, and read and change only tenants that they create.
 */
export function setUpSharedServer(): SharedServer {
  const server = {} as SharedServer;
  workerTest.beforeAll(({ workerServer }) => void Object.assign(server, workerServer));
  afterAll(() => server.installation && deleteTenantRows(server.installation));
  return server;
}
