import { fetch, type Response } from 'undici';
import type { FetchFailure } from '../../domain/notification/lifecycle/attachment-fetch.ts';
import type { Egress } from '../provider.ts';
import { EgressDeniedError } from './egress.ts';
import { parseRetryAfter } from './http-call.ts';

export class DownloadError extends Error {
  readonly failure: FetchFailure;

  constructor(failure: FetchFailure) {
    super(failure.reason);
    this.name = 'DownloadError';
    this.failure = failure;
  }
}

export interface DownloadRequest {
  url: string;
  /** The expected media type. */
  contentType: string;
  /** Applies after decompression. */
  maxBytes: number;
  /** Applies to the whole download. */
  timeoutMs: number;
}

/** Reports only the error's code, because its message can contain the URL. */
function toDownloadError(error: unknown, timeoutMs: number): DownloadError {
  if (error instanceof DownloadError) return error;
  const { name, cause } = error as Error;
  if (cause instanceof EgressDeniedError) return new DownloadError({ reason: cause.message, isPermanent: true });
  if (name === 'TimeoutError') return new DownloadError({ reason: `Timed out after ${timeoutMs} ms` });
  return new DownloadError({ reason: `The request failed (${(cause as NodeJS.ErrnoException)?.code ?? name})` });
}

function assertSizeWithinLimit(size: number, maxBytes: number): void {
  if (size <= maxBytes) return;
  throw new DownloadError({ reason: `The file exceeds the limit of ${maxBytes} bytes`, isPermanent: true });
}

const HTML_DOCUMENT_PATTERN = /^\s*<(?:!doctype html|html|head|body)\b/i;

/** Detects a sign-in or maintenance page. Servers often label a text file as HTML, so for those the content decides. */
function assertNotHtmlPage({ headers }: Response, { contentType }: DownloadRequest, firstBytes: Uint8Array): void {
  if (!/^text\/html\b/i.test(headers.get('content-type') ?? '') || /html/i.test(contentType)) return;
  if (/^text\//i.test(contentType) && !HTML_DOCUMENT_PATTERN.test(new TextDecoder().decode(firstBytes))) return;
  throw new DownloadError({ reason: `The response is text/html, and the attachment is ${contentType}` });
}

function assertFileResponse({ status, headers }: Response, { maxBytes }: DownloadRequest): void {
  // Includes 404: a file is often announced before it has been written.
  if (status !== 200)
    throw new DownloadError({ reason: `HTTP ${status}`, retryAfterMs: parseRetryAfter(headers.get('retry-after')) });
  assertSizeWithinLimit(Number(headers.get('content-length')), maxBytes);
}

/** Yields a file's bytes, or throws a `DownloadError`. The target of each redirect passes the egress check too. */
export async function* downloadFile({ dispatcher }: Egress, request: DownloadRequest): AsyncGenerator<Uint8Array> {
  const { url, maxBytes, timeoutMs } = request;
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(new DOMException('Timed out', 'TimeoutError')), timeoutMs);
  try {
    const response = await fetch(url, { dispatcher, signal: controller.signal });
    assertFileResponse(response, request);
    let size = 0;
    for await (const bytes of response.body ?? []) {
      if (size === 0) assertNotHtmlPage(response, request, bytes);
      size += bytes.length;
      assertSizeWithinLimit(size, maxBytes);
      yield bytes;
    }
    if (size === 0) throw new DownloadError({ reason: 'The response is empty' });
  } catch (error) {
    throw toDownloadError(error, timeoutMs);
  } finally {
    clearTimeout(timer);
    // Closes the connection if the body is unread.
    controller.abort();
  }
}
