import type { Transaction } from '../database/database.ts';
import type { PrismaTransaction } from '../database/prisma.ts';
import type { Store } from '../store.ts';

export type JobKind =
  | 'check-group'
  | 'close-digest'
  | 'end-digest-members'
  | 'advance-batch'
  | 'drop-upload'
  | 'start-webhook'
  | 'index-recipients';

/** The unit of fairness among jobs. */
export interface JobPartition {
  tenant: string;
  kind: JobKind;
}

export interface Job extends JobPartition {
  subject: string;
  /** The value set by the claim, which identifies that claim. */
  dueAt: Date;
}

const UPSERT_JOB = `
  INSERT INTO jobs (kind, subject, due_at) VALUES ($1, $2, date_trunc('milliseconds', now()) + $3 * interval '1 ms')
  ON CONFLICT ON CONSTRAINT jobs_pkey DO UPDATE SET due_at = excluded.due_at`;

export function scheduleJob(tx: Transaction, kind: JobKind, subject: string, delayMs = 0): void {
  tx.enqueueStatement(UPSERT_JOB, kind, subject, delayMs);
}

export async function scheduleJobWithPrisma(prisma: PrismaTransaction, kind: JobKind, subject: string): Promise<void> {
  await prisma.$executeRawUnsafe(UPSERT_JOB, kind, subject, 0);
}

export function deleteJobs(tx: Transaction, kind: JobKind, subjects: readonly string[]): void {
  tx.enqueueStatement('DELETE FROM jobs WHERE kind = $1 AND subject = ANY($2)', kind, subjects);
}

const CLAIM_JOB = `
  UPDATE jobs SET due_at = now() + interval '15 s'
  WHERE ctid = ANY(ARRAY(
    SELECT ctid FROM jobs WHERE kind = $1 AND due_at <= now() AND subject <> ALL($2)
    ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED))
  RETURNING subject, due_at AS "dueAt"`;

/** Postpones the partition's earliest due job, so that it becomes due again if this process stops. */
export async function claimJob(
  store: Store,
  { tenant, kind }: JobPartition,
  excludedSubjects: readonly string[],
): Promise<Job | undefined> {
  const [row] = await store.queryAsTenant<Pick<Job, 'subject' | 'dueAt'>>(tenant, CLAIM_JOB, kind, excludedSubjects);
  return row && { tenant, kind, ...row };
}

// A job that was rescheduled while it ran has a different `due_at`, and is left unchanged.
const MATCHES_CLAIM_SQL = 'kind = $1 AND subject = $2 AND due_at = $3';

/** Deletes a claimed job, or reschedules it if `retryDelayMs` is set. */
export async function releaseJob(
  store: Store,
  { tenant, kind, subject, dueAt }: Job,
  retryDelayMs: number | undefined,
): Promise<void> {
  if (retryDelayMs === undefined) {
    await store.queryAsTenant(tenant, `DELETE FROM jobs WHERE ${MATCHES_CLAIM_SQL}`, kind, subject, dueAt);
    return;
  }
  const sql = `UPDATE jobs SET due_at = date_trunc('milliseconds', now()) + $4 * interval '1 ms' WHERE ${MATCHES_CLAIM_SQL}`;
  await store.queryAsTenant(tenant, sql, kind, subject, dueAt, retryDelayMs);
}
