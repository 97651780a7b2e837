import { expect, test } from 'vitest';
import { PAYMENT_REQUEST } from '../../harness/api-client.ts';
import { connectSureNotify } from '../../harness/gateway.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';

const server = setUpSharedServer();

test('sends an SMS to the gateway, applies its receipt, and emits one sent event', async ({ onTestFinished }) => {
  const api = await server.api.createTenant();
  const gateway = await connectSureNotify(api);
  onTestFinished(gateway.close);

  const id = await api.sendNotification({
    ...PAYMENT_REQUEST,
    preferredChannels: ['SMS'],
    to: { phone: '0912345678' },
  });

  const notification = await api.waitForFinalStatus(id);
  expect(notification).toMatchObject({
    status: 'SENT',
    deliveries: [{ channel: 'SMS', status: 'DELIVERED', attempts: 1 }],
  });
  expect(gateway.messages).toMatchObject([{ address: '+886912345678', content: expect.stringContaining('NT$150') }]);
  expect(await api.listItems(`/events?notificationId=${id}`)).toMatchObject([
    {
      eventType: 'notification.sent.v1',
      payload: { notificationId: id, channels: ['SMS'], sentAt: notification.sentAt },
    },
  ]);
});
