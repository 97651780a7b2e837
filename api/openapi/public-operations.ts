import { z } from 'zod';
import type { ZodOpenApiOperationObject, ZodOpenApiPathsObject } from 'zod-openapi';
import { WEBHOOK_RESULTS } from '../../services/receipts/receive-webhook.ts';
import { livenessSchema, readinessSchema } from '../resources/health/schemas.ts';
import { API_BASE } from '../route.ts';
import { toContent, toProblemResponses } from './responses.ts';

const receiptResultSchema = z.object({ result: z.enum(WEBHOOK_RESULTS).describe('How the webhook was processed') });

const receiptsOperation: ZodOpenApiOperationObject = {
  tags: ['Receipts'],
  security: [],
  description: "The body and its signature use the gateway's format.",
  responses: {
    200: {
      description: 'OK. An inbound Twilio message gets empty TwiML',
      content: { ...toContent(receiptResultSchema), ...toContent('text/xml') },
    },
    ...toProblemResponses([
      'CC-PLT-4000',
      'CC-PLT-4010',
      'CC-PLT-4040',
      'CC-PLT-4080',
      'CC-PLT-4130',
      'CC-PLT-4290',
      'CC-PLT-5000',
      'CC-PLT-5030',
    ]),
  },
};

const unsubscribeOperation: ZodOpenApiOperationObject = {
  tags: ['Unsubscribing'],
  security: [],
  requestParams: { path: z.object({ token: z.string().min(1).describe("The token in the email's unsubscribe link") }) },
  responses: {
    200: { description: 'An HTML page for the recipient', content: toContent('text/html') },
    404: { description: 'The token is invalid', content: toContent('text/html') },
    ...toProblemResponses(['CC-PLT-4000', 'CC-PLT-5000', 'CC-PLT-5030']),
  },
};

const healthOperation = { tags: ['Health'], security: [] };

/** Operations that require no bearer credential. */
export const PUBLIC_PATHS: ZodOpenApiPathsObject = {
  [`${API_BASE}/webhooks/{providerId}`]: {
    post: {
      ...receiptsOperation,
      operationId: 'receiveReceipts',
      summary: 'Receive receipts from a gateway',
      requestParams: { path: z.object({ providerId: z.guid().describe('Provider id') }) },
    },
  },
  [`${API_BASE}/webhooks/{providerId}/{secret}`]: {
    get: {
      ...receiptsOperation,
      operationId: 'receiveReceiptCallback',
      summary: 'Receive a receipt from Mitake',
      description: "The query string uses the gateway's format.",
      requestParams: {
        path: z.object({
          providerId: z.guid().describe('Provider id'),
          secret: z.string().describe("The provider's `webhookSecret`"),
        }),
      },
      responses: {
        ...receiptsOperation.responses,
        200: {
          description: "Mitake's acknowledgement, or JSON if the callback was ignored",
          content: { ...toContent(receiptResultSchema), ...toContent('text/plain') },
        },
      },
    },
  },
  [`${API_BASE}/notifications/surenotify/webhook`]: {
    post: {
      ...receiptsOperation,
      operationId: 'receiveSureNotifyReceipts',
      summary: "Receive receipts for the default tenant's SureNotify providers",
    },
  },
  '/unsubscribe/{token}': {
    get: {
      ...unsubscribeOperation,
      operationId: 'askToUnsubscribe',
      summary: 'Show the unsubscribe confirmation page',
    },
    post: { ...unsubscribeOperation, operationId: 'unsubscribe', summary: 'Unsubscribe, by form or one-click request' },
  },
  '/healthz': {
    get: {
      ...healthOperation,
      operationId: 'getLiveness',
      summary: 'Check that the process responds',
      responses: { 200: { description: 'OK', content: toContent(livenessSchema) } },
    },
  },
  '/readyz': {
    get: {
      ...healthOperation,
      operationId: 'getReadiness',
      summary: 'Check the availability of PostgreSQL, Temporal and Kafka',
      responses: {
        200: { description: 'Requests are accepted', content: toContent(readinessSchema) },
        503: { description: 'PostgreSQL is unavailable', content: toContent(readinessSchema) },
      },
    },
  },
  '/metrics': {
    get: {
      ...healthOperation,
      operationId: 'getMetrics',
      summary: 'Get Prometheus metrics',
      servers: [{ url: 'http://127.0.0.1:9464', description: 'The port in `TIDINGS_METRICS_PORT`' }],
      responses: { 200: { description: 'OK', content: toContent('text/plain') } },
    },
  },
};

/** Requests that Tidings sends to a tenant's webhook endpoints. */
export const OUTBOUND_WEBHOOKS: ZodOpenApiPathsObject = {
  event: {
    post: {
      operationId: 'onEvent',
      tags: ['Webhook endpoints'],
      summary: 'An event that Tidings posts to your endpoint, signed according to Standard Webhooks',
      security: [],
      requestParams: {
        header: z.object({
          'webhook-id': z.string().describe('The `eventId`; the same for every retry and replay'),
          'webhook-timestamp': z.string().describe('Time of the attempt, in Unix seconds'),
          'webhook-signature': z.string().describe('`v1,` and the base64 HMAC-SHA256 of `id.timestamp.body`'),
        }),
      },
      // A reference, because a zod schema in a request body would generate a second, input variant of the component.
      requestBody: {
        required: true,
        content: { 'application/json': { schema: { $ref: '#/components/schemas/Event' } } },
      },
      responses: { '2XX': { description: 'The event is delivered' } },
    },
  },
};
