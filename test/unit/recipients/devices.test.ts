import { describe, expect, onTestFinished, test } from 'vitest';
import { selectPrimaryProviders } from '../../../domain/acceptance/channel-selection.ts';
import { buildDigestGrouping } from '../../../domain/acceptance/grouping-keys.ts';
import { buildRouteAction } from '../../../domain/events/route-actions.ts';
import { parseRoutes } from '../../../domain/events/route-file.ts';
import { parseDeviceCells } from '../../../domain/files/device-cells.ts';
import { resolveDestinations } from '../../../domain/notification/delivery-messages.ts';
import { maskAddress, normalizeAddress, normalizeAddresses } from '../../../domain/recipients/addresses.ts';
import { containsPersonIdentifier } from '../../../domain/recipients/person-identifiers.ts';
import { listAddresses } from '../../../domain/recipients/recipient.ts';
import { createEgress } from '../../../providers/http/egress.ts';
import { lookUpRecipient } from '../../../providers/recipient-directory.ts';
import { startLoopbackServer } from '../../../simulators/loopback-server.ts';
import { createWebPushSubscription } from '../../support/rich-content.ts';

const APNS_TOKEN = '0A'.repeat(32);
const WEBHOOK_URL =
  'https://example.logic.azure.com/workflows/0123456789abcdef@fedcba9876543210/invoke?sig=0123456789abcdefWXYZ';
const subscription = createWebPushSubscription();
const DEVICES = { pushTokens: ['fcm-token'], apnsTokens: [APNS_TOKEN], webPushSubscriptions: [subscription] };

const withKeys = (keys) => ({ webPushSubscriptions: [{ ...subscription, keys: { ...subscription.keys, ...keys } }] });
const withEndpoint = (endpoint) => ({ webPushSubscriptions: [{ ...subscription, endpoint }] });

describe('normalization', () => {
  test('removes a duplicate device, and converts keys to base64url', () => {
    const auth = Buffer.alloc(16, 0xfb);
    const addresses = {
      apnsTokens: [APNS_TOKEN.toLowerCase(), ` ${APNS_TOKEN} `],
      webPushSubscriptions: [subscription, ...withKeys({ auth: auth.toString('base64') }).webPushSubscriptions],
    };
    expect(normalizeAddresses(addresses, 'TW')).toEqual({
      apnsTokens: [APNS_TOKEN],
      ...withKeys({ auth: auth.toString('base64url') }),
    });
  });

  test.each([
    ['apnsTokens[0]', { apnsTokens: ['0a'.repeat(31)] }],
    ['apnsTokens[0]', { apnsTokens: [`${APNS_TOKEN}/../x`] }],
    ['webPushSubscriptions[0].endpoint', withEndpoint('http://push.example.com/a')],
    ['webPushSubscriptions[0].endpoint', withEndpoint('https://push.example.com/a\r\nb')],
    ['webPushSubscriptions[0].endpoint', withEndpoint('https://user:password@push.example.com/a')],
    ['webPushSubscriptions[0].keys.p256dh', withKeys({ p256dh: Buffer.alloc(65, 4).toString('base64url') })],
    ['webPushSubscriptions[0].keys.auth', withKeys({ auth: 'c2hvcnQ' })],
    ['chat', { chat: 'ops' }],
    ['chat', { chat: '#ops\r\n#other' }],
    ['chat', { chat: 'javascript:alert(1)' }],
    ['chat', { chat: maskAddress(WEBHOOK_URL) }],
  ])('rejects an invalid %s (%#)', (path, addresses) => {
    expect(() => normalizeAddresses(addresses, 'TW')).toThrow(
      expect.objectContaining({ code: 'CC-NOT-1005', issues: [expect.objectContaining({ path })] }),
    );
  });

  test.each([
    { apnsTokens: [APNS_TOKEN] },
    { webPushSubscriptions: [subscription] },
    { chat: WEBHOOK_URL.replace('.com/', '.com:443/') },
    { chat: '#Ops' },
    { chat: 'C0123456789' },
    { chat: 'U0123456789' },
  ])('gives one address for sending, suppression and erasure (%#)', (addresses) => {
    const [address] = listAddresses(normalizeAddresses(addresses, 'TW'));
    expect(normalizeAddress(listAddresses(addresses)[0], 'TW')).toBe(address);
    const record = { value: Buffer.from(JSON.stringify({ payload: addresses })), headers: {} };
    expect(containsPersonIdentifier(record, { ids: new Set(), addresses: new Set([address]) }, 'TW')).toBe(true);
  });
});

test('a masked URL shows only its origin and last characters', () => {
  expect(maskAddress(WEBHOOK_URL)).toBe('https://example.logic.azure.com/***WXYZ');
  expect(maskAddress('https://example.com/short')).toBe('https://example.com/***');
});

test('each device is routed to a provider of its own platform', () => {
  const providers = ['webPushSubscriptions', 'apnsTokens', 'pushTokens'].map((addressField) => ({
    account: { name: addressField, type: 'http' },
    channel: 'PUSH',
    capabilities: { addressField },
    validateContent: () => undefined,
  }));
  const destinations = resolveDestinations({ recipient: DEVICES, getAddressFields: () => ['apnsTokens'] }, 'PUSH');
  expect(destinations.at(-1)).toEqual({
    field: 'webPushSubscriptions',
    address: subscription.endpoint,
    keys: subscription.keys,
  });
  const messages = destinations.map((to, slot) => ({
    channel: 'PUSH',
    slot,
    message: { to, content: { body: 'Paid' } },
  }));
  expect(selectPrimaryProviders(messages, () => providers, false)).toEqual(Object.keys(DEVICES));
});

test('requests with different devices or chat destinations do not share a digest', () => {
  const groups = [{}, { apnsTokens: [APNS_TOKEN] }, { webPushSubscriptions: [subscription] }, { chat: '#ops' }].map(
    (to) =>
      buildDigestGrouping({
        request: { templateCode: 'NOTE', partyId: 'p-1', to },
        recipient: to,
        policy: { digest: { window: '1m' } },
        options: {},
      }).group,
  );
  expect(new Set(groups).size).toBe(4);
});

test('a route and the directory supply every kind of address', async () => {
  const addresses = { ...DEVICES, chat: '#ops' };
  const recipient = Object.fromEntries(Object.keys(addresses).map((field) => [field, `payload.${field}`]));
  const [route] = parseRoutes([{ topic: 'alerts', eventType: 'alert.v1', templateCode: 'NOTE', recipient }]);
  expect(buildRouteAction(route, { payload: addresses }).request.to).toEqual(addresses);

  const directory = await startLoopbackServer((_request, response) => void response.end(JSON.stringify(addresses)));
  const egress = createEgress(['127.0.0.0/8']);
  onTestFinished(async () => void (await Promise.all([directory.close(), egress.close()])));
  expect(await lookUpRecipient(egress, { url: directory.url, headers: {} }, { partyId: 'p-1' }, 'TW')).toEqual({
    outcome: 'found',
    recipient: addresses,
    invalidFields: [],
  });
});

test('a batch cell holds a list of tokens, or the JSON of subscriptions', () => {
  expect(parseDeviceCells({ apnsTokens: 'a, b', webPushSubscriptions: JSON.stringify(subscription) })).toEqual({
    apnsTokens: ['a', 'b'],
    webPushSubscriptions: [subscription],
  });
  expect(() => parseDeviceCells({ webPushSubscriptions: subscription.endpoint })).toThrow('webPushSubscriptions');
});
