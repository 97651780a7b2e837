import { buildDefaultExpirySql, buildDueTimeSql } from './schedule-sql.ts';

const INPUT_COLUMNS_SQL = `
  id uuid, year_month text, template_code text, template_revision integer, origin text, mode text, priority text,
  sensitive boolean, mandatory boolean, category text, party_id text, account_id text, named_channels text[],
  resend_of uuid, cancellation_hash text, batch_id uuid, batch_row integer, digest_hash text, digest_size integer,
  request_hash text, request text, send_at timestamptz, held_until timestamptz, expires_at timestamptz,
  lifetime_ms float8, window_ms float8, lane text, plan text`;

const COPIED_COLUMNS_SQL = `id, number, year_month, template_code, template_revision, origin, mode, priority, sensitive,
  mandatory, category, party_id, account_id, named_channels, resend_of, batch_id, batch_row, digest_size, send_at,
  held_until, lifetime_ms`;
const BINARY_COLUMNS = ['cancellation_hash', 'digest_hash', 'request_hash', 'request'];

// Rows are numbered in input order, but keys are inserted in id order, so that concurrent inserts of the same keys
// cannot deadlock.
const INSERT_KEYS_SQL = `inserted_keys AS (
  INSERT INTO accepted_keys (notification_id) SELECT id FROM input ORDER BY id
  ON CONFLICT ON CONSTRAINT accepted_keys_pkey DO NOTHING RETURNING notification_id),`;
const IS_NEW_KEY_SQL = '(id IN (SELECT notification_id FROM inserted_keys)) IS TRUE';

interface InsertOptions {
  /** Returns at most one row, with the three columns of `SerializedNotifications`. */
  sourceSql: string;
  /** Records each id as an accepted idempotency key, and skips the ids that already are. */
  recordsKeys: boolean;
}

/**
 * Returns a `WITH` clause that inserts notifications with their deliveries and queue rows. The main query can read
 * `input`, and `inserted_notifications`.
 */
export function buildInsertSql({ sourceSql, recordsKeys }: InsertOptions): string {
  const isNewSql = recordsKeys ? IS_NEW_KEY_SQL : 'true';
  return `
    WITH source (shared_values, notification_rows, delivery_rows) AS (${sourceSql}), input AS MATERIALIZED (
      SELECT input_row.*, nextval('notification_numbers') AS number,
        greatest(date_trunc('milliseconds', now()), input_row.send_at, input_row.held_until)
          + input_row.window_ms * interval '1 ms' AS released_at
      FROM source, json_to_record(shared_values) AS shared (${INPUT_COLUMNS_SQL}),
        json_populate_recordset(shared, notification_rows) AS input_row (${INPUT_COLUMNS_SQL})
    ), ${recordsKeys ? INSERT_KEYS_SQL : ''} inserted_deliveries AS (
      INSERT INTO deliveries (notification_id, channel, slot, letter, address_hash)
      SELECT id, channel, slot, decode(letter, 'base64'), decode(address_hash, 'base64')
      FROM source, json_to_recordset(delivery_rows) AS (id uuid, channel text, slot integer, letter text, address_hash text)
      WHERE ${isNewSql}
    ), inserted_queue_rows AS (
      INSERT INTO queue (notification_id, number, priority, lane, plan, due_at)
      SELECT id, number, priority, lane, plan::jsonb, ${buildDueTimeSql('released_at')}
      FROM input WHERE digest_hash IS NULL AND ${isNewSql}
    ), inserted_jobs AS (
      INSERT INTO jobs (kind, subject, due_at) SELECT 'close-digest', id, released_at
      FROM input WHERE digest_hash IS NOT NULL AND ${isNewSql}
    ), inserted_notifications AS (
      INSERT INTO notifications (${COPIED_COLUMNS_SQL}, ${BINARY_COLUMNS}, expires_at, expiry_is_fixed)
      SELECT ${COPIED_COLUMNS_SQL}, ${BINARY_COLUMNS.map((column) => `decode(${column}, 'base64')`)},
        coalesce(expires_at, ${buildDefaultExpirySql('released_at')}), expires_at IS NOT NULL
      FROM input WHERE ${isNewSql}
      RETURNING id, number, created_at, expires_at)`;
}
