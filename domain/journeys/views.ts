import { z } from 'zod';
import { STEP_TYPES } from './definition.ts';
import { listReachableSteps, type Program } from './program.ts';
import { RUN_STATUSES, type RunState, STEP_STATUSES } from './run.ts';

export const stepViewSchema = z.object({
  id: z.string().describe("The step's id"),
  type: z.enum(STEP_TYPES).describe("The step's type"),
  status: z
    .enum(STEP_STATUSES)
    .describe(
      'A `send` step is `COMPLETED` once its notification is submitted, and `CANCELLED` if the end of the run stopped it',
    ),
  notificationId: z.guid().nullable().describe('The notification that a `send` step submitted'),
  startedAt: z.date().nullable().describe('When the run reached the step'),
  dueAt: z.date().nullable().describe('When its delay or timeout ends, or the time that `at` gives'),
  endedAt: z.date().nullable().describe('When the step ended'),
  timedOut: z.boolean().nullable().describe('For a `wait` step that has ended: true if nothing arrived in time'),
  tooLate: z.boolean().describe('True if an exit event or a cancellation came too late to stop the notification'),
  reason: z.string().nullable().describe('Why the step was skipped, failed, or is being retried'),
});

export const runViewSchema = z
  .object({
    runId: z.guid().describe('Derived from the idempotency key'),
    journeyCode: z.string().describe("The journey's code"),
    revision: z.int().describe('The revision that the run started with, and keeps'),
    status: z.enum(RUN_STATUSES).describe('`EXITED`: an event in `exitOn` or an `exit` step ended the run'),
    partyId: z
      .string()
      .nullable()
      .describe("The request's, or the one that the stored recipient or the directory names"),
    accountId: z.string().nullable().describe("The request's"),
    correlationKey: z.string().nullable().describe('The key of the events that reach the run. Null after erasure'),
    exitEvent: z.string().nullable().describe('The name of the event that ended the run'),
    failReason: z.string().nullable().describe('The step that failed, and why'),
    workflowId: z.string().nullable().describe('The Temporal workflow id; null until the workflow starts'),
    startedAt: z.date().describe('When the run was accepted'),
    endedAt: z.date().nullable().describe('When the status became final'),
    erasedAt: z.date().nullable().describe("When the run's personal data was erased"),
    steps: z.array(stepViewSchema).describe('Every step in the order of the definition, including those in branches'),
  })
  .meta({ id: 'JourneyRun' });

export type StepView = z.output<typeof stepViewSchema>;
export type RunView = z.output<typeof runViewSchema>;

export function toNullableDate(epochMs: number | undefined): Date | null {
  return epochMs === undefined ? null : new Date(epochMs);
}

export function toStepViews(program: Program, state: RunState): StepView[] {
  const remainingSteps = listReachableSteps(program, state.stepIndex);
  const remainingStatus = state.status === 'RUNNING' ? 'PENDING' : 'CANCELLED';
  return program.steps.map((programStep) => {
    const { id, type } = programStep.step;
    const record = state.steps[id];
    const retry = programStep.index === state.stepIndex ? state.retry : undefined;
    return {
      id,
      type,
      status:
        record?.status ?? (retry ? 'WAITING' : remainingSteps.includes(programStep) ? remainingStatus : 'SKIPPED'),
      notificationId: record?.notificationId ?? null,
      startedAt: toNullableDate(record?.startedAt),
      dueAt: toNullableDate(record?.dueAt),
      endedAt: toNullableDate(record?.endedAt),
      timedOut: record?.timedOut ?? null,
      tooLate: record?.tooLate ?? false,
      reason: record?.reason ?? retry?.reason ?? null,
    };
  });
}
