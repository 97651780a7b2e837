import { createEnvironmentParser } from '../../app/environment.ts';
import { readRoutes } from '../../app/kafka-settings.ts';
import { createLogger } from '../../app/logger.ts';
import { readDatabaseUrl, readSchemaOptions, readStoreOptions } from '../../app/settings.ts';
import type { EventIngestionContext } from '../../services/events/ingest-events.ts';
import { runAudited } from '../../store/audit/audit-log.ts';
import type { Keyring } from '../../store/crypto/keyring.ts';
import { assertMigrated } from '../../store/database/migrate.ts';
import type { SchemaOptions } from '../../store/database/schema-options.ts';
import { openKeylessStore, openStore } from '../../store/open-store.ts';
import type { KeylessStore } from '../../store/store.ts';
import { ensureDefaultTenant, tenantExists } from '../../store/tenants/tenants.ts';
import { resolveCommandEnvironment } from '../dev/dev-state.ts';

export async function readDatabaseSettings(): Promise<{ url: string; schemaOptions: SchemaOptions }> {
  const variables = createEnvironmentParser((await resolveCommandEnvironment()).environment);
  const database = { url: readDatabaseUrl(variables), schemaOptions: readSchemaOptions(variables) };
  variables.throwIfInvalid();
  return database;
}

async function runAndClose<TStore extends KeylessStore>(
  store: TStore,
  tenant: string,
  callback: (store: TStore) => Promise<void>,
): Promise<void> {
  try {
    await ensureDefaultTenant(store);
    if (!(await tenantExists(store, tenant))) throw new Error(`Tenant "${tenant}" does not exist`);
    await callback(store);
  } finally {
    await store.close();
  }
}

/** Opens a store without `TIDINGS_ENCRYPTION_KEYS`, for commands that touch no encrypted column. */
export async function withKeylessStore(
  tenant: string,
  callback: (store: KeylessStore) => Promise<void>,
): Promise<void> {
  const { url, schemaOptions } = await readDatabaseSettings();
  await assertMigrated(url, schemaOptions);
  await runAndClose(openKeylessStore(url, schemaOptions), tenant, callback);
}

/** Runs `callback` and records the change in the tenant's audit log, with `$USER` as the actor. */
export function runAuditedCommand<TStore extends KeylessStore, Result>(
  store: TStore,
  tenant: string,
  target: Record<string, unknown>,
  callback: (store: TStore) => Promise<Result>,
): Promise<Result> {
  const action = `tidings ${process.argv.slice(2, 4).join(' ')}`;
  const user = process.env.USER;
  return runAudited(
    store,
    tenant,
    { actor: `command:${user ?? 'unknown'}`, actorName: user, kind: 'change', action, target },
    callback,
  );
}

export async function withServiceContext(
  tenant: string,
  callback: (context: EventIngestionContext, keyring: Keyring) => Promise<void>,
): Promise<void> {
  const { environment, isDev } = await resolveCommandEnvironment();
  const variables = createEnvironmentParser(environment);
  const [options, routes] = [readStoreOptions(variables, isDev), readRoutes(variables)];
  variables.throwIfInvalid();
  await assertMigrated(options.url, options.schemaOptions);
  await runAndClose(await openStore({ ...options, poolSize: 1 }), tenant, (store) =>
    // Without a connection to Temporal, a workflow sees a cancellation at its next step or check.
    callback({ store, routes, log: createLogger('error'), signal: () => {} }, options.keyring),
  );
}
