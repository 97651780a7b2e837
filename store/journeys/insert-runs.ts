import { listEventNames } from '../../domain/journeys/events.ts';
import { createInitialState, type RunData } from '../../domain/journeys/run.ts';
import type { Origin } from '../../domain/notification/notification.ts';
import { runDataCodec, runStateCodec } from '../codecs/journeys.ts';
import { toByteaLiteral } from '../database/sql-literals.ts';
import type { Store } from '../store.ts';
import { lockCorrelationKeys, STATEMENT_TIME_SQL } from './correlation-lock.ts';
import type { Journey } from './journeys.ts';
import { RUN_VIEW_COLUMNS_SQL, type RunViewRow } from './runs.ts';
import { JOURNEY_CHANNEL } from './wake-runs.ts';

export interface NewRun {
  id: string;
  journey: Journey;
  origin: Origin;
  /** The request's, or that of the account's stored recipient. */
  partyId: string | undefined;
  /** The normalized addresses of `to`, by which erasure finds a run that names no party or account. */
  addresses: string[];
  correlationKey: string;
  /** Equal for identical requests. */
  fingerprint: string;
  occurredAt: Date | undefined;
  data: RunData;
}

const INPUT_COLUMNS_SQL = `id, journey_code, revision, origin, party_id, account_id, address_hashes, correlation_key,
  event_names, exit_event_names, request_hash, data, occurred_at`;

// `accepted_keys` outlives the run, so that a purge never lets an old key start another.
const INSERT_RUNS = `
  WITH input AS MATERIALIZED (
    SELECT * FROM json_to_recordset($1) AS (
      id uuid, journey_code text, revision integer, origin text, party_id text, account_id text, address_hashes bytea[],
      correlation_key text, event_names text[], exit_event_names text[], request_hash bytea, data bytea,
      occurred_at timestamptz)
  ), inserted_keys AS (
    INSERT INTO accepted_keys (notification_id) SELECT id FROM input ORDER BY id
    ON CONFLICT ON CONSTRAINT accepted_keys_pkey DO NOTHING RETURNING notification_id
  )
  INSERT INTO journey_runs (${INPUT_COLUMNS_SQL}, state, started_at, due_at)
  SELECT ${INPUT_COLUMNS_SQL}, $2, ${STATEMENT_TIME_SQL}, date_trunc('milliseconds', now())
  FROM input WHERE (id IN (SELECT notification_id FROM inserted_keys)) IS TRUE
  RETURNING ${RUN_VIEW_COLUMNS_SQL}`;

function toInsertRow({ cipher }: Store, tenant: string, run: NewRun): object {
  const { code, revision, program } = run.journey;
  const hashText = (text: string): string => toByteaLiteral(cipher.hash(tenant, text));
  return {
    id: run.id,
    journey_code: code,
    revision,
    origin: run.origin,
    party_id: run.partyId,
    account_id: run.data.request.accountId,
    address_hashes: run.addresses.map(hashText),
    correlation_key: run.correlationKey,
    event_names: listEventNames(program),
    exit_event_names: program.exitOn,
    request_hash: hashText(run.fingerprint),
    data: toByteaLiteral(cipher.encrypt(tenant, runDataCodec, run.data)),
    occurred_at: run.occurredAt,
  };
}

/** Inserts `runs`, which must have distinct ids, and returns the inserted rows. Ids that were used before are skipped. */
export async function insertRuns(store: Store, tenant: string, runs: readonly NewRun[]): Promise<RunViewRow[]> {
  if (runs.length === 0) return [];
  const rows = JSON.stringify(runs.map((run) => toInsertRow(store, tenant, run)));
  // The promise is wrapped in an object so that COMMIT is pipelined with the insert.
  const { inserted } = await store.withTenantTransaction(tenant, (tx) => {
    lockCorrelationKeys(
      tx,
      tenant,
      runs.map(({ correlationKey }) => correlationKey),
    );
    tx.enqueueStatement("SELECT pg_notify($1, '')", JOURNEY_CHANNEL);
    return { inserted: tx.query<RunViewRow>(INSERT_RUNS, rows, runStateCodec.encode(createInitialState())) };
  });
  return inserted;
}
