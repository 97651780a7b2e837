import { createHash } from 'node:crypto';
import { MIMEType } from 'node:util';
import type { Request } from 'express';
import { InvalidRequestError, PayloadTooLargeError, TemplateNotFoundError } from '../../../domain/errors.ts';
import { toCanonicalJson } from '../../../domain/json.ts';
import { countJsonValues } from '../../../domain/json-size.ts';
import type { Execution } from '../../../domain/notification/notification.ts';
import { type BatchUpload, toBatchEntries } from '../../../services/batches/accept-batch.ts';
import { buildBatchColumns } from '../../../services/batches/batch-columns.ts';
import {
  type BatchDefaults,
  type ParsedRow,
  parseJsonRows,
  parseTableRows,
} from '../../../services/batches/parse-rows.ts';
import { readCsv } from '../../../services/files/csv-reader.ts';
import { decodeText } from '../../../services/files/decode-text.ts';
import { parseJsonFile } from '../../../services/files/json-file.ts';
import { MAX_XLSX_BYTES, readXlsx, XLSX_MEDIA_TYPE } from '../../../services/files/xlsx-reader.ts';
import { readTemplate } from '../../../store/templates/templates.ts';
import { getTenantConfig } from '../../../store/tenants/tenant-config.ts';
import { requireOrigin } from '../../headers.ts';
import { BYTES_PER_JSON_VALUE } from '../../middleware/body-budget.ts';
import { assertUncompressed, streamBody } from '../../middleware/stream-body.ts';
import type { RequestContext } from '../../route.ts';

const MEGABYTE = 1024 * 1024;
/** CSV is streamed. The other formats are buffered in memory, so their limits are lower. */
const MAX_UPLOAD_BYTES = { json: 16 * MEGABYTE, csv: 2048 * MEGABYTE, xlsx: MAX_XLSX_BYTES };
const MAX_UPLOAD_JSON_VALUES = 2_000_000;

function parseUploadFormat(request: Request): { format: keyof typeof MAX_UPLOAD_BYTES; charset: string | undefined } {
  const format = request.is(XLSX_MEDIA_TYPE) ? 'xlsx' : request.is(['csv', 'json']);
  if (format !== 'csv' && format !== 'json' && format !== 'xlsx')
    throw new InvalidRequestError([
      { path: 'Content-Type', code: 'invalid', message: `must be text/csv, application/json or ${XLSX_MEDIA_TYPE}` },
    ]);
  assertUncompressed(request);
  return { format, charset: new MIMEType(request.get('content-type') ?? '').params.get('charset') ?? undefined };
}

/** Wraps the request body as a batch upload. The body is read lazily, by `entries` or `computeFingerprint()`. */
export async function createUpload(
  { store, tenant, request, bodyReservation }: RequestContext<unknown, unknown, unknown>,
  batchId: string,
  query: BatchDefaults & { execution?: Execution },
): Promise<BatchUpload> {
  const { execution, ...defaults } = query;
  const origin = requireOrigin(request);
  const { format, charset } = parseUploadFormat(request);
  const tooLargeError = new PayloadTooLargeError(
    `The body is over the limit of ${MAX_UPLOAD_BYTES[format] / MEGABYTE} MB for ${format.toUpperCase()}`,
  );
  if (Number(request.get('content-length')) > MAX_UPLOAD_BYTES[format]) throw tooLargeError;
  const hash = createHash('sha256').update(toCanonicalJson({ ...query, charset: charset?.toLowerCase() ?? 'utf-8' }));
  const unusedColumns = new Set<string>();
  let remainingBytes = MAX_UPLOAD_BYTES[format];

  async function* readChunks(): AsyncGenerator<Buffer> {
    for await (const chunk of streamBody(request, remainingBytes, tooLargeError)) {
      remainingBytes -= chunk.length;
      hash.update(chunk);
      yield chunk;
    }
  }

  async function* readRows(): AsyncGenerator<ParsedRow> {
    const template = await readTemplate(store, tenant, defaults.templateCode);
    if (!template?.rows.length) throw new TemplateNotFoundError(`No template has the code ${defaults.templateCode}`);
    const columns = buildBatchColumns(template.rows, template.policy.digest !== undefined);
    const { timeZone } = (await getTenantConfig(store, tenant)).profile;
    const context = { columns, defaults, timeZone, unusedColumns };
    if (format === 'csv')
      return yield* parseTableRows(readCsv(readChunks(), { ...columns, encoding: charset }), context);
    if (format === 'xlsx')
      return yield* parseTableRows(
        readXlsx(readChunks(), { ...columns, tenant, reserveMemory: bodyReservation.grow }),
        context,
      );
    const chunks: Buffer[] = [];
    for await (const chunk of readChunks()) {
      // Charged twice: for the bytes, and for the strings parsed from them.
      bodyReservation.grow(2 * chunk.length);
      chunks.push(chunk);
    }
    const text = decodeText(Buffer.concat(chunks.splice(0)));
    bodyReservation.grow(countJsonValues(text, MAX_UPLOAD_JSON_VALUES) * BYTES_PER_JSON_VALUE);
    yield* parseJsonRows(parseJsonFile(text), context);
  }

  return {
    templateCode: defaults.templateCode,
    entries: toBatchEntries(batchId, { origin, execution }, readRows()),
    unusedColumns,
    async computeFingerprint() {
      for await (const _chunk of readChunks());
      return hash.copy().digest('hex');
    },
  };
}
