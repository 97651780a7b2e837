import { Context, type Drop, type Liquid, type Scope, type Token, toValue } from 'liquidjs';
import type { Issue } from '../../errors.ts';
import type { ValueEscaper } from './escaping-emitter.ts';
import { Markup } from './markup.ts';

/**
 * Work is counted instead of timed, so that a template that passed at acceptance also passes at send time under load.
 * The unit is one processed character; the other costs are proportional to the time they take.
 */
export const COST = { item: 4, token: 20, step: 40, filter: 100, format: 500 } as const;
const WORK_LIMIT = 3_000_000;
/** Characters and list items that filters and ranges may allocate. */
const MEMORY_LIMIT = 1_000_000;

export class WorkLimitError extends Error {}

export interface RenderSettings {
  locale: string;
  timeZone: string;
  /** Whether the result is HTML, so that values are escaped. */
  isHtml: boolean;
  /** Applies the comparisons and the binary arithmetic of release 0.1.0, to reconstruct an email that it sent. */
  isLegacy?: boolean;
  /** Names the field in an issue, such as `the SMS body`. */
  fieldLabel: string;
  /** Work allowed in addition to `WORK_LIMIT`. */
  extraWork: number;
  /** Set if several renders together may use only one work limit. */
  sharedUsage?: { work: number };
  /** If set, every printed value passes through it. */
  escapeValue?: ValueEscaper;
  /** Collects the first issue of each variable, by name. */
  issues: Map<string, Issue>;
}

/** The Liquid context of one render, which enforces a work budget and collects variable errors. */
export class BudgetedContext extends Context {
  readonly settings: RenderSettings;
  readonly #usage: { work: number };

  constructor(liquid: Liquid, variables: object, settings: RenderSettings) {
    super(variables, liquid.options, { sync: true, memoryLimit: MEMORY_LIMIT }, { liquid });
    this.settings = settings;
    this.#usage = settings.sharedUsage ?? { work: 0 };
  }

  /** Records the error and lets rendering continue, so that one response lists every invalid variable. */
  recordVariableError(variable: string, code: Issue['code'], message: string): void {
    const { issues } = this.settings;
    if (!issues.has(variable)) issues.set(variable, { path: `variables.${variable}`, code, message });
  }

  /** Records an error whose cause is the template's source at `token`, and not a variable. */
  recordTemplateError(token: Token, cause: string): void {
    const { issues, fieldLabel } = this.settings;
    if (issues.has(fieldLabel)) return;
    const [line, column] = token.getPosition();
    issues.set(fieldLabel, {
      path: '',
      code: 'invalid',
      message: `is invalid at line ${line}, column ${column}: ${cause}`,
    });
  }

  consumeBudget(work: number): void {
    this.#usage.work += work;
    if (this.#usage.work > WORK_LIMIT + this.settings.extraWork) throw new WorkLimitError();
  }

  consumeBudgetForValue(value: unknown): void {
    const unwrapped: unknown = toValue(value);
    this.consumeBudget(typeof unwrapped === 'string' ? COST.item + unwrapped.length : COST.item);
    if (typeof unwrapped !== 'object' || unwrapped === null) return;
    for (const item of Array.isArray(unwrapped) ? unwrapped : Object.values(unwrapped))
      this.consumeBudgetForValue(item);
  }

  /**
   * Charges each read by the value's size, because comparing, searching and looping are linear in it.
   * liquidjs has no public hook for variable reads, so package.json pins the version whose `_get` this overrides.
   */
  override _get(path: Parameters<Context['_get']>[0]): unknown {
    const value = super._get(path);
    this.consumeBudget(COST.step);
    this.consumeBudgetForValue(value);
    return value;
  }

  override readProperty(owner: Scope, key: string | number | Drop): unknown {
    const unwrapped: unknown = owner instanceof Markup ? owner.valueOf() : owner;
    // Only an array has constant-time `size`, `first` and `last`.
    if (!Array.isArray(unwrapped) && (key === 'size' || typeof unwrapped === 'string'))
      this.consumeBudgetForValue(unwrapped);
    return super.readProperty(unwrapped as Scope, key);
  }
}
