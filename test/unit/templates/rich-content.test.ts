import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { extractVariableNames, renderMessages } from '../../../domain/templates/render.ts';
import { formatTemplateFile, parseTemplateFile } from '../../../domain/templates/template-file.ts';
import { validateTemplateContent } from '../../../domain/templates/template-validation.ts';
import { listTemplateWarnings } from '../../../domain/templates/template-warnings.ts';
import { usesDigestVariables } from '../../../domain/templates/variant-variables.ts';
import { buildFlexButton, buildFlexMessage, PUSH_FIELDS } from '../../support/rich-content.ts';

const PROPERTY_OPTIONS = { seed: 1, numRuns: 200 };
const selectChannel = (fields) => (fields.lineMessage ? 'LINE_BC' : 'PUSH');

function render(fields, variables = {}) {
  const context = { variables, locale: 'en', timeZone: 'Asia/Taipei', brand: 'Bank' };
  return renderMessages([{ channel: selectChannel(fields), content: { body: 'Body', ...fields } }], context)[0];
}

function save(fields, channel = selectChannel(fields)) {
  validateTemplateContent('NOTE', { channel, enabled: true, subject: 'Subject', body: 'Body', ...fields });
}

function listIssuePaths(callback) {
  try {
    callback();
    return [];
  } catch (error) {
    return error.issues.map(({ path }) => path);
  }
}

const textArbitrary = fc.string({
  unit: fc.constantFrom(...'"\\{}[],:/?#&=%<>\'\n a已', '🎉', '{{ brand }}', 'javascript:'),
  minLength: 1,
});

describe('rendering', () => {
  test('renders every string, and lists the variables of all fields', () => {
    expect(render(PUSH_FIELDS, { id: 7, merchant: 'Lin & Sons' })).toEqual({
      body: 'Body',
      url: 'examplebank://transactions/7',
      imageUrl: 'https://example.com/cards/7.png',
      data: { screen: 'transaction', merchant: 'Lin & Sons' },
      actions: [{ label: 'Dispute 7', url: 'https://example.com/dispute?merchant=Lin%20%26%20Sons' }],
    });
    expect(extractVariableNames({ body: '', ...PUSH_FIELDS })).toEqual(['id', 'merchant']);
    expect(listIssuePaths(() => render(PUSH_FIELDS))).toEqual(['variables.id', 'variables.merchant']);
  });

  test('a value stays one JSON string, one path segment and one parameter', async () => {
    const lineMessage = buildFlexMessage(
      { type: 'text', text: '{{ value }}' },
      buildFlexButton('https://example.com/a/{{ value }}/b?q={{ value }}&r=1'),
    );
    await fc.assert(
      fc.property(textArbitrary, (value) => {
        const rendered = JSON.parse(JSON.stringify(render({ lineMessage }, { value }).lineMessage));
        const { uri } = rendered.contents.body.contents[1].action;
        expect(rendered).toEqual({
          ...buildFlexMessage({ type: 'text', text: value }, buildFlexButton(uri)),
          altText: 'Body',
        });
        const url = new URL(uri);
        expect([url.origin, url.hash]).toEqual(['https://example.com', '']);
        expect(url.pathname.split('/').map(decodeURIComponent)).toEqual(['', 'a', value, 'b']);
        expect([...url.searchParams]).toEqual([
          ['q', value],
          ['r', '1'],
        ]);
      }),
      PROPERTY_OPTIONS,
    );
  });

  test.each([
    ['{{ link }}', 'https://example.com/a?b=c&d', 'https://example.com/a?b=c&d'],
    ['{% if link %}{{ link }}/x{% endif %}', 'examplebank://bills', 'examplebank://bills/x'],
    [
      'https://example.com/?next={{ link }}',
      'https://a.example/?b',
      'https://example.com/?next=https%3A%2F%2Fa.example%2F%3Fb',
    ],
    ['https://example.com/?q={{ link | url_encode }}', 'a&b', 'https://example.com/?q=a%26b'],
    ['{{ "https://example.com/" | append: link }}', 'a/b', 'https://example.com/a/b'],
    ['{% capture path %}a{{ link }}{% endcapture %}/{{ path }}', '/b', '/a%2Fb'],
    ['{{ link }}', 'https://example.com/帳單 1', 'https://example.com/%E5%B8%B3%E5%96%AE%201'],
  ])('renders the URL %s with %s as %s', (url, link, expected) => {
    expect(render({ url }, { link }).url).toBe(expected);
  });

  test.each([
    'javascript:alert(1)',
    ' JaVaScRiPt:alert(1)',
    'java\nscript:alert(1)',
    '\u0001javascript:alert(1)',
    'javascript://example.com/%0aalert(1)',
    'data:text/html,x',
    'vbscript:x',
    '//example.com',
    '/\\example.com',
    'https:example.com',
    'example.com',
  ])('rejects %j in every URL field, naming it', (link) => {
    const fields = { url: '{{ link }}', imageUrl: '{{ link }}', actions: [{ label: 'Open', url: '{{ link }}' }] };
    expect(listIssuePaths(() => render(fields, { link }))).toEqual(['url', 'imageUrl', 'actions.0.url']);
    const lineMessage = buildFlexMessage(buildFlexButton('{{ link }}'));
    expect(listIssuePaths(() => render({ lineMessage }, { link }))).toEqual([
      'lineMessage.contents.body.contents.0.action.uri',
    ]);
  });

  test('a value cannot be a dot segment, or complete an unsafe scheme', () => {
    expect(listIssuePaths(() => render({ url: 'https://example.com/a/{{ id }}/b' }, { id: '..' }))).toEqual(['url']);
    expect(listIssuePaths(() => render({ url: '{{ a }}script:{{ b }}' }, { a: 'java', b: 'x' }))).toEqual(['url']);
  });

  test('omits a URL or a whole action that renders as empty', () => {
    const optional = '{% if link %}{{ link }}{% endif %}';
    expect(
      render({ url: optional, imageUrl: optional, data: {}, actions: [{ label: optional, url: optional }] }),
    ).toEqual({ body: 'Body' });
    expect(listIssuePaths(() => render({ actions: [{ label: 'Pay', url: optional }] }))).toEqual(['actions.0.url']);
  });

  test('a value cannot add a placeholder to a textV2 message', () => {
    const { lineMessage } = render(
      { lineMessage: { type: 'textV2', text: '{smile} {{ name }}' } },
      { name: '{smile}' },
    );
    expect(lineMessage.text).toBe('{smile} {{smile}}');
  });

  test("checks LINE's limits again after rendering, without quoting the value", () => {
    const lineMessage = buildFlexMessage(buildFlexButton('https://example.com', '{{ label }}'));
    expect(render({ lineMessage }, { label: '👨‍👩‍👧'.repeat(40) }).lineMessage.altText).toBe('Body');
    expect(() => render({ lineMessage }, { label: 'x'.repeat(41) })).toThrow(
      /^the LINE_BC lineMessage.contents.body.contents.0.action.label is longer than 40 characters$/,
    );
    const body = '{{ text }}';
    expect(listIssuePaths(() => render({ lineMessage, body }, { label: 'a', text: 'x'.repeat(1501) }))).toEqual([
      'body',
    ]);
  });

  test('all strings share one work limit', () => {
    const loop = '{% for i in (1..20000) %}{% endfor %}';
    expect(render({ data: { a: loop } }).data).toEqual({ a: '' });
    const data = Object.fromEntries(Array.from({ length: 50 }, (_, index) => [`key${index}`, loop]));
    expect(() => render({ data })).toThrow('exceeds the work or memory limit');
  });

  test('a variant that uses count only in a rich field describes a whole digest', () => {
    expect(usesDigestVariables({ channel: 'PUSH', body: 'Body', data: { badge: '{{ count }}' } })).toBe(true);
  });
});

describe('saving', () => {
  const text = { type: 'text', text: 'Paid' };
  const image = 'https://example.com/a.png';
  const action = { type: 'postback', label: 'Yes', data: 'answer={{ id }}' };
  const area = { x: 0, y: 0, width: 520, height: 520 };
  const bubble = buildFlexMessage(text).contents;
  const buildCarousel = (contents) => ({ type: 'flex', contents: { type: 'carousel', contents } });
  const buildTemplate = (template) => ({ type: 'template', template });
  const buildLargeBubble = (length) =>
    buildFlexMessage(...Array(2).fill({ type: 'text', text: 'x'.repeat(length / 2) })).contents;

  test.each([
    buildFlexMessage(
      {
        type: 'text',
        text: '{{ amount }}',
        size: '3xl',
        weight: '{{ weight }}',
        color: '#1DB446',
        wrap: true,
        flex: 0,
      },
      { type: 'text', contents: [{ type: 'span', text: 'a', size: '12px' }] },
      { type: 'separator', margin: 'xxl' },
      { type: 'box', layout: 'baseline', contents: [{ type: 'icon', url: image }, text], paddingAll: '5%' },
      {
        type: 'image',
        url: '{{ image }}',
        aspectRatio: '1.51:1',
        size: 'full',
        action: { type: 'uri', uri: 'tel:0800' },
      },
    ),
    buildCarousel(Array(12).fill(bubble)),
    buildTemplate({ type: 'buttons', text: 'x'.repeat(160), actions: [action] }),
    buildTemplate({ type: 'confirm', text: 'Was it you?', actions: [action, action] }),
    buildTemplate({ type: 'carousel', columns: [{ title: 'A', text: 'B', actions: [action] }] }),
    buildTemplate({ type: 'image_carousel', columns: [{ imageUrl: image, action }] }),
    {
      type: 'imagemap',
      baseUrl: image,
      baseSize: { width: 1040, height: 1040 },
      actions: [{ type: 'uri', linkUri: image, area }],
    },
    {
      ...text,
      sender: { name: 'Bank' },
      quickReply: { items: [{ type: 'action', action: { type: 'camera', label: 'Photo' } }] },
    },
    { type: 'text', text: '$ Paid', emojis: [{ index: 0, productId: 'a', emojiId: '001' }] },
    { type: 'sticker', packageId: '446', stickerId: '1988' },
    { type: 'image', originalContentUrl: image, previewImageUrl: image },
    { type: 'location', title: 'Branch', address: 'Taipei', latitude: 25.03, longitude: 121.56 },
  ])('accepts LINE message %#', (lineMessage) => {
    expect(listIssuePaths(() => save({ lineMessage }))).toEqual([]);
  });

  test.each([
    ['type', bubble],
    ['type', { type: '{{ type }}', text: 'a' }],
    ['contents', { type: 'flex' }],
    ['contents', { type: 'flex', contents: { type: 'bubble' } }],
    ['contents', { type: 'flex', contents: buildLargeBubble(31_000) }],
    ['contents', buildCarousel(Array(2).fill(buildLargeBubble(26_000)))],
    ['contents.contents', buildCarousel(Array(13).fill(bubble))],
    ['contents.contents', buildCarousel([bubble, { ...bubble, size: 'nano' }])],
    ['altText', { ...buildFlexMessage(text), altText: 'x'.repeat(1501) }],
    ['contents.body.contents.0.type', buildFlexMessage({ type: 'label' })],
    ['contents.body.contents.0.type', buildFlexMessage({ type: 'icon', url: image })],
    ['contents.body.contents.0.colour', buildFlexMessage({ ...text, colour: '#000000' })],
    ['contents.body.contents.0.color', buildFlexMessage({ ...text, color: 'red' })],
    ['contents.body.contents.0.text', buildFlexMessage({ type: 'text', text: '' })],
    ['contents.body.contents.0.text', buildFlexMessage({ type: 'text', text: '{{ a | nope }}' })],
    ['contents.body.contents.0.url', buildFlexMessage({ type: 'image', url: 'http://example.com/{{ a }}' })],
    ['contents.body.contents.0.action.uri', buildFlexMessage(buildFlexButton('javascript:{{ a }}'))],
    ['contents.body.contents.0.action.label', buildFlexMessage(buildFlexButton(image, `${'x'.repeat(41)}{{ a }}`))],
    ['template.text', buildTemplate({ type: 'buttons', title: 'A', text: 'x'.repeat(61), actions: [action] })],
    ['template.actions', buildTemplate({ type: 'confirm', text: 'A', actions: [action] })],
    [
      'template.actions.0.data',
      buildTemplate({ type: 'buttons', text: 'A', actions: [{ ...action, data: 'x'.repeat(301) }] }),
    ],
    ['quickReply.items', { ...text, quickReply: { items: Array(14).fill({ type: 'action', action }) } }],
    ['emojis.0.index', { ...text, emojis: [{ index: 0, productId: 'a', emojiId: '001' }] }],
  ])('rejects a LINE message with an invalid %s (%#)', (path, lineMessage) => {
    expect(listIssuePaths(() => save({ lineMessage }))).toEqual([`lineMessage.${path}`]);
  });

  test('malformed JSON of any shape is a client error', async () => {
    const keys = fc.constantFrom(
      'type',
      'contents',
      'body',
      'text',
      'layout',
      'template',
      'columns',
      'actions',
      'emojis',
    );
    const leaves = fc.constantFrom('flex', 'bubble', 'box', 'carousel', 'text', 'template', 'vertical', null, 1);
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 4 },
        leaves,
        fc.array(tie('value'), { maxLength: 2 }),
        fc.dictionary(keys, tie('value')),
      ),
    }));
    await fc.assert(
      fc.property(value, (part) => {
        for (const lineMessage of [
          buildFlexMessage({ type: 'box', layout: 'vertical', contents: [part, null] }),
          buildCarousel([part, null]),
          buildTemplate({ type: 'carousel', columns: [part, null] }),
          { ...text, emojis: [part, null] },
        ])
          expect(listIssuePaths(() => save({ lineMessage }))).not.toEqual([]);
      }),
      { ...PROPERTY_OPTIONS, numRuns: 50 },
    );
  });

  test.each([
    ['url', { url: 'javascript:{{ code }}' }],
    ['url', { url: `https://example.com/${'x'.repeat(2000)}` }],
    ['imageUrl', { imageUrl: 'http://example.com/a.png' }],
    ['data.url', { data: { url: 'a' } }],
    ['data.{{ key }}', { data: { '{{ key }}': 'a' } }],
    ['data.a', { data: { a: '{% if %}' } }],
    ['actions', { actions: Array(6).fill({ label: 'A', url: '/a' }) }],
    ['actions.0.label', { actions: [{ label: '', url: '/a' }] }],
  ])('rejects an invalid %s (%#)', (path, fields) => {
    expect(listIssuePaths(() => save(fields))).toEqual([path]);
  });

  test('rejects a field that the channel does not have', () => {
    for (const channel of ['PUSH', 'IN_APP', 'CHAT'])
      expect(listIssuePaths(() => save(PUSH_FIELDS, channel))).toEqual([]);
    for (const channel of ['SMS', 'EMAIL', 'LINE_AOA'])
      expect(listIssuePaths(() => save(PUSH_FIELDS, channel))).toEqual(Object.keys(PUSH_FIELDS));
    expect(listIssuePaths(() => save({ lineMessage: text }, 'PUSH'))).toEqual(['lineMessage']);
  });

  test('warns if LINE does not receive the body', () => {
    const listWarnings = (lineMessage) =>
      listTemplateWarnings('NOTE', {}, [
        { source: 'tenant', channel: 'LINE_BC', locale: '*', enabled: true, body: 'B', lineMessage },
      ]);
    expect(listWarnings(buildFlexMessage(text))).toEqual([]);
    expect(listWarnings({ ...buildFlexMessage(text), altText: 'A' })).toEqual([
      expect.stringMatching(/^body is not sent/),
    ]);
  });
});

describe('template files', () => {
  test('keep every field', async () => {
    await fc.assert(
      fc.property(textArbitrary, (text) => {
        const lineMessage = buildFlexMessage({ type: 'text', text: `${text}\n---\nsubject: a` });
        const fields = {
          url: text,
          imageUrl: text,
          data: { a: text },
          actions: [{ label: text, url: text }],
          lineMessage,
        };
        const content = { channel: 'PUSH', locale: '*', enabled: false, subject: 'Subject', body: 'Body', ...fields };
        expect(parseTemplateFile('PUSH.liquid', formatTemplateFile(content))).toEqual(content);
      }),
      PROPERTY_OPTIONS,
    );
  });

  test.each([
    ['data: {\n  "a": "b",\n}', 'PUSH.liquid:2:1: data is not valid JSON'],
    ['url: /a\ndata: { "a": 1 }', 'PUSH.liquid:3:1: data.a'],
    ['url: /a\nurl: /b', 'PUSH.liquid:3:1: url is set twice'],
  ])('reject %j with its line', (frontMatter, message) => {
    expect(() => parseTemplateFile('PUSH.liquid', `---\n${frontMatter}\n---\nBody`)).toThrow(message);
  });
});
