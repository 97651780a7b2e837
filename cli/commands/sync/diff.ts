import { diff } from 'node:util';

const CONTEXT_LINE_COUNT = 2;
const PREFIX_BY_OPERATION: Record<number, string> = { 1: '-', [-1]: '+', 0: ' ' };

function splitLines(text: string | undefined): string[] {
  return text ? text.replace(/\n$/, '').split('\n') : [];
}

/** Returns the changed lines, prefixed with `-` or `+`, and the lines around them. `...` replaces the other lines. */
export function formatDiffLines(before: string | undefined, after: string | undefined): string[] {
  const entries = diff(splitLines(before), splitLines(after));
  if (entries.every(([operation]) => operation === 0)) return [];
  const isShown = (index: number): boolean =>
    entries
      .slice(Math.max(0, index - CONTEXT_LINE_COUNT), index + CONTEXT_LINE_COUNT + 1)
      .some(([operation]) => operation !== 0);
  return entries.flatMap(([operation, line], index) => {
    if (isShown(index)) return `${PREFIX_BY_OPERATION[operation]} ${line}`.trimEnd();
    return index === 0 || isShown(index - 1) ? '...' : [];
  });
}
