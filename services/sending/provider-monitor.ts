import type { ProviderContext } from '../../domain/notification/lifecycle/provider-selection.ts';
import type { Priority } from '../../domain/notification/notification.ts';
import type { ProviderLoad } from '../../domain/providers/availability.ts';
import type { ProviderAccount } from '../../domain/providers/provider-account.ts';
import type { TenantConfig } from '../../domain/tenants/tenant.ts';
import { getChannelProviders } from '../../providers/channel-providers.ts';
import type { Store } from '../../store/store.ts';
import { type CircuitBreakers, createCircuitBreakers } from './circuit-breakers.ts';
import { createRateLimiters, type RateLimiters } from './provider-rate-limit.ts';

/** What this process knows about its providers. Its activities write it, and they and its dispatcher read it. */
export interface ProviderMonitor {
  breakers: CircuitBreakers;
  rateLimiters: RateLimiters;
  getLoad(account: ProviderAccount, priority: Priority, isGrouped: boolean): ProviderLoad;
  createProviderContext(tenantConfig: TenantConfig, isGrouped: boolean): ProviderContext;
}

export function createProviderMonitor(store: Store): ProviderMonitor {
  const breakers = createCircuitBreakers();
  const rateLimiters = createRateLimiters(store);
  const getLoad: ProviderMonitor['getLoad'] = (account, priority, isGrouped) => ({
    openCircuit: breakers.getOpenCircuit(account),
    pauseMs: priority === 'critical' ? 0 : breakers.getPauseMs(account, isGrouped),
    rateBacklogMs: rateLimiters.getBacklogMs(account, priority),
  });
  return {
    breakers,
    rateLimiters,
    getLoad,
    createProviderContext: ({ providers, restrictions }, isGrouped) => ({
      accounts: providers,
      isTenantSuspended: restrictions.suspended,
      listCandidates: (channel, priority) =>
        getChannelProviders(providers, channel).map((provider) => ({
          ...provider,
          ...getLoad(provider.account, priority, isGrouped),
        })),
    }),
  };
}
