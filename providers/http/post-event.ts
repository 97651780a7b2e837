import type { WebhookEndpoint } from '../../domain/events/webhooks.ts';
import type { Egress } from '../provider.ts';
import { callHttp, type HttpFailure, type HttpResponse } from './http-call.ts';
import { JSON_HEADERS } from './http-send.ts';
import { buildSignatureHeaders } from './standard-webhooks.ts';

const TIMEOUT_MS = 15_000;

/** Posts an event to a tenant's webhook endpoint. `webhook-id` is the event's id on every attempt and replay. */
export function postEvent(
  egress: Egress,
  { url, secret }: WebhookEndpoint,
  event: { eventId: string },
): Promise<HttpResponse | HttpFailure> {
  const body = JSON.stringify(event);
  const headers = { ...JSON_HEADERS, ...buildSignatureHeaders(secret, event.eventId, body) };
  return callHttp(egress, { url, headers, body, timeoutMs: TIMEOUT_MS });
}
