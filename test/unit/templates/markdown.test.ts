import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { renderMessages } from '../../../domain/templates/render.ts';
import { formatTemplateFile, parseTemplateFile } from '../../../domain/templates/template-file.ts';
import { validateTemplateContent } from '../../../domain/templates/template-validation.ts';
import { UNSUBSCRIBE_URL_PLACEHOLDER } from '../../../domain/templates/unsubscribe-placeholder.ts';
import { escapeHtml } from '../../../lib/html.ts';
import { getFuzzOptions } from '../../support/fuzz.ts';

function renderMarkdown(body, variables = {}) {
  const context = {
    variables,
    locale: 'en',
    timeZone: 'UTC',
    brand: 'Bank',
    unsubscribeUrl: UNSUBSCRIBE_URL_PLACEHOLDER,
  };
  return renderMessages([{ channel: 'EMAIL', content: { body, format: 'markdown' } }], context)[0].body;
}

test.each([
  ['# Hi {{ v }}\n\none\ntwo', '<h1>Hi *a*</h1>\n<p>one<br>\ntwo</p>'],
  ['**金額：**{{ v }}元', '<p><strong>金額：</strong>*a*元</p>'],
  ['{% for i in (1..2) %}- {{ i }} {% echo v %}\n{% endfor %}', '<ul>\n<li>1 *a*</li>\n<li>2 *a*</li>\n</ul>'],
  ['{% if v %}_{{ v }}_{% endif %} {% case v %}{% when v %}{{ v }}{% endcase %}', '<p><em>*a*</em> *a*</p>'],
  ['{% capture c %}<b>{{ v }}</b>{% endcapture %}{{ c }}', '<p><b>*a*</b></p>'],
  ['Lin <{{ v }}>', '<p>Lin &lt;*a*&gt;</p>'],
  ['[Pay](bank://pay/{{ v }})', '<p><a href="bank://pay/*a*">Pay</a></p>'],
  ['[Stop]({{ unsubscribeUrl }})', `<p><a href="${UNSUBSCRIBE_URL_PLACEHOLDER}">Stop</a></p>`],
])('renders %j', (body, expected) => {
  expect(renderMarkdown(body, { v: '*a*' })).toBe(expected);
});

test('a value is text wherever it is printed', async () => {
  const body = [
    '{{ v }}',
    '## {{ v }}',
    '**{{ v }}**字 `{{ v }}` [{{ v }}](https://example.com/{{ v }} "{{ v }}") ![{{ v }}](https://example.com/a.png)',
    '> - {{ v }}',
    '| a | b |\n|---|---|\n| {{ v }} | {{ v }} |',
    '```\n{{ v }}\n```',
    '<div title="{{ v }}">{{ v }}</div>',
  ].join('\n\n');
  const expected = renderMarkdown(body, { v: 'VALUE' });
  const fragments = [
    ...'*_`[]()<>#|\\&"\n）',
    '    ',
    '\n\n',
    '1. ',
    '---',
    '```',
    '<script>',
    '$&',
    '0tidingsvalue0x',
  ];
  await fc.assert(
    fc.property(fc.array(fc.constantFrom(...fragments, 'https://a.example', 'a'), { minLength: 1 }), (parts) => {
      const value = parts.join('');
      expect(renderMarkdown(body, { v: value })).toBe(expected.replaceAll('VALUE', () => escapeHtml(value)));
    }),
    getFuzzOptions(15),
  );
});

test.each(['javascript:alert(1)', ' JaVa\tScript:alert(1)', 'data:text/html,a'])(
  'rejects the link target %j',
  (url) => {
    for (const body of ['[a]({{ url }})', '![a]({{ url }})', '[a][b]\n\n[b]: {{ url }}'])
      expect(() => renderMarkdown(body, { url })).toThrow('the EMAIL body has a link whose value is not a URL');
  },
);

test('a value can be a whole link target', () => {
  expect(renderMarkdown('[a]({{ url }})', { url: 'https://example.com/?a=1&b=(2)' })).toBe(
    '<p><a href="https://example.com/?a=1&amp;b=(2)">a</a></p>',
  );
});

test('the length limit includes each repetition of a value', () => {
  const body = `${'[a][b] '.repeat(100)}\n\n[b]: https://example.com/{{ v }}`;
  expect(() => renderMarkdown(body, { v: 'x'.repeat(10_000) })).toThrow('is longer than 500000 characters');
});

test.each([
  ['NOTE', 'SMS', 'format: is not a field of SMS'],
  ['EMAIL_LAYOUT', 'EMAIL', 'format: must be html in a layout'],
])('%s on %s cannot be Markdown', (code, channel, expectedMessage) => {
  const content = { channel, body: '{{ content }}', format: 'markdown', enabled: true };
  expect(() => validateTemplateContent(code, content)).toThrow(expectedMessage);
});

test('a template file carries the format', () => {
  const file = '---\nsubject: Hi\nformat: markdown\n---\n# Hello\n';
  const parsed = parseTemplateFile('EMAIL.liquid', file);
  expect([parsed.format, formatTemplateFile(parsed)]).toEqual(['markdown', file]);
  expect(() => parseTemplateFile('EMAIL.liquid', file.replace('markdown', 'rtf'))).toThrow('format');
});
