import type { RetentionPolicy } from '../../domain/tenants/tenant.ts';
import { parseDurationMs } from '../../lib/durations.ts';
import { insertAuditEntry, PURGE_AUDIT_ENTRY } from '../audit/audit-log.ts';
import { HAS_CANCELLABLE_NOTIFICATION_SQL } from '../journeys/run-notifications.ts';
import type { Store } from '../store.ts';
import { createLegalHoldError, type Person } from './erasure.ts';
import { LOCK_LEGAL_HOLDS_SHARED } from './legal-holds.ts';

const BATCH_SIZE = 500;

// As with notifications, a run that names another party belongs to that party.
const SELECT_PERSON_RUNS = `
  SELECT id FROM journey_runs WHERE party_id = $1
  UNION SELECT id FROM journey_runs WHERE account_id = ANY($2) AND party_id IS NULL
  UNION SELECT id FROM journey_runs
    WHERE party_id IS NULL AND account_id IS NULL AND erased_at IS NULL AND address_hashes && $3
  UNION SELECT id FROM journey_runs WHERE correlation_key = ANY($2 || $1::text) AND party_id IS NULL AND account_id IS NULL
  UNION SELECT id FROM journey_runs WHERE party_id IS NULL AND account_id IS NULL AND cardinality(address_hashes) = 0
    AND id = ANY(ARRAY(SELECT run_id FROM journey_notifications WHERE notification_id = ANY($4)))`;

/** `notificationIds` are the person's. They identify a run whose party only the directory knows. */
export async function findPersonRunIds(
  store: Store,
  { tenant, partyId, accountIds, addresses }: Person,
  notificationIds: readonly string[],
): Promise<string[]> {
  const hashes = addresses.map((address) => store.cipher.hash(tenant, address));
  const values = [partyId, accountIds, hashes, notificationIds];
  return (await store.queryAsTenant<{ id: string }>(tenant, SELECT_PERSON_RUNS, ...values)).map(({ id }) => id);
}

export async function findRunNotificationIds(
  store: Store,
  tenant: string,
  runIds: readonly string[],
): Promise<string[]> {
  const sql = 'SELECT notification_id AS id FROM journey_notifications WHERE run_id = ANY($1)';
  return (await store.queryAsTenant<{ id: string }>(tenant, sql, runIds)).map(({ id }) => id);
}

// An event is kept if another person's run with the same key is running, unless the key is one of this person's ids.
const DELETE_PERSON_EVENTS = `
  DELETE FROM journey_events WHERE correlation_key = ANY($2::text[] || ARRAY(
    SELECT correlation_key FROM journey_runs r WHERE id = ANY($1) AND NOT EXISTS (
      SELECT FROM journey_runs WHERE correlation_key = r.correlation_key AND ended_at IS NULL)))`;

const REDACTION_STATEMENTS = [
  `UPDATE journey_runs SET party_id = NULL, account_id = NULL, address_hashes = '{}', correlation_key = NULL,
     request_hash = '', erased_at = now(), version = version + 1 WHERE id = ANY($1)`,
  `UPDATE outbox SET payload = jsonb_set(payload::jsonb, '{correlationKey}', 'null')::json
     WHERE notification_id = ANY($1)`,
  `UPDATE webhook_deliveries SET event = jsonb_set(event::jsonb, '{payload,correlationKey}', 'null')::json
     WHERE notification_id = ANY($1)`,
];

/** Removes the identifiers of the ended runs with `runIds`, and deletes the person's journey events. */
export async function redactRuns(store: Store, person: Person, runIds: readonly string[]): Promise<void> {
  const { tenant, partyId, accountIds, addresses } = person;
  await store.withTenantTransaction(tenant, async (tx) => {
    tx.enqueueStatement(LOCK_LEGAL_HOLDS_SHARED);
    const holdSql = 'SELECT 1 FROM legal_holds WHERE party_id = $1 OR (party_id IS NULL AND category IS NULL)';
    if ((await tx.query(holdSql, partyId)).length > 0) throw createLegalHoldError();
    tx.enqueueStatement(DELETE_PERSON_EVENTS, runIds, [partyId, ...accountIds, ...addresses]);
    for (const statement of REDACTION_STATEMENTS) tx.enqueueStatement(statement, runIds);
  });
}

const CUTOFF_SQL = "(SELECT now() - $1 * interval '1 ms')";

// A run has no category, and without a party it could be anyone's, so only a hold on another party leaves it unheld.
const DELETE_RUNS = `
  DELETE FROM journey_runs WHERE id = ANY(ARRAY(
    SELECT id FROM journey_runs r WHERE started_at < ${CUTOFF_SQL} AND ended_at < ${CUTOFF_SQL} AND due_at IS NULL
      AND NOT EXISTS (SELECT FROM legal_holds h WHERE h.party_id <> r.party_id IS NOT TRUE)
      AND NOT ${HAS_CANCELLABLE_NOTIFICATION_SQL}
      AND NOT EXISTS (SELECT FROM outbox WHERE notification_id = r.id
        AND (position IS NULL OR $2::text IS NOT NULL
          AND position > coalesce((SELECT position FROM relay_cursors WHERE name = $2), 0)))
      AND NOT EXISTS (SELECT FROM webhook_deliveries WHERE notification_id = r.id AND status = 'PENDING')
    LIMIT ${BATCH_SIZE})) RETURNING id`;

const DELETE_EVENTS = `
  DELETE FROM journey_events WHERE id = ANY(ARRAY(
    SELECT id FROM journey_events e WHERE received_at < ${CUTOFF_SQL} AND NOT EXISTS (SELECT FROM legal_holds)
      AND NOT EXISTS (SELECT FROM journey_runs WHERE correlation_key = e.correlation_key AND due_at IS NOT NULL)
    LIMIT ${BATCH_SIZE})) RETURNING 1`;

/** Purges one batch of ended runs and of journey events, by `retention.default`. Returns true if more may remain. */
export async function purgeJourneyData(
  store: Store,
  tenant: string,
  retention: RetentionPolicy,
  outboxConsumer: string | undefined,
): Promise<boolean> {
  if (!retention.default) return false;
  const periodMs = parseDurationMs(retention.default);
  return store.withTenantTransaction(tenant, async (tx) => {
    tx.enqueueStatement(LOCK_LEGAL_HOLDS_SHARED);
    const [runs, { length: journeyEventCount }] = await Promise.all([
      tx.query<{ id: string }>(DELETE_RUNS, periodMs, outboxConsumer),
      tx.query(DELETE_EVENTS, periodMs),
    ]);
    const runIds = runs.map(({ id }) => id);
    tx.enqueueStatement('DELETE FROM outbox WHERE notification_id = ANY($1)', runIds);
    tx.enqueueStatement('DELETE FROM webhook_deliveries WHERE notification_id = ANY($1)', runIds);
    if (runIds.length + journeyEventCount > 0)
      insertAuditEntry(tx, { ...PURGE_AUDIT_ENTRY, target: { runCount: runIds.length, journeyEventCount, retention } });
    return runIds.length === BATCH_SIZE || journeyEventCount === BATCH_SIZE;
  });
}
