import { z } from 'zod';
import type { StringRules } from '../string-rules.ts';
import { createActionSchema, createColorSchema, defineObject, defineUnion, LINE_MEDIA_RULE } from './actions.ts';

const MAX_COLUMNS = 10;
const MAX_TEXT_LENGTH_WITH_HEADING = 60;

/** The `template` of a LINE template message: buttons, confirm, carousel or image carousel. */
export function createTemplateSchema(rules: StringRules): z.ZodType {
  const button = createActionSchema(rules, { maxLabelLength: 20, isLabelRequired: true });
  const imageUrl = rules.url(LINE_MEDIA_RULE);
  const imageLayout = { imageAspectRatio: rules.oneOf('rectangle square'), imageSize: rules.oneOf('cover contain') };
  const cardOptions = {
    thumbnailImageUrl: imageUrl,
    imageBackgroundColor: createColorSchema(rules),
    title: rules.text(40, 'grapheme'),
    defaultAction: createActionSchema(rules, { maxLabelLength: 20, isLabelRequired: false }),
  };
  const shortText = rules.text(MAX_TEXT_LENGTH_WITH_HEADING, 'grapheme');
  const textLengthCheck = z.refine<Record<string, unknown>>(
    ({ title, thumbnailImageUrl, text }) => !(title ?? thumbnailImageUrl) || shortText.safeParse(text).success,
    {
      path: ['text'],
      error: `must have 1 to ${MAX_TEXT_LENGTH_WITH_HEADING} characters if there is a title or an image`,
    },
  );
  const column = z
    .strictObject({
      ...z.object(cardOptions).partial().shape,
      text: rules.text(120, 'grapheme'),
      actions: z.array(button).min(1).max(3),
    })
    .check(textLengthCheck);
  const columns = z
    .array(column)
    .min(1)
    .max(MAX_COLUMNS)
    .refine(
      (items) =>
        new Set(items.map((item) => [item.actions.length, !item.title, !item.thumbnailImageUrl].join())).size <= 1,
      'must all have the same number of actions, and all or none a title and an image',
    );
  const imageColumn = z.strictObject({
    imageUrl,
    action: createActionSchema(rules, { maxLabelLength: 12, isLabelRequired: false }),
  });
  return defineUnion({
    buttons: defineObject(
      'buttons',
      { text: rules.text(160, 'grapheme'), actions: z.array(button).min(1).max(4) },
      { ...cardOptions, ...imageLayout },
    ).check(textLengthCheck),
    confirm: defineObject('confirm', { text: rules.text(240, 'grapheme'), actions: z.array(button).length(2) }),
    carousel: defineObject('carousel', { columns }, imageLayout),
    image_carousel: defineObject('image_carousel', { columns: z.array(imageColumn).min(1).max(MAX_COLUMNS) }),
  });
}
