import { expect, test } from 'vitest';
import { buildEmailParts } from '../../../domain/notification/email-options.ts';
import { notificationRequestSchema } from '../../../domain/notification/request.ts';
import { findEligibleProviders } from '../../../domain/providers/routing.ts';
import { parseOrThrow } from '../../../domain/validation.ts';
import { parseEmailCells } from '../../../services/batches/email-columns.ts';

const URL = 'https://files.example.com/a.pdf';
const FILE = { filename: 'a.pdf', url: URL };
const parseEmailParts = (fields) =>
  buildEmailParts(parseOrThrow(notificationRequestSchema, { templateCode: 'NOTE', ...fields }), 'main@example.com');

test.each([
  ['attachments.0.filename', { filename: 'a\r\n.pdf' }],
  ['attachments.0.filename', { filename: '../a.pdf' }],
  ['attachments.0.filename', { filename: 'a\u202efdp.exe' }],
  ['attachments.0.filename', { filename: ' ' }],
  ['attachments.0.contentType', { contentType: 'text/plain\r\nBcc: x' }],
  ['attachments.0.contentType', { contentType: 'multipart/mixed' }],
  ['attachments.0.url', { url: 'file:///a.pdf' }],
  ['attachments.0.url', { url: 'https://user:password@files.example.com/' }],
  ['attachments.0.contentBase64', { url: null, contentBase64: 'not base64!' }],
  ['attachments.0.contentBase64', { url: null, contentBase64: '' }],
  ['attachments.0: must have exactly one', { url: null }],
  ['attachments.0: must have exactly one', { contentBase64: 'YQ==' }],
  ['attachments.0.size: no such field', { size: 1 }],
])('rejects %s of %j', (expectedMessage, fields) => {
  expect(() => parseEmailParts({ attachments: [{ ...FILE, ...fields }] })).toThrow(expectedMessage);
});

test.each([
  ['attachments', { attachments: Array(11).fill(FILE) }],
  ['email.cc', { email: { cc: Array(21).fill('a@example.com') } }],
  ['email.bcc.1', { email: { bcc: ['a@example.com', 'b@example.com, c@example.com'] } }],
  ['email.replyTo', { email: { replyTo: 'a@example.com\nBcc: b@example.com' } }],
])('rejects an invalid %s', (path, fields) => {
  expect(() => parseEmailParts(fields)).toThrow(`${path}: `);
});

test('accepts base64 with line breaks, and treats empty lists as absent', () => {
  const attachments = [{ filename: 'a.txt', contentBase64: 'YWJj\r\nZA==\n' }];
  expect(parseEmailParts({ attachments }).attachments).toMatchObject([{ contentBase64: 'YWJjZA==' }]);
  expect(parseEmailParts({ attachments: [], email: { cc: [], bcc: 'Main@example.com' } })).toEqual({ email: {} });
});

test('a provider must serve the domain of every copy', () => {
  const providers = [{ domains: ['example.com'] }, undefined].map((routing) => ({
    account: { name: routing ? 'internal' : 'public', type: 'smtp', routing },
    channel: 'EMAIL',
    capabilities: { fields: ['bcc'] },
    validateContent: () => undefined,
  }));
  const to = { field: 'email', address: 'main@example.com' };
  const listProviders = (bcc) =>
    findEligibleProviders(providers, { to, content: { body: 'b' }, email: { bcc } }).eligibleProviders.map(
      ({ account }) => account.name,
    );
  expect([listProviders(['a@example.com']), listProviders(['a@example.org'])]).toEqual([
    ['internal', 'public'],
    ['public'],
  ]);
});

test('a cell lists addresses with or without display names', () => {
  expect(parseEmailCells({ cc: 'Lin, Mei <a@example.com>, b@example.com; c@example.com,' }, {}).email.cc).toEqual([
    'Lin, Mei <a@example.com>',
    'b@example.com',
    'c@example.com',
  ]);
});

test.each([
  [{ attachmentUrl: URL }, {}, 'attachmentFilename: is required'],
  [{ attachmentFilename: 'a.pdf' }, {}, 'attachmentUrl: or attachmentId is required'],
  [undefined, { attachmentFilename: 'a.pdf' }, 'attachmentUrl: or attachmentId is required'],
  [{ attachmentUrl: URL, attachments: [FILE] }, {}, 'more than one of'],
])('rejects the cells %j with the defaults %j', (cells, defaults, expectedMessage) => {
  expect(() => parseEmailCells(cells, defaults)).toThrow(expectedMessage);
});
