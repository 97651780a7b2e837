import type { Transaction } from '../database/database.ts';

/** The time at which a statement runs. After `lockCorrelationKeys`, it orders a run's start and an event. */
export const STATEMENT_TIME_SQL = "(SELECT date_trunc('milliseconds', clock_timestamp()))";

// A fixed number of locks bounds the lock table's use by a large batch.
const LOCK_KEYS = `
  SELECT pg_advisory_xact_lock(hashtext('tidings.correlation-key'), bucket)
  FROM (SELECT DISTINCT hashtext($1 || key) & 255 AS bucket FROM unnest($2::text[]) key ORDER BY 1) buckets`;

/** Without this lock, a run and an event that commit concurrently could each miss the other. */
export function lockCorrelationKeys(tx: Transaction, tenant: string, keys: readonly string[]): void {
  tx.enqueueStatement(LOCK_KEYS, tenant, keys);
}
