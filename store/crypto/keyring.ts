import { createCipheriv, createDecipheriv, createSecretKey, type KeyObject, randomBytes } from 'node:crypto';

const CIPHER = 'aes-256-gcm';
const KEY_BYTES = 32;
export const NONCE_BYTES = 12;
const TAG_BYTES = 16;

export interface EncryptionKey {
  id: string;
  secret: KeyObject;
}

/** The first key encrypts; all of them decrypt. */
export type Keyring = readonly [EncryptionKey, ...EncryptionKey[]];

export function generateKeyringText(): string {
  return `k1:${randomBytes(KEY_BYTES).toString('base64')}`;
}

function parseKey(entry: string, index: number): EncryptionKey {
  const [, id, encoded = ''] = /^([\w-]{1,32}):([\w+/-]+=*)$/.exec(entry.trim()) ?? [];
  const bytes = Buffer.from(encoded, 'base64');
  if (!id || bytes.length !== KEY_BYTES) {
    throw new Error(`key ${index + 1} must be an id, a colon and 32 bytes in base64: "k1:$(openssl rand -base64 32)"`);
  }
  return { id, secret: createSecretKey(bytes) };
}

export function parseKeyring(text: string): Keyring {
  const [first = '', ...olderEntries] = text.split(',');
  const keyring: Keyring = [parseKey(first, 0), ...olderEntries.map((entry, index) => parseKey(entry, index + 1))];
  if (new Set(keyring.map(({ id }) => id)).size < keyring.length) throw new Error('two keys have the same id');
  return keyring;
}

/** A call to the random generator costs about as much as encrypting a message, so nonces are generated in bulk. */
const NONCE_POOL_BYTES = 256 * NONCE_BYTES;
let noncePool = Buffer.alloc(0);

function generateNonce(): Buffer {
  if (noncePool.length === 0) noncePool = randomBytes(NONCE_POOL_BYTES);
  const nonce = noncePool.subarray(0, NONCE_BYTES);
  noncePool = noncePool.subarray(NONCE_BYTES);
  return nonce;
}

/** Format: key id length, key id, nonce, ciphertext, tag. Decryption requires the same `associatedData`. */
export function encrypt(
  [key]: Keyring,
  associatedData: string,
  plaintext: Buffer,
  nonce: Buffer = generateNonce(),
): Buffer<ArrayBuffer> {
  const cipher = createCipheriv(CIPHER, key.secret, nonce).setAAD(Buffer.from(associatedData));
  const header = Buffer.from(`${String.fromCharCode(key.id.length)}${key.id}`);
  return Buffer.concat([header, nonce, cipher.update(plaintext), cipher.final(), cipher.getAuthTag()]);
}

export function readKeyId(ciphertext: Uint8Array): string {
  return String.fromCharCode(...ciphertext.subarray(1, 1 + (ciphertext[0] ?? 0)));
}

export function decrypt(keyring: Keyring, associatedData: string, ciphertext: Uint8Array): Buffer {
  const id = readKeyId(ciphertext);
  const nonceOffset = 1 + id.length;
  const key = keyring.find((candidate) => candidate.id === id);
  if (!key) throw new Error(`TIDINGS_ENCRYPTION_KEYS lacks key "${id}", which encrypted data in this database`);
  const nonce = ciphertext.subarray(nonceOffset, nonceOffset + NONCE_BYTES);
  const decipher = createDecipheriv(CIPHER, key.secret, nonce, { authTagLength: TAG_BYTES });
  decipher.setAAD(Buffer.from(associatedData)).setAuthTag(ciphertext.subarray(-TAG_BYTES));
  try {
    return Buffer.concat([
      decipher.update(ciphertext.subarray(nonceOffset + NONCE_BYTES, -TAG_BYTES)),
      decipher.final(),
    ]);
  } catch {
    throw new Error(
      `Key "${id}" of TIDINGS_ENCRYPTION_KEYS is not the one that encrypted this database: decryption failed`,
    );
  }
}
