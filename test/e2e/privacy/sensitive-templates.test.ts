import { describe, expect } from 'vitest';
import type { ApiClient } from '../../harness/api-client.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import {
  createTenantTest,
  expectProblem,
  getTimeline,
  listEvents,
  PHONE,
  saveTemplateContent,
  sendAndWaitForResult,
  waitForGatewayCall,
} from '../../support/tenant-test.ts';

const server = setUpSharedServer();
const test = createTenantTest(server);

describe.concurrent('sensitive template', () => {
  const LOGIN_CODE_REQUEST = { templateCode: 'LOGIN_CODE', variables: { code: 'QX7-ZK9' }, to: { phone: PHONE } };
  async function saveSensitiveTemplate(api: ApiClient) {
    await saveTemplateContent(api, 'LOGIN_CODE', ['SMS'], 'Your code is {{ code }}');
    await api.requestOrThrow('PUT', '/templates/LOGIN_CODE', { sensitive: true });
  }

  test('is critical, expires after 10 minutes, hides its content, and deletes the stored request on completion', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider();
    gateway.setBehavior(() => ({ receipts: [] }));
    await saveSensitiveTemplate(api);
    const {
      notificationId: id,
      priority,
      createdAt,
      expiresAt,
    } = (await api.postNotification(LOGIN_CODE_REQUEST)).body;
    const readStoredRequest = () => server.installation.sql('SELECT request FROM notifications WHERE id = $1', id);

    expect(priority).toBe('critical');
    expect((Date.parse(expiresAt) - Date.parse(createdAt)) / 1000).toBeCloseTo(600, 1);
    const { content, messageId } = await waitForGatewayCall(gateway);
    expect(content).toBe('Your code is QX7-ZK9');
    expect(await api.listItems(`/notifications/${id}/messages`)).toMatchObject([{ channel: 'SMS', body: null }]);
    expect(await readStoredRequest()).toEqual([{ request: expect.any(Buffer) }]);

    await gateway.postReceipt(messageId, 'delivery');
    await api.waitForFinalStatus(id);
    expect(await readStoredRequest()).toEqual([{ request: null }]);
  });

  test('cannot be resent', async ({ api, addSureNotifyProvider }) => {
    (await addSureNotifyProvider()).setBehavior(() => ({ rejectAs: 'permanent' }));
    await saveSensitiveTemplate(api);
    const { notificationId } = await sendAndWaitForResult(api, LOGIN_CODE_REQUEST);
    expectProblem(await api.request('POST', `/notifications/${notificationId}/resend`), 409, 'CC-NOT-3002', 'wiped');
  });

  test('is not exposed by a gateway error that quotes its content', async ({ api, addSureNotifyProvider }) => {
    (await addSureNotifyProvider()).setBehavior(({ content }) => ({
      failure: { reason: `Blocked content: ${content}` },
    }));
    await saveSensitiveTemplate(api);
    const notification = await sendAndWaitForResult(api, LOGIN_CODE_REQUEST);

    expect(notification.failCode).toBe('REJECTED');
    const responses = [
      notification,
      await getTimeline(api, notification.notificationId),
      await listEvents(api, notification.notificationId),
    ];
    expect(JSON.stringify(responses)).not.toContain('QX7-ZK9');
  });
});
