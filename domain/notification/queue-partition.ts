import { hash } from 'node:crypto';
import type { ProviderAccount } from '../providers/provider-account.ts';
import type { Execution, Priority } from './notification.ts';

/** The queue rows of one tenant, priority and `PartitionKeyFields`. */
export interface QueuePartition {
  tenant: string;
  priority: Priority;
  partitionKey: string;
}

export interface PartitionKeyFields {
  execution: Execution;
  /** The first provider of each channel. In a blocked partition, the providers that its rows wait for. */
  providerNames: readonly string[];
  /** Each batch has its own partitions, so that it can be paused and is scheduled fairly among other batches. */
  batchId?: string;
  /** Set if the partition is blocked: `hashProviderVersions` at that time, so that saving any provider unblocks it. */
  blockedAtVersion?: string;
}

/** The part of a key that marks a blocked partition. Valid in JavaScript and in PostgreSQL. */
export const BLOCKED_MARKER_PATTERN = '~([0-9a-f]+)~';

const KEY_PATTERN = new RegExp(`^(\\*)?(?:${BLOCKED_MARKER_PATTERN})?([^#]*)(?:#(.+))?$`);

/** The format is stored: `*` if grouped, `~version~` if blocked, the names joined by `+`, and `#batchId`. */
export function buildPartitionKey({ execution, providerNames, batchId, blockedAtVersion }: PartitionKeyFields): string {
  return [
    execution === 'grouped' ? '*' : '',
    blockedAtVersion ? `~${blockedAtVersion}~` : '',
    [...new Set(providerNames)].join('+'),
    batchId ? `#${batchId}` : '',
  ].join('');
}

export function parsePartitionKey(partitionKey: string): PartitionKeyFields {
  const [, groupMarker, blockedAtVersion, names, batchId] = KEY_PATTERN.exec(partitionKey) ?? [];
  const providerNames = names ? names.split('+') : [];
  return { execution: groupMarker ? 'grouped' : 'individual', providerNames, batchId, blockedAtVersion };
}

export function getPartitionId({ tenant, priority, partitionKey }: QueuePartition): string {
  return `${tenant} ${priority} ${partitionKey}`;
}

export function hashProviderVersions(accounts: readonly ProviderAccount[]): string {
  return hash('md5', accounts.map(({ id, version }) => `${id}:${version}`).join()).slice(0, 8);
}
