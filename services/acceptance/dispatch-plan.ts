import { assertUsableAddress, selectPrimaryProviders } from '../../domain/acceptance/channel-selection.ts';
import type { DeliveryOptions } from '../../domain/acceptance/delivery-options.ts';
import { resolveQueueQuietHours } from '../../domain/acceptance/queue-deferral.ts';
import { isDeviceField } from '../../domain/channels/address-fields.ts';
import type { DeliveryMessage, RenderInput } from '../../domain/notification/delivery-messages.ts';
import type { Execution } from '../../domain/notification/notification.ts';
import { buildPartitionKey } from '../../domain/notification/queue-partition.ts';
import type { ZonedQuietHours } from '../../domain/recipients/quiet-hours.ts';
import type { TenantConfig } from '../../domain/tenants/tenant.ts';
import { getChannelProviders } from '../../providers/channel-providers.ts';
import type { NewDelivery } from '../../store/notifications/new-notification.ts';
import type { Submission } from './submission.ts';

/** How a notification is queued, and what its workflow starts with. */
export interface DispatchPlan {
  partitionKey: string;
  /** The quiet hours during which the queue defers the notification. */
  quietHours: ZonedQuietHours | undefined;
  deliveries: NewDelivery[];
  /** True if `deliveries` are placeholders, which the workflow renders. */
  isRenderDeferred: boolean;
}

interface DispatchInput {
  submission: Submission;
  execution: Execution;
  tenantConfig: TenantConfig;
  renderInput: RenderInput;
  options: DeliveryOptions;
  messages: DeliveryMessage[];
}

/**
 * Builds one placeholder delivery per channel. An address from the request's `to` is recorded, so that search and erasure
 * find the notification. A device's address is not: if it were suppressed, the other devices would also be skipped.
 */
function buildPlaceholderDeliveries(messages: readonly DeliveryMessage[], isAddressFinal: boolean): NewDelivery[] {
  return messages
    .filter(({ slot }) => slot === 0)
    .map(({ channel, slot, message: { to } }) => ({
      channel,
      slot,
      address: isAddressFinal && !isDeviceField(to?.field) ? to?.address : undefined,
    }));
}

/** Routes the rendered messages to providers, and decides when the notification is rendered and deferred. */
export function planDispatch(input: DispatchInput): DispatchPlan {
  const { submission, tenantConfig, renderInput, options, messages } = input;
  const { request, event, batch } = submission;
  // One unusable address must not reject the retry of a whole batch, so a resend is exempt.
  if (request.to && !submission.resend) assertUsableAddress(messages, request.partyId !== undefined);
  // Stored addresses can change while the notification is queued, so the workflow looks them up at send time.
  const needsRecipientLookup = !request.to && (request.partyId ?? request.accountId ?? event) !== undefined;
  const isAddressPending = needsRecipientLookup && !renderInput.recipient;
  const providerNames = selectPrimaryProviders(
    messages,
    (channel) => getChannelProviders(tenantConfig.providers, channel),
    isAddressPending,
  );
  // `timeZone` and `quietHours` are unknown until the directory lookup, so the queue does not defer this notification.
  const needsDirectoryLookup = isAddressPending && tenantConfig.directory !== undefined;
  return {
    partitionKey: buildPartitionKey({
      execution: input.execution,
      providerNames: options.mode === 'first' ? providerNames.slice(0, 1) : providerNames,
      batchId: batch?.id,
    }),
    quietHours: needsDirectoryLookup ? undefined : resolveQueueQuietHours(renderInput, options.priority, messages),
    deliveries: needsRecipientLookup ? buildPlaceholderDeliveries(messages, false) : messages,
    isRenderDeferred: needsRecipientLookup,
  };
}

/** Adapts `plan` for a digest member, whose own messages are never sent. */
export function deferRendering(plan: DispatchPlan, messages: readonly DeliveryMessage[]): DispatchPlan {
  if (plan.isRenderDeferred) return plan;
  return { ...plan, deliveries: buildPlaceholderDeliveries(messages, true), isRenderDeferred: true };
}
