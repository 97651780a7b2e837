import { z } from 'zod';
import type { Channel } from '../../domain/channels/channels.ts';
import type { NewSuppression } from '../../domain/notification/unit-of-work.ts';
import type { Page, PageRequest } from '../../domain/notification/views.ts';
import type { ConsentChange } from '../../domain/providers/gateway.ts';
import type { Suppression as Row } from '../../prisma/generated/client.ts';
import { recordAuditTarget } from '../audit/audit-details.ts';
import { suppressedAddressCodec, suppressionReasonsCodec } from '../codecs/recipients.ts';
import type { FieldCipher } from '../crypto/field-cipher.ts';
import type { Transaction } from '../database/database.ts';
import { buildPage, dateStringSchema, decodeCursor } from '../database/pagination.ts';
import { readDatabaseTime } from '../database/prisma.ts';
import type { Store } from '../store.ts';

export interface SuppressionInput {
  /** Normalized. */
  address: string;
  /** Default: every channel. */
  channel?: Channel;
  source: NewSuppression['source'] | 'manual' | 'import';
  reason: string;
}

export interface Suppression {
  id: string;
  /** Empty after the recipient is erased. */
  address: string;
  /** `*` matches every channel. */
  channel: Channel | '*';
  source: string;
  reason: string;
  createdAt: Date;
  liftedAt: Date | null;
  liftReason: string | null;
}

/**
 * An address has one active suppression for each channel and cause. An operator's reason is part of the cause, so that
 * lifting one suppression leaves another in effect. A gateway's reason is not, because its text varies.
 */
function hashCause(cipher: FieldCipher, tenant: string, { address, source, reason }: SuppressionInput) {
  const isFromOperator = source === 'manual' || source === 'import';
  return cipher.hash(tenant, JSON.stringify([address, source, isFromOperator ? reason : '']));
}

const INSERT_COLUMNS = 'address_hash, address, channel, source, cause_hash, reasons';

function toColumnValues(cipher: FieldCipher, tenant: string, input: SuppressionInput): unknown[] {
  const { address, channel = '*', source, reason } = input;
  return [
    cipher.hash(tenant, address),
    cipher.encrypt(tenant, suppressedAddressCodec, address),
    channel,
    source,
    hashCause(cipher, tenant, input),
    cipher.encrypt(tenant, suppressionReasonsCodec, { reason }),
  ];
}

const INSERT_SUPPRESSIONS = `
  INSERT INTO suppressions (${INSERT_COLUMNS})
  SELECT * FROM unnest($1::bytea[], $2::bytea[], $3::text[], $4::text[], $5::bytea[], $6::bytea[])
  ON CONFLICT DO NOTHING RETURNING id`;

function toColumnArrays(cipher: FieldCipher, tenant: string, inputs: readonly SuppressionInput[]): unknown[][] {
  const rows = inputs.map((input) => toColumnValues(cipher, tenant, input));
  return INSERT_COLUMNS.split(',').map((_, index) => rows.map((row) => row[index]));
}

/** Returns the number of suppressions that were not already active. */
export async function suppressAddresses(
  store: Store,
  tenant: string,
  inputs: readonly SuppressionInput[],
): Promise<number> {
  return (await store.queryAsTenant(tenant, INSERT_SUPPRESSIONS, ...toColumnArrays(store.cipher, tenant, inputs)))
    .length;
}

/** Returns the new suppression, or the active one with the same cause. */
export async function suppressAddress(store: Store, tenant: string, input: SuppressionInput): Promise<Suppression> {
  const { cipher } = store;
  const where = { addressHash: cipher.hash(tenant, input.address), causeHash: hashCause(cipher, tenant, input) };
  await store.withTenantTransaction(tenant, async (tx) => {
    const [inserted] = await tx.query<{ id: string }>(INSERT_SUPPRESSIONS, ...toColumnArrays(cipher, tenant, [input]));
    if (inserted) recordAuditTarget(store, { suppressionId: inserted.id });
  });
  const row = await store.withTenantPrisma(tenant, (prisma) =>
    prisma.suppression.findFirstOrThrow({ where, orderBy: { liftedAt: { sort: 'desc', nulls: 'first' } } }),
  );
  recordAuditTarget(store, { suppressionId: row.id });
  return toSuppression(store, tenant, row);
}

// Webhooks can arrive out of order, so the change with the later gateway timestamp, `$7`, wins. Each statement reads
// the address's other rows, so changes of one address are serialized.
export const LOCK_ADDRESS = "SELECT pg_advisory_xact_lock(hashtextextended(encode($1, 'hex'), 0))";
const CHANGED_AT = 'coalesce($7::timestamptz(3), statement_timestamp()::timestamptz(3))';
const IS_OPT_OUT = "address_hash = $1 AND channel = $3 AND source = 'opt-out'";

const APPLY_OPT_OUT = `
  WITH renewed AS (
    UPDATE suppressions SET created_at = greatest(created_at, ${CHANGED_AT})
    WHERE ${IS_OPT_OUT} AND lifted_at IS NULL RETURNING 1)
  INSERT INTO suppressions (${INSERT_COLUMNS}, created_at)
  SELECT $1::bytea, $2::bytea, $3::text, $4::text, $5::bytea, $6::bytea, ${CHANGED_AT}
  WHERE NOT EXISTS (SELECT FROM renewed)
    AND NOT EXISTS (SELECT FROM suppressions WHERE ${IS_OPT_OUT} AND lifted_at > ${CHANGED_AT})`;

// An opt-in also shows that an address which the gateway rejected is valid. If it lifts no opt-out, it is stored as a
// lifted one, so that an earlier opt-out that arrives later has no effect.
const APPLY_OPT_IN = `
  WITH lifted AS (
    UPDATE suppressions SET lifted_at = ${CHANGED_AT}, lift_reason = $8
    WHERE address_hash = $1 AND channel IN ('*', $3) AND source IN ('opt-out', 'gateway')
      AND lifted_at IS NULL AND created_at <= ${CHANGED_AT}
    RETURNING source)
  INSERT INTO suppressions (${INSERT_COLUMNS}, created_at, lifted_at, lift_reason)
  SELECT $1::bytea, $2::bytea, $3::text, $4::text, $5::bytea, $6::bytea, ${CHANGED_AT}, ${CHANGED_AT}, $8::text
  WHERE $7::timestamptz IS NOT NULL AND NOT EXISTS (SELECT FROM lifted WHERE source = 'opt-out')
    AND NOT EXISTS (SELECT FROM suppressions WHERE ${IS_OPT_OUT} AND coalesce(lifted_at, created_at) >= ${CHANGED_AT})`;

const OPT_OUT_REASON = 'The recipient opted out at the gateway';
const OPT_IN_REASON = 'The recipient opted in again at the gateway';

export function applyConsentChange(
  tx: Transaction,
  cipher: FieldCipher,
  tenant: string,
  channel: Channel,
  { address, consent, at, reason = OPT_OUT_REASON }: ConsentChange & { reason?: string },
): void {
  const values = [...toColumnValues(cipher, tenant, { address, channel, source: 'opt-out', reason }), at ?? null];
  tx.enqueueStatement(LOCK_ADDRESS, cipher.hash(tenant, address));
  if (consent === 'withdrawn') tx.enqueueStatement(APPLY_OPT_OUT, ...values);
  else tx.enqueueStatement(APPLY_OPT_IN, ...values, OPT_IN_REASON);
}

export function insertSuppression(tx: Transaction, cipher: FieldCipher, tenant: string, input: NewSuppression): void {
  const { address, channel, source, reason } = input;
  if (source === 'opt-out') applyConsentChange(tx, cipher, tenant, channel, { address, consent: 'withdrawn', reason });
  else tx.enqueueStatement(INSERT_SUPPRESSIONS, ...toColumnArrays(cipher, tenant, [input]));
}

function toSuppression({ cipher }: Store, tenant: string, row: Row): Suppression {
  const { id, source, createdAt, liftedAt } = row;
  const reasons = row.reasons && cipher.decrypt(tenant, suppressionReasonsCodec, row.reasons);
  return {
    id,
    address: cipher.decrypt(tenant, suppressedAddressCodec, row.address),
    channel: row.channel as Suppression['channel'],
    source,
    reason: reasons?.reason ?? row.reason,
    createdAt,
    liftedAt,
    liftReason: reasons?.liftReason ?? row.liftReason,
  };
}

const SELECT_SUPPRESSED_HASHES = `
  SELECT address_hash AS hash FROM suppressions WHERE address_hash = ANY($1) AND channel IN ('*', $2) AND lifted_at IS NULL`;

/** Returns those of `addresses` that are suppressed on `channel`. */
export async function findSuppressedAddresses(
  store: Store,
  tenant: string,
  addresses: readonly string[],
  channel: Channel,
): Promise<string[]> {
  if (addresses.length === 0) return [];
  const hashes = addresses.map((address) => store.cipher.hash(tenant, address));
  const rows = await store.queryAsTenant<{ hash: Buffer }>(tenant, SELECT_SUPPRESSED_HASHES, hashes, channel);
  return addresses.filter((_, index) => rows.some(({ hash }) => hashes[index]?.equals(hash)));
}

export async function isAddressSuppressed(
  store: Store,
  tenant: string,
  address: string,
  channel: Channel,
): Promise<boolean> {
  return (await findSuppressedAddresses(store, tenant, [address], channel)).length > 0;
}

/** Newest first. */
export async function listSuppressions(
  store: Store,
  tenant: string,
  { limit, cursor, address, lifted }: PageRequest & { address?: string; lifted?: boolean },
): Promise<Page<Suppression>> {
  const last = decodeCursor(cursor, z.tuple([dateStringSchema, z.guid()]));
  const rows = await store.withTenantPrisma(tenant, (prisma) =>
    prisma.suppression.findMany({
      where: {
        liftedAt: lifted ? { not: null } : null,
        addressHash: address === undefined ? undefined : store.cipher.hash(tenant, address),
        ...(last && { createdAt: { lte: last[0] }, OR: [{ createdAt: { lt: last[0] } }, { id: { lt: last[1] } }] }),
      },
      orderBy: [{ createdAt: 'desc' }, { id: 'desc' }],
      take: limit + 1,
    }),
  );
  return buildPage(
    rows,
    limit,
    (row) => toSuppression(store, tenant, row),
    (row) => [row.createdAt, row.id],
  );
}

/** Returns undefined if no active suppression has this `id`. */
export function liftSuppression(
  store: Store,
  tenant: string,
  id: string,
  liftReason: string,
): Promise<Suppression | undefined> {
  return store.withTenantPrisma(tenant, async (prisma) => {
    // This update locks the row, so a concurrent erasure cannot be overwritten with the erased reason.
    const [row] = await prisma.suppression.updateManyAndReturn({
      where: { id, liftedAt: null },
      data: { liftedAt: await readDatabaseTime(prisma) },
    });
    if (!row) return undefined;
    const suppression = toSuppression(store, tenant, row);
    const reasons = store.cipher.encrypt(tenant, suppressionReasonsCodec, { reason: suppression.reason, liftReason });
    await prisma.suppression.updateMany({ where: { id }, data: { reasons } });
    return { ...suppression, liftReason };
  });
}
