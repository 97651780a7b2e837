import { flushCompileCache } from 'node:module';
import { setTimeout } from 'node:timers/promises';
import type { Logger } from 'pino';
import { DEFAULT_HTTP_PORT } from '../../app/default-port.ts';
import { createLogger } from '../../app/logger.ts';
import { startService } from '../../app/service.ts';
import { ROLES, type Role, readSettings } from '../../app/settings.ts';
import { stopWithTimeout, waitForShutdownSignal } from '../../app/shutdown.ts';
import { isUnavailableError } from '../../domain/errors.ts';
import { assertMigrated } from '../../store/database/migrate.ts';
import type { StoreOptions } from '../../store/open-store.ts';

const DATABASE_WAIT_TIMEOUT_SECONDS = 30;

function parseRoles(text: string): Role[] {
  return text.split(',').map((name) => {
    const role = ROLES.find((candidate) => candidate === name.trim());
    if (!role) throw new Error(`--roles: "${name}" is not one of ${ROLES.join(', ')}`);
    return role;
  });
}

/** Retries while PostgreSQL is unavailable, because it may be starting at the same time. */
async function waitForMigratedDatabase({ url, schemaOptions }: StoreOptions, log: Logger): Promise<void> {
  for (let elapsedSeconds = 0; ; elapsedSeconds += 1) {
    try {
      return await assertMigrated(url, schemaOptions);
    } catch (error) {
      if (!isUnavailableError(error) || elapsedSeconds >= DATABASE_WAIT_TIMEOUT_SECONDS) throw error;
      if (elapsedSeconds === 0) log.warn({ err: error }, 'Waiting for PostgreSQL');
      await setTimeout(1_000);
    }
  }
}

export async function runServe(options: { roles?: string }): Promise<void> {
  const settings = readSettings(process.env, false);
  const roles = options.roles ? parseRoles(options.roles) : ROLES;
  if (options.roles && roles.every((role) => role === 'consumer') && !settings.kafka) {
    throw new Error('KAFKA_BROKERS is required for the consumer role');
  }
  const log = createLogger(settings.logLevel);
  if (process.env.TIDINGS_API_KEY)
    log.warn('TIDINGS_API_KEY is ignored by "tidings serve"; create a key with "tidings keys create"');
  await waitForMigratedDatabase(settings.store, log);

  const shutdownRequested = waitForShutdownSignal();
  const port = settings.port ?? DEFAULT_HTTP_PORT;
  // Without the `api` role the port serves only health checks, so fall back to any port if it is in use.
  const service = await startService({ settings, roles, log, ports: roles.includes('api') ? [port] : [port, 0] });
  log.info({ url: service.url, metricsUrl: service.metricsUrl, roles }, 'Listening');
  service.ready.then(
    () => {
      // Node would write it only on a normal exit, and it matters most after a crash.
      flushCompileCache();
      log.info('Working');
    },
    () => {},
  );
  try {
    await Promise.race([shutdownRequested, service.failed]);
  } finally {
    log.info('Stopping');
    await stopWithTimeout(service);
  }
}
