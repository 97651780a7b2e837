import { AssertionError, LiquidError, type Template, Token, toValueSync } from 'liquidjs';
import { type Channel, isHtmlChannel } from '../channels/channels.ts';
import type { MessageContent } from '../channels/message-content.ts';
import { listRichStrings, pickRichContent } from '../channels/rich-content.ts';
import { completeRichContent, listRichContentIssues } from '../channels/rich-content-rules.ts';
import { hasLiquidMarkup } from '../channels/string-rules.ts';
import { InvalidVariablesError, type Issue } from '../errors.ts';
import { ANY_LOCALE } from './formatting/locales.ts';
import { BudgetedContext, type RenderSettings, WorkLimitError } from './liquid/budgeted-context.ts';
import { compileTemplate, liquid, validateTemplateSource } from './liquid/compile.ts';
import { EscapingEmitter } from './liquid/escaping-emitter.ts';
import { createMarkdownRenderer } from './markdown.ts';
import { renderRichContent } from './render-rich-content.ts';
import type { TemplateFields } from './template-fields.ts';

export interface TemplateContent extends TemplateFields {
  subject?: string;
  body: string;
}

export interface RenderContext {
  variables: Record<string, unknown>;
  locale: string;
  timeZone: string;
  brand: string;
  /** The variables of each notification in a digest. The template sees them as `items`, and their number as `count`. */
  items?: Record<string, unknown>[];
  /** The value of `unsubscribeUrl` in an HTML body, unless `variables` has its own. */
  unsubscribeUrl?: string;
  isLegacy?: RenderSettings['isLegacy'];
}

export interface RenderItem {
  channel: Channel;
  content: TemplateContent;
  /** The content's locale, used to format amounts and dates. `*` uses `RenderContext.locale`. */
  locale?: string;
}

const MAX_OUTPUT_LENGTH = 500_000;
/** Once the work limit is reached, every further string of a rich field would add the same issue. */
const MAX_ISSUES = 20;
/** Enough to print a line with an amount for each item of a digest. */
const WORK_PER_DIGEST_ITEM = 2_000;

/** Renders one message per item. Throws an `InvalidVariablesError` with the issues of all items. */
export function renderMessages(items: readonly RenderItem[], context: RenderContext): MessageContent[] {
  const digest = context.items && { items: context.items, count: context.items.length };
  const variables = { ...context.variables, ...digest, brand: context.brand };
  const htmlVariables = { ...variables, unsubscribeUrl: context.variables.unsubscribeUrl ?? context.unsubscribeUrl };
  const extraWork = (digest?.count ?? 0) * WORK_PER_DIGEST_ITEM;
  const issues = new Map<string, Issue>();
  const messages = items.map(({ channel, content, locale = ANY_LOCALE }): MessageContent => {
    const settings = {
      locale: locale === ANY_LOCALE ? context.locale : locale,
      timeZone: context.timeZone,
      issues,
      extraWork,
      isLegacy: context.isLegacy,
    };
    const renderField = (field: 'subject' | 'body', source: string, isHtml: boolean): string =>
      renderCompiled(compileTemplate(source, field), isHtml ? htmlVariables : variables, {
        ...settings,
        isHtml,
        fieldLabel: `the ${channel} ${field}`,
      });

    const subject =
      content.subject === undefined ? undefined : toSingleLine(renderField('subject', content.subject, false));
    const body =
      content.format === 'markdown' && isHtmlChannel(channel)
        ? renderMarkdown(content.body, htmlVariables, { ...settings, isHtml: true, fieldLabel: `the ${channel} body` })
        : renderField('body', content.body, isHtmlChannel(channel));
    const message = subject === undefined ? { body } : { subject, body };
    const richFields = pickRichContent(content);
    if (Object.keys(richFields).length === 0) return message;

    const sharedUsage = { work: 0 };
    const rendered = {
      ...message,
      ...renderRichContent(richFields, (source, field, escapeValue) => {
        const fieldSettings = {
          ...settings,
          isHtml: false,
          fieldLabel: `the ${channel} ${field}`,
          sharedUsage,
          escapeValue,
        };
        return issues.size < MAX_ISSUES ? renderCompiled(compileTemplate(source, field), variables, fieldSettings) : '';
      }),
    };
    // A missing variable renders as empty text, which would be reported a second time as an invalid field.
    if (issues.size === 0)
      for (const issue of listRichContentIssues(rendered, 'rendered'))
        issues.set(`the ${channel} ${issue.path}`, issue);
    return { ...rendered, ...completeRichContent(rendered) };
  });
  if (issues.size === 0) return messages;
  const detail = Array.from(issues, ([label, { message }]) => `${label} ${message}`).join('; ');
  throw new InvalidVariablesError(detail, { issues: [...issues.values()] });
}

/** Throws an `InvalidRequestError` whose issue has the field and `position` if `content` is not valid for saving. */
export function validateTemplateSyntax(content: TemplateContent): void {
  for (const { path, text } of listLiquidSources(content)) validateTemplateSource(text, path);
}

/** Returns the subject, the body, and each string of a rich field that has Liquid markup. */
export function listLiquidSources(content: TemplateContent): { path: string; text: string }[] {
  return [
    { path: 'subject', text: content.subject ?? '' },
    { path: 'body', text: content.body },
    ...listRichStrings(content).filter(({ text }) => hasLiquidMarkup(text)),
  ];
}

/** The variables that a caller can supply to a template, guarded ones included, in order of first use. */
export function extractVariableNames(content: TemplateContent): string[] {
  const fields = listLiquidSources(content).map(({ path, text }) => compileTemplate(text, path));
  // Liquid finds the line of each use by reading from the start, which takes seconds for a long template.
  // It has no option to skip that, so package.json pins the version whose method this replaces.
  const { getPosition } = Token.prototype;
  Token.prototype.getPosition = () => [1, 1];
  try {
    const names = fields.flatMap((templates) => liquid.globalVariablesSync(templates, { partials: false }));
    return [...new Set(names)].filter((name) => name !== 'brand');
  } finally {
    Token.prototype.getPosition = getPosition;
  }
}

function renderCompiled(templates: Template[], variables: object, settings: RenderSettings): string {
  const { fieldLabel, escapeValue } = settings;
  try {
    const context = new BudgetedContext(liquid, variables, settings);
    const emitter = escapeValue && new EscapingEmitter(escapeValue);
    const result: string = toValueSync(liquid.renderer.renderTemplates(templates, context, emitter));
    if (result.length <= MAX_OUTPUT_LENGTH) return result;
    const message = `is longer than ${MAX_OUTPUT_LENGTH} characters`;
    settings.issues.set(fieldLabel, { path: '', code: 'limit_exceeded', message });
  } catch (error) {
    if (!LiquidError.is(error)) throw error;
    // Liquid's error message may contain a variable's value, so only the position is reported.
    const [line, column] = error.token.getPosition();
    // liquidjs enforces its memory limit with an assertion.
    const isOverLimit = error.originalError instanceof WorkLimitError || error.originalError instanceof AssertionError;
    const cause = isOverLimit ? 'exceeds the work or memory limit' : 'failed to render with these variables';
    const message = `${cause} at line ${line}, column ${column}`;
    settings.issues.set(fieldLabel, { path: '', code: isOverLimit ? 'limit_exceeded' : 'invalid', message });
  }
  return '';
}

function renderMarkdown(source: string, variables: object, settings: RenderSettings): string {
  const { escapeValue, render } = createMarkdownRenderer();
  const markdown = renderCompiled(compileTemplate(source, 'body'), variables, { ...settings, escapeValue });
  const result = render(markdown, MAX_OUTPUT_LENGTH);
  if ('html' in result) return result.html;
  settings.issues.set(settings.fieldLabel, { path: '', code: 'invalid', message: result.error });
  return '';
}

/** A line break in a subject would start a new mail header. */
function toSingleLine(text: string): string {
  return text
    .split(/[\p{Cc}\u2028\u2029]+/u)
    .map((line) => line.trim())
    .filter(Boolean)
    .join(' ');
}
