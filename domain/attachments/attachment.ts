import { z } from 'zod';
import { optional } from '../validation.ts';

/** The limit for one attachment, and for the sum of a message's attachments. Base64 makes it 27 MiB in transit. */
export const MAX_ATTACHMENT_BYTES = 20 * 1024 * 1024;
export const MAX_ATTACHMENTS = 10;

/** An attachment of a rendered email. The content is stored separately, under `attachmentId`. */
export interface MessageAttachment {
  filename: string;
  contentType: string;
  /** Absent, like `size` and `sha256`, until `url` has been fetched. */
  attachmentId?: string;
  size?: number;
  sha256?: string;
  url?: string;
}

/** Acceptance replaces `contentBase64` with an `attachmentId`, and adds `contentType`, `size` and `sha256`. */
export interface RequestAttachment extends Omit<MessageAttachment, 'contentType'> {
  contentType?: string;
  contentBase64?: string;
}

export interface StoredAttachment {
  attachmentId: string;
  size: number;
  /** In hexadecimal. */
  sha256: string;
}

/** A constant `attachmentId` in a route or a journey. `path` is its location there. */
export interface UploadReference {
  id: string;
  path: string;
}

const MEDIA_TYPE_PATTERN = /^[\w.+-]+\/[\w!#$&^.+-]+(?: *; *[\w-]+=(?:[\w.+-]+|"[\w .+-]*"))*$/;

const filenameSchema = z
  .string()
  .max(255)
  .refine(
    // A bidirectional override can disguise the extension.
    (filename) => !/[\p{Cc}\u2028-\u202e\u2066-\u2069/\\]|^[.\s]*$/u.test(filename),
    'must be a file name on one line, without a path or control characters',
  )
  .trim();

const contentTypeSchema = z
  .string()
  .max(200)
  .regex(MEDIA_TYPE_PATTERN, 'must be a media type, such as "application/pdf"')
  .refine((type) => !/^multipart\//i.test(type), 'must not be a multipart type');

function isFetchableUrl(text: string): boolean {
  const url = /\p{Cc}/u.test(text) ? null : URL.parse(text);
  return url !== null && /^https?:$/.test(url.protocol) && !url.username && !url.password;
}

export const attachmentShape = {
  filename: filenameSchema.describe('The name that the recipient sees, in any script'),
  contentType: optional(contentTypeSchema).describe("The media type. Default: derived from `filename`'s extension"),
  contentBase64: optional(
    z
      .string()
      .overwrite((text) => text.replace(/[\r\n]/g, ''))
      .min(1, 'must not be empty')
      .refine((text) => z.base64().safeParse(text).success, 'must be padded base64'),
  ).describe("The content. It counts toward the request's limit of 1 MiB"),
  attachmentId: optional(z.guid().toLowerCase()).describe('The id that `POST /attachments` returned'),
  url: optional(
    z.string().max(8192).refine(isFetchableUrl, 'must be an http or https URL without credentials'),
  ).describe('Fetched with GET when the email is due. The email is not sent until that succeeds'),
};

export const attachmentsSchema: z.ZodType<RequestAttachment[]> = z
  .array(
    z
      .strictObject(attachmentShape)
      .refine(
        ({ contentBase64, attachmentId, url }) =>
          [contentBase64, attachmentId, url].filter((source) => source !== undefined).length === 1,
        'must have exactly one of contentBase64, attachmentId and url',
      ),
  )
  .max(MAX_ATTACHMENTS);

/** An attachment that is not yet fetched counts as 0. */
export function sumAttachmentBytes(attachments: readonly RequestAttachment[] = []): number {
  return attachments.reduce((sum, { size = 0 }) => sum + size, 0);
}
