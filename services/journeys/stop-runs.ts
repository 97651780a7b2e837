import { ConflictError } from '../../domain/errors.ts';
import { findExitEvent } from '../../domain/journeys/events.ts';
import type { Run, RunRef } from '../../domain/journeys/run.ts';
import { listNotificationIds, type StopRequest, stopRun } from '../../domain/journeys/transitions.ts';
import type { RunView } from '../../domain/journeys/views.ts';
import { readStopResults } from '../../store/journeys/run-notifications.ts';
import { type RunSnapshot, readRunSnapshot, StaleSnapshotError, writeRun } from '../../store/journeys/run-snapshots.ts';
import { readRunView } from '../../store/journeys/runs.ts';
import { requestRunCancellation } from '../../store/journeys/wake-runs.ts';
import { metrics } from '../../telemetry/metrics.ts';
import type { ServiceContext } from '../context.ts';
import { cancelNotifications } from '../notifications/cancel.ts';

export type StopContext = Pick<ServiceContext, 'store' | 'log' | 'signal'>;

function findStopRequest({
  program,
  run,
  events,
  cancelledAt,
}: RunSnapshot): (StopRequest & { at: number }) | undefined {
  const exitEvent = findExitEvent(program, run, events);
  if (exitEvent && exitEvent.receivedAt <= (cancelledAt ?? Number.POSITIVE_INFINITY))
    return { status: 'EXITED', exitEvent: exitEvent.name, at: exitEvent.receivedAt };
  return cancelledAt === undefined ? undefined : { status: 'CANCELLED', at: cancelledAt };
}

/**
 * If the run has an exit event or a cancellation, cancels its notifications and returns the stopped run, uncommitted.
 * The notifications come first, so that no reader sees a stopped run whose messages can still be sent.
 */
export async function stopRunIfRequested(context: StopContext, snapshot: RunSnapshot): Promise<Run | undefined> {
  const request = findStopRequest(snapshot);
  if (!request) return undefined;
  const { ref, run, now } = snapshot;
  const ids = listNotificationIds(run);
  const readResults = (): ReturnType<typeof readStopResults> =>
    readStopResults(context.store, ref.tenant, ids, request.at);
  const results = ids.length > 0 ? await readResults() : [];
  const queuedIds = results.filter(({ isQueued }) => isQueued).map(({ notificationId }) => notificationId);
  await cancelNotifications(context, ref.tenant, queuedIds);
  return stopRun(run, now, request, queuedIds.length > 0 ? await readResults() : results);
}

/** Call after `run` has been committed in place of the snapshot's. */
export function reportRunEnd(
  { log }: StopContext,
  { ref, run: before, journeyCode }: RunSnapshot,
  { state }: Run,
): void {
  if (before.state.status !== 'RUNNING' || state.status === 'RUNNING') return;
  metrics.endedRuns.inc({ status: state.status });
  if (state.status === 'FAILED') log.warn({ tenant: ref.tenant, runId: ref.id, journeyCode }, 'Journey run failed');
}

/** Repeats `attempt` while its commit loses to a concurrent change of the run. */
export async function retryWhileStale<Result>(attempt: () => Promise<Result>): Promise<Result> {
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof StaleSnapshotError)) throw error;
    }
  }
}

/** Applies a stored exit event or cancellation without waiting for the run's workflow, which would do the same. */
export function applyStopRequest(context: StopContext, ref: RunRef): Promise<void> {
  const { store } = context;
  return retryWhileStale(async () => {
    const snapshot = await readRunSnapshot(store, ref);
    const stopped = snapshot && (await stopRunIfRequested(context, snapshot));
    if (!snapshot || !stopped) return;
    await store.withTenantTransaction(ref.tenant, (tx) =>
      writeRun(tx, store, snapshot, stopped, { isOutsideWorkflow: true }),
    );
    reportRunEnd(context, snapshot, stopped);
  });
}

/** Skips runs that have ended and have nothing left to stop. Returns the ids of the others. */
export async function cancelRuns(context: StopContext, tenant: string, ids: readonly string[]): Promise<string[]> {
  const requestedIds = await requestRunCancellation(context.store, tenant, ids);
  for (const id of requestedIds) await applyStopRequest(context, { tenant, id });
  return requestedIds;
}

/** Cancelling a cancelled run succeeds, so that the request can be retried. */
export async function cancelRun(context: StopContext, ref: RunRef): Promise<RunView> {
  const requestedIds = await cancelRuns(context, ref.tenant, [ref.id]);
  const view = await readRunView(context.store, ref);
  if (requestedIds.length > 0 || view.status === 'CANCELLED') return view;
  throw new ConflictError(`The run is already ${view.status}`);
}
