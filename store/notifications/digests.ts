import type { OutputEvent } from '../../domain/events/output-events.ts';
import { type DigestMember, MAX_DIGEST_BYTES, MAX_DIGEST_ITEMS } from '../../domain/notification/digests.ts';
import {
  type Delivery,
  type NotificationRef,
  selectBestDeliveryPerChannel,
} from '../../domain/notification/notification.ts';
import { storedRequestCodec } from '../codecs/notifications.ts';
import type { Transaction } from '../database/database.ts';
import { deleteJobs } from '../queue/jobs.ts';
import type { Store } from '../store.ts';
import type { StoredRequest } from './new-notification.ts';
import { IS_PAST_FIXED_EXPIRY_SQL, RELEASE_TIME_SQL } from './schedule-sql.ts';

export interface PendingDigestMember extends DigestMember {
  storedRequest: StoredRequest;
  templateRevision: number;
  hasExpired: boolean;
}

const IS_PENDING_MEMBER_SQL = "digest_hash IS NOT NULL AND digest_id IS NULL AND status = 'QUEUED'";

const SELECT_GROUP = `
  SELECT id, released_at AS "releasedAt", request, template_revision AS "templateRevision",
    ${IS_PAST_FIXED_EXPIRY_SQL} AS "hasExpired", now()
  FROM (
    SELECT *, sum(length(request)) OVER (ORDER BY released_at, number) AS cumulative_bytes
    FROM (
      SELECT id, number, ${RELEASE_TIME_SQL} AS released_at, request, template_revision, expiry_is_fixed, expires_at
      FROM notifications
      WHERE ${IS_PENDING_MEMBER_SQL}
        AND digest_hash = (SELECT digest_hash FROM notifications WHERE id = $1 AND ${IS_PENDING_MEMBER_SQL})
        AND ${RELEASE_TIME_SQL} < $3
      ORDER BY ${RELEASE_TIME_SQL}, number LIMIT $2) earliest) sized
  WHERE cumulative_bytes <= ${MAX_DIGEST_BYTES} ORDER BY released_at, number`;

/** Returns the pending members of this notification's digest group, earliest first; none if it is no longer pending. */
export async function readDigestGroup(
  store: Store,
  { tenant, id }: NotificationRef,
  { limit = MAX_DIGEST_ITEMS, releasedBefore }: { limit?: number; releasedBefore?: Date },
): Promise<{ members: PendingDigestMember[]; now: Date }> {
  const rows = await store.queryAsTenant<Omit<PendingDigestMember, 'storedRequest'> & { request: Buffer; now: Date }>(
    tenant,
    SELECT_GROUP,
    id,
    limit,
    releasedBefore ?? 'infinity',
  );
  return {
    members: rows.map(({ request, now: _now, ...member }) => ({
      ...member,
      storedRequest: store.cipher.decrypt(tenant, storedRequestCodec, request),
    })),
    now: rows[0]?.now ?? new Date(),
  };
}

const ATTACH_MEMBERS = `
  UPDATE notifications SET digest_id = $1
  WHERE id = ANY(ARRAY(SELECT id FROM notifications WHERE id = ANY($2) ORDER BY id FOR NO KEY UPDATE))
    AND digest_id IS NULL AND cancelled_at IS NULL AND ended_at IS NULL
  RETURNING 1`;

export class DigestMembersChangedError extends Error {}

/** Throws, rolling back the digest, if a member was cancelled or attached by another worker after it was read. */
export async function attachMembers(tx: Transaction, digestId: string, memberIds: readonly string[]): Promise<void> {
  if ((await tx.query(ATTACH_MEMBERS, digestId, memberIds)).length !== memberIds.length)
    throw new DigestMembersChangedError();
  deleteJobs(tx, 'close-digest', memberIds);
}

const SCHEDULE_NEXT_WINDOW = `
  WITH earliest_member AS MATERIALIZED (
    SELECT id, ${RELEASE_TIME_SQL} + $2 * interval '1 ms' AS closes_at FROM notifications
    WHERE ${IS_PENDING_MEMBER_SQL} AND digest_hash = (SELECT digest_hash FROM notifications WHERE id = $1)
    ORDER BY ${RELEASE_TIME_SQL}, number LIMIT 1)
  UPDATE jobs SET due_at = least(due_at, (SELECT closes_at FROM earliest_member))
  WHERE kind = 'close-digest' AND subject = (SELECT id FROM earliest_member)`;

/**
 * Moves the next window's job forward to that window's closing time. The job was postponed while an earlier window was
 * open, so a backlog of windows would otherwise close late.
 */
export function scheduleNextDigestWindow(tx: Transaction, memberId: string, windowMs: number): void {
  tx.enqueueStatement(SCHEDULE_NEXT_WINDOW, memberId, windowMs);
}

// The second branch reads every member, and runs only if the first returns fewer than $4 rows.
const SELECT_OUTDATED_MEMBERS = `
  SELECT id FROM notifications WHERE digest_id = $1 AND status = 'QUEUED'
  UNION ALL
  SELECT id FROM notifications n WHERE digest_id = $1 AND status <> 'QUEUED' AND (event_count < $2 OR (
    SELECT bool_or(d.status <> coalesce($3::jsonb ->> d.channel, 'SKIPPED')) FROM deliveries d WHERE notification_id = n.id))
  LIMIT $4`;

/**
 * Returns a digest's events in order, and up to `limit` members whose deliveries or events differ from the digest's.
 * Returns no member if the digest has been purged.
 */
export function findOutdatedMembers(
  store: Store,
  { tenant, id }: NotificationRef,
  limit: number,
): Promise<{ digestEvents: OutputEvent[]; memberIds: string[] }> {
  return store.withTenantTransaction(tenant, async (tx) => {
    const [digestEvents, deliveries] = await Promise.all([
      tx.query<OutputEvent>(
        "SELECT type, payload FROM outbox WHERE notification_id = $1 AND type <> 'replied' ORDER BY sequence_no",
        id,
      ),
      tx.query<Pick<Delivery, 'channel' | 'status'>>(
        'SELECT channel, status FROM deliveries WHERE notification_id = $1',
        id,
      ),
    ]);
    if (deliveries.length === 0) return { digestEvents, memberIds: [] };
    const statusByChannel = Object.fromEntries(
      selectBestDeliveryPerChannel(deliveries).map(({ channel, status }) => [channel, status]),
    );
    const rows = await tx.query<{ id: string }>(
      SELECT_OUTDATED_MEMBERS,
      id,
      digestEvents.length,
      statusByChannel,
      limit,
    );
    return { digestEvents, memberIds: rows.map((row) => row.id) };
  });
}
