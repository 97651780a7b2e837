// Creates large data sets faster than the REST API can.
import { randomUUID } from 'node:crypto';
import { createEnvironmentParser } from '../../app/environment.ts';
import { readStoreOptions } from '../../app/settings.ts';
import type { Priority } from '../../domain/notification/notification.ts';
import type { Recipient } from '../../domain/recipients/recipient.ts';
import { DEFAULT_TENANT } from '../../domain/tenants/tenant.ts';
import { commitSubmissions } from '../../services/acceptance/commit-submissions.ts';
import { prepareSubmissions } from '../../services/acceptance/prepare-submissions.ts';
import { recipientCodec } from '../../store/codecs/recipients.ts';
import { openStore } from '../../store/open-store.ts';
import type { Store } from '../../store/store.ts';
import { runConcurrently } from '../../test/harness/load.ts';
import { waitUntil } from '../../test/harness/wait-until.ts';
import { UPLOAD_TIMEOUT_MS } from './csv-upload.ts';
import { buildSmsRequest } from './sms.ts';
import type { Stack } from './stack.ts';
import { buildArray } from './timing.ts';

const BACKLOG_CHUNK_SIZE = 1_000;

export function openStackStore({ installation }: Stack): Promise<Store> {
  return openStore(readStoreOptions(createEnvironmentParser(installation.environment), false));
}

/** Stores `count` recipients for the default tenant, without the address index that only erasure and opt-outs read. */
export async function seedRecipients(
  stack: Stack,
  count: number,
  buildRecipient: (index: number) => Recipient,
): Promise<void> {
  const store = await openStackStore(stack);
  try {
    const recipients = buildArray(count, buildRecipient);
    await store.queryAsTenant(
      DEFAULT_TENANT,
      'INSERT INTO recipients (party_id, details) SELECT * FROM unnest($1::text[], $2::bytea[])',
      recipients.map(({ partyId }) => partyId),
      recipients.map(({ partyId, ...details }) => store.cipher.encrypt(DEFAULT_TENANT, recipientCodec, details)),
    );
  } finally {
    await store.close();
  }
}

/** Queues `count` SMS for the default tenant by calling the acceptance service directly. */
export async function seedBacklog(stack: Stack, count: number, priority: Priority): Promise<void> {
  const store = await openStackStore(stack);
  const buildSubmission = () => ({
    key: randomUUID(),
    origin: 'BATCH' as const,
    request: buildSmsRequest({ priority }),
  });
  try {
    // With a concurrency of 2, one chunk is rendered while the other is written.
    await runConcurrently(2, Math.ceil(count / BACKLOG_CHUNK_SIZE), async (index) => {
      const submissions = buildArray(Math.min(BACKLOG_CHUNK_SIZE, count - index * BACKLOG_CHUNK_SIZE), buildSubmission);
      const prepared = await prepareSubmissions(store, DEFAULT_TENANT, submissions);
      for (const result of await commitSubmissions(store, DEFAULT_TENANT, prepared)) {
        if (result instanceof Error) throw result;
      }
    });
  } finally {
    await store.close();
  }
}

export async function waitForUnpacking({ query }: Stack): Promise<void> {
  const isUnpacked = async () => (await query('SELECT FROM upload_parts LIMIT 1')).length === 0;
  await waitUntil('every upload part to be unpacked', isUnpacked, UPLOAD_TIMEOUT_MS);
}

/** Cloned notifications are divided among this many batches, which fill one page of the console's list. */
const BATCH_COUNT = 20;

const deriveUuid = (column: string): string => `md5(${column}::text || clone_index)::uuid`;
const deriveText = (column: string): string => `${column} || '-' || clone_index`;

/** Expressions for the columns that must differ between clones, to keep keys unique and index selectivity realistic. */
const CLONE_EXPRESSIONS: Record<string, string> = {
  'notifications.id': deriveUuid('id'),
  'notifications.number': "nextval('notification_numbers')",
  'notifications.created_at': "created_at - clone_index * interval '1 minute'",
  'notifications.batch_id': `md5((clone_index * ${BATCH_COUNT} / (clone_count + 1))::text)::uuid`,
  'notifications.batch_row': 'row_number() OVER ()',
  'audit.id': 'gen_random_uuid()',
  'suppressions.id': 'gen_random_uuid()',
  'dead_letters.id': 'gen_random_uuid()',
  'outbox.position': "nextval('event_positions')",
  notification_id: deriveUuid('notification_id'),
  event_id: 'gen_random_uuid()',
  party_id: deriveText('party_id'),
  account_id: deriveText('account_id'),
  message_id: deriveText('message_id'),
  address_hash: 'sha256(address_hash || int4send(clone_index))',
};

const SELECT_CLONED_TABLES = `
  SELECT table_name AS name, json_agg(column_name) AS columns FROM information_schema.columns
  WHERE table_schema = current_schema() AND is_identity = 'NO' AND is_generated = 'NEVER'
  GROUP BY 1 HAVING table_name IN ('notifications', 'receipts', 'suppressions') OR bool_or(column_name = 'notification_id')`;

const SELECT_NON_CONSTRAINT_INDEXES = `
  SELECT indexrelid::regclass AS name, pg_get_indexdef(indexrelid) AS definition FROM pg_index
  WHERE indrelid = $1::regclass AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid)`;

const INSERT_BATCHES = `
  INSERT INTO batches (tenant_id, id, upload_id, upload_hash, template_code, row_count, created_at)
  SELECT tenant_id, batch_id, batch_id, '', min(template_code), count(*), min(created_at)
  FROM notifications WHERE batch_id IS NOT NULL GROUP BY 1, 2`;

const INSERT_BATCH_COUNTS = `
  INSERT INTO batch_counts (tenant_id, batch_id, backend_pid, sent, failed) SELECT tenant_id, id, 0, row_count, 0 FROM batches`;

/** Adds `cloneCount` clones of every notification and of its rows in other tables. `overrides` extends `CLONE_EXPRESSIONS`. */
export async function cloneRows(
  { query, installation }: Stack,
  cloneCount: number,
  overrides: Record<string, string> = {},
): Promise<void> {
  const expressions = { ...CLONE_EXPRESSIONS, ...overrides };
  const tables = await query<{ name: string; columns: string[] }>(SELECT_CLONED_TABLES);
  await runConcurrently(2, tables.length, async (tableIndex) => {
    const { name, columns } = tables[tableIndex] as (typeof tables)[number];
    const indexes = await query<{ name: string; definition: string }>(SELECT_NON_CONSTRAINT_INDEXES, name);
    const values = columns.map((column) => expressions[`${name}.${column}`] ?? expressions[column] ?? `"${column}"`);
    // Checking foreign keys and updating indexes row by row is several times slower.
    await installation.sql(`
      SET LOCAL session_replication_role = replica;
      CREATE TEMPORARY TABLE originals ON COMMIT DROP AS TABLE ${name};
      ${indexes.map((index) => `DROP INDEX ${index.name};`).join('\n')}
      INSERT INTO ${name} (${columns.map((column) => `"${column}"`)}) SELECT ${values}
        FROM generate_series(1, ${cloneCount}) clone_index, CAST(${cloneCount} AS integer) clone_count, originals;
      ${indexes.map(({ definition }) => `${definition};`).join('\n')}`);
  });
}

/** Like `cloneRows`, and then adds the batches of the clones. */
export async function cloneNotifications(stack: Stack, cloneCount: number): Promise<void> {
  const { query, installation } = stack;
  await cloneRows(stack, cloneCount);
  await query(INSERT_BATCHES);
  await query(INSERT_BATCH_COUNTS);
  // Must follow all inserts: VACUUM cannot mark pages all-visible while an older transaction is open.
  await installation.sql('VACUUM ANALYZE');
  await query('CHECKPOINT');
}
