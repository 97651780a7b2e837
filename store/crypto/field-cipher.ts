import { createHmac, createSecretKey, randomBytes } from 'node:crypto';
import type { Codec } from '../codecs/codec.ts';
import type { Database } from '../database/database.ts';
import { decrypt, encrypt, type Keyring, NONCE_BYTES } from './keyring.ts';

export interface FieldCipher {
  /** Distinguishes this database from others that share its Temporal namespace. */
  installationId: string;
  encrypt<Value>(tenant: string, codec: Codec<Value>, value: NoInfer<Value>): Buffer<ArrayBuffer>;
  decrypt<Value>(tenant: string, codec: Codec<Value>, ciphertext: Uint8Array): Value;
  encryptBytes(tenant: string, plaintext: Buffer): Buffer;
  decryptBytes(tenant: string, ciphertext: Uint8Array): Buffer;
  /** For values that leave the database, such as a link in an email. Deterministic, and valid after key rotation. */
  encryptToken<Value>(purpose: string, codec: Codec<Value>, value: NoInfer<Value>): Buffer;
  decryptToken<Value>(purpose: string, codec: Codec<Value>, ciphertext: Uint8Array): Value;
  /** A keyed hash, for lookup by a personal value. It is unaffected by key rotation. */
  hash(tenant: string, text: string): Buffer<ArrayBuffer>;
}

export const NO_TENANT = '';

interface Installation {
  id: string;
  hash_key: Buffer;
}

const SELECT_INSTALLATION = 'SELECT id, hash_key FROM installation';

/** Validates `keyring` as `createFieldCipher` does, without writing. Returns undefined before the first start-up. */
export async function readInstallationId(database: Database, keyring: Keyring): Promise<string | undefined> {
  const [installation] = await database.queryAsRoot<Installation>(SELECT_INSTALLATION);
  if (installation) decrypt(keyring, NO_TENANT, installation.hash_key);
  return installation?.id;
}

/** Throws if `keyring` cannot decrypt this database's hash key. */
export async function createFieldCipher(database: Database, keyring: Keyring): Promise<FieldCipher> {
  const [installation] = await database.withRootTransaction((tx) => {
    tx.enqueueStatement(
      'INSERT INTO installation (id, hash_key) VALUES ($1, $2) ON CONFLICT DO NOTHING',
      randomBytes(4).toString('hex'),
      encrypt(keyring, NO_TENANT, randomBytes(32)),
    );
    return tx.query<Installation>(SELECT_INSTALLATION);
  });
  if (!installation) throw new Error('The installation row is missing');
  const hashKey = createSecretKey(decrypt(keyring, NO_TENANT, installation.hash_key));
  const hash: FieldCipher['hash'] = (tenant, text) =>
    createHmac('sha256', hashKey).update(`${tenant}\n${text}`).digest();
  // The label is an input of the key derivation: changing it would invalidate every issued token.
  const tokenKeyring: Keyring = [{ id: '0', secret: createSecretKey(hash(NO_TENANT, 'lasting key')) }];
  return {
    installationId: installation.id,
    encrypt: (tenant, codec, value) => encrypt(keyring, tenant, Buffer.from(JSON.stringify(codec.encode(value)))),
    decrypt: (tenant, codec, ciphertext) => codec.decode(JSON.parse(decrypt(keyring, tenant, ciphertext).toString())),
    encryptBytes: (tenant, plaintext) => encrypt(keyring, tenant, plaintext),
    decryptBytes: (tenant, ciphertext) => decrypt(keyring, tenant, ciphertext),
    encryptToken(purpose, codec, value) {
      const text = JSON.stringify(codec.encode(value));
      const nonce = hash(NO_TENANT, `nonce ${purpose} ${text}`).subarray(0, NONCE_BYTES);
      return encrypt(tokenKeyring, purpose, Buffer.from(text), nonce);
    },
    decryptToken: (purpose, codec, ciphertext) =>
      codec.decode(JSON.parse(decrypt(tokenKeyring, purpose, ciphertext).toString())),
    hash,
  };
}
