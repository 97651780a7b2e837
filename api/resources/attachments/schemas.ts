import { z } from 'zod';

export const attachmentParams = z.object({ attachmentId: z.guid().toLowerCase().describe('Attachment id') });

export const attachmentSchema = z
  .object({
    attachmentId: z.guid().describe("The id to put in a request's `attachments`"),
    size: z.int().describe('Size in bytes'),
    sha256: z.string().describe('SHA-256 of the content, in hexadecimal'),
  })
  .meta({ id: 'Attachment' });
