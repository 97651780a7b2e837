import type { AddressField } from '../domain/channels/address-fields.ts';
import { type Channel, getChannelDescriptor } from '../domain/channels/channels.ts';
import type { ProviderAccount } from '../domain/providers/provider-account.ts';
import { type ChannelProvider, findProvidersForChannel, getAddressField } from '../domain/providers/routing.ts';
import { getProviderType } from './registry.ts';

function toChannelProvider(account: ProviderAccount, channel: Channel): ChannelProvider {
  const type = getProviderType(account);
  return {
    account,
    channel,
    capabilities: type.getCapabilities(account.config, channel),
    supportsAddress: (address) => type.supportsAddress?.(account.config, address) ?? true,
    validateContent: (content) => type.validateContent?.(account.config, channel, content),
  };
}

/** Returns the providers of `channel` in failover order, as input for the rules in `domain/providers/routing.ts`. */
export function getChannelProviders(accounts: readonly ProviderAccount[], channel: Channel): ChannelProvider[] {
  return findProvidersForChannel(accounts, channel).map((account) => toChannelProvider(account, channel));
}

/** Returns the address fields that `accounts` support on `channel`, in order of preference. */
export function getAddressFields(accounts: readonly ProviderAccount[], channel: Channel): AddressField[] {
  const fields = getChannelProviders(accounts, channel).map(getAddressField);
  return [...fields, getChannelDescriptor(channel).addressField].filter((field) => field !== undefined);
}

/** True if `url` is on the `webhookHosts` of one of `accounts`. */
export function isProviderWebhook(accounts: readonly ProviderAccount[], url: string): boolean {
  return accounts.some((account) => getProviderType(account).supportsAddress?.(account.config, url));
}
