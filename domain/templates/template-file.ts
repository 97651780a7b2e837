import { CHANNELS } from '../channels/channels.ts';
import { formatIssue, InvalidRequestError, type Issue, type Problem } from '../errors.ts';
import { listSchemaIssues } from '../validation.ts';
import { ANY_LOCALE, canonicalizeLocale } from './formatting/locales.ts';
import { TEMPLATE_FIELDS, type TemplateFields, templateFieldsSchema } from './template-fields.ts';
import type { TemplateVariant } from './template-lookup.ts';

export type TemplateFileContent = Omit<TemplateVariant, 'source' | 'revision'>;

export const POLICY_FILE = 'policy.json';

const FRONT_MATTER_DELIMITER = /^---[ \t]*$/;
const FRONT_MATTER_FIELD = new RegExp(`^(subject|enabled|${TEMPLATE_FIELDS.join('|')}) *:\\s*(.*)$`, 'is');
/** The fields whose values are JSON, which can span lines. */
const JSON_FIELDS: readonly string[] = ['data', 'actions', 'lineMessage'];
const BOOLEAN_VALUE = /^(["']?)(true|false)\1\s*(?:#.*)?$/i;
const LIQUID_MARKUP = /\{\{.*?\}\}|\{%.*?%\}/gs;

function createSyntaxError(fileName: string, line: number, message: string): Problem {
  const issue: Issue = { path: fileName, code: 'syntax', message, position: { line, column: 1 } };
  return new InvalidRequestError(`${fileName}:${line}:1: ${message}`, { issues: [issue] });
}

/** Strips CRLF line endings, a byte-order mark and trailing whitespace, which Git and editors add. */
function splitLines(content: string): string[] {
  return content
    .replace(/^\uFEFF/, '')
    .trimEnd()
    .split(/\r\n?|\n/);
}

/** Returns the index of the first line that is not blank, from `startIndex` on. */
function skipBlankLines(lines: readonly string[], startIndex: number): number {
  const index = lines.findIndex((line, lineIndex) => lineIndex >= startIndex && line.trim() !== '');
  return index < 0 ? lines.length : index;
}

/**
 * Removes YAML quotes that enclose the whole subject. An unquoted subject is literal, although YAML would reject one that
 * starts with `{{`, and quotes within Liquid markup need no escape.
 */
function parseSubject(value: string): string {
  const text = value.trim();
  const [, quote, inner = ''] = /^(["'])(.*)\1$/s.exec(text) ?? [];
  const literalText = inner.replace(LIQUID_MARKUP, ' ');
  if (quote === "'") {
    if (literalText.replaceAll("''", '').includes("'")) return text;
    // If the markup has undoubled quotes, then its `''` is Liquid's empty string.
    const isYaml = !inner.replaceAll("''", '').includes("'");
    return inner.replace(isYaml ? /''/g : /\{\{.*?\}\}|\{%.*?%\}|''/gs, (token) => (token === "''" ? "'" : token));
  }
  if (!quote || literalText.replace(/\\./gs, '').includes('"')) return text;
  try {
    return JSON.parse(text);
  } catch {
    return inner.replace(/\\(["\\])/g, '$1');
  }
}

/** Returns the number of lines before the body. A lone `---` at the top is a horizontal rule, and belongs to the body. */
function countFrontMatterLines(name: string, lines: readonly string[]): number {
  const firstIndex = skipBlankLines(lines, 0);
  if (!FRONT_MATTER_DELIMITER.test(lines[firstIndex] ?? '')) return 0;
  const endIndex = lines.findIndex((line, index) => index > firstIndex && FRONT_MATTER_DELIMITER.test(line));
  if (endIndex < 0 && FRONT_MATTER_FIELD.test(lines[firstIndex + 1] ?? '')) {
    throw createSyntaxError(name, firstIndex + 1, 'the front matter has no closing "---"');
  }
  return endIndex + 1;
}

/** Parses the value of `field` from `text`, which begins at line `lineNumber` of the file `name`. */
function parseField(name: string, lineNumber: number, field: keyof TemplateFields, text: string): TemplateFields {
  let value: unknown;
  try {
    value = JSON_FIELDS.includes(field) ? JSON.parse(text) : parseSubject(text);
  } catch {
    throw createSyntaxError(name, lineNumber, `${field} is not valid JSON`);
  }
  const [issue] = listSchemaIssues(templateFieldsSchema, { [field]: value });
  if (issue) throw createSyntaxError(name, lineNumber, formatIssue(issue));
  return templateFieldsSchema.parse({ [field]: value });
}

/** Returns the index after the last line of the JSON value that begins at `startIndex`. */
function findJsonEnd(lines: readonly string[], startIndex: number): number {
  return lines.findIndex(
    (line, index) =>
      index > startIndex &&
      (FRONT_MATTER_FIELD.test(line) || FRONT_MATTER_DELIMITER.test(line) || line.startsWith('#')),
  );
}

/**
 * Reads a file named like `EMAIL.zh-TW.liquid`, or `EMAIL.liquid` for every locale: the body, after optional
 * fields such as `subject:` and `enabled:` between `---`. Every error message begins with `name`.
 */
export function parseTemplateFile(name: string, content: string): TemplateFileContent {
  const [, channelName, localeName] = /^(\w+)(?:\.([^.]+))?\.liquid$/i.exec(name) ?? [];
  const channel = CHANNELS.find((candidate) => candidate === channelName?.toUpperCase());
  const locale = localeName === undefined ? ANY_LOCALE : canonicalizeLocale(localeName);
  if (!channel || !locale) {
    const message = 'is not named CHANNEL.locale.liquid or CHANNEL.liquid';
    throw new InvalidRequestError(`${name} ${message}`, { issues: [{ path: name, code: 'invalid', message }] });
  }

  const lines = splitLines(content);
  const frontMatterLines = countFrontMatterLines(name, lines);
  const parsed: TemplateFileContent = {
    channel,
    locale,
    enabled: true,
    body: lines.slice(skipBlankLines(lines, frontMatterLines)).join('\n'),
  };
  // Without a setting, a line that starts with `#` may be body text between two horizontal rules.
  const hasSetting = lines.slice(0, frontMatterLines).some((line) => FRONT_MATTER_FIELD.test(line));
  const isBlankOrComment = (line: string): boolean => line.trim() === '' || (hasSetting && line.startsWith('#'));
  let nextIndex = 0;
  for (const [index, line] of lines.slice(0, frontMatterLines).entries()) {
    if (index < nextIndex) continue;
    const [, setting = '', value = ''] = FRONT_MATTER_FIELD.exec(line) ?? [];
    const field = TEMPLATE_FIELDS.find((candidate) => candidate.toLowerCase() === setting.toLowerCase());
    if (field) {
      if (parsed[field] !== undefined) throw createSyntaxError(name, index + 1, `${field} is set twice`);
      nextIndex = JSON_FIELDS.includes(field) ? findJsonEnd(lines, index) : index + 1;
      Object.assign(
        parsed,
        parseField(name, index + 1, field, [value, ...lines.slice(index + 1, nextIndex)].join('\n')),
      );
    } else if (setting.toLowerCase() === 'subject') parsed.subject = parseSubject(value);
    else if (setting && BOOLEAN_VALUE.test(value)) parsed.enabled = /^.?true/i.test(value);
    else if (!isBlankOrComment(line) && !FRONT_MATTER_DELIMITER.test(line)) {
      throw createSyntaxError(
        name,
        index + 1,
        `expected "subject: …" or "enabled: false", or one of ${TEMPLATE_FIELDS.join(', ')}`,
      );
    }
  }
  return parsed;
}

/** Returns the zero-based position at which `field` begins in the file. */
export function findFieldPosition(content: string, field: 'subject' | 'body'): { line: number; column: number } {
  const lines = splitLines(content);
  const frontMatterLines = countFrontMatterLines('', lines);
  if (field === 'body') return { line: skipBlankLines(lines, frontMatterLines), column: 0 };
  const line = lines.slice(0, frontMatterLines).findLastIndex((text) => /^subject/i.test(text));
  const subjectLine = lines[line] ?? '';
  const value = FRONT_MATTER_FIELD.exec(subjectLine)?.[2] ?? '';
  const quoteLength = parseSubject(value) === value.trim() ? 0 : 1;
  return { line, column: subjectLine.length - value.length + quoteLength };
}

export function buildTemplateFileName({ channel, locale }: TemplateFileContent): string {
  return locale === ANY_LOCALE ? `${channel}.liquid` : `${channel}.${locale}.liquid`;
}

function formatSubject(subject: string): string {
  const line = subject.replaceAll(/[\r\n]+/g, ' ');
  return parseSubject(line) === line ? line : JSON.stringify(line);
}

function formatField(value: unknown): string {
  if (typeof value !== 'string') return JSON.stringify(value, null, 2);
  return /[\r\n]/.test(value) ? JSON.stringify(value) : formatSubject(value);
}

/** The inverse of `parseTemplateFile`. The subject is collapsed to one line, and blank lines around the body are dropped. */
export function formatTemplateFile(content: TemplateFileContent): string {
  const { subject, enabled, body } = content;
  const settings = [
    ...(subject === undefined ? [] : [`subject: ${formatSubject(subject)}`]),
    ...TEMPLATE_FIELDS.filter((field) => content[field] !== undefined).map(
      (field) => `${field}: ${formatField(content[field])}`,
    ),
    ...(enabled && !/^\s*(---|\uFEFF)/.test(body) ? [] : [`enabled: ${enabled}`]),
  ];
  const lines = body.trimEnd().split(/\r\n?|\n/);
  const frontMatter = settings.length > 0 ? ['---', ...settings, '---'] : [];
  return [...frontMatter, ...lines.slice(skipBlankLines(lines, 0)), ''].join('\n');
}
