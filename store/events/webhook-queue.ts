// An endpoint's queue is its webhook deliveries that have a `due_at`.

import { randomUUIDv7 } from 'node:crypto';
import type { EventEnvelope } from '../../domain/events/output-events.ts';
import type { WebhookResult } from '../../domain/events/webhook-attempts.ts';
import type { EndpointRef, WebhookEndpoint } from '../../domain/events/webhooks.ts';
import type { Transaction } from '../database/database.ts';
import { deleteJobs } from '../queue/jobs.ts';
import type { Store } from '../store.ts';

export interface DueWebhook {
  id: string;
  event: { eventId: string };
  failureCount: number;
  createdAt: Date;
  dueAt: Date;
}

export interface CompletedWebhook extends WebhookResult {
  id: string;
}

const INSERT_DELIVERIES = `
  INSERT INTO webhook_deliveries (id, endpoint, notification_id, event, due_at)
  SELECT *, now() FROM ROWS FROM (unnest($1::uuid[]), unnest($2::text[]), unnest($3::uuid[]), json_array_elements($4))`;

/** Must run in the transaction that inserts `events`, so that both commit atomically. */
export function insertWebhookDeliveries(
  tx: Transaction,
  endpoints: readonly WebhookEndpoint[],
  events: readonly EventEnvelope[],
): void {
  const deliveries = endpoints.flatMap(({ name, enabled, events: subscriptions }) => {
    const eventTypes = enabled ? subscriptions.map((subscription) => `${subscription}.v1`) : [];
    return events.filter(({ eventType }) => eventTypes.includes(eventType)).map((event) => ({ name, event }));
  });
  if (deliveries.length === 0) return;
  tx.enqueueStatement(
    INSERT_DELIVERIES,
    // Time-ordered ids keep inserts on the last pages of the primary key.
    deliveries.map(() => randomUUIDv7()),
    deliveries.map(({ name }) => name),
    deliveries.map(({ event }) => event.aggregateId),
    JSON.stringify(deliveries.map(({ event }) => event)),
  );
}

// `id = ANY` repeats the join condition, so that the generic plan reads only these rows.
const RECORD_RESULTS = `
  UPDATE webhook_deliveries d
  SET status = r.status, failures = failures + (r.status <> 'DELIVERED')::integer,
    attempts = attempts || r.attempt, due_at = now() + r."retryDelayMs" * interval '1 ms'
  FROM json_to_recordset($2) AS r (id uuid, status text, attempt jsonb, "retryDelayMs" float8)
  WHERE d.id = ANY($1) AND d.id = r.id AND d.status = 'PENDING'`;

const SELECT_DUE = `
  SELECT id, event, failures AS "failureCount", created_at AS "createdAt", due_at AS "dueAt" FROM webhook_deliveries
  WHERE endpoint = $1 AND due_at <= now() AND id <> ALL($2) ORDER BY due_at LIMIT $3`;

/**
 * Records `results`, and returns up to `limit` due deliveries that are not in flight, in one round trip. A claim writes
 * nothing: an endpoint has one workflow, so its queue has one reader.
 */
export async function recordAndClaimWebhooks(
  store: Store,
  { tenant, endpoint }: EndpointRef,
  { results, inFlightIds, limit }: { results: CompletedWebhook[]; inFlightIds: string[]; limit: number },
): Promise<DueWebhook[]> {
  const { dueRows } = await store.withTenantTransaction(tenant, (tx) => {
    const ids = results.map(({ id }) => id);
    if (ids.length > 0) tx.enqueueStatement(RECORD_RESULTS, ids, JSON.stringify(results));
    return { dueRows: limit > 0 ? tx.query<DueWebhook>(SELECT_DUE, endpoint, inFlightIds, limit) : [] };
  });
  return dueRows;
}

/** Moves a delivery that has a `webhook` workflow and a `start-webhook` job of its own to its endpoint's queue. */
export function enqueueLegacyWebhook(store: Store, tenant: string, id: string): Promise<void> {
  return store.withTenantTransaction(tenant, (tx) => {
    tx.enqueueStatement(
      "UPDATE webhook_deliveries SET due_at = coalesce(due_at, now()) WHERE id = $1 AND status = 'PENDING'",
      id,
    );
    deleteJobs(tx, 'start-webhook', [id]);
  });
}
