import { ECDH } from 'node:crypto';
import { isMaskedAddress } from './address-masking.ts';

const MAX_URL_LENGTH = 2000;
const LOOPBACK_HOST = /^(?:localhost|127(?:\.\d+){3}|\[::1\])$/;
const AUTH_SECRET_BYTES = 16;
const P256_POINT_BYTES = 65;

/** The keys that encrypt a Web Push message (RFC 8291), in unpadded base64url. */
export interface WebPushKeys {
  p256dh: string;
  auth: string;
}

/** A browser's `PushSubscription`. Its address is `endpoint`. */
export interface WebPushSubscription {
  endpoint: string;
  /** Epoch milliseconds. */
  expirationTime?: number;
  keys: WebPushKeys;
}

/** A push endpoint or a chat webhook. Its path is a credential, so `http` is accepted only on loopback. */
export function normalizeDestinationUrl(text: string): string | undefined {
  const trimmed = text.trim();
  // The URL parser would remove a line break and encode a space, and so change the address.
  const url = /[\s\p{Cc}\\#]/u.test(trimmed) || isMaskedAddress(trimmed) ? null : URL.parse(trimmed);
  if (!url || url.username || url.password || url.href.length > MAX_URL_LENGTH) return undefined;
  const isSecure = url.protocol === 'https:' || (url.protocol === 'http:' && LOOPBACK_HOST.test(url.hostname));
  return isSecure ? url.href : undefined;
}

/** Accepts both alphabets, because client code often encodes `getKey()` with `btoa`. */
function decodeKey(text: string, byteLength: number): Buffer | undefined {
  const key = /^[\w+/-]+={0,2}$/.test(text) ? Buffer.from(text, 'base64') : undefined;
  return key?.length === byteLength ? key : undefined;
}

export function normalizeWebPushAuthSecret(text: string): string | undefined {
  return decodeKey(text, AUTH_SECRET_BYTES)?.toString('base64url');
}

/** Returns undefined unless `text` is an uncompressed point on P-256. */
export function normalizeWebPushPublicKey(text: string): string | undefined {
  const point = decodeKey(text, P256_POINT_BYTES);
  try {
    return point && String(ECDH.convertKey(point, 'prime256v1', undefined, 'base64url', 'uncompressed'));
  } catch {
    return undefined;
  }
}
