import { getChannelDescriptor, isHtmlChannel } from '../channels/channels.ts';
import { needsAltText } from '../channels/line/message.ts';
import { LAYOUT_CODE } from './email-layout.ts';
import { extractVariableNames } from './render.ts';
import { listActiveVariants, type TemplateVariant } from './template-lookup.ts';
import { type TemplatePolicy, templatePolicySchema } from './template-policy.ts';
import { usesDigestVariables } from './variant-variables.ts';

const UNLESS_PRIORITY_IS_LOWERED = 'unless a request sets a lower priority';

function formatVariantNames(variants: readonly TemplateVariant[]): string {
  return variants.map(({ channel, locale }) => `${channel}/${locale}`).join(', ');
}

function listPolicyFields(policy: TemplatePolicy): string[] {
  return templatePolicySchema.keyof().options.filter((field) => policy[field] !== undefined);
}

function* findThrottleWarnings({ throttle, mandatory, priority, sensitive }: TemplatePolicy): Generator<string> {
  if (!throttle) return;
  if (mandatory) yield 'throttle has no effect: a mandatory template is never throttled';
  else if (priority === 'critical')
    yield 'throttle has no effect: a template with priority=critical is never throttled';
  else if (sensitive && !priority)
    yield `throttle has no effect ${UNLESS_PRIORITY_IS_LOWERED}: a sensitive template defaults to priority=critical, which is never throttled`;
}

function* findDigestWarnings(policy: TemplatePolicy, variants: readonly TemplateVariant[]): Generator<string> {
  if (!policy.digest) return;
  if (policy.sensitive) {
    yield 'digest has no effect: the notifications of a sensitive template are sent individually';
    return;
  }
  if (policy.priority === 'critical')
    yield `digest has no effect ${UNLESS_PRIORITY_IS_LOWERED}: notifications with priority=critical are sent individually`;
  const singleMemberVariants = variants.filter((variant) => !usesDigestVariables(variant));
  if (singleMemberVariants.length > 0)
    yield `digest merges only notifications whose messages are identical, because these variants use neither items nor count: ${formatVariantNames(singleMemberVariants)}`;
}

function* findModeWarnings({ mode }: TemplatePolicy, variants: readonly TemplateVariant[]): Generator<string> {
  const channels = [...new Set(variants.map(({ channel }) => channel))];
  if (mode === 'first' && channels.length === 1)
    yield `mode=first has no channel to fall back to: the template has only ${channels[0]}`;
}

function* findContentWarnings(policy: TemplatePolicy, variants: readonly TemplateVariant[]): Generator<string> {
  const withUnsentSubject = variants.filter(
    ({ channel, subject }) => subject?.trim() && getChannelDescriptor(channel).content.subject === 'none',
  );
  if (withUnsentSubject.length > 0)
    yield `subject has no effect on a channel without subjects: ${formatVariantNames(withUnsentSubject)}`;
  const withUnsentBody = variants.filter(({ lineMessage }) => lineMessage && !needsAltText(lineMessage));
  if (withUnsentBody.length > 0)
    yield `body is not sent to LINE, because lineMessage has its own altText or takes none: ${formatVariantNames(withUnsentBody)}`;
  if (!policy.mandatory) return;
  const withLink = variants.filter(
    ({ channel, body }) => isHtmlChannel(channel) && extractVariableNames({ body }).includes('unsubscribeUrl'),
  );
  if (withLink.length > 0)
    yield `unsubscribeUrl has no value unless a request supplies one, because the template is mandatory: ${formatVariantNames(withLink)}`;
}

function* findLayoutWarnings(policy: TemplatePolicy, variants: readonly TemplateVariant[]): Generator<string> {
  for (const field of listPolicyFields(policy))
    yield `${field} has no effect: ${LAYOUT_CODE} is never sent as a notification`;
  const withSubject = variants.filter(({ subject }) => subject?.trim());
  if (withSubject.length > 0) yield `subject has no effect on a layout: ${formatVariantNames(withSubject)}`;
}

/** Describes each setting of a template that has no effect, or a limited one. `policy` is the merged policy. */
export function listTemplateWarnings(
  code: string,
  policy: TemplatePolicy,
  allVariants: readonly TemplateVariant[],
): string[] {
  const variants = listActiveVariants(allVariants);
  if (code === LAYOUT_CODE) return [...findLayoutWarnings(policy, variants)];
  const isPolicyUnused = variants.length === 0 && listPolicyFields(policy).length > 0;
  return [
    ...(isPolicyUnused ? [`The policy has no effect: template ${code} has no enabled variant`] : []),
    ...findThrottleWarnings(policy),
    ...findDigestWarnings(policy, variants),
    ...findModeWarnings(policy, variants),
    ...findContentWarnings(policy, variants),
  ];
}
