import type { ConsumedKeys } from '../../domain/events/event-identity.ts';
import type { Transaction } from '../database/database.ts';
import type { ConsumedEvent } from '../notifications/new-notification.ts';
import type { Store } from '../store.ts';
import { closeReplayedDeadLetters } from './dead-letters.ts';

export interface EventHistory {
  consumedKeys: ConsumedKeys;
  /** The highest accepted sequence number of each aggregate. */
  highestSequenceNumbers: Map<string, bigint>;
}

const INSERT_CONSUMED_EVENTS = `
  INSERT INTO consumed_events (event_key, topic, content_hash)
  SELECT event_key, topic, decode(content_hash, 'hex')
  FROM unnest($1::text[], $2::text[], $3::text[]) AS input (event_key, topic, content_hash) ORDER BY 1
  ON CONFLICT ON CONSTRAINT consumed_events_pkey DO NOTHING`;

const INSERT_IMPORTED_KEYS = `
  INSERT INTO consumed_events (event_key) SELECT DISTINCT unnest($1::text[]) ORDER BY 1
  ON CONFLICT ON CONSTRAINT consumed_events_pkey DO NOTHING RETURNING 1`;

const ADVANCE_SEQUENCES = `
  INSERT INTO aggregate_sequences (topic, aggregate_id, sequence_no)
  SELECT topic, aggregate_id, max(sequence_no)
  FROM unnest($1::text[], $2::text[], $3::bigint[]) AS input (topic, aggregate_id, sequence_no)
  GROUP BY 1, 2 ORDER BY 1, 2
  ON CONFLICT ON CONSTRAINT aggregate_sequences_pkey
  DO UPDATE SET sequence_no = excluded.sequence_no WHERE excluded.sequence_no > aggregate_sequences.sequence_no`;

export async function recordConsumedEvents(tx: Transaction, events: readonly ConsumedEvent[]): Promise<void> {
  if (events.length === 0) return;
  const sequences = events.flatMap(({ sequence }) => sequence ?? []);
  tx.enqueueStatement(
    INSERT_CONSUMED_EVENTS,
    events.map(({ key }) => key),
    events.map(({ topic }) => topic),
    events.map(({ contentHash }) => contentHash),
  );
  tx.enqueueStatement(
    ADVANCE_SEQUENCES,
    sequences.map(({ topic }) => topic),
    sequences.map(({ aggregateId }) => aggregateId),
    sequences.map(({ sequenceNo }) => sequenceNo),
  );
  await closeReplayedDeadLetters(tx, events);
}

/** For events that are not recorded in the transaction of a notification. */
export async function markEventsConsumed(
  store: Store,
  tenant: string,
  events: readonly ConsumedEvent[],
): Promise<void> {
  if (events.length > 0) await store.withTenantTransaction(tenant, (tx) => recordConsumedEvents(tx, events));
}

/** Marks events processed by another service as consumed. Returns the number of new keys. */
export async function importConsumedEvents(store: Store, tenant: string, keys: readonly string[]): Promise<number> {
  return (await store.queryAsTenant(tenant, INSERT_IMPORTED_KEYS, keys)).length;
}

export async function readEventHistory(
  store: Store,
  tenant: string,
  topic: string,
  keys: readonly string[],
  aggregateIds: readonly string[],
): Promise<EventHistory> {
  // Sequences are read first, so an event that another consumer commits between the reads appears as consumed, not
  // stale.
  const [sequences, consumed] = await store.withTenantTransaction(tenant, (tx) =>
    Promise.all([
      tx.query<{ aggregate_id: string; sequence_no: string }>(
        'SELECT aggregate_id, sequence_no FROM aggregate_sequences WHERE topic = $1 AND aggregate_id = ANY($2)',
        topic,
        aggregateIds,
      ),
      tx.query<{ key: string; topic: string | null; contentHash: string }>(
        `SELECT event_key AS key, topic, encode(content_hash, 'hex') AS "contentHash"
         FROM consumed_events WHERE event_key = ANY($1)`,
        keys,
      ),
    ]),
  );
  return {
    consumedKeys: new Map(
      consumed.map(({ key, topic, contentHash }) => [key, topic === null ? null : { topic, contentHash }]),
    ),
    highestSequenceNumbers: new Map(sequences.map((row) => [row.aggregate_id, BigInt(row.sequence_no)])),
  };
}
