import { z } from 'zod';
import { createDurationSchema, parseDurationMs } from '../../lib/durations.ts';
import { InvalidRequestError, type Issue } from '../errors.ts';
import { canAnswerQuestion, normalizeReplyText, parseConsentKeyword } from '../replies/reply.ts';
import { instantSchema, optional } from '../validation.ts';
import { eventNameSchema, MAX_RUN_DURATION } from './definition.ts';
import { findDataIssue, listEventNames } from './events.ts';
import type { Program } from './program.ts';
import { journeyEventSchema, runRequestSchema } from './run.ts';
import type { Assumptions } from './simulation.ts';

const MAX_ASSUMED_EVENTS = 200;
const EVENT_KINDS = ['name', 'engagement', 'result', 'reply'] as const;

const assumedEventSchema = z
  .strictObject({
    name: optional(eventNameSchema).describe('The name of a journey event'),
    data: journeyEventSchema.shape.data,
    engagement: optional(z.enum(['seen', 'clicked'])).describe('An engagement with the notification of `step`'),
    result: optional(z.enum(['SENT', 'FAILED'])).describe(
      'The final status of the notification of `step`. Default: `SENT`, as soon as it is submitted',
    ),
    reply: optional(z.string().max(10_000)).describe('The text of a reply'),
    step: optional(z.string().max(100)).describe('A `send` step. Required with `engagement` and `result`'),
    after: optional(createDurationSchema('0s', MAX_RUN_DURATION)).describe(
      'When it arrives, from the start of the run. Default: at the start',
    ),
    at: optional(instantSchema).describe('When it arrives, in place of `after`'),
  })
  .refine(
    (event) => EVENT_KINDS.filter((kind) => event[kind] !== undefined).length === 1,
    `must have exactly one of ${EVENT_KINDS.join(', ')}`,
  )
  .refine(({ engagement, result, step }) => ((engagement ?? result) === undefined) === (step === undefined), {
    path: ['step'],
    error: 'is required with engagement and result, and not allowed otherwise',
  })
  .refine(({ name, data }) => name ?? !data, { path: ['data'], error: 'is allowed only with name' })
  .refine(({ after, at }) => !(after && at), { path: ['at'], error: 'cannot be combined with after' });

export const simulationRequestSchema = runRequestSchema.extend({
  revision: optional(z.int32().positive()).describe('Default: the current revision'),
  startAt: optional(instantSchema).describe('When the simulated run starts. Default: now'),
  events: optional(z.array(assumedEventSchema).max(MAX_ASSUMED_EVENTS)).describe(
    'The events, engagements, results and replies to assume',
  ),
  responses: optional(z.record(z.string(), z.unknown())).describe(
    'The JSON that each `fetch` step receives, by step id',
  ),
});

export type SimulationRequest = z.output<typeof simulationRequestSchema>;

/** Throws an `InvalidRequestError` for an assumption that the journey could not use. */
export function buildAssumptions(
  program: Program,
  { events = [], responses = {} }: Pick<SimulationRequest, 'events' | 'responses'>,
  startedAt: number,
): Assumptions {
  const assumptions: Assumptions = { events: [], engagements: [], results: [], replies: [], responses };
  const issues: Issue[] = [];
  const addIssue = (path: string, message: string): void => void issues.push({ path, code: 'invalid', message });
  const hasStep = (id: string, type: string): boolean =>
    program.steps.some(({ step }) => step.id === id && step.type === type);

  for (const [index, { name, data, engagement, result, reply, step = '', after = '0s', at }] of events.entries()) {
    const receivedAt = at ? Date.parse(at) : startedAt + parseDurationMs(after);
    const dataIssue = findDataIssue(data);
    if (dataIssue) addIssue(`events.${index}.data`, dataIssue.message);
    if (name && !listEventNames(program).includes(name))
      addIssue(`events.${index}.name`, `neither exitOn nor a wait step lists "${name}"`);
    if ((engagement ?? result) && !hasStep(step, 'send')) addIssue(`events.${index}.step`, 'is not a send step');
    if (name) assumptions.events.push({ id: String(index), name, data, receivedAt });
    if (engagement) assumptions.engagements.push({ step, kind: engagement, receivedAt });
    if (result) assumptions.results.push({ step, status: result, receivedAt });
    if (reply !== undefined && canAnswerQuestion({ text: reply, consent: parseConsentKeyword(reply) }))
      assumptions.replies.push({ text: normalizeReplyText(reply), receivedAt });
  }
  for (const id of Object.keys(responses))
    if (!hasStep(id, 'fetch')) addIssue(`responses.${id.slice(0, 100)}`, 'is not a fetch step');
  if (issues.length > 0) throw new InvalidRequestError(issues.slice(0, 20));
  return assumptions;
}
