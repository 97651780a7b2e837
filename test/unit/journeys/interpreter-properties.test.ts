import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { findExitEvent, type JourneyEvent } from '../../../domain/journeys/events.ts';
import { executeStep } from '../../../domain/journeys/interpreter.ts';
import { compileProgram, type Program } from '../../../domain/journeys/program.ts';
import { createInitialState, type Run } from '../../../domain/journeys/run.ts';
import { simulateRun } from '../../../domain/journeys/simulation.ts';
import { getCurrentStep, getWaitEnd, stopRun } from '../../../domain/journeys/transitions.ts';
import { runDataCodec, runStateCodec } from '../../../store/codecs/journeys.ts';
import { getFuzzOptions } from '../../support/fuzz.ts';
import { type ModelEvent, type ModelOutcome, predictOutcome } from '../../support/journey-model/model.ts';
import {
  SCENARIO_VARIABLES,
  START_MS,
  scenarioArbitrary,
  toDefinition,
  toEpochMs,
} from '../../support/journey-model/scenario.ts';

const RECIPIENT_INPUTS = { recipient: undefined, timeZone: 'UTC' };

const toOptionalEpochMs = (seconds: number | undefined) => (seconds === undefined ? undefined : toEpochMs(seconds));

function toJourneyEvent({ id, name, arrivesAt, occurredAt, value }: ModelEvent): JourneyEvent {
  return { id, name, receivedAt: toEpochMs(arrivesAt), occurredAt: toOptionalEpochMs(occurredAt), data: { value } };
}

function createRun(occurredAt: number | undefined): Run {
  const data = { request: { variables: SCENARIO_VARIABLES }, outputs: {} };
  return {
    id: 'run',
    startedAt: START_MS,
    occurredAt: toOptionalEpochMs(occurredAt),
    state: createInitialState(),
    data,
  };
}

function copyThroughStorage({ state, data, ...run }: Run): Run {
  const stored = JSON.parse(JSON.stringify({ state: runStateCodec.encode(state), data: runDataCodec.encode(data) }));
  return { ...run, state: runStateCodec.decode(stored.state), data: runDataCodec.decode(stored.data) };
}

/** Wakes the run every second, needed or not. Each step is computed twice, as after a commit that lost a race. */
function executeRun(program: Program, initialRun: Run, allEvents: JourneyEvent[]): ModelOutcome {
  const effects: string[] = [];
  let run = initialRun;
  for (let seconds = 0; run.state.status === 'RUNNING';) {
    const now = toEpochMs(seconds);
    // Every event is also seen twice.
    const events = [...allEvents, ...allEvents].filter(({ receivedAt }) => receivedAt <= now);
    if (findExitEvent(program, run, events))
      return { status: stopRun(run, now, { status: 'EXITED' }, []).state.status, effects };
    const inputs = { ...RECIPIENT_INPUTS, now, events, waitResult: undefined };
    executeStep(program, run, inputs);
    const transition = executeStep(program, run, inputs);
    if (transition.effect) effects.push(`${getCurrentStep(program, run).step.id}@${seconds}`);
    run = copyThroughStorage(transition.run);
    if (getWaitEnd(program, run) !== undefined) seconds += 1;
  }
  return { status: run.state.status, effects };
}

test('the interpreter and the simulation agree with the model, for events early, late, repeated and reordered', async () => {
  const statuses = new Set<string>();
  await fc.assert(
    fc.asyncProperty(scenarioArbitrary, async ({ steps, events: modelEvents, runOccurredAt }) => {
      const expected = predictOutcome(steps, modelEvents, runOccurredAt);
      const [program, run] = [compileProgram(toDefinition(steps)), createRun(runOccurredAt)];
      const events = modelEvents.map(toJourneyEvent);
      expect(executeRun(program, run, events)).toEqual(expected);

      const assumptions = { events, engagements: [], results: [], replies: [], responses: {} };
      const { state } = await simulateRun(program, run, assumptions, {
        ...RECIPIENT_INPUTS,
        submit: async () => undefined,
      });
      const effects = program.steps
        .filter(({ step }) => ['send', 'emit'].includes(step.type) && state.steps[step.id]?.status === 'COMPLETED')
        .map(({ step }) => `${step.id}@${((state.steps[step.id]?.endedAt ?? 0) - START_MS) / 1_000}`);
      expect({ status: state.status, effects }).toEqual(expected);
      statuses.add(expected.status);
    }),
    getFuzzOptions(14, 300),
  );
  expect(statuses).toEqual(new Set(['COMPLETED', 'EXITED']));
});
