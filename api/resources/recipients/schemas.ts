import { z } from 'zod';
import { quietHoursSchema } from '../../../domain/recipients/quiet-hours.ts';
import { recipientShape } from '../../../domain/recipients/recipient.ts';
import { optional } from '../../../domain/validation.ts';

export const saveRecipientBody = z
  .strictObject({
    partyId: optional(z.string()).describe(
      'Must equal the `partyId` in the path. Allows a GET response to be sent back',
    ),
    ...recipientShape,
  })
  .meta({
    description: 'Replaces the whole record. Every field is optional',
    examples: [{ phone: '+886912345678', email: 'mei@example.com', locale: 'zh-TW' }],
  });

const optionalString = z.string().optional();

export const recipientSchema = z
  .object({
    partyId: z.string().describe('Your id for the recipient'),
    phone: optionalString.describe('Phone number in E.164 format'),
    email: optionalString.describe('Email address in lowercase'),
    lineUserId: optionalString.describe('LINE user id'),
    pushTokens: z.array(z.string()).optional().describe('FCM tokens'),
    apnsTokens: z.array(z.string()).optional().describe('APNs device tokens'),
    webPushSubscriptions: z
      .array(
        z.object({
          endpoint: z.string().describe("The push service's URL for this browser"),
          expirationTime: z.number().optional().describe('Epoch milliseconds, as the browser reported it'),
          keys: z
            .object({
              p256dh: z.string().describe("The browser's public key"),
              auth: z.string().describe('The authentication secret'),
            })
            .describe('The keys that encrypt each message'),
        }),
      )
      .optional()
      .describe('Browser subscriptions'),
    chat: optionalString.describe(
      'Slack or Teams destination. A webhook URL is masked for every caller; send the masked value back to keep it',
    ),
    locale: optionalString.describe('Language tag'),
    timeZone: optionalString.describe('IANA time zone'),
    quietHours: quietHoursSchema.optional().describe("Overrides the tenant's quiet hours"),
    accountIds: z.array(z.string()).optional().describe('An account belongs to the recipient that listed it last'),
  })
  .meta({ id: 'Recipient', description: 'Addresses are masked unless the caller has the scope `reveal`' });

export type RecipientView = z.output<typeof recipientSchema>;
