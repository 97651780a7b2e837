import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, request } from 'undici';
import type { WebhookRequest, WebhookResponse } from './controls.ts';

/** About one minute in total, which is longer than a restart of the receiver. */
const RETRY_DELAYS_MS = [100, 250, 500, 1000, 2000, 4000, 8000, 15_000, 30_000];

export interface WebhookSender {
  post(url: string, webhook: WebhookRequest): Promise<WebhookResponse>;
  /** Retries while the receiver is unreachable or responds with 5xx. */
  postWithRetry(url: string, webhook: WebhookRequest): Promise<void>;
  close(): Promise<void>;
}

export function createWebhookSender(signal: AbortSignal): WebhookSender {
  const dispatcher = new Agent({ connections: 64, headersTimeout: 15_000 });

  async function post(webhookUrl: string, { url = webhookUrl, ...webhook }: WebhookRequest): Promise<WebhookResponse> {
    const { statusCode, body } = await request(url, { dispatcher, method: 'POST', ...webhook });
    return { status: statusCode, body: await body.text() };
  }

  async function postWithRetry(url: string, webhook: WebhookRequest): Promise<void> {
    for (const delayMs of [0, ...RETRY_DELAYS_MS]) {
      if (delayMs) await sleep(delayMs, undefined, { signal });
      const response = await post(url, webhook).catch(() => undefined);
      if (response && response.status < 500) return;
    }
  }

  return { post, postWithRetry, close: () => dispatcher.destroy() };
}
