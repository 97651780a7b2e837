import type { Transaction } from './database.ts';

/** Encodes `bytes` for a `bytea` column that is read from a JSON parameter. */
export function toByteaLiteral(bytes: Buffer): string {
  return `\\x${bytes.toString('hex')}`;
}

/** Formats constants for `IN (...)`. It does not escape them, so `constants` must never come from input. */
export function toSqlList(constants: readonly string[]): string {
  return constants.map((constant) => `'${constant}'`).join(', ');
}

/** Issues a set-based statement whose `$1` is `rows` as JSON, unless there are none. */
export function enqueueForRows(tx: Transaction, sql: string, rows: readonly object[], ...values: unknown[]): void {
  if (rows.length > 0) tx.enqueueStatement(sql, JSON.stringify(rows), ...values);
}
