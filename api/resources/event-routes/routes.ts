import { InvalidRequestError, NotFoundError } from '../../../domain/errors.ts';
import { configureRoute } from '../../../services/events/configure-route.ts';
import { testRoute } from '../../../services/events/test-route.ts';
import { assignTopic, getTopicOwners, unassignTopic } from '../../../services/events/topics.ts';
import { requireTenant } from '../../../services/tenants/tenant-checks.ts';
import { deleteRoute, listRoutes, type RouteRef, readRoute, type SavedRoute } from '../../../store/events/routes.ts';
import type { Store } from '../../../store/store.ts';
import { setEtag } from '../../headers.ts';
import { defineRoute, type Route } from '../../route.ts';
import { createPageSchema, paginationQuery } from '../common-schemas.ts';
import {
  type RouteView,
  routeParams,
  routeSchema,
  routeTestResultSchema,
  saveRouteBody,
  tenantTopicSchema,
  testRouteBody,
  topicParams,
} from './schemas.ts';

const NOT_FOUND_MESSAGE = 'The route was not found';

function toRouteView(tenant: string, { name, definition }: SavedRoute): RouteView {
  return { name, tenant, ...definition };
}

async function requireRoute(store: Store, ref: RouteRef): Promise<SavedRoute> {
  const route = await readRoute(store, ref);
  if (!route) throw new NotFoundError(NOT_FOUND_MESSAGE);
  return route;
}

export const eventRouteRoutes: Route[] = [
  defineRoute({
    method: 'get',
    path: '/routes',
    name: 'listRoutes',
    summary: 'List the saved routes by name; built-in routes and those of the routes file are not included',
    scope: 'read',
    query: paginationQuery,
    response: createPageSchema(routeSchema),
    async handle({ store, tenant, query }) {
      const { items, nextCursor } = await listRoutes(store, tenant, query);
      return { items: items.map((route) => toRouteView(tenant, route)), nextCursor };
    },
  }),
  defineRoute({
    method: 'get',
    path: '/routes/:name',
    name: 'getRoute',
    summary: 'Get a route',
    scope: 'read',
    params: routeParams,
    response: routeSchema,
    versioned: true,
    async handle({ store, tenant, params: { name }, response }) {
      const route = await requireRoute(store, { tenant, name });
      setEtag(response, route.etag);
      return toRouteView(tenant, route);
    },
  }),
  defineRoute({
    method: 'put',
    path: '/routes/:name',
    name: 'saveRoute',
    summary: 'Create or replace a route; a topic that the tenant does not have yet requires the scope `admin`',
    scope: 'manage',
    params: routeParams,
    body: saveRouteBody,
    response: routeSchema,
    errorCodes: ['CC-NOT-1001', 'CC-PLT-4090'],
    versioned: true,
    async handle(context) {
      const { caller, params, precondition, response } = context;
      const { tenant = caller.tenant, name = params.name, ...definition } = context.body;
      if (name !== params.name)
        throw new InvalidRequestError([
          { path: 'name', code: 'invalid', message: 'differs from the name in the path' },
        ]);
      const route = await configureRoute(context, caller, { tenant, name }, definition, precondition);
      setEtag(response, route.etag);
      return toRouteView(tenant, route);
    },
  }),
  defineRoute({
    method: 'delete',
    path: '/routes/:name',
    name: 'deleteRoute',
    summary: 'Delete a route',
    scope: 'manage',
    params: routeParams,
    status: 204,
    versioned: true,
    async handle({ store, tenant, params: { name }, precondition }) {
      if (!(await deleteRoute(store, { tenant, name }, precondition))) throw new NotFoundError(NOT_FOUND_MESSAGE);
    },
  }),
  defineRoute({
    method: 'post',
    path: '/routes/:name/test',
    name: 'testRoute',
    summary: 'Show what a route would do with a sample event, without doing it',
    scope: 'manage',
    audit: 'none',
    params: routeParams,
    body: testRouteBody,
    response: routeTestResultSchema,
    async handle({ store, tenant, params: { name }, body }) {
      const { definition } = await requireRoute(store, { tenant, name });
      return testRoute(store, { ...definition, name, tenant }, body);
    },
  }),
  defineRoute({
    method: 'get',
    path: '/topics',
    name: 'listTopics',
    summary: "List the Kafka topics that the tenant's routes can use",
    scope: 'read',
    response: createPageSchema(tenantTopicSchema),
    async handle(context) {
      const topics = [...(await getTopicOwners(context))].filter(([, tenant]) => tenant === context.tenant);
      return { items: topics.sort().map(([topic, tenant]) => ({ topic, tenant })), nextCursor: null };
    },
  }),
  defineRoute({
    method: 'put',
    path: '/tenants/:slug/topics/:topic',
    name: 'assignTopic',
    summary: 'Assign a Kafka topic to a tenant',
    scope: 'admin',
    params: topicParams,
    response: tenantTopicSchema,
    errorCodes: ['CC-PLT-4090'],
    async handle(context) {
      const { slug: tenant, topic } = context.params;
      await requireTenant(context.store, tenant);
      await assignTopic(context, { tenant, topic });
      return { topic, tenant };
    },
  }),
  defineRoute({
    method: 'delete',
    path: '/tenants/:slug/topics/:topic',
    name: 'unassignTopic',
    summary: "Remove a Kafka topic from a tenant, which stops the tenant's routes on it",
    scope: 'admin',
    params: topicParams,
    status: 204,
    errorCodes: ['CC-PLT-4090'],
    handle: (context) => unassignTopic(context, { tenant: context.params.slug, topic: context.params.topic }),
  }),
];
