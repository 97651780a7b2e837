import { buildWorkflowId } from '../../domain/notification/ids.ts';
import type { NotificationRef } from '../../domain/notification/notification.ts';
import { getPartitionId, parsePartitionKey, type QueuePartition } from '../../domain/notification/queue-partition.ts';
import type { DispatchBackpressure } from '../../services/worker-context.ts';
import { createGroupPermits, type GroupPermits } from './group-permits.ts';

/** Limit on workflows that have started but not yet called a gateway. Low, since a critical one queues behind them. */
const MAX_STARTING = 16;
const RESERVED_FOR_CRITICAL = 8;
/** Workflows that start together share database commits, so under load permits are granted in batches. */
const MIN_START_BATCH_SIZE = 10;
/** Limit on concurrent first attempts. Each holds a workflow task slot. */
export const MAX_IN_FLIGHT = 400;
/** Releases the permit of a workflow that runs in this process but never reaches its first attempt. */
const PERMIT_TIMEOUT_MS = 5_000;
/** Another worker's wait for a rate limit or a directory looks like a slow start, and must not block other partitions. */
const REMOTE_START_TIMEOUT_MS = 2_000;
/** Replaces `PERMIT_TIMEOUT_MS` for a remote workflow, whose task can also be waiting for a free worker. */
const REMOTE_PERMIT_TIMEOUT_MS = 60_000;

interface PermitHolder {
  partitionId: string;
  isStarting: boolean;
  pendingWaitCount: number;
  /** True once an activity of the workflow has reported to this process. */
  isLocal: boolean;
  /** Set while the workflow may be running on another worker. */
  remoteRef?: NotificationRef;
  timer: NodeJS.Timeout;
}

/** Limits workflow starts, so that a backlog stays in PostgreSQL and does not delay critical notifications. */
export interface Permits extends DispatchBackpressure {
  countAvailablePermits(partition: QueuePartition): number;
  acquirePermit(partition: QueuePartition, ref: NotificationRef): void;
  /** Marks a workflow that was not started eagerly. Any worker can run it, so its activities may never report here. */
  markRemote(ref: NotificationRef): void;
  listRemoteWorkflows(): NotificationRef[];
  /** Records that the first attempt of a remote workflow has begun. */
  markRemoteAttemptStarted(ref: NotificationRef): void;
  groups: GroupPermits;
  onPermitAvailable?: () => void;
}

function adjustCount(counts: Map<string, number>, partitionId: string, delta: number): void {
  const count = (counts.get(partitionId) ?? 0) + delta;
  if (count === 0) counts.delete(partitionId);
  else counts.set(partitionId, count);
}

export function createPermits(): Permits {
  const holders = new Map<string, PermitHolder>();
  const inFlightCounts = new Map<string, number>();
  const connectionWaitCounts = new Map<string, number>();
  let startingCount = 0;

  function endStartPhase(holder: PermitHolder): void {
    if (holder.isStarting) startingCount -= 1;
    holder.isStarting = false;
    permits.onPermitAvailable?.();
  }

  function releaseById(workflowId: string): void {
    const holder = holders.get(workflowId);
    if (!holder) return;
    if (holder.pendingWaitCount === 0) {
      clearTimeout(holder.timer);
      holders.delete(workflowId);
      adjustCount(inFlightCounts, holder.partitionId, -1);
    }
    endStartPhase(holder);
  }

  function scheduleRelease(workflowId: string, delayMs: number): NodeJS.Timeout {
    return setTimeout(releaseById, delayMs, workflowId).unref();
  }

  const groups = createGroupPermits(() => permits.onPermitAvailable?.());
  const permits: Permits = {
    groups,
    releaseGroupPermit: groups.releasePermit,
    pausePartition: groups.pausePartition,
    countAvailablePermits(partition) {
      const partitionId = getPartitionId(partition);
      // A partition with several providers is not paused, or the busy provider would block the others.
      if (connectionWaitCounts.has(partitionId) && parsePartitionKey(partition.partitionKey).providerNames.length === 1)
        return 0;
      // Limits the partition's in-flight count to the unused part of `MAX_IN_FLIGHT`, so one slow gateway holds at most
      // half of the permits.
      const partitionCapacity = Math.ceil((MAX_IN_FLIGHT - holders.size - (inFlightCounts.get(partitionId) ?? 0)) / 2);
      const isCritical = partition.priority === 'critical';
      const availableStarts = MAX_STARTING + (isCritical ? RESERVED_FOR_CRITICAL : 0) - startingCount;
      return isCritical || availableStarts >= MIN_START_BATCH_SIZE
        ? Math.max(0, Math.min(availableStarts, partitionCapacity))
        : 0;
    },
    acquirePermit(partition, ref) {
      const workflowId = buildWorkflowId(ref);
      if (holders.has(workflowId)) return;
      holders.set(workflowId, {
        partitionId: getPartitionId(partition),
        isStarting: true,
        pendingWaitCount: 0,
        isLocal: false,
        timer: scheduleRelease(workflowId, PERMIT_TIMEOUT_MS),
      });
      adjustCount(inFlightCounts, getPartitionId(partition), 1);
      startingCount += 1;
    },
    releasePermit: (ref) => releaseById(buildWorkflowId(ref)),
    markRemote(ref) {
      const workflowId = buildWorkflowId(ref);
      const holder = holders.get(workflowId);
      if (!holder || holder.isLocal) return;
      holder.remoteRef = ref;
      clearTimeout(holder.timer);
      holder.timer = setTimeout(() => {
        holder.timer = scheduleRelease(workflowId, REMOTE_PERMIT_TIMEOUT_MS);
        endStartPhase(holder);
      }, REMOTE_START_TIMEOUT_MS).unref();
    },
    listRemoteWorkflows: () => [...holders.values()].flatMap(({ remoteRef }) => remoteRef ?? []),
    markRemoteAttemptStarted(ref) {
      const holder = holders.get(buildWorkflowId(ref));
      if (holder?.isStarting) endStartPhase(holder);
    },
    async trackIoWait(ref, waitKind, promise) {
      const workflowId = buildWorkflowId(ref);
      const holder = holders.get(workflowId);
      if (!holder) return promise;
      if (holder.remoteRef) {
        clearTimeout(holder.timer);
        holder.timer = scheduleRelease(workflowId, PERMIT_TIMEOUT_MS);
        holder.remoteRef = undefined;
      }
      holder.isLocal = true;
      holder.pendingWaitCount += 1;
      if (waitKind === 'connection') adjustCount(connectionWaitCounts, holder.partitionId, 1);
      endStartPhase(holder);
      try {
        return await promise;
      } finally {
        holder.pendingWaitCount -= 1;
        if (waitKind === 'connection') adjustCount(connectionWaitCounts, holder.partitionId, -1);
        holder.timer.refresh();
        permits.onPermitAvailable?.();
      }
    },
  };
  return permits;
}
