import { describe, expect } from 'vitest';
import type { ApiClient } from '../../harness/api-client.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import {
  buildSmsRequest,
  createTenantTest,
  EMAIL_AND_SMS_REQUEST,
  expectProblem,
  getDeliveryStatuses,
  getIsoTimeFromNow,
  getTimeline,
  HOUR_MS,
  listEvents,
  NO_EARLY_RETRY,
  SMS_REQUEST,
  sendAndWaitForResult,
  waitForDeliveryStatus,
  waitForGatewayCall,
} from '../../support/tenant-test.ts';

const test = createTenantTest(setUpSharedServer());

const cancelNotification = (api: ApiClient, id: string) => api.request('POST', `/notifications/${id}/cancel`);
const resendNotification = (api: ApiClient, id: string, body?: object, headers?: Record<string, string>) =>
  api.request('POST', `/notifications/${id}/resend`, body, headers);

describe.concurrent('cancel', () => {
  test('before sendAt fails the notification immediately and emits one event', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider();
    const id = await api.sendNotification({ ...EMAIL_AND_SMS_REQUEST, sendAt: getIsoTimeFromNow(HOUR_MS) });

    expect(await cancelNotification(api, id)).toMatchObject({
      status: 200,
      body: { status: 'FAILED', failCode: 'CANCELLED', cancellation: { stopped: ['EMAIL', 'SMS'], tooLate: [] } },
    });
    expect(await listEvents(api, id)).toMatchObject([{ payload: { failCode: 'CANCELLED' } }]);
    expect(await getTimeline(api, id)).toContainEqual(expect.objectContaining({ type: 'cancel' }));
    expect(gateway.calls).toEqual([]);
  });

  test('between retries stops the pending channel and leaves the sent channel unchanged', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider(NO_EARLY_RETRY);
    gateway.setBehavior(({ channel }) => (channel === 'SMS' ? { status: 500 } : {}));
    const id = await api.sendNotification(EMAIL_AND_SMS_REQUEST);
    await api.waitForNotification(
      id,
      (notification) => notification.retryCount === 1 && getDeliveryStatuses(notification).EMAIL === 'RELAYED',
    );

    const { body } = await cancelNotification(api, id);

    expect(body).toMatchObject({ failCode: 'CANCELLED', cancellation: { stopped: ['SMS'], tooLate: ['EMAIL'] } });
    expect(getDeliveryStatuses(body)).toEqual({ EMAIL: 'RELAYED', SMS: 'FAILED' });
    expect(gateway.calls).toHaveLength(2);
  });

  test.for([
    ['accepts the message, the notification is SENT', {}, { status: 'SENT' }],
    ['fails, there is no retry', { status: 500 }, { status: 'FAILED', failCode: 'CANCELLED' }],
  ] as const)(
    'during a gateway call reports tooLate: if the gateway %s',
    async ([, behavior, expected], { api, addSureNotifyProvider }) => {
      const gateway = await addSureNotifyProvider();
      const { promise: stallPromise, resolve: endStall } = Promise.withResolvers<void>();
      gateway.setBehavior(() => ({ ...behavior, stall: stallPromise }));
      const id = await api.sendNotification(SMS_REQUEST);
      await waitForGatewayCall(gateway);

      expect((await cancelNotification(api, id)).body).toMatchObject({
        status: 'QUEUED',
        cancellation: { stopped: [], tooLate: ['SMS'] },
      });
      endStall();

      expect(await api.waitForFinalStatus(id)).toMatchObject(expected);
      expect(gateway.calls).toHaveLength(1);
      expect(await listEvents(api, id)).toHaveLength(1);
    },
  );

  test('returns 409 with the final status when the notification is complete', async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider();
    const [sent, failed] = await Promise.all([
      sendAndWaitForResult(api, SMS_REQUEST),
      sendAndWaitForResult(api, { ...SMS_REQUEST, to: {} }),
    ]);
    expectProblem(await cancelNotification(api, sent.notificationId), 409, 'CC-NOT-3001', 'SENT');
    expectProblem(await cancelNotification(api, failed.notificationId), 409, 'CC-NOT-3002', 'FAILED');
  });
});

describe.concurrent('resend', () => {
  test('creates one linked notification for the unsent channel', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider();
    gateway.setBehavior(({ channel, attempt }) =>
      channel === 'SMS' && attempt === 1 ? { rejectAs: 'permanent' } : {},
    );
    const original = await sendAndWaitForResult(api, EMAIL_AND_SMS_REQUEST);
    const id = original.notificationId;

    const { status, body } = await resendNotification(api, id);

    expect({ status, body }).toMatchObject({ status: 201, body: { resendOf: id, channels: ['SMS'] } });
    expect(await api.waitForFinalStatus(body.notificationId)).toMatchObject({ status: 'SENT' });
    expect(await resendNotification(api, id)).toMatchObject({
      headers: { 'idempotent-replayed': 'true' },
      body: { notificationId: body.notificationId },
    });
    expect(gateway.messages.map(({ channel }) => channel)).toEqual(['EMAIL', 'SMS']);
    expect(await api.requestOrThrow('GET', `/notifications/${id}`)).toEqual({
      ...original,
      resends: [{ notificationId: body.notificationId, notificationNo: body.notificationNo, status: 'SENT' }],
    });
  });

  test('sends immediately regardless of the original sendAt, once per idempotency key', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider();
    const id = await api.sendNotification({ ...SMS_REQUEST, sendAt: getIsoTimeFromNow(HOUR_MS) });
    await cancelNotification(api, id);
    for (const key of ['first-resend', 'second-resend']) {
      await api.waitForFinalStatus(
        (await resendNotification(api, id, {}, { 'idempotency-key': key })).body.notificationId,
      );
    }
    expect(gateway.messages).toHaveLength(2);
  });

  test('to a different address requires the reveal scope', async ({
    api,
    addSureNotifyProvider,
    createScopedClient,
  }) => {
    const gateway = await addSureNotifyProvider();
    const { notificationId: id } = await sendAndWaitForResult(api, { ...SMS_REQUEST, to: {} });
    const { to } = buildSmsRequest(7);

    expectProblem(await resendNotification(await createScopedClient('send'), id, { to }), 403, 'CC-PLT-4030', 'reveal');
    await api.waitForFinalStatus((await resendNotification(api, id, { to })).body.notificationId);

    expect(gateway.messages).toMatchObject([{ address: to.phone }]);
  });

  test('creates one resend for each distinct `to`, and the original lists them', async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider();
    const { notificationId: id } = await sendAndWaitForResult(api, { ...SMS_REQUEST, to: {} });
    const [first, second] = [7, 8].map((index) => ({ to: buildSmsRequest(index).to }));
    const resendIds = [];
    for (const body of [{}, first, second, first, {}])
      resendIds.push((await api.requestOrThrow('POST', `/notifications/${id}/resend`, body)).notificationId);

    expect(resendIds.slice(3)).toEqual([resendIds[1], resendIds[0]]);
    const { resends } = await api.requestOrThrow('GET', `/notifications/${id}`);
    expect(resends.map(({ notificationId }) => notificationId)).toEqual(resendIds.slice(0, 3));
  });

  test('returns a resend with `to` that is stored under the default key of version 0.1', async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider();
    const { notificationId: id } = await sendAndWaitForResult(api, { ...SMS_REQUEST, to: {} });
    const { to } = buildSmsRequest(7);
    const { body } = await resendNotification(api, id, { to }, { 'idempotency-key': `resend:${id}` });
    expect((await resendNotification(api, id, { to })).body.notificationId).toBe(body.notificationId);
    expect((await resendNotification(api, id)).status).toBe(201);
  });

  test('sends the channel that bounced after the notification was SENT', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider();
    const { notificationId: id, status, canResend } = await sendAndWaitForResult(api, EMAIL_AND_SMS_REQUEST);
    expect({ status, canResend }).toEqual({ status: 'SENT', canResend: false });
    await gateway.postReceipt(gateway.messages.find(({ channel }) => channel === 'SMS').messageId, 'permanent-bounce');
    expect(await waitForDeliveryStatus(api, id, 'SMS', 'BOUNCED')).toMatchObject({ status: 'SENT', canResend: true });
    const { to } = buildSmsRequest(7);

    const { notificationId } = await api.requestOrThrow('POST', `/notifications/${id}/resend`, { to });

    expect(await api.waitForFinalStatus(notificationId)).toMatchObject({ status: 'SENT', channels: ['SMS'] });
    expect(gateway.messages.slice(2)).toMatchObject([{ address: to.phone }]);
  });

  test('returns 409 when the notification is SENT or still QUEUED', async ({ api, addSureNotifyProvider }) => {
    await addSureNotifyProvider();
    expectProblem(
      await resendNotification(api, (await sendAndWaitForResult(api, SMS_REQUEST)).notificationId),
      409,
      'CC-NOT-3001',
    );
    expectProblem(
      await resendNotification(api, await api.sendNotification({ ...SMS_REQUEST, sendAt: getIsoTimeFromNow(HOUR_MS) })),
      409,
      'CC-PLT-4090',
      'QUEUED',
    );
  });
});
