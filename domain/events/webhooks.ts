export const WEBHOOK_EVENTS = [
  'notification.attempted',
  'notification.sent',
  'notification.failed',
  'notification.bounced',
  'notification.replied',
  'journey.event',
] as const;

/** A tenant's URL that receives notification events. */
export interface WebhookEndpoint {
  name: string;
  url: string;
  events: (typeof WEBHOOK_EVENTS)[number][];
  secret: string;
  enabled: boolean;
}

export interface EndpointRef {
  tenant: string;
  /** The endpoint's name. */
  endpoint: string;
}

export const WEBHOOK_STATUSES = ['PENDING', 'DELIVERED', 'FAILED'] as const;
export type WebhookStatus = (typeof WEBHOOK_STATUSES)[number];

export interface WebhookAttempt {
  at: string;
  /** The HTTP status. Absent if there was no response. */
  status?: number;
  error?: string;
}
