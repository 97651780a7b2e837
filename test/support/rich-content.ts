import { createECDH, randomBytes } from 'node:crypto';

export const PUSH_FIELDS = {
  url: 'examplebank://transactions/{{ id }}',
  imageUrl: 'https://example.com/cards/{{ id }}.png',
  data: { screen: 'transaction', merchant: '{{ merchant }}' },
  actions: [{ label: 'Dispute {{ id }}', url: 'https://example.com/dispute?merchant={{ merchant }}' }],
};

export const buildFlexMessage = (...contents) => ({
  type: 'flex',
  contents: { type: 'bubble', body: { type: 'box', layout: 'vertical', contents } },
});

export const buildFlexButton = (uri, label = 'Open') => ({ type: 'button', action: { type: 'uri', label, uri } });

export function createWebPushSubscription(
  endpoint = `https://push.example.com/send/${randomBytes(32).toString('hex')}`,
) {
  const p256dh = createECDH('prime256v1').generateKeys('base64url');
  return { endpoint, keys: { p256dh, auth: randomBytes(16).toString('base64url') } };
}
