import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { SLACK_API_ERRORS, SLACK_WEBHOOK_ERRORS } from '../../../../providers/adapters/slack-errors.ts';
import { buildSlackMessage } from '../../../../providers/adapters/slack-message.ts';
import { TEAMS_ERRORS } from '../../../../providers/adapters/teams-errors.ts';
import { type ErrorTable, toFailureClassification } from '../../../../providers/error-table.ts';
import { PROVIDER_TYPES } from '../../../../providers/registry.ts';
import { buildSendRequest, connectToSimulator } from '../../../simulators/provider-fixture.ts';
import {
  listSlackMentions,
  SLACK_API_ERROR_RESPONSES,
  SLACK_WEBHOOK_ERROR_RESPONSES,
  startSlackSimulator,
} from '../../../simulators/slack.ts';
import { startTeamsSimulator, TEAMS_ERROR_RESPONSES } from '../../../simulators/teams.ts';

const SIMULATORS = { slack: startSlackSimulator, teams: startTeamsSimulator };
const RICH_CONTENT = {
  subject: 'Alert',
  body: 'One\n\nTwo',
  url: 'https://example.com/a?b=1&c=d|e',
  imageUrl: 'https://example.com/a.png',
  actions: [{ label: 'Open', url: 'https://example.com/open' }],
};

async function send(type, overrides = {}, selectBehavior?) {
  const { simulator, gateway } = await connectToSimulator(type, SIMULATORS[type]());
  simulator.setBehavior(selectBehavior);
  const result = await gateway.send(buildSendRequest('CHAT', { address: simulator.destinationUrl, ...overrides }));
  const { headers, body } = simulator.calls[0].request;
  return { result, headers, body: JSON.parse(body) };
}

describe.each([
  ['the Slack API', 'slack', { address: 'C0123456789' }, SLACK_API_ERRORS, SLACK_API_ERROR_RESPONSES],
  ['a Slack webhook', 'slack', {}, SLACK_WEBHOOK_ERRORS, SLACK_WEBHOOK_ERROR_RESPONSES],
  ['Teams', 'teams', {}, TEAMS_ERRORS, TEAMS_ERROR_RESPONSES],
])('the error table of %s', (_name, type, overrides, table: ErrorTable, responses) => {
  test("has one entry for each of the vendor's responses", () => {
    expect(Object.keys(table).sort()).toEqual(Object.keys(responses).sort());
  });

  test.each(Object.entries(table))('classifies the response for %s by that entry', async (name, rule) => {
    const { result } = await send(type, overrides, () => responses[name]);
    const { reason: _reason, httpStatus: _httpStatus, retryAfterMs: _retryAfterMs, ...classification } = result;
    expect(classification).toEqual(toFailureClassification(rule));
  });
});

test.each([
  ['slack', {}, 'https://hooks.slack.com/services/T/B/x', true],
  ['slack', {}, 'https://hooks.slack.com.example.com/services/T/B/x', false],
  ['slack', {}, 'https://a.logic.azure.com/workflows/x', false],
  ['slack', {}, '#ops', false],
  ['slack', { botToken: 'xoxb-1' }, '#ops', true],
  ['teams', {}, 'https://prod-1.westus.logic.azure.com/workflows/x', true],
  ['teams', {}, 'https://default1.2.environment.api.powerplatform.com/powerautomate/x', true],
  ['teams', {}, 'https://hooks.slack.com/services/T/B/x', false],
  ['teams', {}, 'C0123456789', false],
])('%s with config %j supports %s: %s', (type, config, address, expected) => {
  const provider = PROVIDER_TYPES[type];
  expect(provider.supportsAddress(provider.config.parse(config), address)).toBe(expected);
});

test.each([
  ['slack', { subject: 'x'.repeat(151) }, 'The subject has 151 characters'],
  ['slack', { body: '<'.repeat(751) }, 'The body has 3004 characters'],
  ['slack', { actions: [{ label: '&'.repeat(16), url: 'https://example.com' }] }, 'The actions.0.label has 80'],
  ['slack', { url: '/bills' }, 'The url is a path'],
  ['slack', { body: ' ' }, 'The body is empty'],
  ['teams', { body: '已'.repeat(9000) }, 'its largest field is body'],
  ['teams', { actions: [{ label: 'Open', url: '/bills' }] }, 'The actions.0.url is a path'],
])('%s rejects content at acceptance, naming the field (%#)', (type, content, message) => {
  expect(PROVIDER_TYPES[type].validateContent({}, 'CHAT', RICH_CONTENT)).toBeUndefined();
  expect(PROVIDER_TYPES[type].validateContent({}, 'CHAT', { ...RICH_CONTENT, ...content })).toContain(message);
});

describe('slack', () => {
  test('sends rich content as blocks and metadata, and no bot token to a webhook', async () => {
    const { result, headers, body } = await send('slack', { ...RICH_CONTENT, data: { id: '7' } });
    expect(result.outcome).toBe('accepted');
    expect(headers).not.toHaveProperty('authorization');
    expect(body).toMatchObject({
      text: 'One\n\nTwo',
      blocks: [
        { type: 'header', text: { text: 'Alert' } },
        { type: 'section', text: { type: 'plain_text', text: 'One\n\nTwo' } },
        { type: 'image', image_url: RICH_CONTENT.imageUrl, alt_text: 'Alert' },
        { type: 'section', text: { text: '<https://example.com/a?b=1&amp;c=d%7Ce>' } },
        { type: 'actions', elements: [{ type: 'button', text: { text: 'Open' }, url: 'https://example.com/open' }] },
      ],
      metadata: { event_payload: { id: '7' } },
      unfurl_links: false,
    });
  });

  test('no text is a mention', async () => {
    expect(listSlackMentions(JSON.stringify({ text: '<!here> @ops', link_names: true }))).toEqual(['<!here>', '@ops']);
    const unit = fc.constantFrom(
      '<!channel>',
      '<@U012345>',
      '<!subteam^S1>',
      '@here',
      '#ops',
      '<',
      '>',
      '|',
      '&lt;',
      ' ',
    );
    await fc.assert(
      fc.property(fc.string({ unit }), fc.boolean(), (text, isRich) => {
        const url = `https://example.com/${text}`;
        const json = JSON.stringify(buildSlackMessage({ body: text, ...(isRich && { subject: text, url }) }));
        expect(listSlackMentions(json)).toEqual([]);
        expect(json).not.toMatch(/<[!@#]/);
      }),
      { seed: 1 },
    );
  });
});

describe('teams', () => {
  test('sends rich content as one Adaptive Card, and returns the run id', async () => {
    const { result, body } = await send('teams', RICH_CONTENT);
    expect(result).toEqual({ outcome: 'accepted', requestId: expect.any(String) });
    expect(body.attachments).toMatchObject([
      {
        content: {
          body: [
            ...['Alert', 'One', '\u00a0', 'Two'].map((text) => ({ inlines: [{ type: 'TextRun', text }] })),
            { type: 'Image', url: RICH_CONTENT.imageUrl },
            { inlines: [{ selectAction: { type: 'Action.OpenUrl', url: RICH_CONTENT.url } }] },
          ],
          actions: [{ type: 'Action.OpenUrl', title: 'Open', url: 'https://example.com/open' }],
        },
      },
    ]);
  });

  test('breaks up mentions, links and functions with an invisible character', async () => {
    const text = '<at>mei@example.com</at> <AT id="0"> [a](https://example.com) {{DATE(2027)}}';
    const { body } = await send('teams', {
      subject: text,
      body: text,
      actions: [{ label: text, url: RICH_CONTENT.url }],
    });
    const { body: paragraphs, actions } = body.attachments[0].content;
    for (const sentText of [...paragraphs.map(({ inlines }) => inlines[0].text), actions[0].title]) {
      expect(sentText).not.toMatch(/<\/?at|\]\(|\{\{/i);
      expect(sentText.replaceAll('\u2060', '')).toBe(text);
    }
  });

  test('redacts a signature that the gateway echoes', async () => {
    const { result } = await send('teams', {}, ({ address }) => ({
      status: 401,
      body: JSON.stringify({
        error: { message: `Invalid sig ${new URL(address).searchParams.get('sig')} in ${address}` },
      }),
    }));
    expect(result.reason).toBe('HTTP 401: Invalid sig [secret] in [secret]');
  });
});
