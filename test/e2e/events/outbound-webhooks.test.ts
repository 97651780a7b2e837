import type { Client } from '@temporalio/client';
import { Webhook } from 'standardwebhooks';
import { describe, expect, inject } from 'vitest';
import type { ApiClient, Json } from '../../harness/api-client.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { startReceiver } from '../../support/http-receiver.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import { connectTemporal } from '../../support/temporal-client.ts';
import {
  createTenantTest,
  EMAIL_ADDRESS,
  EMAIL_REQUEST,
  expectProblem,
  listEvents,
  SMS_REQUEST,
  sendAndWaitForResult,
} from '../../support/tenant-test.ts';

const server = setUpSharedServer();
const test = createTenantTest(server);
const [ENDPOINT_PATH, DELIVERIES_PATH] = ['/webhook-endpoints/main', '/webhook-endpoints/main/deliveries'];
const events = ['notification.sent'];

const waitForWebhookDeliveries = (api: ApiClient, status: string, count = 1): Promise<Json[]> =>
  waitUntil(`${count} ${status} webhook deliveries`, async () => {
    const items = await api.listItems(`${DELIVERIES_PATH}?status=${status}`);
    return items.length === count && items;
  });

const waitForEndpointWorkflows = (client: Client, api: { slug: string }) =>
  waitUntil('a webhook workflow', async () => {
    const query = `WorkflowId STARTS_WITH '${api.slug}:webhook'`;
    const workflows = await Array.fromAsync(client.workflow.list({ query }));
    return workflows.length > 0 && workflows;
  });

describe.concurrent('a webhook endpoint', () => {
  test('receives attempt and final events that the Standard Webhooks library verifies', async ({
    api,
    addSureNotifyProvider,
    onTestFinished,
  }) => {
    (await addSureNotifyProvider()).setBehavior(({ channel, attempt }) => {
      if (channel === 'EMAIL') return { receipts: ['permanent-bounce'] };
      return attempt === 1 ? { rejectAs: 'retryable' } : {};
    });
    const { url, requests } = await startReceiver(onTestFinished);
    const { secret } = await api.requestOrThrow('PUT', ENDPOINT_PATH, { url });
    const [sent, bounced] = await Promise.all([
      sendAndWaitForResult(api, SMS_REQUEST),
      sendAndWaitForResult(api, EMAIL_REQUEST),
    ]);
    await waitForWebhookDeliveries(api, 'DELIVERED', 6);

    const verifiedEvents: Json[] = requests.map(({ body, headers }) => new Webhook(secret).verify(body, headers));
    const getEventTypes = ({ notificationId }: Json) =>
      verifiedEvents
        .filter(({ aggregateId }) => aggregateId === notificationId)
        .map(({ eventType }) => eventType.split('.')[1])
        .sort();
    expect([sent, bounced].map(getEventTypes)).toEqual([
      ['attempted', 'attempted', 'sent'],
      ['attempted', 'bounced', 'failed'],
    ]);
    expect(verifiedEvents).toEqual(expect.arrayContaining(await listEvents(api, sent.notificationId)));
    expect(requests.map(({ headers }) => headers['webhook-id'])).toEqual(verifiedEvents.map(({ eventId }) => eventId));
    expect(() => new Webhook(secret).verify(`${requests[0].body} `, requests[0].headers)).toThrow('signature');
    for (const sensitiveValue of [EMAIL_ADDRESS, api.apiKey])
      expect(JSON.stringify(requests)).not.toContain(sensitiveValue);
    expect(
      JSON.stringify([
        await api.requestOrThrow('PUT', ENDPOINT_PATH, { url }),
        await api.listItems('/webhook-endpoints'),
      ]),
    ).not.toContain(secret);
  });

  test('that fails is retried, and a replay posts the same event', async ({
    api,
    addSureNotifyProvider,
    onTestFinished,
  }) => {
    await addSureNotifyProvider();
    const { url, requests } = await startReceiver(onTestFinished, (): number => (requests.length === 1 ? 500 : 200));
    const secret = `whsec_${Buffer.alloc(32, 7).toString('base64')}`;
    await api.requestOrThrow('PUT', ENDPOINT_PATH, { url, events, secret });
    await api.requestOrThrow('PUT', ENDPOINT_PATH, { url, events });
    await sendAndWaitForResult(api, SMS_REQUEST);
    const [{ id, attempts }] = await waitForWebhookDeliveries(api, 'DELIVERED');
    expect(attempts).toMatchObject([{ status: 500 }, { status: 200 }]);

    await api.requestOrThrow('POST', `${DELIVERIES_PATH}/${id}/replay`);
    await waitForWebhookDeliveries(api, 'DELIVERED', 2);
    const [firstRequest, ...laterRequests] = requests.map(({ body, headers }) => [
      headers['webhook-id'],
      new Webhook(secret).verify(body, headers),
    ]);
    expect(laterRequests).toEqual([firstRequest, firstRequest]);

    // The first attempt, the retry and the replay share one workflow and one activity.
    const { client, close } = await connectTemporal(inject('servers').temporalAddress);
    onTestFinished(close);
    const workflows = await waitForEndpointWorkflows(client, api);
    expect(workflows).toHaveLength(1);
    const history = await client.workflow.getHandle(workflows[0]?.workflowId ?? '').fetchHistory();
    expect(history.events?.filter((event) => event.activityTaskScheduledEventAttributes)).toHaveLength(1);
  });

  test('that hangs with a backlog has 50 posts in flight, and does not delay another endpoint', async ({
    api,
    addSureNotifyProvider,
    onTestFinished,
  }) => {
    await addSureNotifyProvider();
    const recovery = Promise.withResolvers<number>();
    const { url, requests } = await startReceiver(onTestFinished, ({ path }) =>
      path === '/hanging' ? recovery.promise : 204,
    );
    const listHangingRequests = () => requests.filter(({ path }) => path === '/hanging');
    await api.requestOrThrow('PUT', ENDPOINT_PATH, { url, events });
    await api.requestOrThrow('PUT', '/webhook-endpoints/hanging', { url: `${url}/hanging`, events });
    await sendAndWaitForResult(api, SMS_REQUEST);
    await server.installation.sql(
      `INSERT INTO webhook_deliveries (tenant_id, id, endpoint, notification_id, event, due_at)
       SELECT tenant_id, gen_random_uuid(), endpoint, notification_id, event, now()
       FROM webhook_deliveries, generate_series(1, 299) WHERE tenant_id = $1 AND endpoint = 'hanging'`,
      api.slug,
    );
    await waitUntil('50 posts in flight', () => listHangingRequests().length >= 50);
    await sendAndWaitForResult(api, SMS_REQUEST);
    await waitForWebhookDeliveries(api, 'DELIVERED', 2);
    expect(listHangingRequests()).toHaveLength(50);

    recovery.resolve(204);
    await waitUntil(
      'the backlog',
      async () => (await api.listItems('/webhook-endpoints/hanging/deliveries?status=PENDING&limit=1')).length === 0,
    );
    expect(listHangingRequests()).toHaveLength(301);
  });

  test('that returns 410 is disabled, and accepts a replay only after it is re-enabled', async ({
    api,
    addSureNotifyProvider,
    onTestFinished,
  }) => {
    await addSureNotifyProvider();
    const { url } = await startReceiver(onTestFinished, ({ path }) => (path === '/old' ? 410 : 204));
    await api.requestOrThrow('PUT', ENDPOINT_PATH, { url: `${url}/old`, events });
    await sendAndWaitForResult(api, SMS_REQUEST);
    const [{ id }] = await waitForWebhookDeliveries(api, 'FAILED');
    expect(await api.listItems('/webhook-endpoints')).toMatchObject([{ enabled: false }]);
    expect(await api.listItems('/audit?actor=tidings')).toMatchObject([{ target: { name: 'main' } }]);
    expectProblem(await api.request('POST', `${DELIVERIES_PATH}/${id}/replay`), 409, 'CC-PLT-4090', 'disabled');

    await api.requestOrThrow('PUT', ENDPOINT_PATH, { url, events });
    await api.requestOrThrow('POST', `${DELIVERIES_PATH}/${id}/replay`);
    await waitForWebhookDeliveries(api, 'DELIVERED');
  });

  test('delivery fails when its retry schedule is exhausted, without affecting the notification', async ({
    api,
    addSureNotifyProvider,
    onTestFinished,
  }) => {
    await addSureNotifyProvider();
    await api.requestOrThrow('PUT', ENDPOINT_PATH, {
      url: (await startReceiver(onTestFinished, () => 503)).url,
      events,
    });
    const { notificationId, status } = await sendAndWaitForResult(api, SMS_REQUEST);
    await server.installation.sql(
      'UPDATE webhook_deliveries SET failures = 11 WHERE notification_id = $1',
      notificationId,
    );
    const [{ attempts }] = await waitForWebhookDeliveries(api, 'FAILED');
    expect([status, attempts.at(-1).status]).toEqual(['SENT', 503]);
  });
});
