// Per-statement costs from PostgreSQL's pg_stat_statements. Collecting them adds overhead.
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Stack } from './stack.ts';

const SELECT_STATEMENTS = `
  SELECT format(E'%s µs, %s buffers and %s WAL bytes each; %s calls, %s rows%s\\n  %s\\n',
    round((total_exec_time + total_plan_time) * 1000 / $1::integer), round((shared_blks_hit + shared_blks_read)::numeric / $1, 1),
    round(wal_bytes / $1), calls, rows, CASE WHEN NOT toplevel THEN '; nested in another statement' END,
    left(regexp_replace(query, '\\s+', ' ', 'g'), 600)) AS text
  FROM pg_stat_statements ORDER BY total_exec_time + total_plan_time DESC LIMIT 40`;

const SELECT_TABLES = `
  SELECT format('%s: %s inserts, %s updates (%s HOT), %s deletes, %s rows read by sequential scans, %s + %s index bytes each',
    relname, n_tup_ins, n_tup_upd, n_tup_hot_upd, n_tup_del, seq_tup_read,
    pg_table_size(relid) / $1::integer, pg_indexes_size(relid) / $1) AS text
  FROM pg_stat_user_tables WHERE n_tup_ins > $1 / 1000 ORDER BY pg_total_relation_size(relid) DESC`;

/** Restarts PostgreSQL, so call it before starting Tidings. */
export async function enableStatementStatistics({ servers, installation }: Stack): Promise<void> {
  await installation.sql("ALTER SYSTEM SET shared_preload_libraries = 'pg_stat_statements'");
  await servers.postgres.stop();
  await servers.restartPostgres();
  await installation.sql('CREATE EXTENSION pg_stat_statements');
  await installation.sql("ALTER SYSTEM SET pg_stat_statements.track = 'all'");
  await installation.sql('ALTER SYSTEM SET pg_stat_statements.track_planning = on');
  await installation.sql('SELECT pg_reload_conf()');
}

export async function resetStatementStatistics({ query }: Stack): Promise<void> {
  await query('SELECT pg_stat_statements_reset()');
}

/** Writes `statements.txt` in `directory`, with each cost divided by `divisor`. Times are elapsed time, not CPU time. */
export async function writeStatementStatistics({ query }: Stack, directory: string, divisor: number): Promise<void> {
  const statements = await query<{ text: string }>(SELECT_STATEMENTS, divisor);
  const tables = await query<{ text: string }>(SELECT_TABLES, divisor);
  await mkdir(directory, { recursive: true });
  await writeFile(
    join(directory, 'statements.txt'),
    [...statements, ...tables].map(({ text }) => `${text}\n`).join(''),
  );
}
