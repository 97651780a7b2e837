import type { IncomingMessage } from 'node:http';
import { InvalidRequestError, type Problem } from '../../domain/errors.ts';

export function assertUncompressed({ headers }: IncomingMessage): void {
  if ((headers['content-encoding'] ?? 'identity') === 'identity') return;
  throw new InvalidRequestError([
    { path: 'Content-Encoding', code: 'invalid', message: 'must be identity; uploads must be uncompressed' },
  ]);
}

/** Yields the body of an upload. Throws `tooLargeError` once it exceeds `maxBytes`. */
export async function* streamBody(
  request: IncomingMessage,
  maxBytes: number,
  tooLargeError: Problem,
): AsyncGenerator<Buffer> {
  let byteCount = 0;
  try {
    // `destroyOnReturn: false` keeps the socket open, so that an error response can still be written.
    for await (const chunk of request.iterator({ destroyOnReturn: false })) {
      byteCount += chunk.length;
      if (byteCount > maxBytes) throw tooLargeError;
      yield chunk;
    }
  } catch (cause) {
    throw cause === tooLargeError ? cause : new InvalidRequestError('The upload was interrupted', { cause });
  }
}
