import { z } from 'zod';

const LIQUID_START = /\{[{%]/;
const LIQUID_OUTPUT = /\{\{.*?(?:\}\}|$)/gs;
const SCHEME = /^([a-z][a-z\d+.-]*):/i;
/** These run code or read local data in the page that opens them. */
const UNSAFE_SCHEMES = new Set(
  'javascript vbscript livescript data blob file filesystem about view-source jar content intent'.split(' '),
);
/** A URL parser removes or reinterprets these, so a client could open another URL than the one that was checked. */
const AMBIGUOUS_URL_TEXT = /[\p{Cc}\\]|^\s|^[^?#]*\/(?:\.|%2e){1,2}(?:[/?#]|$)/iu;

const graphemeSegmenter = new Intl.Segmenter();

export function hasLiquidMarkup(text: string): boolean {
  return LIQUID_START.test(text);
}

/** Returns text that every rendering of `source` contains. Nothing after the first tag is certain. */
function extractLiteralText(source: string): string {
  return (source.split('{%', 1)[0] ?? '').replace(LIQUID_OUTPUT, '');
}

/** Stops counting after `limit`, because segmentation is slow. */
function exceedsGraphemeCount(text: string, limit: number): boolean {
  return text.length > limit && !graphemeSegmenter.segment(text)[Symbol.iterator]().drop(limit).next().done;
}

interface UrlRule {
  maxLength: number;
  /** Default: a path such as `/bills`, or any scheme that is not unsafe, such as an app's. */
  schemes?: readonly string[];
}

function describeInvalidUrl(text: string, isComplete: boolean, schemes: UrlRule['schemes']): string | undefined {
  const scheme = SCHEME.exec(text)?.[1]?.toLowerCase();
  const isAllowedScheme = scheme !== undefined && (schemes?.includes(scheme) ?? !UNSAFE_SCHEMES.has(scheme));
  const requirement = schemes
    ? `must be a URL with the scheme ${schemes.join(' or ')}`
    : "must be an http or https URL, an app's deep link, or a path that starts with one /";
  if (!isComplete) return scheme === undefined || isAllowedScheme ? undefined : requirement;
  if (AMBIGUOUS_URL_TEXT.test(text)) return 'must have no control character, backslash, leading space or dot segment';
  if (!schemes && /^\/(?!\/)/.test(text)) return undefined;
  const hasHost = !/^https?$/.test(scheme ?? '') || /^https?:\/\/[^/]/i.test(text);
  return isAllowedScheme && hasHost && URL.canParse(text) ? undefined : requirement;
}

/** Builds string schemas. For a template, a string with Liquid is checked as far as its literal text allows. */
export interface StringRules {
  /** Not empty. The unit is the UTF-16 code unit by default. */
  text(maxLength: number, unit?: 'grapheme'): z.ZodType<string>;
  pattern(pattern: RegExp, message: string): z.ZodType<string>;
  /** `values` are separated by spaces. */
  oneOf(values: string): z.ZodType<string>;
  url(rule: UrlRule): z.ZodType<string>;
  /** Returns the part of `text` that is known. */
  getKnownText(text: string): string;
  isKnown(text: string): boolean;
}

export function createStringRules(isTemplate: boolean): StringRules {
  const isKnown = (text: string): boolean => !isTemplate || !hasLiquidMarkup(text);
  const getKnownText = (text: string): string => (isKnown(text) ? text : extractLiteralText(text));
  const text: StringRules['text'] = (maximum, unit) =>
    z.string().superRefine((value, context) => {
      const knownText = getKnownText(value);
      if (unit ? exceedsGraphemeCount(knownText, maximum) : knownText.length > maximum)
        context.addIssue({
          code: 'too_big',
          origin: 'string',
          maximum,
          message: `is longer than ${maximum} characters`,
        });
      else if (value === '') context.addIssue('is empty');
    });
  const pattern: StringRules['pattern'] = (expected, message) =>
    z.string().refine((value) => !isKnown(value) || expected.test(value), message);
  return {
    isKnown,
    getKnownText,
    text,
    pattern,
    oneOf: (values) =>
      pattern(new RegExp(`^(?:${values.replaceAll(' ', '|')})$`), `must be one of ${values.replaceAll(' ', ', ')}`),
    url: ({ maxLength, schemes }) =>
      text(maxLength).superRefine((value, context) => {
        const message = value && describeInvalidUrl(value, isKnown(value), schemes);
        if (message) context.addIssue(message);
      }),
  };
}
