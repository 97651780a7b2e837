import type { Priority } from '../../domain/notification/notification.ts';
import { metrics } from '../../telemetry/metrics.ts';
import { insertUploadPartAttachments, MOVE_PART_REFERENCES_SQL } from '../attachments/references.ts';
import { uploadPartCodec } from '../codecs/notifications.ts';
import type { FieldCipher } from '../crypto/field-cipher.ts';
import {
  insertNotifications,
  notifyLocalDispatcher,
  notifyRemoteDispatchers,
} from '../notifications/insert-notifications.ts';
import { buildInsertSql } from '../notifications/insert-sql.ts';
import type { NewNotification } from '../notifications/new-notification.ts';
import { serializeNotifications } from '../notifications/serialize-notifications.ts';
import { deleteJobs, scheduleJob } from '../queue/jobs.ts';
import { formatQueueNotice } from '../queue/queue.ts';
import type { Store } from '../store.ts';

/** Exceeds the maximum duration of an upload. */
const UPLOAD_CLEANUP_DELAY_MS = 60 * 60_000;

export interface UploadRef {
  tenant: string;
  uploadId: string;
}

/** Truncated to 64 bits. A collision only unpacks a part early. */
function truncateHash(hash: Buffer): bigint {
  return hash.readBigInt64BE();
}

/** For one part of one tenant, which hashes each address both for its delivery and for `identifier_hashes`. */
function createMemoizedHash(cipher: FieldCipher): FieldCipher['hash'] {
  const hashes = new Map<string, Buffer<ArrayBuffer>>();
  return (tenant, text) => hashes.getOrInsertComputed(text, () => cipher.hash(tenant, text));
}

/** The identifiers by which erasure matches a notification. One that names a party is matched by nothing else. */
function listIdentifiers({ storedRequest: { request }, deliveries }: NewNotification): string[] {
  if (request.partyId) return [request.partyId];
  const addresses = deliveries.map(({ message, address }) => message?.to?.address ?? address);
  return [request.accountId, ...addresses].filter((identifier) => identifier !== undefined);
}

const INSERT_PART = `
  INSERT INTO upload_parts (upload_id, part, first_row, identifier_hashes, shared_values, notification_rows, delivery_rows)
  VALUES ($1, $2, $3, $4, $5, $6, $7)`;

/** `notifications` must be batch rows, whose ids no other request can have. */
export async function storeUploadPart(
  store: Store,
  { tenant, uploadId }: UploadRef,
  part: number,
  notifications: NewNotification[],
): Promise<void> {
  const hash = createMemoizedHash(store.cipher);
  const serialized = await serializeNotifications({ ...store.cipher, hash }, tenant, notifications);
  const cancellationKeys = notifications.flatMap(({ storedRequest }) => storedRequest.request.cancellationKey ?? []);
  const identifierHashes = Array.from(
    new Set([...notifications.flatMap(listIdentifiers), ...cancellationKeys]),
    (identifier) => truncateHash(hash(tenant, identifier)),
  );
  await store.withTenantTransaction(tenant, async (tx) => {
    const firstRow = notifications[0]?.batch?.row;
    tx.enqueueStatement(INSERT_PART, uploadId, part, firstRow, `{${identifierHashes}}`, ...serialized);
    // Cleans up if this process crashes before it commits or deletes the upload.
    if (part === 0) scheduleJob(tx, 'drop-upload', uploadId, UPLOAD_CLEANUP_DELAY_MS);
    await insertUploadPartAttachments(tx, store, { tenant, uploadId, part }, notifications);
  });
}

/** Keeps the parts of an upload that became a batch, because a commit can succeed although its response is lost. */
export async function deleteUpload(store: Store, { tenant, uploadId }: UploadRef): Promise<void> {
  await store.withTenantTransaction(tenant, (tx) => {
    tx.enqueueStatement(
      'DELETE FROM upload_parts WHERE upload_id = $1 AND NOT EXISTS (SELECT FROM batches WHERE upload_id = $1)',
      uploadId,
    );
    deleteJobs(tx, 'drop-upload', [uploadId]);
  });
}

const SELECT_PART = `
  SELECT part, notifications FROM upload_parts WHERE upload_id = $1 AND part = coalesce($2, part) ORDER BY part LIMIT 1`;

const DELETE_PART = 'DELETE FROM upload_parts WHERE upload_id = $1 AND part = $2';

// Of two concurrent runs, only one deletes the part, and the other inserts nothing.
const UNPACK_PART = `
  ${buildInsertSql({ sourceSql: `${DELETE_PART} RETURNING shared_values, notification_rows, delivery_rows`, recordsKeys: false })},
  ${MOVE_PART_REFERENCES_SQL}
  SELECT priority, lane AS "partitionKey", count(*)::integer AS "rowCount" FROM input GROUP BY 1, 2`;

interface UnpackedPartition {
  priority: Priority;
  partitionKey: string;
  rowCount: number;
}

async function unpackPart(store: Store, { tenant, uploadId }: UploadRef, part: number): Promise<void> {
  const { partitions, notices } = await store.withTenantTransaction(tenant, async (tx) => {
    const partitions = await tx.query<UnpackedPartition>(UNPACK_PART, uploadId, part);
    const notices = partitions.map((partition) => formatQueueNotice({ tenant, ...partition }));
    notifyRemoteDispatchers(store, tx, notices);
    return { partitions, notices };
  });
  notifyLocalDispatcher(store, notices);
  for (const { priority, rowCount } of partitions) metrics.accepted.inc({ priority }, rowCount);
}

/** Release 0.1.0 stored each part as one encrypted value. */
async function unpackLegacyPart(store: Store, { tenant, uploadId }: UploadRef, part: number, ciphertext: Buffer) {
  const notifications = store.cipher.decrypt(tenant, uploadPartCodec, ciphertext);
  await insertNotifications(store, tenant, notifications, (tx) => tx.enqueueStatement(DELETE_PART, uploadId, part));
}

/**
 * Inserts the notifications of `part`, by default the next one, and deletes the part. Returns false if there is no such
 * part.
 */
export async function unpackNextPart(store: Store, ref: UploadRef, part?: number): Promise<boolean> {
  const [row] = await store.queryAsTenant<{ part: number; notifications: Buffer | null }>(
    ref.tenant,
    SELECT_PART,
    ref.uploadId,
    part,
  );
  if (!row) return false;
  await (row.notifications
    ? unpackLegacyPart(store, ref, row.part, row.notifications)
    : unpackPart(store, ref, row.part));
  return true;
}

const SELECT_UNPACKING_UPLOADS = `
  SELECT upload_id AS "uploadId" FROM batches WHERE id = ANY(ARRAY(SELECT subject FROM jobs WHERE kind = 'advance-batch'))`;

/** Unpacks every part of the tenant's committed uploads. */
export async function unpackAllParts(store: Store, tenant: string): Promise<void> {
  for (const { uploadId } of await store.queryAsTenant<{ uploadId: string }>(tenant, SELECT_UNPACKING_UPLOADS))
    while (await unpackNextPart(store, { tenant, uploadId }));
}

const SELECT_MATCHING_PARTS = `
  SELECT upload_id AS "uploadId", part FROM upload_parts
  WHERE upload_id = ANY(ARRAY(${SELECT_UNPACKING_UPLOADS}))
    AND (first_row IS NULL OR identifier_hashes && $1::bigint[])
  ORDER BY upload_id, part`;

/** Unpacks, ahead of their turn, the parts of committed uploads that contain one of these ids, addresses or keys. */
export async function unpackMatchingParts(store: Store, tenant: string, identifiers: readonly string[]): Promise<void> {
  const hashes = identifiers.map((identifier) => truncateHash(store.cipher.hash(tenant, identifier)));
  const parts = await store.queryAsTenant<{ uploadId: string; part: number }>(tenant, SELECT_MATCHING_PARTS, hashes);
  for (const { uploadId, part } of parts) await unpackNextPart(store, { tenant, uploadId }, part);
}
