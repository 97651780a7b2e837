import {
  condition,
  continueAsNew,
  defineSignal,
  setCurrentDetails,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import type { RunRef, RunStatus } from '../domain/journeys/run.ts';
import { executeLocalThenRetry } from './activity-proxies.ts';

/**
 * Interprets one run, with one activity for each step of its definition. The activity reads the position from
 * PostgreSQL, so this workflow resumes a run whose history was lost.
 *
 * It sets no timers. The scheduler signals `wake` when a wait ends, a few runs at a time, so that many runs that fall
 * due together cannot fill the worker. Workflows outlive a deploy: change this under `patched()`.
 */
export async function runJourneyWorkflow(ref: RunRef): Promise<RunStatus> {
  let isWoken = false;
  setHandler(defineSignal('wake'), () => {
    isWoken = true;
  });

  for (let summary = 'Start or resume'; !workflowInfo().continueAsNewSuggested;) {
    isWoken = false;
    const { status, step, isWaiting } = await executeLocalThenRetry('advanceRun', summary, ref);
    // A signal during the last activity can announce an exit event, which still cancels what has not been sent.
    if (!step && !isWoken) return status;
    summary = step ? `Step ${step.index + 1}: ${step.type} ${step.id}` : 'Stop';
    if (!isWaiting) continue;
    setCurrentDetails(summary);
    await condition(() => isWoken);
  }
  return continueAsNew<typeof runJourneyWorkflow>(ref);
}
