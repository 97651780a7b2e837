import { z } from 'zod';
import { attachmentShape, attachmentsSchema } from '../../domain/attachments/attachment.ts';
import { InvalidRequestError } from '../../domain/errors.ts';
import { emailOptionsShape } from '../../domain/notification/email-options-schema.ts';
import type { NotificationRequest } from '../../domain/notification/request.ts';
import { optional, parseOrThrow } from '../../domain/validation.ts';

const cellsSchema = z.object({
  ...emailOptionsShape,
  attachmentUrl: attachmentShape.url,
  attachmentId: attachmentShape.attachmentId,
  attachmentFilename: optional(attachmentShape.filename),
  attachmentContentType: attachmentShape.contentType,
  /** For JSON rows. */
  attachments: optional(attachmentsSchema),
});

/** The columns that set `email` and `attachments` in a row's request. */
export const EMAIL_COLUMNS: readonly string[] = cellsSchema.keyof().options;

export const emailDefaultsShape = {
  attachmentId: z.guid().toLowerCase().optional().describe('An uploaded file to attach for rows without their own'),
  attachmentFilename: attachmentShape.filename.optional().describe('The file name for rows without their own'),
};

export type EmailDefaults = z.output<z.ZodObject<typeof emailDefaultsShape>>;

type Cells = Record<string, unknown>;

/** `emailCells` is undefined if the row has none. */
export function splitEmailCells(cells: Cells): { emailCells?: Cells; otherCells: Cells } {
  if (!Object.keys(cells).some((name) => EMAIL_COLUMNS.includes(name))) return { otherCells: cells };
  const { email = [], other = [] } = Object.groupBy(Object.entries(cells), ([name]) =>
    EMAIL_COLUMNS.includes(name) ? 'email' : 'other',
  );
  return { emailCells: Object.fromEntries(email), otherCells: Object.fromEntries(other) };
}

/** A comma separates only if it follows an address, because a display name can contain one. */
function splitAddressList(cell: unknown): unknown {
  if (typeof cell !== 'string') return cell;
  return cell.split(/[;\n、]|(?<=@[^\s,@]{1,255}),/).flatMap((address) => address.trim() || []);
}

function createColumnError(path: string, code: 'required' | 'invalid', message: string): InvalidRequestError {
  return new InvalidRequestError([{ path, code, message }]);
}

function buildAttachments(
  cells: z.output<typeof cellsSchema>,
  defaults: EmailDefaults,
): NotificationRequest['attachments'] {
  const { attachments, attachmentUrl: url, attachmentContentType: contentType } = cells;
  if ([attachments, url, cells.attachmentId].filter(Boolean).length > 1)
    throw createColumnError('', 'invalid', 'The row has more than one of attachmentUrl, attachmentId and attachments');
  if (attachments) return attachments;
  const attachmentId = url ? undefined : (cells.attachmentId ?? defaults.attachmentId);
  const filename = cells.attachmentFilename ?? defaults.attachmentFilename;
  if (url || attachmentId) {
    if (!filename) throw createColumnError('attachmentFilename', 'required', 'is required with an attachment');
    return [{ filename, contentType, attachmentId, url }];
  }
  // The email must not be sent without a file that the row or the batch names.
  if (filename || contentType)
    throw createColumnError('attachmentUrl', 'required', 'or attachmentId is required with attachmentFilename');
  return undefined;
}

export function parseEmailCells(
  emailCells: Cells | undefined,
  defaults: EmailDefaults,
): Pick<NotificationRequest, 'email' | 'attachments'> | undefined {
  if (!emailCells && !defaults.attachmentId && !defaults.attachmentFilename) return undefined;
  const cells = parseOrThrow(cellsSchema, {
    ...emailCells,
    cc: splitAddressList(emailCells?.cc),
    bcc: splitAddressList(emailCells?.bcc),
  });
  const { cc, bcc, replyTo } = cells;
  return {
    email: cc || bcc || replyTo ? { cc, bcc, replyTo } : undefined,
    attachments: buildAttachments(cells, defaults),
  };
}
