import { executeActivity, retryingActivities } from './activity-proxies.ts';

/**
 * The workflow of a webhook delivery that version 0.1.0 created. At the time of the next attempt, its activity passes
 * the delivery to the endpoint's workflow.
 */
export function runWebhookWorkflow(tenant: string, deliveryId: string): Promise<void> {
  return executeActivity(retryingActivities, 'postWebhook', 'Post the event', tenant, deliveryId);
}
