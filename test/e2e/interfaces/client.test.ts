import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { cp, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, vi } from 'vitest';
import { createClient, TidingsProblem, TidingsUnreachable } from '../../../client/index.ts';
import { computeNotificationId } from '../../../domain/notification/ids.ts';
import { resolvePackagePath } from '../../../lib/package-files.ts';
import { type ApiClient, PAYMENT_REQUEST } from '../../harness/api-client.ts';
import { createTempDirectory } from '../../harness/temp-directory.ts';
import { type ProxyFault, startFaultInjectionProxy } from '../../support/fault-injection-proxy.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import { createTenantTest, expectProblem, SMS_REQUEST } from '../../support/tenant-test.ts';

const server = setUpSharedServer();
const test = createTenantTest(server).extend<{
  createProxiedClient: (...faults: ProxyFault[]) => ReturnType<typeof startProxiedClient>;
}>({
  async createProxiedClient({ api }, use) {
    await api.requestOrThrow('PUT', '/providers/log', { type: 'log', channels: ['SMS'], order: 99, config: {} });
    const proxies: { close(): Promise<void> }[] = [];
    await use(async (...faults) => {
      const proxied = await startProxiedClient(api, faults);
      proxies.push(proxied.proxy);
      return proxied;
    });
    await Promise.all(proxies.map((proxy) => proxy.close()));
  },
});

async function startProxiedClient(api: ApiClient, faults: ProxyFault[]) {
  const proxy = await startFaultInjectionProxy(api.url, faults);
  return { proxy, tidings: createClient({ url: proxy.url, apiKey: api.apiKey }) };
}

const captureRejection = (promise: Promise<unknown>) =>
  promise.then(
    () => expect.unreachable(),
    (error) => error,
  );
const CSV = 'phone,amount,currency\n0912000001,100,TWD\n0912000002,200,TWD\n';

describe.concurrent('when responses are lost', () => {
  test('retries a notification with the same idempotency key, and the gateway is called once', async ({
    api,
    addSureNotifyProvider,
    createProxiedClient,
  }) => {
    const gateway = await addSureNotifyProvider();
    const { tidings, proxy } = await createProxiedClient('drop-response', 'truncate-response', { status: 502 });

    const { notificationId, replayed } = await tidings.sendNotification({ body: SMS_REQUEST });

    expect(proxy.requests.map(({ key }) => computeNotificationId(key))).toEqual(Array(4).fill(notificationId));
    expect(replayed).toBe(true);
    expect(await tidings.waitForNotification(notificationId)).toMatchObject({ status: 'SENT', origin: 'SYSTEM' });
    expect(await api.listItems('/notifications')).toHaveLength(1);
    expect(gateway.calls).toHaveLength(1);
  });

  test('retries a request that gets no response within timeoutMs', async ({ api, createProxiedClient }) => {
    const { proxy } = await createProxiedClient('stall', 'stall');
    const apiKey = vi.fn(() => api.apiKey);

    const error = await captureRejection(
      createClient({ url: proxy.url, apiKey, timeoutMs: 200, retries: 1 }).getOwnTenant(),
    );

    expect(error.cause.message).toBe('timed out after 200 ms');
    expect(apiKey).toHaveBeenCalledTimes(2);
  });

  test('re-reads a streamed file on retry and creates one batch', async ({
    api,
    addSureNotifyProvider,
    createProxiedClient,
  }) => {
    const gateway = await addSureNotifyProvider();
    const { tidings } = await createProxiedClient('drop-response');
    async function* csv() {
      for (const line of CSV.split(/(?<=\n)/)) yield Buffer.from(line, 'utf16le');
    }

    const { batchId } = await tidings.sendBatch({
      templateCode: 'PAYMENT_RECEIVED',
      body: { csv, encoding: 'utf-16le' },
    });

    expect(await tidings.waitForBatch(batchId)).toMatchObject({ rows: 2, sent: 2 });
    expect(await api.listItems('/batches')).toHaveLength(1);
    expect(gateway.calls).toHaveLength(2);
    expect((await (await tidings.getBatchResults({ batchId })).text()).match(/,SENT,/g)).toHaveLength(2);
  });

  test('exposes the idempotency key on the final error so that the caller can retry', async ({
    api,
    createProxiedClient,
  }) => {
    const { tidings } = await createProxiedClient('drop-response', 'drop-response');

    const error = await captureRejection(tidings.sendNotification({ body: PAYMENT_REQUEST }, { retries: 1 }));

    expect(error).toBeInstanceOf(TidingsUnreachable);
    const retried = await tidings.sendNotification({ body: PAYMENT_REQUEST }, { idempotencyKey: error.idempotencyKey });
    expect(retried.replayed).toBe(true);
    expect(await api.listItems('/notifications')).toHaveLength(1);
  });

  test('does not retry operations that are not idempotent or that return a secret only once', async ({
    api,
    createProxiedClient,
  }) => {
    const { tidings, proxy } = await createProxiedClient('drop-response', 'drop-response');

    await expect(tidings.createApiKey({ body: { name: 'new', scopes: ['read'] } })).rejects.toThrow(TidingsUnreachable);
    await expect(tidings.saveWebhookEndpoint({ name: 'a', body: { url: proxy.url } })).rejects.toThrow(
      TidingsUnreachable,
    );

    expect(proxy.requests).toHaveLength(2);
    expect((await api.listItems('/api-keys')).filter(({ name }) => name === 'new')).toHaveLength(1);
  });
});

describe.concurrent('Retry-After', () => {
  test("is honored when the tenant's rate limit rejects a request", async ({ api, createProxiedClient }) => {
    await server.api.requestOrThrow('PATCH', `/tenants/${api.slug}`, { requestsPerSecond: 1 });
    const { tidings, proxy } = await createProxiedClient();

    await Promise.all(['a', 'b', 'c'].map((name) => tidings.createApiKey({ body: { name, scopes: ['read'] } })));

    const rateLimited = proxy.requests.filter(({ status }) => status === 429);
    expect(rateLimited.length).toBeGreaterThan(0);
    for (const { body, at } of rateLimited) {
      const retryRequest = proxy.requests.find((request) => request.body === body && request.at > at);
      expect((retryRequest?.at ?? 0) - at).toBeGreaterThanOrEqual(1_000);
    }
  });

  test('may be an HTTP date, and stops the retries when it exceeds one minute', async ({ createProxiedClient }) => {
    const date = new Date(Date.now() + 2_000).toUTCString();
    const { tidings, proxy } = await createProxiedClient(
      { status: 503, retryAfter: date },
      { status: 503, retryAfter: '3600' },
    );

    await expect(tidings.getOwnTenant()).rejects.toThrow('HTTP 503');

    expect(proxy.requests).toHaveLength(2);
    expect(proxy.requests[1]?.at).toBeGreaterThanOrEqual(Date.parse(date));
  });

  test("wait is interrupted by the caller's abort signal", async ({ createProxiedClient }) => {
    const { tidings } = await createProxiedClient({ status: 429, retryAfter: '59' });
    await expect(tidings.getOwnTenant({}, { signal: AbortSignal.timeout(300) })).rejects.toMatchObject({
      name: 'TimeoutError',
    });
  });
});

describe.concurrent('the client', () => {
  test('throws a client error without retrying, with its code and the invalid rows', async ({
    addSureNotifyProvider,
    createProxiedClient,
  }) => {
    await addSureNotifyProvider();
    const { tidings, proxy } = await createProxiedClient();

    const error = await captureRejection(
      tidings.sendBatch({ templateCode: 'PAYMENT_RECEIVED', body: { csv: `${CSV}12,1,TWD` } }),
    );

    expect(error).toBeInstanceOf(TidingsProblem);
    expect(error).toMatchObject({ status: 422, code: 'CC-NOT-1005', errors: [{ row: 4, column: 'phone' }] });
    expect(error.requestId).toMatch(/^[\da-f-]{36}$/);
    expect(proxy.requests).toHaveLength(1);
  });

  test('paginates a list or a search and preserves its filters', async ({ api, createProxiedClient }) => {
    const { tidings, proxy } = await createProxiedClient('pass', 'drop-response');
    const ids = [];
    for (const partyId of ['a', 'a', 'b', 'a', 'a', 'a'])
      ids.push([partyId, await api.sendNotification({ ...PAYMENT_REQUEST, partyId })]);
    const filter = { partyId: 'a', limit: 2 };

    for (const list of [
      tidings.all('listNotifications', filter),
      tidings.all('searchNotifications', { body: filter }),
    ]) {
      const listed = [];
      for await (const { notificationId } of list) listed.unshift(['a', notificationId]);
      expect(listed).toEqual(ids.filter(([partyId]) => partyId === 'a'));
    }
    expect(proxy.requests).toHaveLength(7);
  });

  test('encodes an id as a single path segment', async ({ createProxiedClient }) => {
    const { tidings, proxy } = await createProxiedClient();
    const partyId = '王/a?b#c%2F d';

    await tidings.saveRecipient({ partyId, body: { locale: 'en' } });
    expect(await tidings.getRecipient({ partyId })).toMatchObject({ partyId, locale: 'en' });
    expect(await tidings.deletePreferences({ partyId })).toBeUndefined();
    for (const invalidId of ['', '.', '..'])
      await expect(tidings.deletePreferences({ partyId: invalidId })).rejects.toThrow(TypeError);
    expect(proxy.requests).toHaveLength(3);
  });

  test('requests a token for each attempt, and omits a malformed token from the error', async ({
    api,
    createProxiedClient,
  }) => {
    const { proxy } = await createProxiedClient('drop-response');
    const tokens = [randomUUID(), api.apiKey, 'secret\nkey'];
    const tidings = createClient({ url: `${proxy.url}/`, apiKey: async () => tokens.shift() ?? '' });

    expect(await tidings.getOwnTenant()).toMatchObject({ slug: api.slug });
    expect((await captureRejection(tidings.getOwnTenant())).message).toBe(
      'The API key must be printable ASCII with no spaces',
    );
  });

  test('rejects a 200 response that is not from Tidings', async ({ createProxiedClient }) => {
    const { tidings } = await createProxiedClient({ status: 200 }, { status: 200 });
    await expect(tidings.sendNotification({ body: PAYMENT_REQUEST })).rejects.toThrow('not a Tidings API response');
    await expect(tidings.eraseRecipient({ partyId: 'p' })).rejects.toThrow('not a Tidings API response');
  });
});

test("the documented example compiles and runs without the package's dependencies, and invalid calls fail type checking", async ({
  api,
  addSureNotifyProvider,
  onTestFinished,
}) => {
  await addSureNotifyProvider();
  await api.requestOrThrow('PUT', '/recipients/p-1', SMS_REQUEST.to);
  const cwd = await createTempDirectory(onTestFinished);
  for (const path of ['package.json', 'dist/client']) {
    await cp(resolvePackagePath(path), join(cwd, 'node_modules/tidings', path), { recursive: true });
  }
  const [, example = ''] =
    /```ts\n(.*?)```/s.exec(await readFile(resolvePackagePath('docs', 'reference', 'client.md'), 'utf8')) ?? [];
  const invalidCalls = [
    'tidings.sendNotification({ body: {} })',
    "tidings.listNotifications({ status: 'GONE' })",
    "tidings.all('listBatches', { partyId: 'p' })",
    "tidings.all('getBatch', { batchId: 'b' })",
    '(await tidings.getOwnTenant()).apiKey',
    'tidings.getBatch()',
    "tidings.getOwnTenant({ slug: 'a' })",
    "tidings.getBatch({ batchId: 'b', body: {} })",
    "tidings.getBatch({ batchId: 'b' }, { idempotencyKey: 'k' })",
  ];
  const source = `declare const process: { env: Record<string, string> };
    ${example.replace('http://127.0.0.1:8097', api.url)}
    export async function callWithInvalidTypes() {${invalidCalls.map((line) => `\n// @ts-expect-error\n${line};`).join('')}}`;
  await writeFile(join(cwd, 'main.mts'), source);
  const runProgram = (program: string, ...args: string[]) =>
    promisify(execFile)(program, args, { cwd, env: { ...process.env, TIDINGS_API_KEY: api.apiKey } }).catch((error) =>
      expect.unreachable(error.stdout + error.stderr),
    );

  await runProgram(
    resolvePackagePath('node_modules/.bin/tsc'),
    '--strict',
    '--module',
    'nodenext',
    '--target',
    'es2022',
    'main.mts',
  );

  expect((await runProgram(process.execPath, 'main.mjs')).stdout).toMatch(/^SENT\nNOTIF\d+\nCC-NOT-1005 2 phone\n$/);
});

describe.concurrent('conditional writes', () => {
  const buildVariant = (index: number) => ({ body: `Version ${index}` });
  const buildPolicy = (index: number) => ({ category: `category-${index}` });
  const RESOURCES = [
    {
      path: '/providers/main',
      buildBody: (order: number) => ({ type: 'log', channels: ['SMS'], config: {}, order }),
      canDelete: true,
    },
    { path: '/recipients/p-1', buildBody: (index: number) => ({ accountIds: [`a-${index}`] }), canDelete: true },
    { path: '/templates/NOTE/SMS/en', buildBody: buildVariant, canDelete: true, hasRevisions: true },
    { path: '/templates/NOTE', buildBody: buildPolicy, hasRevisions: true },
    { path: '/global-templates/SHARED_TEXT/SMS/en', buildBody: buildVariant, canDelete: true, hasRevisions: true },
    { path: '/global-templates/SHARED_POLICY', buildBody: buildPolicy, hasRevisions: true },
  ];

  test.for(RESOURCES)(
    'to $path let one of concurrent writers succeed, and reject a stale ETag',
    async ({ path, buildBody, canDelete, hasRevisions }, { api: tenantApi }) => {
      const api = path.startsWith('/global-') ? server.api : tenantApi;
      /** Sends four writes at once, and returns the ETag of the only one that succeeds. */
      async function writeConcurrently(indexes: number[], headers: Record<string, string>): Promise<string> {
        const responses = await Promise.all(
          indexes.map((index) => api.request('PUT', path, buildBody(index), headers)),
        );
        expect(responses.map(({ status }) => status).sort()).toEqual([200, 412, 412, 412]);
        const winnerIndex = responses.findIndex(({ status }) => status === 200);
        const { etag } = responses[winnerIndex].headers;
        expect(await api.request('GET', path)).toMatchObject({
          headers: { etag },
          body: buildBody(indexes[winnerIndex]),
        });
        return String(etag);
      }

      const staleEtag = await writeConcurrently([1, 2, 3, 4], { 'if-none-match': '*' });
      const etag = await writeConcurrently([5, 6, 7, 8], { 'if-match': staleEtag });

      const staleHeaders = { 'if-match': staleEtag };
      if (canDelete) expectProblem(await api.request('DELETE', path, undefined, staleHeaders), 412, 'CC-PLT-4120');
      if (hasRevisions) {
        const revisions = await api.listItems(`${path}/revisions`);
        expect(revisions).toHaveLength(2);
        const response = await api.request(
          'POST',
          `${path}/rollback`,
          { revision: revisions[1].revision },
          staleHeaders,
        );
        expectProblem(response, 412, 'CC-PLT-4120', 'has changed since it was read');
      }
      expect((await api.request('GET', path)).headers.etag).toBe(etag);

      if (!canDelete) return;
      await api.requestOrThrow('DELETE', path, undefined, { 'if-match': etag });
      expect((await api.request('PUT', path, buildBody(9), { 'if-match': etag })).status).toBe(412);
      await api.requestOrThrow('PUT', path, buildBody(1), { 'if-none-match': '*' });
      expect((await api.request('PUT', path, buildBody(9), staleHeaders)).status).toBe(412);
    },
  );

  test('accept the ETag of an inherited variant once, and reject a precondition that would be ignored', async ({
    api,
  }) => {
    const path = '/templates/PAYMENT_RECEIVED/SMS/en';
    const headers = { 'if-match': String((await api.request('GET', path)).headers.etag) };
    await api.requestOrThrow('PUT', path, buildVariant(1), headers);
    expect((await api.request('PUT', path, buildVariant(2), headers)).status).toBe(412);
    expectProblem(await api.request('PUT', '/retention', {}, headers), 400, 'CC-PLT-4000', 'If-Match is not supported');
  });

  test("use the result's etag, which is stale once another recipient takes an account", async ({ api }) => {
    const tidings = createClient({ url: api.url, apiKey: api.apiKey });
    await tidings.saveRecipient({ partyId: 'p-1', body: { accountIds: ['a-1'] } }, { ifNoneMatch: '*' });
    const recipient = await tidings.getRecipient({ partyId: 'p-1' });
    const input = { partyId: 'p-1', body: { ...recipient, locale: 'en' } };
    const { etag } = await tidings.saveRecipient(input, { ifMatch: recipient.etag });

    await tidings.saveRecipient({ partyId: 'p-2', body: { accountIds: ['a-1'] } });

    await expect(tidings.saveRecipient(input, { ifMatch: etag })).rejects.toMatchObject({ status: 412 });
    expect(await tidings.getRecipient({ partyId: 'p-1' })).toEqual({ partyId: 'p-1', locale: 'en', accountIds: [] });
  });

  test('report an unknown outcome, not a conflict, if a retry follows a lost response', async ({
    api,
    createProxiedClient,
  }) => {
    const { tidings, proxy } = await createProxiedClient('drop-response');
    await expect(
      tidings.saveRecipient({ partyId: 'p-1', body: { locale: 'en' } }, { ifNoneMatch: '*' }),
    ).rejects.toThrow(TidingsUnreachable);
    expect(proxy.requests.map(({ status }) => status)).toEqual([200, 412]);
    expect(await api.requestOrThrow('GET', '/recipients/p-1')).toMatchObject({ locale: 'en' });
  });
});
