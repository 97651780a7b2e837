import type { MessageContent } from '../domain/channels/message-content.ts';
import { RICH_FIELDS } from '../domain/channels/rich-content.ts';

/** Returns an error message if `size` exceeds `limit`. The message contains no content. */
export function validateSize(
  label: string,
  size: number,
  limit: number | undefined,
  unit = 'characters',
): string | undefined {
  return limit !== undefined && size > limit
    ? `The ${label} has ${size} ${unit}, and the limit is ${limit}`
    : undefined;
}

/** Returns an error message that names the largest field of `content`, if its payload of `size` bytes exceeds `limit`. */
export function validatePayloadSize(content: MessageContent, size: number, limit: number): string | undefined {
  const error = validateSize('payload', size, limit, 'bytes');
  if (!error) return undefined;
  const getFieldSize = (field: keyof MessageContent): number => Buffer.byteLength(JSON.stringify(content[field] ?? ''));
  const [largestField] = (['body', 'subject', ...RICH_FIELDS] as const).toSorted(
    (left, right) => getFieldSize(right) - getFieldSize(left),
  );
  return `${error}; its largest field is ${largestField}`;
}

/** Returns an error message if `text` is blank or exceeds `limit` UTF-16 code units, the unit gateways count. */
export function validateText(text: string, limit: number): string | undefined {
  return text.trim() === '' ? 'The text is empty' : validateSize('text', text.length, limit);
}

export function validateSubject({ subject }: MessageContent): string | undefined {
  return subject?.trim() ? undefined : 'The email has no subject';
}

/** Returns the seconds until `expiresAt`, clamped between 1 and the gateway's `limit`. */
export function computeTtlSeconds(expiresAt: Date, limit: number): number {
  return Math.min(Math.max(Math.ceil((expiresAt.getTime() - Date.now()) / 1000), 1), limit);
}
