import { describe, expect } from 'vitest';
import { computeNotificationId } from '../../../domain/notification/ids.ts';
import { startLoopbackServer } from '../../../simulators/loopback-server.ts';
import { PAYMENT_REQUEST } from '../../harness/api-client.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import {
  buildSmsRequest,
  createTenantTest,
  expectProblem,
  getDeliveryStatuses,
  getIsoTimeFromNow,
  getTimeline,
  HOUR_MS,
  NO_RECEIPTS,
  PHONE,
  SMS_REQUEST,
  saveTemplateContent,
  sendAndWaitForResult,
  waitForDeliveryStatus,
  waitForGatewayCall,
} from '../../support/tenant-test.ts';

const server = setUpSharedServer();
const test = createTenantTest(server);

const MINUTE_MS = 60_000;
const DAY_MS = 24 * HOUR_MS;
const TAIPEI_OFFSET_MS = 8 * HOUR_MS;

/** Returns the first whole minute that is at least `delayMs` from now. */
const getNextMinuteAfter = (delayMs) => Math.ceil((Date.now() + delayMs) / MINUTE_MS) * MINUTE_MS;
const formatLocalTime = (time, offsetMs = TAIPEI_OFFSET_MS) => new Date(time + offsetMs).toISOString().slice(11, 16);
const buildQuietHoursEndingAt = (end, offsetMs = TAIPEI_OFFSET_MS) => ({
  start: formatLocalTime(end - 3 * HOUR_MS, offsetMs),
  end: formatLocalTime(end, offsetMs),
});
const toIsoString = (time) => new Date(time).toISOString();

/** Finds an idempotency key whose notification gets a release jitter of `seconds` (within 0.2 s) after quiet hours. */
function findKeyWithReleaseJitter(seconds) {
  for (let index = 0; ; index += 1) {
    const jitterSeconds = (Number.parseInt(computeNotificationId(`spread-${index}`).slice(0, 8), 16) / 2 ** 32) * 30;
    if (jitterSeconds >= seconds && jitterSeconds < seconds + 0.2) return { 'x-idempotency-key': `spread-${index}` };
  }
}

async function saveNoteTemplate(api, channels, policy = {}) {
  await saveTemplateContent(api, 'NOTE', channels, 'Hello');
  await api.requestOrThrow('PUT', '/templates/NOTE', policy);
}

describe.concurrent('timing', () => {
  // Declared first, so that its wait for the next whole minute overlaps the other tests.
  test('quiet hours defer notifications until they end, and release them with jitter', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    await saveNoteTemplate(api, ['SMS', 'IN_APP'], { expiresAfter: '2m' });
    const end = getNextMinuteAfter(20_000);
    await api.requestOrThrow('PATCH', '/tenant', { quietHours: buildQuietHoursEndingAt(end) });

    const queued = await api.postNotification(buildSmsRequest(1));
    const sendWithInbox = (recipientIndex, seconds) =>
      api.sendNotification(
        { templateCode: 'NOTE', partyId: 'p-1', to: buildSmsRequest(recipientIndex).to },
        findKeyWithReleaseJitter(seconds),
      );
    const [earlyId, lateId] = await Promise.all([sendWithInbox(2, 0), sendWithInbox(3, 3)]);

    expect(queued.body).toMatchObject({
      status: 'QUEUED',
      heldUntil: toIsoString(end),
      expiresAt: toIsoString(end + DAY_MS),
    });
    const notifications = await waitUntil(
      'the deferred notifications to complete',
      async () => {
        const items = await api.listItems('/notifications');
        return items.every(({ status }) => status !== 'QUEUED') && items;
      },
      150_000,
    );
    expect(notifications.map(({ status }) => status)).toEqual(['SENT', 'SENT', 'SENT']);
    const getArrivalTime = (recipientIndex) =>
      gateway.calls.find(({ address }) => address === buildSmsRequest(recipientIndex).to.phone)?.arrivedAt;
    expect(gateway.calls).toHaveLength(3);
    expect(Math.min(getArrivalTime(1), getArrivalTime(2))).toBeGreaterThanOrEqual(end);
    expect(getArrivalTime(3)).toBeGreaterThanOrEqual(end + 3_000);
    for (const id of [earlyId, lateId])
      expect((await api.waitForFinalStatus(id)).expiresAt).toBe(toIsoString(end + 2 * MINUTE_MS));
  });

  test('a retry due during quiet hours is deferred', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    const start = getNextMinuteAfter(20_000);
    const end = start + HOUR_MS;
    await api.requestOrThrow('PUT', '/recipients/p-1', {
      phone: PHONE,
      quietHours: { start: formatLocalTime(start), end: formatLocalTime(end) },
    });
    gateway.setBehavior(() => ({ status: 429, retryAfter: Math.ceil((start - Date.now()) / 1000) }));

    const id = await api.sendNotification({ ...PAYMENT_REQUEST, preferredChannels: ['SMS'], partyId: 'p-1' });

    const deferralEntry = await waitUntil(
      'the deferral timeline entry',
      async () => (await getTimeline(api, id)).find(({ type }) => type === 'held'),
      150_000,
    );
    expect(deferralEntry.until).toBe(toIsoString(end));
    expect(gateway.calls).toHaveLength(1);
    expect(await api.requestOrThrow('GET', `/notifications/${id}`)).toMatchObject({ status: 'QUEUED', retryCount: 1 });
  });

  test("a recipient's quiet hours and time zone override the tenant's", async ({ api, addSureNotifyProvider }) => {
    await addSureNotifyProvider(NO_RECEIPTS);
    const end = getNextMinuteAfter(HOUR_MS);
    const kolkataRecipient = { phone: PHONE, timeZone: 'Asia/Kolkata' };
    await api.requestOrThrow('PATCH', '/tenant', { quietHours: buildQuietHoursEndingAt(end) });
    await api.requestOrThrow('PUT', '/recipients/own', {
      ...kolkataRecipient,
      quietHours: buildQuietHoursEndingAt(end + MINUTE_MS, 5.5 * HOUR_MS),
    });
    await api.requestOrThrow('PUT', '/recipients/abroad', { phone: PHONE, timeZone: 'Africa/Abidjan' });
    await api.requestOrThrow('PUT', '/recipients/never', {
      phone: PHONE,
      quietHours: { start: '00:00', end: '00:00' },
    });
    const buildRequest = (partyId) => ({ ...PAYMENT_REQUEST, preferredChannels: ['SMS'], partyId });

    expect((await api.postNotification(buildRequest('own'))).body.heldUntil).toBe(toIsoString(end + MINUTE_MS));
    expect((await api.postNotification({ ...SMS_REQUEST, partyId: 'own' })).body.heldUntil).toBe(
      toIsoString(end + MINUTE_MS),
    );
    expect(await sendAndWaitForResult(api, buildRequest('abroad'))).toMatchObject({ status: 'SENT', heldUntil: null });
    expect(await sendAndWaitForResult(api, buildRequest('never'))).toMatchObject({ status: 'SENT', heldUntil: null });
  });

  test('a recipient from the directory uses their own quiet hours and time zone', async ({
    api,
    addSureNotifyProvider,
    onTestFinished,
  }) => {
    await addSureNotifyProvider(NO_RECEIPTS);
    const end = getNextMinuteAfter(HOUR_MS);
    const directory = await startLoopbackServer(({ body }, response) => {
      const quietHours = JSON.parse(body).partyId === 'asleep' ? buildQuietHoursEndingAt(end, 0) : undefined;
      response.end(JSON.stringify({ phone: PHONE, timeZone: 'Africa/Abidjan', quietHours }));
    });
    onTestFinished(directory.close);
    await api.requestOrThrow('PUT', '/directory', { url: directory.url });
    await api.requestOrThrow('PATCH', '/tenant', { quietHours: buildQuietHoursEndingAt(end + MINUTE_MS) });
    const buildRequest = (partyId) => ({ ...PAYMENT_REQUEST, preferredChannels: ['SMS'], partyId });

    expect(await sendAndWaitForResult(api, buildRequest('awake'))).toMatchObject({ status: 'SENT', heldUntil: null });
    expect(
      (
        await api.waitForNotification(
          await api.sendNotification(buildRequest('asleep')),
          (notification) => notification.heldUntil,
        )
      ).heldUntil,
    ).toBe(toIsoString(end));
  });

  test('critical and in-app deliveries bypass quiet hours, and a deferred delivery can be canceled', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    await saveNoteTemplate(api, ['SMS', 'IN_APP']);
    await api.requestOrThrow('PATCH', '/tenant', { quietHours: buildQuietHoursEndingAt(getNextMinuteAfter(HOUR_MS)) });

    const id = await api.sendNotification({ templateCode: 'NOTE', partyId: 'p-1', to: { phone: PHONE } });
    await waitForDeliveryStatus(api, id, 'IN_APP', 'DELIVERED');
    expect(getDeliveryStatuses(await api.waitForNotification(id, (notification) => notification.heldUntil)).SMS).toBe(
      'PENDING',
    );
    expect(await sendAndWaitForResult(api, { ...buildSmsRequest(1), priority: 'critical' })).toMatchObject({
      status: 'SENT',
    });

    const { cancellation } = await api.requestOrThrow('POST', `/notifications/${id}/cancel`);
    expect(cancellation).toEqual({ stopped: ['SMS'], tooLate: ['IN_APP'] });
    expect(gateway.calls.map(({ address }) => address)).toEqual([buildSmsRequest(1).to.phone]);
  });

  test('quiet hours do not extend an explicit expiresAt', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    await api.requestOrThrow('PATCH', '/tenant', { quietHours: buildQuietHoursEndingAt(getNextMinuteAfter(HOUR_MS)) });

    expect(await sendAndWaitForResult(api, { ...SMS_REQUEST, expiresAt: getIsoTimeFromNow(500) })).toMatchObject({
      failCode: 'EXPIRED',
    });
    expect(gateway.calls).toEqual([]);
  });

  test('quiet hours end at 07:00 local time across daylight saving transitions in New York', async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider();
    const quietHours = { start: '22:00', end: '07:00' };
    await api.requestOrThrow('PUT', '/recipients/p-1', { phone: PHONE, timeZone: 'America/New_York', quietHours });
    const getHeldUntil = async (sendAt) =>
      (await api.postNotification({ ...PAYMENT_REQUEST, partyId: 'p-1', sendAt })).body.heldUntil;

    expect(await getHeldUntil('2060-03-13T23:00:00-05:00')).toBe(toIsoString('2060-03-14T07:00:00-04:00'));
    expect(await getHeldUntil('2060-11-06T23:00:00-04:00')).toBe(toIsoString('2060-11-07T07:00:00-05:00'));
    expect(await getHeldUntil('2060-11-06T21:59:00-04:00')).toBeNull();
  });

  test('sendAt delays sending, and a past sendAt sends immediately', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    const sendAt = getIsoTimeFromNow(1_500);

    const notification = await sendAndWaitForResult(api, { ...SMS_REQUEST, sendAt });

    // Under load, `sendAt` may have passed before the request is accepted.
    const releaseTime = Math.max(Date.parse(sendAt), Date.parse(notification.createdAt));
    expect(notification).toMatchObject({ status: 'SENT', sendAt });
    expect(Math.abs(Date.parse(notification.expiresAt) - (releaseTime + DAY_MS))).toBeLessThanOrEqual(1);
    expect(gateway.calls[0]?.arrivedAt).toBeGreaterThanOrEqual(Date.parse(sendAt));
    expect(await sendAndWaitForResult(api, { ...SMS_REQUEST, sendAt: getIsoTimeFromNow(-30 * DAY_MS) })).toMatchObject({
      status: 'SENT',
    });
  });

  test('rejects a timestamp without an offset, and an expiresAt before sendAt', async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider();
    for (const field of ['sendAt', 'expiresAt']) {
      expectProblem(
        await api.postNotification({ ...SMS_REQUEST, [field]: '2060-01-31T09:00:00' }),
        400,
        'CC-PLT-4000',
        /with an offset/,
      );
    }
    const expiryBeforeSend = { sendAt: '2060-01-31T09:00:00Z', expiresAt: '2060-01-31T16:00:00+08:00' };
    expectProblem(
      await api.postNotification({ ...SMS_REQUEST, ...expiryBeforeSend }),
      400,
      'CC-PLT-4000',
      'must be after sendAt',
    );
  });

  test("cancellationKey cancels only the tenant's notifications with that key", async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider();
    const scheduleReminder = (cancellationKey) =>
      api.sendNotification({ ...SMS_REQUEST, sendAt: getIsoTimeFromNow(90 * DAY_MS), cancellationKey });
    const ids = await Promise.all(Array.from({ length: 201 }, () => scheduleReminder('bill-1')));
    const otherId = await scheduleReminder('bill-2');
    const cancelByKey = async (client) =>
      (await client.requestOrThrow('POST', '/notifications/cancel', { cancellationKey: 'bill-1' })).items;

    expect(await cancelByKey(server.api)).toEqual([]);
    expect(await cancelByKey(api)).toEqual(
      ids.toSorted().map((notificationId) => ({ notificationId, stopped: ['SMS'], tooLate: [] })),
    );
    expect(await cancelByKey(api)).toEqual([]);
    expect(await api.waitForFinalStatus(ids[0])).toMatchObject({ status: 'FAILED', failCode: 'CANCELLED' });
    const selectQueueRows = 'SELECT notification_id AS id, started FROM queue WHERE tenant_id = $1';
    expect(await server.installation.sql(selectQueueRows, api.slug)).toEqual([{ id: otherId, started: false }]);
  });

  test('a cancellation during the gateway call reports tooLate', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    const gatewayResponse = Promise.withResolvers<void>();
    gateway.setBehavior(() => ({ stall: gatewayResponse.promise }));
    const id = await api.sendNotification({
      ...SMS_REQUEST,
      sendAt: getIsoTimeFromNow(200),
      cancellationKey: 'bill-1',
    });
    await waitForGatewayCall(gateway);

    const { items } = await api.requestOrThrow('POST', '/notifications/cancel', { cancellationKey: 'bill-1' });
    gatewayResponse.resolve();

    expect(items).toEqual([{ notificationId: id, stopped: [], tooLate: ['SMS'] }]);
    expect(await api.waitForFinalStatus(id)).toMatchObject({ status: 'SENT' });
  });

  test('a throttle is exact under concurrent requests, and is counted per recipient', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    await saveNoteTemplate(api, ['SMS'], { throttle: { limit: 3, per: '1h' } });
    const phones = ['0912345678', '+886 912 345 678', buildSmsRequest(1).to.phone];

    const notifications = await Promise.all(
      Array.from({ length: 21 }, (_, index) =>
        sendAndWaitForResult(api, { templateCode: 'NOTE', to: { phone: phones[index % 3] } }),
      ),
    );

    expect(gateway.calls.map(({ address }) => address).sort()).toEqual(
      [buildSmsRequest(1).to.phone, PHONE].flatMap((phone) => [phone, phone, phone]),
    );
    expect(notifications.filter(({ status }) => status === 'SENT')).toHaveLength(6);
    expect(notifications.filter(({ failCode }) => failCode === 'THROTTLED')).toHaveLength(15);
  });

  test('throttle quota is restored after the period', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    await saveNoteTemplate(api, ['SMS'], { throttle: { limit: 1, per: '500ms' } });
    const request = { templateCode: 'NOTE', to: { phone: PHONE } };

    await sendAndWaitForResult(api, request);
    await sendAndWaitForResult(api, { ...request, sendAt: getIsoTimeFromNow(500) });

    expect(gateway.calls).toHaveLength(2);
  });

  test('a notification that is not delivered releases its throttle quota', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    gateway.setBehavior(({ attempt }) => (attempt === 1 ? { rejectAs: 'permanent' } : {}));
    await saveNoteTemplate(api, ['SMS'], { throttle: { limit: 1, per: '1h' } });
    const request = { templateCode: 'NOTE', to: { phone: PHONE } };
    const rejected = await sendAndWaitForResult(api, request);

    const resent = await api.requestOrThrow('POST', `/notifications/${rejected.notificationId}/resend`, {});

    expect(await api.waitForFinalStatus(resent.notificationId)).toMatchObject({ status: 'SENT' });
    expect(await sendAndWaitForResult(api, request)).toMatchObject({ failCode: 'THROTTLED' });
  });

  test.for([
    ['a critical notification', {}, 'critical'],
    ['a critical template', { priority: 'critical' }, 'bulk'],
    ['a mandatory template', { mandatory: true }, 'normal'],
  ])('%s is never throttled', async ([, policy, priority], { api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    await saveNoteTemplate(api, ['SMS'], { ...policy, throttle: { limit: 1, per: '1h' } });

    await Promise.all(
      [1, 2].map(() => sendAndWaitForResult(api, { templateCode: 'NOTE', to: { phone: PHONE }, priority })),
    );

    expect(gateway.calls).toHaveLength(2);
  });
});
