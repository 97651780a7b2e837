import { expect } from 'vitest';
import { ROUTES } from '../../../api/routes.ts';
import { DEFAULT_TIMEOUT_MS, waitUntil } from '../../harness/wait-until.ts';
import { chromiumPath, launchChromium } from '../../support/chromium.ts';
import { describeUnless } from '../../support/describe-unless.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import { createTenantTest } from '../../support/tenant-test.ts';

const server = setUpSharedServer();
const test = createTenantTest(server);

describeUnless(!chromiumPath && 'There is no chromium on PATH.', 'the reference page in Chromium', () => {
  test('lists every operation and saves a Twilio provider, with no request to another host', async ({
    api,
    onTestFinished,
  }) => {
    const browser = await launchChromium();
    onTestFinished(() => browser.close());
    const page = await browser.newPage({ viewport: { width: 1280, height: 1400 } });
    page.setDefaultTimeout(DEFAULT_TIMEOUT_MS);
    const origins = new Set<string>();
    const errors: string[] = [];
    page.on('request', (request) => origins.add(new URL(request.url()).origin));
    page.on('console', (message) => message.type() === 'error' && errors.push(message.text()));
    page.on('pageerror', (error) => errors.push(error.message));

    await page.goto(`${server.url}/docs`);
    // Scoped, because a query by role computes the accessible name of every button on this large page.
    await page.locator('.scheme-container').getByRole('button', { name: 'Authorize', exact: true }).click();
    await page.locator('.auth-container input').first().fill(api.apiKey);
    await page.locator('.auth-container button.authorize').first().click();
    await page.locator('.close-modal').click();
    const unseenIds = new Set(ROUTES.map(({ name }) => name));
    await waitUntil('every operation to scroll into view', async () => {
      for (const id of await page.locator('.opblock-summary-operation-id').allTextContents()) unseenIds.delete(id);
      const isAtEnd = await page.evaluate('scrollY + innerHeight >= document.body.scrollHeight - 1');
      await page.evaluate(isAtEnd ? 'scrollTo(0, 0)' : 'scrollBy(0, 1000)');
      return unseenIds.size === 0;
    });
    await page.getByPlaceholder('Filter by tag').fill('Providers');
    const operation = page.locator('#operations-Providers-saveProvider');
    await operation.locator('.opblock-summary-control').click();
    await operation.locator('.opblock-section-request-body .examples-select select').selectOption('twilio');
    await operation.getByRole('button', { name: 'Try it out' }).click();
    await operation.getByPlaceholder('name').fill('sms');
    await operation.getByRole('button', { name: 'Execute' }).click();
    await operation.locator('.live-responses-table').waitFor();

    expect(await api.requestOrThrow('GET', '/providers/sms')).toMatchObject({ type: 'twilio', channels: ['SMS'] });
    expect([...origins]).toEqual([new URL(server.url).origin]);
    expect(errors).toEqual([]);
  });
});
