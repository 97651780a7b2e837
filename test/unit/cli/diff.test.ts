import { expect, test } from 'vitest';
import { formatDiffLines } from '../../../cli/commands/sync/diff.ts';

const toText = (letters: string) => `${[...letters].join('\n')}\n`;

test('shows each changed line with two lines of context', () => {
  expect(formatDiffLines(toText('abcdefghijklm'), toText('abcXefghijklmY')).join('|')).toBe(
    '...|  b|  c|- d|+ X|  e|  f|...|  l|  m|+ Y',
  );
});

test('shows every line of an added or removed file, and none of an equal one', () => {
  expect(formatDiffLines(undefined, toText('ab'))).toEqual(['+ a', '+ b']);
  expect(formatDiffLines(toText('ab'), undefined)).toEqual(['- a', '- b']);
  expect(formatDiffLines(toText('ab'), toText('ab'))).toEqual([]);
});
