import { createHmac, randomBytes } from 'node:crypto';
import { z } from 'zod';

export const webhookSecretSchema = z
  .string()
  .refine(
    (secret) => secret.startsWith('whsec_') && z.base64().min(32).max(88).safeParse(secret.slice(6)).success,
    'must be whsec_ and 24 to 64 bytes in base64',
  );

export function generateWebhookSecret(): string {
  return `whsec_${randomBytes(32).toString('base64')}`;
}

/** Uses `node:crypto`, because the library's HMAC is JavaScript and took a tenth of the CPU time of a post. */
export function buildSignatureHeaders(secret: string, id: string, body: string): Record<string, string> {
  const timestamp = String(Math.floor(Date.now() / 1000));
  const key = Buffer.from(secret.slice('whsec_'.length), 'base64');
  const signature = createHmac('sha256', key).update(`${id}.${timestamp}.${body}`).digest('base64');
  return { 'webhook-id': id, 'webhook-timestamp': timestamp, 'webhook-signature': `v1,${signature}` };
}
