import type {
  BinaryFile,
  ClientOptions,
  ConditionalOptions,
  CsvFile,
  KeyedOptions,
  OperationMetadata,
  XlsxFile,
} from './types.ts';

const XLSX_MEDIA_TYPE = 'application/vnd.openxmlformats-officedocument.spreadsheetml.sheet';

/** An operation's path and query parameters, and its `body`. */
export type OperationInput = Record<string, unknown>;

/** The parts of a request that are identical in every attempt. */
export interface PreparedRequest {
  operation: OperationMetadata;
  url: URL;
  headers: Headers;
  idempotencyKey: string | undefined;
  /** Called once per attempt, because a stream can be read only once. */
  createBody(): string | Blob | AsyncIterable<Uint8Array> | undefined;
}

function encodePathSegment(name: string, value: unknown): string {
  const text = String(value ?? '');
  // URL normalization removes these segments, so the request would reach a different operation.
  if (['', '.', '..'].includes(text)) throw new TypeError(`${name} must not be missing, empty, "." or ".."`);
  return encodeURIComponent(text);
}

function buildUrl(baseUrl: string, { path }: OperationMetadata, parameters: OperationInput): URL {
  const expandedPath = path.replaceAll(/\{(\w+)\}/g, (_, name) => encodePathSegment(name, parameters[name]));
  const url = new URL(baseUrl.replace(/\/+$/, '') + expandedPath);
  for (const [name, value] of Object.entries(parameters)) {
    if (value !== undefined && !path.includes(`{${name}}`)) url.searchParams.set(name, String(value));
  }
  return url;
}

function serializeBody(
  { isUpload }: OperationMetadata,
  body: unknown,
): { type: string; createBody: PreparedRequest['createBody'] } | undefined {
  if (body === undefined) return undefined;
  const { csv, xlsx, encoding, file: bytes } = isUpload ? (body as Partial<CsvFile & XlsxFile & BinaryFile>) : {};
  if (bytes) {
    const content = bytes instanceof Uint8Array ? new Blob([bytes as Uint8Array<ArrayBuffer>]) : bytes;
    return { type: 'application/octet-stream', createBody: typeof content === 'function' ? content : () => content };
  }
  const file = xlsx ?? csv;
  if (file === undefined) {
    const json = JSON.stringify(body);
    return { type: 'application/json', createBody: () => json };
  }
  // fetch encodes a string as UTF-8, regardless of `encoding`.
  const charset = typeof csv === 'string' ? 'utf-8' : encoding;
  const csvType = charset ? `text/csv; charset=${charset}` : 'text/csv';
  return { type: xlsx ? XLSX_MEDIA_TYPE : csvType, createBody: typeof file === 'function' ? file : () => file };
}

export function prepareRequest(
  clientOptions: ClientOptions,
  operation: OperationMetadata,
  input: OperationInput,
  options: KeyedOptions & ConditionalOptions,
): PreparedRequest {
  const { body, ...parameters } = input;
  const content = serializeBody(operation, body);
  const idempotencyKey =
    options.idempotencyKey ?? (operation.idempotencyKey === 'required' ? crypto.randomUUID() : undefined);
  const headers = new Headers({ 'x-channel': clientOptions.origin ?? 'SYSTEM' });
  for (const [name, value] of Object.entries(options.headers ?? {})) headers.set(name, value);
  if (content) headers.set('content-type', content.type);
  if (options.ifMatch !== undefined) headers.set('if-match', options.ifMatch);
  if (options.ifNoneMatch !== undefined) headers.set('if-none-match', options.ifNoneMatch);
  if (idempotencyKey !== undefined) {
    if (/[^ -~]/.test(idempotencyKey)) throw new TypeError('The idempotency key must be printable ASCII');
    headers.set('x-idempotency-key', idempotencyKey);
  }
  return {
    operation,
    url: buildUrl(clientOptions.url, operation, parameters),
    headers,
    idempotencyKey,
    createBody: () => content?.createBody(),
  };
}
