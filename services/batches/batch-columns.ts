import { DEVICE_FIELDS } from '../../domain/channels/address-fields.ts';
import { ADDRESS_COLUMN_ALIASES, type ColumnSpec, LANGUAGE_COLUMN_ALIASES } from '../../domain/files/column-names.ts';
import { listLiquidSources, type TemplateContent } from '../../domain/templates/render.ts';
import { extractRequestVariables } from '../templates/preview.ts';
import { EMAIL_COLUMNS } from './email-columns.ts';

const KEY_COLUMNS = ['phone', 'email', 'partyId', 'lineUserId', ...DEVICE_FIELDS, 'chat'];
const REQUEST_COLUMNS = [...KEY_COLUMNS, 'language', 'sendAt', 'expiresAt', 'cancellationKey', ...EMAIL_COLUMNS];
/** These set the request's field even if the template uses them. Any other column that it uses is only a variable. */
const RECIPIENT_COLUMNS = ['phone', 'email', 'partyId', 'language'];

/** What each column of a batch means for one template. */
export interface BatchColumns extends ColumnSpec {
  /** The columns that set a field of the request. */
  requestColumns: readonly string[];
  /** The columns that the template uses. */
  variables: readonly string[];
}

/** A digest reads a row's variables as properties of `items`: `item.amount`, or `items | sum: "amount"`. */
function extractItemProperties(content: TemplateContent): string[] {
  const source = listLiquidSources(content)
    .map(({ text }) => text)
    .join('\n');
  const markup = source.match(/\{\{[^{}]*\}\}|\{%[^{}]*%\}/g)?.join(' ') ?? '';
  return markup.match(/(?<=[.'"])[\p{L}_][\p{L}\p{N}_-]*/gu) ?? [];
}

export function buildBatchColumns(variants: readonly TemplateContent[], isDigest: boolean): BatchColumns {
  const templateVariables = extractRequestVariables(variants, isDigest);
  const variables = [...(isDigest ? variants.flatMap(extractItemProperties) : []), ...templateVariables];
  const requestColumns = REQUEST_COLUMNS.filter(
    (name) => RECIPIENT_COLUMNS.includes(name) || !variables.includes(name),
  );
  const aliases = Object.entries({ ...ADDRESS_COLUMN_ALIASES, language: LANGUAGE_COLUMN_ALIASES });
  return {
    variables,
    requestColumns,
    keyColumns: KEY_COLUMNS.filter((name) => requestColumns.includes(name)),
    otherColumns: [...variables, ...requestColumns],
    aliases: Object.fromEntries(aliases.filter(([name]) => requestColumns.includes(name))),
  };
}
