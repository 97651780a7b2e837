import { type Client, WorkflowExecutionAlreadyStartedError, type WorkflowOptions } from '@temporalio/client';
import { buildRunWorkflowId } from '../../domain/journeys/ids.ts';
import type { ClaimedRun } from '../../store/journeys/run-claims.ts';
import type { journey } from '../../workflows/index.ts';

/** Signals the run's workflow, and starts it if it is not running. */
export async function wakeJourneyWorkflow(
  client: Client,
  run: ClaimedRun,
  commonOptions: Pick<WorkflowOptions, 'taskQueue' | 'typedSearchAttributes'>,
): Promise<void> {
  const { tenant, id, journeyCode, isFirstClaim } = run;
  const options = {
    workflowId: buildRunWorkflowId(run),
    ...commonOptions,
    args: [{ tenant, id }] satisfies Parameters<typeof journey>,
    priority: { priorityKey: 4, fairnessKey: tenant },
    staticSummary: journeyCode,
  };
  if (isFirstClaim) {
    try {
      // An eager start saves a round trip, but cannot carry a signal.
      await client.workflow.start<typeof journey>('journey', { ...options, requestEagerStart: true });
      return;
    } catch (error) {
      // The workflow can outlive a database that was restored from a backup.
      if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
    }
  }
  await client.workflow.signalWithStart<typeof journey>('journey', { ...options, signal: 'wake' });
}
