import { InvalidRequestError, InvalidVariablesError } from '../errors.ts';
import { validateTemplateSource } from '../templates/liquid/compile.ts';
import { listVariablePaths, renderExpression } from './expressions.ts';

const OUTPUT = /\{\{.*?\}\}/gs;
/** The origin must be literal, so that a value cannot choose the host that receives the headers. */
const LITERAL_ORIGIN = /^https?:\/\/[^/?#\\@{}\s]+(?=[/?]|$)/i;
const MAX_RENDERED_LENGTH = 8000;

export function getFetchOrigin(url: string): string | undefined {
  return URL.parse(LITERAL_ORIGIN.exec(url)?.[0] ?? '')?.origin;
}

/** Returns the variable paths that `url` reads. Throws an `InvalidRequestError` at `path` if it is malformed. */
export function validateFetchUrl(url: string, path: string): string[][] {
  const createError = (message: string): InvalidRequestError =>
    new InvalidRequestError([{ path, code: 'invalid', message }]);
  if (!getFetchOrigin(url)) throw createError('must be an http or https URL with a literal host and no credentials');
  if (/\{%|#/.test(url.replaceAll(OUTPUT, ''))) throw createError('must contain no {% %} tag and no fragment');
  validateTemplateSource(url, path);
  for (const [output] of url.matchAll(OUTPUT)) validateTemplateSource(output, path);
  return listVariablePaths(url);
}

/** Percent-encodes each output. Throws an `InvalidVariablesError` for a value that is missing or would change the path. */
export function renderFetchUrl(url: string, scope: object, timeZone: string): string {
  const rendered = url.replaceAll(OUTPUT, (output, offset: number) => {
    const { text, issues } = renderExpression(output, scope, timeZone);
    if (issues.length > 0) throw new InvalidVariablesError(issues);
    const isInPath = !url.slice(0, offset).includes('?');
    if (isInPath && /^\.{0,2}$/.test(text))
      throw new InvalidVariablesError(`${output} must not be empty, "." or ".." in the path of a URL`);
    return encodeURIComponent(text.toWellFormed());
  });
  if (rendered.length <= MAX_RENDERED_LENGTH) return rendered;
  throw new InvalidVariablesError(`The URL is longer than ${MAX_RENDERED_LENGTH} characters`);
}
