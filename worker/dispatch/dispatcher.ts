import { setTimeout } from 'node:timers/promises';
import { v7 as createTimeOrderedUuid } from 'uuid';
import type { GroupRef } from '../../domain/notification/notification.ts';
import { parsePartitionKey, type QueuePartition } from '../../domain/notification/queue-partition.ts';
import type { TenantConfig } from '../../domain/tenants/tenant.ts';
import type { Logger } from '../../lib/logger.ts';
import { startPollingLoop } from '../../lib/polling-loop.ts';
import type { ProviderMonitor } from '../../services/sending/provider-monitor.ts';
import { findDuePartitions, unblockDueRows } from '../../store/cross-tenant.ts';
import { deleteGroupJob } from '../../store/queue/groups.ts';
import { type ClaimedNotification, claimFromPartition, requeueNotifications } from '../../store/queue/queue.ts';
import type { Store } from '../../store/store.ts';
import { getTenantConfig } from '../../store/tenants/tenant-config.ts';
import type { WorkflowClient } from '../temporal/workflow-client.ts';
import { type Admission, createAdmissionControl } from './admission.ts';
import { createRowDeferrer } from './deferrals.ts';
import { createPartitionScheduler } from './partition-scheduler.ts';
import type { Permits } from './permits.ts';
import { startRemoteAttemptMonitor } from './remote-attempts.ts';

const POLL_INTERVAL_MS = 500;
/** A start also fails when Temporal is overloaded, and new groups would take the CPU time that it needs to catch up. */
const GROUP_BACKOFF_MS = 5_000;
const UNBLOCK_BATCH_SIZE = 2_000;

export interface DispatcherDependencies {
  store: Store;
  workflows: WorkflowClient;
  permits: Permits;
  providerMonitor: ProviderMonitor;
  log: Logger;
}

interface PlannedClaim {
  partition: QueuePartition;
  tenantConfig: TenantConfig;
  isGrouped: boolean;
  limit: number;
  admission: Admission;
}

type RowDeferrer = ReturnType<typeof createRowDeferrer>;

/** Starts the workflows of queued notifications in priority order, round-robin across tenants within a priority. */
export function startDispatcher(dependencies: DispatcherDependencies): { stop(): Promise<void> } {
  const { store, workflows, permits, providerMonitor, log } = dependencies;
  const scheduler = createPartitionScheduler();
  const admitRows = createAdmissionControl(providerMonitor);
  const pendingStarts = new Set<Promise<void>>();
  const remoteAttemptMonitor = startRemoteAttemptMonitor(store, permits, log);
  let startFailure: unknown;
  let groupBackoffEndsAt = 0;

  async function planClaim(partition: QueuePartition, tenantCount: number): Promise<PlannedClaim | undefined> {
    const isGrouped = parsePartitionKey(partition.partitionKey).execution === 'grouped';
    if (isGrouped && partition.priority !== 'critical' && performance.now() < groupBackoffEndsAt) return undefined;
    const permittedCount = isGrouped
      ? permits.groups.countAvailableRows(partition)
      : Math.ceil(permits.countAvailablePermits(partition) / tenantCount);
    if (permittedCount === 0) return undefined;
    const tenantConfig = await getTenantConfig(store, partition.tenant);
    const admission = admitRows(partition, tenantConfig.providers);
    const limit = Math.min(permittedCount, admission.rowCount);
    return limit > 0 ? { partition, tenantConfig, isGrouped, limit, admission } : undefined;
  }

  async function handleStartFailure(
    error: unknown,
    tenant: string,
    rows: readonly ClaimedNotification[],
  ): Promise<void> {
    startFailure = error;
    groupBackoffEndsAt = performance.now() + GROUP_BACKOFF_MS;
    // If the requeue also fails, the reconciler or the group's job recovers the rows.
    await requeueNotifications(
      store,
      tenant,
      rows.map(({ id }) => id),
    ).catch(() => undefined);
  }

  async function startIndividual(
    partition: QueuePartition,
    row: ClaimedNotification,
    deferRow: RowDeferrer,
  ): Promise<void> {
    const { quietHours: _quietHours, ...workflowInput } = row.workflowInput;
    const ref = { tenant: partition.tenant, id: row.id };
    permits.acquirePermit(partition, ref);
    if (partition.priority === 'critical') store.priorityGate.hold(ref.id);
    try {
      if (await deferRow(row)) permits.releasePermit(ref);
      else if (!(await workflows.start(ref, workflowInput, partition.priority, row.wasRequeued))) {
        permits.markRemote(ref);
        remoteAttemptMonitor.wake();
      }
    } catch (error) {
      await handleStartFailure(error, ref.tenant, [row]);
      permits.releasePermit(ref);
    }
  }

  async function startGroup(
    partition: QueuePartition,
    ref: GroupRef,
    rows: readonly ClaimedNotification[],
    deferRow: RowDeferrer,
  ): Promise<void> {
    permits.groups.recordGroupSize(partition, rows.length);
    try {
      if ((await Promise.all(rows.map(deferRow))).every(Boolean)) {
        await deleteGroupJob(store, ref);
        permits.groups.releasePermit(ref);
      } else if (!(await workflows.startGroup(ref, partition.priority))) {
        permits.groups.markRemote(ref);
        remoteAttemptMonitor.wake();
      }
    } catch (error) {
      await handleStartFailure(error, ref.tenant, rows);
      permits.groups.releasePermit(ref);
    }
  }

  function trackStart(start: Promise<void>): void {
    const trackedStart = start.finally(() => pendingStarts.delete(trackedStart));
    pendingStarts.add(trackedStart);
  }

  async function claimAndStart({ partition, tenantConfig, isGrouped, limit, admission }: PlannedClaim): Promise<void> {
    const ref = isGrouped ? { tenant: partition.tenant, groupId: createTimeOrderedUuid() } : undefined;
    let rows: ClaimedNotification[] = [];
    if (ref) permits.groups.acquirePermit(partition, ref);
    try {
      rows = await claimFromPartition(store, partition, { limit, groupId: ref?.groupId, isProbe: admission.isProbe });
    } finally {
      if (ref && rows.length === 0) permits.groups.releasePermit(ref);
    }
    admission.recordClaim(rows.length);
    if (rows.length === limit) addPartition(partition);
    const deferRow = createRowDeferrer(dependencies, partition, tenantConfig);
    if (!ref) for (const row of rows) trackStart(startIndividual(partition, row, deferRow));
    else if (rows.length > 0) trackStart(startGroup(partition, ref, rows, deferRow));
  }

  function addPartition(partition: QueuePartition): void {
    scheduler.add(partition);
    dispatchLoop.wake();
  }

  async function dispatch(): Promise<boolean> {
    if (startFailure) {
      await workflows.checkHealth();
      log.warn({ err: startFailure }, 'Failed to start workflow; retrying');
      startFailure = undefined;
      await setTimeout(POLL_INTERVAL_MS);
    }
    const next = await scheduler.takeNext(planClaim);
    if (!next) return false;
    const claim = claimAndStart(next);
    // A group's claim takes tens of milliseconds, which a critical row must not wait for. A limited admission is awaited,
    // so that the next one counts it.
    if (next.isGrouped && next.admission.rowCount === Number.POSITIVE_INFINITY)
      trackStart(claim.catch((error: unknown) => log.warn({ err: error }, 'Failed to claim a group; retrying')));
    else await claim;
    return true;
  }

  const dispatchLoop = startPollingLoop(log, {
    name: 'Starting workflows',
    intervalMs: POLL_INTERVAL_MS,
    run: dispatch,
  });
  const queuePollLoop = startPollingLoop(log, {
    name: 'Reading the queue',
    intervalMs: POLL_INTERVAL_MS,
    async run() {
      const partitions = await findDuePartitions(store);
      partitions.forEach(scheduler.add);
      dispatchLoop.wake();
      const hasBlockedRows = partitions.some(({ partitionKey }) => parsePartitionKey(partitionKey).blockedAtVersion);
      return hasBlockedRows && (await unblockDueRows(store, UNBLOCK_BATCH_SIZE)) > 0;
    },
  });
  permits.onPermitAvailable = dispatchLoop.wake;
  store.listeners.onEnqueued = addPartition;

  return {
    async stop() {
      store.listeners.onEnqueued = undefined;
      await Promise.all([queuePollLoop.stop(), dispatchLoop.stop(), remoteAttemptMonitor.stop()]);
      // A claim that is still pending adds its start.
      while (pendingStarts.size > 0) await Promise.all(pendingStarts);
    },
  };
}
