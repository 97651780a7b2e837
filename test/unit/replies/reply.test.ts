import { expect, test } from 'vitest';
import { canAnswerQuestion, normalizeReplyText, parseConsentKeyword } from '../../../domain/replies/reply.ts';

test.each([
  ['STOP', 'withdrawn'],
  [' Stop all. ', 'withdrawn'],
  ['opt-out', 'withdrawn'],
  ['ＳＴＯＰ', 'withdrawn'],
  ['退訂', 'withdrawn'],
  ['「退订」！', 'withdrawn'],
  ['start', 'restored'],
  ['恢復訂閱', 'restored'],
  ['Please stop by', undefined],
  ['不要退訂', undefined],
  ['YES', undefined],
  ['', undefined],
])('parses the reply %j as the consent change %s', (text, expectedConsent) => {
  expect(parseConsentKeyword(text)).toBe(expectedConsent);
});

test('normalizes full-width letters and surrounding spaces, and keeps the case', () => {
  expect(['\u3000Ｎ\n', ' n'].map(normalizeReplyText)).toEqual(['N', 'n']);
});

test('an opt-out and a message without text answer no question', () => {
  const replies = [
    { text: 'N' },
    { text: 'YES', consent: 'restored' },
    { text: 'STOP', consent: 'withdrawn' },
    { text: ' ' },
  ] as const;
  expect(replies.map((reply) => canAnswerQuestion({ id: '1', from: '', ...reply }))).toEqual([
    true,
    true,
    false,
    false,
  ]);
});
