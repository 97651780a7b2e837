import { z } from 'zod';
import { eventEnvelopeSchema } from '../../../domain/events/output-events.ts';
import { WEBHOOK_EVENTS, WEBHOOK_STATUSES } from '../../../domain/events/webhooks.ts';
import { nameSchema, optional } from '../../../domain/validation.ts';
import { httpUrlSchema } from '../../../providers/config-fields.ts';
import { webhookSecretSchema } from '../../../providers/http/standard-webhooks.ts';
import { createdAtSchema, notificationIdSchema, paginationShape } from '../common-schemas.ts';

export const endpointParams = z.object({ name: nameSchema.describe('Your name for the endpoint') });

export const webhookDeliveryParams = endpointParams.extend({ deliveryId: z.guid().describe('Webhook delivery id') });

export const saveEndpointBody = z
  .strictObject({
    url: httpUrlSchema.describe('The URL to post events to'),
    events: optional(z.array(z.enum(WEBHOOK_EVENTS)).min(1)).describe('Event types to post. Default: all'),
    secret: optional(webhookSecretSchema).describe(
      'Signing secret: `whsec_` followed by base64. Default: the current secret, or a generated one for a new endpoint',
    ),
    enabled: optional(z.boolean()).describe('If false, no events are posted. Default: true'),
  })
  .meta({ examples: [{ url: 'https://example.com/hooks/tidings' }] });

export const listWebhookDeliveriesQuery = z.strictObject({
  ...paginationShape,
  status: z.enum(WEBHOOK_STATUSES).optional().describe('Filters by status'),
  notificationId: z.guid().optional().describe('Filters by notification id'),
});

export const webhookEndpointSchema = z
  .object({
    name: z.string().describe('Endpoint name'),
    url: z.string().describe('The URL that events are posted to'),
    events: z.array(z.enum(WEBHOOK_EVENTS)).describe('Event types that are posted'),
    enabled: z.boolean().describe('If false, no events are posted'),
    secret: z.string().optional().describe('Signing secret. Returned only by the request that generated it'),
  })
  .meta({ id: 'WebhookEndpoint' });

export type WebhookEndpointView = z.output<typeof webhookEndpointSchema>;

const attemptSchema = z.object({
  at: z.iso.datetime().describe('Time of the attempt'),
  status: z.int().optional().describe('HTTP status of the response'),
  error: z.string().optional().describe('Error message, if there was no response'),
});

export const webhookDeliverySchema = z
  .object({
    id: z.guid().describe('Webhook delivery id'),
    endpoint: z.string().describe('Endpoint name'),
    notificationId: notificationIdSchema,
    event: eventEnvelopeSchema,
    status: z.enum(WEBHOOK_STATUSES).describe('Status of the webhook delivery'),
    attempts: z.array(attemptSchema).describe('HTTP attempts, oldest first'),
    createdAt: createdAtSchema,
  })
  .meta({ id: 'WebhookDelivery' });
