import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import type { OnFinished } from '../harness/temp-directory.ts';

export interface ReceivedRequest {
  path: string;
  headers: Record<string, string>;
  body: string;
}

/** Starts a loopback HTTP server that records requests. `respond` returns a status code, or a JSON body for a 200. */
export async function startReceiver(
  onFinished: OnFinished,
  respond: (receivedRequest: ReceivedRequest) => number | object | Promise<number> = () => 204,
) {
  const requests: ReceivedRequest[] = [];
  const server = createServer(async (request, response) => {
    const receivedRequest = {
      path: request.url ?? '',
      headers: request.headers as ReceivedRequest['headers'],
      body: await text(request),
    };
    requests.push(receivedRequest);
    const statusOrBody = await respond(receivedRequest);
    if (typeof statusOrBody === 'number') response.writeHead(statusOrBody).end();
    else response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(statusOrBody));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onFinished(async () => void server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, requests };
}
