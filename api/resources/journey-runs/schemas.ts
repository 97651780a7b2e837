import { z } from 'zod';
import { journeyEventSchema, RUN_STATUSES, runRequestSchema } from '../../../domain/journeys/run.ts';
import { referenceSchema, templateCodeSchema } from '../../../domain/validation.ts';
import { paginationShape } from '../common-schemas.ts';

export const runParams = z.object({ runId: z.string().max(100).describe('Run id') });

export const startRunBody = runRequestSchema.meta({
  examples: [{ partyId: 'P-1001', variables: { amount: 15000, currency: 'TWD' }, correlationKey: 'A-2001' }],
});

export const listRunsQuery = z.strictObject({
  ...paginationShape,
  journeyCode: templateCodeSchema.optional().describe('Filters by journey'),
  partyId: referenceSchema.optional().describe('Filters by party id'),
  accountId: referenceSchema.optional().describe('Filters by account id'),
  status: z.enum(RUN_STATUSES).optional().describe('Filters by status'),
  correlationKey: referenceSchema.optional().describe('Filters by correlation key'),
});

export const journeyEventBody = journeyEventSchema.meta({
  examples: [{ name: 'payment.received', correlationKey: 'A-2001', data: { amount: 15000 } }],
});

export const recordedEventSchema = z.object({
  eventId: z.guid().describe('Derived from the idempotency key, if there is one'),
});
