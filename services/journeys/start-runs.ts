import { IdempotencyConflictError, Problem } from '../../domain/errors.ts';
import { computeRunId } from '../../domain/journeys/ids.ts';
import type { RunView } from '../../domain/journeys/views.ts';
import { insertRuns, type NewRun } from '../../store/journeys/insert-runs.ts';
import { findRunRows, toRunView } from '../../store/journeys/runs.ts';
import type { Store } from '../../store/store.ts';
import { computeRunFingerprint, type PreparedRun, prepareRuns, type RunSubmission } from './prepare-runs.ts';

export interface StartedRun {
  view: RunView;
  /** True if the idempotency key had already been accepted. */
  replayed: boolean;
}

/** Inserts all valid runs in one transaction, and returns one result for each of `prepared`. */
export async function commitRuns(
  store: Store,
  tenant: string,
  prepared: readonly PreparedRun[],
): Promise<(StartedRun | Problem)[]> {
  const runsById = new Map<string, NewRun>();
  for (const { result } of prepared)
    if (!(result instanceof Problem) && !runsById.has(result.id)) runsById.set(result.id, result);
  const insertedRows = await insertRuns(store, tenant, [...runsById.values()]);
  const insertedByRun = new Map<unknown, (typeof insertedRows)[number]>(
    insertedRows.map((row) => [runsById.get(row.id), row]),
  );

  // Includes rejected submissions: an accepted key must still replay after its journey has changed.
  const otherIds = prepared.flatMap(({ submission, result }) =>
    insertedByRun.has(result) ? [] : computeRunId(submission.key),
  );
  const existingRows = otherIds.length > 0 ? await findRunRows(store, tenant, otherIds) : [];
  const existingById = new Map(existingRows.map((row) => [row.id, row]));
  return Promise.all(
    prepared.map(async ({ submission, result }) => {
      const inserted = insertedByRun.get(result);
      if (inserted) return { view: await toRunView(store, tenant, inserted), replayed: false };
      const previous = existingById.get(computeRunId(submission.key));
      if (previous?.requestHash.equals(store.cipher.hash(tenant, computeRunFingerprint(submission))))
        return { view: await toRunView(store, tenant, previous), replayed: true };
      if (!previous && result instanceof Problem) return result;
      const detail =
        previous?.erasedAt === null ? 'with a different body' : 'for a run that has since been purged or erased';
      return new IdempotencyConflictError(`This idempotency key was already used ${detail}`);
    }),
  );
}

export async function startRuns(
  store: Store,
  tenant: string,
  submissions: readonly RunSubmission[],
): Promise<(StartedRun | Problem)[]> {
  return commitRuns(store, tenant, await prepareRuns(store, tenant, submissions));
}
