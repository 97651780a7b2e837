import { LiquidError } from 'liquidjs';
import type { Issue } from '../errors.ts';
import { BudgetedContext } from '../templates/liquid/budgeted-context.ts';
import { compileTemplate, liquid } from '../templates/liquid/compile.ts';

/** Returns each variable that `source` reads as its path segments, up to the first segment that is itself a variable. */
export function listVariablePaths(source: string): string[][] {
  return liquid.globalVariableSegmentsSync(compileTemplate(source, ''), { partials: false }).map((segments) => {
    const dynamicIndex = segments.findIndex(Array.isArray);
    return segments.slice(0, dynamicIndex === -1 ? undefined : dynamicIndex).map(String);
  });
}

/** Renders Liquid `source` as plain text. The path of an issue is relative to `scope`. */
export function renderExpression(source: string, scope: object, timeZone: string): { text: string; issues: Issue[] } {
  const issuesByName = new Map<string, Issue>();
  const settings = { locale: 'en', timeZone, isHtml: false, fieldLabel: '', extraWork: 0, issues: issuesByName };
  try {
    const text = liquid.renderSync(compileTemplate(source, ''), new BudgetedContext(liquid, scope, settings));
    return { text, issues: Array.from(issuesByName, ([path, issue]) => ({ ...issue, path })) };
  } catch (error) {
    if (!LiquidError.is(error)) throw error;
    // Liquid's error message may contain a variable's value.
    return { text: '', issues: [{ path: '', code: 'invalid', message: 'cannot be evaluated with these values' }] };
  }
}
