// Notifications and upload parts reference attachments. Foreign keys prevent the deletion of a referenced attachment.

import type { UploadReference } from '../../domain/attachments/attachment.ts';
import { isHtmlChannel } from '../../domain/channels/channels.ts';
import { InvalidRequestError } from '../../domain/errors.ts';
import type { NotificationRef } from '../../domain/notification/notification.ts';
import type { Transaction } from '../database/database.ts';
import type { PrismaTransaction } from '../database/prisma.ts';
import type { NewNotification } from '../notifications/new-notification.ts';
import type { TrackedUnitOfWork } from '../notifications/tracked-unit-of-work.ts';
import type { Store } from '../store.ts';
import { type AttachmentRef, insertAttachment, type PendingContent } from './attachments.ts';

/** Deleting an attachment deletes up to 20 MiB of chunks. */
const PURGE_BATCH_SIZE = 100;

const INSERT_REFERENCES = `
  INSERT INTO notification_attachments (notification_id, attachment_id) SELECT * FROM unnest($1::uuid[], $2::uuid[])
  ON CONFLICT DO NOTHING`;

const HAS_NOTIFICATION_SQL = '(SELECT true FROM notification_attachments WHERE attachment_id = a.id LIMIT 1) IS TRUE';
const HAS_UPLOAD_PART_SQL = '(SELECT true FROM upload_part_attachments WHERE attachment_id = a.id LIMIT 1) IS TRUE';
const HAS_JOURNEY_SQL = `(
  SELECT true FROM journey_revisions j WHERE attachment_ids <> '{}' AND a.id = ANY(attachment_ids)
    AND (EXISTS (SELECT FROM journeys WHERE (code, revision) = (j.code, j.revision))
      OR EXISTS (SELECT FROM journey_runs WHERE (journey_code, revision) = (j.code, j.revision) AND due_at IS NOT NULL))
  LIMIT 1) IS TRUE`;
const HAS_ROUTE_SQL = 'EXISTS (SELECT FROM routes WHERE a.id = ANY(attachment_ids))';
const IS_REFERENCED_SQL = `(${HAS_NOTIFICATION_SQL} OR ${HAS_UPLOAD_PART_SQL} OR ${HAS_JOURNEY_SQL} OR ${HAS_ROUTE_SQL})`;

// The lock waits for transactions that are adding or removing a reference, so the next statement sees their result.
const LOCK_ATTACHMENTS = 'SELECT id FROM attachments WHERE id = ANY($1) ORDER BY id FOR UPDATE';
const DELETE_UNREFERENCED = `
  DELETE FROM attachments a WHERE id = ANY($1) AND NOT ${IS_REFERENCED_SQL} RETURNING id`;
// Only a notification releases its attachments, so one with any other reference is checked again.
const UPDATE_EXPIRY = `
  UPDATE attachments a SET expires_at = CASE WHEN NOT ${HAS_NOTIFICATION_SQL} THEN now() + interval '1 hour' END
  WHERE id = ANY($1) AND (expires_at IS NOT NULL OR NOT ${HAS_NOTIFICATION_SQL})`;

/** CTEs for the statement that unpacks part `$2` of upload `$1`. */
export const MOVE_PART_REFERENCES_SQL = `
  part_references AS (
    DELETE FROM upload_part_attachments WHERE upload_id = $1 AND part = $2 RETURNING notification_id, attachment_id
  ), moved_references AS (
    INSERT INTO notification_attachments (notification_id, attachment_id) SELECT * FROM part_references
  )`;

/** Returns parallel arrays. An attachment that is not yet fetched has no reference. */
function listReferences(
  notifications: readonly NewNotification[],
): [notificationIds: string[], attachmentIds: string[]] {
  const references = notifications.flatMap(({ id, storedRequest }) =>
    (storedRequest.request.attachments ?? []).flatMap(({ attachmentId }) => (attachmentId ? { id, attachmentId } : [])),
  );
  return [references.map(({ id }) => id), references.map(({ attachmentId }) => attachmentId)];
}

/** Inserts in id order, so that concurrent transactions with the same content cannot deadlock. */
async function insertInlineContents(
  tx: Transaction,
  store: Store,
  tenant: string,
  notifications: readonly NewNotification[],
): Promise<void> {
  const contents = new Map(notifications.flatMap(({ inlineContents }) => [...(inlineContents ?? [])]));
  for (const [attachmentId, content] of [...contents].sort(([left], [right]) => left.localeCompare(right)))
    await insertAttachment(tx, store, { tenant, attachmentId }, content, 0);
}

/** Stores the inline attachments and the references of the notifications that were inserted, so a replay stores nothing. */
export async function insertNotificationAttachments(
  tx: Transaction,
  store: Store,
  tenant: string,
  notifications: readonly NewNotification[],
  insertedRows: Promise<{ id: string }[]>,
): Promise<void> {
  const candidates = notifications.filter(({ storedRequest }) => storedRequest.request.attachments);
  if (candidates.length === 0) return;
  const insertedIds = new Set((await insertedRows).map(({ id }) => id));
  const inserted = candidates.filter(({ id }) => insertedIds.has(id));
  await insertInlineContents(tx, store, tenant, inserted);
  tx.enqueueStatement(INSERT_REFERENCES, ...listReferences(inserted));
}

/** Keeps the attachments of a batch's rows until their upload part is unpacked or deleted. */
export async function insertUploadPartAttachments(
  tx: Transaction,
  store: Store,
  { tenant, uploadId, part }: { tenant: string; uploadId: string; part: number },
  notifications: readonly NewNotification[],
): Promise<void> {
  const [notificationIds, attachmentIds] = listReferences(notifications);
  if (attachmentIds.length === 0) return;
  await insertInlineContents(tx, store, tenant, notifications);
  tx.enqueueStatement(
    `INSERT INTO upload_part_attachments (upload_id, part, notification_id, attachment_id)
     SELECT $1, $2, * FROM unnest($3::uuid[], $4::uuid[]) ON CONFLICT DO NOTHING`,
    uploadId,
    part,
    notificationIds,
    attachmentIds,
  );
}

/** Returns the ids of `references`, locked against a purge. Throws if one does not exist. */
export async function lockUploads(
  prisma: PrismaTransaction,
  references: readonly UploadReference[],
): Promise<string[]> {
  if (references.length === 0) return [];
  const rows = await prisma.$queryRaw<{ id: string }[]>`
    SELECT id::text FROM attachments WHERE id = ANY(${references.map(({ id }) => id)}::uuid[]) FOR KEY SHARE`;
  const ids = rows.map(({ id }) => id);
  const missing = references.filter(({ id }) => !ids.includes(id.toLowerCase()));
  if (missing.length === 0) return ids;
  throw new InvalidRequestError(
    missing.map(({ path }) => ({ path, code: 'invalid', message: 'no attachment has this id' })),
  );
}

/** Stores fetched content for a notification, unless the notification ended or was erased during the fetch. */
export function storeFetchedAttachment(
  store: Store,
  { tenant, id }: NotificationRef,
  attachmentId: string,
  content: PendingContent,
): Promise<void> {
  return store.withTenantTransaction(tenant, async (tx) => {
    const liveRows = await tx.query(
      "SELECT FROM notifications WHERE id = $1 AND status = 'QUEUED' AND erased_at IS NULL FOR SHARE",
      id,
    );
    await insertAttachment(tx, store, { tenant, attachmentId }, content, 0);
    if (liveRows.length > 0) tx.enqueueStatement(INSERT_REFERENCES, [id], [attachmentId]);
    else deleteUnreferenced(tx, [attachmentId]);
  });
}

function deleteUnreferenced(tx: Transaction, ids: readonly string[]): void {
  if (ids.length === 0) return;
  for (const sql of [LOCK_ATTACHMENTS, DELETE_UNREFERENCED, UPDATE_EXPIRY]) tx.enqueueStatement(sql, ids);
}

/** Removes the references of `notificationIds`, and deletes each attachment that then has none. */
export async function releaseAttachments(tx: Transaction, notificationIds: readonly string[]): Promise<void> {
  const rows = await tx.query<{ id: string }>(
    'DELETE FROM notification_attachments WHERE notification_id = ANY($1) RETURNING attachment_id AS id',
    notificationIds,
  );
  deleteUnreferenced(tx, [...new Set(rows.map(({ id }) => id))]);
}

/** An email that is not yet rendered can have attachments too. */
function mayHaveAttachments({ unitOfWork }: TrackedUnitOfWork): boolean {
  return unitOfWork.notification.deliveries.some((delivery) => {
    if (!isHtmlChannel(delivery.channel)) return false;
    const message = unitOfWork.getMessage(delivery);
    return !message || message.attachments !== undefined;
  });
}

/** Releases the attachments of the sensitive notifications that end in this transaction. */
export async function releaseSensitiveAttachments(tx: Transaction, units: readonly TrackedUnitOfWork[]): Promise<void> {
  const ids = units
    .filter(
      ({ notification: before, unitOfWork }) => before.sensitive && before.status !== unitOfWork.notification.status,
    )
    .filter(mayHaveAttachments)
    .map(({ notification }) => notification.id);
  if (ids.length > 0) await releaseAttachments(tx, ids);
}

/** Deletes one batch of expired attachments that have no reference. Returns true if more may remain. */
export function purgeUnusedAttachments(store: Store, tenant: string): Promise<boolean> {
  return store.withTenantTransaction(tenant, async (tx) => {
    const rows = await tx.query<{ id: string }>(
      `SELECT id FROM attachments WHERE expires_at < now() ORDER BY expires_at LIMIT ${PURGE_BATCH_SIZE}`,
    );
    deleteUnreferenced(
      tx,
      rows.map(({ id }) => id),
    );
    return rows.length === PURGE_BATCH_SIZE;
  });
}

export function deleteUnusedAttachment(
  store: Store,
  { tenant, attachmentId }: AttachmentRef,
): Promise<'deleted' | 'referenced' | 'not-found'> {
  return store.withTenantTransaction(tenant, async (tx) => {
    // An unlocked check first: a lock counts as a write, which the audit log would record as a deletion.
    const [row] = await tx.query<{ isReferenced: boolean }>(
      `SELECT ${IS_REFERENCED_SQL} AS "isReferenced" FROM attachments a WHERE id = $1`,
      attachmentId,
    );
    if (!row) return 'not-found';
    if (row.isReferenced) return 'referenced';
    if ((await tx.query(LOCK_ATTACHMENTS, [attachmentId])).length === 0) return 'not-found';
    return (await tx.query(DELETE_UNREFERENCED, [attachmentId])).length > 0 ? 'deleted' : 'referenced';
  });
}
