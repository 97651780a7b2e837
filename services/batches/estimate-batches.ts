import { type Backlog, type BatchEstimate, estimateBacklogs, type RateLimit } from '../../domain/batches/estimate.ts';
import type { WorkloadSegment } from '../../domain/batches/workload.ts';
import type { Priority } from '../../domain/notification/notification.ts';
import { parsePartitionKey } from '../../domain/notification/queue-partition.ts';
import { getRatePerSecond } from '../../domain/providers/availability.ts';
import {
  countDueRows,
  listUnpackingBatchIds,
  listWaitingPartitions,
  readBatchSchedules,
} from '../../store/batches/backlogs.ts';
import { type BatchView, readBatch } from '../../store/batches/batches.ts';
import type { Store } from '../../store/store.ts';
import { getTenantConfig } from '../../store/tenants/tenant-config.ts';

export type EstimatedBatch = BatchView & { estimate: BatchEstimate | null };

/** For rows that are known only by their count. */
function createUnscheduledSegment(
  rowCount: number,
  providerNames: readonly string[],
  priority: Priority,
): WorkloadSegment {
  const lifetimeMs = Number.POSITIVE_INFINITY;
  return {
    rowCount,
    providerNames: [...providerNames],
    priority,
    firstReleaseAt: 0,
    lastReleaseAt: 0,
    expiresAt: null,
    lifetimeMs,
  };
}

/** Reads the tenant's other rows that wait for one of the providers of `limits`. */
async function readCompetingBacklogs(
  store: Store,
  tenant: string,
  limits: readonly RateLimit[],
  excludedBatchIds: readonly string[],
): Promise<Backlog[]> {
  const isLimited = ({ providerNames }: { providerNames: readonly string[] }): boolean =>
    limits.some(({ providerName }) => providerNames.includes(providerName));
  // In this order, so that a batch whose unpacking ends in between is found in the queue.
  const unpackingIds = await listUnpackingBatchIds(store, tenant);
  const partitions = (await listWaitingPartitions(store, tenant))
    .map((partition) => ({ ...partition, ...parsePartitionKey(partition.partitionKey) }))
    .filter(isLimited);
  const batchIds = [...unpackingIds, ...partitions.flatMap(({ batchId }) => batchId ?? [])];
  const schedules = await readBatchSchedules(
    store,
    tenant,
    batchIds.filter((id) => !excludedBatchIds.includes(id)),
  );

  const backlogs: Backlog[] = [];
  for (const [batchId, { workload, ...schedule }] of schedules) {
    if (!workload?.some(isLimited)) continue;
    const batch = await readBatch(store, { tenant, batchId });
    if (batch) backlogs.push({ ...schedule, workload, queuedCount: batch.view.queued });
  }
  const partitionsWithoutWorkload = partitions.filter(
    ({ batchId }) => !batchId || (schedules.has(batchId) && !schedules.get(batchId)?.workload),
  );
  for (const { priority, partitionKey, rowCount } of await countDueRows(store, tenant, partitionsWithoutWorkload)) {
    const segment = createUnscheduledSegment(rowCount, parsePartitionKey(partitionKey).providerNames, priority);
    backlogs.push({ workload: [segment], queuedCount: rowCount, acceptedAt: 0 });
  }
  return backlogs;
}

/** Returns one estimate for each of `backlogs`, which are those of `batchIds` or are not stored. */
async function estimateWithCompetitors(
  store: Store,
  tenant: string,
  backlogs: readonly Backlog[],
  batchIds: readonly string[],
): Promise<(BatchEstimate | null)[]> {
  const usedNames = new Set(backlogs.flatMap(({ workload }) => workload.flatMap(({ providerNames }) => providerNames)));
  const limits = (await getTenantConfig(store, tenant)).providers
    .filter(({ name, ratePerSecond }) => ratePerSecond && usedNames.has(name))
    .map((account) => ({
      providerName: account.name,
      getRatePerSecond: (priority: Priority) => getRatePerSecond(account, priority) ?? Number.POSITIVE_INFINITY,
    }));
  const competitors = limits.length > 0 ? await readCompetingBacklogs(store, tenant, limits, batchIds) : [];
  return estimateBacklogs([...backlogs, ...competitors], limits, Date.now()).slice(0, backlogs.length);
}

/** Estimates a batch as if it were accepted now. */
export async function estimateWorkload(
  store: Store,
  tenant: string,
  workload: readonly WorkloadSegment[],
): Promise<BatchEstimate | null> {
  const queuedCount = workload.reduce((total, { rowCount }) => total + rowCount, 0);
  const [estimate] = await estimateWithCompetitors(
    store,
    tenant,
    [{ workload, queuedCount, acceptedAt: Date.now() }],
    [],
  );
  return estimate ?? null;
}

/** Only a running batch has an estimate. */
export async function addEstimates(
  store: Store,
  tenant: string,
  views: readonly BatchView[],
): Promise<EstimatedBatch[]> {
  const runningViews = views.filter(({ state }) => state === 'RUNNING');
  const batchIds = runningViews.map(({ batchId }) => batchId);
  if (batchIds.length === 0) return views.map((view) => ({ ...view, estimate: null }));
  const schedules = await readBatchSchedules(store, tenant, batchIds);
  const backlogs = runningViews.map(({ batchId, rows, queued, createdAt }) => {
    const schedule = schedules.get(batchId);
    const workload = schedule?.workload ?? [createUnscheduledSegment(rows, [], 'bulk')];
    return { acceptedAt: createdAt.getTime(), ...schedule, workload, queuedCount: queued };
  });
  const summarizedIds = batchIds.filter((batchId) => schedules.get(batchId)?.workload);
  const estimates = await estimateWithCompetitors(store, tenant, backlogs, summarizedIds);
  return views.map((view) => ({ ...view, estimate: estimates[runningViews.indexOf(view)] ?? null }));
}

export async function addEstimate(store: Store, tenant: string, view: BatchView): Promise<EstimatedBatch> {
  const [batch] = await addEstimates(store, tenant, [view]);
  return { ...view, estimate: batch?.estimate ?? null };
}
