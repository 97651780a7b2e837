import { parsePhoneNumberFromString } from 'libphonenumber-js/max';
import { InvalidAddressError, type Issue } from '../errors.ts';
import { isMaskedAddress, isUrlAddress } from './address-masking.ts';
import { isDetectableChatDestination, normalizeChatDestination } from './chat-destinations.ts';
import {
  normalizeDestinationUrl,
  normalizeWebPushAuthSecret,
  normalizeWebPushPublicKey,
  type WebPushSubscription,
} from './destination-urls.ts';
import { parsePhoneDigits } from './phone-numbers.ts';

export { maskAddress, maskAddressesIn } from './address-masking.ts';

export interface Addresses {
  phone?: string;
  email?: string;
  lineUserId?: string;
  pushTokens?: string[];
  apnsTokens?: string[];
  webPushSubscriptions?: WebPushSubscription[];
  chat?: string;
}

export const MASKED_ADDRESS_MESSAGE = 'is masked; send the full address, which reads return with the scope reveal';

const PHONE_PATTERN = /^[+\d ()./\-\u2010-\u2015\u2212]{1,40}$/;
/** Outlook writes `Lin, Mei <address>` without quotes. An unquoted name has no `@`, so it cannot hide a second address. */
const NAMED_MAILBOX = /^(?:"[^"]*" *|[^<>@;"]*)<([^<>]*)>$/;
const LOCAL_PART = /^[\w!#$%&'*+/=?^`{|}~-]+(?:\.[\w!#$%&'*+/=?^`{|}~-]+)*$/;
const DOMAIN = /^(?:[a-z\d](?:[a-z\d-]{0,61}[a-z\d])?\.)+[a-z][a-z\d-]{0,61}[a-z\d]$/;
const LINE_USER_ID = /^U[\da-f]{32}$/i;
const PUSH_TOKEN = /^[\w:.+/=[\]-]{1,4096}$/;
/** 32 bytes today. Apple says that the length can change, and simulators issue longer ones. */
const APNS_TOKEN = /^(?:[\da-f]{2}){32,200}$/i;
/** Real tokens are longer, and a mistyped phone number or email address is rarely as long. */
const MIN_DETECTABLE_TOKEN_LENGTH = 32;

/** The E.164 form of a valid number. `region`, such as `TW`, applies to a number with no country code. */
export function normalizePhone(text: string, region: string): string | undefined {
  const cleaned = unwrapPhone(text);
  // libphonenumber ignores letters, and would accept a spreadsheet's `9.12E+08` or a number with an extension.
  return PHONE_PATTERN.test(cleaned) ? parsePhoneDigits(cleaned.replace(/[^+\d]/g, ''), region) : undefined;
}

/** Returns the two-letter country code of an E.164 number. */
export function getPhoneCountry(phone: string): string | undefined {
  return parsePhoneNumberFromString(phone)?.country;
}

/** One mailbox, lower-cased, without its display name, and with its domain in ASCII. */
export function normalizeEmail(text: string): string | undefined {
  if (text.length > 1000 || /[\p{Cc}\u2028\u2029]/u.test(text)) return undefined;
  const mailbox = unwrapMailbox(text);
  const [localPart = '', rawDomain = '', ...extraParts] = mailbox.split('@');
  const domain = toAsciiDomain(rawDomain);
  if (extraParts.length > 0 || localPart.length > 64 || !LOCAL_PART.test(localPart) || !DOMAIN.test(domain)) {
    return undefined;
  }
  const address = `${localPart.toLowerCase()}@${domain}`;
  return address.length <= 254 && !isMaskedAddress(address) ? address : undefined;
}

/** Normalizes an address of any kind, detecting the kind from its format. */
export function normalizeAddress(text: string, region: string): string | undefined {
  const cleaned = cleanInput(text);
  if (isUrlAddress(cleaned)) return normalizeDestinationUrl(text) ?? normalizePushToken(text);
  if (isDetectableChatDestination(cleaned)) return normalizeChatDestination(cleaned);
  if (cleaned.includes('@')) return normalizeEmail(text);
  if (PHONE_PATTERN.test(unwrapPhone(text))) return normalizePhone(text, region);
  if (/^U[\da-f]+$/i.test(cleaned)) return normalizeLineUserId(text);
  return cleaned.length >= MIN_DETECTABLE_TOKEN_LENGTH ? normalizePushToken(text) : undefined;
}

/** Normalizes every address. Throws an `InvalidAddressError` with one issue per invalid field. */
export function normalizeAddresses(addresses: Addresses, region: string): Addresses {
  const { phone, email, lineUserId, pushTokens, apnsTokens, webPushSubscriptions, chat } = addresses;
  const issues: Issue[] = [];
  function requireValid(input: string, address: string | undefined, path: string, message: string): string {
    if (address === undefined)
      issues.push({ path, code: 'invalid', message: isMaskedAddress(input) ? MASKED_ADDRESS_MESSAGE : message });
    return address ?? '';
  }

  const normalized: Addresses = {};
  if (phone !== undefined) {
    const message = `is not a valid number (a number outside ${region} must start with + and its country code)`;
    normalized.phone = requireValid(phone, normalizePhone(phone, region), 'phone', message);
  }
  if (email !== undefined) {
    normalized.email = requireValid(email, normalizeEmail(email), 'email', 'is not a single valid email address');
  }
  if (lineUserId !== undefined) {
    const message = 'is not U followed by 32 hexadecimal digits';
    normalized.lineUserId = requireValid(lineUserId, normalizeLineUserId(lineUserId), 'lineUserId', message);
  }
  if (pushTokens !== undefined) {
    const tokens = pushTokens.map((token, index) =>
      requireValid(token, normalizePushToken(token), `pushTokens[${index}]`, 'is not a valid push token'),
    );
    normalized.pushTokens = [...new Set(tokens)];
  }
  if (apnsTokens !== undefined) {
    const message = 'is not an APNs device token of at least 64 hexadecimal digits';
    const tokens = apnsTokens.map((token, index) =>
      requireValid(token, APNS_TOKEN.exec(token.trim())?.[0], `apnsTokens[${index}]`, message),
    );
    normalized.apnsTokens = deduplicateBy(tokens, (token) => token.toLowerCase());
  }
  if (webPushSubscriptions !== undefined) {
    const subscriptions = webPushSubscriptions.map(({ endpoint, expirationTime, keys: { p256dh, auth } }, index) => {
      const path = `webPushSubscriptions[${index}]`;
      return {
        endpoint: requireValid(
          endpoint,
          normalizeDestinationUrl(endpoint),
          `${path}.endpoint`,
          'is not an https URL of at most 2000 characters',
        ),
        expirationTime,
        keys: {
          p256dh: requireValid(
            p256dh,
            normalizeWebPushPublicKey(p256dh),
            `${path}.keys.p256dh`,
            'is not an uncompressed P-256 public key in base64url',
          ),
          auth: requireValid(
            auth,
            normalizeWebPushAuthSecret(auth),
            `${path}.keys.auth`,
            'is not 16 bytes in base64url',
          ),
        },
      };
    });
    normalized.webPushSubscriptions = deduplicateBy(subscriptions, ({ endpoint }) => endpoint);
  }
  if (chat !== undefined) {
    const message = 'is not a Slack id such as C0123456789, a #channel, or an https webhook URL';
    normalized.chat = requireValid(chat, normalizeChatDestination(chat), 'chat', message);
  }
  if (issues.length === 0) return normalized;
  throw new InvalidAddressError(issues.map(({ path, message }) => `${path} ${message}`).join('; '), { issues });
}

/** Keeps the last item of each key, at the index of the first. */
function deduplicateBy<Item>(items: readonly Item[], getKey: (item: Item) => string): Item[] {
  return [...new Map(items.map((item) => [getKey(item), item])).values()];
}

function normalizeLineUserId(text: string): string | undefined {
  const id = text.trim();
  return LINE_USER_ID.test(id) ? `U${id.slice(1).toLowerCase()}` : undefined;
}

function normalizePushToken(text: string): string | undefined {
  const token = text.trim();
  return PUSH_TOKEN.test(token) ? token : undefined;
}

/** Removes artifacts of input methods and pasting: full-width forms, non-ASCII spaces and invisible direction marks. */
function cleanInput(text: string): string {
  return text
    .replace(/[\uFF01-\uFF5E\p{Zs}]/gu, (character) => character.normalize('NFKC'))
    .replace(/\p{Cf}/gu, '')
    .trim();
}

/** Removes what surrounds a pasted number: a URI scheme, a spreadsheet's text marker, or a data frame's `.0`. */
function unwrapPhone(text: string): string {
  return cleanInput(text)
    .replace(/^=?"(.*)"$|^'(.*?)'?$/, '$1$2')
    .replace(/^(?:tel|sms): */i, '')
    .replace(/^(\+?\d{7,})\.0$/, '$1')
    .replace(/[,;]$/, '');
}

/** Removes what surrounds a pasted address: a display name, quotes, `mailto:`, or a list's or sentence's punctuation. */
function unwrapMailbox(text: string): string {
  const cleaned = cleanInput(text)
    .replaceAll('。', '.')
    .replace(/ *[.,;、]$/, '')
    // Mail clients use the address as the display name of a contact that has none.
    .replace(/^'?([^ <>']+)'? *<(?:mailto:)?\1>$/i, '$1');
  const mailbox = NAMED_MAILBOX.exec(cleaned)?.[1]?.trim() ?? cleaned.replace(/ \([^()@]*\)$/, '');
  return mailbox.replace(/^(["'])(.*)\1$/, '$2').replace(/^mailto:/i, '');
}

function toAsciiDomain(domain: string): string {
  if (/^\p{ASCII}*$/u.test(domain)) return domain.toLowerCase();
  const url = `http://${domain}`;
  return /^[\p{L}\p{M}\p{N}.-]+$/u.test(domain) && URL.canParse(url) ? new URL(url).hostname : '';
}
