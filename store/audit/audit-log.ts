import { randomUUID } from 'node:crypto';
import { createNameUuid } from '../../domain/notification/ids.ts';
import type { Database, Transaction, TransactionCallback } from '../database/database.ts';
import type { PrismaCallback, PrismaTransaction } from '../database/prisma.ts';
import { toByteaLiteral } from '../database/sql-literals.ts';
import type { KeylessStore, Store } from '../store.ts';

export interface AuditedNotification {
  notificationId: string;
  notificationNo: string;
  partyHash: Buffer | undefined;
}

export interface AuditDetails {
  target: Record<string, string>;
  changedFields?: string[];
  /** Each gets its own entry. */
  notifications: AuditedNotification[];
}

export interface NewAuditEntry extends Partial<AuditedNotification> {
  actor: string;
  actorName?: string;
  kind: 'change' | 'reveal';
  action: string;
  /** Ids, names and settings. Must not contain a party id. */
  target?: Record<string, unknown>;
  /** The names of the request's fields, without their values. */
  fields?: string[];
}

export const PURGE_AUDIT_ENTRY = { actor: 'tidings', kind: 'change', action: 'purge' } as const;

export function hashPartyId({ cipher }: Store, tenant: string, partyId: string): Buffer<ArrayBuffer> {
  return cipher.hash(tenant, `party ${partyId}`);
}

/** The fields of a target that can identify its resource, in order of precedence. */
const TARGET_ID_FIELDS = [
  'notificationId',
  'deadLetterId',
  'batchId',
  'attachmentId',
  'suppressionId',
  'keyId',
  'code',
  'slug',
  'name',
];

// $2 = false inserts only if the transaction has written, which is when it has a transaction id.
const INSERT_ENTRIES = `
  INSERT INTO audit (
    id, actor, actor_name, kind, action, target, target_id, fields, changed_fields, party_hash, notification_id,
    notification_no)
  SELECT * FROM json_to_recordset($1::text::json) AS (
    id uuid, actor text, "actorName" text, kind text, action text, target jsonb, "targetId" text, fields text[],
    "changedFields" jsonb, "partyHash" bytea, "notificationId" uuid, "notificationNo" text)
  WHERE $2 OR pg_current_xact_id_if_assigned() IS NOT NULL
  ON CONFLICT ON CONSTRAINT audit_pkey DO NOTHING`;

const SWITCH_TENANT = "SELECT set_config('role', 'tidings_app', true), set_config('tidings.tenant', $1, true)";

/** Ids derive from `operationId`, so that an operation with several transactions inserts each entry once. */
function serializeEntries(operationId: string, entry: NewAuditEntry, details?: AuditDetails): string {
  const target = { ...entry.target, ...details?.target };
  const targetId = TARGET_ID_FIELDS.map((name) => target[name]).find((value) => typeof value === 'string');
  const subjects = details?.notifications.length ? details.notifications : [entry];
  return JSON.stringify(
    subjects.map(({ notificationId, notificationNo, partyHash }) => ({
      ...entry,
      id: createNameUuid(`audit:${operationId} ${notificationId}`),
      target,
      targetId: targetId ?? notificationId,
      fields: entry.fields ?? [],
      changedFields: details?.changedFields,
      partyHash: partyHash && toByteaLiteral(partyHash),
      notificationId,
      notificationNo,
    })),
  );
}

export function insertAuditEntry(tx: Transaction, entry: NewAuditEntry): void {
  tx.enqueueStatement(INSERT_ENTRIES, serializeEntries(randomUUID(), entry), true);
}

export async function insertAuditEntryWithPrisma(prisma: PrismaTransaction, entry: NewAuditEntry): Promise<void> {
  await prisma.$executeRawUnsafe(INSERT_ENTRIES, serializeEntries(randomUUID(), entry), true);
}

/**
 * Runs `callback` and records `entry`. The entry commits with the callback's first writing transaction, so a crash
 * cannot leave a change unaudited. If no transaction writes, the entry is inserted before the result is returned.
 *
 * `store.updateNotification` and `accept` share transactions between callers, so an audited change must not use them.
 */
export async function runAudited<TStore extends KeylessStore, Result>(
  store: TStore,
  tenant: string,
  entry: NewAuditEntry,
  callback: (store: TStore) => Result | Promise<Result>,
): Promise<Result> {
  const operationId = randomUUID();
  const auditDetails: AuditDetails = { target: {}, notifications: [] };

  /** The last statements of a transaction of `slug`, or of the root role. A change to another tenant is in both logs. */
  function buildStatements(slug: string | undefined): [sql: string, ...values: unknown[]][] {
    const insert: [string, string, boolean] = [
      INSERT_ENTRIES,
      serializeEntries(operationId, entry, auditDetails),
      false,
    ];
    if (slug === tenant || store.schemaOptions.tenancy === 'single') return [insert];
    return [...(slug === undefined ? [] : [insert]), [SWITCH_TENANT, tenant], insert];
  }
  const auditTransaction =
    <Value>(slug: string | undefined, inner: TransactionCallback<Value>): TransactionCallback<Value> =>
    async (tx) => {
      const value = await inner(tx);
      for (const statement of buildStatements(slug)) tx.enqueueStatement(...statement);
      return value;
    };
  const auditPrisma =
    <Value>(slug: string | undefined, inner: PrismaCallback<Value>): PrismaCallback<Value> =>
    async (prisma) => {
      const value = await inner(prisma);
      for (const statement of buildStatements(slug)) await prisma.$executeRawUnsafe(...statement);
      return value;
    };
  const audited: Omit<Database, 'schemaOptions' | 'queryAsRoot' | 'close'> = {
    withTenantTransaction: (slug, inner) => store.withTenantTransaction(slug, auditTransaction(slug, inner)),
    withTenantPrisma: (slug, inner) => store.withTenantPrisma(slug, auditPrisma(slug, inner)),
    queryAsTenant: (slug, sql, ...values) => audited.withTenantTransaction(slug, (tx) => tx.query(sql, ...values)),
    withRootTransaction: (inner) => store.withRootTransaction(auditTransaction(undefined, inner)),
    withRootPrisma: (inner) => store.withRootPrisma(auditPrisma(undefined, inner)),
  };
  const result = await callback(entry.kind === 'change' ? { ...store, ...audited, auditDetails } : store);
  await store.queryAsTenant(tenant, INSERT_ENTRIES, serializeEntries(operationId, entry, auditDetails), true);
  return result;
}
