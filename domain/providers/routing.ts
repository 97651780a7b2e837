import type { AddressField } from '../channels/address-fields.ts';
import { type Channel, getChannelDescriptor, isSmsChannel } from '../channels/channels.ts';
import type { MessageContent } from '../channels/message-content.ts';
import { listCopies } from '../notification/email-options.ts';
import type { Destination, RenderedMessage } from '../notification/unit-of-work.ts';
import { getPhoneCountry } from '../recipients/addresses.ts';
import { describeNonMobileNumber } from '../recipients/phone-numbers.ts';
import { describeUnsupportedFields, type RoutableMessage } from './field-support.ts';
import type { ChannelCapabilities } from './gateway.ts';
import { extractLinkHosts, isWithinDomain } from './links.ts';
import { LOG_PROVIDER_TYPE, type ProviderAccount } from './provider-account.ts';

/** A provider on one channel, with what its adapter supports there. */
export interface ChannelProvider {
  account: ProviderAccount;
  channel: Channel;
  capabilities: ChannelCapabilities;
  supportsAddress?(address: string): boolean;
  /** Returns why the gateway would always reject `content`. */
  validateContent(content: MessageContent): string | undefined;
}

export function isLogProvider({ type }: ProviderAccount): boolean {
  return type === LOG_PROVIDER_TYPE;
}

/** Returns `log` providers only if no real provider serves `channel`, so `log` is never a failover target. */
export function findProvidersForChannel(accounts: readonly ProviderAccount[], channel: Channel): ProviderAccount[] {
  const channelProviders = accounts.filter(({ channels }) => channels.includes(channel));
  return channelProviders.every(isLogProvider)
    ? channelProviders
    : channelProviders.filter((account) => !isLogProvider(account));
}

export function getAddressField({ capabilities, channel }: ChannelProvider): AddressField | undefined {
  return capabilities.addressField ?? getChannelDescriptor(channel).addressField;
}

function matchesRoutingRules({ routing }: ProviderAccount, to: Destination): boolean {
  const matchesFilter = (
    included: string[] | undefined,
    excluded: string[] | undefined,
    matches: (entry: string) => boolean,
  ): boolean => (included?.some(matches) ?? true) && !excluded?.some(matches);
  if (routing && to.field === 'email') {
    const host = to.address.slice(to.address.lastIndexOf('@') + 1);
    return matchesFilter(routing.domains, routing.exceptDomains, (domain) => isWithinDomain(host, domain));
  }
  if (routing && to.field === 'phone') {
    const country = getPhoneCountry(to.address);
    return matchesFilter(routing.countries, routing.exceptCountries, (entry) => entry === country);
  }
  return true;
}

/** Returns why no provider can deliver to `to` on `channel`. */
export function describeUnusableAddress(channel: Channel, to: Destination | undefined): string | undefined {
  const kind = isSmsChannel(channel) && to?.field === 'phone' ? describeNonMobileNumber(to.address) : undefined;
  return kind && `The phone number is ${kind}, and SMS requires a mobile number`;
}

/** True if the provider's adapter can send to `to`, whatever the account's `routing` rules are. */
export function isSupportedDestination(provider: ChannelProvider, to: Destination): boolean {
  if (isLogProvider(provider.account)) return true;
  return getAddressField(provider) === to.field && (provider.supportsAddress?.(to.address) ?? true);
}

/** A `log` provider needs no address. */
export function canReachAddress(provider: ChannelProvider, to: Destination | undefined): boolean {
  if (isLogProvider(provider.account)) return true;
  return to !== undefined && isSupportedDestination(provider, to) && matchesRoutingRules(provider.account, to);
}

/** Returns why `provider` would always reject `message`, or undefined if it accepts it. */
function getRejectionReason(provider: ChannelProvider, message: RoutableMessage): string | undefined {
  const { name, approvedDomains } = provider.account;
  const { content } = message;
  const unsupportedReason = describeUnsupportedFields(provider.capabilities, message);
  if (unsupportedReason) return `Provider ${name} ${unsupportedReason}`;
  const isUnapproved = (host: string): boolean => !approvedDomains?.some((domain) => isWithinDomain(host, domain));
  if (listCopies(message).some((address) => !matchesRoutingRules(provider.account, { field: 'email', address })))
    return `Provider ${name} does not serve the domain of a cc or bcc address`;
  const reason =
    isSmsChannel(provider.channel) && approvedDomains && extractLinkHosts(content.body).some(isUnapproved)
      ? 'The text has a link outside approvedDomains'
      : provider.validateContent(content);
  return reason && `Provider ${name} rejects the content: ${reason}`;
}

interface ProviderEligibility<Provider> {
  /** In failover order. */
  eligibleProviders: Provider[];
  /** One for each provider that rejects the content. */
  rejectionReasons: string[];
}

export function partitionProvidersByContent<Provider extends ChannelProvider>(
  providers: readonly Provider[],
  message: RoutableMessage,
): ProviderEligibility<Provider> {
  const eligibility: ProviderEligibility<Provider> = { eligibleProviders: [], rejectionReasons: [] };
  for (const provider of providers) {
    const reason = getRejectionReason(provider, message);
    if (reason) eligibility.rejectionReasons.push(reason);
    else eligibility.eligibleProviders.push(provider);
  }
  return eligibility;
}

/** A provider is eligible if it can reach the address and accepts the content. */
export function findEligibleProviders<Provider extends ChannelProvider>(
  providers: readonly Provider[],
  message: RenderedMessage,
): ProviderEligibility<Provider> {
  return partitionProvidersByContent(
    providers.filter((provider) => canReachAddress(provider, message.to)),
    message,
  );
}
