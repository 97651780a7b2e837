import MarkdownIt from 'markdown-it';
import cjkFriendly from 'markdown-it-cjk-friendly';
import { unescapeHtml } from '../../lib/html.ts';
import type { ValueEscaper } from './liquid/escaping-emitter.ts';
import { UNSUBSCRIBE_URL_PLACEHOLDER } from './unsubscribe-placeholder.ts';

// Without the plugin, `**金額：**100` is not bold: CommonMark expects a space after closing punctuation.
const parser = new MarkdownIt({ html: true, breaks: true }).use(cjkFriendly);

/** An ordinary word to the parser. It starts with a digit, so that `<{{ email }}>` is not a tag. */
const PLACEHOLDER_PATTERN = /0tidingsvalue(\d+)x/g;
const SAFE_PROTOCOLS = new Set(['http:', 'https:', 'mailto:', 'tel:', 'sms:']);
const LITERAL_SCHEME_PATTERN = /^[a-z][a-z+.-]*:/i;

export type MarkdownResult = { html: string } | { error: string };

/**
 * Renders one Markdown body. The parser never sees a value: each is a placeholder until the HTML is complete, so no
 * value can add, close or break any syntax.
 */
export interface MarkdownRenderer {
  /** Takes a value that is already escaped as HTML, and returns its placeholder. */
  escapeValue: ValueEscaper;
  render(source: string, maxLength: number): MarkdownResult;
}

export function createMarkdownRenderer(): MarkdownRenderer {
  const values: string[] = [];
  const getValue = (index: string): string => values[Number(index)] ?? '';
  const restoreValues = (text: string): string => text.replace(PLACEHOLDER_PATTERN, (_, index) => getValue(index));

  /** True unless a value determines the scheme, and that scheme is not a safe one. */
  function isSafeTarget(target: string): boolean {
    if (LITERAL_SCHEME_PATTERN.test(target) || target.search(PLACEHOLDER_PATTERN) < 0) return true;
    const url = unescapeHtml(restoreValues(target));
    const protocol = URL.parse(url)?.protocol;
    return !protocol || SAFE_PROTOCOLS.has(protocol) || url === UNSUBSCRIBE_URL_PLACEHOLDER;
  }

  return {
    escapeValue: ({ text }) => `0tidingsvalue${values.push(text) - 1}x`,
    render(source, maxLength) {
      const tokens = parser.parse(source, {});
      const html = parser.renderer.render(tokens, parser.options, {});
      // Computed before the values are inserted, because a reference link can repeat a long one.
      const length = html
        .matchAll(PLACEHOLDER_PATTERN)
        .reduce((sum, [placeholder, index = '']) => sum + getValue(index).length - placeholder.length, html.length);
      if (length > maxLength) return { error: `is longer than ${maxLength} characters` };
      const targets = tokens
        .flatMap(({ children }) => children ?? [])
        .flatMap((token) => token.attrGet('href') ?? token.attrGet('src') ?? []);
      if (targets.every((target) => isSafeTarget(String(target)))) return { html: restoreValues(html).trimEnd() };
      return { error: `has a link whose value is not a URL with one of the schemes ${[...SAFE_PROTOCOLS].join(' ')}` };
    },
  };
}
