import { InvalidAddressError } from '../domain/errors.ts';
import { isMaskedAddress, maskUrlAddress } from '../domain/recipients/address-masking.ts';
import { MASKED_ADDRESS_MESSAGE, maskAddress, normalizeAddress } from '../domain/recipients/addresses.ts';
import type { Caller } from '../domain/tenants/tenant.ts';
import type { Store } from '../store/store.ts';
import { getTenantConfig } from '../store/tenants/tenant-config.ts';

export async function normalizeAddressOrThrow(store: Store, tenant: string, address: string): Promise<string> {
  const normalized = normalizeAddress(address, (await getTenantConfig(store, tenant)).profile.region);
  if (normalized) return normalized;
  const message = isMaskedAddress(address)
    ? MASKED_ADDRESS_MESSAGE
    : 'is not a phone number, email address, LINE user id, push token, Web Push endpoint or chat destination';
  throw new InvalidAddressError([{ path: 'address', code: 'invalid', message }]);
}

/** A URL is a credential, so it is masked for every caller. */
export function maskUnlessAuthorized({ scopes }: Caller, address: string): string {
  return scopes.includes('reveal') || !address ? maskUrlAddress(address) : maskAddress(address);
}
