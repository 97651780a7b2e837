import { randomBytes } from 'node:crypto';
import pg from 'pg';
import { createEnvironmentParser, type Environment } from '../../app/environment.ts';
import { readSchemaOptions } from '../../app/settings.ts';
import { DEFAULT_TENANT, SCOPES } from '../../domain/tenants/tenant.ts';
import { generateKeyringText } from '../../store/crypto/keyring.ts';
import { ignoreConnectionError } from '../../store/database/connection.ts';
import { applyMigrations } from '../../store/database/migrate.ts';
import { openKeylessStore } from '../../store/open-store.ts';
import { createApiKey } from '../../store/tenants/api-keys.ts';
import { ensureDefaultTenant } from '../../store/tenants/tenants.ts';
import { type ApiClient, createApiClient, type Json } from './api-client.ts';
import { pickListenSettings } from './ports.ts';
import type { ServerAddresses } from './servers.ts';
import { launchTidings, type TidingsProcess, waitForServerUrl } from './tidings-process.ts';

export interface TidingsServer extends TidingsProcess {
  url: string;
  /** Authenticated with the default tenant's API key, which has every scope. */
  api: ApiClient;
}

/** A dedicated, migrated database and the Tidings processes that use it. */
export interface Installation {
  environment: Environment;
  databaseUrl: string;
  apiKey: string;
  /** Starts `tidings serve` and resolves once it listens. It logs "Working" when its worker and consumer have started. */
  serve(options?: { roles?: string; environment?: Environment }): Promise<TidingsServer>;
  /** Runs a CLI command and waits for it to exit. */
  run(args: string[], environment?: Environment): Promise<{ code: number | null; stdout: string; output: string }>;
  /** Runs `statement` as the superuser, which bypasses row-level security. Connections are reused: use `SET LOCAL`. */
  sql(statement: string, ...values: unknown[]): Promise<Json[]>;
  close(): Promise<void>;
}

export async function queryOnce(url: string, statement: string, values: unknown[] = []): Promise<Json[]> {
  const client = new pg.Client(url);
  await client.connect();
  try {
    return (await client.query(statement, values)).rows;
  } finally {
    await client.end();
  }
}

/** Creates an empty database and returns its URL. */
export async function createDatabase(postgresUrl: string): Promise<string> {
  const url = new URL(postgresUrl);
  url.pathname = `/test_${randomBytes(6).toString('hex')}`;
  await queryOnce(postgresUrl, `CREATE DATABASE ${url.pathname.slice(1)}`);
  return url.href;
}

export async function createInstallation(servers: ServerAddresses, settings: Environment = {}): Promise<Installation> {
  const databaseUrl = await createDatabase(servers.postgresUrl);
  const environment: Environment = {
    DATABASE_URL: databaseUrl,
    TEMPORAL_ADDRESS: servers.temporalAddress,
    TIDINGS_ENCRYPTION_KEYS: generateKeyringText(),
    TIDINGS_BRAND: 'Test Bank',
    TIDINGS_EGRESS_ALLOW: '127.0.0.0/8',
    TIDINGS_HOST: '127.0.0.1',
    TIDINGS_PUBLIC_URL: 'http://127.0.0.1',
    TIDINGS_METRICS_PORT: '0',
    PORT: '0',
    ...settings,
  };
  const schemaOptions = readSchemaOptions(createEnvironmentParser(environment));
  await applyMigrations(databaseUrl, schemaOptions);
  const store = openKeylessStore(databaseUrl, schemaOptions);
  await ensureDefaultTenant(store);
  const { apiKey } = await createApiKey(store, DEFAULT_TENANT, 'tests', SCOPES);
  await store.close();

  // Tests poll with `sql`, and opening a connection costs far more CPU time than such a query.
  const pool = new pg.Pool({ connectionString: databaseUrl, idleTimeoutMillis: 1_000, allowExitOnIdle: true });
  pool.on('error', ignoreConnectionError);
  const processes: TidingsProcess[] = [];
  function launchProcess(args: string[], overrides: Environment | undefined): TidingsProcess {
    const child = launchTidings(args, { ...environment, ...overrides });
    processes.push(child);
    return child;
  }

  return {
    environment,
    databaseUrl,
    apiKey,
    async serve({ roles, environment: overrides } = {}) {
      const args = roles ? ['serve', '--roles', roles] : ['serve'];
      const child = launchProcess(args, { ...(await pickListenSettings()), ...settings, ...overrides });
      const url = await waitForServerUrl(child);
      return { ...child, url, api: createApiClient(url, apiKey) };
    },
    async run(args, overrides) {
      const child = launchProcess(args, overrides);
      return { code: await child.exited, stdout: child.stdout(), output: child.output() };
    },
    sql: async (statement, ...values) => (await pool.query(statement, values)).rows,
    close: async () => void (await Promise.all(processes.map(({ kill }) => kill()))),
  };
}
