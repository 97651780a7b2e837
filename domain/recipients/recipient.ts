import { z } from 'zod';
import { ADDRESS_FIELDS, type AddressField } from '../channels/address-fields.ts';
import { addressesShape } from '../notification/request.ts';
import type { Destination } from '../notification/unit-of-work.ts';
import { localeSchema, optional, referenceSchema, timeZoneSchema } from '../validation.ts';
import { isMaskedAddress } from './address-masking.ts';
import type { Addresses } from './addresses.ts';
import { type QuietHours, quietHoursSchema } from './quiet-hours.ts';

const MAX_ACCOUNT_IDS = 200;

export const recipientShape = {
  ...addressesShape,
  locale: optional(localeSchema).describe("A language tag. Default: the tenant's `defaultLocale`"),
  timeZone: optional(timeZoneSchema).describe("An IANA time zone. Default: the tenant's"),
  quietHours: optional(quietHoursSchema).describe("Overrides the tenant's quiet hours"),
  accountIds: optional(z.array(referenceSchema).max(MAX_ACCOUNT_IDS)).describe(
    `The recipient's accounts, at most ${MAX_ACCOUNT_IDS}. An account belongs to the recipient that listed it last`,
  ),
};

export interface Recipient extends Addresses {
  /** Set for a stored recipient, and by a directory that names the party. */
  partyId?: string;
  locale?: string;
  timeZone?: string;
  quietHours?: QuietHours;
  accountIds?: string[];
}

export function listDestinations(addresses: Addresses, field: AddressField): Destination[] {
  return [addresses[field] ?? []]
    .flat()
    .map((entry) =>
      typeof entry === 'string' ? { field, address: entry } : { field, address: entry.endpoint, keys: entry.keys },
    );
}

export function listAddresses(addresses: Addresses): string[] {
  return ADDRESS_FIELDS.flatMap((field) => listDestinations(addresses, field)).map(({ address }) => address);
}

/** Release 0.1.0 accepted a masked email address, so a stored recipient can have one. It must not be sent to. */
export function omitMaskedEmail(recipient: Recipient): Recipient {
  return isMaskedAddress(recipient.email ?? '') ? { ...recipient, email: undefined } : recipient;
}

/** The identifiers in a request or event by which its recipient is looked up. */
export interface RecipientIdentity {
  partyId?: string;
  accountId?: string;
  aggregateId?: string;
  eventType?: string;
}

/** A tenant's HTTP service for looking up recipient addresses. */
export interface DirectoryConfig {
  url: string;
  headers: Record<string, string>;
}
