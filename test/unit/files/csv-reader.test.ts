import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import { readCsv } from '../../../services/files/csv-reader.ts';
import { getFuzzOptions } from '../../support/fuzz.ts';

const headerHas = ['eventId', 'reason'];

async function* splitIntoChunks(content, chunkSize) {
  const bytes = Buffer.from(content);
  for (let start = 0; start < bytes.length; start += chunkSize) yield bytes.subarray(start, start + chunkSize);
}

async function readRows(content, encoding = undefined, chunkSize = 4096) {
  const rows = [];
  for await (const row of readCsv(splitIntoChunks(content, chunkSize), { keyColumns: headerHas, encoding }))
    rows.push(row);
  return rows;
}

const CANONICAL_CSV = 'eventId,reason\ne-1,"林, 美"\ne-2,\n';
const EXPECTED_CELLS = [
  { eventId: 'e-1', reason: '林, 美' },
  { eventId: 'e-2', reason: '' },
];
const BIG5_CSV = Buffer.from('eventId,reason\ne-1,"\xaa\x4c, \xac\xfc"\ne-2,\n', 'latin1');

it.each([
  ['a canonical file', CANONICAL_CSV],
  ['a byte-order mark and CRLF', `\ufeff${CANONICAL_CSV.replaceAll('\n', '\r\n')}`],
  ['CR line endings and no trailing newline', CANONICAL_CSV.trim().replaceAll('\n', '\r')],
  ['semicolons', 'eventId;reason\ne-1;林, 美\ne-2;\n'],
  ['tabs', 'eventId\treason\ne-1\t林, 美\ne-2\t\n'],
  ['a sep= line', 'sep=|\neventId|reason\ne-1|林, 美\ne-2|\n'],
  ['a title with a stray quote', `Export; "January, 2027\n\n${CANONICAL_CSV}`],
  ['header names with different case and separators', CANONICAL_CSV.replace('eventId,reason', '"Event ID", REA_SON ')],
  ['padding, empty rows and a short row', 'eventId,reason,,\n\n e-1 , "林, 美" ,,\n,,,\n  \ne-2\n'],
  ['Markdown code fences', `\`\`\`csv\n${CANONICAL_CSV}\`\`\`\n\n`],
  ['an empty first column', ',eventId,reason\n,e-1,"林, 美"\n,e-2,\n'],
  ['Big5 with an explicit encoding', BIG5_CSV, 'big5'],
  ['Big5 under its Windows name', BIG5_CSV, 'cp950'],
  ['UTF-16 with a byte-order mark', Buffer.from(`\ufeff${CANONICAL_CSV}`, 'utf16le')],
  ['big-endian UTF-16 with a byte-order mark', Buffer.from(`\ufeff${CANONICAL_CSV}`, 'utf16le').swap16()],
  ['UTF-16 with an explicit encoding', Buffer.from(`\ufeff${CANONICAL_CSV}`, 'utf16le'), 'utf-16'],
  [
    'big-endian UTF-16 with an explicit encoding',
    Buffer.from(`\ufeff${CANONICAL_CSV}`, 'utf16le').swap16(),
    'utf-16be',
  ],
])('parses %s to the same rows for any chunk size', async (_, content, encoding = undefined) => {
  for (const chunkSize of [1, 4096]) {
    expect((await readRows(content, encoding, chunkSize)).map(({ cells }) => cells)).toEqual(EXPECTED_CELLS);
  }
});

it('preserves the column of an empty cell between tabs', async () => {
  expect(await readRows('eventId\tNote\treason\n\t\tr\n')).toEqual([
    { line: 2, cells: { eventId: '', Note: '', reason: 'r' } },
  ]);
});

it('reports the physical line number on which each row starts', async () => {
  const rows = await readRows('Title\r\neventId,reason\r\na,"one\r\ntwo"\r\n\r\nb,c\r\n');
  expect(rows.map(({ line }) => line)).toEqual([3, 6]);
});

it.each([
  ['an empty file', '\n', /^The file is empty$/],
  ['no header', 'secret,secret\n', /^No header: .* eventId or reason /],
  ['a duplicate column', 'eventId,Event_Id\n', /^Line 1: columns 1 and 2 have the same name$/],
  ['a cell with no column', 'eventId,reason,\na,b\na,secret,secret\n', /^Line 3: more cells/],
  ['an unclosed quote', 'eventId\na\n"secret\nb\n', /^Line 3: unterminated quoted cell$/],
  ['text after a code fence', '~~~\neventId\na\n~~~\nsecret\n', /^Line 5: text follows the code fence on line 4/],
  ['a stray quote', 'eventId\nsecret"secret\n', /^Line 2: unexpected quote/],
  ['an oversized cell', `eventId\n${'secret'.repeat(20_000)}\n`, /^Line 2: the row is longer/],
  ['an oversized row of empty cells', `eventId\n${','.repeat(100_000)}\n`, /^Line 2: the row is longer/],
  ['Big5 without an explicit encoding', BIG5_CSV, /^Line 2 is not utf-8 text: specify the file's encoding/],
  [
    'UTF-16 without a byte-order mark',
    Buffer.from('eventId\na', 'utf16le'),
    /^Line 1 contains a NUL.*specify the file's encoding/,
  ],
  ...['big5', 'cp950'].map((encoding): [string, Buffer, RegExp, string] => [
    `a user-defined character in ${encoding}`,
    Buffer.from('eventId\n\xa4\xfd\xfa\x40\n', 'latin1'),
    /^Line 2 .* user-defined character/,
    encoding,
  ]),
  ['a truncated final character', Buffer.from('eventId\n林').subarray(0, -1), /^Line 2 is not utf-8/],
  [
    'an invalid byte late in the file',
    Buffer.from(`eventId\n${'secret\n'.repeat(30_000)}\xff`, 'latin1'),
    /^Line 30002 is not/,
  ],
  ['an unknown encoding', CANONICAL_CSV, /^The encoding is unknown/, 'klingon'],
])(
  'rejects %s with a message that states the cause and omits cell values',
  async (_, content, expectedMessage, encoding = undefined) => {
    const error = await readRows(content, encoding).catch((thrown) => thrown);
    expect(error).toMatchObject({ code: 'CC-PLT-4000', message: expect.stringMatching(expectedMessage) });
    expect(error.message).not.toContain('secret');
  },
);

it('throws on an aborted upload instead of returning a truncated file', async () => {
  async function* generateAbortedUpload() {
    yield Buffer.from(`eventId\n${'a-long-event-id\n'.repeat(10_000)}`);
    throw new Error('aborted');
  }
  const consumeRows = async () => {
    for await (const _ of readCsv(generateAbortedUpload(), { keyColumns: headerHas }));
  };
  await expect(consumeRows()).rejects.toThrow('aborted');
});

it('reads an infinite stream lazily and closes it when iteration stops', async () => {
  let chunkCount = 0;
  let resolveClosed;
  const closed = new Promise((resolve) => {
    resolveClosed = resolve;
  });
  async function* generateInfiniteUpload() {
    try {
      yield Buffer.from('eventId\n');
      for (; ; chunkCount += 1) yield Buffer.from('a-long-event-id\n'.repeat(1000));
    } finally {
      resolveClosed();
    }
  }
  for await (const { line } of readCsv(generateInfiniteUpload(), { keyColumns: headerHas })) if (line === 20_000) break;
  await closed;
  expect(chunkCount).toBeLessThan(50);
});

it('round-trips arbitrary quoted cells', async () => {
  const cellArbitrary = fc
    .string({ unit: fc.constantFrom('a', '卡', '😀', ',', ';', '\t', '"', '\n', ' ') })
    .map((text) => `<${text}>`);
  await fc.assert(
    fc.property(
      fc.array(fc.tuple(cellArbitrary, cellArbitrary)),
      fc.constantFrom(',', ';', '\t'),
      async (rows, delimiter) => {
        const lines = [headerHas, ...rows].map((row) =>
          row.map((text) => `"${text.replaceAll('"', '""')}"`).join(delimiter),
        );
        const parsedRows = await readRows(lines.join('\r\n'), undefined, 7);
        expect(parsedRows.map(({ cells }) => [cells.eventId, cells.reason])).toEqual(rows);
      },
    ),
    getFuzzOptions(5),
  );
});

it('reads the same cells wherever the parser input is sliced, including inside a character', async () => {
  const row = 'e-1,\u3000"林, 😀" \r\n';
  const rowCount = 400;
  for (let paddingLength = 0; paddingLength < Buffer.byteLength(row); paddingLength += 1) {
    const rows = await readRows(`eventId,reason${' '.repeat(paddingLength)}\n${row.repeat(rowCount)}`);
    expect(rows.map(({ cells }) => cells.reason)).toEqual(Array(rowCount).fill('林, 😀'));
    expect(rows.at(-1).line).toBe(rowCount + 1);
  }
});
