import { type Channel, isHtmlChannel, isInboxChannel, sortChannels } from '../channels/channels.ts';
import { InvalidAddressError, NoUsableChannelError } from '../errors.ts';
import {
  type DeliveryMessage,
  findEnabledVariant,
  type RenderInput,
  resolveDestinations,
} from '../notification/delivery-messages.ts';
import { listEmailOnlyFields } from '../notification/email-options.ts';
import type { NotificationRequest } from '../notification/request.ts';
import {
  type ChannelProvider,
  canReachAddress,
  describeUnusableAddress,
  partitionProvidersByContent,
} from '../providers/routing.ts';
import type { TemplateVariant } from '../templates/template-lookup.ts';

/** Returns the tenant's providers for `channel`, in failover order. */
type ProviderLookup = (channel: Channel) => ChannelProvider[];

interface ChannelCriteria {
  /** If empty, every channel of the template is a candidate. */
  requestedChannels: readonly Channel[];
  sensitive: boolean;
  getProviders: ProviderLookup;
}

/** Returns the variant to send on `channel`, or the reason why the channel is unusable. */
function resolveChannelVariant(
  renderInput: RenderInput,
  channel: Channel,
  { sensitive, getProviders }: ChannelCriteria,
): TemplateVariant | string {
  const variant = findEnabledVariant(renderInput, channel);
  if (!variant) return `${channel} is not enabled for the template`;
  // The inbox needs no provider, but would retain sensitive content after the notification has wiped it.
  if (isInboxChannel(channel)) return sensitive ? `${channel} does not support sensitive templates` : variant;
  const providers = getProviders(channel);
  if (providers.length === 0) return `${channel} has no provider`;
  const destinations = resolveDestinations(renderInput, channel);
  const isReachable =
    destinations.length === 0 || destinations.some((to) => providers.some((provider) => canReachAddress(provider, to)));
  return isReachable ? variant : `${channel} has no provider for this address`;
}

/** Returns the template variant of each usable channel, in digital-first order. Throws if no channel is usable. */
export function selectVariants(renderInput: RenderInput, criteria: ChannelCriteria): TemplateVariant[] {
  const { requestedChannels } = criteria;
  const channels =
    requestedChannels.length > 0 ? requestedChannels : renderInput.variants.map(({ channel }) => channel);
  const results = sortChannels(channels).map((channel) => resolveChannelVariant(renderInput, channel, criteria));
  const variants = results.filter((result) => typeof result !== 'string');
  if (variants.length === 0) throw new NoUsableChannelError(results.join('; '));
  return variants;
}

/**
 * Throws if `request` has a field that only an email carries, and none of `messages` is one. With `requiresAddress`,
 * the request's `to` must also have an email address.
 */
export function assertEmailChannel(
  request: NotificationRequest,
  messages: readonly DeliveryMessage[],
  requiresAddress: boolean,
): void {
  const paths = listEmailOnlyFields(request);
  if (paths.length === 0) return;
  const email = messages.find(({ channel }) => isHtmlChannel(channel));
  if (email && (email.message.to || !request.to || !requiresAddress)) return;
  const message = email ? 'requires an email address in to' : 'requires EMAIL, which is not among the usable channels';
  throw new NoUsableChannelError(paths.map((path) => ({ path, code: 'invalid', message })));
}

/** Throws if the only address among `messages` is unusable. With another address, that channel ends as `NO_ADDRESS`. */
export function assertUsableAddress(messages: readonly DeliveryMessage[], hasParty: boolean): void {
  const reasons = messages
    .filter(({ channel, message }) => message.to || (hasParty && isInboxChannel(channel)))
    .map(({ channel, message }) => describeUnusableAddress(channel, message.to));
  const [message] = reasons;
  if (message && reasons.every(Boolean))
    throw new InvalidAddressError(message, { issues: [{ path: 'phone', code: 'invalid', message }] });
}

/**
 * Returns the name of each message's first eligible provider. Throws if every provider rejects a message's content.
 * If `isAddressPending`, a message without an address may use any provider of its channel.
 */
export function selectPrimaryProviders(
  messages: readonly DeliveryMessage[],
  getProviders: ProviderLookup,
  isAddressPending: boolean,
): string[] {
  return messages.flatMap(({ channel, message }) => {
    const { to } = message;
    const candidates = getProviders(channel).filter(
      (provider) => (!to && isAddressPending) || canReachAddress(provider, to),
    );
    const { eligibleProviders, rejectionReasons } = partitionProvidersByContent(candidates, message);
    if (eligibleProviders.length === 0 && rejectionReasons.length > 0) {
      throw new NoUsableChannelError(`${channel}: ${rejectionReasons.join('; ')}`);
    }
    return eligibleProviders[0]?.account.name ?? [];
  });
}
