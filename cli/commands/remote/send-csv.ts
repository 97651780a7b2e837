import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { type DryRun, TidingsProblem } from '../../../client/index.ts';
import { MAX_REPORTED_ROW_ERRORS } from '../../../domain/errors.ts';
import type { Execution } from '../../../domain/notification/notification.ts';
import { isXlsxPath } from '../../../services/files/xlsx-reader.ts';
import { ignoreErrorCodes } from '../../dev/embedded/files.ts';
import {
  formatCount,
  formatErrorMessage,
  printJson,
  printLines,
  printUnusedColumns,
  sanitizeForTerminal,
} from '../../terminal.ts';
import { createApiClient, getRetryIdempotencyKey } from './api-client.ts';
import { formatEstimateLines } from './batch-estimate.ts';
import { createProgressBar } from './progress-bar.ts';
import { formatMessageLines, printBatchReport } from './reports.ts';
import { parseChannels, type SharedOptions } from './send.ts';

interface CsvOptions extends SharedOptions {
  csv: string;
  encoding?: string;
  execution?: Execution;
}

async function getFileSize(file: string): Promise<number> {
  const stats = await stat(file).catch(ignoreErrorCodes('ENOENT'));
  if (!stats) throw new Error(`--csv: ${file} does not exist`);
  if (!stats.isFile()) throw new Error(`--csv: ${file} must be a regular file, because it is read more than once`);
  return stats.size;
}

/** Excludes the options, so the same file with different options is rejected instead of being sent twice. */
async function computeFileIdempotencyKey(templateCode: string, file: string): Promise<string> {
  const hash = createHash('sha256').update(`${templateCode}\n`);
  for await (const chunk of createReadStream(file)) hash.update(chunk);
  return `csv-${hash.digest('hex')}`;
}

function toUserFacingError(error: unknown, { csv, key }: CsvOptions): unknown {
  if (getRetryIdempotencyKey(error))
    return new Error(`${formatErrorMessage(error)}\nRerun the same command to retry; no row is sent twice.`);
  if (!(error instanceof TidingsProblem)) return error;
  if (error.code === 'CC-NOT-1004' && !key) {
    return new Error('This file was already sent with different options. To resend it, specify a new --key.');
  }
  const rows = error.errors.map(({ row, detail }) => `${csv}:${row}: ${detail}`);
  const truncationSuffix = rows.length >= MAX_REPORTED_ROW_ERRORS ? ', or more' : '';
  return rows.length > 0
    ? new Error([...rows, `Nothing was sent: ${formatCount(rows.length, 'error')}${truncationSuffix}.`].join('\n'))
    : error;
}

function printWarnings(warnings: readonly string[] = []): void {
  for (const warning of warnings) console.error(sanitizeForTerminal(`Warning: ${warning}.`));
}

function printDryRun({ rows, smsSegments, previews, estimate }: DryRun): void {
  printLines(
    ...previews.flatMap(({ row, channel, sendAt, ...content }) =>
      formatMessageLines(`Row ${row}, ${channel}${sendAt ? `, at ${sendAt}` : ''}`, content),
    ),
    ...formatEstimateLines(estimate),
    `${formatCount(rows, 'row')}, ${formatCount(smsSegments, 'SMS segment')}. Nothing was sent.`,
  );
}

export async function sendCsv(templateCode: string, options: CsvOptions): Promise<void> {
  const { csv: file, encoding, language, mode, execution, sendAt, expiresAt } = options;
  const [size, client] = [await getFileSize(file), await createApiClient()];
  const bar = createProgressBar('Uploading');
  async function* readChunks(): AsyncGenerator<Uint8Array> {
    let bytesRead = 0;
    for await (const chunk of createReadStream(file)) {
      yield chunk;
      bytesRead += chunk.length;
      bar.show(bytesRead, size, bytesRead === size ? 'checking the last rows' : '');
    }
  }
  const awaitUpload = <Result>(upload: Promise<Result>): Promise<Result> =>
    upload.finally(bar.clear).catch((error) => Promise.reject(toUserFacingError(error, options)));
  const preferredChannels = parseChannels(options)?.join(',');
  const body = isXlsxPath(file) ? { xlsx: readChunks } : { csv: readChunks, encoding };
  const input = { templateCode, preferredChannels, language, mode, execution, sendAt, expiresAt, body };

  if (options.dryRun) {
    const dryRun = await awaitUpload(client.dryRunBatch(input));
    printUnusedColumns(dryRun.unusedColumns);
    printWarnings(dryRun.warnings);
    return (options.json ? printJson : printDryRun)(dryRun);
  }
  const idempotencyKey = options.key ?? (await computeFileIdempotencyKey(templateCode, file));
  const { replayed, ...batch } = await awaitUpload(client.sendBatch(input, { idempotencyKey }));
  printUnusedColumns(batch.unusedColumns);
  printWarnings(batch.warnings);
  if (replayed)
    console.error(
      `This file was accepted at ${batch.createdAt}, and is not sent again. To resend it, specify a new --key.`,
    );
  await printBatchReport(client, batch, options);
}
