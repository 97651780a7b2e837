import { parsePhoneNumberFromString } from 'libphonenumber-js/max';

const MAX_OUTPUT_LENGTH = 500;
/** Well above `MAX_OUTPUT_LENGTH`, so that an address spanning the truncation point is still matched. */
const MAX_SCAN_LENGTH = 20_000;

// Every repetition is bounded, which keeps the search linear in the length of the text.
const DIGIT_SEPARATOR = '[ ().\\-]{0,3}';
const EMAIL = /(?:"[^"]{1,64}"|[\p{L}\p{N}_.!#$%&'*+^`{|}~-]{1,64})(?:@|%40)[\p{L}\p{N}][\p{L}\p{N}.-]{0,253}/gu;
const URL_IN_JSON = /https?:(?:[^\s"\\]|\\{1,4}[/u]){2,8192}/gi;
const LINE_ID = /(?<![a-z\d])[UCR][\da-f]{32}(?![a-z\d])/gi;
const PHONE_PATTERNS = [
  `(?:\\+|%2B)\\d(?:${DIGIT_SEPARATOR}\\d){6,15}`,
  `(?<![a-z\\d]|\\d[.:-])0\\d(?:${DIGIT_SEPARATOR}\\d){7,11}`,
  '(?<![a-z\\d])(?:\\(\\d{3}\\) ?|\\d{3}[ .-])\\d{3}[ .-]\\d{3,4}(?!\\.\\d)',
  '(?<![a-z\\d])\\d{8,15}',
];
const PHONE = new RegExp(`(?:${PHONE_PATTERNS.join('|')})(?![a-z\\d])`, 'gi');

/** True for a Web Push endpoint and a chat webhook, whose paths are credentials. */
export function isUrlAddress(address: string): boolean {
  return /^https?:\/\//i.test(address);
}

/** Masks `address` so that its owner can recognize it but nobody can use it. */
export function maskAddress(address: string): string {
  // Before the email rule, because a Teams webhook has an `@` in its path.
  const url = isUrlAddress(address) ? URL.parse(address) : null;
  if (url) return `${url.origin}/***${address.length - url.origin.length >= 40 ? address.slice(-4) : ''}`;
  const atIndex = address.lastIndexOf('@');
  if (atIndex >= 0) {
    const [initial, second] = address.slice(0, atIndex);
    return `${second === undefined ? '' : initial}***${address.slice(atIndex)}`;
  }
  if (/^\+?\d+$/.test(address)) {
    return address.length >= 12 ? maskMiddle(address, 5, 3) : maskMiddle(address, 2, 2);
  }
  return address.length >= 20 ? `${address.slice(0, 4)}***${address.slice(-4)}` : '***';
}

/** Masks `address` if it is a URL, for output that otherwise shows full addresses. */
export function maskUrlAddress(address: string): string {
  return isUrlAddress(address) ? maskAddress(address) : address;
}

/** Masks each URL in `text` that `isSecret` selects. `text` may be malformed JSON, in which `/` can be escaped. */
export function maskUrlsIn(text: string, isSecret: (url: string) => boolean): string {
  return text.replace(URL_IN_JSON, (match) => {
    const url = match.replace(/\\+\/|\\+u002f/gi, '/');
    return isSecret(url) ? maskAddress(url) : match;
  });
}

/** True for every result of `maskAddress`. RFC 5322 allows `*` in a local part, so a masked email address is well-formed. */
export function isMaskedAddress(text: string): boolean {
  return text.normalize('NFKC').includes('***');
}

/** Converts gateway error text to one line of at most `MAX_OUTPUT_LENGTH` characters, with every address masked. */
export function maskAddressesIn(text: string, knownAddresses: readonly string[]): string {
  let masked = text
    .slice(0, MAX_SCAN_LENGTH)
    .replace(/\s+/g, ' ')
    .replace(/[\p{Cc}\p{Cs}\p{Cf}]/gu, '')
    .replace(/[\uFF0B\uFF10-\uFF19\uFF20]/g, (character) => character.normalize('NFKC'));
  for (const address of knownAddresses.filter(Boolean).sort((left, right) => right.length - left.length)) {
    if (mayContainAddress(masked, address))
      masked = masked.replace(buildAddressPattern(address), () => maskAddress(address));
  }
  masked = masked
    .replace(EMAIL, (email) => (/\*{3}@/.test(email) ? email : maskAddress(email.replace('%40', '@'))))
    .replace(LINE_ID, maskAddress)
    .replace(PHONE, (phone) => maskAddress(phone.replace(/%2B/i, '+').replace(/[^+\d]/g, '')));
  // Truncation can split a surrogate pair, and PostgreSQL rejects a lone surrogate in JSON.
  return masked
    .trim()
    .slice(0, MAX_OUTPUT_LENGTH)
    .replace(/\p{Cs}$/u, '');
}

function maskMiddle(text: string, prefixLength: number, suffixLength: number): string {
  const maskedLength = text.length - prefixLength - suffixLength;
  return maskedLength < 3 ? '***' : text.slice(0, prefixLength) + '*'.repeat(maskedLength) + text.slice(-suffixLength);
}

/** A pre-check that usually avoids compiling a pattern: every format of an address has the same suffix. */
function mayContainAddress(text: string, address: string): boolean {
  const [suffix = ''] = /[a-z\d]{0,4}$/i.exec(address) ?? [];
  return text
    .replace(/[^a-z\d]/gi, '')
    .toLowerCase()
    .includes(suffix.toLowerCase());
}

function buildAddressPattern(address: string): RegExp {
  const phone = address.startsWith('+') ? parsePhoneNumberFromString(address, { extract: false }) : undefined;
  if (!phone) {
    const encodings = [address, encodeURIComponent(address.toWellFormed())];
    return new RegExp(encodings.map(RegExp.escape).join('|'), 'gi');
  }
  const countryCode = `(?:\\+|%2B|00)?${phone.countryCallingCode}${DIGIT_SEPARATOR}`;
  return new RegExp(
    `(?:${countryCode})?(?:0${DIGIT_SEPARATOR})?${[...phone.nationalNumber].join(DIGIT_SEPARATOR)}`,
    'gi',
  );
}
