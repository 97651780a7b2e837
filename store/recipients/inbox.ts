import { z } from 'zod';
import type { MessageContent } from '../../domain/channels/message-content.ts';
import type { RichContent } from '../../domain/channels/rich-content.ts';
import { RateLimitError } from '../../domain/errors.ts';
import type { Engagement } from '../../domain/notification/engagements.ts';
import type { Notification } from '../../domain/notification/notification.ts';
import type { Page, PageRequest } from '../../domain/notification/views.ts';
import { inboxMessageCodec } from '../codecs/messages.ts';
import type { FieldCipher } from '../crypto/field-cipher.ts';
import type { Transaction } from '../database/database.ts';
import { buildPage, decodeCursor, integerStringSchema } from '../database/pagination.ts';
import { insertEngagements } from '../engagements/engagements.ts';
import type { Store } from '../store.ts';

export const INBOX_CHANNEL = 'tidings_inbox';

/**
 * Per process. Every stream queries the database on each change, so one inbox token must not open an unlimited number.
 */
const MAX_STREAMS_PER_INBOX = 50;

export interface InboxRef {
  tenant: string;
  partyId: string;
}

interface Row {
  notificationId: string;
  position: number;
  templateCode: string;
  message: Buffer;
  createdAt: Date;
  readAt: Date | null;
  archivedAt: Date | null;
}

export type InboxItem = Omit<Row, 'message'> &
  Omit<RichContent, 'lineMessage'> & { subject: string | null; body: string };

const MESSAGE_COLUMNS_SQL = `
  notification_id AS "notificationId", position, template_code AS "templateCode", message,
  created_at AS "createdAt", read_at AS "readAt", archived_at AS "archivedAt"`;

/** Returns the NOTIFY payload for `inbox`. It is a keyed hash, because any database user can LISTEN. */
function getInboxTopic(cipher: FieldCipher, { tenant, partyId }: InboxRef): string {
  return cipher.hash(tenant, `inbox ${partyId}`).toString('base64');
}

/** Returns a function that unsubscribes `onChange`. */
export function watchInbox({ cipher, listeners }: Store, inbox: InboxRef, onChange: () => void): () => void {
  const event = `inbox ${getInboxTopic(cipher, inbox)}`;
  if (listeners.inboxes.listenerCount(event) >= MAX_STREAMS_PER_INBOX)
    throw new RateLimitError(`An inbox can have at most ${MAX_STREAMS_PER_INBOX} streams open`);
  listeners.inboxes.on(event, onChange);
  return () => listeners.inboxes.off(event, onChange);
}

function notifyInboxChanged(tx: Transaction, cipher: FieldCipher, inbox: InboxRef): void {
  tx.enqueueStatement('SELECT pg_notify($1, $2)', INBOX_CHANNEL, getInboxTopic(cipher, inbox));
}

const INSERT_MESSAGE = `
  WITH inbox AS (
    INSERT INTO inboxes AS i (party_id, last_position, unread) VALUES ($1, 1, 1)
    ON CONFLICT ON CONSTRAINT inboxes_pkey DO UPDATE SET last_position = i.last_position + 1, unread = i.unread + 1
    RETURNING last_position)
  INSERT INTO inbox_messages (party_id, position, notification_id, template_code, message)
  SELECT $1, last_position, $2, $3, $4 FROM inbox`;

export function insertInboxMessage(
  tx: Transaction,
  cipher: FieldCipher,
  inbox: InboxRef,
  { id, templateCode }: Notification,
  message: MessageContent,
): void {
  tx.enqueueStatement(
    INSERT_MESSAGE,
    inbox.partyId,
    id,
    templateCode,
    cipher.encrypt(inbox.tenant, inboxMessageCodec, message),
  );
  notifyInboxChanged(tx, cipher, inbox);
}

const DELETE_MESSAGES = `
  WITH deleted AS (DELETE FROM inbox_messages WHERE notification_id = ANY($1) RETURNING party_id, read_at)
  UPDATE inboxes SET unread = unread - deleted_unread.count
  FROM (SELECT party_id, count(*) FROM deleted WHERE read_at IS NULL GROUP BY 1) deleted_unread
  WHERE inboxes.party_id = deleted_unread.party_id`;

// Every writer locks the inbox before its messages, which prevents deadlocks.
const LOCK_INBOX = 'SELECT FROM inboxes WHERE party_id = $1 FOR NO KEY UPDATE';
const LOCK_INBOXES_OF_MESSAGES = `
  SELECT FROM inboxes WHERE party_id = ANY(ARRAY(SELECT party_id FROM inbox_messages WHERE notification_id = ANY($1)))
  ORDER BY party_id FOR NO KEY UPDATE`;

export function deleteInboxMessages(tx: Transaction, notificationIds: readonly string[]): void {
  tx.enqueueStatement(LOCK_INBOXES_OF_MESSAGES, notificationIds);
  tx.enqueueStatement(DELETE_MESSAGES, notificationIds);
}

export function deleteInbox(tx: Transaction, cipher: FieldCipher, inbox: InboxRef): void {
  tx.enqueueStatement('DELETE FROM inboxes WHERE party_id = $1', inbox.partyId);
  notifyInboxChanged(tx, cipher, inbox);
}

function toInboxItem({ cipher }: Store, tenant: string, { message, ...row }: Row): InboxItem {
  const { subject = null, ...content } = cipher.decrypt(tenant, inboxMessageCodec, message);
  return { ...row, subject, ...content };
}

const INBOX_FILTERS = {
  current: 'archived_at IS NULL',
  unread: 'read_at IS NULL',
  archived: 'archived_at IS NOT NULL',
} as const;
export const INBOX_FILTER_NAMES = ['current', 'unread', 'archived'] as const;

const SELECT_COUNTS =
  'SELECT unread AS "unreadCount", last_position AS "lastPosition" FROM inboxes WHERE party_id = $1';

export interface InboxCounts {
  unreadCount: number;
  lastPosition: number;
}

const EMPTY_COUNTS: InboxCounts = { unreadCount: 0, lastPosition: 0 };

export async function readInboxCounts(store: Store, { tenant, partyId }: InboxRef): Promise<InboxCounts> {
  return (await store.queryAsTenant<InboxCounts>(tenant, SELECT_COUNTS, partyId))[0] ?? EMPTY_COUNTS;
}

/** Newest first. */
export async function listInbox(
  store: Store,
  { tenant, partyId }: InboxRef,
  { shelf, limit, cursor }: PageRequest & { shelf: keyof typeof INBOX_FILTERS },
): Promise<Page<InboxItem> & { unreadCount: number }> {
  const [before] = decodeCursor(cursor, z.tuple([integerStringSchema])) ?? [2 ** 31 - 1];
  const sql = `SELECT ${MESSAGE_COLUMNS_SQL} FROM inbox_messages WHERE party_id = $1 AND ${INBOX_FILTERS[shelf]} AND position < $2
    ORDER BY position DESC LIMIT $3`;
  const [rows, [counts = EMPTY_COUNTS]] = await store.withTenantTransaction(tenant, (tx) =>
    Promise.all([tx.query<Row>(sql, partyId, before, limit + 1), tx.query<InboxCounts>(SELECT_COUNTS, partyId)]),
  );
  const page = buildPage(
    rows,
    limit,
    (row) => toInboxItem(store, tenant, row),
    (row) => [row.position],
  );
  return { ...page, unreadCount: counts.unreadCount };
}

/** Oldest first. */
export async function readInboxAfter(
  store: Store,
  { tenant, partyId }: InboxRef,
  position: number,
  limit: number,
): Promise<InboxItem[]> {
  const sql = `SELECT ${MESSAGE_COLUMNS_SQL} FROM inbox_messages WHERE party_id = $1 AND archived_at IS NULL AND position > $2
    ORDER BY position LIMIT $3`;
  return (await store.queryAsTenant<Row>(tenant, sql, partyId, position, limit)).map((row) =>
    toInboxItem(store, tenant, row),
  );
}

function buildMarkReadSql(filterSql: string): string {
  return `WITH marked AS (
      UPDATE inbox_messages SET read_at = now() WHERE party_id = $1 AND read_at IS NULL ${filterSql} RETURNING notification_id
    ), counted AS (UPDATE inboxes SET unread = unread - (SELECT count(*) FROM marked) WHERE party_id = $1)
    SELECT notification_id AS "notificationId", 'seen' AS kind FROM marked`;
}

export async function markAllRead(store: Store, inbox: InboxRef): Promise<void> {
  await store.withTenantTransaction(inbox.tenant, async (tx) => {
    tx.enqueueStatement(LOCK_INBOX, inbox.partyId);
    insertEngagements(tx, await tx.query<Engagement>(buildMarkReadSql(''), inbox.partyId));
    notifyInboxChanged(tx, store.cipher, inbox);
  });
}

const ARCHIVE_MESSAGE = `
  UPDATE inbox_messages SET archived_at = coalesce(archived_at, CASE WHEN $3 THEN now() END)
  WHERE party_id = $1 AND notification_id = $2 RETURNING ${MESSAGE_COLUMNS_SQL}`;

/** Archiving also marks the message as read. Returns undefined if `inbox` has no message for `notificationId`. */
export async function markReadOrArchived(
  store: Store,
  inbox: InboxRef,
  notificationId: string,
  archive: boolean,
): Promise<InboxItem | undefined> {
  const [row] = await store.withTenantTransaction(inbox.tenant, async (tx) => {
    tx.enqueueStatement(LOCK_INBOX, inbox.partyId);
    const markReadSql = buildMarkReadSql('AND notification_id = $2');
    insertEngagements(tx, await tx.query<Engagement>(markReadSql, inbox.partyId, notificationId));
    notifyInboxChanged(tx, store.cipher, inbox);
    return tx.query<Row>(ARCHIVE_MESSAGE, inbox.partyId, notificationId, archive);
  });
  return row && toInboxItem(store, inbox.tenant, row);
}
