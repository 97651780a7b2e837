import { buildGroupWorkflowId, buildWorkflowId } from './ids.ts';
import type { Notification } from './notification.ts';
import { parsePartitionKey } from './queue-partition.ts';
import type { QueueEntry } from './unit-of-work.ts';

interface WorkflowState extends Pick<Notification, 'id' | 'status' | 'failCode' | 'digestId' | 'deliveries'> {
  /** The group in which the notification ended. */
  groupId: string | null;
  queueEntry: Omit<QueueEntry, 'isBatchPaused'> | null;
}

/** Returns the id of the workflow that runs a notification, or ran it last. Undefined if none has started. */
export function findWorkflowId(tenant: string, state: WorkflowState): string | undefined {
  const { id, status, failCode, digestId, deliveries, queueEntry } = state;
  const groupId = state.groupId ?? queueEntry?.groupId;
  if (groupId) return buildGroupWorkflowId({ tenant, groupId });
  if (digestId || (queueEntry && parsePartitionKey(queueEntry.partitionKey).execution === 'grouped')) return undefined;
  // Only a cancellation ends a notification before its workflow starts.
  const hasStarted =
    queueEntry?.started ||
    (status !== 'QUEUED' && failCode !== 'CANCELLED') ||
    deliveries.some(({ startedAt }) => startedAt);
  return hasStarted ? buildWorkflowId({ tenant, id }) : undefined;
}
