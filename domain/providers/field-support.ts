import { sumAttachmentBytes } from '../attachments/attachment.ts';
import type { RenderedMessage } from '../notification/unit-of-work.ts';
import { MESSAGE_FIELDS, type MessageField } from './capabilities.ts';
import type { ChannelCapabilities } from './gateway.ts';

/** The parts of a message that determine which providers can send it. */
export type RoutableMessage = Pick<RenderedMessage, 'content' | 'email' | 'attachments'>;

function isPresent(value: unknown): boolean {
  return typeof value === 'object' && value !== null ? Object.keys(value).length > 0 : Boolean(value);
}

function getFieldValue({ content, email, attachments }: RoutableMessage, field: MessageField): unknown {
  if (field === 'attachments') return attachments;
  return field === 'cc' || field === 'bcc' || field === 'replyTo' ? email?.[field] : content[field];
}

/** Returns why a provider with `capabilities` cannot carry `message`, naming the fields. */
export function describeUnsupportedFields(
  { fields = [], maxAttachmentBytes }: ChannelCapabilities,
  message: RoutableMessage,
): string | undefined {
  const unsupportedFields = MESSAGE_FIELDS.filter(
    (field) => isPresent(getFieldValue(message, field)) && !fields.includes(field),
  );
  if (unsupportedFields.length > 0) return `does not support ${unsupportedFields.join(', ')}`;
  // An attachment that is not yet fetched has no size. The providers are selected again after the fetch.
  const totalBytes = sumAttachmentBytes(message.attachments);
  return maxAttachmentBytes !== undefined && totalBytes > maxAttachmentBytes
    ? `supports attachments of ${maxAttachmentBytes} bytes in total, and these have ${totalBytes}`
    : undefined;
}
