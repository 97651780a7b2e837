import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { decrypt, encrypt, generateKeyringText, parseKeyring } from '../../../store/crypto/keyring.ts';

const OLD_KEY = generateKeyringText();
const NEW_KEY = generateKeyringText().replace('k1', 'k2');
const keyring = parseKeyring(OLD_KEY);
const PLAINTEXT = Buffer.from('mei@example.com');

test('arbitrary bytes round-trip, and the ciphertext differs on each encryption', async () => {
  await fc.assert(
    fc.property(fc.uint8Array(), fc.string(), (bytes, owner) => {
      const plaintext = Buffer.from(bytes);
      const ciphertext = encrypt(keyring, owner, plaintext);
      expect(decrypt(keyring, owner, ciphertext)).toEqual(plaintext);
      expect(encrypt(keyring, owner, plaintext)).not.toEqual(ciphertext);
    }),
    { seed: 2027 },
  );
});

test('decryption fails for different associated data, a modified byte or a truncated ciphertext', () => {
  const ciphertext = encrypt(keyring, 'bank', PLAINTEXT);
  expect(() => decrypt(keyring, 'shop', ciphertext)).toThrow();
  for (const [index, byte] of ciphertext.entries()) {
    expect(() => decrypt(keyring, 'bank', ciphertext.with(index, byte ^ 1))).toThrow();
    expect(() => decrypt(keyring, 'bank', ciphertext.subarray(0, index))).toThrow();
  }
});

test('after rotation the first key encrypts and the old key still decrypts', () => {
  const rotated = parseKeyring(`${NEW_KEY}, ${OLD_KEY}`);
  expect(decrypt(rotated, 'bank', encrypt(keyring, 'bank', PLAINTEXT))).toEqual(PLAINTEXT);
  expect(() => decrypt(keyring, 'bank', encrypt(rotated, 'bank', PLAINTEXT))).toThrow('lacks key "k2"');
});

test.each([
  ['no id', OLD_KEY.slice(3), 'key 1 must be'],
  ['a short key', `${OLD_KEY},k2:c2hvcnQ=`, 'key 2 must be'],
  ['a key in hex', `k1:${'ab'.repeat(32)}`, 'key 1 must be'],
  ['a duplicate id', `${OLD_KEY},${OLD_KEY}`, 'two keys have the same id'],
])('rejects a keyring with %s', (_label, text, message) => {
  expect(() => parseKeyring(text)).toThrow(message);
});

test('no nonce repeats, also after the pool of nonces is refilled', () => {
  const ciphertexts = Array.from({ length: 1_000 }, () => encrypt(keyring, 'bank', PLAINTEXT).toString('hex'));
  expect(new Set(ciphertexts).size).toBe(1_000);
});
