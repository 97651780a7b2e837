import { expect, test } from 'vitest';
import { journeyDefinitionSchema } from '../../../domain/journeys/definition.ts';
import { compileProgram } from '../../../domain/journeys/program.ts';
import { needsRecipient } from '../../../domain/journeys/scope.ts';
import { checkRunStart } from '../../../domain/journeys/start-checks.ts';
import { buildStepRequest } from '../../../domain/journeys/step-request.ts';
import { validateDefinition } from '../../../domain/journeys/validate-definition.ts';
import { parseOrThrow } from '../../../domain/validation.ts';

const FETCH_STEP = { id: 'bill', type: 'fetch', url: 'https://example.com/' };
const START_CONTEXT = { now: 0, recipient: undefined, timeZone: 'UTC' };

function parseDefinition(fields: object) {
  const steps = [FETCH_STEP, { id: 'send', type: 'send', templateCode: 'T', ...fields }];
  const definition = parseOrThrow(journeyDefinitionSchema, { steps });
  validateDefinition(definition, new Set(['T']));
  return definition;
}

const buildRunData = (variables: object, outputs = {}) => ({ request: { partyId: 'p-1', variables }, outputs });

test("a step's attachments and copies read variables and step results", () => {
  const { steps } = parseDefinition({
    email: { cc: ['{{ variables.cc }}', "{{ variables.guardian | default: '' }}"] },
    attachments: [
      { filename: '{{ variables.month }}.pdf', url: '{{ steps.bill.data.url }}' },
      { filename: 'b.pdf', url: 'https://files.example.com/{{ variables.key }}' },
    ],
  });
  const url = 'https://files.example.com/a?signature=1&b=2';
  const data = buildRunData({ cc: 'a@example.com', month: '一月', key: '../x?y' }, { bill: { data: { url } } });
  expect(buildStepRequest(data, steps[1], 'UTC')).toMatchObject({
    email: { cc: ['a@example.com'] },
    attachments: [
      { filename: '一月.pdf', url },
      { filename: 'b.pdf', url: 'https://files.example.com/..%2Fx%3Fy' },
    ],
  });
});

test.for([
  ['{{ variables.url', 'steps.1.attachments.0.url'],
  ['{{ url }}', 'steps.1.attachments.0.url: "url" is not defined'],
  ['{{ recipient.email }}', 'steps.1.attachments.0.url: can read only variables and steps'],
  ['variables.url', 'steps.1.attachments.0.url: must be an http or https URL'],
])('the url %s is rejected on save', ([url, expectedMessage]) => {
  expect(() => parseDefinition({ attachments: [{ filename: 'a.pdf', url }] })).toThrow(expectedMessage);
});

test('a run does not start without a variable that an attachment needs, but can lack a step result', () => {
  const checkStart = (url: string) =>
    checkRunStart(
      compileProgram(parseDefinition({ attachments: [{ filename: 'a.pdf', url }] })),
      buildRunData({}),
      START_CONTEXT,
    );
  expect(() => checkStart('{{ variables.url }}')).toThrow('variables.url');
  expect(checkStart('{{ steps.bill.data.url }}')).toMatchObject([{ id: 'send' }]);
});

test("a send that has waited for `at` needs the recipient's time zone only to format a date in an attachment", () => {
  const parseSend = (filename: string) =>
    parseDefinition({ at: { date: 'variables.due' }, attachments: [{ filename, url: 'https://example.com/' }] })
      .steps[1];
  expect(needsRecipient(parseSend("{{ variables.due | date: '%F' }}.pdf"), true)).toBe(true);
  expect(needsRecipient(parseSend('bill.pdf'), true)).toBe(false);
  expect(needsRecipient(parseSend('bill.pdf'), false)).toBe(true);
});
