import { z } from 'zod';
import { notificationRequestSchema } from '../notification/request.ts';
import type { RecipientIdentity } from '../recipients/recipient.ts';
import { optional, referenceSchema } from '../validation.ts';
import { eventNameSchema, MAX_DATA_BYTES } from './definition.ts';

export const RUN_STATUSES = ['RUNNING', 'COMPLETED', 'EXITED', 'CANCELLED', 'FAILED'] as const;
export type RunStatus = (typeof RUN_STATUSES)[number];

export const STEP_STATUSES = ['PENDING', 'WAITING', 'COMPLETED', 'SKIPPED', 'CANCELLED', 'FAILED'] as const;

const { partyId, accountId, to, language } = notificationRequestSchema.shape;

export const runRequestSchema = z.strictObject({
  partyId,
  accountId,
  to,
  language,
  variables: optional(z.record(z.string(), z.unknown())).describe('Values for conditions, `at` and every template'),
  correlationKey: optional(referenceSchema).describe(
    'The key of the journey events that reach this run. Default: the run id',
  ),
});

export type RunRequest = Partial<z.output<typeof runRequestSchema>>;

export const journeyEventSchema = z.strictObject({
  name: eventNameSchema.describe('The name that `exitOn` or a `wait` step lists'),
  correlationKey: referenceSchema.describe('The event reaches every run with this key'),
  data: optional(z.record(z.string(), z.unknown())).describe(
    `Given to the \`wait\` step as \`data\`. At most ${MAX_DATA_BYTES} bytes`,
  ),
});

export interface RunRef {
  tenant: string;
  id: string;
}

/** The progress of one step. It is stored unencrypted, and times are epoch milliseconds. */
export interface StepRecord {
  status: Exclude<(typeof STEP_STATUSES)[number], 'PENDING'>;
  startedAt: number;
  /** When the step's wait or timeout ends. */
  dueAt?: number;
  endedAt?: number;
  notificationId?: string;
  /** Set if the run was stopped while a gateway had this step's notification. */
  tooLate?: boolean;
  timedOut?: boolean;
  /** The journey event that ended this wait. Each event ends one wait of a run. */
  eventId?: string;
  /** Why the step was skipped or failed. It never contains a value. */
  reason?: string;
}

/** The personal part of a run. It is stored encrypted, and deleted when the run ends. */
export interface RunData {
  request: RunRequest;
  /** Sent in the directory lookup, for a run that an input event started. */
  event?: Pick<RecipientIdentity, 'aggregateId' | 'eventType'>;
  /** The variable `steps`. */
  outputs: Record<string, Record<string, unknown>>;
}

export interface RunState {
  status: RunStatus;
  stepIndex: number;
  /** By step id. A step that has not started has no record. */
  steps: Record<string, StepRecord>;
  /** Set while the current step waits to repeat a failed attempt. */
  retry?: { failureCount: number; firstFailedAt: number; dueAt: number; reason: string };
  exitEvent?: string;
  failReason?: string;
  endedAt?: number;
}

export interface Run {
  id: string;
  startedAt: number;
  /** The `occurredAt` of the Kafka event that started the run. */
  occurredAt?: number;
  state: RunState;
  data: RunData;
}

/** What an activity tells the workflow. It enters Temporal, so it has only ids, indexes and statuses. */
export interface RunProgress {
  status: RunStatus;
  /** The step to execute next. Absent once the run has ended. */
  step?: { index: number; id: string; type: string };
  /** True if the step must not be executed before the next `wake` signal. */
  isWaiting: boolean;
}

export function createInitialState(): RunState {
  return { status: 'RUNNING', stepIndex: 0, steps: {} };
}
