import { randomUUIDv7 } from 'node:crypto';
import { z } from 'zod';
import type { EventEnvelope } from '../../domain/events/output-events.ts';
import type { WebhookAttempt, WebhookStatus } from '../../domain/events/webhooks.ts';
import type { Page, PageRequest } from '../../domain/notification/views.ts';
import type { WebhookDelivery as Row } from '../../prisma/generated/client.ts';
import { bigintStringSchema, buildPage, decodeCursor } from '../database/pagination.ts';
import type { Store } from '../store.ts';

export type WebhookDelivery = Pick<Row, 'id' | 'endpoint' | 'notificationId' | 'createdAt'> & {
  status: WebhookStatus;
  event: EventEnvelope;
  attempts: WebhookAttempt[];
};

function toWebhookDelivery({
  insertOrder: _insertOrder,
  failures: _failures,
  dueAt: _dueAt,
  ...delivery
}: Row): WebhookDelivery {
  return delivery as unknown as WebhookDelivery;
}

/** Newest first. */
export async function listWebhookDeliveries(
  store: Store,
  tenant: string,
  {
    limit,
    cursor,
    ...equalityFilters
  }: PageRequest & { endpoint: string; status?: WebhookStatus; notificationId?: string },
): Promise<Page<WebhookDelivery>> {
  const [before] = decodeCursor(cursor, z.tuple([bigintStringSchema])) ?? [];
  const rows = await store.withTenantPrisma(tenant, (prisma) =>
    prisma.webhookDelivery.findMany({
      where: { ...equalityFilters, insertOrder: { lt: before } },
      orderBy: { insertOrder: 'desc' },
      take: limit + 1,
    }),
  );
  return buildPage(rows, limit, toWebhookDelivery, (row) => [row.insertOrder]);
}

// SQL so that the `json` column is copied verbatim; Prisma would parse it and serialize it again.
const COPY_DELIVERY = `
  INSERT INTO webhook_deliveries (id, endpoint, notification_id, event, due_at)
  SELECT $3, endpoint, notification_id, event, now() FROM webhook_deliveries WHERE endpoint = $1 AND id = $2
  RETURNING id, endpoint, notification_id AS "notificationId", event, status, attempts, created_at AS "createdAt"`;

/** Creates a new delivery of the same event, with its own attempt log. */
export async function replayWebhookDelivery(
  store: Store,
  tenant: string,
  endpoint: string,
  id: string,
): Promise<WebhookDelivery | undefined> {
  return (await store.queryAsTenant<WebhookDelivery>(tenant, COPY_DELIVERY, endpoint, id, randomUUIDv7()))[0];
}
