import { expect, test } from 'vitest';
import { setUpSharedServer } from '../../support/shared-server.ts';

const server = setUpSharedServer();
const DENY_ALL = {
  'default-src': "'none'",
  'base-uri': "'none'",
  'form-action': "'none'",
  'frame-ancestors': "'none'",
};
const SELF = "'self'";

test.each([
  ['/console/', { 'script-src': SELF, 'style-src': SELF, 'img-src': SELF, 'frame-src': SELF, 'connect-src': SELF }],
  [
    '/console/email-frame.html',
    { 'style-src': "'unsafe-inline'", 'img-src': 'data:', 'frame-ancestors': SELF, sandbox: 'allow-same-origin' },
  ],
  ['/unsubscribe/invalid', { 'style-src': "'unsafe-inline'", 'form-action': SELF }],
  ['/docs', { 'script-src': SELF, 'style-src': SELF, 'img-src': 'data:', 'connect-src': SELF }],
])('%s has its content security policy and sends no referrer', async (path, allowed) => {
  const { headers } = await fetch(server.url + path);
  const directives = headers.get('content-security-policy')?.split(';') ?? [];

  expect(Object.fromEntries(directives.map((directive) => directive.split(' ')))).toEqual({ ...DENY_ALL, ...allowed });
  expect(headers.get('referrer-policy')).toBe('no-referrer');
  expect(headers.get('x-content-type-options')).toBe('nosniff');
});

test('only inbox routes allow cross-origin requests', async () => {
  const sendPreflight = (path: string) =>
    fetch(`${server.url}/api/v1${path}`, { method: 'OPTIONS', headers: { origin: 'https://example.com' } });
  const inbox = await sendPreflight('/recipients/p/inbox');

  expect(inbox.status).toBe(204);
  expect(inbox.headers.get('access-control-allow-origin')).toBe('*');
  expect(inbox.headers.get('access-control-allow-headers')).toBe('authorization, content-type, last-event-id');
  for (const path of ['/notifications', '/recipients/p/inbox/token']) {
    expect((await sendPreflight(path)).headers.has('access-control-allow-origin'), path).toBe(false);
  }
});
