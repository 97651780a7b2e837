import { expect, test } from 'vitest';
import { startLoopbackServer } from '../../../simulators/loopback-server.ts';
import { PAYMENT_REQUEST } from '../../harness/api-client.ts';
import { SMS_PAYMENT_BATCH_QUERY, startBatch, waitForBatchCompletion } from '../../harness/batches.ts';
import { connectSureNotify } from '../../harness/gateway.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { buildPaymentEvent } from '../../support/kafka/fixtures.ts';
import { ingestPaymentEvents } from '../../support/seeded-tenant.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import { expectProblem, getIsoTimeFromNow, HOUR_MS } from '../../support/tenant-test.ts';

const server = setUpSharedServer();
const [MEI_PHONE, LIN_PHONE] = ['+886912345678', '+886922333444'];

async function setUpTenant({ onTestFinished }) {
  const api = await server.api.createTenant();
  const gateway = await connectSureNotify(api, { receiptTimeout: '0s' });
  onTestFinished(gateway.close);
  return {
    api,
    gateway,
    sendAndWait: async (overrides) =>
      api.waitForFinalStatus(await api.sendNotification({ ...PAYMENT_REQUEST, ...overrides })),
    listSentAddresses: () => gateway.messages.map(({ address }) => address).sort(),
    /** Starts a directory server and returns its recorded requests. `respond` returns `[status, body]`. */
    async startDirectory(respond, headers?) {
      const requests = [];
      const directory = await startLoopbackServer(async (request, response) => {
        requests.push(request);
        const [status, body = {}] = await respond(requests.length, JSON.parse(request.body));
        response.writeHead(status).end(typeof body === 'string' ? body : JSON.stringify(body));
      });
      onTestFinished(directory.close);
      await api.requestOrThrow('PUT', '/directory', { url: `${directory.url}/look-up`, headers });
      return requests;
    },
  };
}

test.concurrent('a stored recipient is resolved by partyId, with normalized addresses, only within its tenant', async (context) => {
  const [{ api, sendAndWait, listSentAddresses }, otherTenant] = [
    await setUpTenant(context),
    await setUpTenant(context),
  ];
  await api.requestOrThrow('PUT', '/recipients/p-1', { phone: '0912-345-678', email: 'MEI@Example.com' });

  expect(await sendAndWait({ partyId: 'p-1' })).toMatchObject({ status: 'SENT' });
  expect(listSentAddresses()).toEqual([MEI_PHONE, 'mei@example.com']);
  expect(await otherTenant.sendAndWait({ partyId: 'p-1' })).toMatchObject({ status: 'FAILED', failCode: 'NO_ADDRESS' });
});

test.concurrent('an accountId resolves to the recipient that last listed it, and only when partyId is absent', async (context) => {
  const { api, sendAndWait, listSentAddresses } = await setUpTenant(context);
  await api.requestOrThrow('PUT', '/recipients/p-1', { phone: MEI_PHONE, accountIds: ['a-1', 'a-2'] });
  await api.requestOrThrow('PUT', '/recipients/p-2', { phone: LIN_PHONE, accountIds: ['a-1'] });
  await sendAndWait({ accountId: 'a-1' });
  expect(listSentAddresses()).toEqual([LIN_PHONE]);
  await sendAndWait({ partyId: 'p-1', accountId: 'a-1' });
  expect(listSentAddresses()).toEqual([MEI_PHONE, LIN_PHONE]);
  expect(await sendAndWait({ partyId: 'unknown', accountId: 'a-1' })).toMatchObject({ failCode: 'NO_ADDRESS' });

  await api.requestOrThrow('PUT', '/recipients/p-1', { phone: MEI_PHONE });
  expect(await sendAndWait({ accountId: 'a-2' })).toMatchObject({ failCode: 'NO_ADDRESS' });
});

test.concurrent('20 concurrent upserts of one recipient leave exactly one complete version', async (context) => {
  const { api } = await setUpTenant(context);
  const versions = Array.from({ length: 20 }, (_, index) => ({
    email: `${index}@example.com`,
    accountIds: [`a-${index}`],
  }));
  await Promise.all(versions.map((version) => api.requestOrThrow('PUT', '/recipients/p-1', version)));

  const { email, accountIds } = await api.requestOrThrow('GET', '/recipients/p-1');
  expect(versions).toContainEqual({ email, accountIds });
  expect(await server.installation.sql('SELECT FROM recipients WHERE tenant_id = $1', api.slug)).toHaveLength(1);
});

test.concurrent.for([
  [{ phone: '12' }, 422, 'phone'],
  [{ timeZone: 'Taipei' }, 400, 'timeZone'],
  [{ mobile: MEI_PHONE }, 400, 'mobile'],
] as const)('rejects a recipient with %j', async ([recipient, status, field]) => {
  const response = await server.api.request('PUT', '/recipients/bad', recipient);
  expect(response).toMatchObject({ status, body: { detail: expect.stringContaining(field) } });
  expect((await server.api.request('GET', '/recipients/bad')).status).toBe(404);
});

test.concurrent("content uses the recipient's locale and time zone, and the request's language overrides the locale", async (context) => {
  const { api, gateway, sendAndWait } = await setUpTenant(context);
  await api.requestOrThrow('PUT', '/templates/VISIT/SMS/en', { body: 'At {{ at | date: "%d %H:%M" }}' });
  await api.requestOrThrow('PUT', '/templates/VISIT/SMS/zh-TW', { body: '於 {{ at | date: "%d %H:%M" }}' });
  await api.requestOrThrow('PUT', '/recipients/p-1', {
    phone: MEI_PHONE,
    locale: 'en_CA',
    timeZone: 'America/Toronto',
  });
  await api.requestOrThrow('PUT', '/recipients/p-2', { phone: LIN_PHONE });
  const visitRequest = { templateCode: 'VISIT', variables: { at: '2027-01-15T02:00:00Z' } };

  for (const recipientFields of [{ partyId: 'p-1' }, { partyId: 'p-1', language: 'zh-TW' }, { partyId: 'p-2' }]) {
    await sendAndWait({ ...visitRequest, ...recipientFields });
  }
  expect(gateway.messages.map(({ content }) => content)).toEqual(['At 14 21:00', '於 14 21:00', '於 15 10:00']);
});

test.concurrent('`to` overrides all other address sources, and a stored recipient overrides the directory', async (context) => {
  const { api, sendAndWait, listSentAddresses, startDirectory } = await setUpTenant(context);
  const requests = await startDirectory(() => [200, { email: 'directory@example.com' }]);
  await api.requestOrThrow('PUT', '/recipients/p-1', { email: 'stored@example.com' });

  await sendAndWait({ partyId: 'p-1', to: { phone: LIN_PHONE } });
  await sendAndWait({ partyId: 'unknown', to: { phone: MEI_PHONE } });
  expect(listSentAddresses()).toEqual([MEI_PHONE, LIN_PHONE]);
  await sendAndWait({ partyId: 'p-1' });
  expect(listSentAddresses()).toEqual([MEI_PHONE, LIN_PHONE, 'stored@example.com']);
  expect(requests).toEqual([]);
});

test.concurrent('the directory receives only its configured headers, and invalid fields in its response are ignored', async (context) => {
  const { api, gateway, startDirectory } = await setUpTenant(context);
  const directoryEntry = { phone: '0912 345 678', email: 'not an address', locale: 'en', name: 'Mei' };
  const requests = await startDirectory(() => [200, directoryEntry], { 'X-Directory-Key': 'directory-secret' });

  const id = await api.sendNotification(
    { ...PAYMENT_REQUEST, partyId: 'p-1', accountId: 'a-1' },
    { cookie: 'session=1' },
  );
  expect(await api.waitForFinalStatus(id)).toMatchObject({ status: 'SENT' });
  expect(gateway.messages).toMatchObject([
    { address: MEI_PHONE, content: expect.stringContaining('We have received') },
  ]);
  const [{ method, url, body, headers }] = requests;
  expect([requests.length, method, url.pathname]).toEqual([1, 'POST', '/look-up']);
  expect(JSON.parse(body)).toEqual({ partyId: 'p-1', accountId: 'a-1', aggregateId: null, eventType: null });
  const {
    host: _host,
    connection: _connection,
    'content-length': _length,
    'user-agent': _agent,
    ...customHeaders
  } = headers;
  expect(customHeaders).toEqual({
    'x-directory-key': 'directory-secret',
    'content-type': expect.stringContaining('json'),
  });
  await server.waitForOutput(new RegExp(`${id}.*"email".*invalid fields`));
  expect(JSON.stringify(await api.requestOrThrow('GET', '/directory')) + server.output()).not.toContain(
    'directory-secret',
  );
});

test.concurrent('a 404 from the directory fails with NO_ADDRESS and is not retried', async (context) => {
  const { sendAndWait, startDirectory } = await setUpTenant(context);
  const requests = await startDirectory(() => [404]);
  expect(await sendAndWait({ partyId: 'p-1' })).toMatchObject({ status: 'FAILED', failCode: 'NO_ADDRESS' });
  expect(requests).toHaveLength(1);
});

test.concurrent.for([[500], [401], [302], [200, '<html>']])(
  'a directory response of %j is retried without counting as an attempt',
  async (firstResponse, context) => {
    const { sendAndWait, listSentAddresses, startDirectory } = await setUpTenant(context);
    const requests = await startDirectory((requestCount) =>
      requestCount === 1 ? firstResponse : [200, { phone: MEI_PHONE }],
    );
    expect(await sendAndWait({ partyId: 'p-1' })).toMatchObject({ status: 'SENT', retryCount: 0 });
    expect([requests.length, listSentAddresses()]).toEqual([2, [MEI_PHONE]]);
  },
);

test.concurrent('a batch waits in the queue while every directory lookup fails', async (context) => {
  const { api, startDirectory } = await setUpTenant(context);
  let isDirectoryAvailable = false;
  await startDirectory(() => (isDirectoryAvailable ? [200, { phone: MEI_PHONE }] : [503]));
  const rows = Array.from({ length: 6 }, (_, index) => `p-${index},1,TWD\n`);
  const batchId = await startBatch(api, SMS_PAYMENT_BATCH_QUERY, `partyId,amount,currency\n${rows.join('')}`);
  await waitUntil('failed lookups that no workflow owns', async () => {
    const notifications = await api.listItems(`/notifications?batchId=${batchId}`);
    return notifications.filter(({ workflowId, deliveries }) => !workflowId && deliveries[0].reason).length === 6;
  });
  isDirectoryAvailable = true;
  expect(await waitForBatchCompletion(api, batchId)).toMatchObject({ sent: 6 });
});

test.concurrent('a failing directory lookup is retried until the notification expires', async (context) => {
  const { api, sendAndWait, listSentAddresses, startDirectory } = await setUpTenant(context);
  await startDirectory(() => [500]);
  await api.requestOrThrow('PUT', '/templates/PAYMENT_RECEIVED', { expiresAfter: '4s' });
  const notification = await sendAndWait({ partyId: 'p-1' });
  expect(notification).toMatchObject({ status: 'FAILED', failCode: 'EXPIRED' });
  expect(Date.now()).toBeGreaterThanOrEqual(Date.parse(notification.expiresAt));
  expect(listSentAddresses()).toEqual([]);
});

test.concurrent('a notification waiting for the directory uses the template content from acceptance time', async (context) => {
  const { api, gateway, sendAndWait, startDirectory } = await setUpTenant(context);
  let isDirectoryAvailable = false;
  await startDirectory(() => (isDirectoryAvailable ? [200, { phone: MEI_PHONE, locale: 'en' }] : [503]));
  await api.requestOrThrow('PUT', '/templates/HELLO/SMS/*', { body: 'As accepted' });
  const id = await api.sendNotification({ templateCode: 'HELLO', partyId: 'p-1' });
  await api.waitForNotification(id, ({ deliveries }) => /directory.*503/.test(deliveries[0].reason));

  await api.requestOrThrow('PUT', '/templates/HELLO/SMS/*', { body: 'Changed' });
  await api.requestOrThrow('PUT', '/templates/HELLO/SMS/en', { body: 'Added' });
  isDirectoryAvailable = true;
  await waitUntil('the SMS', () => gateway.messages.length);
  await sendAndWait({ templateCode: 'HELLO', partyId: 'p-1' });
  expect(gateway.messages.map(({ content }) => content)).toEqual(['As accepted', 'Added']);
});

test.concurrent('a GET response can be sent back, unless its addresses are masked', async (context) => {
  const { api } = await setUpTenant(context);
  await api.requestOrThrow('PUT', '/recipients/p-1', { email: 'mei@example.com', accountIds: ['a-1'] });
  const { apiKey } = await api.requestOrThrow('POST', '/api-keys', { name: 'reader', scopes: ['read'] });
  const masked = await api.requestOrThrow('GET', '/recipients/p-1', undefined, { authorization: `Bearer ${apiKey}` });

  for (const response of [
    await api.request('PUT', '/recipients/p-1', { ...masked, locale: 'en' }),
    await api.postNotification({ ...PAYMENT_REQUEST, to: { email: masked.email } }),
    await api.request('POST', '/suppressions', { address: masked.email, reason: 'Requested' }),
    await api.request('POST', '/notifications/search', { address: masked.email }),
  ]) {
    expectProblem(response, 422, 'CC-NOT-1005', 'is masked');
  }
  const edited = { ...(await api.requestOrThrow('GET', '/recipients/p-1')), locale: 'en' };
  expectProblem(await api.request('PUT', '/recipients/p-2', edited), 400, 'CC-PLT-4000', 'partyId: differs');
  expect(await api.requestOrThrow('PUT', '/recipients/p-1', edited)).toEqual({
    partyId: 'p-1',
    email: 'mei@example.com',
    locale: 'en',
    accountIds: ['a-1'],
  });
});

test.concurrent("a search by address finds a stored recipient's notifications that were never rendered", async (context) => {
  const { api, sendAndWait } = await setUpTenant(context);
  const schedule = (fields) =>
    api.sendNotification({ ...PAYMENT_REQUEST, sendAt: getIsoTimeFromNow(HOUR_MS), ...fields });
  async function searchIds(address: string): Promise<string[]> {
    const ids = [];
    for (let cursor; cursor !== null;) {
      const page = await api.requestOrThrow('POST', '/notifications/search', { address, limit: 2, cursor });
      ids.unshift(...page.items.map(({ notificationId }) => notificationId).reverse());
      cursor = page.nextCursor;
    }
    return ids;
  }
  await api.requestOrThrow('PUT', '/recipients/p-1', { phone: MEI_PHONE, accountIds: ['a-1'] });
  const scheduledId = await schedule({ partyId: 'p-1' });
  const sentId = (await sendAndWait({ partyId: 'p-1' })).notificationId;
  const cancelledId = await schedule({ accountId: 'a-1', cancellationKey: 'obsolete' });
  await api.requestOrThrow('POST', '/notifications/cancel', { cancellationKey: 'obsolete' });
  await schedule({ partyId: 'p-1', to: { phone: '+886933000111' } });
  await schedule({ partyId: 'p-2', accountId: 'a-1' });
  await api.requestOrThrow('PUT', '/recipients/p-1/preferences', {
    preferences: [{ templateCode: 'PAYMENT_RECEIVED', enabled: false }],
  });
  const optedOut = await sendAndWait({ partyId: 'p-1' });
  expect(optedOut.failCode).toBe('OPTED_OUT');

  expect(await searchIds('0912-345-678')).toEqual([scheduledId, sentId, cancelledId, optedOut.notificationId]);
  await api.requestOrThrow('PUT', '/recipients/p-1', { phone: LIN_PHONE, accountIds: ['a-1'] });
  expect(await searchIds(MEI_PHONE)).toEqual([sentId]);
  expect(await searchIds(LIN_PHONE)).toEqual([scheduledId, cancelledId, optedOut.notificationId]);
});

const isErased = async (api, id: string) => (await api.requestOrThrow('GET', `/notifications/${id}`)).erasedAt !== null;

test.concurrent('erasure covers the notifications for which the directory named the party, after the directory forgets it', async (context) => {
  const { api, sendAndWait, startDirectory } = await setUpTenant(context);
  let isPartyKnown = true;
  await startDirectory((_, { accountId }) =>
    isPartyKnown ? [200, { phone: MEI_PHONE, partyId: accountId === 'a-2' ? 'spouse' : 'p-1' }] : [404],
  );
  const notifications = [await sendAndWait({ accountId: 'a-1' }), await sendAndWait({ accountId: 'a-2' })];
  await ingestPaymentEvents(
    server.installation,
    api.slug,
    buildPaymentEvent({}, { partyId: undefined, accountId: undefined }),
  );
  notifications.push(await api.waitForFinalStatus((await api.listItems('/notifications'))[0].notificationId));
  expect(notifications.map(({ partyId }) => partyId)).toEqual(['p-1', 'spouse', 'p-1']);

  isPartyKnown = false;
  await api.requestOrThrow('DELETE', '/recipients/p-1');

  expect(await Promise.all(notifications.map(({ notificationId }) => isErased(api, notificationId)))).toEqual([
    true,
    false,
    true,
  ]);
});

test.concurrent("erasure asks the directory for the party's accounts and addresses, and fails if it cannot", async (context) => {
  const { api, sendAndWait, startDirectory } = await setUpTenant(context);
  const entry = { phone: MEI_PHONE, email: 'mei@example.com' };
  let isDirectoryAvailable = true;
  await startDirectory((_, { partyId, accountId }) => {
    if (!isDirectoryAvailable) return [500];
    if (accountId === 'spouse-account') return [200, { ...entry, email: 'spouse@example.com' }];
    return [200, partyId ? { ...entry, accountIds: ['listed'] } : entry];
  });
  const schedule = (accountId: string) =>
    api.sendNotification({ ...PAYMENT_REQUEST, accountId, sendAt: getIsoTimeFromNow(HOUR_MS) });
  const ids = [
    await schedule('listed'),
    await schedule('unlisted'),
    (await sendAndWait({ accountId: 'unlisted' })).notificationId,
    (await sendAndWait({ to: { phone: MEI_PHONE } })).notificationId,
    (await sendAndWait({ accountId: 'spouse-account' })).notificationId,
  ];
  const listErasedFlags = () => Promise.all(ids.map((id) => isErased(api, id)));

  isDirectoryAvailable = false;
  expectProblem(
    await api.request('DELETE', '/recipients/p-1'),
    503,
    'CC-PLT-5030',
    'directory lookup failed: HTTP 500',
  );
  expect(await listErasedFlags()).not.toContain(true);
  isDirectoryAvailable = true;
  await api.requestOrThrow('DELETE', '/recipients/p-1');
  expect(await listErasedFlags()).toEqual([true, true, true, true, false]);
});
