import { describe, expect, test } from 'vitest';
import { journeyDefinitionSchema } from '../../../domain/journeys/definition.ts';
import { maskHeaderValues, restoreHeaderValues } from '../../../domain/journeys/header-secrets.ts';
import { compileProgram } from '../../../domain/journeys/program.ts';
import { checkRunStart } from '../../../domain/journeys/start-checks.ts';
import { validateDefinition, validateDefinitionSize } from '../../../domain/journeys/validate-definition.ts';
import { parseOrThrow } from '../../../domain/validation.ts';

const buildSend = (id: string, fields: object = {}) => ({ id, type: 'send', templateCode: 'T', ...fields });
const buildWait = (id: string, target: object) => ({ id, type: 'wait', for: target, timeout: '1m' });
const buildFetch = (url: string, fields: object = {}) => ({ id: 'f', type: 'fetch', url, ...fields });
const buildBranch = (id: string, steps: object[], elseSteps?: object[], condition = 'variables.x') => ({
  id,
  type: 'branch',
  cases: [{ if: condition, steps }],
  else: elseSteps,
});
const buildNestedBranch = (depth: number): object =>
  buildBranch(`b${depth}`, depth > 1 ? [buildNestedBranch(depth - 1)] : []);
const buildDelays = (prefix: string, count: number, duration: string) =>
  Array.from({ length: count }, (_, index) => ({ id: `${prefix}${index}`, type: 'delay', duration }));

function parseDefinition(steps: object[]) {
  const definition = parseOrThrow(journeyDefinitionSchema, { steps, exitOn: ['paid'] });
  validateDefinitionSize(definition);
  validateDefinition(definition, new Set(['T']));
  return definition;
}

describe('saving', () => {
  test.for<[string, object[]]>([
    ['steps.0.type: must be one of send, delay', [{ id: 'a', type: 'sleep' }]],
    ['steps.0.channels: no such field', [buildSend('a', { channels: [] })]],
    [
      'steps.0.cases.0.steps.0.timeout: is required',
      [buildBranch('b', [{ id: 'w', type: 'wait', for: { event: 'e' } }])],
    ],
    [
      'steps.0.else.0.templateCode: no template has the code X',
      [buildBranch('b', [], [buildSend('a', { templateCode: 'X' })])],
    ],
    ['steps.1.id: another step has the id "a"', [buildSend('a'), buildSend('a')]],
    ['steps.0.id: is a reserved word', [buildSend('constructor')]],
    ['steps.0.if: expected one value', [buildSend('a', { if: 'variables.x ==' })]],
    ['steps.0.if: must be a condition without', [buildSend('a', { if: 'true %}{% assign x = 1' })]],
    ['steps.0.if: "amount" is not defined', [buildSend('a', { if: 'amount > 1' })]],
    ['steps.0.if: recipient has no field "mobile"', [buildSend('a', { if: 'recipient.mobile' })]],
    [
      'steps.0.if: no step with the id "w" runs before',
      [buildSend('a', { if: 'steps.w.timedOut' }), buildWait('w', { event: 'e' })],
    ],
    [
      'steps.1.if: step "w" has no field "text"',
      [buildWait('w', { event: 'e' }), buildSend('a', { if: "steps.w.text == 'N'" })],
    ],
    [
      'steps.0.else.0.for.step: no send step',
      [buildBranch('b', [buildSend('a')], [buildWait('w', { result: true, step: 'a' })])],
    ],
    ['steps.0.for: must have exactly one of', [buildWait('w', { event: 'e', reply: true })]],
    ['steps.0.for.step: is required with', [buildWait('w', { engagement: 'seen' })]],
    ['steps.0.for.reply: no send step', [buildWait('w', { reply: true })]],
    ['steps.0.for.event: "paid" is in exitOn', [buildWait('w', { event: 'paid' })]],
    ['steps.0.at.date: must be a path', [buildSend('a', { at: { date: '2027-01-01' } })]],
    ['steps.0.url: must be an http or https URL with a literal host', [buildFetch('https://{{ variables.host }}/a')]],
    ['steps.0.url: must be an http or https URL with a literal host', [buildFetch('https://user:secret@example.com/')]],
    ['steps.0.url: "card" is not defined', [buildFetch('https://example.com/{{ card }}')]],
    ['steps.1: never runs', [{ id: 'x', type: 'exit' }, buildSend('a')]],
    ['branches are nested more than 5 deep', [buildNestedBranch(6)]],
    ['steps: has 101 steps', [buildBranch('b', buildDelays('d', 100, '1s'))]],
    ['add up to more than 400d', buildDelays('d', 2, '201d')],
  ])('rejects a definition with "%s"', ([message, steps]) => {
    expect(() => parseDefinition(steps)).toThrow(message);
  });

  test('accepts a definition at each limit', () => {
    const branch = buildBranch('b', buildDelays('d', 50, '8d'), buildDelays('e', 44, '9d'));
    expect(compileProgram(parseDefinition([branch, buildNestedBranch(5)])).steps).toHaveLength(100);
  });

  test('keeps a masked header value only for the same origin', () => {
    const saved = parseDefinition([buildFetch('https://example.com/a', { headers: { key: 'secret' } })]);
    const moveMasked = (url: string) => parseDefinition([{ ...maskHeaderValues(saved).steps[0], url }]);
    const restored = restoreHeaderValues(moveMasked('https://example.com/b'), compileProgram(saved));
    expect(restored.steps).toMatchObject([{ headers: { key: 'secret' } }]);
    expect(() => restoreHeaderValues(moveMasked('https://example.org/a'), compileProgram(saved))).toThrow(
      'steps.0.headers.key: is masked',
    );
  });
});

describe('starting', () => {
  function listCheckedStepIds(steps: object[], variables: Record<string, unknown>, request: object = { partyId: 'p' }) {
    const data = { request: { ...request, variables }, outputs: {} };
    const context = { now: Date.parse('2027-01-10T00:00Z'), recipient: undefined, timeZone: 'UTC' };
    return checkRunStart(compileProgram(parseDefinition(steps)), data, context).map(({ id }) => id);
  }
  const scheduledSend = buildSend('a', { at: { date: 'variables.due' } });

  test('checks every send step that a known condition or a past time does not exclude', () => {
    const steps = [
      buildWait('w', { event: 'e' }),
      scheduledSend,
      buildBranch('known', [buildSend('b')], [buildSend('c')]),
      buildBranch('unknown', [buildSend('d')], [buildSend('e')], 'steps.w.timedOut'),
      { id: 'x', type: 'exit', if: 'variables.x' },
      buildSend('f'),
    ];
    expect(listCheckedStepIds(steps, { x: true, due: '2027-01-09' })).toEqual(['b', 'd', 'e']);
    expect(listCheckedStepIds(steps, { due: '2027-01-11' })).toEqual(['a', 'c', 'd', 'e', 'f']);
  });

  test.for<[string, object, Record<string, unknown>]>([
    ['Step "a": variables.due: is missing', scheduledSend, {}],
    ['variables.due: is not an ISO 8601 date', scheduledSend, { due: '03/04/2027' }],
    ['more than 400d after', scheduledSend, { due: '2029-01-01' }],
    ['variables.x: is not a number', buildSend('a', { if: 'variables.x > 1' }), { x: '1,5' }],
    ['must not be empty, "." or ".."', buildFetch('https://example.com/a/{{ variables.x }}/b'), { x: '..' }],
    ['variables.steps: is reserved', buildSend('a'), { steps: 1 }],
  ])('rejects a run with "%s"', ([message, step, variables]) => {
    expect(() => listCheckedStepIds([step], variables)).toThrow(message);
  });

  test('requires a recipient, unless every step has its own', () => {
    expect(() => listCheckedStepIds([buildSend('a')], {}, {})).toThrow('partyId: is required');
    expect(listCheckedStepIds([buildSend('a', { partyId: 'team' })], {}, {})).toEqual(['a']);
  });
});
