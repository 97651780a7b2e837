import { z } from 'zod';
import { ADDRESS_FIELDS } from '../../domain/channels/address-fields.ts';
import type { MessageContent } from '../../domain/channels/message-content.ts';
import { RICH_FIELDS } from '../../domain/channels/rich-content.ts';
import type { RenderedMessage } from '../../domain/notification/unit-of-work.ts';
import { emailPartsShapeV1 } from './attachments.ts';
import { type Codec, defineCodec, definePublicShape } from './codec.ts';

export const quietHoursV1 = z.strictObject({ start: z.string(), end: z.string(), timeZone: z.string() });

const messageContentV1 = z.strictObject({ subject: z.string().optional(), body: z.string() });

const richContentV1 = z.strictObject({
  url: z.string().optional(),
  imageUrl: z.string().optional(),
  data: z.record(z.string(), z.string()).optional(),
  actions: z.array(z.strictObject({ label: z.string(), url: z.string() })).optional(),
  lineMessage: definePublicShape<Record<string, unknown>>().optional(),
});

const messageContentV2 = messageContentV1.extend(richContentV1.shape);

export const renderedMessageV1 = z.codec(
  z.strictObject({
    message: messageContentV1,
    locale: z.string(),
    templateRevision: z.int(),
    page: z.strictObject({ brand: z.string(), layoutRevision: z.int(), defaultLocale: z.string() }).optional(),
    quiet: quietHoursV1.optional(),
    to: z.strictObject({ field: z.enum(ADDRESS_FIELDS), address: z.string() }).optional(),
  }),
  z.custom<RenderedMessage>(),
  {
    decode: ({ message, page, quiet, ...rest }) => ({
      ...rest,
      content: message,
      emailLayout: page,
      quietHours: quiet,
    }),
    encode: ({ content, emailLayout, quietHours, ...rest }) => ({
      ...rest,
      message: content,
      page: emailLayout,
      quiet: quietHours,
    }),
  },
);

export const renderedMessageV2 = z.strictObject({
  content: messageContentV2,
  locale: z.string(),
  templateRevision: z.int(),
  builtInVersion: z.string().optional(),
  ...emailPartsShapeV1,
  emailLayout: z.strictObject({ brand: z.string(), layoutRevision: z.int(), defaultLocale: z.string() }).optional(),
  unsubscribeUrlPositions: z.array(z.strictObject({ index: z.int(), isUrlEncoded: z.boolean() })).optional(),
  sentEmail: z
    .strictObject({ htmlDelta: z.string(), layoutVariantRevision: z.int(), unsubscribeUrl: z.string().optional() })
    .optional(),
  quietHours: quietHoursV1.optional(),
  to: z
    .strictObject({
      field: z.enum(ADDRESS_FIELDS),
      address: z.string(),
      keys: z.strictObject({ p256dh: z.string(), auth: z.string() }).optional(),
    })
    .optional(),
});

/** `deliveries.letter` */
export const renderedMessageCodec = defineCodec<RenderedMessage>(
  'rendered message',
  renderedMessageV1,
  renderedMessageV2,
);

const plainInboxMessageCodec = defineCodec<MessageContent>('inbox message', messageContentV1);
const richInboxMessageCodec = defineCodec<MessageContent>('inbox message', messageContentV1, messageContentV2);

/** `inbox_messages.message`. A plain message is still written as version 1, which has no envelope. */
export const inboxMessageCodec: Codec<MessageContent> = {
  decode: richInboxMessageCodec.decode,
  encode: (content) =>
    (RICH_FIELDS.some((field) => content[field] !== undefined) ? richInboxMessageCodec : plainInboxMessageCodec).encode(
      content,
    ),
};
