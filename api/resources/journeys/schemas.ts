import { z } from 'zod';
import { simulationRequestSchema } from '../../../domain/journeys/assumptions.ts';
import { journeyDefinitionSchema } from '../../../domain/journeys/definition.ts';
import { runViewSchema, stepViewSchema } from '../../../domain/journeys/views.ts';
import { templateCodeSchema } from '../../../domain/validation.ts';
import { messageSchema } from '../templates/schemas.ts';

const journeyCodeSchema = templateCodeSchema.describe('Journey code, such as `FRAUD_ESCALATION`');
export const journeyParams = z.object({ code: journeyCodeSchema });

export const saveJourneyBody = journeyDefinitionSchema.meta({
  examples: [
    {
      steps: [
        { id: 'email', type: 'send', templateCode: 'PAYMENT_RECEIVED', preferredChannels: ['EMAIL'] },
        { id: 'seen', type: 'wait', for: { engagement: 'seen', step: 'email' }, timeout: '1d' },
        {
          id: 'sms',
          type: 'send',
          if: 'steps.seen.timedOut',
          templateCode: 'PAYMENT_RECEIVED',
          preferredChannels: ['SMS'],
        },
      ],
      exitOn: ['account.closed'],
    },
  ],
});

export const journeySchema = z
  .object({
    code: journeyCodeSchema,
    revision: z.int().describe('Counts from 1 for each journey'),
    description: z.string().optional().describe('What the journey is for'),
    steps: z.array(z.unknown()).describe('The steps as they were saved, with header values masked'),
    exitOn: z.array(z.string()).optional().describe('The journey events that end a run'),
    savedBy: z.string().describe('The credential that saved this revision'),
    savedAt: z.date().describe('When this revision was saved'),
  })
  .meta({ id: 'Journey' });

export const simulateJourneyBody = simulationRequestSchema.meta({
  examples: [
    {
      partyId: 'P-1001',
      variables: { amount: 15000, currency: 'TWD' },
      events: [{ engagement: 'seen', step: 'email', after: '2h' }],
    },
  ],
});

const simulatedStepSchema = stepViewSchema.omit({ notificationId: true, tooLate: true }).extend({
  messages: z
    .array(messageSchema.omit({ to: true, html: true, htmlSource: true }))
    .describe('What a `send` step renders on each channel. It is submitted at `endedAt`'),
});

export const simulationSchema = runViewSchema
  .pick({ revision: true, status: true, exitEvent: true, failReason: true, startedAt: true, endedAt: true })
  .extend({
    timeZone: z.string().describe('The zone in which `at` was resolved'),
    steps: z.array(simulatedStepSchema).describe('Every step in the order of the definition'),
  })
  .meta({ id: 'JourneySimulation' });
