import { PRIORITIES } from '../../domain/notification/notification.ts';
import { getPartitionId, type QueuePartition } from '../../domain/notification/queue-partition.ts';

/** The partitions that may have due rows: by priority, then round-robin over tenants and over each tenant's partitions. */
export interface PartitionScheduler {
  add(partition: QueuePartition): void;
  /** Removes and returns the next partition for which `evaluate` returns a result. */
  takeNext<Result>(
    evaluate: (partition: QueuePartition, tenantCount: number) => Promise<Result | undefined>,
  ): Promise<Result | undefined>;
}

export function createPartitionScheduler(): PartitionScheduler {
  // Round-robin relies on Map insertion order: a tenant or partition that was served is reinserted at the end.
  const readyPartitions = new Map(
    PRIORITIES.map((priority) => [priority, new Map<string, Map<string, QueuePartition>>()]),
  );
  return {
    add(partition) {
      const tenants = readyPartitions.get(partition.priority);
      tenants?.set(
        partition.tenant,
        (tenants.get(partition.tenant) ?? new Map()).set(getPartitionId(partition), partition),
      );
    },
    async takeNext(evaluate) {
      for (const tenants of readyPartitions.values()) {
        for (const [tenant, partitions] of tenants) {
          for (const [partitionId, partition] of partitions) {
            const result = await evaluate(partition, tenants.size);
            if (result === undefined) continue;
            partitions.delete(partitionId);
            tenants.delete(tenant);
            if (partitions.size > 0) tenants.set(tenant, partitions);
            return result;
          }
        }
      }
      return undefined;
    },
  };
}
