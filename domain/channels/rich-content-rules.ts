import { z } from 'zod';
import type { Issue } from '../errors.ts';
import { listSchemaIssues } from '../validation.ts';
import { createLineMessageSchema, needsAltText } from './line/message.ts';
import type { MessageContent } from './message-content.ts';
import { pickRichContent, type RichContent } from './rich-content.ts';
import { createStringRules } from './string-rules.ts';

const MAX_URL_LENGTH = 2000;
const MAX_ACTIONS = 5;
const MAX_LABEL_LENGTH = 60;
const MAX_DATA_KEYS = 50;
const MAX_DATA_LENGTH = 16_000;

/** Push adapters put these beside the keys of `data`. */
const RESERVED_DATA_KEYS = ['notificationId', 'url', 'imageUrl', 'actions', 'aps'];

function createRichContentSchema(isTemplate: boolean): z.ZodType {
  const rules = createStringRules(isTemplate);
  const url = rules.url({ maxLength: MAX_URL_LENGTH });
  const data = z.record(z.string(), z.string()).superRefine((entries, context) => {
    const keys = Object.keys(entries);
    const length = Object.values(entries).reduce((sum, value) => sum + rules.getKnownText(value).length, 0);
    if (keys.length > MAX_DATA_KEYS || length > MAX_DATA_LENGTH) {
      const message = `has ${keys.length} values of ${length} characters, and the limits are ${MAX_DATA_KEYS} and ${MAX_DATA_LENGTH}`;
      context.addIssue({ code: 'too_big', origin: 'object', maximum: MAX_DATA_LENGTH, message });
    }
    for (const key of keys) {
      const path = [key.slice(0, 100)];
      if (RESERVED_DATA_KEYS.includes(key)) context.addIssue({ code: 'custom', path, message: 'is a reserved key' });
      else if (!/^[A-Za-z\d][\w.-]{0,63}$/.test(key))
        context.addIssue({ code: 'custom', path, message: 'must be 1 to 64 letters, digits, "_", "." or "-"' });
    }
  });
  return z
    .object({
      url,
      imageUrl: rules.url({ maxLength: MAX_URL_LENGTH, schemes: ['https'] }),
      data,
      actions: z.array(z.object({ label: rules.text(MAX_LABEL_LENGTH), url })).max(MAX_ACTIONS),
      lineMessage: createLineMessageSchema(rules),
    })
    .partial();
}

/** Built on first use, because most processes never see rich content. */
const schemas = new Map<boolean, z.ZodType>();

/** Returns the rich fields of `content`, with the body as the alternative text of a LINE message that has none. */
export function completeRichContent(content: MessageContent): RichContent {
  const { lineMessage, body } = content;
  const fields = pickRichContent(content);
  return lineMessage && needsAltText(lineMessage)
    ? { ...fields, lineMessage: { ...lineMessage, altText: body } }
    : fields;
}

/** Checks the rich fields of a template's source or of a rendered message. No issue quotes a value. */
export function listRichContentIssues(content: MessageContent, stage: 'template' | 'rendered'): Issue[] {
  const schema = schemas.getOrInsertComputed(stage === 'template', createRichContentSchema);
  const isBodyAltText = content.lineMessage !== undefined && needsAltText(content.lineMessage);
  return listSchemaIssues(schema, completeRichContent(content)).map((issue) =>
    isBodyAltText && issue.path === 'lineMessage.altText'
      ? { ...issue, path: 'body', message: `${issue.message} (it is the alternative text of lineMessage)` }
      : issue,
  );
}
