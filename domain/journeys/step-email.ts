// The strings in a `send` step's `email` and `attachments` are Liquid over `variables` and `steps`.

import { hasLiquidMarkup } from '../channels/string-rules.ts';
import { InvalidRequestError, InvalidVariablesError } from '../errors.ts';
import { resolveEmailSources, validateEmailSources } from '../notification/email-sources.ts';
import { validateTemplateSource } from '../templates/liquid/compile.ts';
import type { SendStep } from './definition.ts';
import { listVariablePaths, renderExpression } from './expressions.ts';
import { getFetchOrigin, renderFetchUrl, validateFetchUrl } from './fetch-url.ts';
import type { RunData } from './run.ts';

/** Returns the variable paths that each field reads. Throws an `InvalidRequestError` if a field is malformed. */
export function validateStepEmail(step: SendStep): { field: string; reference: string[] }[] {
  const references: { field: string; reference: string[] }[] = [];
  validateEmailSources(step, (text, field) => {
    if (!hasLiquidMarkup(text)) return false;
    validateTemplateSource(text, field);
    const paths =
      field.endsWith('.url') && getFetchOrigin(text) ? validateFetchUrl(text, field) : listVariablePaths(text);
    if (paths.some(([root]) => root === 'recipient'))
      throw new InvalidRequestError([{ path: field, code: 'invalid', message: 'can read only variables and steps' }]);
    references.push(...paths.map((reference) => ({ field, reference })));
    return true;
  });
  return references;
}

/** Returns `step` as far as it can be checked before the run has any step results. */
export function omitUnknownEmailFields(step: SendStep): SendStep {
  if (!step.email && !step.attachments) return step;
  const readsSteps = validateStepEmail(step).some(({ reference: [root] }) => root === 'steps');
  return readsSteps ? { ...step, email: undefined, attachments: undefined } : step;
}

/** In a URL with a literal host, outputs are percent-encoded. Any other string takes them as they are. */
export function renderStepEmail(
  { request, outputs }: RunData,
  step: SendStep,
  timeZone: string,
): ReturnType<typeof resolveEmailSources> {
  const scope = { variables: request.variables ?? {}, steps: outputs };
  return resolveEmailSources(step, (source, { field }) => {
    if (!hasLiquidMarkup(source)) return source;
    if (field === 'url' && getFetchOrigin(source)) return renderFetchUrl(source, scope, timeZone);
    const { text, issues } = renderExpression(source, scope, timeZone);
    if (issues.length > 0) throw new InvalidVariablesError(issues);
    return text;
  });
}
