// What each step type does. The workflow's activity and `simulate` both call `executeStep`, and differ only in where
// its inputs come from and what they do with its effect.

import { parseDurationMs } from '../../lib/durations.ts';
import { isClientError } from '../errors.ts';
import { computeNotificationId } from '../notification/ids.ts';
import type { NotificationRequest } from '../notification/request.ts';
import type { Recipient } from '../recipients/recipient.ts';
import { evaluateCondition } from './conditions.ts';
import { DEFAULT_FETCH_TIMEOUT, type FetchStep, type SendStep, type WaitStep } from './definition.ts';
import { type JourneyEvent, selectRunEvents } from './events.ts';
import { renderFetchUrl } from './fetch-url.ts';
import type { Program } from './program.ts';
import type { Run } from './run.ts';
import { resolveSchedule } from './schedule.ts';
import { buildScope } from './scope.ts';
import { buildStepKey, buildStepRequest } from './step-request.ts';
import { failStep, finishStep, getCurrentStep, retryStep, skipStep, updateStepRecord } from './transitions.ts';

/** The engagement, result or reply that a `wait` step is for. */
export interface WaitResult {
  receivedAt: number;
  output: Record<string, unknown>;
}

export interface StepInputs {
  now: number;
  recipient: Recipient | undefined;
  /** The recipient's, or else the tenant's. */
  timeZone: string;
  /** The stored events that have the run's correlation key. */
  events: readonly JourneyEvent[];
  waitResult: WaitResult | undefined;
}

export interface SendEffect {
  type: 'send';
  key: string;
  request: NotificationRequest;
}

export interface FetchEffect {
  type: 'fetch';
  step: FetchStep;
  url: string;
}

export interface Transition {
  run: Run;
  /** `send` and `emit` must commit together with `run`. The response to `fetch` is passed to `applyFetchResult`. */
  effect?: SendEffect | FetchEffect | { type: 'emit'; name: string };
}

/** Marks the current step as waiting until `computeDueAt()`, unless it already is. */
function beginWait(run: Run, stepId: string, now: number, computeDueAt: () => number): { waiting: Run; dueAt: number } {
  const { startedAt = now, dueAt = computeDueAt() } = run.state.steps[stepId] ?? {};
  return { waiting: updateStepRecord(run, stepId, { status: 'WAITING', startedAt, dueAt }), dueAt };
}

function clearRetry(run: Run): Run {
  return { ...run, state: { ...run.state, retry: undefined } };
}

function executeSend(program: Program, run: Run, step: SendStep, inputs: StepInputs): Transition {
  const { now, recipient, timeZone } = inputs;
  const { at } = step;
  const { waiting, dueAt } = beginWait(run, step.id, now, () =>
    at ? resolveSchedule(at, buildScope(run.data, recipient), timeZone, run.startedAt) : now,
  );
  if (at && dueAt < run.startedAt)
    return { run: skipStep(program, waiting, now, 'at had passed when the run started') };
  if (now < dueAt) return { run: clearRetry(waiting) };
  const key = buildStepKey(run.id, step.id);
  const output = { notificationId: computeNotificationId(key) };
  return {
    run: finishStep(program, at ? waiting : run, now, { record: output, output }),
    effect: { type: 'send', key, request: buildStepRequest(run.data, step, timeZone) },
  };
}

function executeWait(program: Program, run: Run, step: WaitStep, { now, events, waitResult }: StepInputs): Run {
  const { event: eventName, step: sendId } = step.for;
  if (sendId !== undefined && !run.state.steps[sendId]?.notificationId)
    return skipStep(program, run, now, `step "${sendId}" sent nothing`);
  const { waiting, dueAt } = beginWait(run, step.id, now, () => now + parseDurationMs(step.timeout));
  const consumedIds = Object.values(run.state.steps).map(({ eventId }) => eventId);
  // Arrival times decide, so that the result does not depend on how late the run is woken.
  const event = selectRunEvents(run, events).find(
    ({ id, name, receivedAt }) => name === eventName && receivedAt <= dueAt && !consumedIds.includes(id),
  );
  const output = event ? { data: event.data ?? {} } : waitResult && waitResult.receivedAt <= dueAt && waitResult.output;
  if (!output && now < dueAt) return clearRetry(waiting);
  const timedOut = !output;
  return finishStep(program, waiting, now, {
    record: { timedOut, eventId: event?.id },
    output: { ...output, timedOut },
  });
}

function executeStepOrThrow(program: Program, run: Run, inputs: StepInputs): Transition {
  const { now, recipient, timeZone } = inputs;
  const { step, caseIndexes } = getCurrentStep(program, run);
  const scope = buildScope(run.data, recipient);
  const hasStarted = run.state.steps[step.id] !== undefined;
  if (!hasStarted && step.if !== undefined && !evaluateCondition(step.if, scope, timeZone))
    return { run: skipStep(program, run, now, 'if did not hold') };

  switch (step.type) {
    case 'send':
      return executeSend(program, run, step, inputs);
    case 'wait':
      return { run: executeWait(program, run, step, inputs) };
    case 'delay': {
      const { waiting, dueAt } = beginWait(run, step.id, now, () => now + parseDurationMs(step.duration));
      return { run: now < dueAt ? clearRetry(waiting) : finishStep(program, waiting, now) };
    }
    case 'branch': {
      const caseIndex = step.cases.findIndex((branchCase) => evaluateCondition(branchCase.if, scope, timeZone));
      // -1 selects `else`, which is last.
      return { run: finishStep(program, run, now, { nextIndex: caseIndexes.at(caseIndex) }) };
    }
    case 'fetch': {
      const timeoutMs = parseDurationMs(step.timeout ?? DEFAULT_FETCH_TIMEOUT);
      const { waiting } = beginWait(run, step.id, now, () => now + timeoutMs);
      return { run: waiting, effect: { type: 'fetch', step, url: renderFetchUrl(step.url, scope, timeZone) } };
    }
    case 'emit':
      return { run: finishStep(program, run, now), effect: { type: 'emit', name: step.name } };
    case 'exit':
      return { run: finishStep(program, run, now, { nextIndex: program.steps.length }) };
  }
}

/** Executes the current step of a running run. The caller must first apply an exit event, if there is one. */
export function executeStep(program: Program, run: Run, inputs: StepInputs): Transition {
  try {
    return executeStepOrThrow(program, run, inputs);
  } catch (error) {
    if (!isClientError(error)) throw error;
    return { run: failStep(program, run, inputs.now, error.message) };
  }
}

export type FetchResult = { data: unknown } | { error: string };

export function applyFetchResult(program: Program, run: Run, now: number, result: FetchResult): Run {
  if ('error' in result) return retryStep(program, run, now, result.error);
  return finishStep(program, run, now, { output: result });
}
