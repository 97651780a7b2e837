import { expect, test } from 'vitest';
import { buildAssumptions, simulationRequestSchema } from '../../../domain/journeys/assumptions.ts';
import { journeyDefinitionSchema } from '../../../domain/journeys/definition.ts';
import { compileProgram } from '../../../domain/journeys/program.ts';
import { createInitialState } from '../../../domain/journeys/run.ts';
import { simulateRun } from '../../../domain/journeys/simulation.ts';

const buildSend = (id: string, condition?: string) => ({ id, type: 'send', templateCode: 'T', if: condition });
const buildWait = (id: string, target: object, timeout: string) => ({ id, type: 'wait', for: target, timeout });

const FRAUD_STEPS = [
  buildSend('push'),
  buildWait('seen', { engagement: 'seen', step: 'push' }, '2m'),
  buildSend('sms', 'steps.seen.timedOut'),
  buildWait('answer', { reply: true }, '30m'),
  buildSend('report', "steps.answer.text == 'N'"),
];

/** Returns `<step id>@<minute>` for each send. */
async function simulateSends(steps: object[], request: object) {
  const program = compileProgram(journeyDefinitionSchema.parse({ steps }));
  const assumptions = buildAssumptions(program, simulationRequestSchema.parse(request), 0);
  const run = { id: 'run', startedAt: 0, state: createInitialState(), data: { request: {}, outputs: {} } };
  const context = { recipient: undefined, timeZone: 'UTC', submit: async () => undefined };
  const { state } = await simulateRun(program, run, assumptions, context);
  const sends = Object.entries(state.steps).filter(([, record]) => record.notificationId);
  return state.failReason ?? sends.map(([id, { endedAt = 0 }]) => `${id}@${endedAt / 60_000}`).join(' ');
}

test.for<[string, object[]]>([
  ['push@0 sms@2', []],
  ['push@0', [{ engagement: 'clicked', step: 'push', after: '2m' }]],
  ['push@0 sms@2', [{ engagement: 'seen', step: 'push', after: '3m' }]],
  ['push@0 sms@2 report@5', [{ reply: ' Ｎ', after: '5m' }]],
  ['push@0 sms@2 report@2', [{ reply: 'N' }, { reply: 'Y', after: '1m' }]],
  ['push@0 sms@2', [{ reply: 'N', after: '33m' }]],
  [
    'push@0 sms@2 report@5',
    [
      { reply: '退訂', after: '3m' },
      { reply: ' ', after: '4m' },
      { reply: 'N', after: '5m' },
    ],
  ],
])('a fraud escalation sends %s for %j', async ([expected, events]) => {
  expect(await simulateSends(FRAUD_STEPS, { events })).toBe(expected);
});

test('a late reply to one question does not answer the next', async () => {
  const steps = [
    buildSend('first'),
    buildWait('firstAnswer', { reply: true }, '1m'),
    { id: 'pause', type: 'delay', duration: '2m' },
    buildSend('second'),
    buildWait('secondAnswer', { reply: true }, '1m'),
    buildSend('confirm', "steps.secondAnswer.text == 'Y'"),
  ];
  expect(await simulateSends(steps, { events: [{ reply: 'Y', after: '2m' }] })).toBe('first@0 second@3');
  expect(await simulateSends(steps, { events: [{ reply: 'Y', after: '4m' }] })).toBe('first@0 second@3 confirm@4');
});

test('a reply counts early only if the question can have been sent', async () => {
  const simulateReplies = (laterSend: object) =>
    simulateSends(
      [
        buildSend('first'),
        { id: 'pause', type: 'delay', duration: '2m' },
        { ...buildSend('second'), ...laterSend },
        buildWait('answer', { reply: true }, '5m'),
        buildSend('early', "steps.answer.text == 'Thanks'"),
        buildSend('late', "steps.answer.text == 'N'"),
      ],
      {
        events: [
          { reply: 'Thanks', after: '1m' },
          { reply: 'N', after: '3m' },
        ],
      },
    );
  expect(await simulateReplies({ templateCode: 'QUESTION' })).toBe('first@0 second@2 late@3');
  expect(await simulateReplies({ templateCode: 'FALLBACK', if: 'true' })).toBe('first@0 second@2 early@2');
  expect(await simulateReplies({})).toBe('first@0 second@2 early@2');
});

test('an assumed failure has a failCode', async () => {
  const steps = [
    buildSend('a'),
    buildWait('result', { result: true, step: 'a' }, '1h'),
    buildSend('b', 'steps.result.failCode'),
  ];
  expect(await simulateSends(steps, {})).toBe('a@0');
  expect(await simulateSends(steps, { events: [{ result: 'FAILED', step: 'a' }] })).toBe('a@0 b@0');
});

test('a wait for a skipped send is skipped, and a result can be assumed', async () => {
  const buildSteps = (condition: string) => [
    buildSend('a', condition),
    buildWait('result', { result: true, step: 'a' }, '1h'),
    buildSend('b', "steps.result.status == 'FAILED' or steps.result.skipped"),
  ];
  expect(await simulateSends(buildSteps('false'), {})).toBe('b@0');
  expect(await simulateSends(buildSteps('true'), {})).toBe('a@0');
  const events = [{ result: 'FAILED', step: 'a', after: '7m' }];
  expect(await simulateSends(buildSteps('true'), { events })).toBe('a@0 b@7');
});

test('a fetch needs an assumed response, and an assumption must match the journey', async () => {
  const steps = [{ id: 'card', type: 'fetch', url: 'https://example.com' }, buildSend('a', 'steps.card.data.isActive')];
  expect(await simulateSends(steps, { responses: { card: { isActive: true } } })).toBe('a@0');
  expect(await simulateSends(steps, {})).toContain('needs responses.card');
  await expect(simulateSends(steps, { events: [{ name: 'paid' }] })).rejects.toThrow('events.0.name: neither exitOn');
});
