export interface MessageAction {
  label: string;
  url: string;
}

/** The fields beside a subject and a body. In a template, every string value in them is Liquid. */
export interface RichContent {
  /** What opens when the message is tapped: a web page, or an app's deep link. */
  url?: string;
  imageUrl?: string;
  /** For the app that receives the message. */
  data?: Record<string, string>;
  actions?: MessageAction[];
  /** A message object of LINE's Messaging API, which is sent in place of the body. */
  lineMessage?: Record<string, unknown>;
}

export const RICH_FIELDS = ['url', 'imageUrl', 'data', 'actions', 'lineMessage'] as const;

export type RichField = (typeof RICH_FIELDS)[number];

/** Returns only the rich fields that are set, so that plain content gains no key. */
export function pickRichContent(content: RichContent): RichContent {
  const picked: Record<string, unknown> = {};
  for (const field of RICH_FIELDS) if (content[field] !== undefined) picked[field] = content[field];
  return picked;
}

export type ValuePath = readonly (string | number)[];

/** Copies the JSON `value`, with each string replaced. Keys, numbers and nesting cannot change. */
export function mapStrings<Value>(
  value: Value,
  replace: (text: string, path: ValuePath) => string,
  path: ValuePath = [],
): Value {
  if (typeof value === 'string') return replace(value, path) as Value;
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item, index) => mapStrings(item, replace, [...path, index])) as Value;
  return Object.fromEntries(
    Object.entries(value).map(([key, member]) => [key, mapStrings(member, replace, [...path, key])]),
  ) as Value;
}

/** Returns every string in the rich fields of `content`, with a path such as `actions.0.url`. */
export function listRichStrings(content: RichContent): { path: string; text: string }[] {
  const strings: { path: string; text: string }[] = [];
  mapStrings(pickRichContent(content), (text, path) => {
    strings.push({ path: path.join('.'), text });
    return text;
  });
  return strings;
}
