import type { Channel } from '../../domain/channels/channels.ts';
import { SENT_DELIVERY_STATUSES } from '../../domain/notification/notification.ts';
import type { Transaction } from '../database/database.ts';
import { RESOLVED_PARTY_ID_SQL } from '../notifications/lock-notifications.ts';
import { claimReplyStep, type ReplyStepRef } from './awaited-replies.ts';

export interface ReplyMatch extends Partial<ReplyStepRef> {
  notificationId: string;
  channel: Channel;
  partyId: string | null;
}

// A reply can arrive before the result of its send is recorded, so a call in flight or with an unknown outcome counts.
// A digest's members have the statuses of their digest, but sent nothing.
const FROM_SENT_DELIVERIES = `
  n.id AS "notificationId", d.channel, ${RESOLVED_PARTY_ID_SQL} AS "partyId"
  FROM deliveries d JOIN notifications n ON n.id = d.notification_id AND n.digest_id IS NULL
    AND d.address_hash = $1 AND d.channel = ANY($2)
    AND (d.status = ANY($3) OR d.lease_ends_at IS NOT NULL OR d.unknown_outcomes > 0)`;
const LATEST_FIRST = 'ORDER BY d.started_at DESC NULLS LAST, n.number DESC';

const SELECT_LATEST = `SELECT ${FROM_SENT_DELIVERIES} ${LATEST_FIRST} LIMIT 1`;

const SELECT_LATEST_AWAITING = `
  SELECT a.run_id AS "runId", a.step_id AS "stepId", ${FROM_SENT_DELIVERIES},
    LATERAL (
      SELECT * FROM awaited_replies WHERE notification_id = n.id
      UNION ALL
      SELECT * FROM awaited_replies
      WHERE n.digest_size IS NOT NULL AND notification_id = ANY(ARRAY(SELECT id FROM notifications WHERE digest_id = n.id))) a
  ${LATEST_FIRST}, a.written LIMIT 1`;

/** Finds the latest notification to the address that awaits a reply, and ends that wait. */
export async function claimAwaitingNotification(
  tx: Transaction,
  addressHash: Buffer,
  channels: readonly Channel[],
): Promise<ReplyMatch | undefined> {
  for (;;) {
    const [match] = await tx.query<Required<ReplyMatch>>(
      SELECT_LATEST_AWAITING,
      addressHash,
      channels,
      SENT_DELIVERY_STATUSES,
    );
    if (!match || (await claimReplyStep(tx, match))) return match;
  }
}

export async function findLatestNotification(
  tx: Transaction,
  addressHash: Buffer,
  channels: readonly Channel[],
): Promise<ReplyMatch | undefined> {
  return (await tx.query<ReplyMatch>(SELECT_LATEST, addressHash, channels, SENT_DELIVERY_STATUSES))[0];
}

/** Returns undefined unless exactly one stored recipient has the address. */
export async function findAddressOwner(tx: Transaction, addressHash: Buffer): Promise<string | undefined> {
  const sql = 'SELECT party_id AS "partyId" FROM recipient_addresses WHERE address_hash = $1 LIMIT 2';
  const owners = await tx.query<{ partyId: string }>(sql, addressHash);
  return owners.length === 1 ? owners[0]?.partyId : undefined;
}
