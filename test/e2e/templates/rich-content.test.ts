import { describe, expect } from 'vitest';
import type { Json } from '../../harness/api-client.ts';
import { buildCsvHeaders, startBatch, waitForBatchCompletion } from '../../harness/batches.ts';
import { APNS_TOKEN, startApnsSimulator } from '../../simulators/apns.ts';
import { startFcmSimulator } from '../../simulators/fcm.ts';
import { startHttpGatewaySimulator } from '../../simulators/http-gateway.ts';
import { startLineSimulator } from '../../simulators/line.ts';
import { listSlackMentions, startSlackSimulator } from '../../simulators/slack.ts';
import { startTeamsSimulator } from '../../simulators/teams.ts';
import { startWebPushSimulator } from '../../simulators/webpush.ts';
import {
  buildFlexButton,
  buildFlexMessage,
  createWebPushSubscription,
  PUSH_FIELDS,
} from '../../support/rich-content.ts';
import {
  buildPushToken,
  createTenantTest,
  expectProblem,
  LINE_USER_ID,
  NO_RECEIPTS,
  sendAndWaitForResult,
  waitForGatewayCall,
} from '../../support/tenant-test.ts';
import { setUpTestServer } from '../../support/test-server.ts';

const server = setUpTestServer();
const test = createTenantTest(server);

const VARIABLES = { id: 7, merchant: 'Lin & "Sons"' };
const RENDERED_FIELDS = {
  url: 'examplebank://transactions/7',
  imageUrl: 'https://example.com/cards/7.png',
  data: { screen: 'transaction', merchant: 'Lin & "Sons"' },
  actions: [{ label: 'Dispute 7', url: 'https://example.com/dispute?merchant=Lin%20%26%20%22Sons%22' }],
};
const FLEX_MESSAGE = buildFlexMessage(
  { type: 'text', text: '{{ merchant }}' },
  buildFlexButton('https://example.com/{{ id }}'),
);
const RENDERED_FLEX_MESSAGE = {
  ...buildFlexMessage({ type: 'text', text: 'Lin & "Sons"' }, buildFlexButton('https://example.com/7')),
  altText: 'Paid',
};
const PUSH_REQUEST = { templateCode: 'NOTE', variables: VARIABLES, to: { pushTokens: [buildPushToken('phone')] } };

const getRequestBody = (call: Json) => JSON.parse(call.request.body);

describe.concurrent('rich content', () => {
  test('reaches FCM, LINE, an http gateway and the inbox, and the preview, the evidence and a resend', async ({
    api,
    addProvider,
  }) => {
    const fcm = await addProvider(startFcmSimulator(), { type: 'fcm', channels: ['PUSH'] });
    const line = await addProvider(startLineSimulator(), { type: 'line', channels: ['LINE_BC'] });
    const http = await addProvider(startHttpGatewaySimulator(), { type: 'http', channels: ['CHAT'], ...NO_RECEIPTS });
    await api.requestOrThrow('PUT', '/templates/NOTE/LINE_BC/*', { body: 'Paid', lineMessage: FLEX_MESSAGE });
    for (const channel of ['PUSH', 'IN_APP', 'CHAT'])
      await api.requestOrThrow('PUT', `/templates/NOTE/${channel}/*`, { body: 'Paid', ...PUSH_FIELDS });
    const messages = [{ lineMessage: RENDERED_FLEX_MESSAGE }, RENDERED_FIELDS, RENDERED_FIELDS, RENDERED_FIELDS];
    expect(await api.requestOrThrow('POST', '/templates/NOTE/preview', { variables: VARIABLES })).toMatchObject({
      variables: ['merchant', 'id'],
      channels: messages,
    });

    // Only a channel that failed can be resent.
    line.setBehavior(({ attempt }) => (attempt === 1 ? { rejectAs: 'permanent' } : {}));
    // A stored recipient's messages are rendered by the workflow, from the stored revision.
    await api.requestOrThrow('PUT', '/recipients/p-1', { ...PUSH_REQUEST.to, lineUserId: LINE_USER_ID, chat: '#Ops' });
    const { notificationId, deliveries } = await sendAndWaitForResult(api, {
      templateCode: 'NOTE',
      variables: VARIABLES,
      partyId: 'p-1',
    });

    expect(deliveries.map(({ channel }: Json) => channel)).toEqual(['LINE_BC', 'PUSH', 'IN_APP', 'CHAT']);
    const { url, imageUrl, data, actions } = RENDERED_FIELDS;
    expect(getRequestBody(fcm.messages[0]).message).toMatchObject({
      notification: { body: 'Paid', image: imageUrl },
      data: { ...data, url, actions: JSON.stringify(actions), notificationId },
      apns: { payload: { aps: { 'mutable-content': 1 } } },
    });
    expect(getRequestBody(line.calls[0]).messages).toEqual([RENDERED_FLEX_MESSAGE]);
    expect(getRequestBody(http.messages[0])).toMatchObject({ to: '#ops', ...RENDERED_FIELDS });
    expect(await api.listItems('/recipients/p-1/inbox')).toMatchObject([RENDERED_FIELDS]);
    expect(await api.requestOrThrow('GET', `/notifications/${notificationId}/evidence`)).toMatchObject({
      messages,
      templates: [{ lineMessage: FLEX_MESSAGE }, PUSH_FIELDS, PUSH_FIELDS, PUSH_FIELDS],
    });

    await api.requestOrThrow('POST', `/notifications/${notificationId}/resend`, {});
    expect(getRequestBody(await waitForGatewayCall(line, 2)).messages).toEqual([RENDERED_FLEX_MESSAGE]);
  });

  test('a revision keeps the fields and their key order, and a rollback restores them', async ({ api }) => {
    const path = '/templates/NOTE/LINE_BC/*';
    const { revision } = await api.requestOrThrow('PUT', path, { body: 'Paid', lineMessage: FLEX_MESSAGE });
    expect(await api.requestOrThrow('PUT', path, { body: 'Paid', lineMessage: null })).not.toHaveProperty(
      'lineMessage',
    );
    await api.requestOrThrow('POST', `${path}/rollback`, { revision });

    expect(JSON.stringify((await api.requestOrThrow('GET', path)).lineMessage)).toBe(JSON.stringify(FLEX_MESSAGE));
    expect((await api.listItems(`${path}/revisions`)).map(({ lineMessage }) => lineMessage)).toEqual([
      FLEX_MESSAGE,
      undefined,
      FLEX_MESSAGE,
    ]);
  });

  test('invalid content is rejected, naming the field, and nothing is stored', async ({ api, addProvider }) => {
    await addProvider(startFcmSimulator(), { type: 'fcm', channels: ['PUSH'] });
    const lineMessage = buildFlexMessage({ type: 'button' });
    const rejectedSave = await api.request('PUT', '/templates/NOTE/LINE_BC/*', { body: 'Paid', lineMessage });
    expect(rejectedSave).toMatchObject({
      status: 400,
      body: { detail: expect.stringContaining('lineMessage.contents.body.contents.0.action') },
    });
    expect(await api.listItems('/templates/NOTE/LINE_BC/*/revisions')).toEqual([]);
    const drafts = [{ channel: 'SMS', body: 'Paid', url: '/bills' }];
    expect((await api.requestOrThrow('POST', '/templates/NOTE/preview', { drafts })).channels).toMatchObject([
      { error: expect.stringContaining('is not a field of SMS') },
    ]);

    await api.requestOrThrow('PUT', '/templates/NOTE/PUSH/*', {
      body: 'Paid',
      url: '{{ link }}',
      data: { note: '{{ note }}' },
    });
    const post = (link: string, note: string) => api.postNotification({ ...PUSH_REQUEST, variables: { link, note } });
    expectProblem(await post('javascript:alert(1)', 'a'), 422, 'CC-NOT-1003', 'the PUSH url must be');
    expectProblem(await post('/bills', '已'.repeat(1300)), 422, 'CC-NOT-1002', 'its largest field is data');
    expect(await api.listItems('/notifications')).toEqual([]);
  });

  test('a digest renders the fields from all of its members', async ({ api, addProvider }) => {
    const fcm = await addProvider(startFcmSimulator(), { type: 'fcm', channels: ['PUSH'] });
    const data = { ids: '{{ items | map: "id" | sort | join: "," }}' };
    await api.requestOrThrow('PUT', '/templates/NOTE/PUSH/*', { body: 'New activity', data });
    await api.requestOrThrow('PUT', '/templates/NOTE', { digest: { window: '1s' } });
    await Promise.all([1, 2].map((id) => api.sendNotification({ ...PUSH_REQUEST, variables: { id } })));
    // Under load the members can fall into separate windows.
    await expect
      .poll(() => fcm.messages.flatMap((call) => getRequestBody(call).message.data.ids.split(',')).sort(), {
        timeout: 30_000,
      })
      .toEqual(['1', '2']);
  });

  test("a sensitive template's fields are never returned", async ({ api }) => {
    await api.requestOrThrow('PUT', '/providers/log', { type: 'log', channels: ['PUSH'], config: {} });
    await api.requestOrThrow('PUT', '/templates/NOTE', { sensitive: true });
    await api.requestOrThrow('PUT', '/templates/NOTE/PUSH/*', { body: 'Sign in', url: '/sign-in/{{ code }}' });
    const { notificationId, status } = await sendAndWaitForResult(api, {
      ...PUSH_REQUEST,
      variables: { code: 'one-time-code' },
    });
    expect(status).toBe('SENT');
    expect(JSON.stringify(await api.requestOrThrow('GET', `/notifications/${notificationId}/evidence`))).not.toContain(
      'one-time-code',
    );
  });
});

describe.concurrent('devices', () => {
  test("each of a stored recipient's devices goes to the provider of its platform", async ({ api, addProvider }) => {
    const gateways = [
      await addProvider(startFcmSimulator(), { type: 'fcm', channels: ['PUSH'] }),
      await addProvider(startApnsSimulator(), { type: 'apns', channels: ['PUSH'] }),
    ];
    const webPush = await addProvider(startWebPushSimulator(), { type: 'webpush', channels: ['PUSH'] });
    const { address: endpoint, webPushKeys: keys } = webPush.destination;
    const webPushSubscriptions = [{ endpoint, expirationTime: null, keys }];
    await api.requestOrThrow('PUT', '/recipients/p-1', {
      ...PUSH_REQUEST.to,
      apnsTokens: [APNS_TOKEN],
      webPushSubscriptions,
    });
    await api.requestOrThrow('PUT', '/templates/NOTE/PUSH/*', { body: 'Paid', ...PUSH_FIELDS });

    await sendAndWaitForResult(api, { templateCode: 'NOTE', variables: VARIABLES, partyId: 'p-1' });

    expect([...gateways, webPush].map(({ calls }) => calls)).toMatchObject([
      [{ accepted: true, address: PUSH_REQUEST.to.pushTokens[0] }],
      [{ accepted: true, address: APNS_TOKEN }],
      [{ accepted: true, content: 'Paid' }],
    ]);
  });

  test('a device whose platform has no provider is not sent to another', async ({ api, addProvider }) => {
    const fcm = await addProvider(startFcmSimulator(), { type: 'fcm', channels: ['PUSH'] });
    await api.requestOrThrow('PUT', '/templates/NOTE/PUSH/*', { body: 'Paid' });
    const otherDevices = { apnsTokens: [APNS_TOKEN], webPushSubscriptions: [createWebPushSubscription()] };

    const { status } = await sendAndWaitForResult(api, {
      ...PUSH_REQUEST,
      to: { ...PUSH_REQUEST.to, ...otherDevices },
    });

    expect(status).toBe('SENT');
    expect(fcm.calls.map(({ address }) => address)).toEqual(PUSH_REQUEST.to.pushTokens);
    expectProblem(
      await api.postNotification({ ...PUSH_REQUEST, to: otherDevices }),
      422,
      'CC-NOT-1002',
      'PUSH has no provider for this address',
    );
  });

  test('a device is masked, suppressed and erased', async ({ api, createScopedClient }) => {
    await api.requestOrThrow('PUT', '/providers/log', { type: 'log', channels: ['PUSH'], config: {} });
    await api.requestOrThrow('PUT', '/templates/NOTE/PUSH/*', { body: 'Paid' });
    const subscription = createWebPushSubscription();
    const devices = { apnsTokens: [APNS_TOKEN], webPushSubscriptions: [subscription] };
    await api.requestOrThrow('PUT', '/recipients/p-1', devices);
    expect(await api.requestOrThrow('GET', '/recipients/p-1')).toMatchObject(devices);
    expect(await (await createScopedClient('read')).requestOrThrow('GET', '/recipients/p-1')).toMatchObject({
      apnsTokens: [`${APNS_TOKEN.slice(0, 4)}***${APNS_TOKEN.slice(-4)}`],
      webPushSubscriptions: [
        {
          endpoint: `https://push.example.com/***${subscription.endpoint.slice(-4)}`,
          keys: { p256dh: '***', auth: '***' },
        },
      ],
    });

    const request = { templateCode: 'NOTE', to: devices };
    await api.requestOrThrow('POST', '/suppressions', { address: APNS_TOKEN, reason: 'Lost' });
    const sent = await sendAndWaitForResult(api, { ...request, to: { webPushSubscriptions: [subscription] } });
    expect(sent.status).toBe('SENT');
    await api.requestOrThrow('POST', '/suppressions', { address: subscription.endpoint, reason: 'Lost' });
    expect(await sendAndWaitForResult(api, request)).toMatchObject({ failCode: 'SUPPRESSED' });

    // The notification names no party, so erasure finds it only by the endpoint.
    const listMessages = () => api.listItems(`/notifications/${sent.notificationId}/messages`);
    expect(await listMessages()).toHaveLength(1);
    await api.requestOrThrow('DELETE', '/recipients/p-1');
    expect(await listMessages()).toEqual([]);
  });
});

describe.concurrent('chat', () => {
  test('each destination goes to its own vendor, and no value is a mention', async ({ api, addProvider }) => {
    const teams = await addProvider(startTeamsSimulator(), { type: 'teams', channels: ['CHAT'] });
    const slack = await addProvider(startSlackSimulator(), {
      type: 'slack',
      channels: ['CHAT'],
      config: { webhookHosts: [] },
    });
    await api.requestOrThrow('PUT', '/templates/NOTE/CHAT/*', {
      subject: 'Alert',
      body: '{{ text }}',
      url: 'https://example.com/{{ text }}',
    });
    const file = `chat,text\nC0123456789,<!channel>\n${teams.destinationUrl},<at>All</at>\n`;
    const dryRun = await api.requestOrThrow('POST', '/batches/dry-run?templateCode=NOTE', file, buildCsvHeaders());
    expect(dryRun.previews[0].url).toBe('https://example.com/%3C!channel%3E');

    const batchId = await startBatch(api, 'templateCode=NOTE', file);

    expect(await waitForBatchCompletion(api, batchId)).toMatchObject({ sent: 2 });
    expect(slack.calls).toMatchObject([{ address: 'C0123456789', content: '<!channel>' }]);
    expect(listSlackMentions(slack.calls[0].request.body)).toEqual([]);
    expect(teams.calls).toHaveLength(1);
    expect(teams.calls[0].request.body).not.toContain('<at>');
    expect(await api.requestOrThrow('GET', `/batches/${batchId}/results`)).not.toContain('sig=');

    const send = (chat: string) =>
      api.postNotification({ templateCode: 'NOTE', variables: { text: 'a' }, to: { chat } });
    expectProblem(
      await send('https://chat.example.com/hook'),
      422,
      'CC-NOT-1002',
      'CHAT has no provider for this address',
    );
    await api.requestOrThrow('PUT', '/templates/NOTE/CHAT/*', { body: 'Alert', data: { a: 'b' } });
    expectProblem(await send(teams.destinationUrl), 422, 'CC-NOT-1002', 'does not support data');
  });

  test('a webhook URL is retried, suppressed once it is removed, and never returned or logged', async ({
    api,
    addProvider,
  }) => {
    const slack = await addProvider(startSlackSimulator(), { type: 'slack', channels: ['CHAT'] });
    slack.setBehavior(({ attempt }) => [{ status: 503 }, {}, { rejectAs: 'dead-address' }][attempt - 1]);
    await api.requestOrThrow('PUT', '/templates/NOTE/CHAT/*', { body: 'Alert' });
    const recipient = await api.requestOrThrow('PUT', '/recipients/ops', { chat: slack.destinationUrl });
    await api.requestOrThrow('PUT', '/recipients/ops', { ...recipient, locale: 'en' });
    expect(await api.request('PUT', '/recipients/other', { chat: recipient.chat })).toMatchObject({ status: 422 });

    const request = { templateCode: 'NOTE', partyId: 'ops' };
    expect(await sendAndWaitForResult(api, request)).toMatchObject({ status: 'SENT', deliveries: [{ attempts: 2 }] });
    const { notificationId } = await sendAndWaitForResult(api, request);
    expect(await sendAndWaitForResult(api, request)).toMatchObject({ failCode: 'SUPPRESSED' });
    expect(slack.calls).toHaveLength(3);

    const paths = [
      '/recipients/ops',
      '/suppressions',
      '/audit',
      '/events',
      `/notifications/${notificationId}/evidence`,
    ];
    const output = JSON.stringify(await Promise.all(paths.map((path) => api.requestOrThrow('GET', path))));
    expect(output).toContain(`${slack.url}/***`);
    expect(output + server.output()).not.toContain(slack.destinationUrl.split('/').at(-1));
  });
});
