import { ConflictError } from '../../domain/errors.ts';
import { releaseAttachments } from '../attachments/references.ts';
import { renderedMessageCodec } from '../codecs/messages.ts';
import { suppressedAddressCodec } from '../codecs/recipients.ts';
import { deleteInbox, deleteInboxMessages } from '../recipients/inbox.ts';
import { erasePreferences } from '../recipients/preferences.ts';
import type { Store } from '../store.ts';
import { IS_UNDER_LEGAL_HOLD_SQL, LOCK_LEGAL_HOLDS_SHARED } from './legal-holds.ts';
import { deleteReceipts } from './purge.ts';

/** All identifiers of one person. */
export interface Person {
  tenant: string;
  partyId: string;
  accountIds: string[];
  addresses: string[];
}

// A notification with another `party_id` belongs to that party, even if the phone number or account is shared.
// The party that the directory names is recorded on a digest, and reaches its members only when the digest completes.
// `legacy_party_id` owned the notification's account at the upgrade, and may no longer own it.
const SELECT_PERSON_NOTIFICATIONS = `
  SELECT id FROM notifications WHERE party_id = $1
  UNION SELECT id FROM notifications WHERE party_id IS NULL
    AND digest_id = ANY(ARRAY(SELECT id FROM notifications WHERE party_id = $1 AND digest_size IS NOT NULL))
  UNION SELECT notification_id FROM deliveries WHERE legacy_party_id = $1
  UNION SELECT id FROM notifications WHERE account_id = ANY($2) AND coalesce(party_id, '') = ''
  UNION SELECT id FROM notifications WHERE coalesce(party_id, account_id, '') = ''
    AND id = ANY(ARRAY(SELECT notification_id FROM deliveries WHERE address_hash = ANY($3)))`;

function hashAddresses({ cipher }: Store, { tenant, addresses }: Person): Buffer[] {
  return addresses.map((address) => cipher.hash(tenant, address));
}

export async function findPersonNotificationIds(store: Store, person: Person): Promise<string[]> {
  const rows = await store.queryAsTenant<{ id: string }>(
    person.tenant,
    SELECT_PERSON_NOTIFICATIONS,
    person.partyId,
    person.accountIds,
    hashAddresses(store, person),
  );
  return rows.map(({ id }) => id);
}

/** Returns the distinct addresses of the notifications with `ids`. */
export async function findNotificationAddresses(
  store: Store,
  tenant: string,
  ids: readonly string[],
): Promise<string[]> {
  const sql =
    'SELECT DISTINCT ON (address_hash) letter AS ciphertext FROM deliveries WHERE notification_id = ANY($1) AND letter IS NOT NULL';
  const rows = await store.queryAsTenant<{ ciphertext: Buffer }>(tenant, sql, ids);
  return rows.flatMap(
    ({ ciphertext }) => store.cipher.decrypt(tenant, renderedMessageCodec, ciphertext).to?.address ?? [],
  );
}

const SELECT_LEGAL_HOLD = `
  SELECT 1 FROM legal_holds WHERE party_id = $1 OR (party_id IS NULL AND category IS NULL)
  UNION ALL SELECT 1 FROM notifications n WHERE id = ANY($2) AND ${IS_UNDER_LEGAL_HOLD_SQL} LIMIT 1`;

export function createLegalHoldError(): ConflictError {
  return new ConflictError('A legal hold covers this person; lift it first');
}

export async function assertNoLegalHold(
  store: Store,
  { tenant, partyId }: Pick<Person, 'tenant' | 'partyId'>,
  ids: readonly string[],
): Promise<void> {
  if ((await store.queryAsTenant(tenant, SELECT_LEGAL_HOLD, partyId, ids)).length > 0) throw createLegalHoldError();
}

// Gateway error text contains partly masked addresses, and a message id identifies the person at the gateway.
const REDACTION_STATEMENTS = [
  'DELETE FROM throttle_uses WHERE notification_id = ANY($1)',
  'DELETE FROM replies WHERE notification_id = ANY($1)',
  `UPDATE notifications SET party_id = NULL, account_id = NULL, request = NULL, request_hash = '', cancellation_hash = NULL,
     digest_hash = NULL, fail_reason = fail_code, erased_at = now() WHERE id = ANY($1)`,
  `UPDATE deliveries SET letter = NULL, address_hash = NULL, message_id = NULL, reason = NULL, legacy_party_id = NULL
     WHERE notification_id = ANY($1)`,
  "UPDATE timeline SET entry = entry - '{reason,messageId,requestId}'::text[] WHERE notification_id = ANY($1)",
  `UPDATE outbox SET payload = jsonb_set(payload::jsonb, '{failReason}', payload::jsonb -> 'failCode')::json
     WHERE notification_id = ANY($1) AND type = 'failed'`,
  `UPDATE webhook_deliveries
     SET event = (event::jsonb #- '{payload,reason}' #- '{payload,failReason}' #- '{payload,messageId}' #- '{payload,requestId}')::json
     WHERE notification_id = ANY($1)`,
];

/** Removes personal data from the notifications with `ids`, and keeps their metadata and final status. */
export async function redactNotifications(
  store: Store,
  { tenant, partyId }: Person,
  ids: readonly string[],
): Promise<void> {
  await store.withTenantTransaction(tenant, async (tx) => {
    tx.enqueueStatement(LOCK_LEGAL_HOLDS_SHARED);
    if ((await tx.query(SELECT_LEGAL_HOLD, partyId, ids)).length > 0) throw createLegalHoldError();
    tx.enqueueStatement('SELECT FROM notifications WHERE id = ANY($1) ORDER BY id FOR NO KEY UPDATE', ids);
    deleteReceipts(tx, ids);
    deleteInboxMessages(tx, ids);
    for (const statement of REDACTION_STATEMENTS) tx.enqueueStatement(statement, ids);
    await releaseAttachments(tx, ids);
  });
}

/**
 * Clears the address and keeps its keyed hash, so the suppression stays in effect, as do unsubscriptions by address.
 */
export async function redactSuppressions(store: Store, person: Person): Promise<void> {
  const sql =
    "UPDATE suppressions SET address = $2, reason = 'Erased', reasons = NULL, lift_reason = NULL WHERE address_hash = ANY($1)";
  await store.queryAsTenant(
    person.tenant,
    sql,
    hashAddresses(store, person),
    store.cipher.encrypt(person.tenant, suppressedAddressCodec, ''),
  );
}

// A reply that matched a notification is erased with it.
const DELETE_UNMATCHED_REPLIES = `
  DELETE FROM replies WHERE notification_id IS NULL AND (party_id = $1 OR (party_id IS NULL AND address_hash = ANY($2)))`;

export async function deletePerson(store: Store, person: Person): Promise<void> {
  const { tenant, partyId, accountIds } = person;
  await store.withTenantTransaction(tenant, (tx) => {
    deleteInbox(tx, store.cipher, { tenant, partyId });
    erasePreferences(tx, partyId);
    tx.enqueueStatement(DELETE_UNMATCHED_REPLIES, partyId, hashAddresses(store, person));
    tx.enqueueStatement('DELETE FROM aggregate_sequences WHERE aggregate_id = ANY($1)', [partyId, ...accountIds]);
    tx.enqueueStatement('DELETE FROM recipients WHERE party_id = $1', partyId);
  });
}

export async function deleteDeadLetters(store: Store, tenant: string, ids: readonly string[]): Promise<void> {
  await store.queryAsTenant(tenant, 'DELETE FROM dead_letters WHERE id = ANY($1)', ids);
}
