import { z } from 'zod';
import { InvalidRequestError } from '../errors.ts';
import { DEFAULT_TENANT } from '../tenants/tenant.ts';
import { parseOrThrow, tenantSlugSchema } from '../validation.ts';
import {
  ACTION_NAMES,
  type EventRoute,
  listRouteUploads,
  routeDefinitionSchema,
  validateRoute,
} from './event-routes.ts';

const fileRouteSchema = routeDefinitionSchema.extend({ tenant: tenantSlugSchema.default(DEFAULT_TENANT) });

const BUILT_IN_ROUTES: z.input<typeof fileRouteSchema>[] = [
  {
    topic: 'cc.authorization.authorization.approved',
    eventType: 'authorization.authorization.approved.v1',
    templateCode: 'AUTH_APPROVED',
    variables: {
      cardLast4: { from: 'payload.cardNoMasked', last: 4 },
      merchant: 'payload.merchantId',
      amount: 'payload.amount',
      currency: 'payload.currency',
    },
  },
  {
    topic: 'cc.payment.payment.posted',
    eventType: 'payment.payment.posted.v1',
    templateCode: 'PAYMENT_RECEIVED',
    variables: { amount: 'payload.amount', currency: 'payload.currency' },
  },
  {
    topic: 'cc.statement.statement.issued',
    eventType: 'statement.statement.issued.v1',
    templateCode: 'STATEMENT_ISSUED',
    variables: {
      statementMonth: 'payload.statementMonth',
      totalAmount: 'payload.totalAmount',
      currency: 'payload.currency',
      paymentDueDate: 'payload.paymentDueDate',
    },
  },
];

function isSameRoute(left: Record<string, unknown>, right: Record<string, unknown>): boolean {
  return left.topic === right.topic && left.eventType === right.eventType;
}

/** A route with another action replaces the built-in route, whose variables belong to its template. */
function mergeWithBuiltInRoute(route: Record<string, unknown>): Record<string, unknown> {
  if (ACTION_NAMES.some((name) => name !== 'templateCode' && name in route)) return route;
  return { ...BUILT_IN_ROUTES.find((builtInRoute) => isSameRoute(builtInRoute, route)), ...route };
}

/** Merges `configured` with the built-in routes. A route with a built-in's topic and type overrides the fields it sets. */
export function parseRoutes(configured: unknown): EventRoute[] {
  const customRoutes = parseOrThrow(z.array(z.record(z.string(), z.unknown())), configured, 'routes');
  const merged = customRoutes.map(mergeWithBuiltInRoute);
  const remainingBuiltInRoutes = BUILT_IN_ROUTES.filter(
    (builtInRoute) => !customRoutes.some((route) => isSameRoute(builtInRoute, route)),
  );
  const routes = parseOrThrow(z.array(fileRouteSchema), [...merged, ...remainingBuiltInRoutes], 'routes');
  for (const [index, route] of routes.entries()) {
    validateRoute(route, `routes.${index}.`);
    const [upload] = listRouteUploads(route);
    if (upload) {
      const message = 'cannot be a constant in the routes file, which keeps no upload; use url, or PUT /routes/{name}';
      throw new InvalidRequestError([{ path: `routes.${index}.${upload.path}`, code: 'invalid', message }]);
    }
    if (routes.some((otherRoute) => otherRoute !== route && isSameRoute(otherRoute, route))) {
      throw new InvalidRequestError(
        `two routes have topic ${route.topic} and eventType ${route.eventType}; save additional routes with PUT /routes/{name}`,
      );
    }
  }
  const enabled = routes.filter((route) => route.enabled);
  // A topic must map to one tenant, because an unparseable event's dead letter is assigned by topic alone.
  const multiTenantRoute = enabled.find((route) =>
    enabled.some((otherRoute) => otherRoute.topic === route.topic && otherRoute.tenant !== route.tenant),
  );
  if (multiTenantRoute)
    throw new InvalidRequestError(`the routes of topic ${multiTenantRoute.topic} must all have the same tenant`);
  return enabled;
}
