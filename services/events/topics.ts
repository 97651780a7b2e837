import { ConflictError, NotFoundError } from '../../domain/errors.ts';
import type { EventRoute } from '../../domain/events/event-routes.ts';
import { getSavedRoutes } from '../../store/events/routes.ts';
import {
  deleteTopicAssignment,
  getTopicAssignments,
  insertTopicAssignment,
} from '../../store/events/topic-assignments.ts';
import type { ServiceContext } from '../context.ts';

type TopicContext = Pick<ServiceContext, 'store' | 'routes'>;

export interface TenantTopic {
  tenant: string;
  topic: string;
}

export interface ConsumedTopic extends TenantTopic {
  /** Set if only saved routes use the topic: when the first of them was enabled. */
  activeSince?: Date;
}

/** Returns the tenant of every topic. The routes file takes precedence over an assignment. */
export async function getTopicOwners({ store, routes }: TopicContext): Promise<Map<string, string>> {
  return new Map([
    ...(await getTopicAssignments(store)),
    ...routes.map(({ topic, tenant }) => [topic, tenant] as const),
  ]);
}

/** Returns the enabled routes of a topic: those of the routes file, then the saved ones by name. */
export async function listTopicRoutes(
  { store, routes }: TopicContext,
  { tenant, topic }: TenantTopic,
): Promise<EventRoute[]> {
  const savedRoutes = (await getSavedRoutes(store, tenant)).map(({ name, definition }) => ({
    ...definition,
    name,
    tenant,
  }));
  return [...routes, ...savedRoutes].filter(
    (route) => route.enabled && route.topic === topic && route.tenant === tenant,
  );
}

/** Returns the topics for which their tenant has an enabled route. */
export async function listConsumedTopics(context: TopicContext): Promise<ConsumedTopic[]> {
  const topics: ConsumedTopic[] = [];
  for (const [topic, tenant] of await getTopicOwners(context)) {
    if (context.routes.some((route) => route.topic === topic)) {
      topics.push({ tenant, topic });
      continue;
    }
    const startTimes = (await getSavedRoutes(context.store, tenant))
      .filter(({ definition }) => definition.enabled && definition.topic === topic)
      .map(({ activeSince }) => activeSince.getTime());
    if (startTimes.length > 0) topics.push({ tenant, topic, activeSince: new Date(Math.min(...startTimes)) });
  }
  return topics;
}

export function assertTopicAvailable({ tenant, topic }: TenantTopic, owner: string | undefined): void {
  if (owner !== undefined && owner !== tenant)
    throw new ConflictError(`Topic ${topic} belongs to tenant ${owner}, and a topic has only one tenant`);
}

export async function assignTopic(context: TopicContext, { tenant, topic }: TenantTopic): Promise<void> {
  assertTopicAvailable({ tenant, topic }, (await getTopicOwners(context)).get(topic));
  assertTopicAvailable({ tenant, topic }, await insertTopicAssignment(context.store, topic, tenant));
}

/** The tenant's saved routes remain, and have no effect unless it has the topic again. */
export async function unassignTopic({ store, routes }: TopicContext, { tenant, topic }: TenantTopic): Promise<void> {
  if (routes.some((route) => route.topic === topic && route.tenant === tenant))
    throw new ConflictError(`Topic ${topic} is assigned by a built-in route or by TIDINGS_KAFKA_ROUTES`);
  if (!(await deleteTopicAssignment(store, topic, tenant)))
    throw new NotFoundError(`Topic ${topic} is not assigned to tenant ${tenant}`);
}
