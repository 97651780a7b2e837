import { describe, expect } from 'vitest';
import type { ApiClient } from '../../harness/api-client.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import {
  ALERT_REQUEST,
  buildSmsRequest,
  createTenantTest,
  EMAIL_ADDRESS,
  EMAIL_AND_SMS_REQUEST,
  expectProblem,
  getIsoTimeFromNow,
  getTimeline,
  HOUR_MS,
  PHONE,
  SMS_REQUEST,
  sendAndWaitForResult,
} from '../../support/tenant-test.ts';

const server = setUpSharedServer();
const test = createTenantTest(server);

const SCHEDULED_LATER = { sendAt: getIsoTimeFromNow(HOUR_MS) };

async function fetchAllPages(
  api: ApiClient,
  path: string,
  firstPage?: Awaited<ReturnType<ApiClient['requestOrThrow']>>,
) {
  const pages = [firstPage ?? (await api.requestOrThrow('GET', path))];
  while (pages.at(-1).nextCursor)
    pages.push(await api.requestOrThrow('GET', `${path}&cursor=${pages.at(-1).nextCursor}`));
  return pages;
}

describe.concurrent('GET /notifications', () => {
  test('returns the newest first and applies each filter', async ({ api, addSureNotifyProvider }) => {
    await addSureNotifyProvider();
    const sent = await sendAndWaitForResult(api, { ...SMS_REQUEST, partyId: 'p-1' });
    const failed = await sendAndWaitForResult(api, { ...SMS_REQUEST, to: {}, partyId: 'p-1', accountId: 'a-1' });
    const queued = (await api.postNotification({ ...ALERT_REQUEST, ...SCHEDULED_LATER, to: { email: EMAIL_ADDRESS } }))
      .body;

    const expectedByQuery = {
      '': [queued, failed, sent],
      'status=SENT': [sent],
      'status=FAILED': [failed],
      'status=QUEUED': [queued],
      'templateCode=AUTH_APPROVED': [queued],
      'partyId=p-1': [failed, sent],
      'partyId=p-1&status=SENT': [sent],
      'partyId=p-2': [],
      'accountId=a-1': [failed],
      [`notificationNo=${failed.notificationNo}`]: [failed],
      'address=0912-345-678': [sent],
      'address=MEI@example.com': [queued],
      [`from=${failed.createdAt}`]: [queued, failed],
      [`to=${failed.createdAt}`]: [sent],
    };
    for (const [query, items] of Object.entries(expectedByQuery)) {
      expect(await api.requestOrThrow('GET', `/notifications?${query}`), query).toEqual({ items, nextCursor: null });
    }
  });

  test('paginates without duplicates or gaps, including rows from one transaction and during inserts', async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider();
    const ids = await Promise.all(
      Array.from({ length: 12 }, () => api.sendNotification({ ...SMS_REQUEST, ...SCHEDULED_LATER })),
    );
    const firstPage = await api.requestOrThrow('GET', '/notifications?limit=4');
    await api.sendNotification({ ...SMS_REQUEST, ...SCHEDULED_LATER });

    const pages = await fetchAllPages(api, '/notifications?limit=4', firstPage);

    expect(pages.map(({ items }) => items.length)).toEqual([4, 4, 4]);
    expect(
      pages
        .flatMap(({ items }) => items)
        .map(({ notificationId }) => notificationId)
        .sort(),
    ).toEqual(ids.sort());
  });

  test.for([
    ['/notifications?cursor=made-up', 'cursor'],
    ['/notifications?limit=0', 'limit'],
    ['/notifications?limit=1001', 'limit'],
    ['/notifications?status=LOST', 'status'],
    ['/notifications?partyID=p-1', 'partyID'],
    ['/notifications?partyId=%00', 'NUL'],
    ['/notifications?from=yesterday', 'from'],
    ['/events?cursor=made-up', 'cursor'],
    ['/events?notificationId=1', 'notificationId'],
  ] as const)('returns 400 for %s', async ([path, expectedDetail], { api }) => {
    expectProblem(await api.request('GET', path), 400, 'CC-PLT-4000', expectedDetail);
  });
});

describe.concurrent('notification details', () => {
  test('the timeline lists every step in order and contains no address', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider();
    const unavailableResponse = { status: 503, body: JSON.stringify({ message: 'No route to 0912345678' }) };
    gateway.setBehavior(({ attempt }) => (attempt === 1 ? unavailableResponse : {}));
    const { notificationId } = await sendAndWaitForResult(api, SMS_REQUEST);

    const timeline = await getTimeline(api, notificationId);

    expect(timeline).toMatchObject([
      { type: 'accepted' },
      { type: 'attempt', provider: 'main', outcome: 'retryable', reason: expect.stringContaining('No route to') },
      { type: 'attempt', channel: 'SMS', outcome: 'accepted', messageId: gateway.messages[0]?.messageId },
      { type: 'receipt', kind: 'delivery' },
      { type: 'delivery', status: 'DELIVERED' },
      { type: 'sent' },
    ]);
    const timestamps = timeline.map(({ at }) => at);
    expect(timestamps).toEqual(timestamps.toSorted());
    expect(JSON.stringify(timeline)).not.toContain('912345678');
  });

  test('the messages match what the gateway received', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider();
    const { notificationId } = await sendAndWaitForResult(api, { ...EMAIL_AND_SMS_REQUEST, language: 'en' });
    const findGatewayMessage = (channel: string) => gateway.messages.find((message) => message.channel === channel);

    expect(await api.listItems(`/notifications/${notificationId}/messages`)).toMatchObject([
      {
        channel: 'EMAIL',
        to: EMAIL_ADDRESS,
        locale: 'en',
        subject: findGatewayMessage('EMAIL')?.subject,
        html: findGatewayMessage('EMAIL')?.content,
      },
      { channel: 'SMS', to: PHONE, locale: 'en', subject: null, body: findGatewayMessage('SMS')?.content },
    ]);
  });
});

describe.concurrent('GET /events', () => {
  test('returns the envelope of each event of a notification, ordered by sequenceNo', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider();
    gateway.setBehavior(() => ({ receipts: ['bounce'] }));
    const { notificationId, failReason } = await sendAndWaitForResult(api, SMS_REQUEST);
    const anyTimestamp = expect.stringMatching(/^\d{4}-.*Z$/);
    const envelope = {
      eventId: expect.any(String),
      aggregateType: 'notification',
      aggregateId: notificationId,
      tenant: api.slug,
      occurredAt: anyTimestamp,
    };

    const pages = await fetchAllPages(api, `/events?notificationId=${notificationId}&limit=1`);

    expect(pages.flatMap(({ items }) => items)).toEqual([
      {
        ...envelope,
        eventType: 'notification.bounced.v1',
        sequenceNo: 1,
        payload: { notificationId, channel: 'SMS', kind: 'temporary', at: anyTimestamp },
      },
      {
        ...envelope,
        eventType: 'notification.failed.v1',
        sequenceNo: 2,
        payload: { notificationId, failCode: 'BOUNCED', failReason, failedAt: anyTimestamp },
      },
    ]);
  });

  test('paginates without duplicates or gaps, and resumes from resumeCursor', async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider({ receiptTimeout: '0s' });
    const ids = await Promise.all([1, 2, 3, 4, 5].map((index) => api.sendNotification(buildSmsRequest(index))));
    await waitUntil('five events', async () => (await api.listItems('/events')).length === 5);

    const pages = await fetchAllPages(api, '/events?limit=2');
    expect(pages.map(({ items }) => items.length)).toEqual([2, 2, 1]);
    expect(
      pages
        .flatMap(({ items }) => items)
        .map(({ aggregateId }) => aggregateId)
        .sort(),
    ).toEqual(ids.sort());

    const resumePath = `/events?cursor=${pages.at(-1).resumeCursor}`;
    expect(await api.requestOrThrow('GET', resumePath)).toEqual({
      items: [],
      nextCursor: null,
      resumeCursor: pages.at(-1).resumeCursor,
    });
    const nextId = await api.sendNotification(SMS_REQUEST);
    await waitUntil('the next event', async () => (await api.listItems(resumePath)).length > 0);
    expect(await api.listItems(resumePath)).toMatchObject([{ aggregateId: nextId }]);
  });
});
