import { z } from 'zod';
import { attachmentsSchema, MAX_ATTACHMENTS } from '../attachments/attachment.ts';
import { CHANNELS } from '../channels/channels.ts';
import { instantSchema, localeSchema, optional, referenceSchema } from '../validation.ts';
import { emailOptionsSchema } from './email-options-schema.ts';
import { MODES, PRIORITIES } from './notification.ts';

const MAX_DEVICES_PER_PLATFORM = 20;

const webPushSubscriptionSchema = z.strictObject({
  endpoint: z.string().describe("The push service's https URL for this browser"),
  expirationTime: optional(z.number()).describe(
    'Epoch milliseconds, as the browser reports it. Only stored: the push service reports an expired subscription',
  ),
  keys: z
    .strictObject({
      p256dh: z.string().describe("The browser's P-256 public key, in base64url"),
      auth: z.string().describe('The 16-byte authentication secret, in base64url'),
    })
    .describe('The keys that encrypt each message'),
});

export const addressesShape = {
  phone: optional(z.string()).describe("E.164, or a national number in the tenant's region. Normalized to E.164"),
  email: optional(z.string()).describe('Normalized to lower case'),
  lineUserId: optional(z.string()).describe('The LINE user id'),
  pushTokens: optional(z.array(z.string()).max(MAX_DEVICES_PER_PLATFORM)).describe(
    'One FCM token per device, at most 20. An `http` provider also receives these',
  ),
  apnsTokens: optional(z.array(z.string()).max(MAX_DEVICES_PER_PLATFORM)).describe(
    'One APNs device token per device, in hexadecimal, at most 20',
  ),
  webPushSubscriptions: optional(z.array(webPushSubscriptionSchema).max(MAX_DEVICES_PER_PLATFORM)).describe(
    'The JSON of one `PushSubscription` per browser, at most 20',
  ),
  chat: optional(z.string()).describe(
    'A Slack channel or user id, a Slack `#channel`, or a Slack or Teams webhook URL. A URL is never returned unmasked',
  ),
};

export const notificationRequestSchema = z.strictObject({
  templateCode: z.string().min(1).max(100).describe('The template to render. The only required field'),
  variables: optional(z.record(z.string(), z.unknown())).describe('Values for the template. Money is in minor units'),
  partyId: optional(referenceSchema).describe('Your id for the recipient, used to find addresses and to filter lists'),
  accountId: optional(referenceSchema).describe(
    "Your id for the recipient's account, used to find addresses and to filter lists",
  ),
  preferredChannels: optional(z.array(z.enum(CHANNELS))).describe(
    'Limits the channels. Default: every channel that has a template variant and a provider',
  ),
  language: optional(localeSchema).describe("A language tag. Default: the recipient's locale, then the tenant's"),
  amount: optional(z.int({ error: 'must be an integer in minor units, below 2^53' })).describe(
    'An integer in minor units, stored with the request. Templates read only `variables`',
  ),
  to: optional(z.strictObject(addressesShape)).describe(
    "If present, the only addresses used. Default: the stored recipient's or the directory's",
  ),
  email: optional(emailOptionsSchema).describe('Further addresses of the email'),
  attachments: optional(attachmentsSchema).describe(
    `Files for the email: up to ${MAX_ATTACHMENTS}, and 20 MiB in total. Other channels are sent without them`,
  ),
  mode: optional(z.enum(MODES)).describe(
    "`all` sends on every usable channel; `strict` also fails unless every channel is sent; `first` tries one channel at a time. Default: the template policy's, then `all`",
  ),
  priority: optional(z.enum(PRIORITIES)).describe("Default: the template policy's, then `normal`"),
  sendAt: optional(instantSchema).describe('ISO 8601 with an offset. A past time means now. Default: now'),
  expiresAt: optional(instantSchema).describe(
    "No attempt starts after this time. Must be later than `sendAt`. Default: the template policy's `expiresAfter` (24h, or 10m if sensitive) after release",
  ),
  cancellationKey: optional(referenceSchema).describe('Your key for `POST /notifications/cancel`'),
});

export type NotificationRequest = Partial<z.output<typeof notificationRequestSchema>> & { templateCode: string };
