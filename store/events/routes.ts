import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { ConflictError } from '../../domain/errors.ts';
import { listRouteUploads, type RouteDefinition } from '../../domain/events/event-routes.ts';
import type { Page, PageRequest } from '../../domain/notification/views.ts';
import { assertPrecondition, formatEtag, type Precondition } from '../../domain/preconditions.ts';
import type { Route } from '../../prisma/generated/client.ts';
import { lockUploads } from '../attachments/references.ts';
import { recordAuditChange } from '../audit/audit-details.ts';
import { routeDefinitionCodec } from '../codecs/routes.ts';
import { buildPage, decodeCursor } from '../database/pagination.ts';
import { type PrismaTransaction, readDatabaseTime, upsertRow } from '../database/prisma.ts';
import type { Store } from '../store.ts';
import { updateConfig } from '../update-config.ts';

const MAX_ROUTES_PER_TENANT = 500;

type Row = Omit<Route, 'attachmentIds'>;

export interface RouteRef {
  tenant: string;
  name: string;
}

export interface SavedRoute {
  name: string;
  definition: RouteDefinition;
  etag: string;
  /** When the route was enabled on its topic. */
  activeSince: Date;
}

function toSavedRoute({ cipher }: Store, tenant: string, { name, definition, version, activeSince }: Row): SavedRoute {
  return {
    name,
    activeSince,
    definition: cipher.decrypt(tenant, routeDefinitionCodec, definition),
    etag: formatEtag(version),
  };
}

const SELECT_ROUTES = 'SELECT name, definition, version, active_since AS "activeSince" FROM routes ORDER BY name';

/** Cached, and read with SQL, because every batch of input events depends on it. */
export function getSavedRoutes(store: Store, tenant: string): Promise<SavedRoute[]> {
  return store.cache.get(tenant, 'routes', async () =>
    (await store.queryAsTenant<Row>(tenant, SELECT_ROUTES)).map((row) => toSavedRoute(store, tenant, row)),
  );
}

export async function readRoute(store: Store, { tenant, name }: RouteRef): Promise<SavedRoute | undefined> {
  const row = await store.withTenantPrisma(tenant, (prisma) => prisma.route.findUnique({ where: { name } }));
  return row ? toSavedRoute(store, tenant, row) : undefined;
}

export async function listRoutes(
  store: Store,
  tenant: string,
  { limit, cursor }: PageRequest,
): Promise<Page<SavedRoute>> {
  const [after] = decodeCursor(cursor, z.tuple([z.string()])) ?? [];
  const rows = await store.withTenantPrisma(tenant, (prisma) =>
    prisma.route.findMany({ where: { name: { gt: after } }, orderBy: { name: 'asc' }, take: limit + 1 }),
  );
  return buildPage(
    rows,
    limit,
    (row) => toSavedRoute(store, tenant, row),
    (row) => [row.name],
  );
}

/** Serializes the writes to a tenant's routes, including the creation of a route, which has no row to lock. */
async function lockRoute(
  prisma: PrismaTransaction,
  store: Store,
  { tenant, name }: RouteRef,
  precondition: Precondition,
): Promise<SavedRoute | undefined> {
  await prisma.$executeRaw`SELECT pg_advisory_xact_lock(hashtextextended(${`tidings.routes ${tenant}`}, 0))`;
  const row = await prisma.route.findUnique({ where: { name } });
  const current = row ? toSavedRoute(store, tenant, row) : undefined;
  assertPrecondition(precondition, { etag: current?.etag, isSaved: current !== undefined }, 'route');
  return current;
}

export function saveRoute(
  store: Store,
  ref: RouteRef,
  definition: RouteDefinition,
  precondition: Precondition,
): Promise<SavedRoute> {
  const { tenant, name } = ref;
  return updateConfig(store, tenant, async (prisma) => {
    const current = await lockRoute(prisma, store, ref, precondition);
    if (!current && (await prisma.route.count()) >= MAX_ROUTES_PER_TENANT)
      throw new ConflictError(`A tenant can have at most ${MAX_ROUTES_PER_TENANT} routes`);
    recordAuditChange(store, current?.definition, definition);
    const wasActive = current?.definition.enabled && current.definition.topic === definition.topic;
    const values = {
      definition: store.cipher.encrypt(tenant, routeDefinitionCodec, definition),
      attachmentIds: await lockUploads(prisma, listRouteUploads(definition)),
      version: randomUUID(),
      activeSince: wasActive ? current.activeSince : await readDatabaseTime(prisma),
    };
    await upsertRow(prisma.route, { name }, values);
    return toSavedRoute(store, tenant, { name, ...values });
  });
}

/** Returns false if the route does not exist. */
export function deleteRoute(store: Store, ref: RouteRef, precondition: Precondition): Promise<boolean> {
  return updateConfig(store, ref.tenant, async (prisma) => {
    await lockRoute(prisma, store, ref, precondition);
    return (await prisma.route.deleteMany({ where: { name: ref.name } })).count > 0;
  });
}
