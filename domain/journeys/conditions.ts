import { InvalidRequestError, InvalidVariablesError, type Issue } from '../errors.ts';
import { validateTemplateSource } from '../templates/liquid/compile.ts';
import { listVariablePaths, renderExpression } from './expressions.ts';

function toTemplateSource(condition: string): string {
  return `{% if ${condition} %}1{% endif %}`;
}

/** Returns the variable paths that `condition` reads. Throws an `InvalidRequestError` at `path` if it is malformed. */
export function validateCondition(condition: string, path: string): string[][] {
  const createError = (message: string): InvalidRequestError =>
    new InvalidRequestError([{ path, code: 'syntax', message }]);
  if (/\{%|%\}|^\s*\{\{/.test(condition)) throw createError('must be a condition without {% %} or {{ }}');
  try {
    validateTemplateSource(toTemplateSource(condition), path);
  } catch (error) {
    if (!(error instanceof InvalidRequestError)) throw error;
    // The issue's position is in the generated source, so it is dropped.
    throw createError((error.issues[0] as Issue).message);
  }
  return listConditionPaths(condition);
}

export function listConditionPaths(condition: string): string[][] {
  return listVariablePaths(toTemplateSource(condition));
}

/** A missing value is falsy. Throws an `InvalidVariablesError` if values cannot be compared. */
export function evaluateCondition(condition: string, scope: object, timeZone: string): boolean {
  const { text, issues } = renderExpression(toTemplateSource(condition), scope, timeZone);
  if (issues.length > 0) throw new InvalidVariablesError(issues);
  return text === '1';
}
