import { ForbiddenError, InvalidRequestError, TemplateNotFoundError } from '../../domain/errors.ts';
import { type RouteDefinition, validateRoute } from '../../domain/events/event-routes.ts';
import type { Precondition } from '../../domain/preconditions.ts';
import type { Caller } from '../../domain/tenants/tenant.ts';
import { type RouteRef, type SavedRoute, saveRoute } from '../../store/events/routes.ts';
import { readJourney } from '../../store/journeys/journeys.ts';
import type { Store } from '../../store/store.ts';
import { readTemplate } from '../../store/templates/templates.ts';
import type { ServiceContext } from '../context.ts';
import { requireTenant } from '../tenants/tenant-checks.ts';
import { assertTopicAvailable, assignTopic, getTopicOwners } from './topics.ts';

const MAX_ROUTE_BYTES = 256 * 1024;

async function requireActionTarget(store: Store, tenant: string, route: RouteDefinition): Promise<void> {
  const { templateCode, journeyCode } = route;
  if (templateCode && !(await readTemplate(store, tenant, templateCode))?.rows.length) {
    const message = `no template has the code ${templateCode}`;
    throw new TemplateNotFoundError([{ path: 'templateCode', code: 'invalid', message }]);
  }
  if (journeyCode && !(await readJourney(store, tenant, journeyCode))) {
    const message = `no journey has the code ${journeyCode}`;
    throw new InvalidRequestError([{ path: 'journeyCode', code: 'invalid', message }]);
  }
}

/** Validates and saves a route. If its topic has no tenant, an administrator's request also assigns the topic. */
export async function configureRoute(
  context: ServiceContext,
  caller: Caller,
  ref: RouteRef,
  route: RouteDefinition,
  precondition: Precondition,
): Promise<SavedRoute> {
  const { store } = context;
  const tenantTopic = { tenant: ref.tenant, topic: route.topic };
  const isAdmin = caller.scopes.includes('admin');
  if (Buffer.byteLength(JSON.stringify(route)) > MAX_ROUTE_BYTES) {
    const message = `The route is over the limit of ${MAX_ROUTE_BYTES} bytes`;
    throw new InvalidRequestError([{ path: '', code: 'limit_exceeded', message }]);
  }
  validateRoute(route);
  if (ref.tenant !== caller.tenant) {
    if (!isAdmin) throw new ForbiddenError('Saving a route for another tenant needs the scope "admin"');
    await requireTenant(store, ref.tenant);
  }
  const owner = (await getTopicOwners(context)).get(route.topic);
  // The message is the same for an unassigned topic and for another tenant's, so it reveals neither.
  if (owner !== ref.tenant && !isAdmin)
    throw new ForbiddenError(
      `Topic ${route.topic} is not assigned to this tenant. Assigning it needs the scope "admin"`,
    );
  assertTopicAvailable(tenantTopic, owner);
  // A route whose template or journey has been deleted can still be disabled.
  if (route.enabled) await requireActionTarget(store, ref.tenant, route);
  const saved = await saveRoute(store, ref, route, precondition);
  if (owner === undefined) await assignTopic(context, tenantTopic);
  return saved;
}
