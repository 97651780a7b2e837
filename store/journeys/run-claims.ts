import type { RunRef } from '../../domain/journeys/run.ts';
import type { Store } from '../store.ts';

/** After this, the run is woken again, which also restarts a workflow that Temporal has lost. */
export const CLAIM_EXPIRY_SQL = "now() + interval '15 s'";

/** Bounds the concurrent calls of one process to one journey's service. */
const MAX_CLAIMS_PER_JOURNEY = 50;

/** The runs of one journey. They are served in turn with those of other journeys. */
export interface RunPartition {
  tenant: string;
  journeyCode: string;
}

export interface ClaimedRun extends RunRef {
  journeyCode: string;
  isFirstClaim: boolean;
}

const CLAIM_RUNS = `
  WITH own_claims AS MATERIALIZED (SELECT journey_code, due_at FROM journey_runs WHERE claimed_by = $1)
  UPDATE journey_runs SET claimed_by = $1, due_at = ${CLAIM_EXPIRY_SQL}, claim_count = claim_count + 1, is_fetching = false
  WHERE ctid = ANY(ARRAY(
    SELECT ctid FROM journey_runs WHERE journey_code = $2 AND due_at <= now() ORDER BY due_at
    LIMIT least($3, greatest(0,
      ${MAX_CLAIMS_PER_JOURNEY} - (SELECT count(*) FROM own_claims WHERE journey_code = $2 AND due_at > now())))
    FOR NO KEY UPDATE SKIP LOCKED))
  RETURNING id, claim_count = 1 AS "isFirstClaim"`;

/** Claims up to `limit` due runs for the process `ownerId`. A claim ends when its run waits or ends. */
export async function claimDueRuns(
  store: Store,
  ownerId: string,
  partition: RunPartition,
  limit: number,
): Promise<ClaimedRun[]> {
  const { tenant, journeyCode } = partition;
  const rows = await store.queryAsTenant<ClaimedRun>(tenant, CLAIM_RUNS, ownerId, journeyCode, limit);
  return rows.map((row) => ({ ...row, ...partition }));
}

/** Extends the claim over a call to a tenant's service, during which it does not count against other journeys. */
export async function markRunFetching(store: Store, { tenant, id }: RunRef, version: number): Promise<void> {
  const sql = `
    UPDATE journey_runs SET is_fetching = true, due_at = now() + interval '30 s' WHERE id = $1 AND version = $2`;
  await store.queryAsTenant(tenant, sql, id, version);
}
