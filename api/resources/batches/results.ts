import { pipeline } from 'node:stream/promises';
import { stringify } from 'csv-stringify/sync';
import type { Response } from 'express';
import { formatNotificationNo } from '../../../domain/notification/ids.ts';
import type { Caller } from '../../../domain/tenants/tenant.ts';
import { escapeSpreadsheetCell } from '../../../lib/spreadsheet-escape.ts';
import { type BatchRow, iterateBatchRows } from '../../../store/batches/batch-rows.ts';
import type { BatchRef } from '../../../store/batches/batches.ts';
import type { Store } from '../../../store/store.ts';
import { maskUnlessAuthorized } from '../../addresses.ts';

const CSV_HEADER = [
  'row',
  'notificationId',
  'notificationNo',
  'partyId',
  'phone',
  'email',
  'status',
  'failCode',
  'failReason',
  'endedAt',
];

function toCsvRecord(caller: Caller, row: BatchRow): string[] {
  const { partyId = '', to } = row.storedRequest?.request ?? {};
  const addresses = [to?.phone ?? '', to?.email ?? ''].map((address) =>
    escapeSpreadsheetCell(maskUnlessAuthorized(caller, address)),
  );
  const resultCells = [
    row.status,
    row.failCode ?? '',
    escapeSpreadsheetCell(row.failReason ?? ''),
    row.endedAt?.toISOString() ?? '',
  ];
  return [
    String(row.batchRow),
    row.id,
    formatNotificationNo(row.yearMonth, row.number),
    escapeSpreadsheetCell(partyId),
    ...addresses,
    ...resultCells,
  ];
}

export async function writeResultsCsv(store: Store, caller: Caller, ref: BatchRef, response: Response): Promise<void> {
  async function* generateCsvChunks(): AsyncGenerator<string> {
    // Without a byte order mark, Excel decodes the file with the system code page instead of UTF-8.
    yield stringify([CSV_HEADER], { bom: true, record_delimiter: 'windows' });
    for await (const rows of iterateBatchRows(store, ref)) {
      yield stringify(
        rows.map((row) => toCsvRecord(caller, row)),
        { record_delimiter: 'windows', quoted_match: /[\r\n;\t]/ },
      );
    }
  }
  response.attachment(`batch-${ref.batchId}.csv`).type('text/csv; charset=utf-8');
  await pipeline(generateCsvChunks, response);
}
