import { unpackAllParts } from '../batches/uploads.ts';
import type { Store } from '../store.ts';
import { NO_TENANT } from './field-cipher.ts';
import { decrypt, encrypt, type Keyring, readKeyId } from './keyring.ts';

const BATCH_SIZE = 200;
/** For tables whose values are a megabyte or more. */
const LARGE_VALUE_BATCH_SIZE = 5;

/** Every encrypted column of the tenant tables, with the table's primary key. */
export const ENCRYPTED_COLUMNS = [
  { table: 'settings', column: 'value', key: ['name'] },
  { table: 'providers', column: 'account', key: ['id'] },
  { table: 'webhook_endpoints', column: 'endpoint', key: ['name'] },
  { table: 'recipients', column: 'details', key: ['party_id'] },
  { table: 'upload_parts', column: 'notifications', key: ['upload_id', 'part'] },
  { table: 'notifications', column: 'request', key: ['id'] },
  { table: 'deliveries', column: 'letter', key: ['notification_id', 'channel', 'slot'] },
  { table: 'inbox_messages', column: 'message', key: ['notification_id'] },
  { table: 'receipts', column: 'details', key: ['provider_id', 'message_id', 'kind', 'occurrence'] },
  { table: 'suppressions', column: 'address', key: ['address_hash', 'id'] },
  { table: 'suppressions', column: 'reasons', key: ['address_hash', 'id'] },
  { table: 'dead_letters', column: 'record', key: ['id'] },
  { table: 'replies', column: 'content', key: ['id'] },
  { table: 'routes', column: 'definition', key: ['name'] },
  { table: 'attachments', column: 'details', key: ['id'] },
  { table: 'attachment_chunks', column: 'content', key: ['attachment_id', 'chunk_index'] },
  { table: 'journey_revisions', column: 'definition', key: ['code', 'revision'] },
  { table: 'journey_runs', column: 'data', key: ['id'] },
  { table: 'journey_events', column: 'data', key: ['id'] },
] as const;

type Row = Record<string, unknown> & { ciphertext: Buffer | null };

async function reencryptColumn(
  store: Store,
  keyring: Keyring,
  tenant: string,
  { table, column, key }: (typeof ENCRYPTED_COLUMNS)[number],
): Promise<number> {
  const limit = table === 'upload_parts' || table === 'attachment_chunks' ? LARGE_VALUE_BATCH_SIZE : BATCH_SIZE;
  const columns = key.join(', ');
  const placeholders = key.map((_, index) => `$${index + 1}`).join(', ');
  const buildSelectSql = (where: string): string =>
    `SELECT ${columns}, ${column} AS ciphertext FROM ${table} ${where} ORDER BY ${columns} LIMIT ${limit}`;
  // Compare-and-swap: a value that changed after the read is already encrypted with the first key. A locked row is
  // skipped until the next pass, because waiting for it could deadlock with a send.
  const updateSql = `UPDATE ${table} SET ${column} = $${key.length + 1} WHERE ctid = (
    SELECT ctid FROM ${table} WHERE (${columns}) = (${placeholders}) AND ${column} = $${key.length + 2}
    FOR NO KEY UPDATE SKIP LOCKED)`;
  const getKeyValues = (row: Row): unknown[] => key.map((name) => row[name]);

  let staleCount = 0;
  let rows = await store.queryAsTenant<Row>(tenant, buildSelectSql(''));
  for (let last = rows.at(-1); last; last = rows.at(-1)) {
    const staleRows = rows.filter(
      (row): row is Row & { ciphertext: Buffer } =>
        row.ciphertext !== null && readKeyId(row.ciphertext) !== keyring[0].id,
    );
    await store.withTenantTransaction(tenant, (tx) => {
      for (const row of staleRows)
        tx.enqueueStatement(
          updateSql,
          ...getKeyValues(row),
          encrypt(keyring, tenant, decrypt(keyring, tenant, row.ciphertext)),
          row.ciphertext,
        );
    });
    staleCount += staleRows.length;
    rows = await store.queryAsTenant<Row>(
      tenant,
      buildSelectSql(`WHERE (${columns}) > (${placeholders})`),
      ...getKeyValues(last),
    );
  }
  return staleCount;
}

/**
 * Re-encrypts the tenant's values with the first key, in batches. Returns the number of values found with another key.
 */
export async function reencryptTenant(store: Store, keyring: Keyring, tenant: string): Promise<number> {
  // The encrypted values inside an upload part are reached through the rows that it becomes.
  await unpackAllParts(store, tenant);
  let staleCount = 0;
  for (const encryptedColumn of ENCRYPTED_COLUMNS)
    staleCount += await reencryptColumn(store, keyring, tenant, encryptedColumn);
  return staleCount;
}

/** Call after a pass that found no other key. Until then, a process without the old key fails at start-up. */
export async function reencryptHashKey(store: Store, keyring: Keyring): Promise<void> {
  await store.withRootTransaction(async (tx) => {
    for (const { hash_key } of await tx.query<{ hash_key: Buffer }>('SELECT hash_key FROM installation FOR UPDATE')) {
      tx.enqueueStatement(
        'UPDATE installation SET hash_key = $1',
        encrypt(keyring, NO_TENANT, decrypt(keyring, NO_TENANT, hash_key)),
      );
    }
  });
}
