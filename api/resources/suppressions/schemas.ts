import { z } from 'zod';
import { CHANNELS } from '../../../domain/channels/channels.ts';
import { createdAtSchema, paginationShape } from '../common-schemas.ts';

const reasonSchema = z.string().trim().min(1).max(500);

export const suppressionParams = z.object({ suppressionId: z.guid().describe('Suppression id') });

export const listSuppressionsQuery = z
  .strictObject({
    ...paginationShape,
    address: z.string().optional().describe('Filters by address, in any notation'),
    lifted: z
      .boolean()
      .or(z.enum(['true', 'false']).transform((text) => text === 'true'))
      .optional()
      .describe('If true, lists lifted suppressions instead of active ones'),
  })
  .meta({ examples: [{ address: 'mei@example.com' }] });

export const suppressAddressBody = z
  .strictObject({
    address: z
      .string()
      .describe('A phone number, email address, LINE user id, push token, Web Push endpoint or chat destination'),
    reason: reasonSchema.describe('Why the address is suppressed'),
  })
  .meta({ examples: [{ address: 'mei@example.com', reason: 'Requested by phone' }] });

export const liftSuppressionBody = z
  .strictObject({ reason: reasonSchema.describe('Why the suppression is lifted') })
  .meta({ examples: [{ reason: 'The mailbox exists again' }] });

export const suppressionSchema = z
  .object({
    id: z.guid().describe('Suppression id'),
    address: z
      .string()
      .describe('Masked unless the caller has the scope `reveal`; empty after the recipient is erased'),
    channel: z.enum([...CHANNELS, '*']).describe('The suppressed channel, or `*` for all channels'),
    source: z.string().describe('Origin, such as `bounce`, `complaint`, `gateway`, `opt-out`, `manual` or `import`'),
    reason: z.string().describe('Why the address is suppressed. Addresses in it are masked without the scope `reveal`'),
    createdAt: createdAtSchema,
    liftedAt: z.date().nullable().describe('When the suppression was lifted; null while it is active'),
    liftReason: z.string().nullable().describe('Why the suppression was lifted, masked as `reason` is'),
  })
  .meta({ id: 'Suppression' });
