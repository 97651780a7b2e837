import { getWebhookResult, HTTP_GONE, type WebhookResult } from '../../domain/events/webhook-attempts.ts';
import type { EndpointRef, WebhookEndpoint } from '../../domain/events/webhooks.ts';
import { postEvent } from '../../providers/http/post-event.ts';
import type { Egress } from '../../providers/provider.ts';
import { disableEndpoint } from '../../store/events/webhook-endpoints.ts';
import { type DueWebhook, recordAndClaimWebhooks } from '../../store/events/webhook-queue.ts';
import type { Store } from '../../store/store.ts';
import { getTenantConfig } from '../../store/tenants/tenant-config.ts';
import type { WebhookQueue } from './drain-webhooks.ts';

async function attemptWebhook(egress: Egress, endpoint: WebhookEndpoint, delivery: DueWebhook): Promise<WebhookResult> {
  const at = new Date().toISOString();
  const response = await postEvent(egress, endpoint, delivery.event);
  return 'outcome' in response
    ? getWebhookResult({ at, error: response.reason }, delivery.failureCount)
    : getWebhookResult({ at, status: response.status }, delivery.failureCount, response.retryAfterMs);
}

/** Binds the operations of one endpoint's queue to the database and the network. */
export function createWebhookQueue(store: Store, egress: Egress, ref: EndpointRef): WebhookQueue {
  /** The URLs that responded with 410 since the last results were recorded. */
  const goneUrls = new Set<string>();

  async function findEnabledEndpoint(): Promise<WebhookEndpoint | undefined> {
    const { webhooks } = await getTenantConfig(store, ref.tenant);
    return webhooks.find(({ name, enabled }) => name === ref.endpoint && enabled);
  }

  return {
    findEnabledEndpoint,
    async attempt(endpoint, delivery) {
      const result = await attemptWebhook(egress, endpoint, delivery);
      if (result.attempt.status === HTTP_GONE) goneUrls.add(endpoint.url);
      return result;
    },
    async recordAndClaim(request) {
      const endpoint = await findEnabledEndpoint();
      // A 410 from a URL that has since been replaced says nothing about the current one.
      const isGone = endpoint !== undefined && goneUrls.has(endpoint.url);
      goneUrls.clear();
      if (isGone) await disableEndpoint(store, ref.tenant, ref.endpoint);
      return recordAndClaimWebhooks(store, ref, request);
    },
  };
}
