import { randomUUID } from 'node:crypto';
import type { Channel } from '../../domain/channels/channels.ts';
import { type RepliedPayload, toEventEnvelope } from '../../domain/events/output-events.ts';
import type { WebhookEndpoint } from '../../domain/events/webhooks.ts';
import { canAnswerQuestion, type InboundReply } from '../../domain/replies/reply.ts';
import { replyContentCodec } from '../codecs/replies.ts';
import type { Transaction } from '../database/database.ts';
import { insertWebhookDeliveries } from '../events/webhook-queue.ts';
import { wakeRuns } from '../journeys/wake-runs.ts';
import { applyConsentChange, LOCK_ADDRESS } from '../recipients/suppressions.ts';
import type { Store } from '../store.ts';
import { getTenantConfig } from '../tenants/tenant-config.ts';
import { claimAwaitingNotification, findAddressOwner, findLatestNotification } from './match-reply.ts';

/** `id` is a UUID, and `from` is normalized. */
export interface NewReply extends InboundReply {
  providerName: string;
  /** The channels on which the reply can have arrived. The first is recorded if no notification matches. */
  channels: readonly Channel[];
}

const INSERT_REPLY = `
  INSERT INTO replies (id, channel, provider_name, address_hash, content, party_id, notification_id, run_id, step_id)
  VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) RETURNING received_at AS "receivedAt"`;

const INSERT_REPLIED_EVENT = `
  WITH counted AS (UPDATE notifications SET event_count = event_count + 1 WHERE id = $1 RETURNING id, event_count)
  INSERT INTO outbox (notification_id, sequence_no, event_id, type, payload, occurred_at)
  SELECT id, event_count, $2, 'replied', $3, $4 FROM counted RETURNING sequence_no AS "sequenceNo"`;

async function insertRepliedEvent(
  tx: Transaction,
  tenant: string,
  webhooks: readonly WebhookEndpoint[],
  payload: RepliedPayload,
): Promise<void> {
  const { notificationId } = payload;
  const [eventId, occurredAt] = [randomUUID(), new Date(payload.receivedAt)];
  const [row] = await tx.query<{ sequenceNo: number }>(
    INSERT_REPLIED_EVENT,
    notificationId,
    eventId,
    payload,
    occurredAt,
  );
  const event = { eventId, type: 'replied', notificationId, sequenceNo: row?.sequenceNo, occurredAt, payload };
  insertWebhookDeliveries(tx, webhooks, [toEventEnvelope(tenant, event)]);
}

/** Stores a reply with its match, consent change and event in one commit. Returns false if it was already stored. */
export async function insertReply(store: Store, tenant: string, reply: NewReply): Promise<boolean> {
  const { cipher } = store;
  const { id, from, text, consent, at, channels } = reply;
  const addressHash = cipher.hash(tenant, from);
  const { webhooks } = await getTenantConfig(store, tenant);
  const isInserted = await store.withTenantTransaction(tenant, async (tx) => {
    // Serializes the replies of one address, so that a concurrent repeat sees the first and answers no second question.
    tx.enqueueStatement(LOCK_ADDRESS, addressHash);
    if ((await tx.query('SELECT FROM replies WHERE id = $1', id)).length > 0) return false;
    if (consent)
      for (const channel of channels) applyConsentChange(tx, cipher, tenant, channel, { address: from, consent, at });
    const awaiting = canAnswerQuestion(reply) ? await claimAwaitingNotification(tx, addressHash, channels) : undefined;
    const match = awaiting ?? (await findLatestNotification(tx, addressHash, channels));
    const [row] = await tx.query<{ receivedAt: Date }>(
      INSERT_REPLY,
      id,
      match?.channel ?? channels[0],
      reply.providerName,
      addressHash,
      cipher.encrypt(tenant, replyContentCodec, { from, text }),
      match?.partyId ?? (await findAddressOwner(tx, addressHash)),
      match?.notificationId,
      match?.runId,
      match?.stepId,
    );
    if (match && row) {
      const { notificationId, channel } = match;
      const receivedAt = row.receivedAt.toISOString();
      await insertRepliedEvent(tx, tenant, webhooks, { notificationId, replyId: id, channel, receivedAt });
    }
    if (awaiting?.runId) wakeRuns(tx, [awaiting.runId]);
    return true;
  });
  if (isInserted) store.listeners.onEventWritten?.();
  return isInserted;
}
