import { LINE_URL_KEY } from '../channels/line/message.ts';
import { mapStrings, type RichContent, type ValuePath } from '../channels/rich-content.ts';
import { hasLiquidMarkup } from '../channels/string-rules.ts';
import type { ValueEscaper } from './liquid/escaping-emitter.ts';

/** Renders one string of a rich field. `field` is its path, such as `actions.0.url`. */
type StringRenderer = (source: string, field: string, escapeValue: ValueEscaper | undefined) => string;

/** A value at the start is the URL or its base. Any later one is a single path segment or parameter. */
const escapeUrlValue: ValueEscaper = ({ text, isUrlEncoded }, isAtStart) =>
  isUrlEncoded || isAtStart ? text : encodeURIComponent(text.toWellFormed());

/** In a `textV2` message, `{name}` is a placeholder, and a doubled brace is a literal one. */
const escapeLinePlaceholders: ValueEscaper = ({ text }) => text.replace(/[{}]/g, '$&$&');

function isUrlPath(path: ValuePath): boolean {
  return path[0] !== 'data' && LINE_URL_KEY.test(String(path.at(-1)));
}

/** Gateways require ASCII URLs. A control character is left for validation to reject. */
function encodeUrlText(url: string): string {
  return url
    .trim()
    .toWellFormed()
    .replace(/[^\p{ASCII}\p{Cc}]+|[ "<>]/gu, encodeURIComponent);
}

/** Renders each string separately, so that no value can change the structure. Omits what renders as empty. */
export function renderRichContent(fields: RichContent, renderString: StringRenderer): RichContent {
  const { url, imageUrl, data, actions, lineMessage } = mapStrings(fields, (source, path) => {
    const field = path.join('.');
    const isUrl = isUrlPath(path);
    const hasPlaceholders = field === 'lineMessage.text' && fields.lineMessage?.type === 'textV2';
    const escapeValue = isUrl ? escapeUrlValue : hasPlaceholders ? escapeLinePlaceholders : undefined;
    const text = hasLiquidMarkup(source) ? renderString(source, field, escapeValue) : source;
    return isUrl ? encodeUrlText(text) : text;
  });
  const presentActions = actions?.filter((action) => action.label.trim() !== '' || action.url !== '') ?? [];
  return {
    ...(url && { url }),
    ...(imageUrl && { imageUrl }),
    ...(data && Object.keys(data).length > 0 && { data }),
    ...(presentActions.length > 0 && { actions: presentActions }),
    ...(lineMessage && { lineMessage }),
  };
}
