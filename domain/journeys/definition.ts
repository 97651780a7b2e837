import { z } from 'zod';
import { createDurationSchema } from '../../lib/durations.ts';
import { createEmailSourcesShape } from '../notification/email-sources.ts';
import { notificationRequestSchema } from '../notification/request.ts';
import { nameSchema, optional } from '../validation.ts';

/** Includes the steps inside branches. */
export const MAX_STEPS = 100;
export const MAX_BRANCH_DEPTH = 5;
export const MAX_RUN_DURATION = '400d';
export const MAX_DEFINITION_BYTES = 256 * 1024;
/** The limit on the JSON that an event or a `fetch` gives to later steps. */
export const MAX_DATA_BYTES = 32 * 1024;
export const DEFAULT_FETCH_TIMEOUT = '10m';
const MAX_CASES = 20;
const MAX_EXIT_EVENTS = 20;
const MAX_HEADERS = 20;

export const STEP_TYPES = ['send', 'delay', 'wait', 'branch', 'fetch', 'emit', 'exit'] as const;

const stepIdSchema = z
  .string()
  .regex(/^[A-Za-z][\w-]{0,62}$/, 'must be a letter followed by up to 62 letters, digits, "_" or "-"')
  .refine((id) => !(id in Object.prototype) && id !== 'size', 'is a reserved word');

export const eventNameSchema = nameSchema;

const conditionSchema = z.string().min(1).max(2000);
const waitDurationSchema = createDurationSchema('1ms', MAX_RUN_DURATION);

const commonShape = {
  id: stepIdSchema.describe('Unique in the journey. Later steps read the result as `steps.<id>`'),
  if: optional(conditionSchema).describe(
    'A Liquid condition over `variables`, `recipient` and `steps`. The step is skipped unless it holds',
  ),
};

const scheduleSchema = z.strictObject({
  date: z
    .string()
    .max(200)
    .regex(/^(variables|steps)(\.[^.\s]+)+$/, 'must be a path, such as "variables.dueDate"')
    .describe('The path of a date, or of a time with an offset, in `variables` or `steps`'),
  offset: optional(
    z.string().regex(/^[+-]?\d{1,4}[smhd]$/, 'must be an integer and a unit (s, m, h or d), such as "-7d"'),
  ).describe('Added to the date. `d` counts calendar days'),
  time: optional(z.string().regex(/^([01]\d|2[0-3]):[0-5]\d$/, 'must be a time of day, such as "09:00"')).describe(
    "The time of day in the recipient's zone. Default: that of `date`, or 00:00",
  ),
});

const sendStepSchema = z.strictObject({
  ...commonShape,
  type: z.literal('send').describe('Submits a notification'),
  ...notificationRequestSchema.shape,
  ...createEmailSourcesShape(z.string().min(1), 'Each string is Liquid over `variables` and `steps`'),
  at: optional(scheduleSchema).describe('When to submit. The step is skipped if this had passed when the run started'),
});

const delayStepSchema = z.strictObject({
  ...commonShape,
  type: z.literal('delay').describe('Waits for a fixed duration'),
  duration: waitDurationSchema,
});

const WAIT_KINDS = ['event', 'engagement', 'result', 'reply'] as const;

const waitTargetSchema = z
  .strictObject({
    event: optional(eventNameSchema).describe('The name of a journey event. Gives `data`'),
    engagement: optional(z.enum(['seen', 'clicked'])).describe('An engagement with the notification of `step`'),
    result: optional(z.literal(true)).describe('The final status of the notification of `step`. Gives `status`'),
    reply: optional(z.literal(true)).describe('A reply to a notification of this run. Gives `text`'),
    step: optional(stepIdSchema).describe('An earlier `send` step. Required with `engagement` and `result`'),
  })
  .refine(
    (target) => WAIT_KINDS.filter((kind) => target[kind] !== undefined).length === 1,
    `must have exactly one of ${WAIT_KINDS.join(', ')}`,
  )
  .refine(({ engagement, result, step }) => ((engagement ?? result) === undefined) === (step === undefined), {
    path: ['step'],
    error: 'is required with engagement and result, and not allowed otherwise',
  });

const waitStepSchema = z.strictObject({
  ...commonShape,
  type: z.literal('wait').describe('Waits for an event, an engagement, a result or a reply. Gives `timedOut`'),
  for: waitTargetSchema.describe('What to wait for'),
  timeout: waitDurationSchema,
});

const headerNameSchema = z
  .string()
  .regex(
    /^(?!(host|connection|content-length|content-type|transfer-encoding|upgrade|expect|keep-alive)$)[\w-]{1,100}$/i,
  );

const headersSchema = z
  .record(
    headerNameSchema,
    z
      .string()
      .max(4096)
      .regex(/^[!-~]([ -~]*[!-~])?$/, 'must be printable ASCII, with no space at either end'),
  )
  .refine((headers) => Object.keys(headers).length <= MAX_HEADERS, `must have at most ${MAX_HEADERS} headers`);

const fetchStepSchema = z.strictObject({
  ...commonShape,
  type: z.literal('fetch').describe('Calls your service. Gives its JSON response as `data`'),
  url: z.string().max(2000).describe('Its path and query can contain `{{ }}` outputs, which are percent-encoded'),
  method: optional(z.enum(['GET', 'POST'])).describe(
    "Default: `GET`. `POST` sends the run's ids and `variables` as JSON",
  ),
  headers: optional(headersSchema).describe(
    'Values are secret: they are returned as `********`, and saving that keeps the current value',
  ),
  timeout: optional(createDurationSchema('1ms', '24h')).describe(
    `How long to retry before the run fails, up to 24h. Default: ${DEFAULT_FETCH_TIMEOUT}`,
  ),
});

const emitStepSchema = z.strictObject({
  ...commonShape,
  type: z.literal('emit').describe('Publishes `journey.event.v1`'),
  name: eventNameSchema.describe('The `name` in the payload'),
});

const exitStepSchema = z.strictObject({ ...commonShape, type: z.literal('exit').describe('Ends the run as `EXITED`') });

export type SendStep = z.output<typeof sendStepSchema>;
export type WaitStep = z.output<typeof waitStepSchema>;
export type FetchStep = z.output<typeof fetchStepSchema>;
export type Schedule = z.output<typeof scheduleSchema>;

export interface BranchStep {
  id: string;
  if?: string | undefined;
  type: 'branch';
  cases: { if: string; steps: Step[] }[];
  else?: Step[] | undefined;
}

export type Step =
  | SendStep
  | WaitStep
  | FetchStep
  | BranchStep
  | z.output<typeof delayStepSchema | typeof emitStepSchema | typeof exitStepSchema>;

const nestedStepsSchema = z.array(z.lazy((): z.ZodType<Step> => stepSchema)).max(MAX_STEPS);

const branchStepSchema = z.strictObject({
  ...commonShape,
  type: z.literal('branch').describe('Runs the steps of the first case that holds'),
  cases: z
    .array(
      z.strictObject({
        if: conditionSchema.describe('A Liquid condition'),
        steps: nestedStepsSchema.describe('The steps of this case'),
      }),
    )
    .min(1)
    .max(MAX_CASES)
    .describe('Tested in order'),
  else: nestedStepsSchema.optional().describe('The steps to run if no case holds'),
});

const stepSchema: z.ZodType<Step> = z
  .discriminatedUnion(
    'type',
    [
      sendStepSchema,
      delayStepSchema,
      waitStepSchema,
      branchStepSchema,
      fetchStepSchema,
      emitStepSchema,
      exitStepSchema,
    ],
    { error: `must be one of ${STEP_TYPES.join(', ')}` },
  )
  .meta({ id: 'JourneyStep' });

export const journeyDefinitionSchema = z.strictObject({
  description: optional(z.string().max(1000)).describe('What the journey is for'),
  steps: z
    .array(stepSchema)
    .min(1)
    .max(MAX_STEPS)
    .describe(`Run in order. At most ${MAX_STEPS}, including those in branches`),
  exitOn: optional(z.array(eventNameSchema).max(MAX_EXIT_EVENTS)).describe(
    'The journey events that end a run and cancel what it has not sent',
  ),
});

export type JourneyDefinition = z.output<typeof journeyDefinitionSchema>;
