import { requeueIfBlocked } from '../../domain/notification/lifecycle/backpressure.ts';
import { deferInQueue } from '../../domain/notification/lifecycle/deferral.ts';
import { parsePartitionKey, type QueuePartition } from '../../domain/notification/queue-partition.ts';
import { canCallProvider, getMaxRateWaitMs } from '../../domain/providers/availability.ts';
import { findQuietHoursEnd } from '../../domain/recipients/quiet-hours.ts';
import type { TenantConfig } from '../../domain/tenants/tenant.ts';
import type { ProviderMonitor } from '../../services/sending/provider-monitor.ts';
import type { ClaimedNotification } from '../../store/queue/queue.ts';
import type { Store } from '../../store/store.ts';

/** A cheap guess from the partition's key. The rules then decide for each row. */
function mayBeBlocked(
  monitor: ProviderMonitor,
  { priority, partitionKey }: QueuePartition,
  { providers }: TenantConfig,
): boolean {
  const { execution, providerNames, blockedAtVersion } = parsePartitionKey(partitionKey);
  const loads = providers
    .filter(({ name }) => providerNames.includes(name))
    .map((account) => monitor.getLoad(account, priority, execution === 'grouped'));
  const maxRateWaitMs = getMaxRateWaitMs(priority, blockedAtVersion !== undefined);
  return (
    providerNames.length > 0 && loads.every((load) => !canCallProvider(load, 0) || load.rateBacklogMs > maxRateWaitMs)
  );
}

/**
 * Returns a function that requeues a claimed row if it could only wait, for the end of quiet hours or for a provider,
 * so that a backlog starts no workflows. The function resolves to true if it did.
 */
export function createRowDeferrer(
  { store, providerMonitor }: { store: Store; providerMonitor: ProviderMonitor },
  partition: QueuePartition,
  tenantConfig: TenantConfig,
): (row: ClaimedNotification) => Promise<boolean> {
  const isGrouped = parsePartitionKey(partition.partitionKey).execution === 'grouped';
  const providerContext =
    mayBeBlocked(providerMonitor, partition, tenantConfig) &&
    providerMonitor.createProviderContext(tenantConfig, isGrouped);
  return async ({ id, workflowInput: { quietHours } }) => {
    const activeQuietHours = findQuietHoursEnd(quietHours, new Date()) && quietHours;
    if (!activeQuietHours && !providerContext) return false;
    return store.updateNotification({ tenant: partition.tenant, id, ...(isGrouped && { isGrouped }) }, (unitOfWork) => {
      if (activeQuietHours && deferInQueue(unitOfWork, activeQuietHours)) return true;
      // A row that has been attempted keeps the id of its group, so that group's workflow must start.
      const keepsGroup = isGrouped && unitOfWork.notification.deliveries.some(({ startedAt }) => startedAt);
      return providerContext !== false && !keepsGroup && requeueIfBlocked(unitOfWork, providerContext);
    });
  };
}
