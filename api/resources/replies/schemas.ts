import { z } from 'zod';
import { referenceSchema } from '../../../domain/validation.ts';
import { channelSchema, paginationShape } from '../common-schemas.ts';

export const listRepliesQuery = z.strictObject({
  ...paginationShape,
  partyId: referenceSchema.optional().describe('Filters by exact party id'),
  notificationId: z.guid().optional().describe('Filters by notification id'),
});

export const replySchema = z
  .object({
    replyId: z.guid().describe('Reply id'),
    channel: channelSchema,
    provider: z.string().describe('The name of the provider that received the reply'),
    partyId: z.string().nullable().describe("The notification's party, or the only stored recipient with the address"),
    notificationId: z
      .guid()
      .nullable()
      .describe(
        'The latest notification to the address that awaited a reply, or else the latest. Null if none was sent',
      ),
    runId: z.guid().nullable().describe('The journey run whose `wait` step this reply answered'),
    receivedAt: z.date().describe('When Tidings received the reply'),
    from: z.string().optional().describe("The sender's address. Requires the scope `reveal`"),
    text: z.string().optional().describe('The text, or the `data` of a LINE postback. Requires the scope `reveal`'),
  })
  .meta({ id: 'Reply' });
