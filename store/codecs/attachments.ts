import { z } from 'zod';
import { defineCodec } from './codec.ts';

/** `attachments.details`. The hash is encrypted, because it confirms a guess of the content. */
export const attachmentDetailsCodec = defineCodec('attachment details', z.strictObject({ sha256: z.string() }));

/** The fields of a rendered message that only an email has. */
export const emailPartsShapeV1 = {
  email: z
    .strictObject({
      cc: z.array(z.string()).optional(),
      bcc: z.array(z.string()).optional(),
      replyTo: z.string().optional(),
    })
    .optional(),
  omittedCopies: z.array(z.string()).optional(),
  attachments: z
    .array(
      z.strictObject({
        filename: z.string(),
        contentType: z.string(),
        attachmentId: z.string().optional(),
        size: z.int().optional(),
        sha256: z.string().optional(),
        url: z.string().optional(),
      }),
    )
    .optional(),
};
