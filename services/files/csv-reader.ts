import { pipeline } from 'node:stream';
import { CsvError, type Options, parse } from 'csv-parse';
import { parse as parseSync } from 'csv-parse/sync';
import { InvalidRequestError } from '../../domain/errors.ts';
import { type ColumnSpec, hasKeyColumn } from '../../domain/files/column-names.ts';
import { decodeTextStream } from './decode-text.ts';
import {
  createLineError,
  createNoHeaderError,
  LINE_BREAK,
  MAX_COLUMNS,
  MAX_HEADER_LINE,
  parseHeader,
  type TableRow,
  toTableRow,
} from './table.ts';

export interface CsvOptions extends ColumnSpec {
  /** If absent, UTF-8, or UTF-16 with a byte-order mark. */
  encoding?: string;
}

interface Header {
  line: number;
  /** The character offset at which the header starts. */
  offset: number;
  delimiter: string;
  /** Column names by position, up to the last named column. */
  columns: string[];
}

const DELIMITERS = [',', ';', '\t'];
const MAX_ROW_LENGTH = 65_536;
/** The parser blocks the event loop until it has parsed all rows of its input. */
const SLICE_BYTES = 8_192;
/** Closes a table that was pasted from Markdown. The opening fence is skipped as a title line. */
const CLOSING_CODE_FENCE = /^(?:`{3,}|~{3,})$/;

const PARSER_OPTIONS: Options = {
  record_delimiter: ['\r\n', '\n', '\r'],
  relax_column_count: true,
  trim: true,
  max_record_size: MAX_ROW_LENGTH,
  // Empty cells do not count towards a row's size, so a row of nothing but delimiters needs its own limit.
  ignore_last_delimiters: MAX_COLUMNS + 1,
};

/** Streams the rows of a CSV file, detecting its header row and delimiter. */
export async function* readCsv(bytes: AsyncIterable<Uint8Array>, options: CsvOptions): AsyncGenerator<TableRow> {
  const text = decodeTextStream(bytes, options.encoding);
  try {
    const prefix = await readPrefix(text);
    const header = findHeader(prefix, options);
    yield* readRows(sliceChunks(prependChunk(prefix.slice(header.offset), text)), header);
  } finally {
    // Not awaited: it queues behind a read that a stalled upload may never finish.
    text.return(undefined).catch(() => {});
  }
}

/** Reads enough of the file to contain its header. */
async function readPrefix(text: AsyncIterator<string>): Promise<string> {
  let prefix = '';
  while (prefix.length < 2 * MAX_ROW_LENGTH) {
    const { done, value } = await text.next();
    if (done) break;
    prefix += value;
  }
  return prefix;
}

async function* prependChunk(prefix: string, rest: AsyncIterable<string>): AsyncGenerator<string> {
  yield prefix;
  yield* rest;
}

async function* sliceChunks(text: AsyncIterable<string>): AsyncGenerator<Buffer> {
  for await (const chunk of text) {
    const bytes = Buffer.from(chunk);
    for (let offset = 0; offset < bytes.length; offset += SLICE_BYTES)
      yield bytes.subarray(offset, offset + SLICE_BYTES);
  }
}

/** Selects the delimiter that yields a header, so that delimiter frequencies in the data have no effect. */
function findHeader(prefix: string, spec: ColumnSpec): Header {
  const declaredDelimiter = /^"?sep=(.)"?[,;\t]*[\r\n]/i.exec(prefix)?.[1];
  const lineBreaks = new RegExp(LINE_BREAK);
  for (let line = 1, offset = 0; line <= MAX_HEADER_LINE; line += 1, offset = lineBreaks.lastIndex) {
    for (const delimiter of declaredDelimiter ? [declaredDelimiter] : DELIMITERS) {
      const names = parseFirstRow(prefix.slice(offset, offset + MAX_ROW_LENGTH), delimiter);
      if (hasKeyColumn(names, spec)) return { line, offset, delimiter, columns: parseHeader(names, line, spec) };
    }
    if (!lineBreaks.test(prefix)) break;
  }
  if (prefix.trim() === '') throw new InvalidRequestError('The file is empty');
  throw createNoHeaderError(spec, 'between commas, semicolons or tabs');
}

function parseFirstRow(text: string, delimiter: string): string[] {
  try {
    return parseSync(text, { ...PARSER_OPTIONS, delimiter, to: 1 })[0] ?? [];
  } catch {
    // A title line, or a header parsed with the wrong delimiter, can be invalid CSV.
    return [];
  }
}

async function* readRows(text: AsyncIterable<Buffer>, header: Header): AsyncGenerator<TableRow> {
  // Counted during parsing, because an error is raised before the rows buffered in the stream are consumed.
  let nextLine = header.line;
  let fenceLine: number | undefined;
  const parser = parse({
    ...PARSER_OPTIONS,
    delimiter: header.delimiter,
    on_record(record: string[]): string[] | null {
      const line = nextLine;
      nextLine += record.reduce((lines, cell) => lines + (cell.match(LINE_BREAK)?.length ?? 0), 1);
      if (line === header.line) return null;
      if (fenceLine !== undefined && record.some((cell) => cell.trim()))
        throw createLineError(line, `text follows the code fence on line ${fenceLine}; remove the fence or the text`);
      if (record.length === 1 && CLOSING_CODE_FENCE.test(record[0] ?? '')) {
        fenceLine = line;
        return null;
      }
      if (record.slice(header.columns.length).some((cell) => cell.trim())) {
        const message = `more cells than the header's ${header.columns.length}; quote any cell that contains the delimiter`;
        throw createLineError(line, message);
      }
      // The library's types allow only a list here, although it passes on any object.
      return (toTableRow(record, line, header.columns) as unknown as string[] | undefined) ?? null;
    },
  });
  try {
    // An error in either stream propagates to the consumer through `parser`.
    yield* pipeline(text, parser, () => {});
  } catch (error) {
    throw error instanceof CsvError ? createLineError(nextLine, describeCsvError(error)) : error;
  }
}

/** Replaces csv-parse's error messages, which contain the cell's value. */
function describeCsvError({ code }: CsvError): string {
  if (code === 'CSV_QUOTE_NOT_CLOSED') return 'unterminated quoted cell';
  if (code === 'CSV_MAX_RECORD_SIZE')
    return `the row is longer than ${MAX_ROW_LENGTH} bytes, or has an unterminated quoted cell`;
  return 'unexpected quote; enclose the whole cell in quotes, and double each quote inside it';
}
