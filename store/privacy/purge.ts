import type { RetentionPolicy } from '../../domain/tenants/tenant.ts';
import { parseDurationMs } from '../../lib/durations.ts';
import { releaseAttachments } from '../attachments/references.ts';
import { insertAuditEntry, PURGE_AUDIT_ENTRY } from '../audit/audit-log.ts';
import type { Transaction } from '../database/database.ts';
import { deleteInboxMessages } from '../recipients/inbox.ts';
import type { Store } from '../store.ts';
import { IS_UNDER_LEGAL_HOLD_SQL, LOCK_LEGAL_HOLDS_SHARED } from './legal-holds.ts';

const BATCH_SIZE = 500;

/** The creation time and number of the last notification that the purge scanned. */
export type PurgeCursor = [createdAt: string, number: string];

export const INITIAL_PURGE_CURSOR: PurgeCursor = ['-infinity', '0'];

export function deleteReceipts(tx: Transaction, notificationIds: readonly string[]): void {
  tx.enqueueStatement(
    `DELETE FROM receipts r USING deliveries d
     WHERE d.notification_id = ANY($1) AND r.provider_id = d.provider_id AND r.message_id = d.message_id`,
    notificationIds,
  );
}

// A notification is retained while it has a running journey, an unpublished event, a pending webhook delivery, or digest
// members that have not received its result. `OFFSET 0` makes each subquery an index lookup: without it, the planner
// hashes the subquery's whole table for every batch.
const SELECT_PURGE_CANDIDATES = `
  SELECT id, created_at::text AS "createdAt", number,
    ended_at < now() - coalesce(($3::jsonb ->> category)::float8, $4) * interval '1 ms'
    AND NOT ${IS_UNDER_LEGAL_HOLD_SQL}
    AND NOT EXISTS (SELECT FROM outbox WHERE notification_id = n.id
      AND (position IS NULL OR $6::text IS NOT NULL
        AND position > coalesce((SELECT position FROM relay_cursors WHERE name = $6), 0)) OFFSET 0)
    AND NOT EXISTS (SELECT FROM journey_notifications sent
      WHERE notification_id = n.id AND (SELECT ended_at IS NULL FROM journey_runs WHERE id = sent.run_id) OFFSET 0)
    AND NOT EXISTS (SELECT FROM webhook_deliveries WHERE notification_id = n.id AND status = 'PENDING' OFFSET 0)
    AND NOT EXISTS (SELECT FROM jobs WHERE kind = 'end-digest-members' AND subject = n.id OFFSET 0) AS due
  FROM notifications n
  WHERE (created_at, number) > ($1, $2) AND created_at < (SELECT now() - $5 * interval '1 ms')
  ORDER BY created_at, number LIMIT ${BATCH_SIZE}`;

// The notifications are deleted first, which waits for their row locks: no other transaction then adds dependent rows.
const DELETE_STATEMENTS = [
  'DELETE FROM notifications WHERE id = ANY($1)',
  ...['deliveries', 'timeline', 'outbox', 'webhook_deliveries'].map(
    (table) => `DELETE FROM ${table} WHERE notification_id = ANY($1)`,
  ),
];

/** Purges one batch of the tenant's notifications. Returns the next cursor, or undefined after the last batch. */
export function purgeNotifications(
  store: Store,
  tenant: string,
  retention: RetentionPolicy,
  outboxConsumer: string | undefined,
  cursor: PurgeCursor,
): Promise<PurgeCursor | undefined> {
  const retentionMsByCategory = Object.fromEntries(
    Object.entries(retention.categories).map(([name, period]) => [name, parseDurationMs(period)]),
  );
  const defaultMs = retention.default ? parseDurationMs(retention.default) : undefined;
  const minRetentionMs = Math.min(...Object.values(retentionMsByCategory), defaultMs ?? Number.POSITIVE_INFINITY);
  if (!Number.isFinite(minRetentionMs)) return Promise.resolve(undefined);

  return store.withTenantTransaction(tenant, async (tx): Promise<PurgeCursor | undefined> => {
    tx.enqueueStatement(LOCK_LEGAL_HOLDS_SHARED);
    const rows = await tx.query<{ id: string; createdAt: string; number: string; due: boolean | null }>(
      SELECT_PURGE_CANDIDATES,
      ...cursor,
      retentionMsByCategory,
      defaultMs,
      minRetentionMs,
      outboxConsumer,
    );
    const ids = rows.filter(({ due }) => due).map(({ id }) => id);
    deleteReceipts(tx, ids);
    deleteInboxMessages(tx, ids);
    for (const statement of DELETE_STATEMENTS) tx.enqueueStatement(statement, ids);
    await releaseAttachments(tx, ids);
    if (ids.length > 0)
      insertAuditEntry(tx, { ...PURGE_AUDIT_ENTRY, target: { notificationCount: ids.length, retention } });
    const last = rows[BATCH_SIZE - 1];
    return last && [last.createdAt, last.number];
  });
}

const CUTOFF_SQL = "now() - $1 * interval '1 ms'";

function buildBatchDeleteSql(table: string, conditionSql: string): string {
  return `DELETE FROM ${table} WHERE ctid = ANY(ARRAY(
    SELECT ctid FROM ${table} WHERE ${conditionSql} AND NOT EXISTS (SELECT FROM legal_holds)
    LIMIT ${BATCH_SIZE})) RETURNING 1`;
}

/**
 * Purges one batch of rows that belong to no notification. They use `retention.default`, and any legal hold retains all
 * of them. Returns true if more may remain.
 */
export async function purgeDeadLettersAndUnmatchedReceipts(
  store: Store,
  tenant: string,
  retention: RetentionPolicy,
): Promise<boolean> {
  if (!retention.default) return false;
  const periodMs = parseDurationMs(retention.default);
  return store.withTenantTransaction(tenant, async (tx) => {
    tx.enqueueStatement(LOCK_LEGAL_HOLDS_SHARED);
    const [{ length: deadLetterCount }, { length: receiptCount }, { length: replyCount }] = await Promise.all([
      tx.query(buildBatchDeleteSql('dead_letters', `created_at < ${CUTOFF_SQL}`), periodMs),
      tx.query(buildBatchDeleteSql('receipts', `NOT applied AND received_at < ${CUTOFF_SQL}`), periodMs),
      tx.query(buildBatchDeleteSql('replies', `notification_id IS NULL AND received_at < ${CUTOFF_SQL}`), periodMs),
    ]);
    if (deadLetterCount + receiptCount + replyCount > 0)
      insertAuditEntry(tx, { ...PURGE_AUDIT_ENTRY, target: { deadLetterCount, receiptCount, replyCount, retention } });
    return [deadLetterCount, receiptCount, replyCount].includes(BATCH_SIZE);
  });
}
