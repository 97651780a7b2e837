import { findTopicAssignments } from '../cross-tenant.ts';
import type { Store } from '../store.ts';
import { updateConfig } from '../update-config.ts';

const TOPICS_CACHE_SCOPE = '(topics)';

/** Returns the tenant of each topic that an administrator has assigned. */
export function getTopicAssignments(store: Store): Promise<ReadonlyMap<string, string>> {
  return store.cache.get(TOPICS_CACHE_SCOPE, 'all', async () => {
    // Reversed, so that the earliest of two concurrent assignments is the one in the map.
    const assignments = (await findTopicAssignments(store)).toReversed();
    return new Map(assignments.map(({ topic, tenant }) => [topic, tenant]));
  });
}

/** Returns false if the topic is not assigned to `tenant`. */
export function deleteTopicAssignment(store: Store, topic: string, tenant: string): Promise<boolean> {
  return updateConfig(
    store,
    tenant,
    async (prisma) => (await prisma.topicAssignment.deleteMany({ where: { topic } })).count > 0,
    TOPICS_CACHE_SCOPE,
  );
}

/**
 * Returns `tenant`, or the other tenant that has the topic. No key can span tenants, so the row is committed and then
 * withdrawn if another exists: of two concurrent calls, at least one sees the other's row.
 */
export async function insertTopicAssignment(store: Store, topic: string, tenant: string): Promise<string> {
  const { count } = await updateConfig(
    store,
    tenant,
    (prisma) => prisma.topicAssignment.createMany({ data: { topic }, skipDuplicates: true }),
    TOPICS_CACHE_SCOPE,
  );
  const other = (await findTopicAssignments(store)).find((row) => row.topic === topic && row.tenant !== tenant);
  if (!other || count === 0) return tenant;
  await deleteTopicAssignment(store, topic, tenant);
  return other.tenant;
}
