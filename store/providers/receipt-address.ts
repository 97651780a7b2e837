// The recipient that a receipt names is stored as a keyed hash at the end of its `occurrence`. It is thus part of the
// deduplication key, and an unmatched receipt, which erasure cannot find, contains no address.

import type { Receipt } from '../../domain/providers/gateway.ts';
import { normalizeEmail } from '../../domain/recipients/addresses.ts';
import type { FieldCipher } from '../crypto/field-cipher.ts';

/** No gateway's id or timestamp contains it. */
const SEPARATOR = '\n';
/** Enough to distinguish the recipients of one email. */
const HASH_BYTES = 6;

function hashAddress(cipher: FieldCipher, tenant: string, address: string): string {
  return cipher.hash(tenant, address).toString('base64', 0, HASH_BYTES);
}

export function encodeOccurrence(
  cipher: FieldCipher,
  tenant: string,
  { occurrence, address }: Pick<Receipt, 'occurrence' | 'address'>,
): string {
  return address
    ? occurrence + SEPARATOR + hashAddress(cipher, tenant, normalizeEmail(address) ?? address)
    : occurrence;
}

/** `matchesAddress` is undefined if the receipt named no recipient. */
export function decodeOccurrence(
  cipher: FieldCipher,
  tenant: string,
  stored: string,
): { occurrence: string; matchesAddress?: (address: string) => boolean } {
  const [occurrence = '', addressHash] = stored.split(SEPARATOR);
  if (!addressHash) return { occurrence };
  return { occurrence, matchesAddress: (address) => hashAddress(cipher, tenant, address) === addressHash };
}
