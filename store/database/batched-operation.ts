import { isUnavailableError } from '../../domain/errors.ts';
import { createBatcher } from '../../lib/batcher.ts';
import type { Database } from './database.ts';

const MAX_ITEMS_PER_RUN = 200;

/**
 * Turns `run`, which returns one result per item, into a function of one item. Concurrent calls for a tenant share a
 * run. A call never joins a run that has begun, so it sees every commit that preceded it.
 */
export function createBatchedOperation<Target extends Database, Item, Result>(
  run: (database: Target, tenant: string, items: Item[]) => Promise<Result[]>,
): (database: Target, tenant: string, item: Item) => Promise<Result> {
  const batchers = new WeakMap<Target, (tenant: string, item: Item) => Promise<Result>>();
  const createDatabaseBatcher = (database: Target): ((tenant: string, item: Item) => Promise<Result>) =>
    createBatcher({
      maxSize: MAX_ITEMS_PER_RUN,
      isBatchWideError: isUnavailableError,
      run: (tenant, items: Item[]) => run(database, tenant, items),
    });
  return (database, tenant, item) => batchers.getOrInsertComputed(database, createDatabaseBatcher)(tenant, item);
}
