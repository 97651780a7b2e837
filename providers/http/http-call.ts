import type { Dispatcher } from 'undici';
import { type Egress, GATEWAY_TIMEOUT_MS } from '../provider.ts';
import { EgressDeniedError } from './egress.ts';

export const MAX_RESPONSE_BYTES = 256 * 1024;
const MAX_RETRY_AFTER_MS = 24 * 60 * 60 * 1000;

const MIN_UPLOAD_BYTES_PER_SECOND = 512 * 1024;

/** Extends `timeoutMs` by the time that a body with attachments needs on a slow link. */
function addUploadTime(timeoutMs: number, bodyLength: number): number {
  return timeoutMs + Math.floor(bodyLength / MIN_UPLOAD_BYTES_PER_SECOND) * 1000;
}

export interface HttpRequest {
  url: string;
  /** Defaults to POST. */
  method?: 'GET' | 'POST';
  headers?: Record<string, string>;
  body?: string | Buffer;
  /** Applies to connecting, and then again from the request to the last byte. Defaults to `GATEWAY_TIMEOUT_MS`. */
  timeoutMs?: number | undefined;
}

export interface HttpResponse {
  status: number;
  headers: Record<string, string | string[] | undefined>;
  /** Empty if the body exceeded `MAX_RESPONSE_BYTES` or was truncated; `status` is still valid. */
  text: string;
  retryAfterMs?: number;
}

/** No response was received: `unknown` if the request was sent, `account-fault` if the host is not allowed. */
export interface HttpFailure {
  outcome: 'retryable' | 'unknown' | 'account-fault';
  reason: string;
}

/** Parses a Retry-After header, in seconds or as a date, into milliseconds. */
export function parseRetryAfter(header: unknown, now: number = Date.now()): number | undefined {
  if (typeof header !== 'string') return undefined;
  const waitMs = /^-?[\d.]+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - now;
  return Number.isNaN(waitMs) ? undefined : Math.min(Math.max(Math.ceil(waitMs), 0), MAX_RETRY_AFTER_MS);
}

/** Reports only the error's code, because its message can contain a URL or a header. */
export function toHttpFailure(error: unknown, wasRequestSent: boolean): HttpFailure {
  if (error instanceof EgressDeniedError) return { outcome: 'account-fault', reason: error.message };
  const { code, name } = error as NodeJS.ErrnoException;
  return wasRequestSent
    ? { outcome: 'unknown', reason: `The request was sent, but no response was received (${code ?? name})` }
    : { outcome: 'retryable', reason: `Could not connect (${code ?? name})` };
}

export function createTimeoutError(): Error {
  return Object.assign(new Error('Timed out'), { code: 'ETIMEDOUT' });
}

/**
 * Makes one HTTP call, bounded in time and size. It never throws and follows no redirect.
 * It uses undici's `dispatch`, the only API that reports when the request is written to the socket.
 */
export function callHttp(egress: Egress, request: HttpRequest): Promise<HttpResponse | HttpFailure> {
  return new Promise((resolve) => {
    let activeRequest: Dispatcher.DispatchController | undefined;
    let response: HttpResponse | undefined;
    let timedOut = false;
    let receivedBytes = 0;
    const chunks: Buffer[] = [];

    const timeoutMs = addUploadTime(request.timeoutMs ?? GATEWAY_TIMEOUT_MS, request.body?.length ?? 0);
    const timer = setTimeout(() => {
      timedOut = true;
      const error = createTimeoutError();
      fail(error);
      activeRequest?.abort(error);
    }, timeoutMs);

    function finish(result: HttpResponse | HttpFailure): void {
      clearTimeout(timer);
      resolve(result);
    }

    function fail(error: unknown): void {
      finish(response ?? toHttpFailure(error, activeRequest !== undefined));
    }

    const handler: Dispatcher.DispatchHandler = {
      onRequestStart(controller) {
        // The timeout already reported the request as not sent, so a late connection must not send it.
        if (timedOut) return controller.abort(createTimeoutError());
        activeRequest = controller;
        // A slow connection must not shorten the wait for the response, because that timeout can cause a duplicate.
        timer.refresh();
      },
      onResponseStart(_controller, status, headers) {
        if (status < 200) return;
        response = { status, headers, text: '', retryAfterMs: parseRetryAfter(headers['retry-after']) };
      },
      onResponseData(controller, chunk) {
        receivedBytes += chunk.length;
        if (receivedBytes > MAX_RESPONSE_BYTES)
          controller.abort(new RangeError(`The response body exceeds ${MAX_RESPONSE_BYTES} bytes`));
        else chunks.push(chunk);
      },
      onResponseEnd() {
        if (response) finish({ ...response, text: Buffer.concat(chunks).toString() });
      },
      onResponseError: (_controller, error) => fail(error),
    };

    try {
      const { origin, pathname, search } = new URL(request.url);
      const { method = 'POST', headers, body } = request;
      egress.dispatcher.dispatch({ origin, path: pathname + search, method, headers, body }, handler);
    } catch (error) {
      fail(error);
    }
  });
}
