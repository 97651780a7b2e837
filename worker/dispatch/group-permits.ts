import type { GroupRef } from '../../domain/notification/notification.ts';
import { getPartitionId, type QueuePartition } from '../../domain/notification/queue-partition.ts';

const MAX_GROUP_SIZE = 500;
/** Limits groups whose first attempts are incomplete. More than one, so that a slow gateway is kept busy. */
const MAX_GROUPS_PER_PARTITION = 3;
const MAX_GROUPS = 24;
/** After a group that is not full, rows collect for this long, so that a steady stream still shares workflows. */
const COLLECTION_DELAY_MS = 250;
/** Releases the permit of a group that never reports. It exceeds the duration of a pass. */
const PERMIT_TIMEOUT_MS = 60_000;

interface PermitHolder {
  ref: GroupRef;
  partitionId: string;
  isRemote: boolean;
  timer: NodeJS.Timeout;
}

/** Limits group starts, so that a backlog stays in PostgreSQL, where another worker can take it. */
export interface GroupPermits {
  /** Returns the number of rows that a new group of `partition` may claim now. */
  countAvailableRows(partition: QueuePartition): number;
  acquirePermit(partition: QueuePartition, ref: GroupRef): void;
  /** Delays the partition's next group if this one is not full. */
  recordGroupSize(partition: QueuePartition, rowCount: number): void;
  releasePermit(ref: GroupRef): void;
  pausePartition(partition: QueuePartition, durationMs: number): void;
  /** Marks a group that was not started eagerly. Any worker can run it, so it may never report here. */
  markRemote(ref: GroupRef): void;
  listRemoteGroups(): GroupRef[];
}

export function createGroupPermits(onPermitAvailable: () => void): GroupPermits {
  const holders = new Map<string, PermitHolder>();
  const pauseTimers = new Map<string, NodeJS.Timeout>();

  function releasePermit({ groupId }: GroupRef): void {
    clearTimeout(holders.get(groupId)?.timer);
    if (holders.delete(groupId)) onPermitAvailable();
  }

  function endPause(partitionId: string): void {
    pauseTimers.delete(partitionId);
    onPermitAvailable();
  }

  function pausePartition(partition: QueuePartition, durationMs: number): void {
    const partitionId = getPartitionId(partition);
    clearTimeout(pauseTimers.get(partitionId));
    pauseTimers.set(partitionId, setTimeout(endPause, durationMs, partitionId).unref());
  }

  return {
    releasePermit,
    pausePartition,
    countAvailableRows(partition) {
      const partitionId = getPartitionId(partition);
      const groupCount = [...holders.values()].filter((holder) => holder.partitionId === partitionId).length;
      // A partition's further groups leave half of the permits to the first groups of the others.
      const totalLimit = groupCount === 0 ? MAX_GROUPS : MAX_GROUPS / 2;
      const isAvailable =
        groupCount < MAX_GROUPS_PER_PARTITION && (holders.size < totalLimit || partition.priority === 'critical');
      return isAvailable && !pauseTimers.has(partitionId) ? MAX_GROUP_SIZE : 0;
    },
    acquirePermit(partition, ref) {
      const partitionId = getPartitionId(partition);
      const timer = setTimeout(releasePermit, PERMIT_TIMEOUT_MS, ref).unref();
      holders.set(ref.groupId, { ref, partitionId, isRemote: false, timer });
    },
    recordGroupSize(partition, rowCount) {
      if (rowCount < MAX_GROUP_SIZE && !pauseTimers.has(getPartitionId(partition)))
        pausePartition(partition, COLLECTION_DELAY_MS);
    },
    markRemote({ groupId }) {
      const holder = holders.get(groupId);
      if (holder) holder.isRemote = true;
    },
    listRemoteGroups: () => [...holders.values()].filter(({ isRemote }) => isRemote).map(({ ref }) => ref),
  };
}
