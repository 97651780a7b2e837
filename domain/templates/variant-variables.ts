import { getChannelDescriptor } from '../channels/channels.ts';
import { extractVariableNames, type TemplateContent } from './render.ts';
import { pickTemplateFields } from './template-fields.ts';
import type { TemplateVariant } from './template-lookup.ts';

/** The variables that describe all members of a digest. Every other variable has the latest member's value. */
export const DIGEST_VARIABLES: readonly string[] = ['items', 'count'];

/** Omits a subject that the variant's channel does not send. */
export function getSentContent(variant: TemplateVariant): TemplateContent {
  const { channel, subject, body } = variant;
  const content = { body, ...pickTemplateFields(variant) };
  return getChannelDescriptor(channel).content.subject === 'none' ? content : { subject, ...content };
}

/** If false, the variant's message describes only one member of a digest. */
export function usesDigestVariables(variant: TemplateVariant): boolean {
  return extractVariableNames(getSentContent(variant)).some((name) => DIGEST_VARIABLES.includes(name));
}
