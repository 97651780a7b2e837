import { z } from 'zod';
import { routeDefinitionSchema, topicSchema } from '../../../domain/events/event-routes.ts';
import { richContentSchema } from '../../../domain/templates/template-fields.ts';
import { nameSchema, tenantSlugSchema } from '../../../domain/validation.ts';
import { DEAD_LETTER_REASONS } from '../../../store/events/dead-letters.ts';
import { channelSchema } from '../common-schemas.ts';
import { tenantParams } from '../tenants/schemas.ts';

export const routeParams = z.object({ name: nameSchema.describe('Your name for the route') });

export const topicParams = tenantParams.extend({ topic: topicSchema.describe('The Kafka topic') });

export const saveRouteBody = routeDefinitionSchema
  .extend({
    name: z.string().optional().describe('Must equal the name in the path, so that a route that was read can be saved'),
    tenant: tenantSlugSchema
      .optional()
      .describe("The route's tenant. Default: the caller's. Another tenant requires the scope `admin`"),
  })
  .meta({
    examples: [
      {
        topic: 'cc.payment.payment.posted',
        eventType: 'payment.payment.posted.v1',
        if: 'payload.amount >= 100000',
        templateCode: 'PAYMENT_RECEIVED',
        variables: { amount: 'payload.amount', currency: 'payload.currency' },
      },
    ],
  });

export const routeSchema = z
  .object({
    name: z.string().describe('Route name'),
    tenant: z.string().describe('Tenant slug'),
    ...routeDefinitionSchema.shape,
  })
  .meta({ id: 'Route' });

export type RouteView = z.output<typeof routeSchema>;

export const testRouteBody = z.looseObject({}).meta({
  description:
    "An input event or a structured CloudEvent. `eventId` is optional, and `eventType` defaults to the route's",
  examples: [{ payload: { partyId: 'p-1', amount: 150000, currency: 'TWD' } }],
});

export const routeTestResultSchema = z
  .object({
    result: z.enum(['accepted', 'filtered', 'dead-letter']).describe('What the consumer would do with the event'),
    reason: z.enum(DEAD_LETTER_REASONS).optional().describe('With `dead-letter`: the reason'),
    detail: z.string().optional().describe('With `dead-letter`: the cause as text'),
    action: z
      .enum(['send', 'start', 'signal', 'cancel'])
      .optional()
      .describe('The action of `templateCode`, `journeyCode`, `journeyEvent` or `cancelKey`'),
    request: z.record(z.string(), z.unknown()).optional().describe('The body of the equivalent API call'),
    messages: z
      .array(
        z.object({
          channel: channelSchema,
          subject: z.string().optional().describe('The rendered subject'),
          body: z.string().describe('The rendered body, without the email layout'),
          ...richContentSchema.shape,
        }),
      )
      .optional()
      .describe('With `send`: the message of each channel'),
  })
  .meta({ id: 'RouteTestResult' });

export const tenantTopicSchema = z
  .object({ topic: z.string().describe('The Kafka topic'), tenant: z.string().describe('Tenant slug') })
  .meta({ id: 'Topic' });
