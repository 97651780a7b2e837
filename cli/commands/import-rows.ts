import { buildEventKey, IDENTIFIER_ERROR, isEventIdentifier } from '../../domain/events/input-events.ts';
import { describeCorruptCell } from '../../domain/files/cells.ts';
import { ADDRESS_COLUMN_ALIASES } from '../../domain/files/column-names.ts';
import { normalizeAddress } from '../../domain/recipients/addresses.ts';
import { readTableFile } from '../../services/files/table-file.ts';
import type { SuppressionInput } from '../../store/recipients/suppressions.ts';

/** The columns of one kind of import file. */
export interface ImportFormat<Item> {
  /** Each cell of these columns is one item. A row needs at least one. */
  keyColumns: readonly string[];
  otherColumns: readonly string[];
  /** Throws if `cell` is invalid. */
  parseItem(cell: string, cells: Record<string, string>): Item;
}

export interface ImportSource {
  file: string;
  encoding: string | undefined;
  /** Collects the name of each column that the format does not read. */
  unusedColumns: Set<string>;
}

export const EVENT_FORMAT: ImportFormat<string> = {
  keyColumns: ['eventId'],
  otherColumns: ['source'],
  parseItem(eventId, { source = '' }) {
    if (!isEventIdentifier(eventId) || (source && !isEventIdentifier(source))) throw new Error(IDENTIFIER_ERROR);
    if (/\p{Cc}/u.test(eventId + source)) throw new Error('must not contain control characters');
    return buildEventKey(eventId, source);
  },
};

/** Every address column counts, since skipping one would leave an address unsuppressed. */
export function createSuppressionFormat(region: string): ImportFormat<SuppressionInput> {
  return {
    keyColumns: ['address', ...Object.keys(ADDRESS_COLUMN_ALIASES), ...Object.values(ADDRESS_COLUMN_ALIASES).flat(2)],
    otherColumns: ['reason'],
    parseItem(cell, { reason }) {
      const address = normalizeAddress(cell, region);
      if (!address)
        throw new Error(
          'is not a phone number, email address, LINE user id, push token, Web Push endpoint or chat destination',
        );
      return { address, source: 'import', reason: reason || 'Imported' };
    },
  };
}

/** Yields each item of the file, or an error in its place. */
export async function* readImportItems<Item>(
  { file, encoding, unusedColumns }: ImportSource,
  { keyColumns, otherColumns, parseItem }: ImportFormat<Item>,
): AsyncGenerator<Item | Error> {
  for await (const { line, cells } of readTableFile(file, { encoding, keyColumns, otherColumns })) {
    const createError = (column: string, message: string): Error => new Error(`  line ${line}, ${column}: ${message}`);
    const columns = Object.keys(cells);
    for (const name of columns) if (!keyColumns.includes(name) && !otherColumns.includes(name)) unusedColumns.add(name);
    const presentKeyColumns = columns.filter((name) => keyColumns.includes(name));
    if (!presentKeyColumns.some((name) => cells[name])) yield createError(presentKeyColumns.join(', '), 'is empty');
    for (const name of presentKeyColumns) {
      const cell = cells[name];
      if (!cell) continue;
      try {
        const corruption = describeCorruptCell(cell);
        yield corruption ? createError(name, corruption) : parseItem(cell, cells);
      } catch (error) {
        yield createError(name, (error as Error).message);
      }
    }
  }
}
