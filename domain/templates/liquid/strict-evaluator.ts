import { type Filter, type Token, TypeGuards, toValue, toValueSync, type Value } from 'liquidjs';
import { type BudgetedContext, COST } from './budgeted-context.ts';
import { isTruthy } from './comparisons.ts';
import { formatDecimal, parseDecimal } from './decimals.ts';
import { PrintedValue } from './escaping-emitter.ts';
import { type CompileScope, compileExpression, evaluateToken, reportUndecidable, Undecidable } from './expressions.ts';
import { FILTERS, type FilterDefinition, toHtml } from './filters.ts';
import { ANYTHING, InvalidInputError, TEXT, type ValueType } from './value-types.ts';

export type ValueRole = 'output' | 'condition' | 'operand';

type EvaluationStep = (context: BudgetedContext, input: unknown) => unknown;

/** A sentinel for a value whose error is already recorded, which prevents follow-on errors. */
const INVALID_VALUE = Object.freeze({});

/** Returns true if `value` is present and matches `valueType`. Otherwise records an error for `variable`. */
export function validateValue(
  context: BudgetedContext,
  value: unknown,
  valueType: ValueType,
  variable: string,
): boolean {
  if (value === INVALID_VALUE) return false;
  if (value === undefined || value === null) context.recordVariableError(variable, 'required', 'is missing');
  else if (valueType.accepts(toValue(value))) return true;
  else if (Number.isNaN(value)) context.recordVariableError(variable, 'invalid', 'is divided by zero, or overflows');
  else context.recordVariableError(variable, 'invalid', `is not ${valueType.name}`);
  return false;
}

/** liquidjs declares `token` private, so package.json pins the version that has it. */
function getFilterToken(filter: Filter): Token {
  return (filter as unknown as { token: Token }).token;
}

/** Liquid stops reading a value at a comma or a closing parenthesis, and ignores the rest of the tag. */
function findIgnoredText({ initial, filters }: Value): { token: Token; isSignificant: boolean } | undefined {
  const token = [...initial.postfix, ...filters.map(getFilterToken)].reduce((last, candidate) =>
    candidate.end > last.end ? candidate : last,
  );
  const [, nextCharacter] = /^\s*[,)][\s,)]*(.?)/.exec(token.input.slice(token.end, token.end + 100)) ?? [];
  return nextCharacter === undefined ? undefined : { token, isSignificant: /[\w"']/.test(nextCharacter) };
}

/** Returns the result that replaces the value's, if its source cannot give the intended one. */
function checkValueSource(value: Value, scope: CompileScope, role: ValueRole): Undecidable | undefined {
  const ignoredText = findIgnoredText(value);
  if (ignoredText) {
    const message = 'unexpected "," or ")"; write a number without separators, and join alternatives with "or"';
    if (ignoredText.isSignificant && role !== 'output') return reportUndecidable(scope, ignoredText.token, message);
    scope.reportMistake(ignoredText.token, message);
  }
  const rootToken = value.initial.postfix.at(-1) as Token;
  if (role !== 'condition') return undefined;
  if (TypeGuards.isQuotedToken(rootToken) && value.filters.length === 0)
    scope.reportMistake(rootToken, 'a quoted condition is always true; remove the quotes');
  const filter = value.filters.find(({ name }) => name !== 'default');
  if (!filter || !TypeGuards.isOperatorToken(rootToken)) return undefined;
  const message = `filter "${filter.name}" applies to the whole condition; assign the filtered value first`;
  return reportUndecidable(scope, getFilterToken(filter), message);
}

/**
 * Evaluates `variable | filter | filter` with every input and argument checked. A missing value passes through
 * the filters unchanged and is an error only if it is printed, so that `if` and `default` can guard it.
 */
export function createStrictEvaluator(
  value: Value,
  scope: CompileScope,
  role: ValueRole,
): (context: BudgetedContext) => unknown {
  validateExpression(value);
  const [firstToken] = value.initial.postfix;
  const variable = firstToken ? scope.resolveName(firstToken) : '';
  const evaluateExpression = compileExpression(scope, value);
  const steps = value.filters.map((filter) => createFilterStep(filter, variable, scope));
  if (role === 'output') steps.push(createOutputStep(variable, value.filters.at(-1)?.name === 'url_encode'));
  if (role === 'condition') steps.push((context, result) => (context.settings.isLegacy ? result : isTruthy(result)));
  const sourceError = checkValueSource(value, scope, role);

  function evaluateInitial(context: BudgetedContext): unknown {
    if (context.settings.isLegacy) return toValueSync(value.initial.evaluate(context));
    const result = sourceError ?? evaluateExpression(context);
    if (!(result instanceof Undecidable)) return result;
    result.record(context);
    return INVALID_VALUE;
  }
  return (context) => steps.reduce((input, step) => step(context, input), evaluateInitial(context));
}

/** Rejects `{{ first name }}` and `{% if a and %}`, which Liquid accepts by ignoring the extra token. */
function validateExpression({ initial: { postfix }, filters: [filter] }: Value): void {
  const operators = postfix.filter(TypeGuards.isOperatorToken);
  const binaryOperators = operators.filter(({ operator }) => operator !== 'not');
  if (postfix.length - operators.length !== binaryOperators.length + 1) {
    throw new Error('expected one value, or values with an operator between each two');
  }
  const [firstToken, ...remainingTokens] = postfix;
  if (!filter || !firstToken || remainingTokens.length > 0) return;
  const { input } = getFilterDefinition(filter);
  if (isInvalidLiteral(firstToken, input)) throw new Error(`the input of filter "${filter.name}" is not ${input.name}`);
}

function createOutputStep(variable: string, isUrlEncoded: boolean): EvaluationStep {
  return (context, value) => {
    if (!validateValue(context, value, TEXT, variable)) return '';
    const decimal = typeof value === 'number' && !context.settings.isLegacy ? parseDecimal(value) : undefined;
    const printable = decimal ? formatDecimal(decimal) : value;
    const text = context.settings.isHtml ? toHtml(printable) : String(toValue(printable));
    context.consumeBudget(COST.step + text.length);
    return context.settings.escapeValue ? new PrintedValue(text, isUrlEncoded) : text;
  };
}

function createFilterStep(filter: Filter, variable: string, scope: CompileScope): EvaluationStep {
  const definition = getFilterDefinition(filter);
  const isDefaultFilter = filter.name === 'default';
  const parameters = filter.args.map((arg, index) => {
    const [keyword, token] = (Array.isArray(arg) ? arg : [undefined, arg]) as [string | undefined, Token | undefined];
    const valueType = definition.args[index] ?? ANYTHING;
    if (!token || (keyword && !isDefaultFilter) || isInvalidLiteral(token, valueType)) {
      throw new Error(`argument ${index + 1} of filter "${filter.name}" is not ${valueType.name}`);
    }
    if (definition.isDivision && TypeGuards.isNumberToken(token) && token.content === 0)
      scope.reportMistake(token, `filter "${filter.name}" divides by zero`);
    return { keyword, token, valueType, name: scope.resolveName(token) };
  });

  return (context, input) => {
    let isValid = input !== INVALID_VALUE;
    const args = parameters.map(({ keyword, token, valueType, name }) => {
      const value = evaluateToken(context, token);
      if (isDefaultFilter) return keyword ? [keyword, value] : value;
      if (!validateValue(context, value, valueType, name)) isValid = false;
      return value;
    });
    if (!isDefaultFilter) {
      if (input === undefined || input === null) return input;
      if (!validateValue(context, input, definition.input, variable)) return INVALID_VALUE;
    }
    if (!isValid) return INVALID_VALUE;

    context.consumeBudget(COST.filter);
    try {
      const result = definition.apply(context, input, args);
      context.consumeBudgetForValue(result);
      return result;
    } catch (error) {
      if (!(error instanceof InvalidInputError)) throw error;
      context.recordVariableError(variable, 'invalid', error.message);
      return INVALID_VALUE;
    }
  };
}

function getFilterDefinition({ name, args }: Filter): FilterDefinition {
  const definition = FILTERS.get(name);
  if (!definition) throw new Error(`unknown filter "${name}"`);
  const missingArgument = args.length < definition.required ? definition.args[args.length] : undefined;
  if (missingArgument) throw new Error(`filter "${name}" needs ${missingArgument.name} as argument ${args.length + 1}`);
  if (args.length > definition.args.length) throw new Error(`filter "${name}" has too many arguments`);
  return definition;
}

function isInvalidLiteral(token: Token, valueType: ValueType): boolean {
  return (TypeGuards.isQuotedToken(token) || TypeGuards.isNumberToken(token)) && !valueType.accepts(token.content);
}
