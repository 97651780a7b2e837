// The only module that queries across tenants, and the only one that names the tenant column.

import { type EventEnvelope, type StoredEvent, toEventEnvelope } from '../domain/events/output-events.ts';
import type { EndpointRef } from '../domain/events/webhooks.ts';
import type { NotificationRef, Priority } from '../domain/notification/notification.ts';
import type { QueuePartition } from '../domain/notification/queue-partition.ts';
import { type Caller, DEFAULT_TENANT } from '../domain/tenants/tenant.ts';
import type { Database } from './database/database.ts';
import type { RunPartition } from './journeys/run-claims.ts';
import type { JobPartition } from './queue/jobs.ts';
import { UNBLOCKED_LANE_SQL } from './queue/partition-sql.ts';

/** Returns the expression for a row's tenant. Single-owner tables have no tenant column. */
function buildTenantColumnSql({ schemaOptions }: Database, tablePrefix = ''): string {
  return schemaOptions.tenancy === 'multi' ? `${tablePrefix}tenant_id` : `'${DEFAULT_TENANT}'::text`;
}

/** Returns the tenant column and a comma, to start a key's column list; empty in single-owner mode. */
function buildKeyPrefixSql({ schemaOptions }: Database, tablePrefix = ''): string {
  return schemaOptions.tenancy === 'multi' ? `${tablePrefix}tenant_id, ` : '';
}

export async function findKeyOwner(store: Database, keyHash: Buffer): Promise<Caller | undefined> {
  const [caller] = await store.queryAsRoot<Caller>(
    `SELECT ${buildTenantColumnSql(store)} AS tenant, scopes, 'key:' || id AS actor, name AS "actorName",
       revoked_at AS "expiresAt"
     FROM api_keys WHERE key_hash = $1 AND coalesce(revoked_at > now(), true)`,
    keyHash,
  );
  return caller;
}

export async function findProviderOwner(store: Database, providerId: string): Promise<string | undefined> {
  const [row] = await store.queryAsRoot<{ tenant: string }>(
    `SELECT ${buildTenantColumnSql(store)} AS tenant FROM providers WHERE id = $1`,
    providerId,
  );
  return row?.tenant;
}

/** Oldest first. */
export function findTopicAssignments(store: Database): Promise<{ topic: string; tenant: string }[]> {
  return store.queryAsRoot(
    `SELECT topic, ${buildTenantColumnSql(store)} AS tenant FROM topic_assignments ORDER BY assigned_at`,
  );
}

export interface TenantRow {
  slug: string;
  name: string;
  createdAt: Date;
}

export function findTenants(store: Database, afterSlug: string, limit: number): Promise<TenantRow[]> {
  return store.queryAsRoot(
    'SELECT tenant_id AS slug, name, created_at AS "createdAt" FROM tenants WHERE tenant_id > $1 ORDER BY 1 LIMIT $2',
    afterSlug,
    limit,
  );
}

export async function findTenantSlugs(store: Database): Promise<string[]> {
  if (store.schemaOptions.tenancy === 'single') return [DEFAULT_TENANT];
  return (await store.queryAsRoot<{ slug: string }>('SELECT tenant_id AS slug FROM tenants ORDER BY 1')).map(
    ({ slug }) => slug,
  );
}

/**
 * Returns a query for the tenant and `columns` of each partition that has a due row. It is a loose index scan that reads
 * one row per partition, so its cost is independent of partition size.
 */
function buildDuePartitionsSql(store: Database, table: string, columns: string[], condition = 'true'): string {
  const keyColumns = `${buildKeyPrefixSql(store)}${columns.join(', ')}`;
  const previousKey = `${buildKeyPrefixSql(store, 'p.')}${columns.map((column) => `p.${column}`).join(', ')}`;
  const buildFirstRowSql = (where: string): string =>
    `SELECT ${keyColumns}, due_at FROM ${table} WHERE ${condition} ${where} ORDER BY ${keyColumns}, due_at LIMIT 1`;
  return `
    WITH RECURSIVE partitions AS (
      (${buildFirstRowSql('')})
      UNION ALL
      SELECT next.* FROM partitions p, LATERAL (${buildFirstRowSql(`AND (${keyColumns}) > (${previousKey})`)}) next)
    SELECT ${buildTenantColumnSql(store)} AS tenant, ${columns.join(', ')} FROM partitions WHERE due_at <= now()`;
}

export function findDuePartitions(store: Database): Promise<QueuePartition[]> {
  const partitionsSql = buildDuePartitionsSql(store, 'queue', ['priority', 'lane'], 'NOT started');
  return store.queryAsRoot(`SELECT tenant, priority, lane AS "partitionKey" FROM (${partitionsSql}) due`);
}

/** Moves up to `limit` rows whose `recheck_at` has passed out of their blocked partitions, and returns the count. */
export async function unblockDueRows(store: Database, limit: number): Promise<number> {
  const rows = await store.queryAsRoot(
    `UPDATE queue SET lane = ${UNBLOCKED_LANE_SQL}, recheck_at = NULL
     WHERE ctid = ANY(ARRAY(
       SELECT ctid FROM queue WHERE recheck_at <= now() ORDER BY recheck_at LIMIT $1 FOR UPDATE SKIP LOCKED))
     RETURNING 1`,
    limit,
  );
  return rows.length;
}

/** Claims notifications whose own workflows have not ended by `due_at`, and reschedules them with exponential backoff. */
export function claimOverdueNotifications(store: Database, limit: number): Promise<NotificationRef[]> {
  return store.queryAsRoot(
    `UPDATE queue SET checks = checks + 1, due_at = now() + least(interval '10 s' * 2 ^ least(checks, 10), interval '5 min')
     WHERE ctid = ANY(ARRAY(
       SELECT ctid FROM queue WHERE started AND group_id IS NULL AND due_at <= now() ORDER BY due_at LIMIT $1 FOR UPDATE SKIP LOCKED))
     RETURNING ${buildTenantColumnSql(store)} AS tenant, notification_id AS id`,
    limit,
  );
}

export function findDueJobPartitions(store: Database): Promise<JobPartition[]> {
  return store.queryAsRoot(buildDuePartitionsSql(store, 'jobs', ['kind']));
}

export function findDueEndpoints(store: Database): Promise<EndpointRef[]> {
  return store.queryAsRoot(buildDuePartitionsSql(store, 'webhook_deliveries', ['endpoint'], 'due_at IS NOT NULL'));
}

export function findDueRunPartitions(store: Database): Promise<RunPartition[]> {
  const partitionsSql = buildDuePartitionsSql(store, 'journey_runs', ['journey_code'], 'due_at IS NOT NULL');
  return store.queryAsRoot(`SELECT tenant, journey_code AS "journeyCode" FROM (${partitionsSql}) due`);
}

/** Counts the runs that the process `ownerId` has claimed, except those that await a response from a tenant's service. */
export async function countBusyRuns(store: Database, ownerId: string): Promise<number> {
  const [row] = await store.queryAsRoot<{ count: number }>(
    'SELECT count(*) FILTER (WHERE due_at > now() AND NOT is_fetching)::integer FROM journey_runs WHERE claimed_by = $1',
    ownerId,
  );
  return row?.count ?? 0;
}

/** Finds notifications with a stored receipt that neither the webhook handler nor the send activity applied. */
export function findUnappliedReceiptOwners(
  store: Database,
  lookbackInterval: string,
  limit: number,
): Promise<NotificationRef[]> {
  return store.queryAsRoot(
    `SELECT ${buildTenantColumnSql(store, 'r.')} AS tenant, d.notification_id AS id
     FROM receipts r, LATERAL (
       SELECT notification_id FROM deliveries
       WHERE (${buildKeyPrefixSql(store)}provider_id, message_id) = (${buildKeyPrefixSql(store, 'r.')}r.provider_id, r.message_id) LIMIT 1) d
     WHERE NOT applied AND received_at BETWEEN now() - $1::interval AND now() - interval '2 s'
     LIMIT $2`,
    lookbackInterval,
    limit,
  );
}

const ASSIGN_EVENT_POSITIONS = `
  WITH next AS MATERIALIZED (
    SELECT row_id, nextval('event_positions') AS position
    FROM (SELECT ctid AS row_id FROM outbox WHERE position IS NULL ORDER BY written LIMIT $1) unnumbered)
  UPDATE outbox SET position = next.position FROM next
  WHERE ctid = row_id AND ctid = ANY(ARRAY(SELECT row_id FROM next)) RETURNING 1`;

/**
 * Assigns positions to up to `limit` events, and returns the count. The advisory lock serializes callers, so positions
 * become visible in ascending order.
 */
export async function assignEventPositions(store: Database, limit: number): Promise<number> {
  const { assignedRows } = await store.withRootTransaction((tx) => {
    tx.enqueueStatement("SELECT pg_advisory_xact_lock(hashtext('tidings.number-events'))");
    return { assignedRows: tx.query(ASSIGN_EVENT_POSITIONS, limit) };
  });
  return (await assignedRows).length;
}

const EVENT_COLUMNS_SQL = `
  position, event_id AS "eventId", type, notification_id AS "notificationId", sequence_no AS "sequenceNo",
  occurred_at AS "occurredAt", payload`;

/**
 * Passes up to `limit` events after the cursor of `consumerName` to `publish`, then advances the cursor. The cursor's
 * row lock allows one publisher at a time, which preserves order. Returns the event count.
 */
export function consumeOutbox(
  store: Database,
  consumerName: string,
  limit: number,
  publish: (envelopes: EventEnvelope[]) => Promise<void>,
): Promise<number> {
  return store.withRootTransaction(async (tx) => {
    tx.enqueueStatement(
      'INSERT INTO relay_cursors SELECT $1, 0 WHERE NOT EXISTS (SELECT FROM relay_cursors WHERE name = $1) ON CONFLICT DO NOTHING',
      consumerName,
    );
    const [cursor] = await tx.query<{ position: string }>(
      'SELECT position FROM relay_cursors WHERE name = $1 FOR UPDATE SKIP LOCKED',
      consumerName,
    );
    if (!cursor) return 0;
    const rows = await tx.query<StoredEvent & { tenant: string; position: string }>(
      `SELECT ${buildTenantColumnSql(store)} AS tenant, ${EVENT_COLUMNS_SQL} FROM outbox WHERE position > $1 ORDER BY position LIMIT $2`,
      cursor.position,
      limit,
    );
    if (rows.length === 0) return 0;
    await publish(rows.map((row) => toEventEnvelope(row.tenant, row)));
    tx.enqueueStatement('UPDATE relay_cursors SET position = $2 WHERE name = $1', consumerName, rows.at(-1)?.position);
    return rows.length;
  });
}

/** Includes rows of paused batches, because queue rows do not record the batch state. */
export function measureBacklog(store: Database): Promise<{ priority: Priority; count: number; ageSeconds: number }[]> {
  return store.queryAsRoot(`
    SELECT priority, count(*)::integer, extract(epoch FROM now() - min(due_at))::float8 AS "ageSeconds"
    FROM queue WHERE NOT started AND due_at <= now() GROUP BY priority`);
}

/** Returns the lag in seconds. Without `consumerName`, it measures only the assignment of positions. */
export async function measureOutboxLag(store: Database, consumerName: string | undefined): Promise<number> {
  const [row] = await store.queryAsRoot<{ lag: number | null }>(
    `SELECT extract(epoch FROM now() - least(
       (SELECT occurred_at FROM outbox WHERE position IS NULL ORDER BY written LIMIT 1),
       (SELECT occurred_at FROM outbox WHERE $1::text IS NOT NULL
         AND position > coalesce((SELECT position FROM relay_cursors WHERE name = $1), 0) ORDER BY position LIMIT 1)
     ))::float8 AS lag`,
    consumerName,
  );
  return Math.max(0, row?.lag ?? 0);
}
