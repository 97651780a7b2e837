import { z } from 'zod';
import type { JourneyDefinition } from '../../domain/journeys/definition.ts';
import type { RunData, RunState } from '../../domain/journeys/run.ts';
import { defineCodec, definePublicShape } from './codec.ts';

/** `journey_revisions.definition` */
export const journeyDefinitionCodec = defineCodec<JourneyDefinition>(
  'journey definition',
  definePublicShape({ steps: z.array(z.unknown()) }),
);

const jsonObjectSchema = z.record(z.string(), z.unknown());

/** `journey_runs.data` */
export const runDataCodec = defineCodec<RunData>(
  'run data',
  z.strictObject({
    request: definePublicShape<RunData['request']>(),
    event: z.strictObject({ aggregateId: z.string().optional(), eventType: z.string().optional() }).optional(),
    outputs: z.record(z.string(), jsonObjectSchema),
  }),
);

/** `journey_runs.state` */
export const runStateCodec = defineCodec<RunState>(
  'run state',
  z.strictObject({
    status: z.enum(['RUNNING', 'COMPLETED', 'EXITED', 'CANCELLED', 'FAILED']),
    stepIndex: z.int(),
    steps: z.record(
      z.string(),
      z.strictObject({
        status: z.enum(['WAITING', 'COMPLETED', 'SKIPPED', 'CANCELLED', 'FAILED']),
        startedAt: z.int(),
        dueAt: z.int().optional(),
        endedAt: z.int().optional(),
        notificationId: z.string().optional(),
        tooLate: z.boolean().optional(),
        timedOut: z.boolean().optional(),
        eventId: z.string().optional(),
        reason: z.string().optional(),
      }),
    ),
    retry: z
      .strictObject({ failureCount: z.int(), firstFailedAt: z.int(), dueAt: z.int(), reason: z.string() })
      .optional(),
    exitEvent: z.string().optional(),
    failReason: z.string().optional(),
    endedAt: z.int().optional(),
  }),
);

/** `journey_events.data` */
export const journeyEventDataCodec = defineCodec('journey event data', z.strictObject({ data: jsonObjectSchema }));
