#!/usr/bin/env node
import { createRequire, enableCompileCache } from 'node:module';
import { Command, Option } from 'commander';
import { DEFAULT_TENANT, TENANT_SCOPES } from '../domain/tenants/tenant.ts';
import { resolvePackagePath } from '../lib/package-files.ts';
import { addRemoteCommands } from './commands/remote/register.ts';
import { formatErrorMessage, sanitizeForTerminal } from './terminal.ts';

// Shortens every later start by a sixth. It is beside the code, and not in a shared directory, because it is executed.
// It has no effect if that directory is read-only, or if NODE_COMPILE_CACHE names another.
enableCompileCache(resolvePackagePath('dist', 'compile-cache'));

// Commands are imported lazily, so that short ones do not pay for loading the Temporal SDK.
const program = new Command('tidings')
  .description('Self-hosted notifications on Temporal')
  .version(createRequire(import.meta.url)('#package').version);

const tenantOption = new Option('--tenant <slug>', 'tenant slug').default(DEFAULT_TENANT);
const encodingOption = new Option('--encoding <name>', 'encoding of a CSV file that is not Unicode, such as big5');

program
  .command('dev')
  .description('run all roles locally, with embedded PostgreSQL and Temporal')
  .action(async () => (await import('./commands/dev.ts')).runDev());

program
  .command('serve')
  .description('run in production, against DATABASE_URL, TEMPORAL_ADDRESS and KAFKA_BROKERS')
  .option('--roles <roles>', 'comma-separated subset of api,worker,consumer (default: all)')
  .action(async (options) => (await import('./commands/serve.ts')).runServe(options));

program
  .command('migrate')
  .description('apply pending database migrations')
  .action(async () => (await import('./commands/migrate.ts')).runMigrate());

addRemoteCommands(program);

const keysCommand = program.command('keys').description('create, list and revoke API keys');
keysCommand
  .command('create')
  .description('create an API key and print it')
  .addOption(tenantOption)
  .option('--name <name>', 'name that identifies the key', 'command line')
  .option('--scopes <scopes>', 'comma-separated subset of send,read,manage,reveal,admin', TENANT_SCOPES.join(','))
  .action(async (options) => (await import('./commands/keys.ts')).createKey(options));
keysCommand
  .command('list')
  .description("list a tenant's keys")
  .addOption(tenantOption)
  .action(async (options) => (await import('./commands/keys.ts')).listKeys(options));
keysCommand
  .command('revoke <id>')
  .description('revoke an API key')
  .addOption(tenantOption)
  .action(async (id, options) => (await import('./commands/keys.ts')).revokeKey(id, options));

program
  .command('reencrypt')
  .description('re-encrypt all data with the first key in TIDINGS_ENCRYPTION_KEYS, so the other keys can be removed')
  .action(async () => (await import('./commands/reencrypt.ts')).runReencrypt());

program
  .command('feed <file>')
  .description('ingest events from a file instead of Kafka')
  .option('--topic <topic>', "topic of the events (default: the topic routed for each event's eventType)")
  .action(async (file, options) => (await import('./commands/feed.ts')).runFeed(file, options));

const importCommand = program.command('import').description('import data from another notification service');
importCommand
  .command('events <file>')
  .description('mark events as consumed: column eventId, and source for CloudEvents')
  .addOption(tenantOption)
  .addOption(encodingOption)
  .action(async (file, options) => (await import('./commands/import.ts')).importEvents(file, options));
importCommand
  .command('suppressions <file>')
  .description('suppress addresses: column address, and optionally reason')
  .addOption(tenantOption)
  .addOption(encodingOption)
  .action(async (file, options) => (await import('./commands/import.ts')).importSuppressions(file, options));
importCommand
  .command('next-number <number>')
  .description('set the sequence number of the next notificationNo')
  .action(async (number) => (await import('./commands/import.ts')).setNextNumber(number));

program
  .command('demo')
  .description('show a delivery, a retry, a bounce and a journey against a simulated gateway')
  .option('--keep', 'keep running afterwards, to inspect the workflows')
  .action(async (options) => (await import('./commands/demo.ts')).runDemo(options));

try {
  await program.parseAsync();
} catch (error) {
  console.error(sanitizeForTerminal(formatErrorMessage(error)));
  process.exitCode = 1;
}
// Exit explicitly, because a connection to an unavailable server may still be open. Flush the output first.
process.stdout.write('', () => process.stderr.write('', () => process.exit()));
