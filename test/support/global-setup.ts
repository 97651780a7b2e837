import type { TestProject } from 'vitest/node';
import { queryOnce } from '../harness/installation.ts';
import { type ServerAddresses, startServers } from '../harness/servers.ts';

declare module 'vitest' {
  interface ProvidedContext {
    /** Makes the built-in templates of the tests run in groups. */
    isGrouped: boolean;
    servers: ServerAddresses;
    /** Set by the Vitest project that reruns the core tests in single-tenant mode. */
    singleOwner?: true;
  }
}

/** Starts the PostgreSQL and Temporal servers shared by all test files that do not kill them. */
export default async function setup(project: TestProject) {
  const { postgresUrl, temporalAddress, close } = await startServers();
  // The data is discarded after the run. Autovacuum would visit the database of every finished test once a minute.
  for (const setting of ['fsync', 'autovacuum']) await queryOnce(postgresUrl, `ALTER SYSTEM SET ${setting} = off`);
  await queryOnce(postgresUrl, 'SELECT pg_reload_conf()');
  project.provide('servers', { postgresUrl, temporalAddress });
  return close;
}
