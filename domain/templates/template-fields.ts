import { z } from 'zod';
import type { RichContent } from '../channels/rich-content.ts';
import { optional } from '../validation.ts';

/** A variant's optional fields besides its subject. Revisions, template files and the API carry every one of them. */
export interface TemplateFields extends RichContent {
  /** The syntax of an HTML channel's body. Default: `html`. */
  format?: 'html' | 'markdown';
}

const LINK_CHANNELS = '`PUSH`, `IN_APP` and `CHAT` only';

/** The types of the rich fields, in a template and in a rendered message. `listRichContentIssues` has their limits. */
export const richContentSchema = z
  .object({
    url: z.string().describe(`${LINK_CHANNELS}: the web page, deep link or path that the message opens`),
    imageUrl: z.string().describe(`${LINK_CHANNELS}: the https URL of an image`),
    data: z.record(z.string(), z.string()).describe(`${LINK_CHANNELS}: up to 50 strings for the receiving app`),
    actions: z
      .array(
        z.strictObject({
          label: z.string().describe('The text of the button, up to 60 characters'),
          url: z.string().describe('The web page, deep link or path that the button opens'),
        }),
      )
      .describe(`${LINK_CHANNELS}: up to 5 buttons`),
    lineMessage: z
      .record(z.string(), z.unknown())
      .describe(
        'LINE only: a message object of the Messaging API, such as a Flex Message. `body` is its default `altText`',
      ),
  })
  .partial();

export const templateFieldsSchema = richContentSchema.extend({
  format: z.enum(['html', 'markdown']).describe('`EMAIL` only: the syntax of `body`. Default: `html`').optional(),
});

export const TEMPLATE_FIELDS = templateFieldsSchema.keyof().options;

/** For a request body, where null means absent. */
export const templateFieldsInputShape = Object.fromEntries(
  Object.entries(templateFieldsSchema.shape).map(([name, schema]) => {
    const valueSchema = schema.unwrap();
    return [name, optional(valueSchema).describe(valueSchema.description ?? '')];
  }),
) as { [Name in keyof TemplateFields]-?: z.ZodType<TemplateFields[Name]> };

/** Returns only the fields that are set. */
export function pickTemplateFields(source: TemplateFields): TemplateFields {
  return Object.fromEntries(
    TEMPLATE_FIELDS.flatMap((name) => (source[name] === undefined ? [] : [[name, source[name]]])),
  );
}
