export { runGroupWorkflow as group } from './group.ts';
export { runJourneyWorkflow as journey } from './journey.ts';
export { runNotificationWorkflow as notification } from './notification.ts';
export { runPurgeWorkflow as purge } from './purge.ts';
export { runWebhookWorkflow as webhook } from './webhook.ts';
export { runWebhookEndpointWorkflow as webhookEndpoint } from './webhook-endpoint.ts';
