import * as fc from 'fast-check';
import { type JourneyDefinition, journeyDefinitionSchema } from '../../../domain/journeys/definition.ts';
import { EXIT_EVENT, type ModelCondition, type ModelEvent, type ModelStep } from './model.ts';

export const START_MS = Date.UTC(2027, 0, 1);
export const toEpochMs = (seconds: number): number => START_MS + seconds * 1_000;

const WAIT_IDS = ['w0', 'w1', 'w2'];
const secondsArbitrary = fc.integer({ min: 1, max: 6 });
const conditionArbitrary: fc.Arbitrary<ModelCondition> = fc.oneof(
  fc.boolean(),
  fc.record({ waitId: fc.constantFrom(...WAIT_IDS), test: fc.constantFrom('timedOut' as const, 'even' as const) }),
);

function buildStepsArbitrary(depth: number): fc.Arbitrary<ModelStep[]> {
  const buildArbitrary = (type: string, fields: object = {}) =>
    fc.record({
      type: fc.constant(type),
      condition: fc.option(conditionArbitrary, { nil: undefined, freq: 2 }),
      ...fields,
    });
  const choices = [
    {
      weight: 4,
      arbitrary: buildArbitrary('send', {
        at: fc.option(fc.integer({ min: -3, max: 15 }), { nil: undefined, freq: 2 }),
      }),
    },
    { weight: 5, arbitrary: buildArbitrary('wait', { event: fc.constantFrom('a', 'b'), seconds: secondsArbitrary }) },
    { weight: 2, arbitrary: buildArbitrary('delay', { seconds: secondsArbitrary }) },
    { weight: 1, arbitrary: buildArbitrary('emit') },
    { weight: 1, arbitrary: buildArbitrary('exit') },
  ];
  if (depth > 0) {
    const steps = buildStepsArbitrary(depth - 1);
    const cases = fc.array(fc.record({ condition: conditionArbitrary, steps }), { minLength: 1, maxLength: 2 });
    choices.push({ weight: 2, arbitrary: buildArbitrary('branch', { cases, else: steps }) });
  }
  const length = depth === 2 ? { minLength: 3, maxLength: 9 } : { maxLength: 3 };
  return fc.array(fc.oneof(...choices), length) as fc.Arbitrary<ModelStep[]>;
}

/** Numbers the steps in document order. The first waits get the ids that conditions use. */
function assignIds(steps: ModelStep[], counts = { wait: 0, other: 0 }): ModelStep[] {
  return steps.map((step) => {
    const id = step.type === 'wait' ? `w${counts.wait++}` : `s${counts.other++}`;
    if (step.type !== 'branch') return { ...step, id };
    const cases = step.cases.map((branchCase) => ({ ...branchCase, steps: assignIds(branchCase.steps, counts) }));
    return { ...step, id, cases, else: assignIds(step.else, counts) };
  });
}

// Events arrive before the start, during any step and after the end, and `occurredAt` is independent of their arrival.
const eventArbitrary = fc.record({
  name: fc.constantFrom('a', 'a', 'a', 'b', 'b', 'b', EXIT_EVENT),
  arrivesAt: fc.integer({ min: -4, max: 20 }),
  occurredAt: fc.option(fc.integer({ min: -8, max: 8 }), { nil: undefined, freq: 2 }),
  value: fc.nat(3),
});

export const scenarioArbitrary = fc.record({
  steps: buildStepsArbitrary(2).map((steps) => assignIds(steps)),
  events: fc
    .array(eventArbitrary, { maxLength: 8, size: 'max' })
    .map((events): ModelEvent[] => events.map((event, index) => ({ ...event, id: `e${index}` }))),
  runOccurredAt: fc.option(fc.integer({ min: -5, max: 0 }), { nil: undefined, freq: 2 }),
});

function toLiquid(condition: ModelCondition): string {
  if (typeof condition === 'boolean') return condition ? 'variables.yes' : 'variables.missing';
  const path = `steps.${condition.waitId}`;
  return condition.test === 'timedOut' ? `${path}.timedOut` : `${path}.data.value == 0 or ${path}.data.value == 2`;
}

function toStep(step: ModelStep): object {
  const common = {
    id: step.id,
    type: step.type,
    if: step.condition === undefined ? undefined : toLiquid(step.condition),
  };
  switch (step.type) {
    case 'send':
      return {
        ...common,
        templateCode: 'T',
        at: step.at === undefined ? undefined : { date: 'variables.start', offset: `${step.at}s` },
      };
    case 'delay':
      return { ...common, duration: `${step.seconds}s` };
    case 'wait':
      return { ...common, for: { event: step.event }, timeout: `${step.seconds}s` };
    case 'branch': {
      const cases = step.cases.map(({ condition, steps }) => ({ if: toLiquid(condition), steps: steps.map(toStep) }));
      return { ...common, cases, else: step.else.map(toStep) };
    }
    default:
      return step.type === 'emit' ? { ...common, name: step.id } : common;
  }
}

export const SCENARIO_VARIABLES = { yes: true, start: new Date(START_MS).toISOString() };

export function toDefinition(steps: ModelStep[]): JourneyDefinition {
  return journeyDefinitionSchema.parse({ steps: steps.map(toStep), exitOn: [EXIT_EVENT] });
}
