import { type Channel, getChannelDescriptor, isHtmlChannel } from '../channels/channels.ts';
import { pickRichContent, RICH_FIELDS } from '../channels/rich-content.ts';
import { listRichContentIssues } from '../channels/rich-content-rules.ts';
import { InvalidRequestError } from '../errors.ts';
import { LAYOUT_CHANNEL, LAYOUT_CODE, validateLayout } from './email-layout.ts';
import { type TemplateContent, validateTemplateSyntax } from './render.ts';

const MAX_RICH_SOURCE_LENGTH = 100_000;

/** Throws an `InvalidRequestError` for a rich field that `channel` lacks, or that no variables could make valid. */
export function validateRichFields(channel: Channel, content: TemplateContent): void {
  const fields = RICH_FIELDS.filter((field) => content[field] !== undefined);
  const [firstField] = fields;
  if (!firstField) return;
  const { richFields = [] } = getChannelDescriptor(channel).content;
  const unsupportedFields = fields.filter((field) => !richFields.includes(field));
  if (unsupportedFields.length > 0)
    throw new InvalidRequestError(
      unsupportedFields.map((path) => ({ path, code: 'unknown_field', message: `is not a field of ${channel}` })),
    );
  if (JSON.stringify(pickRichContent(content)).length > MAX_RICH_SOURCE_LENGTH) {
    const message = `${fields.join(', ')} must have at most ${MAX_RICH_SOURCE_LENGTH} characters of JSON in total`;
    throw new InvalidRequestError([{ path: firstField, code: 'limit_exceeded', message }]);
  }
  const issues = listRichContentIssues(content, 'template');
  if (issues.length > 0) throw new InvalidRequestError(issues);
}

function validateFormat(code: string, channel: Channel, { format }: TemplateContent): void {
  if (format && !isHtmlChannel(channel))
    throw new InvalidRequestError([{ path: 'format', code: 'unknown_field', message: `is not a field of ${channel}` }]);
  if (format === 'markdown' && code === LAYOUT_CODE)
    throw new InvalidRequestError([{ path: 'format', code: 'invalid', message: 'must be html in a layout' }]);
}

/** Throws an `InvalidRequestError` if the content is not valid for saving. */
export function validateTemplateContent(
  code: string,
  content: TemplateContent & { channel: Channel; enabled: boolean },
): void {
  const { channel, subject, body, enabled } = content;
  if (enabled && body.trim() === '') {
    throw new InvalidRequestError([{ path: 'body', code: 'required', message: 'is required' }]);
  }
  validateFormat(code, channel, content);
  validateRichFields(channel, content);
  validateTemplateSyntax(content);
  if (code === LAYOUT_CODE) {
    if (channel !== LAYOUT_CHANNEL) {
      const message = `${LAYOUT_CODE} is for ${LAYOUT_CHANNEL} only`;
      throw new InvalidRequestError([{ path: 'channel', code: 'invalid', message }]);
    }
    if (enabled) validateLayout({ body });
  } else if (enabled && getChannelDescriptor(channel).content.subject === 'required' && !subject?.trim()) {
    throw new InvalidRequestError([{ path: 'subject', code: 'required', message: `is required for ${channel}` }]);
  }
}
