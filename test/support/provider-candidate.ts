import type { FailoverContext } from '../../domain/notification/lifecycle/next-send-action.ts';
import type { ProviderCandidate } from '../../domain/notification/lifecycle/provider-selection.ts';
import { providerSettingsSchema } from '../../domain/providers/provider-account.ts';

const SETTINGS = providerSettingsSchema.parse({ type: 'http', channels: ['EMAIL'], config: {} });

export const OPEN_CIRCUIT = { isOutage: false, isAccountError: false, openMs: 0, idleMs: 0 };
export const OUTAGE = { ...OPEN_CIRCUIT, isOutage: true };

/** A provider that reaches the email addresses of `createNotificationFixture`, on any channel. */
export function buildCandidate(
  name: string,
  overrides: Partial<ProviderCandidate> = {},
  settings = {},
): ProviderCandidate {
  return {
    account: { ...SETTINGS, id: name, name, version: 1, retired: [], ...settings },
    channel: 'EMAIL',
    capabilities: { receipts: 'none', idempotent: false, addressField: 'email' },
    validateContent: () => undefined,
    pauseMs: 0,
    rateBacklogMs: 0,
    ...overrides,
  };
}

export function buildFailoverContext(
  candidates: ProviderCandidate[],
  overrides: Partial<FailoverContext> = {},
): FailoverContext {
  return {
    accounts: candidates.map(({ account }) => account),
    isTenantSuspended: false,
    testRecipients: {},
    listCandidates: (channel) => candidates.filter((candidate) => candidate.channel === channel),
    markCallStarted() {},
    tryReserveConnection: () => true,
    isEmailPrepared: () => true,
    triedProviderIds: new Set(),
    ...overrides,
  };
}
