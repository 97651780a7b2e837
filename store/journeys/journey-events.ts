import type { JourneyEvent } from '../../domain/journeys/events.ts';
import { journeyEventDataCodec } from '../codecs/journeys.ts';
import type { FieldCipher } from '../crypto/field-cipher.ts';
import type { Transaction } from '../database/database.ts';
import { toByteaLiteral } from '../database/sql-literals.ts';
import type { Store } from '../store.ts';
import { lockCorrelationKeys, STATEMENT_TIME_SQL } from './correlation-lock.ts';
import { HAS_CANCELLABLE_NOTIFICATION_SQL } from './run-notifications.ts';

export interface NewJourneyEvent {
  id: string;
  name: string;
  correlationKey: string;
  /** Equal for identical requests. */
  fingerprint: string;
  data?: Record<string, unknown>;
  occurredAt?: Date;
}

const INSERT_EVENTS = `
  WITH input AS MATERIALIZED (
    SELECT * FROM json_to_recordset($1) AS (
      id uuid, name text, correlation_key text, request_hash bytea, data bytea, occurred_at timestamptz)
  ), inserted_keys AS (
    INSERT INTO accepted_keys (notification_id) SELECT id FROM input ORDER BY id
    ON CONFLICT ON CONSTRAINT accepted_keys_pkey DO NOTHING RETURNING notification_id
  )
  INSERT INTO journey_events (id, name, correlation_key, request_hash, data, occurred_at, received_at)
  SELECT *, ${STATEMENT_TIME_SQL} FROM input WHERE (id IN (SELECT notification_id FROM inserted_keys)) IS TRUE
  RETURNING id`;

// An exit event also reaches a run that has passed its last step, if one of its notifications can still be stopped.
const WAKE_LISTENING_RUNS = `
  WITH listening AS (
    SELECT r.id, is_exit FROM unnest($1::text[], $2::text[]) AS event (key, name), LATERAL (
      SELECT id, name = ANY(exit_event_names) AS is_exit FROM journey_runs r
      WHERE correlation_key = key AND name = ANY(event_names)
        AND (ended_at IS NULL OR name = ANY(exit_event_names) AND ${HAS_CANCELLABLE_NOTIFICATION_SQL}) OFFSET 0) r)
  SELECT wake_journey_runs(ARRAY(SELECT id FROM listening)),
    ARRAY(SELECT DISTINCT id FROM listening WHERE is_exit) AS "exitingRunIds"`;

export interface InsertedEvents {
  insertedIds: Set<string>;
  /** The request hash of each event, old or new. An event that was purged or erased has none. */
  requestHashes: Map<string, Buffer>;
  /** The woken runs that list one of the events in `exitOn`. */
  exitingRunIds: string[];
}

/** Stores `events`, which must have distinct ids, and wakes the runs that listen for them, in one transaction. */
export function insertJourneyEvents(
  store: Store,
  tenant: string,
  events: readonly NewJourneyEvent[],
): Promise<InsertedEvents> {
  const { cipher } = store;
  const rows = events.map(({ id, name, correlationKey, fingerprint, data, occurredAt }) => ({
    id,
    name,
    correlation_key: correlationKey,
    request_hash: toByteaLiteral(cipher.hash(tenant, fingerprint)),
    data: data && toByteaLiteral(cipher.encrypt(tenant, journeyEventDataCodec, { data })),
    occurred_at: occurredAt,
  }));
  const keys = events.map(({ correlationKey }) => correlationKey);
  return store.withTenantTransaction(tenant, async (tx) => {
    lockCorrelationKeys(tx, tenant, keys);
    const [inserted, stored, [woken]] = await Promise.all([
      tx.query<{ id: string }>(INSERT_EVENTS, JSON.stringify(rows)),
      tx.query<{ id: string; hash: Buffer }>(
        'SELECT id, request_hash AS hash FROM journey_events WHERE id = ANY($1)',
        events.map(({ id }) => id),
      ),
      tx.query<{ exitingRunIds: string[] }>(
        WAKE_LISTENING_RUNS,
        keys,
        events.map(({ name }) => name),
      ),
    ]);
    return {
      insertedIds: new Set(inserted.map(({ id }) => id)),
      requestHashes: new Map(stored.map(({ id, hash }) => [id, hash])),
      exitingRunIds: woken?.exitingRunIds ?? [],
    };
  });
}

// A superset of the events that count, which `selectRunEvents` decides. The limit is twice the waits of a run.
const SELECT_RUN_EVENTS = `
  SELECT e.* FROM journey_runs r, unnest(r.event_names) AS listened (name), LATERAL (
    SELECT id, name, data, received_at AS "receivedAt", occurred_at AS "occurredAt" FROM journey_events
    WHERE correlation_key = r.correlation_key AND name = listened.name
      AND (received_at >= r.started_at OR occurred_at >= r.occurred_at)
    ORDER BY occurred_at < r.occurred_at IS TRUE, received_at LIMIT 200) e
  WHERE r.id = $1`;

interface EventRow {
  id: string;
  name: string;
  data: Buffer | null;
  receivedAt: Date;
  occurredAt: Date | null;
}

export async function readRunEvents(
  tx: Transaction,
  cipher: FieldCipher,
  tenant: string,
  runId: string,
): Promise<JourneyEvent[]> {
  return (await tx.query<EventRow>(SELECT_RUN_EVENTS, runId)).map(({ id, name, data, receivedAt, occurredAt }) => ({
    id,
    name,
    receivedAt: receivedAt.getTime(),
    occurredAt: occurredAt?.getTime(),
    get data() {
      return data ? cipher.decrypt(tenant, journeyEventDataCodec, data).data : undefined;
    },
  }));
}
