import { z } from 'zod';
import { CHANNELS } from '../channels/channels.ts';
import { FAIL_CODES } from '../notification/notification.ts';

const EXAMPLE_ID = '4c5c8daf-1889-3dcb-bc66-b2c70fc5ea70';
const EXAMPLE_TIME = '2027-01-04T01:00:02.000Z';

const notificationIdSchema = z.guid().describe("The notification's id");
const channelSchema = z.enum(CHANNELS);

const sentPayloadSchema = z
  .object({
    notificationId: notificationIdSchema,
    channels: z.array(channelSchema).describe('The channels that were sent'),
    sentAt: z.iso.datetime().describe('When the status became `SENT`'),
  })
  .meta({ id: 'SentPayload', examples: [{ notificationId: EXAMPLE_ID, channels: ['SMS'], sentAt: EXAMPLE_TIME }] });

const failedPayloadSchema = z
  .object({
    notificationId: notificationIdSchema,
    failCode: z.enum(FAIL_CODES).describe('The machine-readable cause'),
    failReason: z.string().describe('The cause as text, with addresses masked'),
    failedAt: z.iso.datetime().describe('When the status became `FAILED`'),
  })
  .meta({
    id: 'FailedPayload',
    examples: [{ notificationId: EXAMPLE_ID, failCode: 'REJECTED', failReason: 'HTTP 400', failedAt: EXAMPLE_TIME }],
  });

const bouncedPayloadSchema = z
  .object({
    notificationId: notificationIdSchema,
    channel: channelSchema.describe('The channel of the delivery'),
    kind: z
      .enum(['permanent', 'temporary', 'complaint'])
      .describe('`permanent` and `complaint` also suppress the address'),
    at: z.iso.datetime().describe('The time of the bounce or complaint'),
  })
  .meta({
    id: 'BouncedPayload',
    examples: [{ notificationId: EXAMPLE_ID, channel: 'EMAIL', kind: 'permanent', at: EXAMPLE_TIME }],
  });

const repliedPayloadSchema = z
  .object({
    notificationId: notificationIdSchema,
    replyId: z.guid().describe('Identifies the reply in `GET /replies`, which returns its text'),
    channel: channelSchema.describe('The channel on which the reply arrived'),
    receivedAt: z.iso.datetime().describe('When Tidings received the reply'),
  })
  .meta({
    id: 'RepliedPayload',
    examples: [
      {
        notificationId: EXAMPLE_ID,
        replyId: '0b6f2d0e-53a1-3c7e-9a44-6f1d2c8e7b90',
        channel: 'SMS',
        receivedAt: EXAMPLE_TIME,
      },
    ],
  });

export type RepliedPayload = z.output<typeof repliedPayloadSchema>;

const attemptedPayloadSchema = z
  .object({
    notificationId: notificationIdSchema,
    channel: channelSchema.describe('The channel of the delivery'),
    provider: z.string().nullable().describe('The name of the provider that was called'),
    outcome: z
      .enum(['accepted', 'retryable', 'permanent', 'dead-address', 'account-fault', 'unknown', 'interrupted'])
      .describe(
        '`retryable`: not sent, and may succeed later. `permanent`: the gateway rejected the message. ' +
          '`dead-address`: the address is unreachable. `account-fault`: a provider account error. ' +
          '`unknown`: no usable response arrived. `interrupted`: the worker stopped during the call',
      ),
    reason: z.string().optional().describe('The error text, with addresses masked'),
    messageId: z.string().optional().describe("The gateway's message id"),
    requestId: z.string().optional().describe("The gateway's request id"),
    segments: z.int().optional().describe('SMS only: the number of segments'),
    possibleDuplicate: z.boolean().describe('True if the recipient may receive the message more than once'),
  })
  .meta({
    id: 'AttemptedPayload',
    examples: [
      {
        notificationId: EXAMPLE_ID,
        channel: 'SMS',
        provider: 'main',
        outcome: 'accepted',
        messageId: 'SM87105da94bff44b999e4e6eb90d8eb6a',
        segments: 1,
        possibleDuplicate: false,
      },
    ],
  });

function defineEnvelope<Type extends string, Payload extends z.ZodType>(type: Type, payload: Payload) {
  return z.object({
    eventId: z.guid().describe('Unchanged when the event is redelivered, so it can be used for deduplication'),
    eventType: z.literal(`notification.${type}.v1` as const).describe('Determines the schema of `payload`'),
    aggregateType: z.literal('notification').describe('Always `notification`'),
    aggregateId: notificationIdSchema,
    tenant: z.string().describe("The tenant's slug"),
    sequenceNo: z.int().optional().describe('Counts from 1 for each notification. Absent for attempt events'),
    occurredAt: z.date().describe('When the event occurred'),
    payload,
  });
}

/** `outbox.type` of the event that a journey's `emit` step publishes. */
export const JOURNEY_EVENT_TYPE = 'journey';

const runIdSchema = z.guid().describe("The journey run's id");

const journeyPayloadSchema = z
  .object({
    runId: runIdSchema,
    name: z.string().describe('The `name` of the `emit` step'),
    correlationKey: z.string().nullable().describe("The run's correlation key. Null after erasure"),
  })
  .meta({ id: 'JourneyPayload', examples: [{ runId: EXAMPLE_ID, name: 'fraud.reported', correlationKey: 'A-2001' }] });

const journeyEnvelopeSchema = defineEnvelope(JOURNEY_EVENT_TYPE, journeyPayloadSchema).extend({
  eventType: z.literal('journey.event.v1').describe('Determines the schema of `payload`'),
  aggregateType: z.literal('journey-run').describe('Always `journey-run`'),
  aggregateId: runIdSchema,
  sequenceNo: z.int().describe('Counts from 1 for each run'),
});

export const eventEnvelopeSchema = z
  .discriminatedUnion('eventType', [
    defineEnvelope('sent', sentPayloadSchema).meta({
      id: 'SentEvent',
      title: 'SentEvent',
      description: 'The notification reached the final status `SENT`',
    }),
    defineEnvelope('failed', failedPayloadSchema).meta({
      id: 'FailedEvent',
      title: 'FailedEvent',
      description: 'The notification reached the final status `FAILED`',
    }),
    defineEnvelope('bounced', bouncedPayloadSchema).meta({
      id: 'BouncedEvent',
      title: 'BouncedEvent',
      description: 'A gateway reported a bounce or a complaint',
    }),
    defineEnvelope('replied', repliedPayloadSchema).meta({
      id: 'RepliedEvent',
      title: 'RepliedEvent',
      description: 'The recipient replied',
    }),
    journeyEnvelopeSchema.meta({
      id: 'JourneyEvent',
      title: 'JourneyEvent',
      description: 'A journey run reached an `emit` step',
    }),
    defineEnvelope('attempted', attemptedPayloadSchema).meta({
      id: 'AttemptedEvent',
      title: 'AttemptedEvent',
      description: 'A send attempt finished. Delivered by webhook only',
    }),
  ])
  .meta({ id: 'Event' });

export type EventEnvelope = z.output<typeof eventEnvelopeSchema>;

export type BounceKind = z.output<typeof bouncedPayloadSchema>['kind'];

/** An event that is written to the outbox. */
export type OutputEvent =
  | { type: 'sent'; payload: z.output<typeof sentPayloadSchema> }
  | { type: 'failed'; payload: z.output<typeof failedPayloadSchema> }
  | { type: 'bounced'; payload: z.output<typeof bouncedPayloadSchema> };

/** An event as the store reads it. Its payload was validated by its type when it was written. */
export interface StoredEvent {
  eventId: string;
  type: string;
  /** For a journey's event, the run's id. */
  notificationId: string;
  /** Absent for attempt events, which are delivered only by webhook. */
  sequenceNo?: number;
  occurredAt: Date;
  payload: unknown;
}

export function toEventEnvelope(tenant: string, event: StoredEvent): EventEnvelope {
  const isFromJourney = event.type === JOURNEY_EVENT_TYPE;
  return {
    eventId: event.eventId,
    eventType: isFromJourney ? 'journey.event.v1' : `notification.${event.type}.v1`,
    aggregateType: isFromJourney ? 'journey-run' : 'notification',
    aggregateId: event.notificationId,
    tenant,
    sequenceNo: event.sequenceNo,
    occurredAt: event.occurredAt,
    payload: event.payload,
  } as EventEnvelope;
}
