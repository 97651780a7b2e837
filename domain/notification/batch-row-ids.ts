import { memoize } from '../../lib/memoize.ts';
import { createNameUuid } from './ids.ts';

const ROW_HEX_DIGITS = 8;

const getBatchHash = memoize((batchId: string) => ({
  prefix: createNameUuid(`batch-rows:${batchId}`).slice(0, -ROW_HEX_DIGITS),
}));

/**
 * A hash of the batch id that ends in the row number. Consecutive rows are then adjacent in every index on the
 * notification id, whereas each random id would read and write another page once the indexes outgrow the cache.
 */
export function computeBatchRowId(batchId: string, row: number): string {
  return `${getBatchHash(batchId).prefix}${row.toString(16).padStart(ROW_HEX_DIGITS, '0')}`;
}
