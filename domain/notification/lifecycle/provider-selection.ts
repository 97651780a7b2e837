import type { Channel } from '../../channels/channels.ts';
import {
  canCallProvider,
  getMaxRateWaitMs,
  type ProviderLoad,
  shouldSkipProvider,
} from '../../providers/availability.ts';
import type { ProviderAccount } from '../../providers/provider-account.ts';
import type { ChannelProvider } from '../../providers/routing.ts';
import type { Delivery, Priority } from '../notification.ts';
import { parsePartitionKey } from '../queue-partition.ts';
import type { NotificationUnitOfWork } from '../unit-of-work.ts';
import { sortByAsyncFailureCount } from './async-failure.ts';
import { hasFallbackChannel } from './fallback.ts';

export interface ProviderCandidate extends ChannelProvider, ProviderLoad {}

/** A tenant's providers, as this process sees them now. */
export interface ProviderContext {
  /** The tenant's providers on all channels. */
  accounts: readonly ProviderAccount[];
  isTenantSuspended: boolean;
  /** Returns the candidates in failover order. */
  listCandidates(channel: Channel, priority: Priority): ProviderCandidate[];
}

export interface ProviderSelection {
  provider: ProviderCandidate;
  canFailOver: boolean;
}

/** Returns the first candidate that is not skipped, or else the first that may be called at all. */
export function selectProvider(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  candidates: readonly ProviderCandidate[],
): ProviderSelection | undefined {
  // An account error leads straight to the fallback channel, so no backlog waits for that provider.
  const fallsBackImmediately = ({ openCircuit, pauseMs }: ProviderCandidate): boolean =>
    pauseMs === 0 && openCircuit?.isAccountError === true && hasFallbackChannel(unitOfWork, delivery);
  const callableProviders = sortByAsyncFailureCount(candidates, delivery).filter(
    (candidate) => canCallProvider(candidate, delivery.unknownOutcomes) || fallsBackImmediately(candidate),
  );
  const preferredProviders = callableProviders.filter((candidate) => !shouldSkipProvider(candidate));
  // After an unknown outcome, prefer the same provider if it deduplicates requests.
  const idempotentRetryProvider = preferredProviders.find(
    ({ account, capabilities }) => account.id === delivery.uncertainProviderId && capabilities.idempotent,
  );
  const provider = idempotentRetryProvider ?? preferredProviders[0] ?? callableProviders[0];
  return provider && { provider, canFailOver: preferredProviders.length > 1 };
}

export function getAllowedRateWaitMs({ notification, queueEntry }: NotificationUnitOfWork): number {
  return getMaxRateWaitMs(
    notification.priority,
    parsePartitionKey(queueEntry?.partitionKey ?? '').blockedAtVersion !== undefined,
  );
}

export function isRateLimited(unitOfWork: NotificationUnitOfWork, { rateBacklogMs }: ProviderCandidate): boolean {
  return rateBacklogMs > 0 && rateBacklogMs > getAllowedRateWaitMs(unitOfWork);
}
