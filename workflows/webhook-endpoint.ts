import { continueAsNew, defineSignal, setHandler, workflowInfo } from '@temporalio/workflow';
import type { EndpointRef } from '../domain/events/webhooks.ts';
import { executeActivity, retryingActivities } from './activity-proxies.ts';

/** Posts an endpoint's webhook deliveries, and ends when none has been due for the activity's idle timeout. */
export async function runWebhookEndpointWorkflow(ref: EndpointRef): Promise<void> {
  let isSignaled = false;
  setHandler(defineSignal('wake'), () => {
    isSignaled = true;
  });
  while (!workflowInfo().continueAsNewSuggested) {
    isSignaled = false;
    const mayHaveMoreWork = await executeActivity(retryingActivities, 'drainWebhooks', 'Post the due events', ref);
    // A signal during the activity can refer to a delivery that became due after the activity's last check.
    if (!mayHaveMoreWork && !isSignaled) return;
  }
  await continueAsNew<typeof runWebhookEndpointWorkflow>(ref);
}
