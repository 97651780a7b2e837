import { z } from 'zod';
import { optional } from '../../../domain/validation.ts';
import { DEAD_LETTER_REASONS, DEAD_LETTER_STATUSES } from '../../../store/events/dead-letters.ts';
import { createdAtSchema, paginationShape } from '../common-schemas.ts';

export const REPLAY_BATCH_SIZE = 500;

const reasonSchema = z.enum(DEAD_LETTER_REASONS);

export const deadLetterParams = z.object({ deadLetterId: z.guid().describe('Dead letter id') });

export const listDeadLettersQuery = z.strictObject({
  ...paginationShape,
  status: z.enum(DEAD_LETTER_STATUSES).default('OPEN').describe('Filters by status'),
  reason: reasonSchema.optional().describe('Filters by reason'),
  topic: z.string().optional().describe('Filters by Kafka topic'),
});

export const replayDeadLettersBody = z
  .strictObject({
    ids: optional(z.array(z.guid()).max(REPLAY_BATCH_SIZE)).describe('Dead letter ids. Required without `reason`'),
    reason: optional(reasonSchema).describe('Filters by reason. Required without `ids`'),
    topic: optional(z.string()).describe('Filters by Kafka topic'),
    cursor: optional(z.string().max(1000)).describe('The `nextCursor` of the previous response'),
  })
  // An unfiltered replay would also send events that were rejected as `STALE` or `TOO_OLD`.
  .refine(({ ids, reason }) => ids ?? reason, 'must have ids or a reason')
  .meta({ examples: [{ reason: 'REFUSED' }] });

export const deadLetterSchema = z
  .object({
    id: z.guid().describe('Dead letter id'),
    topic: z.string().describe('Kafka topic of the record'),
    partition: z.int().describe('Kafka partition of the record'),
    offset: z.string().describe('Kafka offset of the record, as a decimal string'),
    eventId: z.string().nullable().describe("The event's id; null if it could not be parsed"),
    eventType: z.string().nullable().describe("The event's type; null if it could not be parsed"),
    reason: z.enum(DEAD_LETTER_REASONS).describe('Why the event created no notification'),
    detail: z.string().describe('Error message'),
    status: z.enum(DEAD_LETTER_STATUSES).describe('`OPEN` until it is replayed or discarded'),
    notificationId: z.guid().nullable().describe('The notification that a replay created'),
    createdAt: createdAtSchema,
  })
  .meta({ id: 'DeadLetter' });

export const deadLetterDetailSchema = deadLetterSchema.extend({
  headers: z.record(z.string(), z.string()).optional().describe('Headers of the Kafka record. Present with `value`'),
  value: z
    .string()
    .nullish()
    .describe(
      'Value of the Kafka record, with chat webhooks and push endpoints masked. Requires the scope `reveal`; absent if the topic has a sensitive template',
    ),
});
