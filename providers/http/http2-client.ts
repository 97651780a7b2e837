import { once } from 'node:events';
import { type ClientHttp2Session, type ClientHttp2Stream, connect, constants } from 'node:http2';
import { isIP, connect as openTcpSocket } from 'node:net';
import { connect as openTlsSocket } from 'node:tls';
import { GATEWAY_TIMEOUT_MS, type GatewayContext } from '../provider.ts';
import {
  createTimeoutError,
  type HttpFailure,
  type HttpResponse,
  MAX_RESPONSE_BYTES,
  parseRetryAfter,
  toHttpFailure,
} from './http-call.ts';

const CONNECT_TIMEOUT_MS = 5_000;
/** A NAT gateway drops an idle connection without notice, and the next request's outcome would be unknown. */
const IDLE_TIMEOUT_MS = 4 * 60 * 1000;

/** One multiplexed connection to a gateway that accepts only HTTP/2. It is opened on demand. */
export interface Http2Client {
  /** Bounded in time and size, like `callHttp`. Never throws. `path` is appended to the base URL. */
  post(path: string, headers: Record<string, string>, body: string): Promise<HttpResponse | HttpFailure>;
  /** Requests in flight still complete. */
  close(): Promise<void>;
}

/** Resolves once the server has sent its settings, so that no request exceeds its limit of concurrent streams. */
async function openSession({ egress }: GatewayContext, url: URL): Promise<ClientHttp2Session> {
  const hostname = url.hostname.replace(/^\[|\]$/g, '');
  // The socket connects to the validated address without a second lookup, which prevents DNS rebinding.
  const host = await egress.resolve(hostname);
  const servername = isIP(hostname) ? undefined : hostname;
  const socket =
    url.protocol === 'https:'
      ? openTlsSocket({ host, port: Number(url.port || 443), servername, ALPNProtocols: ['h2'] })
      : openTcpSocket({ host, port: Number(url.port || 80) });
  const session = connect(url.origin, { createConnection: () => socket });
  // Each stream reports the error to its own request.
  session.on('error', () => {});
  session.setTimeout(IDLE_TIMEOUT_MS, () => session.close());
  const timer = setTimeout(() => socket.destroy(createTimeoutError()), CONNECT_TIMEOUT_MS);
  const closed = once(session, 'close').then(() => Promise.reject(createResetError()));
  await Promise.race([once(session, 'remoteSettings'), closed]).finally(() => clearTimeout(timer));
  // A request's timer keeps the process alive, and an idle connection must not.
  session.unref();
  return session;
}

function createResetError(): Error {
  return Object.assign(new Error('The stream or its connection was closed'), { code: 'ECONNRESET' });
}

function readResponse(stream: ClientHttp2Stream, timeoutMs: number): Promise<HttpResponse | HttpFailure> {
  return new Promise((resolve) => {
    const chunks: Buffer[] = [];
    let receivedBytes = 0;
    let response: HttpResponse | undefined;
    let error: Error | undefined;

    function finish(result: HttpResponse | HttpFailure): void {
      clearTimeout(timer);
      resolve(result);
    }

    const timer = setTimeout(() => {
      finish(response ?? toHttpFailure(createTimeoutError(), true));
      // The connection may be broken, so later requests open another. Its other streams can still complete.
      stream.session?.close();
      stream.destroy();
    }, timeoutMs);

    stream.on('response', (headers) => {
      const retryAfterMs = parseRetryAfter(headers['retry-after']);
      response = { status: headers[':status'] ?? 0, headers, text: '', retryAfterMs };
    });
    stream.on('data', (chunk: Buffer) => {
      receivedBytes += chunk.length;
      if (receivedBytes > MAX_RESPONSE_BYTES) stream.destroy();
      else chunks.push(chunk);
    });
    stream.on('error', (streamError) => {
      error = streamError;
    });
    stream.on('close', () => {
      const text = receivedBytes > MAX_RESPONSE_BYTES ? '' : Buffer.concat(chunks).toString();
      // The server did not process a stream that it refused, or that follows the last one in its GOAWAY frame.
      const wasProcessed = stream.rstCode !== constants.NGHTTP2_REFUSED_STREAM;
      finish(response ? { ...response, text } : toHttpFailure(error ?? createResetError(), wasProcessed));
    });
  });
}

export function createHttp2Client(context: GatewayContext, baseUrl: string): Http2Client {
  let session: ClientHttp2Session | undefined;
  let opening: Promise<ClientHttp2Session> | undefined;

  async function getSession(): Promise<ClientHttp2Session> {
    if (session && !session.closed && !session.destroyed) return session;
    opening ??= openSession(context, new URL(baseUrl)).finally(() => {
      opening = undefined;
    });
    session = await opening;
    return session;
  }

  return {
    async post(path, headers, body) {
      try {
        const { pathname } = new URL(baseUrl + path);
        const stream = (await getSession()).request({ ...headers, ':method': 'POST', ':path': pathname });
        return readResponse(stream.end(body), context.timeoutMs ?? GATEWAY_TIMEOUT_MS);
      } catch (error) {
        return toHttpFailure(error, false);
      }
    },
    close: async () => session?.close(),
  };
}
