import { type ServerResponse, STATUS_CODES } from 'node:http';
import type { Behavior, GatewayCall, Simulator, Submission } from './controls.ts';
import { type ReceivedRequest, startLoopbackServer } from './loopback-server.ts';
import { createSimulation, type ReceiptBuilder } from './simulation.ts';

export interface SimulatedResponse {
  status: number;
  /** Sent as JSON, unless it is a string. */
  body: unknown;
  headers?: Record<string, string>;
}

export interface ParsedSendRequest {
  submission: Submission;
  /** Set if the vendor would reject the request regardless of the behavior, e.g. for an invalid API key. */
  rejection?: SimulatedResponse | undefined;
}

/** The server side of one vendor's HTTP API. */
export interface VendorProtocol<TBehavior extends Behavior = Behavior> {
  /** Returns the parsed send request or, for any other request, its response. */
  parseRequest(
    request: ReceivedRequest,
    findCall: (messageId: string) => GatewayCall | undefined,
  ): ParsedSendRequest | SimulatedResponse | Promise<ParsedSendRequest | SimulatedResponse>;
  buildSuccessResponse(call: GatewayCall): SimulatedResponse;
  /** Handles a duplicate idempotency key. Defaults to the success response of `originalCall`. */
  buildDuplicateResponse?(originalCall: GatewayCall): SimulatedResponse;
  /** Returns the vendor's error response if `behavior` specifies one. */
  buildErrorResponse(call: GatewayCall, behavior: Partial<TBehavior>): SimulatedResponse | undefined;
  buildReceipt: ReceiptBuilder;
}

function writeResponse(
  response: ServerResponse,
  { status, body, headers }: SimulatedResponse,
  { retryAfter }: Behavior = {},
): void {
  if (retryAfter !== undefined) response.setHeader('retry-after', retryAfter);
  response.writeHead(status, { 'content-type': 'application/json', ...headers });
  response.end(typeof body === 'string' ? body : JSON.stringify(body));
}

function buildOverrideResponse({ status, body, headers }: Behavior): SimulatedResponse | undefined {
  return status === undefined ? undefined : { status, headers, body: body ?? { message: STATUS_CODES[status] } };
}

export async function startHttpSimulator<TBehavior extends Behavior>(
  protocol: VendorProtocol<TBehavior>,
  port?: number,
  startServer: typeof startLoopbackServer = startLoopbackServer,
): Promise<Simulator<TBehavior>> {
  const simulation = createSimulation<TBehavior>(protocol.buildReceipt);

  function acceptCall(call: GatewayCall): SimulatedResponse {
    const originalCall = simulation.acceptCall(call);
    return originalCall
      ? (protocol.buildDuplicateResponse ?? protocol.buildSuccessResponse)(originalCall)
      : protocol.buildSuccessResponse(call);
  }

  const server = await startServer(async (request, response) => {
    const parsed = await protocol.parseRequest(request, simulation.findCall);
    if ('status' in parsed) return writeResponse(response, parsed);

    const { call, behavior } = simulation.recordCall(parsed.submission, {
      headers: request.headers,
      body: request.body,
    });
    const simulatedResponse =
      behavior.drop === 'before-accepting'
        ? undefined
        : (parsed.rejection ??
          buildOverrideResponse(behavior) ??
          protocol.buildErrorResponse(call, behavior) ??
          acceptCall(call));
    simulation.startBehavior(call, behavior, () =>
      simulatedResponse && !behavior.drop ? writeResponse(response, simulatedResponse, behavior) : response.destroy(),
    );
  }, port);

  return {
    ...simulation.controls,
    url: server.url,
    async close() {
      await Promise.all([simulation.controls.close(), server.close()]);
    },
  };
}
