import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { maskUrlsIn } from '../../../domain/recipients/address-masking.ts';
import {
  maskAddress,
  maskAddressesIn,
  normalizeAddress,
  normalizeAddresses,
  normalizeEmail,
  normalizePhone,
} from '../../../domain/recipients/addresses.ts';
import { describeNonMobileNumber } from '../../../domain/recipients/phone-numbers.ts';
import { omitMaskedEmail } from '../../../domain/recipients/recipient.ts';

const LINE_USER_ID = 'U4af4980629a1b2c3d4e5f60718293a4b';
const PUSH_TOKEN = `dQw4w9WgXcQ:APA91b${'Hx_-9'.repeat(25)}`;

describe('phone number normalization', () => {
  it.each([
    '0912-345-678',
    '912345678',
    '+886 912 345 678',
    '+8860912345678',
    '886912345678',
    '+886 (0)912 345 678',
    '０９１２－３４５－６７８',
    '＋８８６　９１２３４５６７８',
    '\u202a0912\u00a0345\u2011678\u202c',
    ' 0912345678\n',
    'tel:+886-912-345-678',
    "'0912345678",
    '="0912345678"',
    '912345678.0',
    '0912/345678',
    '0912345678;',
    '00886912345678',
    '011 886 912 345 678',
    '002-886-912-345-678',
  ])('normalizes %j to the same E.164 number for sending and for suppression', (text) => {
    expect(normalizePhone(text, 'TW')).toBe('+886912345678');
    expect(normalizeAddress(text, 'TW')).toBe('+886912345678');
  });

  it.each([
    ['+52 1 55 1234 5678', 'TW', '+525512345678'],
    ['044 55 1234 5678', 'MX', '+525512345678'],
    ['+55 31 8765 4321', 'TW', '+5531987654321'],
    ['0162 345 6789', 'VN', '+84323456789'],
    ['+84 120 345 6789', 'TW', '+84703456789'],
  ])('converts the obsolete form %s in %s', (text, region, expected) =>
    expect(normalizePhone(text, region)).toBe(expected),
  );

  it('applies the default region only to a number without a country code', () => {
    expect(normalizePhone('(416) 555-0123', 'CA')).toBe('+14165550123');
    expect(normalizePhone('+1 416 555 0123', 'TW')).toBe('+14165550123');
    expect(normalizePhone('0912345678', 'ZZ')).toBeUndefined();
  });

  it.each(['', '12345', '09123456789', '9.12E+08', '0912345678 ext. 2', '0912345678,0912345679', '09123+45678'])(
    'rejects %j',
    (text) => expect(normalizePhone(text, 'TW')).toBeUndefined(),
  );
});

it.each([
  ['+886223456789', 'a landline'],
  ['+886800123456', 'a toll-free number'],
  ['+886912345678', undefined],
  ['+14165550123', undefined],
])('describes %s as %s', (phone, expected) => expect(describeNonMobileNumber(phone)).toBe(expected));

describe('email address normalization', () => {
  it.each([
    ['Mei <MEI@Example.com>', 'mei@example.com'],
    ['"Lin, Mei" <mei@example.com>', 'mei@example.com'],
    ['林美 <mei＠example.com>', 'mei@example.com'],
    [" O'Neil+card@mail.example.com.tw ", "o'neil+card@mail.example.com.tw"],
    ['Lin, Mei <mei@example.com>;', 'mei@example.com'],
    ['mailto:mei@example.com', 'mei@example.com'],
    ["'mei@example.com'", 'mei@example.com'],
    ['mei@example.com (Mei)', 'mei@example.com'],
    ['mei@example.com<mailto:mei@example.com>', 'mei@example.com'],
    ['mei@example.com.', 'mei@example.com'],
    ['mei@example。com', 'mei@example.com'],
    ['mei@bücher.example', 'mei@xn--bcher-kva.example'],
  ])('normalizes %j to %s', (text, normalized) => {
    expect(normalizeEmail(text)).toBe(normalized);
    expect(normalizeAddress(text, 'TW')).toBe(normalized);
  });

  it.each([
    'mei',
    'mei@example',
    'mei@example.com..',
    'a@example.com <b@example.com>',
    'mei..lin@example.com',
    'mei lin@example.com',
    'mei@192.0.2.1',
    'a@example.com,b@example.com',
    'a@example.com; B <b@example.com>',
    'A <a@example.com>, B <b@example.com>',
    'mei@example.com\r\nBcc: eve@example.com',
    'Mei\r\n <mei@example.com>',
    `${'m'.repeat(65)}@example.com`,
  ])('rejects %j', (text) => expect(normalizeEmail(text)).toBeUndefined());
});

describe('normalization of an address of unknown kind', () => {
  it('preserves the case of a push token and canonicalizes the case of a LINE user id', () => {
    expect(normalizeAddress(PUSH_TOKEN, 'TW')).toBe(PUSH_TOKEN);
    expect(normalizeAddress(LINE_USER_ID.toUpperCase(), 'TW')).toBe(LINE_USER_ID);
  });

  it.each(['0912-345', '09l2345678', 'mei@', 'mei.example.com', LINE_USER_ID.slice(0, -1)])(
    'does not treat the malformed address %j as a push token',
    (text) => expect(normalizeAddress(text, 'TW')).toBeUndefined(),
  );

  it('is idempotent', async () => {
    const addressArbitrary = fc.oneof(fc.emailAddress(), fc.stringMatching(/^09[0-8]\d-?\d{6}$/), fc.string());
    await fc.assert(
      fc.property(addressArbitrary, (text) => {
        const normalized = normalizeAddress(text, 'TW');
        fc.pre(normalized !== undefined);
        expect(normalizeAddress(normalized, 'US')).toBe(normalized);
      }),
      { seed: 1 },
    );
  });
});

describe("normalization of a recipient's addresses", () => {
  it('normalizes each field and deduplicates push tokens', () => {
    expect(
      normalizeAddresses({ phone: '0912345678', pushTokens: [PUSH_TOKEN, 'b', ` ${PUSH_TOKEN}`] }, 'TW'),
    ).toStrictEqual({
      phone: '+886912345678',
      pushTokens: [PUSH_TOKEN, 'b'],
    });
  });

  it('throws an error that names every invalid field and omits the values', () => {
    const invalidAddresses = {
      phone: 'secret',
      email: 'secret',
      lineUserId: 'secret',
      pushTokens: [PUSH_TOKEN, 'a secret'],
    };
    expect(() => normalizeAddresses(invalidAddresses, 'TW')).toThrow(
      expect.objectContaining({
        code: 'CC-NOT-1005',
        message: expect.stringMatching(/^(?!.*secret)phone .*; email .*; lineUserId .*; pushTokens\[1\] /),
      }),
    );
  });
});

describe('masking', () => {
  it.each([
    ['+886912345678', '+8869*****678'],
    ['+6581234567', '+6*******67'],
    ['mei@example.com', 'm***@example.com'],
    ['m@example.com', '***@example.com'],
    [LINE_USER_ID, 'U4af***3a4b'],
    ['short', '***'],
  ])('masks %s as %s', (address, masked) => expect(maskAddress(address)).toBe(masked));

  it.each(['0912345678', '912345678', '886912345678', '+886 912-345-678', '%2B886912345678', '０９１２３４５６７８'])(
    'masks a known number formatted as %s',
    (formattedNumber) => {
      expect(maskAddressesIn(`21211 ${formattedNumber} is invalid`, ['+886912345678'])).toBe(
        '21211 +8869*****678 is invalid',
      );
    },
  );

  it.each([
    ['550 5.1.1 <MEI@Example.com>: unknown', '550 5.1.1 <M***@Example.com>: unknown'],
    ['to=mei%40example.com', 'to=m***@example.com'],
    ['門號0987654321無效', '門號09******21無效'],
    ['call +44 7911 123456 now', 'call +4479*****456 now'],
    ['call (416) 555-0123.', 'call 41******23.'],
    ['call 0987-654-321', 'call 09******21'],
    [`user ${LINE_USER_ID} left`, 'user U4af***3a4b left'],
    ['a\0b\ud800c\r\nd', 'abc d'],
  ])('masks %j as %j without known addresses', (text, masked) => expect(maskAddressesIn(text, [])).toBe(masked));

  it.each([
    'Error 21211, 30003',
    '550-5.7.26 from 203.104.113.25',
    'at 2027-01-04 08:05:09.123 +0800',
    'request 9f1c2d3e-1a2b-4c3d-8e9f-0a1b2c3d4e5f',
  ])('leaves %j unmasked', (text) => expect(maskAddressesIn(text, ['+886912345678'])).toBe(text));

  it('masks a known push token or email address, and an address that spans the truncation point', () => {
    expect(maskAddressesIn(`bad ${PUSH_TOKEN}, MEI@example.com`, [PUSH_TOKEN, 'mei@example.com'])).toBe(
      'bad dQw4***x_-9, m***@example.com',
    );
    expect(maskAddressesIn(`${'x'.repeat(490)} 0987654321`, [])).toMatch(/ 09\*{6}2$/);
  });

  it('always returns well-formed text of at most 500 characters without the known number', async () => {
    const noiseArbitrary = fc.string({
      unit: fc.constantFrom('😀', '\ud83d', '\0', '1', ' ', '@', 'a'),
      maxLength: 600,
      size: 'max',
    });
    await fc.assert(
      fc.property(noiseArbitrary, noiseArbitrary, (prefix, suffix) => {
        const masked = maskAddressesIn(`${prefix}0912345678${suffix}`, ['+886912345678']);
        expect(masked.length).toBeLessThanOrEqual(500);
        expect(masked).not.toMatch(/912345|[\p{Cc}\p{Cs}]/u);
      }),
      { seed: 2 },
    );
  });
});

describe('a masked address', () => {
  it.each([
    ['phone', '+886912345678'],
    ['email', 'mei@example.com'],
    ['email', 'm@example.com'],
    ['lineUserId', LINE_USER_ID],
    ['pushTokens', 'device:APA91b-0123456789abcdefghijklmnopqrstuv'],
  ])('is rejected as %s when it masks %s', (field, address) => {
    const masked = maskAddress(address);
    expect(normalizeAddress(masked, 'TW')).toBeUndefined();
    expect(() => normalizeAddresses({ [field]: field === 'pushTokens' ? [masked] : masked }, 'TW')).toThrow(
      new RegExp(`^${field}\\S* is masked`),
    );
  });

  it('is omitted from a stored recipient, whose other addresses remain', () => {
    expect(omitMaskedEmail({ email: 'm***@example.com', phone: '+886912345678' })).toEqual({ phone: '+886912345678' });
    expect(omitMaskedEmail({ email: 'mei@example.com' })).toEqual({ email: 'mei@example.com' });
  });

  it('is distinguished from an email address that contains an asterisk', () => {
    expect(normalizeAddress('a*b@example.com', 'TW')).toBe('a*b@example.com');
  });
});

it.each([
  [
    '{"a":"https://hook.example/secret","b":"https://public.example/a"}',
    '{"a":"https://hook.example/***","b":"https://public.example/a"}',
  ],
  [String.raw`{"a":"https:\/\/hook.example\/run?v=1\u0026sig=secret"}`, '{"a":"https://hook.example/***"}'],
  [String.raw`"{\"a\":\"https:\\\/\\\/hook.example\\\/secret\"}"`, String.raw`"{\"a\":\"https://hook.example/***\"}"`],
  ['{"a":"HTTPS://hook.example/truncat', '{"a":"https://hook.example/***'],
])('masks the secret URL in %s', (text, expected) => {
  expect(maskUrlsIn(text, (url) => URL.parse(url)?.host === 'hook.example')).toBe(expected);
});
