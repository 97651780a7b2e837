import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { type AddressInfo, createServer } from 'node:net';
import type { Browser, Locator, Page } from 'playwright-core';
import { afterAll, beforeAll, describe, expect } from 'vitest';
import { openKeylessStore } from '../../../store/open-store.ts';
import { readOverview } from '../../../store/reports/overview.ts';
import type { ApiClient, Json } from '../../harness/api-client.ts';
import { DEFAULT_TIMEOUT_MS, waitUntil } from '../../harness/wait-until.ts';
import { CLIENT_ID, startOidcProvider } from '../../simulators/oidc-provider.ts';
import { chromiumPath, launchChromium } from '../../support/chromium.ts';
import { describeUnless } from '../../support/describe-unless.ts';
import {
  buildSmsRequest,
  createTenantTest,
  EMAIL_ADDRESS,
  getIsoTimeFromNow,
  HOUR_MS,
  PHONE,
  SMS_REQUEST,
  saveTemplateContent,
  sendAndWaitForResult,
} from '../../support/tenant-test.ts';
import { setUpTestServer } from '../../support/test-server.ts';

const TEMPORAL_UI_URL = 'http://127.0.0.1:1/temporal';
const environment: Record<string, string> = {
  TIDINGS_OIDC_AUDIENCE: 'tidings',
  TIDINGS_OIDC_CLIENT_ID: CLIENT_ID,
  TIDINGS_OIDC_SCOPES_CLAIM: 'scope',
  TIDINGS_TEMPORAL_UI_URL: TEMPORAL_UI_URL,
  TIDINGS_LOG_LEVEL: 'debug',
};
beforeAll(async () => {
  const issuer = await startOidcProvider();
  environment.TIDINGS_OIDC_ISSUER = issuer.url;
  return issuer.close;
});
const server = setUpTestServer(environment);

const saveLogProvider = (api: ApiClient) =>
  api.requestOrThrow('PUT', '/providers/log', { type: 'log', channels: ['SMS', 'EMAIL'], config: {} });
const buildScheduledSms = () => ({ ...SMS_REQUEST, sendAt: getIsoTimeFromNow(HOUR_MS) });

function postBatch(api: ApiClient, rowCount: number, query = '') {
  const lines = Array.from({ length: rowCount }, (_, row) => `${buildSmsRequest(row).to.phone},p-${row},100,TWD`);
  const headers = { 'content-type': 'text/csv', 'x-channel': 'BATCH', 'x-idempotency-key': randomUUID() };
  const csv = ['phone,partyId,amount,currency', ...lines].join('\n');
  return api.requestOrThrow('POST', `/batches?templateCode=PAYMENT_RECEIVED${query}`, csv, headers);
}

describe.concurrent("the console's API", () => {
  const test = createTenantTest(server);

  test('the overview counts by status and time bucket, and flags capped buckets', async ({ api }) => {
    await saveLogProvider(api);
    const sent = await Promise.all([1, 2, 3, 4, 5].map((index) => sendAndWaitForResult(api, buildSmsRequest(index))));
    await api.requestOrThrow('POST', `/notifications/${await api.sendNotification(buildScheduledSms())}/cancel`);
    await api.sendNotification({ ...buildScheduledSms(), priority: 'bulk' });
    await server.installation.sql(
      "UPDATE notifications SET created_at = now() - interval '5 hours', ended_at = now() - interval '299 minutes' WHERE id = ANY($1)",
      sent.slice(0, 3).map(({ notificationId }) => notificationId),
    );
    const sumBuckets = ({ buckets }: Json, status: string) => buckets.reduce((sum, bucket) => sum + bucket[status], 0);

    const dailyOverview = await waitUntil('the cancellation', async () => {
      const overview = await api.requestOrThrow('GET', '/overview');
      return sumBuckets(overview, 'failed') > 0 && overview;
    });
    expect(['sent', 'failed', 'queued'].map((status) => sumBuckets(dailyOverview, status))).toEqual([5, 1, 1]);
    expect(dailyOverview.buckets).toHaveLength(24);
    expect(dailyOverview.buckets.find(({ sent }) => sent)).toMatchObject({
      sent: 3,
      latencyP50Ms: 60_000,
      capped: false,
    });
    expect(dailyOverview.failures).toEqual([{ failCode: 'CANCELLED', count: 1 }]);
    expect(dailyOverview.backlog.at(-1)).toMatchObject({
      priority: 'bulk',
      scheduled: 1,
      waiting: 0,
      oldestWaitMs: null,
    });
    expect(sumBuckets(await api.requestOrThrow('GET', '/overview?window=1h'), 'sent')).toBe(2);

    const store = openKeylessStore(server.installation.databaseUrl);
    const { buckets } = await readOverview(store as never, api.slug, '24h', { countInFull: 6, count: 1 }).finally(
      store.close,
    );
    expect(buckets.filter(({ capped }) => capped)).toMatchObject([{ sent: 2 }]);
  });

  test("search paginates a batch's rows in reverse order", async ({ api }) => {
    await saveLogProvider(api);
    const { batchId } = await postBatch(api, 3, `&sendAt=${getIsoTimeFromNow(HOUR_MS)}`);
    const searchPage = (cursor?: string) =>
      api.requestOrThrow('POST', '/notifications/search', { batchId, limit: 2, cursor });
    const firstPage = await waitUntil('the batch rows', async () => {
      const page = await searchPage();
      return page.nextCursor && page;
    });
    const items = [...firstPage.items, ...(await searchPage(firstPage.nextCursor)).items];
    expect(items.map(({ partyId }) => partyId)).toEqual(['p-2', 'p-1', 'p-0']);
  });
});

describeUnless(!chromiumPath && 'chromium is not on PATH.', 'the console in Chromium', () => {
  let browser: Browser;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());

  const test = createTenantTest(server).extend<{ page: Page }>({
    async page({ task: _task }, use) {
      const page = await browser.newPage({ locale: 'en' });
      page.setDefaultTimeout(DEFAULT_TIMEOUT_MS);
      const pageErrors: string[] = [];
      page.on('pageerror', (error) => pageErrors.push(error.message));
      await use(page);
      await page.close();
      expect(pageErrors).toEqual([]);
    },
  }).concurrent;

  /** Submits `text` using only the keyboard; `field` must already have focus. */
  async function submitField(page: Page, field: string, text: string) {
    await page.locator(`[name=${field}]:focus`).waitFor();
    await page.keyboard.press('Control+A');
    await page.keyboard.insertText(text);
    await page.keyboard.press('Enter');
  }

  async function signIn(page: Page, { apiKey }: ApiClient, hashPath = '') {
    await page.goto(`${server.url}/console#/${hashPath}`);
    await submitField(page, 'key', apiKey);
    await page.getByRole('navigation').waitFor();
  }

  const navigateTo = (page: Page, hashPath: string) => page.goto(`${server.url}/console/#/${hashPath}`);
  const getButton = (scope: Page | Locator, name: string) => scope.getByRole('button', { name, exact: true });
  const waitForText = (scope: Pick<Page, 'getByText'>, text: string | RegExp) =>
    scope.getByText(text).first().waitFor();

  async function confirmDialog(page: Page, action: string, fields: Record<string, string> = {}) {
    await getButton(page, action).click();
    const dialog = page.getByRole('dialog');
    for (const [label, value] of Object.entries(fields)) await dialog.getByLabel(label).fill(value);
    await getButton(dialog, 'Confirm').click();
    await dialog.waitFor({ state: 'detached' });
  }

  async function downloadFile(page: Page, action: string) {
    const [download] = await Promise.all([page.waitForEvent('download'), getButton(page, action).click()]);
    return readFile(await download.path(), 'utf8');
  }

  test('an agent searches by phone number using only the keyboard, and the number appears in no URL or log', async ({
    page,
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider();
    const notification = await sendAndWaitForResult(api, {
      ...SMS_REQUEST,
      partyId: 'p-1',
      to: { phone: '+886987654321' },
    });
    await sendAndWaitForResult(api, SMS_REQUEST);
    const urls: string[] = [];
    page.on('request', (request) => urls.push(request.url()));
    page.on('framenavigated', (frame) => urls.push(frame.url()));

    await signIn(page, api);
    await submitField(page, 'term', ' 0987-654-321 ');
    await waitForText(page, 'Matched by: Address');
    await waitForText(page, 'SMS · Delivered');
    expect(await page.getByRole('link', { name: /^NOTIF/ }).allTextContents()).toEqual([notification.notificationNo]);
    for (const key of ['Tab', 'Tab', 'Tab', 'Enter']) await page.keyboard.press(key);
    await waitForText(page, 'Delivered by SMS');
    await waitForText(page, 'SMS: receipt');
    expect(await page.getByRole('link', { name: 'Open workflow' }).getAttribute('href')).toBe(
      `${TEMPORAL_UI_URL}/namespaces/default/workflows/${api.slug}%3A${notification.notificationId}`,
    );
    expect(await page.content()).not.toContain('987654321');
    expect(await downloadFile(page, 'Export evidence')).toContain('+886987654321');

    await page.goBack();
    for (const [term, expectedText] of [
      [notification.notificationNo.toLowerCase(), 'Matched by: Number'],
      ['p-1', 'Matched by: Party'],
      ['０９８７６５４３２１', 'Matched by: Address'],
      ['nobody', 'No results'],
      [notification.notificationId, notification.notificationNo],
    ]) {
      await submitField(page, 'term', term);
      await waitForText(page, expectedText);
    }
    expect(urls.join() + server.output()).not.toMatch(/987-?654-?321/);
  });

  test('an agent cancels a notification, resends it to another number, and sees a bounce that arrives after completion', async ({
    page,
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider();
    await signIn(page, api, `notifications/${await api.sendNotification(buildScheduledSms())}`);
    await waitForText(page, 'Scheduled for');
    await confirmDialog(page, 'Cancel notification');
    await waitForText(page, 'Not delivered: Cancelled');
    await confirmDialog(page, 'Resend', { 'Phone number': '0912000111' });
    await waitForText(page, 'Resend of');
    await waitForText(page, 'Delivered by SMS');
    expect(gateway.messages.map(({ address }) => address)).toEqual(['+886912000111']);

    await page.getByText('Completed').waitFor();
    await gateway.postReceipt(gateway.messages[0].messageId, 'permanent-bounce');
    await page.reload();
    await waitForText(page, 'Not delivered: Bounced');
  });

  test('escapes markup in values, and blocks scripts, resource loads and navigation in an email preview', async ({
    page,
    api,
    onTestFinished,
  }) => {
    let connectionCount = 0;
    const externalServer = createServer((socket) => {
      connectionCount += 1;
      socket.destroy();
    });
    await once(externalServer.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void externalServer.close());
    const url = `http://127.0.0.1:${(externalServer.address() as AddressInfo).port}/`;
    const value = '<b id="injected">bold</b>';
    const email = `<p id="text" style="color:rgb(1,2,3)">{{ name }}</p><a href="${url}" target="_self">Follow</a>
      <script>document.getElementById('text').remove()</script><img src="${url}" onerror="document.body.remove()">
      <link rel="stylesheet" href="${url}"><link rel="preconnect" href="${url}"><iframe src="${url}"></iframe>
      <meta http-equiv="refresh" content="0;url=${url}"><form action="${url}"><button>Submit</button></form>`;
    await saveLogProvider(api);
    await saveTemplateContent(api, 'MARKUP', ['SMS'], '<i id="injected">{{ name }}</i>');
    await saveTemplateContent(api, 'MARKUP', ['EMAIL'], email, '{{ name }}');
    const notification = await sendAndWaitForResult(api, {
      templateCode: 'MARKUP',
      variables: { name: value },
      partyId: value,
    });

    await signIn(page, api, `notifications/${notification.notificationId}`);
    await waitForText(page, 'Only logged');
    await getButton(page, 'Show messages').click();
    await waitForText(page, `<i id="injected">${value}</i>`);
    await page.locator('iframe').scrollIntoViewIfNeeded();
    const emailFrame = page.frameLocator('iframe').frameLocator('iframe');
    await emailFrame.getByText('Submit').click();
    const text = emailFrame.locator('#text');
    expect(await text.evaluate((node) => [node.textContent, getComputedStyle(node).color, origin])).toEqual([
      value,
      'rgb(1, 2, 3)',
      'null',
    ]);
    expect(await page.locator('#injected').count()).toBe(0);
    await emailFrame.getByText('Follow').click();

    await navigateTo(page, 'templates/MARKUP');
    await page.getByLabel('Sample variables').fill(JSON.stringify({ name: value }));
    await waitForText(page, `<i id="injected">${value}</i>`);
    await waitForText(emailFrame, value);
    expect(await page.locator('#injected').count()).toBe(0);
    expect(page.context().pages()).toHaveLength(1);
    expect(connectionCount).toBe(0);
  });

  test('a batch shows its estimated finish, and the rows that will expire', async ({
    page,
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider({ ratePerSecond: 0.01 });
    await postBatch(api, 12, '&preferredChannels=SMS&sendAt=2060-01-01T00:00:00Z&expiresAt=2060-01-01T00:16:40Z');
    await signIn(page, api, 'batches');
    await page.locator('time[datetime="2060-01-01T00:16:40.000Z"]').waitFor();
    await page.getByRole('link', { name: 'PAYMENT_RECEIVED' }).click();
    await waitForText(page.locator('dl'), /About 3 rows will expire .* rate limit of main/);
  });

  test('an editor previews a draft, keeps it across pages, saves, rolls back and sets the policy', async ({
    page,
    api,
  }) => {
    await signIn(page, api, 'templates');
    await confirmDialog(page, 'New template', { Code: 'WELCOME' });
    const [body, preview] = [page.getByLabel('Body'), page.getByRole('region', { name: 'Preview' })];
    const rollbackButtons = getButton(page, 'Roll back');
    await body.fill('{{ amount | nonsense }}');
    await waitForText(preview, /nonsense/);
    await body.fill('Paid {{ amount | money: currency }}');
    await waitForText(preview, 'Paid NT$1,280');
    await page.getByRole('link', { name: 'Batches' }).click();
    await waitForText(page, 'No items');
    await page.goBack();
    await waitForText(page.locator('output'), 'Not saved');
    await getButton(page, 'Save').click();
    await rollbackButtons.first().waitFor();
    await body.fill('Second');
    await getButton(page, 'Save').click();
    await rollbackButtons.nth(1).waitFor();
    await rollbackButtons.last().click();
    await getButton(page, 'Confirm').click();
    await rollbackButtons.nth(2).waitFor();
    expect(await body.inputValue()).toBe('Paid {{ amount | money: currency }}');

    await confirmDialog(page, 'Edit policy', { Category: 'news', 'Throttle: limit': '3', 'Throttle: period': '1h' });
    await confirmDialog(page, 'Edit policy', { 'Expires after': '2h' });
    const { ownPolicy } = await api.requestOrThrow('GET', '/templates/WELCOME');
    expect(ownPolicy).toEqual({ category: 'news', expiresAfter: '2h', throttle: { limit: 3, per: '1h' } });
  });

  test('a dialog stays open until the saved data is reloaded, so that the next edit cannot overwrite it', async ({
    page,
    api,
  }) => {
    await saveTemplateContent(api, 'WELCOME', ['SMS'], 'Hello');
    await signIn(page, api, 'templates/WELCOME');
    await getButton(page, 'Edit policy').click();
    const [reloadStarted, responseReleased] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
    await page.route('**/api/v1/templates/WELCOME', async (route) => {
      if (route.request().method() === 'GET') {
        reloadStarted.resolve();
        await responseReleased.promise;
      }
      await route.continue();
    });
    await page.getByLabel('Category').fill('news');
    await getButton(page, 'Confirm').click();
    await reloadStarted.promise;
    expect(await page.getByRole('dialog').count()).toBe(1);
    responseReleased.resolve();
    await page.getByRole('dialog').waitFor({ state: 'detached' });
    await getButton(page, 'Edit policy').click();
    expect(await page.getByLabel('Category').inputValue()).toBe('news');
  });

  test("does not overwrite another editor's variant, policy or provider unseen", async ({ page, api }) => {
    const provider = { type: 'log', channels: ['SMS'], config: {} };
    await api.requestOrThrow('PUT', '/providers/main', provider);
    await saveTemplateContent(api, 'WELCOME', ['SMS'], 'Original');
    async function expectDialogConflict(action: string, path: string, concurrentEdit: object) {
      await getButton(page, action).click();
      await api.requestOrThrow('PUT', path, concurrentEdit);
      await getButton(page, 'Confirm').click();
      await waitForText(page.getByRole('dialog').getByRole('alert'), 'someone else changed this');
      expect(await api.requestOrThrow('GET', path)).toMatchObject(concurrentEdit);
      await getButton(page, 'Close').click();
    }

    await signIn(page, api, 'templates/WELCOME');
    await page.getByLabel('Body').fill('My edit');
    await saveTemplateContent(api, 'WELCOME', ['SMS'], 'Concurrent edit');
    await getButton(page, 'Save').click();
    await waitForText(page.getByRole('alert'), 'someone else changed this');
    await waitForText(page.locator('form pre'), 'Concurrent edit');
    expect(await api.listItems('/templates/WELCOME/SMS/*/revisions')).toHaveLength(2);
    await getButton(page, 'Overwrite with my version').click();
    await getButton(page, 'Roll back').nth(2).waitFor();
    expect(await api.requestOrThrow('GET', '/templates/WELCOME/SMS/*')).toMatchObject({ body: 'My edit' });

    await expectDialogConflict('Edit policy', '/templates/WELCOME', { mandatory: true });
    await navigateTo(page, 'providers');
    await expectDialogConflict('Edit', '/providers/main', { ...provider, order: 7 });
  });

  test('saving a variant keeps the fields that the editor does not show', async ({ page, api }) => {
    const fields = { url: '/bills', data: { screen: 'bills' }, actions: [{ label: 'Pay', url: '/pay' }] };
    await api.requestOrThrow('PUT', '/templates/WELCOME/PUSH/*', { body: 'Original', ...fields });
    await signIn(page, api, 'templates/WELCOME');
    await page.getByLabel('Body').fill('My edit');
    await getButton(page, 'Save').click();
    await expect
      .poll(() => api.requestOrThrow('GET', '/templates/WELCOME/PUSH/*'), { timeout: 15_000 })
      .toMatchObject({ body: 'My edit', ...fields });
  });

  test('shows a failed request at once, without retrying', async ({ page, api }) => {
    await signIn(page, api, 'providers');
    const failedPaths: string[] = [];
    await page.route('**/api/v1/{templates,batches}*', (route) => {
      const { pathname } = new URL(route.request().url());
      failedPaths.push(pathname);
      return pathname.endsWith('/templates') ? route.abort() : route.fulfill({ status: 502 });
    });

    await navigateTo(page, 'templates');
    await waitForText(page.getByRole('alert'), 'Tidings cannot be reached.');
    await navigateTo(page, 'batches');
    await waitForText(page.getByRole('alert'), 'HTTP 502');
    expect(failedPaths).toEqual(['/api/v1/templates', '/api/v1/batches']);
  });

  test('an operator manages providers, suppressions, batches and dead letters, and reads the audit log', async ({
    page,
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider();
    await signIn(page, api, 'providers');
    await confirmDialog(page, 'Edit');
    await getButton(page, 'Test').click();
    await page.getByRole('textbox', { name: 'Address' }).fill(EMAIL_ADDRESS);
    await page.keyboard.press('Enter');
    await waitForText(page.locator('dialog output'), 'Accepted');
    expect(gateway.messages).toMatchObject([{ address: EMAIL_ADDRESS }]);
    await page.keyboard.press('Escape');

    await navigateTo(page, 'suppressions');
    await confirmDialog(page, 'Suppress an address', {
      Address: buildSmsRequest(1).to.phone,
      Reason: 'Asked by phone',
    });
    await postBatch(api, 2);
    await navigateTo(page, 'batches');
    await waitForText(page, '1 sent and 1 failed, of 2');
    expect(await downloadFile(page, 'Download results')).toContain('SUPPRESSED');
    await navigateTo(page, 'suppressions');
    await confirmDialog(page, 'Lift', { Reason: 'A mistake' });
    await waitForText(page, 'No items');
    await navigateTo(page, 'batches');
    await confirmDialog(page, 'Retry failed rows');
    await waitForText(page, '1 sent and 0 failed, of 1');
    await waitForText(page, 'p-1');

    await server.installation.sql(
      `INSERT INTO dead_letters (tenant_id, id, topic, partition, "offset", reason, detail)
       VALUES ($1, gen_random_uuid(), 'payments', 0, 7, 'MALFORMED', 'Invalid JSON')`,
      api.slug,
    );
    await navigateTo(page, 'dead-letters');
    await confirmDialog(page, 'Discard');
    await waitForText(page, 'No items');
    await page.getByLabel('Status').selectOption('DISCARDED');
    await waitForText(page, 'Invalid JSON');

    await navigateTo(page, 'audit');
    await waitForText(page, 'DELETE /dead-letters/{deadLetterId}');
  });

  test('a read-only key renders every permitted page in zh-TW at 360 px, with no unauthorized actions', async ({
    page,
    api,
    createScopedClient,
  }) => {
    await saveLogProvider(api);
    const id = await api.sendNotification(buildScheduledSms());
    const { batchId } = await postBatch(api, 1, `&sendAt=${getIsoTimeFromNow(HOUR_MS)}`);
    await api.requestOrThrow('POST', '/suppressions', { address: PHONE, reason: 'Asked' });
    const errors: string[] = [];
    page.on('response', (response) => response.status() >= 400 && errors.push(response.url()));
    page.on('console', (message) => message.type() === 'error' && errors.push(message.text()));
    await page.setViewportSize({ width: 360, height: 700 });
    await signIn(page, await createScopedClient('read'));
    await getButton(page, '繁體中文').click();
    await page.reload();
    await waitForText(page, '總覽');
    expect(await page.locator('html').getAttribute('lang')).toBe('zh-TW');
    expect(await page.locator('nav a').allTextContents()).toEqual([
      '總覽',
      '通知',
      '範本',
      '批次',
      '停止發送名單',
      '無法處理的事件',
    ]);

    for (const [hashPath, text, buttons] of [
      ['overview', '目前待送量', ['搜尋']],
      ['notifications', 'PAYMENT_RECEIVED', ['搜尋']],
      [`notifications/${id}`, '尚未送出', []],
      ['templates', 'AUTH_APPROVED', []],
      ['templates/PAYMENT_RECEIVED', 'NT$1,280', ['en', 'zh-TW']],
      ['templates/AUTH_APPROVED', '末四碼4242', ['en', 'zh-TW']],
      ['templates/STATEMENT_ISSUED', /^【Test Bank】.*帳單/, ['en', 'zh-TW']],
      ['batches', '進行中', ['下載結果']],
      [`batches/${batchId}`, 'p-0', ['下載結果']],
      ['suppressions', 'Asked', ['搜尋']],
      ['dead-letters', '目前沒有資料', []],
    ] as const) {
      await navigateTo(page, hashPath);
      await waitForText(page, text);
      expect(await page.locator('main button').allTextContents(), hashPath).toEqual(buttons);
      expect(await page.evaluate(() => document.documentElement.scrollWidth), hashPath).toBe(360);
      expect(await page.content()).not.toContain(PHONE);
    }
    expect(errors).toEqual([]);
  });

  test('an invalid key, a key without the read scope and a revoked key each show the sign-in page with the cause', async ({
    page,
    api,
    createScopedClient,
  }) => {
    await navigateTo(page, '');
    await submitField(page, 'key', 'wrong');
    await waitForText(page, 'unknown or revoked');
    await submitField(page, 'key', (await createScopedClient('send')).apiKey);
    await waitForText(page, 'This needs the scope "read"');
    const { id, apiKey } = await api.requestOrThrow('POST', '/api-keys', { name: 'agent', scopes: ['read'] });
    await submitField(page, 'key', apiKey);
    await waitForText(page, 'Current backlog');
    // Leave the overview: its automatic refresh could get the 401 before the click does.
    await navigateTo(page, 'templates');
    await waitForText(page, 'AUTH_APPROVED');
    await api.requestOrThrow('DELETE', `/api-keys/${id}`);
    await page.getByRole('link', { name: 'Batches' }).click();
    await page.getByLabel('API key').waitFor();
    await waitForText(page, 'unknown or revoked');
    expect(await page.evaluate(() => JSON.stringify([sessionStorage, localStorage]))).not.toContain(apiKey);
  });

  test('single sign-on returns to the requested page with the granted scopes, refreshes its token, and shows a denial', async ({
    page,
    api,
  }) => {
    await saveLogProvider(api);
    const { notificationId } = await sendAndWaitForResult(api, SMS_REQUEST);
    async function signInWithSso(tenant: string) {
      await getButton(page, 'Use single sign-on').click();
      await page.locator('[name=tenant]').fill(tenant);
      await page.locator('[name=granted]').fill('tidings:read tidings:reveal tidings:manage');
      await getButton(page, 'Go').click();
    }
    await navigateTo(page, `notifications/${notificationId}`);
    await signInWithSso('');
    await waitForText(page, 'Not one of our agents');
    await signInWithSso(api.slug);
    await waitForText(page, 'Only logged');
    expect(page.url()).toBe(`${server.url}/console/#/notifications/${notificationId}`);
    // The API rejects an invalid token the same way as an expired one. The overview makes two concurrent requests with it.
    for (const hashPath of ['overview', `notifications/${notificationId}`]) {
      await page.evaluate(() => sessionStorage.setItem('tidings.credential', 'invalid-token'));
      await navigateTo(page, hashPath);
      await waitForText(page, hashPath === 'overview' ? 'Current backlog' : 'Only logged');
    }
    await getButton(page, 'Show messages').click();
    await waitForText(page, PHONE);
    expect(await page.locator('.caller').getAttribute('title')).toMatch(/agent-7 · read, manage, reveal$/);
    expect(await api.listItems('/audit?kind=reveal')).toMatchObject([{ actor: 'oidc:agent-7', notificationId }]);
    await getButton(page, 'Sign out').click();
    await page.getByLabel('API key').waitFor();
  });
});
