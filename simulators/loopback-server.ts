import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';

export interface ReceivedRequest {
  method: string;
  url: URL;
  headers: Record<string, string | undefined>;
  /** `bytes`, decoded as UTF-8. */
  body: string;
  bytes: Buffer;
}

export interface LoopbackServer {
  url: string;
  close(): Promise<void>;
}

/** Serves HTTP on 127.0.0.1, on a free port by default. `handleRequest` is called with the fully buffered body. */
export async function startLoopbackServer(
  handleRequest: (request: ReceivedRequest, response: ServerResponse) => unknown,
  port = 0,
): Promise<LoopbackServer> {
  // A long keep-alive, so that the server never closes a connection just as a client reuses it.
  const server = createServer({ keepAliveTimeout: 120_000 }, (request, response) => {
    const chunks: Buffer[] = [];
    request.on('data', (chunk: Buffer) => chunks.push(chunk));
    request.on('end', async () => {
      try {
        const headers = request.headers as ReceivedRequest['headers'];
        const bytes = Buffer.concat(chunks);
        await handleRequest(
          { method: request.method ?? '', url: new URL(url + request.url), headers, body: bytes.toString(), bytes },
          response,
        );
      } catch (error) {
        response.writeHead(500).end(String(error));
      }
    });
  });
  await once(server.listen({ port, host: '127.0.0.1', backlog: 4096 }), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    url,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}
