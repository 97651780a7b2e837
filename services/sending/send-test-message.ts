import { randomUUID } from 'node:crypto';
import type { Channel } from '../../domain/channels/channels.ts';
import { InvalidAddressError, NoUsableChannelError } from '../../domain/errors.ts';
import { renderDeliveryMessages } from '../../domain/notification/delivery-messages.ts';
import type { SendAcceptance, SendFailure } from '../../domain/providers/gateway.ts';
import type { ProviderAccount } from '../../domain/providers/provider-account.ts';
import { selectTestHealthEvent } from '../../domain/providers/provider-health.ts';
import { describeUnusableAddress, isSupportedDestination } from '../../domain/providers/routing.ts';
import { type Addresses, normalizeAddresses } from '../../domain/recipients/addresses.ts';
import { LAYOUT_CODE } from '../../domain/templates/email-layout.ts';
import type { TemplateVariant } from '../../domain/templates/template-lookup.ts';
import { addMs } from '../../lib/time.ts';
import { getAddressFields, getChannelProviders } from '../../providers/channel-providers.ts';
import { writeHealthEvent } from '../../store/providers/health-events.ts';
import { isAddressSuppressed } from '../../store/recipients/suppressions.ts';
import { readTemplate } from '../../store/templates/templates.ts';
import { getTenantConfig } from '../../store/tenants/tenant-config.ts';
import type { ServiceContext } from '../context.ts';
import { prepareGatewayCall } from './gateway-call.ts';

const LIFETIME_MS = 10 * 60_000;
const TEST_NOTIFICATION = { templateCode: 'TEST', category: null, mandatory: true, sensitive: false };
const TEST_CONTENT = {
  subject: '{{ brand }}: test message',
  body: '[{{ brand }}] This is a test message. No action is needed.',
};

export interface TestMessageRequest {
  to: Addresses;
  /** Defaults to the first of the provider's channels for which `to` has an address. */
  channel?: Channel;
}

type TestMessageResult = { channel: Channel } & (
  | SendAcceptance
  | Pick<SendFailure, 'outcome' | 'reason' | 'retryAfterMs'>
);

/** Makes one call to one provider, with no workflow or retry. Only the provider's health records the result. */
export async function sendTestMessage(
  context: ServiceContext,
  tenant: string,
  account: ProviderAccount,
  { to, channel }: TestMessageRequest,
): Promise<TestMessageResult> {
  const { store, testRecipients } = context;
  const { profile } = await getTenantConfig(store, tenant);
  const variants = account.channels
    .filter((providerChannel) => providerChannel === (channel ?? providerChannel))
    .map(
      (providerChannel): TemplateVariant => ({
        ...TEST_CONTENT,
        channel: providerChannel,
        locale: 'en',
        source: 'built-in',
        enabled: true,
        revision: 0,
      }),
    );
  const recipient = normalizeAddresses(to, profile.region);
  const renderInput = {
    request: { templateCode: TEST_NOTIFICATION.templateCode },
    variants,
    profile,
    recipient,
    layoutRevision: (await readTemplate(store, tenant, LAYOUT_CODE))?.revision ?? 0,
    getAddressFields: (providerChannel: Channel) => getAddressFields([account], providerChannel),
  };
  const selected = renderDeliveryMessages(renderInput, variants).find(
    ({ channel: messageChannel, message: { to: destination } }) =>
      destination &&
      getChannelProviders([account], messageChannel).some((provider) => isSupportedDestination(provider, destination)),
  );
  if (!selected) {
    throw new NoUsableChannelError([
      { path: 'to', code: 'required', message: `has no address for ${channel ?? 'any channel'} of this provider` },
    ]);
  }

  const message = { ...selected.message, to: testRecipients[selected.channel] ?? selected.message.to };
  const unusableReason = describeUnusableAddress(selected.channel, message.to);
  if (unusableReason) throw new InvalidAddressError([{ path: 'to.phone', code: 'invalid', message: unusableReason }]);
  if (message.to && (await isAddressSuppressed(store, tenant, message.to.address, selected.channel))) {
    throw new InvalidAddressError([{ path: 'to', code: 'invalid', message: 'the address is suppressed' }]);
  }
  const send = await prepareGatewayCall(context, {
    tenant,
    key: selected,
    account,
    message,
    notification: { ...TEST_NOTIFICATION, id: randomUUID(), expiresAt: addMs(new Date(), LIFETIME_MS) },
    resolvedPartyId: null,
    recipientReference: 'test',
  });
  const result = await send();
  await writeHealthEvent(store, tenant, account.id, selectTestHealthEvent(result));
  if (result.outcome === 'accepted') return { channel: selected.channel, ...result };
  return {
    channel: selected.channel,
    outcome: result.outcome,
    reason: result.reason,
    retryAfterMs: result.retryAfterMs,
  };
}
