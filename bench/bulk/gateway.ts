// A SureNotify gateway that stores one byte for each message. The simulator records every call, which costs more CPU
// time and memory than Tidings uses to send it.
import { createHmac, randomUUID } from 'node:crypto';
import { Pool } from 'undici';
import { type ApiClient, PAYMENT_REQUEST } from '../../test/harness/api-client.ts';
import { buildPhoneNumber } from '../../test/harness/load.ts';
import type { Scope } from '../harness/scope.ts';
import { NO_RECEIPTS } from '../harness/sms.ts';
import { startLoopbackServer } from './loopback-server.ts';

const API_KEY = 'bulk-gateway-key';
/** A receipt that arrives before the send's result is stored takes a different path from that of a real receipt. */
const RECEIPT_DELAY_MS = 1_000;
const RECEIPT_CONNECTION_COUNT = 64;
const RECEIPT_RETRY_DELAY_MS = 1_000;
/** Recipient indexes from here up belong to probes. */
const FIRST_PROBE_INDEX = 50_000_000;
const FIRST_NATIONAL_NUMBER = Number(buildPhoneNumber(0).slice('+886'.length));

export const buildEmailAddress = (index: number): string => `${FIRST_NATIONAL_NUMBER + index}@example.com`;

/** Not the template of the rows, whose policy can be `grouped`. */
const PROBE_REQUEST = {
  templateCode: 'AUTH_APPROVED',
  variables: { ...PAYMENT_REQUEST.variables, cardLast4: '4242', merchant: 'Corner Shop' },
};

export interface GatewayOptions {
  responseDelayMs?: number;
  /** Posts a signed `delivery` receipt for each message. */
  hasReceipts?: boolean;
}

export interface CountingGateway {
  /** Excludes probes. */
  messageCount: number;
  /** The number of messages that arrived, by channel and recipient index. */
  countsByChannel: Record<'SMS' | 'EMAIL', Uint8Array>;
  /** Sends one critical SMS, and returns the time until it reaches this gateway. */
  measureProbeLatencyMs(): Promise<number>;
}

function createReceiptSender(scope: Scope, webhookUrl: string): (messageId: string) => void {
  const { origin, pathname, search } = new URL(webhookUrl);
  const pool = new Pool(origin, { connections: RECEIPT_CONNECTION_COUNT });
  scope.defer(() => pool.destroy());
  return function postReceipt(messageId) {
    const signature = createHmac('sha256', API_KEY).update(`${messageId}delivery`).digest('hex');
    const scheduleRetry = () => scope.signal.aborted || setTimeout(postReceipt, RECEIPT_RETRY_DELAY_MS, messageId);
    pool.dispatch(
      {
        method: 'POST',
        path: `${pathname}${search}`,
        headers: { 'content-type': 'application/json', 'x-surenotify-signature': signature },
        body: `{"event":"delivery","mail":{"id":"${messageId}"},"delivery":{"timestamp":${Date.now()}}}`,
      },
      {
        onRequestStart() {},
        onResponseData() {},
        onResponseEnd() {},
        onResponseStart: (_controller, status) => void (status >= 300 && scheduleRetry()),
        onResponseError: () => void scheduleRetry(),
      },
    );
  };
}

/** Starts the gateway and saves it as the provider of SMS and email. Recipient indexes are below `recipientCount`. */
export async function connectCountingGateway(
  scope: Scope,
  api: ApiClient,
  recipientCount: number,
  { responseDelayMs, hasReceipts }: GatewayOptions = {},
): Promise<CountingGateway> {
  const probeResolvers: (() => void)[] = [];
  const gateway: CountingGateway = {
    messageCount: 0,
    countsByChannel: { SMS: new Uint8Array(recipientCount), EMAIL: new Uint8Array(recipientCount) },
    async measureProbeLatencyMs() {
      const { promise: arrival, resolve } = Promise.withResolvers<number>();
      const index = FIRST_PROBE_INDEX + probeResolvers.push(() => resolve(performance.now())) - 1;
      const to = { phone: buildPhoneNumber(index) };
      const startedAt = performance.now();
      await api.sendNotification({ ...PROBE_REQUEST, preferredChannels: ['SMS'], priority: 'critical', to });
      return (await arrival) - startedAt;
    },
  };

  const baseUrl = await startLoopbackServer(scope, (body, response, { url }) => {
    const index = Number(/"address":"(\d+)/.exec(body)?.[1]) - FIRST_NATIONAL_NUMBER;
    if (index >= FIRST_PROBE_INDEX) probeResolvers[index - FIRST_PROBE_INDEX]?.();
    else {
      const counts = gateway.countsByChannel[url === '/v1/sms/messages' ? 'SMS' : 'EMAIL'];
      counts[index] = (counts[index] ?? 0) + 1;
      gateway.messageCount += 1;
    }
    function sendResponse(): void {
      const messageId = randomUUID();
      response.setHeader('content-type', 'application/json');
      response.end(`{"id":"${randomUUID()}","success":[{"id":"${messageId}"}],"failure":[]}`);
      if (hasReceipts) setTimeout(postReceipt, RECEIPT_DELAY_MS, messageId);
    }
    if (responseDelayMs) setTimeout(sendResponse, responseDelayMs);
    else sendResponse();
  });
  const { webhookUrl } = await api.requestOrThrow('PUT', '/providers/main', {
    type: 'surenotify',
    channels: ['SMS', 'EMAIL'],
    config: { apiKey: API_KEY, baseUrl, fromAddress: 'bank@example.com' },
    ...(hasReceipts ? {} : NO_RECEIPTS),
  });
  const postReceipt = createReceiptSender(scope, webhookUrl);
  return gateway;
}
