import { type AddressField, DEVICE_FIELDS, isDeviceField } from '../channels/address-fields.ts';
import { type Channel, isHtmlChannel } from '../channels/channels.ts';
import { normalizeAddresses } from '../recipients/addresses.ts';
import type { ZonedQuietHours } from '../recipients/quiet-hours.ts';
import { listDestinations, type Recipient } from '../recipients/recipient.ts';
import { computeBuiltInVersion } from '../templates/built-in-version.ts';
import { renderMessages } from '../templates/render.ts';
import { findTemplateVariant, type TemplateVariant } from '../templates/template-lookup.ts';
import { extractUnsubscribeUrlPositions, UNSUBSCRIBE_URL_PLACEHOLDER } from '../templates/unsubscribe-placeholder.ts';
import type { TenantProfile } from '../tenants/tenant.ts';
import { buildEmailParts, hasCopies } from './email-options.ts';
import type { DeliveryKey } from './notification.ts';
import type { NotificationRequest } from './request.ts';
import type { Destination, RenderedMessage } from './unit-of-work.ts';

export interface DeliveryMessage extends DeliveryKey {
  message: RenderedMessage;
}

export interface RenderInput {
  request: NotificationRequest;
  variants: readonly TemplateVariant[];
  profile: TenantProfile;
  recipient: Recipient | undefined;
  /** Each member's variables, if the template has a digest policy. */
  items?: Record<string, unknown>[];
  /** A mandatory email has no `unsubscribeUrl`. */
  isMandatory?: boolean;
  /** The revision at which the email layout is read. */
  layoutRevision: number;
  /** Returns the address fields that the tenant's providers support on `channel`, in order of preference. */
  getAddressFields(channel: Channel): AddressField[];
}

function resolveLocale({ request, recipient, profile }: RenderInput): string {
  return request.language ?? recipient?.locale ?? profile.defaultLocale;
}

export function resolveQuietHours({ recipient, profile }: RenderInput): ZonedQuietHours | undefined {
  const hours = recipient?.quietHours ?? profile.quietHours;
  return hours && { ...hours, timeZone: recipient?.timeZone ?? profile.timeZone };
}

/** The request's `to` replaces all stored addresses. Locale, time zone and quiet hours still come from `storedRecipient`. */
export function resolveRecipient(
  { to }: NotificationRequest,
  storedRecipient: Recipient | undefined,
  region: string,
): Recipient | undefined {
  if (!to) return storedRecipient;
  const { partyId, locale, timeZone, quietHours } = storedRecipient ?? {};
  return { partyId, locale, timeZone, quietHours, ...normalizeAddresses(to, region) };
}

/** Returns undefined if the template has no variant for `channel`, or that variant is disabled. */
export function findEnabledVariant(input: RenderInput, channel: Channel): TemplateVariant | undefined {
  const variant = findTemplateVariant(input.variants, channel, resolveLocale(input), input.profile.defaultLocale);
  return variant?.enabled ? variant : undefined;
}

/** Returns the first kind of address that the recipient has. Devices are not alternatives, so all are returned. */
export function resolveDestinations(
  { recipient = {}, getAddressFields }: RenderInput,
  channel: Channel,
): Destination[] {
  for (const field of getAddressFields(channel)) {
    const destinations = isDeviceField(field)
      ? DEVICE_FIELDS.flatMap((deviceField) => listDestinations(recipient, deviceField))
      : listDestinations(recipient, field);
    if (destinations.length > 0) return destinations;
  }
  return [];
}

/** Renders each variant: one message per address, or a single message without `to` if the recipient has no address. */
export function renderDeliveryMessages(input: RenderInput, variants: readonly TemplateVariant[]): DeliveryMessage[] {
  const { request, recipient, profile, items, layoutRevision } = input;
  const quietHours = resolveQuietHours(input);
  const locale = resolveLocale(input);
  const emailParts = buildEmailParts(request, recipient?.email);
  const contents = renderMessages(
    variants.map((variant) => ({ channel: variant.channel, content: variant, locale: variant.locale })),
    {
      variables: request.variables ?? {},
      locale,
      timeZone: recipient?.timeZone ?? profile.timeZone,
      brand: profile.brand,
      items,
      unsubscribeUrl: input.isMandatory || hasCopies(emailParts) ? undefined : UNSUBSCRIBE_URL_PLACEHOLDER,
    },
  );
  return variants.flatMap((variant, index) => {
    const { channel, revision, locale: variantLocale } = variant;
    const { body, positions } = extractUnsubscribeUrlPositions(contents[index]?.body ?? '');
    const emailLayout = isHtmlChannel(channel)
      ? { brand: profile.brand, layoutRevision, defaultLocale: profile.defaultLocale }
      : undefined;
    const message: RenderedMessage = {
      content: { ...contents[index], body },
      locale: variantLocale === '*' ? locale : variantLocale,
      templateRevision: revision,
      builtInVersion: variant.source === 'built-in' ? computeBuiltInVersion(variant) : undefined,
      emailLayout,
      unsubscribeUrlPositions: positions,
      quietHours,
      ...(isHtmlChannel(channel) && emailParts),
    };
    const destinations = resolveDestinations(input, channel);
    if (destinations.length === 0) return { channel, slot: 0, message };
    return destinations.map((to, deviceIndex) => ({ channel, slot: deviceIndex, message: { ...message, to } }));
  });
}

/** For development: the address to which all messages of each channel are redirected. */
export type TestRecipients = Partial<Record<Channel, Destination>>;
