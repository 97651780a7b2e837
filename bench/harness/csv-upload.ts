import { randomUUID } from 'node:crypto';
import { Readable } from 'node:stream';
import { request } from 'undici';
import type { ApiClient, Json } from '../../test/harness/api-client.ts';
import { buildCsvHeaders } from '../../test/harness/batches.ts';
import { buildArray } from './timing.ts';

const ROWS_PER_CHUNK = 1_000;
export const UPLOAD_TIMEOUT_MS = 3_600_000;

/** A CSV file for `PAYMENT_RECEIVED`. */
export interface PaymentsFile {
  keyColumn: 'phone' | 'partyId';
  rowCount: number;
  /** Returns the `keyColumn` cell of the row with this zero-based index. */
  buildKey(index: number): string;
}

function* generateCsv({ keyColumn, rowCount, buildKey }: PaymentsFile): Generator<string> {
  const buildRow = (index: number): string => `${buildKey(index)},${100 * (index + 1)},TWD\n`;
  yield `${keyColumn},amount,currency\n`;
  for (let offset = 0; offset < rowCount; offset += ROWS_PER_CHUNK) {
    yield buildArray(Math.min(ROWS_PER_CHUNK, rowCount - offset), (index) => buildRow(offset + index)).join('');
  }
}

/** Streams `file` to `path`, which includes the query, and returns the response body. */
export async function uploadCsv(
  { url, apiKey }: ApiClient,
  path: string,
  file: PaymentsFile,
  idempotencyKey: string = randomUUID(),
): Promise<Json> {
  const response = await request(`${url}/api/v1${path}`, {
    method: 'POST',
    headers: buildCsvHeaders({ authorization: `Bearer ${apiKey}`, 'x-idempotency-key': idempotencyKey }),
    body: Readable.from(generateCsv(file)),
    headersTimeout: UPLOAD_TIMEOUT_MS,
  });
  const body: Json = await response.body.json();
  if (body.rows !== file.rowCount) {
    throw new Error(`Expected rows=${file.rowCount} from ${path}, got ${JSON.stringify(body)}`);
  }
  return body;
}
