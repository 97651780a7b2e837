import {
  condition,
  continueAsNew,
  defineSignal,
  setCurrentDetails,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import type { GroupRef } from '../domain/notification/notification.ts';
import { executeActivity, executeLocalThenRetry, retryingActivities } from './activity-proxies.ts';

/** Receipt waits that end within this time of each other share one activity. */
const MIN_RECEIPT_WAIT_MS = 1_000;

/**
 * Runs the notifications that the dispatcher assigned to one group, until each has ended or is back in the queue. It
 * holds only the group's id. A receipt ends its member in its own commit, so none is signalled.
 */
export async function runGroupWorkflow(ref: GroupRef): Promise<void> {
  let isWoken = false;
  setHandler(defineSignal('wake'), () => {
    isWoken = true;
  });
  let progress = await executeLocalThenRetry('processGroup', 'Render, check suppression and send', ref);
  while (progress) {
    const summary = progress.isRetry ? 'Wait to retry' : 'Wait for receipts';
    setCurrentDetails(summary);
    await condition(() => isWoken, Math.max(progress.dueInMs, progress.isRetry ? 1 : MIN_RECEIPT_WAIT_MS), { summary });
    if (workflowInfo().continueAsNewSuggested) await continueAsNew<typeof runGroupWorkflow>(ref);
    isWoken = false;
    progress = await executeActivity(retryingActivities, 'processGroup', 'Retry, and read receipts', ref);
  }
}
