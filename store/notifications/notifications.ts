import { z } from 'zod';
import { NOTIFICATION_NO_PATTERN } from '../../domain/notification/ids.ts';
import { compareDeliveryKeys, type NotificationRef, type Status } from '../../domain/notification/notification.ts';
import {
  type NotificationView,
  type Page,
  type PageRequest,
  type StoredNotification,
  toNotificationView,
} from '../../domain/notification/views.ts';
import { findWorkflowId } from '../../domain/notification/workflow-id.ts';
import type { Prisma } from '../../prisma/generated/client.ts';
import { storedRequestCodec } from '../codecs/notifications.ts';
import { createBatchedOperation } from '../database/batched-operation.ts';
import {
  bigintStringSchema,
  buildPage,
  dateStringSchema,
  decodeCursor,
  integerStringSchema,
} from '../database/pagination.ts';
import { findAddressOwners } from '../recipients/recipient-addresses.ts';
import type { KeylessStore, Store } from '../store.ts';
import type { StoredRequest } from './new-notification.ts';
import { createNotificationNotFoundError } from './update-notification.ts';

const WITHOUT_CONTENT = {
  omit: { request: true },
  include: {
    deliveries: { omit: { message: true, addressHash: true } },
    queueEntry: { select: { partitionKey: true, started: true, groupId: true } },
    resends: { select: { id: true, number: true, yearMonth: true, status: true }, orderBy: { number: 'asc' } },
  },
} as const;

type Row = Prisma.NotificationGetPayload<typeof WITHOUT_CONTENT>;

/** The cast is safe: CHECK constraints and the single writer restrict the text columns to the domain's values. */
function toStoredNotification(tenant: string, row: Row): StoredNotification {
  const stored = row as Row & StoredNotification;
  stored.deliveries.sort(compareDeliveryKeys);
  return { ...stored, workflowId: findWorkflowId(tenant, stored) };
}

export async function readNotification(store: Store, { tenant, id }: NotificationRef): Promise<StoredNotification> {
  const row = await store.withTenantPrisma(tenant, (prisma) =>
    prisma.notification.findUnique({ where: { id }, ...WITHOUT_CONTENT }),
  );
  if (!row) throw createNotificationNotFoundError();
  return toStoredNotification(tenant, row);
}

export interface ExistingNotification {
  view: NotificationView;
  isSameRequest(fingerprint: string): boolean;
}

export async function findExistingNotifications(
  store: Store,
  tenant: string,
  ids: string[],
): Promise<Map<string, ExistingNotification>> {
  if (ids.length === 0) return new Map();
  const rows = await store.withTenantPrisma(tenant, (prisma) =>
    prisma.notification.findMany({ where: { id: { in: ids } }, ...WITHOUT_CONTENT }),
  );
  return new Map(
    rows.map((row) => [
      row.id,
      {
        view: toNotificationView(toStoredNotification(tenant, row)),
        isSameRequest: (fingerprint) => store.cipher.hash(tenant, fingerprint).equals(row.requestHash),
      },
    ]),
  );
}

type RequestRow = { id: string; request: Buffer | null; template_revision: number };

const readRequestRow = createBatchedOperation<Store, string, RequestRow | undefined>(async (store, tenant, ids) => {
  const sql = 'SELECT id, request, template_revision FROM notifications WHERE id = ANY($1)';
  const rowsById = new Map((await store.queryAsTenant<RequestRow>(tenant, sql, ids)).map((row) => [row.id, row]));
  return ids.map((id) => rowsById.get(id.toLowerCase()));
});

/** Returns undefined after erasure, and after a sensitive notification ends. */
export async function readStoredRequest(
  store: Store,
  { tenant, id }: NotificationRef,
): Promise<(StoredRequest & { templateRevision: number }) | undefined> {
  const row = await readRequestRow(store, tenant, id);
  if (!row) throw createNotificationNotFoundError();
  if (!row.request) return undefined;
  return { ...store.cipher.decrypt(tenant, storedRequestCodec, row.request), templateRevision: row.template_revision };
}

/** Returns up to `limit` ids, greater than `afterId`, of queued notifications with this `cancellationKey`. */
export async function findCancellableIds(
  store: Store,
  tenant: string,
  cancellationKey: string,
  afterId: string,
  limit: number,
): Promise<string[]> {
  const sql =
    "SELECT id FROM notifications WHERE cancellation_hash = $1 AND status = 'QUEUED' AND id > $2 ORDER BY id LIMIT $3";
  const rows = await store.queryAsTenant<{ id: string }>(
    tenant,
    sql,
    store.cipher.hash(tenant, cancellationKey),
    afterId,
    limit,
  );
  return rows.map(({ id }) => id);
}

export interface NotificationFilter {
  status?: Status;
  templateCode?: string;
  partyId?: string;
  accountId?: string;
  batchId?: string;
  digestId?: string;
  notificationNo?: string;
  /** Normalized. */
  address?: string;
  from?: string;
  to?: string;
}

interface SortOrder {
  orderBy: Prisma.NotificationOrderByWithRelationInput[];
  getCursor(row: Row): (Date | bigint | number)[];
  buildCursorFilter(cursor: string | undefined): Prisma.NotificationWhereInput;
}

const SORT_BY_TIME: SortOrder = {
  orderBy: [{ createdAt: 'desc' }, { number: 'desc' }],
  getCursor: (row) => [row.createdAt, row.number],
  buildCursorFilter(cursor) {
    const last = decodeCursor(cursor, z.tuple([dateStringSchema, bigintStringSchema]));
    return last
      ? { createdAt: { lte: last[0] }, OR: [{ createdAt: { lt: last[0] } }, { number: { lt: last[1] } }] }
      : {};
  },
};

/** A batch's rows are created in file order. Sorting them by time would scan every newer notification. */
const SORT_BY_BATCH_ROW: SortOrder = {
  orderBy: [{ batchRow: 'desc' }],
  getCursor: (row) => [row.batchRow ?? 0],
  buildCursorFilter: (cursor) => ({ batchRow: { lt: decodeCursor(cursor, z.tuple([integerStringSchema]))?.[0] } }),
};

/**
 * Returns alternative filters for the notifications of `address`. A delivery to a stored recipient has no address until
 * it is rendered, and never gets one if it is cancelled or opted out first, so those are found through the recipient.
 */
async function buildAddressFilters(
  store: Store,
  tenant: string,
  address: string,
): Promise<Prisma.NotificationWhereInput[]> {
  const addressHash = store.cipher.hash(tenant, address);
  const filters: Prisma.NotificationWhereInput[] = [{ deliveries: { some: { addressHash } } }];
  const owners = await findAddressOwners(store, tenant, addressHash);
  const [partyIds, accountIds] = [owners.map(({ partyId }) => partyId), owners.flatMap((owner) => owner.accountIds)];
  const hasUnresolvedDelivery = { deliveries: { some: { message: null, addressHash: null } } };
  if (partyIds.length > 0) filters.push({ partyId: { in: partyIds }, ...hasUnresolvedDelivery });
  if (accountIds.length > 0) filters.push({ partyId: null, accountId: { in: accountIds }, ...hasUnresolvedDelivery });
  return filters;
}

/** Merges query results into one list in `order`, without duplicates. */
function mergeRows(rows: readonly Row[], order: SortOrder): Row[] {
  function compareDescending(left: Row, right: Row): number {
    const rightCursor = order.getCursor(right);
    const differences = order.getCursor(left).map((value, index) => Number(rightCursor[index]) - Number(value));
    return differences.find((difference) => difference !== 0) ?? 0;
  }
  return [...new Map(rows.map((row) => [row.id, row])).values()].sort(compareDescending);
}

/** Newest first. */
export async function listNotifications(
  store: Store,
  tenant: string,
  { limit, cursor, notificationNo, address, from, to, ...equalityFilters }: NotificationFilter & PageRequest,
): Promise<Page<NotificationView>> {
  const where: Prisma.NotificationWhereInput[] = [equalityFilters, { createdAt: { gte: from, lt: to } }];
  const [, yearMonth, number] = NOTIFICATION_NO_PATTERN.exec(notificationNo ?? '') ?? [];
  if (number) where.push({ yearMonth, number: BigInt(number) });
  const order = equalityFilters.batchId ? SORT_BY_BATCH_ROW : SORT_BY_TIME;
  where.push(order.buildCursorFilter(cursor));

  const alternatives = address ? await buildAddressFilters(store, tenant, address) : [{}];

  // One query per alternative, because each uses a different index and an OR would use none.
  const rows = await store.withTenantPrisma(tenant, async (prisma) => {
    const matches: Row[] = [];
    for (const alternative of alternatives) {
      const query = { where: { AND: [...where, alternative] }, orderBy: order.orderBy, take: limit + 1 };
      matches.push(...(await prisma.notification.findMany({ ...query, ...WITHOUT_CONTENT })));
    }
    return mergeRows(matches, order).slice(0, limit + 1);
  });
  return buildPage(rows, limit, (row) => toNotificationView(toStoredNotification(tenant, row)), order.getCursor);
}

/** Advances the sequence to `next`. Throws if `next` is lower than the sequence, so that no number is reused. */
export function advanceNotificationNumber(store: KeylessStore, next: bigint): Promise<void> {
  return store.withRootTransaction(async (tx) => {
    const [row] = await tx.query<{ next: string }>('SELECT advance_notification_number($1) AS next', next);
    if (row?.next !== String(next))
      throw new Error(`Numbers below ${row?.next} may already be assigned, so the next number stays ${row?.next}`);
  });
}
