import {
  InvalidAddressError,
  InvalidFileError,
  InvalidRequestError,
  isClientError,
  type Problem,
} from '../../domain/errors.ts';
import { describeCorruptCell, resolveLocalTime } from '../../domain/files/cells.ts';
import { resolveColumnNames } from '../../domain/files/column-names.ts';
import { parseDeviceCells } from '../../domain/files/device-cells.ts';
import { isRecord, validateJson } from '../../domain/json.ts';
import { type NotificationRequest, notificationRequestSchema } from '../../domain/notification/request.ts';
import { parseOrThrow } from '../../domain/validation.ts';
import { MAX_COLUMNS, type TableRow } from '../files/table.ts';
import type { BatchColumns } from './batch-columns.ts';
import { type EmailDefaults, parseEmailCells, splitEmailCells } from './email-columns.ts';

const MAX_REPORTED_NAME_LENGTH = 100;

/** Only these fields vary by row. The others come from `BatchDefaults`, which is validated once. */
const rowFieldsSchema = notificationRequestSchema.pick({
  partyId: true,
  language: true,
  to: true,
  sendAt: true,
  expiresAt: true,
  cancellationKey: true,
});

/** The request fields shared by every row of a batch. */
export type BatchDefaults = Pick<
  NotificationRequest,
  'templateCode' | 'preferredChannels' | 'mode' | 'language' | 'sendAt' | 'expiresAt'
> &
  EmailDefaults;

export interface RowContext {
  columns: BatchColumns;
  defaults: BatchDefaults;
  /** The tenant's time zone, for a `sendAt` or `expiresAt` cell without an offset. */
  timeZone: string;
  /** Collects the name of each column that is neither a request field nor a variable of the template. */
  unusedColumns: Set<string>;
}

export interface ParsedRow {
  /** One-based: the line of a CSV file, the row of a sheet, or the position in a JSON array. */
  row: number;
  request: NotificationRequest | Problem;
}

function splitCells(
  cells: Record<string, unknown>,
  { columns, unusedColumns }: RowContext,
): Record<'fields' | 'variables', Record<string, unknown>> {
  const fields: [string, unknown][] = [];
  const variables: [string, unknown][] = [];
  for (const [name, value] of Object.entries(cells)) {
    const [isField, isVariable] = [columns.requestColumns.includes(name), columns.variables.includes(name)];
    const isUsed = isField || isVariable;
    if (!isUsed && unusedColumns.size < MAX_COLUMNS)
      unusedColumns.add(name.slice(0, MAX_REPORTED_NAME_LENGTH).toWellFormed());
    if (value === '' || value === null) continue;
    const message = isUsed && typeof value === 'string' && describeCorruptCell(value);
    if (message) throw new InvalidFileError([{ path: name, code: 'invalid', message }]);
    if (isField) fields.push([name, value]);
    // An unused column is kept, because a retry renders the template's latest revision.
    if (isVariable || !isField) variables.push([name, value]);
  }
  return { fields: Object.fromEntries(fields), variables: Object.fromEntries(variables) };
}

function buildRowRequest(cells: Record<string, unknown>, context: RowContext): NotificationRequest {
  const { attachmentId, attachmentFilename, ...defaults } = context.defaults;
  const { timeZone } = context;
  validateJson(cells);
  const { fields, variables } = splitCells(cells, context);
  const { emailCells, otherCells } = splitEmailCells(fields);
  const { partyId, language, sendAt, expiresAt, cancellationKey, ...to } = otherCells;
  const hasAddress = Object.keys(to).length > 0;
  if (!hasAddress && !partyId) {
    throw new InvalidAddressError([{ path: '', code: 'required', message: 'The row has no phone, email or partyId' }]);
  }
  const parseTime = (cell: unknown): unknown => (typeof cell === 'string' ? resolveLocalTime(cell, timeZone) : cell);
  const rowFields = parseOrThrow(rowFieldsSchema, {
    partyId,
    language,
    cancellationKey,
    to: hasAddress ? parseDeviceCells(to) : undefined,
    sendAt: parseTime(sendAt),
    expiresAt: parseTime(expiresAt),
  });
  return {
    ...defaults,
    ...rowFields,
    ...parseEmailCells(emailCells, { attachmentId, attachmentFilename }),
    language: rowFields.language ?? defaults.language,
    sendAt: rowFields.sendAt ?? defaults.sendAt,
    expiresAt: rowFields.expiresAt ?? defaults.expiresAt,
    priority: 'bulk',
    variables,
  };
}

function toParsedRow(row: number, buildRequest: () => NotificationRequest): ParsedRow {
  try {
    return { row, request: buildRequest() };
  } catch (error) {
    if (!isClientError(error)) throw error;
    return { row, request: error };
  }
}

/** Needed because every string is truthy in Liquid, including "FALSE". */
function coerceBoolean(cell: string): string | boolean {
  return /^(true|false)$/i.test(cell) ? cell.length === 4 : cell;
}

/** Parses the rows of a CSV file or a workbook. */
export async function* parseTableRows(rows: AsyncIterable<TableRow>, context: RowContext): AsyncGenerator<ParsedRow> {
  for await (const { line, cells } of rows) {
    const typedCells = Object.entries(cells).map(([name, cell]) => [
      name,
      context.columns.variables.includes(name) ? coerceBoolean(cell) : cell,
    ]);
    yield toParsedRow(line, () => buildRowRequest(Object.fromEntries(typedCells), context));
  }
}

export function* parseJsonRows(body: unknown, context: RowContext): Generator<ParsedRow> {
  const rows = isRecord(body) && Object.keys(body).length === 1 ? body.rows : body;
  if (!Array.isArray(rows)) {
    const message = 'The body must be an array of rows, or { "rows": [...] } with no other field';
    throw new InvalidRequestError([{ path: '', code: 'invalid', message }]);
  }
  // Rows usually have the same names, so the last resolution is reused.
  let resolved = { key: '', columns: [] as string[] };
  function resolveCells(cells: unknown): Record<string, unknown> {
    if (!isRecord(cells))
      throw new InvalidFileError([{ path: '', code: 'invalid', message: 'The row is not an object' }]);
    const names = Object.keys(cells);
    if (names.length > MAX_COLUMNS) throw new InvalidFileError(`The row has more than ${MAX_COLUMNS} fields`);
    const key = JSON.stringify(names);
    if (key !== resolved.key) resolved = { key, columns: resolveColumnNames(names, context.columns) };
    return Object.fromEntries(Object.values(cells).map((value, index) => [resolved.columns[index], value]));
  }
  for (const [index, cells] of rows.entries())
    yield toParsedRow(index + 1, () => buildRowRequest(resolveCells(cells), context));
}
