import { randomUUID } from 'node:crypto';
import { describe, expect } from 'vitest';
import { type ApiClient, createApiClient, type Json } from '../../harness/api-client.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { buildStandardWebhook, startHttpGatewaySimulator } from '../../simulators/http-gateway.ts';
import { startLineSimulator } from '../../simulators/line.ts';
import { startTwilioSimulator } from '../../simulators/twilio.ts';
import { startReceiver } from '../../support/http-receiver.ts';
import { findTablesContaining, readTenantTables, runPurge } from '../../support/seeded-tenant.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import {
  createTenantTest,
  expectProblem,
  getDeliveryStatuses,
  LINE_USER_ID,
  listEvents,
  PHONE,
  SMS_REQUEST,
  saveTemplateContent,
  sendAndWaitForResult,
  waitForGatewayCall,
} from '../../support/tenant-test.ts';

const server = setUpSharedServer();
const test = createTenantTest(server);
const TWILIO_SETTINGS = { type: 'twilio', channels: ['SMS'] };
const OTHER_PHONE = '+886922333444';

const getEngagements = (api: ApiClient, id: string) => api.requestOrThrow('GET', `/notifications/${id}/engagements`);
const getSmsStatus = async (api: ApiClient) => getDeliveryStatuses(await sendAndWaitForResult(api, SMS_REQUEST)).SMS;

describe.concurrent('engagements', () => {
  test('keep the first time of each kind, and a click also counts as seen', async ({ api, createScopedClient }) => {
    await saveTemplateContent(api, 'NOTE', ['IN_APP'], 'Hello');
    const id = await api.sendNotification({ templateCode: 'NOTE', partyId: 'p-1' });
    const path = `/notifications/${id}/engagements`;
    expect(await getEngagements(api, id)).toEqual({ notificationId: id, seenAt: null, clickedAt: null });
    const sender = await createScopedClient('send');
    const [clicked, repeated] = await Promise.all(
      [1, 2].map(() => sender.requestOrThrow('POST', path, { kind: 'clicked' })),
    );
    expect(clicked).toEqual({ notificationId: id, seenAt: expect.any(String), clickedAt: clicked.seenAt });
    expect([repeated, await sender.requestOrThrow('POST', path, { kind: 'seen' })]).toEqual([clicked, clicked]);
    expectProblem(await sender.request('POST', path, { kind: 'opened' }), 400, 'CC-PLT-4000', 'kind');
    expectProblem(await (await createScopedClient('read')).request('POST', path, { kind: 'seen' }), 403, 'CC-PLT-4030');
  });

  test("include inbox reads, and an inbox token reports only its own party's", async ({ api }) => {
    await saveTemplateContent(api, 'NOTE', ['IN_APP'], 'Hello');
    const [read, readWithAll, clicked, foreign] = await Promise.all(
      ['p-1', 'p-1', 'p-1', 'p-2'].map(
        async (partyId) => (await sendAndWaitForResult(api, { templateCode: 'NOTE', partyId })).notificationId,
      ),
    );
    const { token } = await api.requestOrThrow('POST', '/recipients/p-1/inbox/token', {});
    const browser = createApiClient(api.url, token);
    const listSeen = () =>
      Promise.all([read, readWithAll, clicked, foreign].map(async (id) => !!(await getEngagements(api, id)).seenAt));

    await browser.requestOrThrow('POST', `/recipients/p-1/inbox/${read}/read`);
    await browser.requestOrThrow('POST', `/notifications/${clicked}/engagements`, { kind: 'clicked' });
    const response = await browser.request('POST', `/notifications/${foreign}/engagements`, { kind: 'seen' });
    expectProblem(response, 404, 'CC-NOT-4040');
    expect(await listSeen()).toEqual([true, false, true, false]);
    await browser.requestOrThrow('POST', '/recipients/p-1/inbox/read-all');
    expect(await listSeen()).toEqual([true, true, true, false]);
    expect(await browser.requestOrThrow('GET', '/recipients/p-1/inbox/unread-count')).toEqual({ unreadCount: 0 });
  });

  test('include open and click receipts', async ({ api, addProvider }) => {
    const gateway = await addProvider(startHttpGatewaySimulator(), { type: 'http', channels: ['SMS'] });
    const { notificationId } = await sendAndWaitForResult(api, SMS_REQUEST);
    const { messageId } = await waitForGatewayCall(gateway);
    await gateway.postReceipt(messageId, 'open');
    expect(await getEngagements(api, notificationId)).toMatchObject({ seenAt: expect.any(String), clickedAt: null });
    await gateway.postReceipt(messageId, 'click');
    expect(await getEngagements(api, notificationId)).toMatchObject({ clickedAt: expect.any(String) });
  });
});

describe.concurrent('a reply', () => {
  test('is stored once, revealed only with the scope, and published without its text', async ({
    api,
    addProvider,
    createScopedClient,
    onTestFinished,
  }) => {
    const twilio = await addProvider(startTwilioSimulator(), TWILIO_SETTINGS);
    const receiver = await startReceiver(onTestFinished, () => 204);
    await api.requestOrThrow('PUT', '/webhook-endpoints/main', { url: receiver.url, events: ['notification.replied'] });
    await sendAndWaitForResult(api, SMS_REQUEST);
    const { notificationId } = await sendAndWaitForResult(api, { ...SMS_REQUEST, partyId: 'p-1' });
    await api.sendNotification({ ...SMS_REQUEST, sendAt: '2999-01-01T00:00:00Z' });

    await Promise.all([1, 2, 3].map(() => twilio.postReply(PHONE, 'Thank you', { MessageSid: 'SM1' })));
    await twilio.postReply(OTHER_PHONE, 'Who is this?');
    const [unmatched, reply, ...rest] = await api.listItems('/replies');
    expect(rest).toEqual([]);
    expect(unmatched).toMatchObject({ notificationId: null, partyId: null, from: OTHER_PHONE, channel: 'SMS' });
    const { from, text, ...metadata } = reply;
    expect(reply).toMatchObject({ notificationId, partyId: 'p-1', from: PHONE, text: 'Thank you', runId: null });
    const reader = await createScopedClient('read');
    expect(await reader.listItems('/replies?partyId=p-1')).toEqual([metadata]);
    expect(await reader.listItems(`/replies?notificationId=${notificationId}`)).toEqual([metadata]);

    const payload = { notificationId, replyId: reply.replyId, channel: 'SMS', receivedAt: reply.receivedAt };
    const events = await listEvents(api, notificationId);
    expect(events.map(({ eventType, sequenceNo }) => [eventType, sequenceNo])).toEqual([
      ['notification.sent.v1', 1],
      ['notification.replied.v1', 2],
    ]);
    expect(events[1].payload).toEqual(payload);
    await waitUntil('the webhook delivery', async () => {
      const [delivery] = await api.listItems('/webhook-endpoints/main/deliveries');
      return delivery.status === 'DELIVERED' && delivery.event.eventId === events[1].eventId;
    });
  });

  test('answers the latest question that is open, and only one', async ({ api, addProvider }) => {
    const twilio = await addProvider(startTwilioSimulator(), TWILIO_SETTINGS);
    const ids: string[] = [];
    for (let index = 0; index < 4; index++) ids.push((await sendAndWaitForResult(api, SMS_REQUEST)).notificationId);
    for (const id of ids.slice(0, 3)) {
      await server.installation.sql(
        "INSERT INTO awaited_replies (tenant_id, notification_id, run_id, step_id) VALUES ($1, $2, $3, 'step')",
        api.slug,
        id,
        randomUUID(),
      );
    }
    const listMatches = async () =>
      (await api.listItems('/replies'))
        .toReversed()
        .map(({ notificationId, runId }) => [ids.indexOf(notificationId), runId !== null]);

    await Promise.all([1, 2].map(() => twilio.postReply(PHONE, 'Y', { MessageSid: 'SM1' })));
    await twilio.postReply(PHONE, '');
    await Promise.all([1, 2, 3].map(() => twilio.postReply(PHONE, 'Y')));
    expect(await listMatches()).toEqual([
      [2, true],
      [3, false],
      [1, true],
      [0, true],
      [3, false],
    ]);
  });

  test('with an opt-out keyword suppresses the address, and its repeat does not undo a later opt-in', async ({
    api,
    addProvider,
  }) => {
    const gateway = await addProvider(startHttpGatewaySimulator(), { type: 'http', channels: ['EMAIL', 'SMS'] });
    const postReply = async (id: string, text: string) =>
      (await gateway.postWebhook(() => buildStandardWebhook(id, { kind: 'reply', from: '0912-345-678', text }))).body;
    expect(await postReply('1', '退訂')).toContain('ACCEPTED');
    expect(await api.listItems('/suppressions')).toMatchObject([{ address: PHONE, channel: 'SMS', source: 'opt-out' }]);
    expect(await getSmsStatus(api)).toBe('SUPPRESSED');
    await postReply('2', 'START');
    expect(await postReply('1', '退訂')).toContain('DUPLICATE');
    expect(await getSmsStatus(api)).toBe('DELIVERED');
  });

  test('comes from a LINE message or postback, and not from a group', async ({ api, addProvider }) => {
    const line = await addProvider(startLineSimulator(), { type: 'line', channels: ['LINE_BC', 'LINE_AOA'] });
    await saveTemplateContent(api, 'NOTE', ['LINE_AOA'], 'Was this you?');
    const request = { templateCode: 'NOTE', to: { lineUserId: LINE_USER_ID } };
    const { notificationId } = await sendAndWaitForResult(api, request);
    const source = { type: 'user', userId: LINE_USER_ID };
    const events = [
      { type: 'message', source, message: { id: '1', type: 'text', text: '不是我' } },
      { type: 'postback', source, postback: { data: 'cancel' } },
      { type: 'message', source, message: { id: '2', type: 'sticker', text: 'STOP' } },
      { type: 'message', source: { ...source, type: 'group' }, message: { id: '3', type: 'text', text: 'STOP' } },
    ].map((event, index) => ({ ...event, webhookEventId: `event-${index}`, timestamp: Date.now() }));
    await line.postEvents(events);
    await line.postEvents(events);
    expect((await api.listItems('/replies')).toReversed()).toMatchObject(
      ['不是我', 'cancel', ''].map((text) => ({ text, notificationId, channel: 'LINE_AOA', from: LINE_USER_ID })),
    );
    expect(await api.listItems('/suppressions')).toEqual([]);
  });

  test('is erased with its sender, and purged after the retention period', async ({ api, addProvider }) => {
    const twilio = await addProvider(startTwilioSimulator(), TWILIO_SETTINGS);
    await twilio.postReply(PHONE, 'Secret 1');
    await api.requestOrThrow('PUT', '/recipients/p-1', { phone: PHONE });
    await twilio.postReply(PHONE, 'Secret 2');
    await sendAndWaitForResult(api, SMS_REQUEST);
    await twilio.postReply(PHONE, 'Secret 3');
    await twilio.postReply(OTHER_PHONE, 'Kept 1');
    await sendAndWaitForResult(api, { ...SMS_REQUEST, to: { phone: OTHER_PHONE } });
    await twilio.postReply(OTHER_PHONE, 'Kept 2');
    const listTexts = async (query = '') => (await api.listItems(`/replies${query}`)).map(({ text }: Json) => text);
    expect(await listTexts('?partyId=p-1')).toEqual(['Secret 3', 'Secret 2']);

    await api.requestOrThrow('DELETE', '/recipients/p-1');
    expect(await listTexts()).toEqual(['Kept 2', 'Kept 1']);
    expect(findTablesContaining(await readTenantTables(server.installation, api.slug), 'Secret', PHONE)).toEqual([]);
    await api.requestOrThrow('PUT', '/retention', { default: '1ms' });
    await waitUntil('the replies to be purged', async () => {
      await runPurge(server.installation);
      return (await listTexts()).length === 0;
    });
  });
});
