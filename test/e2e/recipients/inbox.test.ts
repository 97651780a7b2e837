import { beforeAll, describe, expect } from 'vitest';
import { ROUTES } from '../../../api/routes.ts';
import { type ApiClient, createApiClient, type Json } from '../../harness/api-client.ts';
import type { OnFinished } from '../../harness/temp-directory.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { chromiumPath, launchChromium } from '../../support/chromium.ts';
import { startReceiver } from '../../support/http-receiver.ts';
import {
  createTenantTest,
  expectProblem,
  saveTemplateContent,
  sendAndWaitForResult,
} from '../../support/tenant-test.ts';
import { setUpTestServer } from '../../support/test-server.ts';

const server = setUpTestServer();
const test = createTenantTest(server);
const INBOX_PATH = '/recipients/p-1/inbox';

/** Recipients connect to a replica with no worker, so it can learn of messages only through the database. */
let replicaUrl: string;
beforeAll(async () => {
  replicaUrl = (await server.installation.serve({ roles: 'api' })).url;
});

async function deliverMessage(api: ApiClient, text: string, partyId = 'p-1'): Promise<string> {
  await saveTemplateContent(api, 'NOTE', ['IN_APP'], '{{ text }}');
  return (await sendAndWaitForResult(api, { templateCode: 'NOTE', partyId, variables: { text } })).notificationId;
}
const createRecipientApi = async (api: ApiClient, body?: object) =>
  createApiClient(replicaUrl, (await api.requestOrThrow('POST', `${INBOX_PATH}/token`, body)).token);
const listMessageBodies = async (recipientApi: ApiClient, query = '') =>
  (await recipientApi.listItems(INBOX_PATH + query)).map(({ body }) => body);

async function openStream(recipientApi: ApiClient, onFinished: OnFinished, headers = {}) {
  const abortController = new AbortController();
  onFinished(async () => abortController.abort());
  const response = await fetch(`${recipientApi.url}/api/v1${INBOX_PATH}/stream?token=${recipientApi.apiKey}`, {
    headers,
    signal: abortController.signal,
  });
  let text = '';
  const ended = (async () => {
    for await (const chunk of response.body?.pipeThrough(new TextDecoderStream()) ?? []) text += chunk;
  })().catch(() => {});
  const parseEvents = () =>
    [...text.matchAll(/^data: (.*)\n\n/gm)]
      .map(([, data]) => JSON.parse(data ?? ''))
      .map((data: Json) => data.body ?? data.unreadCount);
  // The 15 s timeout is below the stream's 20 s poll interval, so only a database notification can pass this.
  return {
    ended,
    waitForEvents: (...expected: unknown[]) =>
      waitUntil('the events', () => expect(parseEvents()).toEqual(expected) ?? true, 15_000),
  };
}

describe.concurrent('an inbox', () => {
  test('lists, counts, marks as read and archives messages', async ({ api }) => {
    const specialCharacters = 'Lin & Sons <TW>\n"{{ x }}"';
    const [firstId, secondId] = [
      await deliverMessage(api, specialCharacters),
      await deliverMessage(api, 'two'),
      await deliverMessage(api, 'three'),
    ];
    const otherPartyMessageId = await deliverMessage(api, 'not theirs', 'p-2');
    const recipientApi = await createRecipientApi(api);
    const { nextCursor, unreadCount } = await recipientApi.requestOrThrow('GET', `${INBOX_PATH}?limit=2`);
    expect([
      unreadCount,
      await listMessageBodies(recipientApi),
      await listMessageBodies(recipientApi, `?cursor=${nextCursor}`),
    ]).toEqual([3, ['three', 'two', specialCharacters], [specialCharacters]]);

    await Promise.all(
      Array.from({ length: 5 }, () => recipientApi.requestOrThrow('POST', `${INBOX_PATH}/${firstId}/read`)),
    );
    await recipientApi.requestOrThrow('POST', `${INBOX_PATH}/${secondId}/archive`);
    expectProblem(await recipientApi.request('POST', `${INBOX_PATH}/${otherPartyMessageId}/read`), 404, 'CC-PLT-4040');
    expect(await recipientApi.requestOrThrow('GET', `${INBOX_PATH}/unread-count`)).toEqual({ unreadCount: 1 });
    expect(
      await Promise.all(
        ['current', 'unread', 'archived'].map((shelf) => listMessageBodies(recipientApi, `?shelf=${shelf}`)),
      ),
    ).toEqual([['three', specialCharacters], ['three'], ['two']]);

    await recipientApi.requestOrThrow('POST', `${INBOX_PATH}/read-all`);
    expect(await api.requestOrThrow('GET', INBOX_PATH)).toMatchObject({ unreadCount: 0 });
    expect(await api.requestOrThrow('GET', '/recipients/p-2/inbox/unread-count')).toEqual({ unreadCount: 1 });
  });

  test('requires a partyId, and rejects sensitive templates', async ({ api }) => {
    await saveTemplateContent(api, 'NOTE', ['IN_APP'], 'Hello');
    expect(await sendAndWaitForResult(api, { templateCode: 'NOTE' })).toMatchObject({ failCode: 'NO_ADDRESS' });
    await api.requestOrThrow('PUT', '/templates/NOTE', { sensitive: true });
    expectProblem(
      await api.postNotification({ templateCode: 'NOTE', partyId: 'p-1' }),
      422,
      'CC-NOT-1002',
      'sensitive',
    );
  });

  test('streams across replicas, resumes from Last-Event-ID, and continues after an erasure', async ({
    api,
    onTestFinished,
  }) => {
    await deliverMessage(api, 'one');
    const recipientApi = await createRecipientApi(api);
    const stream = await openStream(recipientApi, onTestFinished);
    await stream.waitForEvents(1);
    await deliverMessage(await server.api.createTenant(), "another tenant's");
    await deliverMessage(api, "another party's", 'p-2');
    const secondId = await deliverMessage(api, 'two\n\ndata: 7');
    await stream.waitForEvents(1, 'two\n\ndata: 7', 2);
    await api.requestOrThrow('POST', `${INBOX_PATH}/${secondId}/read`);
    await stream.waitForEvents(1, 'two\n\ndata: 7', 2, 1);

    const resumed = await openStream(recipientApi, onTestFinished, { 'last-event-id': '1' });
    await resumed.waitForEvents('two\n\ndata: 7', 1);
    await api.requestOrThrow('DELETE', '/recipients/p-1');
    await resumed.waitForEvents('two\n\ndata: 7', 1, 0);
    await deliverMessage(api, 'anew');
    await resumed.waitForEvents('two\n\ndata: 7', 1, 0, 'anew', 1);
  });
});

describe.concurrent('an inbox token', () => {
  test("grants access to no other route and no other party's inbox", async ({ api }) => {
    const recipientApi = await createRecipientApi(api);
    const routes = ROUTES.filter(({ name }) => name !== 'recordEngagement');
    for (const { method, path, allowsInboxToken: forInboxToken } of routes) {
      const url = path.replace(':partyId', forInboxToken ? 'p-2' : 'p-1').replaceAll(/:\w+/g, 'x');
      expectProblem(await recipientApi.request(method.toUpperCase(), url), 403, 'CC-PLT-4030', 'only its own inbox');
    }
    expect(
      routes.filter(({ allowsInboxToken: forInboxToken, path }) => forInboxToken && !/\/inbox\b(?!\/token)/.test(path)),
    ).toEqual([]);
    expect(
      (await createApiClient(replicaUrl, recipientApi.apiKey.slice(0, -8)).request('GET', INBOX_PATH)).status,
    ).toBe(401);
    expect((await fetch(`${replicaUrl}/api/v1${INBOX_PATH}/stream?token=${api.apiKey}`)).status).toBe(401);
  });

  test('allows at most 50 concurrent streams', async ({ api }) => {
    const url = `${replicaUrl}/api/v1${INBOX_PATH}/stream?token=${(await createRecipientApi(api)).apiKey}`;
    const streams = await Promise.all(Array.from({ length: 51 }, () => fetch(url)));
    expect(streams.map(({ status }) => status).filter((status) => status !== 200)).toEqual([429]);
    await Promise.all(streams.map(({ body }) => body?.cancel()));
    await (
      await waitUntil('a stream to be admitted', () => fetch(url).then((stream) => stream.ok && stream))
    ).body?.cancel();
  });

  test('closes its stream on expiry', async ({ api, onTestFinished }) => {
    const recipientApi = await createRecipientApi(api, { expiresAfter: '12s' });
    const stream = await openStream(recipientApi, onTestFinished);
    await stream.waitForEvents(0);
    await stream.ended;
    expectProblem(await recipientApi.request('GET', INBOX_PATH), 401, 'CC-PLT-4010', 'expired');
  });

  test.skipIf(!chromiumPath)('works in Chromium from another origin', async ({ api, onTestFinished }) => {
    const [site, browser, recipientApi] = await Promise.all([
      startReceiver(onTestFinished, () => ({})),
      launchChromium(),
      createRecipientApi(api),
    ]);
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    await page.goto(site.url);
    const inboxUrl = `${replicaUrl}/api/v1${INBOX_PATH}`;
    await page.evaluate(`(async () => {
      const headers = { authorization: 'Bearer ${recipientApi.apiKey}' };
      const stream = new EventSource('${inboxUrl}/stream?token=${recipientApi.apiKey}');
      stream.onmessage = async ({ data }) => {
        await fetch('${inboxUrl}/' + JSON.parse(data).notificationId + '/read', { method: 'POST', headers });
        window.listed = await (await fetch('${inboxUrl}', { headers })).json();
      };
      await new Promise((resolve, reject) => Object.assign(stream, { onopen: resolve, onerror: reject }));
    })()`);
    await deliverMessage(api, 'Hello');
    expect(await waitUntil('the page to list the inbox', () => page.evaluate('window.listed'))).toMatchObject({
      unreadCount: 0,
      items: [{ body: 'Hello' }],
    });
  });
});
