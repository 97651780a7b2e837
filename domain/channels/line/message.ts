import { z } from 'zod';
import type { StringRules } from '../string-rules.ts';
import {
  createActionSchema,
  defineObject,
  defineObjects,
  defineUnion,
  LINE_LINK_RULE,
  LINE_MEDIA_RULE,
} from './actions.ts';
import { createFlexContainerSchema } from './flex.ts';
import { createTemplateSchema } from './templates.ts';

export const MAX_LINE_TEXT_LENGTH = 5000;
const MAX_ID_LENGTH = 1000;

const TYPES_WITH_ALT_TEXT: readonly unknown[] = ['flex', 'template', 'imagemap'];

/** The keys of a message object, at any depth, whose values are URLs. */
export const LINE_URL_KEY = /^(?:ur[il]|desktop|\w+Ur[il])$/;

/** True if the variant's body becomes the `altText` of `message`. */
export function needsAltText(message: Record<string, unknown>): boolean {
  return TYPES_WITH_ALT_TEXT.includes(message.type) && message.altText === undefined;
}

function createImagemapShapes(rules: StringRules): [z.ZodRawShape, z.ZodRawShape] {
  const pixels = z.int().min(0);
  const area = z.strictObject({ x: pixels, y: pixels, width: pixels, height: pixels });
  const [mediaUrl, linkUri, label] = [rules.url(LINE_MEDIA_RULE), rules.url(LINE_LINK_RULE), rules.text(100)];
  const action = defineUnion(
    defineObjects({
      uri: [{ area, linkUri }, { label }],
      message: [{ area, text: rules.text(400) }, { label }],
      clipboard: [{ area, clipboardText: rules.text(1000) }, { label }],
    }),
  );
  const externalLink = z.strictObject({ linkUri, label: rules.text(30) }).optional();
  return [
    {
      baseUrl: mediaUrl,
      baseSize: z.strictObject({ width: pixels, height: pixels }),
      actions: z.array(action).max(50),
    },
    { video: z.strictObject({ originalContentUrl: mediaUrl, previewImageUrl: mediaUrl, area, externalLink }) },
  ];
}

/** A message object of LINE's Messaging API. */
export function createLineMessageSchema(rules: StringRules): z.ZodType {
  const id = rules.text(MAX_ID_LENGTH);
  const mediaUrl = rules.url(LINE_MEDIA_RULE);
  const text = rules.text(MAX_LINE_TEXT_LENGTH);
  const altText = rules.text(1500);
  const quickReplyItem = defineObject(
    'action',
    { action: createActionSchema(rules, { maxLabelLength: 20, isLabelRequired: true, isQuickReply: true }) },
    { imageUrl: mediaUrl },
  );
  const commonShape = {
    quickReply: z.strictObject({ items: z.array(quickReplyItem).min(1).max(13) }).optional(),
    sender: z
      .strictObject({ name: rules.text(20), iconUrl: mediaUrl })
      .partial()
      .optional(),
  };
  const emojiShape = { productId: id, emojiId: id };
  const emojis = z.array(z.strictObject({ index: z.int().min(0), ...emojiShape })).max(20);
  // LINE accepts a mention only in a group chat, and Tidings sends to users.
  const substitution = z.record(z.string().regex(/^\w{1,20}$/), defineObject('emoji', emojiShape));
  const [imagemapShape, imagemapOptions] = createImagemapShapes(rules);
  const messages = defineObjects({
    flex: [{ altText, contents: createFlexContainerSchema(rules) }],
    template: [{ altText, template: createTemplateSchema(rules) }],
    imagemap: [{ altText, ...imagemapShape }, imagemapOptions],
    text: [{ text }, { emojis, quoteToken: id }],
    textV2: [{ text }, { substitution, quoteToken: id }],
    sticker: [{ packageId: id, stickerId: id }, { quoteToken: id }],
    image: [{ originalContentUrl: mediaUrl, previewImageUrl: mediaUrl }],
    video: [{ originalContentUrl: mediaUrl, previewImageUrl: mediaUrl }, { trackingId: rules.text(100) }],
    audio: [{ originalContentUrl: mediaUrl, duration: z.int().positive() }],
    location: [
      {
        title: rules.text(100),
        address: rules.text(100),
        latitude: z.number().min(-90).max(90),
        longitude: z.number().min(-180).max(180),
      },
    ],
    coupon: [{ couponId: id }, { deliveryTag: rules.text(30) }],
  });
  return defineUnion(
    Object.fromEntries(Object.entries(messages).map(([type, message]) => [type, message.extend(commonShape)])),
    '. A bubble or a carousel belongs in { "type": "flex", "contents": … }',
  ).superRefine((message, context) => {
    const { text: content = '', emojis: items = [] } = message as { text?: string; emojis?: { index: number }[] };
    for (const [position, { index }] of items.entries()) {
      if (rules.isKnown(content) && content[index] !== '$')
        context.addIssue({
          code: 'custom',
          path: ['emojis', position, 'index'],
          message: 'is not the index of a $ in text',
        });
    }
  });
}
