// The fields are those of LINE's OpenAPI document, and the limits those of its Messaging API reference.
import { z } from 'zod';
import type { StringRules } from '../string-rules.ts';

export const LINE_LINK_RULE = { maxLength: 1000, schemes: ['https', 'http', 'line', 'tel'] };
export const LINE_MEDIA_RULE = { maxLength: 2000, schemes: ['https'] };

/** An object whose `type` is `type`. Each field of `optionalShape` may be absent, and an unknown field is an error. */
export function defineObject(
  type: string,
  requiredShape: z.ZodRawShape,
  optionalShape: z.ZodRawShape = {},
): z.ZodObject {
  return z.strictObject({ ...z.object(optionalShape).partial().shape, ...requiredShape, type: z.literal(type) });
}

/** `type` is never Liquid, so that a value cannot change what an object is. */
export function defineUnion(options: Record<string, z.ZodObject>, advice = ''): z.ZodType {
  return z.discriminatedUnion('type', Object.values(options) as [z.ZodObject], {
    error: ({ code }) =>
      code === 'invalid_union' ? `must be one of ${Object.keys(options).join(', ')}${advice}` : undefined,
  });
}

/** Builds the options of a union from each type's required and optional fields. */
export function defineObjects(shapes: Record<string, [z.ZodRawShape, z.ZodRawShape?]>): Record<string, z.ZodObject> {
  return Object.fromEntries(Object.entries(shapes).map(([type, shape]) => [type, defineObject(type, ...shape)]));
}

interface ActionPlacement {
  maxLabelLength: number;
  isLabelRequired: boolean;
  /** Only a quick reply can open the camera, the camera roll or the location screen. */
  isQuickReply?: boolean;
}

export function createActionSchema(rules: StringRules, placement: ActionPlacement): z.ZodType {
  const labelText = rules.text(placement.maxLabelLength, 'grapheme');
  const label = placement.isLabelRequired ? labelText : labelText.optional();
  const chatText = rules.text(300, 'grapheme');
  const data = rules.text(300);
  const dateOrTime = rules.pattern(
    /^(?:\d{4}-\d\d-\d\d(?:[Tt]\d\d:\d\d)?|\d\d:\d\d)$/,
    'must be like 2027-01-31, 09:00 or 2027-01-31T09:00',
  );
  return defineUnion(
    defineObjects({
      uri: [
        { label, uri: rules.url(LINE_LINK_RULE) },
        { altUri: z.strictObject({ desktop: rules.url(LINE_LINK_RULE) }) },
      ],
      postback: [
        { label, data },
        {
          displayText: chatText,
          text: chatText,
          fillInText: chatText,
          inputOption: rules.oneOf('closeRichMenu openRichMenu openKeyboard openVoice'),
        },
      ],
      message: [{ label, text: chatText }],
      datetimepicker: [
        { label, data, mode: rules.oneOf('date time datetime') },
        { initial: dateOrTime, min: dateOrTime, max: dateOrTime },
      ],
      clipboard: [{ label, clipboardText: rules.text(1000) }],
      ...(placement.isQuickReply && { camera: [{ label }], cameraRoll: [{ label }], location: [{ label }] }),
    }),
  );
}

export function createColorSchema(rules: StringRules): z.ZodType<string> {
  return rules.pattern(/^#[\da-f]{6}(?:[\da-f]{2})?$/i, 'must be a color such as #1A2B3C');
}
