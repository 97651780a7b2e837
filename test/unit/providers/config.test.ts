import { expect, test } from 'vitest';
import { z } from 'zod';
import { PROVIDER_TYPES } from '../../../providers/registry.ts';
import { generatePrivateKeyPem, generateProviderKeys } from '../../support/provider-keys.ts';

const KEYS = generateProviderKeys();

const MINIMAL_CONFIGS = {
  log: {},
  slack: {},
  teams: {},
  surenotify: { apiKey: 'key' },
  line: { channelAccessToken: 'token' },
  fcm: { projectId: 'bank', clientEmail: 'push@example.com', ...KEYS.fcm },
  smtp: { host: 'mail.example.com', fromAddress: 'bank@example.com' },
  ses: { region: 'us-gov-west-1', accessKeyId: 'ID', secretAccessKey: 'key', fromAddress: 'bank@example.com' },
  twilio: { accountSid: `AC${'0'.repeat(32)}`, authToken: 'token', from: 'Bank' },
  http: { url: 'https://example.com/send?route=1', secret: `whsec_${btoa('x'.repeat(24))}` },
  mitake: { username: '12345678', password: 'password' },
  sendgrid: { apiKey: 'key', fromAddress: 'bank@example.com' },
  postmark: { apiKey: 'key', fromAddress: 'bank@example.com' },
  resend: { apiKey: 'key', fromAddress: 'bank@example.com' },
  mailgun: { apiKey: 'key', domain: 'mg.example.com', fromAddress: 'bank@example.com' },
  apns: { teamId: 'DEF123GHIJ', keyId: 'ABC123DEFG', bundleId: 'com.example.bank', ...KEYS.apns },
  webpush: { subject: 'https://example.com/contact', ...KEYS.webpush },
};

test.each(Object.keys(PROVIDER_TYPES))('a parsed %s config is unchanged by a JSON round trip', (type) => {
  const { config } = PROVIDER_TYPES[type];
  const parsed = config.parse(MINIMAL_CONFIGS[type]);
  expect(config.parse(JSON.parse(JSON.stringify(parsed)))).toEqual(parsed);
});

test.each(Object.keys(PROVIDER_TYPES))('the %s config describes every field and has a valid example', (type) => {
  const { config } = PROVIDER_TYPES[type];
  const { description, properties, examples } = z.toJSONSchema(config, { io: 'input' });
  expect(description).toBeTruthy();
  expect(Object.keys(properties).filter((field) => !properties[field].description)).toEqual([]);
  // A private key in an example is a placeholder.
  const [example] = examples;
  expect(config.safeParse({ ...example, ...KEYS[type] }).error).toBeUndefined();
});

test.each([
  ['surenotify', 'apiKey', { apiKey: undefined }],
  ['surenotify', 'apiKey', { apiKey: 'key ' }],
  ['surenotify', 'baseUrl', { baseUrl: 'mail.example.com' }],
  ['surenotify', 'baseUrl', { baseUrl: 'ftp://example.com' }],
  ['surenotify', 'baseUrl', { baseUrl: 'https://user:password@example.com' }],
  ['surenotify', 'baseUrl', { baseUrl: 'https://example.com/?key=1' }],
  ['surenotify', 'fromAddress', { fromAddress: 'Bank <bank@example.com>' }],
  ['surenotify', 'fromName', { fromName: 'Bank\r\nBcc: x' }],
  ['surenotify', 'smsCountryCode', { smsCountryCode: '+886' }],
  ['line', 'channelSecret', { addressBy: 'phone' }],
  ['fcm', 'projectId', { projectId: '../other' }],
  ['fcm', 'privateKey', { privateKey: generatePrivateKeyPem('ec', { namedCurve: 'P-256' }) }],
  ['fcm', 'privateKey', { privateKey: generatePrivateKeyPem('rsa', { modulusLength: 1024 }) }],
  ['fcm', 'tokenUrl', { tokenUrl: 'file:///token' }],
  ['smtp', 'host', { host: 'smtp://example.com' }],
  ['smtp', 'port', { port: 0 }],
  ['smtp', 'ca', { ca: 'not a certificate' }],
  ['smtp', 'password', { username: 'bank' }],
  ['smtp', 'tls', { username: 'bank', password: 'secret', tls: 'none' }],
  ['ses', 'region', { region: 'example.com/' }],
  ['ses', 'topicArn', { topicArn: 'arn:aws:sns:eu-west-1:123456789012:receipts' }],
  ['twilio', 'accountSid', { accountSid: 'SK123' }],
  ['twilio', 'from', { from: undefined }],
  ['http', 'url', { url: 'https://token@example.com' }],
  ['http', 'secret', { secret: `whsec_${btoa('short')}` }],
  ['http', 'secret', { secret: `whsec_${'!'.repeat(32)}` }],
  ['mitake', 'webhookSecret', { webhookSecret: 'short' }],
  ['mitake', 'webhookSecret', { webhookSecret: `${'a'.repeat(32)}/b` }],
  ['sendgrid', 'webhookPublicKey', { webhookPublicKey: btoa('not a key') }],
  ['postmark', 'messageStream', { messageStream: '' }],
  ['resend', 'webhookSecret', { webhookSecret: 'no-prefix' }],
  ['resend', 'fromName', { fromName: 'Bank\r\nBcc: x' }],
  ['mailgun', 'domain', { domain: '../other' }],
  ['apns', 'privateKey', KEYS.fcm],
  ['apns', 'bundleId', { bundleId: 'com.example\n' }],
  ['webpush', 'privateKey', { privateKey: 'A'.repeat(43) }],
  ['webpush', 'subject', { subject: 'ops@example.com' }],
  ['webpush', 'subject', { subject: 'https://localhost' }],
])('%s reports an invalid %s (%#)', (type, field, overrides) => {
  const { error } = PROVIDER_TYPES[type].config.safeParse({ ...MINIMAL_CONFIGS[type], ...overrides });
  expect(error.issues.map(({ path }) => path)).toEqual([[field]]);
});

test('strips the trailing slash from baseUrl', () => {
  const { baseUrl } = PROVIDER_TYPES.line.config.parse({
    ...MINIMAL_CONFIGS.line,
    baseUrl: 'https://example.com/line/',
  });
  expect(baseUrl).toBe('https://example.com/line');
});

test('surenotify requires fromAddress only for EMAIL', () => {
  const { validateConfig } = PROVIDER_TYPES.surenotify;
  expect(validateConfig(MINIMAL_CONFIGS.surenotify, ['SMS'])).toBeUndefined();
  expect(validateConfig(MINIMAL_CONFIGS.surenotify, ['SMS', 'EMAIL'])).toMatchObject({ path: 'fromAddress' });
  expect(validateConfig({ ...MINIMAL_CONFIGS.surenotify, fromAddress: 'bank@example.com' }, ['EMAIL'])).toBeUndefined();
});
