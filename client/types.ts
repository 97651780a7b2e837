export interface RetryOptions {
  /** Maximum number of retries. Defaults to 6, which takes about 12 seconds. */
  retries?: number;
  /** Timeout per attempt. Defaults to 30,000. It does not apply to uploads or to reading a streamed response. */
  timeoutMs?: number;
}

export interface ClientOptions extends RetryOptions {
  /** The server's base URL, such as `https://tidings.example.com`. */
  url: string;
  /** An API key, an inbox token, or a function that returns a current OIDC token, called before each attempt. */
  apiKey: string | (() => string | Promise<string>);
  /** The `X-Channel` header, which identifies the origin of requests. Defaults to `SYSTEM`. */
  origin?: 'WEB' | 'MOBILE' | 'PARTNER' | 'BATCH' | 'SYSTEM';
}

export interface CallOptions extends RetryOptions {
  signal?: AbortSignal;
  /** Additional request headers, such as `traceparent`. */
  headers?: Record<string, string>;
}

export interface KeyedOptions extends CallOptions {
  /** The default key deduplicates only this call's retries. Pass your own to deduplicate across process restarts. */
  idempotencyKey?: string;
}

/** If the condition does not hold, the call changes nothing and throws a `TidingsProblem` with status 412. */
export interface ConditionalOptions extends CallOptions {
  /** Writes only if the resource still has this `etag`. */
  ifMatch?: string;
  /** Writes only if the resource is not saved yet. */
  ifNoneMatch?: '*';
}

export type Versioned<Result> = Result & {
  /** The `ETag` header. It is not enumerable, so the result can be spread or serialized into a request body. */
  readonly etag: string;
};

export type Keyed<Result> = Result & {
  /** True if the idempotency key was already accepted, in an earlier call or an attempt whose response was lost. */
  replayed: boolean;
};

export interface CsvFile {
  /** A function is called once per attempt, and its result is streamed. */
  csv: string | Blob | (() => AsyncIterable<Uint8Array>);
  /** The encoding of binary input, such as `big5`. Defaults to UTF-8, or UTF-16 with a byte-order mark. */
  encoding?: string;
}

export interface XlsxFile {
  /** An Excel workbook. A function is called once per attempt. */
  xlsx: Blob | (() => AsyncIterable<Uint8Array>);
}

export interface BinaryFile {
  /** The bytes to upload. A function is called once per attempt, and its result is streamed. */
  file: Uint8Array | Blob | (() => AsyncIterable<Uint8Array>);
}

/** Metadata for one operation, generated from the OpenAPI document. */
export interface OperationMetadata {
  method: string;
  path: string;
  /** The operation is safe to retry when its outcome is unknown (`x-repeatable`). */
  isRepeatable: boolean;
  idempotencyKey?: 'required' | 'optional';
  acceptsPrecondition?: true;
  returnsEtag?: true;
  /** The request body may be a `CsvFile`, an `XlsxFile` or a `BinaryFile`. */
  isUpload: boolean;
  responseType: 'json' | 'stream' | 'none';
}
