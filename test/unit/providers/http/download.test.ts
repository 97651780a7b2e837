import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { downloadFile } from '../../../../providers/http/download.ts';
import { createEgress } from '../../../../providers/http/egress.ts';
import { startLoopbackServer } from '../../../../simulators/loopback-server.ts';
import { closeAfterTest } from '../../../simulators/provider-fixture.ts';

async function download(respond, { allowedRanges = ['127.0.0.1/32'], ...overrides } = {}) {
  const { url } = closeAfterTest(await startLoopbackServer((_request, response) => respond(response)));
  const request = { url: `${url}/?signature=secret`, contentType: 'application/pdf', maxBytes: 100, timeoutMs: 20_000 };
  return buffer(downloadFile(closeAfterTest(createEgress(allowedRanges)), { ...request, ...overrides })).then(
    String,
    ({ failure }) => failure,
  );
}

const GZIP_HEADERS = { 'content-encoding': 'gzip' };
const HTML_HEADERS = { 'content-type': 'text/html; charset=utf-8' };
const TOO_LARGE = { reason: 'The file exceeds the limit of 100 bytes', isPermanent: true };

test.each([
  ['a file at the limit', 200, {}, 'a'.repeat(100), 'a'.repeat(100)],
  ['a compressed file', 200, GZIP_HEADERS, gzipSync('pdf'), 'pdf'],
  ['a file over the limit', 200, {}, 'a'.repeat(101), TOO_LARGE],
  ['a file over the limit once decompressed', 200, GZIP_HEADERS, gzipSync('a'.repeat(101)), TOO_LARGE],
  ['an empty body', 200, {}, '', { reason: 'The response is empty' }],
  ['partial content', 206, {}, 'p', { reason: 'HTTP 206' }],
  ['Retry-After', 503, { 'retry-after': '7' }, '', { reason: 'HTTP 503', retryAfterMs: 7_000 }],
  [
    'a sign-in page',
    200,
    HTML_HEADERS,
    '<p>',
    { reason: 'The response is text/html, and the attachment is application/pdf' },
  ],
  ['a redirect loop', 302, { location: '/' }, '', { reason: 'The request failed (TypeError)' }],
])('handles %s', async (_label, status, headers, body, expected) => {
  expect(await download((response) => response.writeHead(status, headers).end(body))).toEqual(expected);
});

test('accepts HTML for an HTML attachment', async () => {
  expect(
    await download((response) => response.writeHead(200, HTML_HEADERS).end('<p>'), { contentType: 'text/html' }),
  ).toBe('<p>');
});

test.each([
  ['a,b\n1,2\n', 'a,b\n1,2\n'],
  [
    '\ufeff\n<!DOCTYPE html><title>Sign in</title>',
    { reason: 'The response is text/html, and the attachment is text/csv' },
  ],
])('checks the content %j of a text attachment that is served as HTML', async (body, expected) => {
  const respond = (response) => response.writeHead(200, HTML_HEADERS).end(body);
  expect(await download(respond, { contentType: 'text/csv' })).toEqual(expected);
});

test('times out while the body stalls', async () => {
  expect(await download((response) => response.write('p'), { timeoutMs: 50 })).toEqual({
    reason: 'Timed out after 50 ms',
  });
});

test('does not call a host that the egress check denies', async () => {
  let requestCount = 0;
  const result = await download((response) => response.end(String(++requestCount)), { allowedRanges: [] });
  expect([result, requestCount]).toEqual([
    { reason: expect.stringContaining('TIDINGS_EGRESS_ALLOW'), isPermanent: true },
    0,
  ]);
});
