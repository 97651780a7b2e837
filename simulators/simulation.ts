import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ReceiptKind } from '../domain/providers/gateway.ts';
import type { Behavior, GatewayCall, Simulator, Submission, WebhookRequest, WebhookResponse } from './controls.ts';
import { createWebhookSender } from './webhook-sender.ts';

/** Builds and signs a vendor's webhook request. Returns undefined if the vendor has no receipt of that `kind`. */
export type ReceiptBuilder = (receipt: {
  messageId: string;
  kind: ReceiptKind;
  at: Date;
  url: string;
  /** Undefined if `postReceipt` was called with an unknown `messageId`. */
  call: GatewayCall | undefined;
}) => WebhookRequest | undefined;

/** The transport-independent part of a simulator: the call log, the configured behavior and the receipts. */
export interface Simulation<TBehavior extends Behavior> {
  controls: Omit<Simulator<TBehavior>, 'url'>;
  recordCall(
    submission: Submission,
    request: GatewayCall['request'],
  ): { call: GatewayCall; behavior: Partial<TBehavior> };
  /** Accepts `call`, unless its idempotency key is a duplicate, in which case it returns the original call. */
  acceptCall(call: GatewayCall): GatewayCall | undefined;
  /** Stalls, calls `respond` and sends receipts in the background, in the order that `behavior` specifies. */
  startBehavior(call: GatewayCall, behavior: Behavior, respond: () => void): void;
  findCall(messageId: string): GatewayCall | undefined;
}

export function createSimulation<TBehavior extends Behavior>(buildReceipt: ReceiptBuilder): Simulation<TBehavior> {
  const abortController = new AbortController();
  setMaxListeners(0, abortController.signal);
  const webhookSender = createWebhookSender(abortController.signal);
  const calls: GatewayCall[] = [];
  const messages: GatewayCall[] = [];
  const attemptCountByAddress = new Map<string, number>();
  const callsByMessageId = new Map<string, GatewayCall>();
  const callsByIdempotencyKey = new Map<string, GatewayCall>();
  const pendingTasks = new Set<Promise<void>>();
  let selectBehavior: ((call: GatewayCall) => TBehavior | undefined) | undefined;
  let webhookUrl: string | undefined;

  const delay = (ms: number): Promise<void> => sleep(ms, undefined, { signal: abortController.signal });

  async function sendReceipts(call: GatewayCall, { receipts = ['delivery'] }: Behavior): Promise<void> {
    if (!call.accepted) return;
    for (const receipt of receipts) {
      const { kind, delayMs, times = 1 } = typeof receipt === 'string' ? { kind: receipt } : receipt;
      if (delayMs) await delay(delayMs);
      const at = new Date();
      call.events.push({ kind, at });
      const url = webhookUrl;
      const webhook = url && buildReceipt({ messageId: call.messageId, kind, at, url, call });
      for (let postCount = 0; webhook && postCount < times; postCount++)
        await webhookSender.postWithRetry(url, webhook);
    }
  }

  async function postWebhook(buildRequest: (url: string) => WebhookRequest): Promise<WebhookResponse> {
    if (!webhookUrl) throw new Error('webhookUrl is not set: call setWebhookUrl first');
    return webhookSender.post(webhookUrl, buildRequest(webhookUrl));
  }

  async function runBehavior(call: GatewayCall, behavior: Behavior, respond: () => void): Promise<void> {
    if (behavior.receiptsFirst) await sendReceipts(call, behavior);
    if (behavior.stall !== undefined)
      await (typeof behavior.stall === 'number' ? delay(behavior.stall) : behavior.stall);
    call.respondedAt = performance.timeOrigin + performance.now();
    respond();
    if (!behavior.receiptsFirst) await sendReceipts(call, behavior);
  }

  return {
    recordCall(submission, request) {
      const attempt = (attemptCountByAddress.get(submission.address) ?? 0) + 1;
      attemptCountByAddress.set(submission.address, attempt);
      const arrivedAt = performance.timeOrigin + performance.now();
      const call: GatewayCall = { ...submission, arrivedAt, attempt, accepted: false, request, events: [] };
      calls.push(call);
      return { call, behavior: selectBehavior?.(call) ?? {} };
    },
    acceptCall(call) {
      if (call.idempotencyKey) {
        const originalCall = callsByIdempotencyKey.get(call.idempotencyKey);
        if (originalCall) return originalCall;
        callsByIdempotencyKey.set(call.idempotencyKey, call);
      }
      call.accepted = true;
      messages.push(call);
      callsByMessageId.set(call.messageId, call);
      return undefined;
    },
    startBehavior(call, behavior, respond) {
      const task = runBehavior(call, behavior, respond)
        .catch((error: unknown) => {
          if (!abortController.signal.aborted) throw error;
        })
        .finally(() => pendingTasks.delete(task));
      pendingTasks.add(task);
    },
    findCall: (messageId) => callsByMessageId.get(messageId),
    controls: {
      calls,
      messages,
      setBehavior(selector) {
        selectBehavior = selector;
      },
      setWebhookUrl(url) {
        webhookUrl = url;
      },
      postWebhook,
      postReceipt: (messageId, kind, at = new Date()) =>
        postWebhook((url) => {
          const webhook = buildReceipt({ messageId, kind, at, url, call: callsByMessageId.get(messageId) });
          if (!webhook) throw new Error(`This gateway does not support receipts of kind ${kind}`);
          return webhook;
        }),
      async waitForReceipts() {
        await Promise.all(pendingTasks);
      },
      clear() {
        calls.length = 0;
        messages.length = 0;
        for (const index of [attemptCountByAddress, callsByMessageId, callsByIdempotencyKey]) index.clear();
      },
      close() {
        abortController.abort();
        return webhookSender.close();
      },
    },
  };
}
