import { formatColumns, printJson, printLines } from '../../terminal.ts';

/** Prints one row for each item under `headings`, or the items as JSON. */
export function printTable<Item>(
  { items, nextCursor }: { items: readonly Item[]; nextCursor?: string | null },
  { json }: { json?: boolean },
  headings: readonly string[],
  toRow: (item: Item) => (string | number | null | undefined)[],
): void {
  const rows = items.map((item) => toRow(item).map((cell) => String(cell ?? '').replaceAll(/\s+/g, ' ')));
  if (json) printJson(items);
  else printLines(...formatColumns([headings, ...rows]));
  if (nextCursor) console.error('More items exist. Raise --limit or add a filter.');
}
