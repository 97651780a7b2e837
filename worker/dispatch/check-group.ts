import type { GroupRef } from '../../domain/notification/notification.ts';
import { findGroupPartition } from '../../store/queue/groups.ts';
import type { Store } from '../../store/store.ts';
import type { WorkflowClient } from '../temporal/workflow-client.ts';

const MIN_CHECK_INTERVAL_MS = 10_000;
const MAX_CHECK_INTERVAL_MS = 5 * 60_000;

/** A group's id is a version 7 UUID, whose first 48 bits are its creation time. */
function getGroupAgeMs({ groupId }: GroupRef): number {
  return Date.now() - Number.parseInt(groupId.replaceAll('-', '').slice(0, 12), 16);
}

/**
 * Wakes a group's workflow, and restarts it if Temporal has lost it. A receipt can bring this check forward. Returns the
 * delay until the next check, which grows with the group's age, or undefined if no member remains.
 */
export async function checkGroup(
  store: Store,
  workflows: WorkflowClient | undefined,
  ref: GroupRef,
): Promise<number | undefined> {
  if (!workflows) return MIN_CHECK_INTERVAL_MS;
  const partition = await findGroupPartition(store, ref);
  await workflows.wakeGroup(ref, partition?.priority);
  return partition && Math.min(Math.max(2 * getGroupAgeMs(ref), MIN_CHECK_INTERVAL_MS), MAX_CHECK_INTERVAL_MS);
}
