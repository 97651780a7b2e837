import { generateKeyPairSync } from 'node:crypto';
import { generateVAPIDKeys } from 'web-push';

export const generatePrivateKeyPem = (type, options) =>
  generateKeyPairSync(type, options).privateKey.export({ type: 'pkcs8', format: 'pem' });

/** Returns valid keys by provider type, for the config fields whose documented example is a placeholder. */
export const generateProviderKeys = () => ({
  fcm: { privateKey: generatePrivateKeyPem('rsa', { modulusLength: 2048 }) },
  apns: { privateKey: generatePrivateKeyPem('ec', { namedCurve: 'P-256' }) },
  webpush: generateVAPIDKeys(),
});
