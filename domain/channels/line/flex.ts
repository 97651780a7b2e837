import { z } from 'zod';
import type { StringRules } from '../string-rules.ts';
import {
  createActionSchema,
  createColorSchema,
  defineObject,
  defineObjects,
  defineUnion,
  LINE_MEDIA_RULE,
} from './actions.ts';

const MAX_BUBBLE_BYTES = 30 * 1024;
const MAX_CAROUSEL_BYTES = 50 * 1024;
const MAX_BUBBLES = 12;

const BASELINE_CHILD_TYPES = ['icon', 'text', 'filler'];

function limitJsonSize(rules: StringRules, maximum: number): (value: unknown, context: z.RefinementCtx) => void {
  return (value, context) => {
    const size = Buffer.byteLength(
      JSON.stringify(value, (_key, member) => (typeof member === 'string' ? rules.getKnownText(member) : member)),
    );
    if (size > maximum)
      context.addIssue({
        code: 'too_big',
        origin: 'string',
        maximum,
        message: `has ${size} bytes of JSON, and the limit is ${maximum}`,
      });
  };
}

function validateBoxChildren(rules: StringRules, box: Record<string, unknown>, context: z.RefinementCtx): void {
  const { layout, contents } = box as { layout: string; contents: { type: string }[] };
  if (!rules.isKnown(layout)) return;
  for (const [index, { type }] of contents.entries()) {
    if (layout === 'baseline' ? !BASELINE_CHILD_TYPES.includes(type) : type === 'icon')
      context.addIssue({
        code: 'custom',
        path: ['contents', index, 'type'],
        message: `a ${layout} box cannot contain ${type}`,
      });
  }
}

/** The schemas of what can be a block of a bubble. */
function createBlockSchemas(rules: StringRules, action: z.ZodType): { box: z.ZodType; hero: z.ZodType } {
  const color = createColorSchema(rules);
  const url = rules.url(LINE_MEDIA_RULE);
  const flag = z.boolean();
  const count = z.int().min(0);
  const length = rules.pattern(
    /^(?:none|xxs|xs|sm|md|lg|xl|xxl|[345]xl|full|light|normal|medium|semi-bold|bold|-?\d*\.?\d+(?:px|%))$/,
    'must be a keyword such as md, or a length such as 10px or 50%',
  );
  const aspectRatio = rules.pattern(/^\d+(?:\.\d+)?:\d+(?:\.\d+)?$/, 'must be a ratio such as 20:13');
  const align = rules.oneOf('start end center');
  const gravity = rules.oneOf('top bottom center');
  const adjustMode = rules.oneOf('shrink-to-fit');
  const nonEmptyText = rules.text(MAX_BUBBLE_BYTES);
  const mapToLength = (names: string): z.ZodRawShape =>
    Object.fromEntries(names.split(' ').map((name) => [name, length]));
  const placement = {
    position: rules.oneOf('relative absolute'),
    ...mapToLength('margin offsetTop offsetBottom offsetStart offsetEnd'),
  };
  const font = {
    size: length,
    color,
    weight: rules.oneOf('regular bold'),
    style: rules.oneOf('normal italic'),
    decoration: rules.oneOf('none underline line-through'),
  };

  const image = defineObject(
    'image',
    { url },
    {
      ...placement,
      flex: count,
      align,
      gravity,
      size: length,
      aspectRatio,
      aspectMode: rules.oneOf('fit cover'),
      backgroundColor: color,
      action,
      animated: flag,
    },
  );
  const spans = z.array(defineObject('span', { text: nonEmptyText }, font));
  const text = defineObject(
    'text',
    {},
    {
      ...placement,
      ...font,
      text: z.string(),
      contents: spans,
      flex: count,
      align,
      gravity,
      wrap: flag,
      lineSpacing: length,
      maxLines: count,
      action,
      adjustMode,
      scaling: flag,
    },
  ).refine(({ text: content, contents }) => content || (Array.isArray(contents) && contents.length > 0), {
    path: ['text'],
    error: 'is empty, and contents has no span',
  });
  const gradient = defineObject(
    'linearGradient',
    {
      angle: rules.pattern(/^\d+(?:\.\d+)?deg$/, 'must be an angle such as 90deg'),
      startColor: color,
      endColor: color,
    },
    { centerColor: color, centerPosition: length },
  );
  const box = defineObject(
    'box',
    { layout: rules.oneOf('horizontal vertical baseline'), contents: z.array(z.lazy((): z.ZodType => child)) },
    {
      ...placement,
      ...mapToLength('spacing borderWidth cornerRadius width maxWidth height maxHeight'),
      ...mapToLength('paddingAll paddingTop paddingBottom paddingStart paddingEnd'),
      flex: count,
      backgroundColor: color,
      borderColor: color,
      background: gradient,
      justifyContent: rules.oneOf('center flex-start flex-end space-between space-around space-evenly'),
      alignItems: rules.oneOf('center flex-start flex-end'),
      action,
    },
  ).superRefine((value, context) => validateBoxChildren(rules, value, context));
  const child = defineUnion({
    box,
    text,
    image,
    ...defineObjects({
      button: [
        { action: createActionSchema(rules, { maxLabelLength: 40, isLabelRequired: true }) },
        {
          ...placement,
          flex: count,
          color,
          style: rules.oneOf('primary secondary link'),
          gravity,
          height: rules.oneOf('sm md'),
          adjustMode,
          scaling: flag,
        },
      ],
      icon: [{ url }, { ...placement, size: length, aspectRatio, scaling: flag }],
      separator: [{}, { margin: length, color }],
      filler: [{}, { flex: count }],
    }),
  });
  const video = defineObject(
    'video',
    { url, previewUrl: url, altContent: defineUnion({ box, image }) },
    { aspectRatio, action },
  );
  return { box, hero: defineUnion({ box, image, video }) };
}

/** The `contents` of a Flex Message. */
export function createFlexContainerSchema(rules: StringRules): z.ZodType {
  const action = createActionSchema(rules, { maxLabelLength: 40, isLabelRequired: false });
  const { box, hero } = createBlockSchemas(rules, action);
  const color = createColorSchema(rules);
  const style = z.strictObject({ backgroundColor: color, separator: z.boolean(), separatorColor: color }).partial();
  const bubble = defineObject(
    'bubble',
    {},
    {
      size: rules.oneOf('nano micro deca hecto kilo mega giga'),
      direction: rules.oneOf('ltr rtl'),
      header: box,
      hero,
      body: box,
      footer: box,
      styles: z.strictObject({ header: style, hero: style, body: style, footer: style }).partial(),
      action,
    },
  )
    .refine((value) => value.header ?? value.hero ?? value.body ?? value.footer, 'needs a header, hero, body or footer')
    .superRefine(limitJsonSize(rules, MAX_BUBBLE_BYTES));
  const bubbles = z
    .array(bubble)
    .min(1)
    .max(MAX_BUBBLES)
    .refine(
      (items) => new Set(items.map(({ size = 'mega' }) => String(size)).filter(rules.isKnown)).size <= 1,
      'must all have the same size',
    );
  const carousel = defineObject('carousel', { contents: bubbles }).superRefine(
    limitJsonSize(rules, MAX_CAROUSEL_BYTES),
  );
  return defineUnion({ bubble, carousel });
}
