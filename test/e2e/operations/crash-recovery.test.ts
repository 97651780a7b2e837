import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import pg from 'pg';
import { expect, inject, type TestContext, test } from 'vitest';
import { startPostgres } from '../../../cli/dev/embedded/postgres.ts';
import { startTemporal } from '../../../cli/dev/embedded/temporal.ts';
import { buildWorkflowId } from '../../../domain/notification/ids.ts';
import { LEASE_MS } from '../../../domain/notification/lifecycle/before-attempt.ts';
import { type ApiClient, createApiClient, type Json, PAYMENT_REQUEST } from '../../harness/api-client.ts';
import { connectSureNotify } from '../../harness/gateway.ts';
import { createInstallation, type Installation } from '../../harness/installation.ts';
import { pickNonEphemeralPort } from '../../harness/ports.ts';
import type { ServerAddresses } from '../../harness/servers.ts';
import { createTempDirectory } from '../../harness/temp-directory.ts';
import { DEFAULT_TIMEOUT_MS, waitUntil } from '../../harness/wait-until.ts';
import { startSmtpSimulator } from '../../simulators/smtp.ts';
import { connectTemporal } from '../../support/temporal-client.ts';

const SMS = { ...PAYMENT_REQUEST, preferredChannels: ['SMS'], to: { phone: '0912345678' } };

async function setUpInstallation(
  { onTestFinished }: TestContext,
  overrides: Partial<ServerAddresses> = {},
): Promise<Installation> {
  const installation = await createInstallation({ ...inject('servers'), ...overrides });
  onTestFinished(installation.close);
  return installation;
}

/** Creates a tenant with a dedicated gateway that posts receipts only on request. */
async function createTenantFixture({ onTestFinished }: TestContext, admin: ApiClient) {
  const api = await admin.createTenant();
  const gateway = await connectSureNotify(api);
  onTestFinished(gateway.close);
  gateway.setBehavior(() => ({ receipts: [] }));
  return {
    api,
    gateway,
    /** Stalls the response to the first gateway call until the returned function is called. */
    stallFirstResponse(): () => void {
      const { promise: stall, resolve: release } = Promise.withResolvers<void>();
      gateway.setBehavior(({ attempt }) => ({ receipts: [], ...(attempt === 1 && { stall }) }));
      return release;
    },
    waitForGatewayCall: () => waitUntil('the gateway call', () => gateway.calls.length > 0),
    waitForAccepted: (id: string) =>
      api.waitForNotification(id, ({ deliveries }) => deliveries[0].status === 'ACCEPTED'),
    postDeliveryReceipt: () => gateway.postReceipt(gateway.messages.at(-1)?.messageId ?? '', 'delivery'),
  };
}

type TenantFixture = Awaited<ReturnType<typeof createTenantFixture>>;

async function expectSent({ api, gateway }: TenantFixture, id: string, expectedCalls = 1): Promise<void> {
  const { status, deliveries } = await api.waitForFinalStatus(id);
  expect({ status, deliveries }).toMatchObject({ status: 'SENT', deliveries: [{ status: 'DELIVERED' }] });
  expect(gateway.calls).toHaveLength(expectedCalls);
  expect(deliveries[0].possibleDuplicate ?? false).toBe(expectedCalls > 1);
  expect(await api.listItems(`/events?notificationId=${id}`)).toMatchObject([{ eventType: 'notification.sent.v1' }]);
}

async function postReceiptAndExpectSent(tenant: TenantFixture, id: string, expectedCalls?: number): Promise<void> {
  await tenant.waitForAccepted(id);
  await tenant.postDeliveryReceipt();
  await expectSent(tenant, id, expectedCalls);
}

/** Locks the notification's row, so that a worker blocks at its next write to it. */
async function lockNotification({ onTestFinished }: TestContext, installation: Installation, id: string) {
  const client = new pg.Client(installation.databaseUrl);
  await client.connect();
  onTestFinished(() => client.end());
  await client.query('BEGIN');
  const { rows } = await client.query('SELECT pg_backend_pid() AS pid FROM notifications WHERE id = $1 FOR UPDATE', [
    id,
  ]);
  const findBlockedSessions = () =>
    installation.sql('SELECT FROM pg_stat_activity WHERE $1 = ANY(pg_blocking_pids(pid))', rows[0].pid);
  return {
    waitForBlockedWorker: () =>
      waitUntil('the worker to block on the lock', async () => (await findBlockedSessions()).length > 0),
    release: () => client.query('ROLLBACK'),
  };
}

async function getReadiness(url: string): Promise<Json> {
  const response = await fetch(`${url}/readyz`);
  return { code: response.status, ...((await response.json()) as object) };
}

function waitUntilReady(url: string): Promise<true> {
  return waitUntil('readiness', async () => (await getReadiness(url)).status === 'ok');
}

test.concurrent('a worker killed before, during and after gateway calls loses nothing', async (context) => {
  const installation = await setUpInstallation(context);
  const { api } = await installation.serve({ roles: 'api' });
  const createTenant = () => createTenantFixture(context, api);
  const [beforeCall, duringCall, unrecorded, afterCall, duringOutage] = await Promise.all([
    createTenant(),
    createTenant(),
    createTenant(),
    createTenant(),
    createTenant(),
  ]);

  const beforeCallId = await beforeCall.api.sendNotification(SMS);
  const beforeCallLock = await lockNotification(context, installation, beforeCallId);
  const worker = await installation.serve({ roles: 'worker' });
  await beforeCallLock.waitForBlockedWorker();

  const afterCallId = await afterCall.api.sendNotification(SMS);
  await afterCall.waitForAccepted(afterCallId);

  const releaseResponse = unrecorded.stallFirstResponse();
  const unrecordedId = await unrecorded.api.sendNotification(SMS);
  await unrecorded.waitForGatewayCall();
  const unrecordedLock = await lockNotification(context, installation, unrecordedId);
  releaseResponse();
  await unrecordedLock.waitForBlockedWorker();

  duringCall.stallFirstResponse();
  const duringCallId = await duringCall.api.sendNotification(SMS);
  await duringCall.waitForGatewayCall();

  await worker.kill();
  await Promise.all([beforeCallLock.release(), unrecordedLock.release()]);
  expect(beforeCall.gateway.calls).toEqual([]);
  await afterCall.postDeliveryReceipt();
  const duringOutageId = await duringOutage.api.sendNotification(SMS);
  await installation.serve({ roles: 'worker' });

  await postReceiptAndExpectSent(beforeCall, beforeCallId);
  await postReceiptAndExpectSent(duringCall, duringCallId, 2);
  await postReceiptAndExpectSent(unrecorded, unrecordedId, 2);
  await expectSent(afterCall, afterCallId);
  await postReceiptAndExpectSent(duringOutage, duringOutageId);
  expect(
    (await duringCall.api.listItems(`/notifications/${duringCallId}/timeline`)).filter(
      ({ type }) => type === 'attempt',
    ),
  ).toMatchObject([{ outcome: 'interrupted' }, { outcome: 'accepted', possibleDuplicate: true }]);
});

test.concurrent('an SMTP reply that outlasts the lease and the shutdown timeout is recorded', async (context) => {
  const installation = await setUpInstallation(context);
  const server = await installation.serve();
  const smtp = await startSmtpSimulator();
  context.onTestFinished(smtp.close);
  await server.api.requestOrThrow('PUT', '/providers/smtp', { type: 'smtp', channels: ['EMAIL'], config: smtp.config });
  const { promise: stall, resolve: sendReply } = Promise.withResolvers<void>();
  smtp.setBehavior(() => ({ stall }));
  await server.api.sendNotification({
    ...PAYMENT_REQUEST,
    preferredChannels: ['EMAIL'],
    to: { email: 'mei@example.com' },
  });
  await waitUntil('the SMTP transaction', () => smtp.calls.length > 0);

  const exited = server.stop();
  await server.waitForOutput(/"Stopping"/);
  // A lease that ends this late was renewed after the 25 s shutdown timeout.
  const minLeaseEndsAt = new Date(Date.now() + 26_000 + LEASE_MS);
  await waitUntil(
    'the lease to be renewed',
    async () => (await installation.sql('SELECT FROM deliveries WHERE lease_ends_at > $1', minLeaseEndsAt)).length > 0,
  );
  sendReply();

  expect(await exited).toBe(0);
  expect(await installation.sql('SELECT status, attempts, possible_duplicate FROM deliveries')).toEqual([
    { status: 'ACCEPTED', attempts: 1, possible_duplicate: false },
  ]);
  expect(smtp.calls).toHaveLength(1);
});

test.concurrent('a terminated workflow and a lost signal delay completion but cause no duplicate send', async (context) => {
  const installation = await setUpInstallation(context);
  const temporal = await connectTemporal(inject('servers').temporalAddress);
  const disconnectingServer = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
  await once(disconnectingServer, 'listening');
  context.onTestFinished(() => temporal.close().then(() => void disconnectingServer.close()));
  // This API process cannot reach Temporal, so it stores receipts without signaling them.
  const environment = { TEMPORAL_ADDRESS: `127.0.0.1:${(disconnectingServer.address() as AddressInfo).port}` };
  const [{ api }] = await Promise.all([
    installation.serve({ roles: 'api', environment }),
    installation.serve({ roles: 'worker' }),
  ]);
  const [terminated, unsignaled] = [await createTenantFixture(context, api), await createTenantFixture(context, api)];
  const [terminatedId, unsignaledId] = [
    await terminated.api.sendNotification(SMS),
    await unsignaled.api.sendNotification(SMS),
  ];
  const getWorkflowHandle = ({ api }: TenantFixture, id: string) =>
    temporal.client.workflow.getHandle(buildWorkflowId({ tenant: api.slug, id }));
  await Promise.all([terminated.waitForAccepted(terminatedId), unsignaled.waitForAccepted(unsignaledId)]);

  await getWorkflowHandle(terminated, terminatedId).terminate();

  await Promise.all([
    postReceiptAndExpectSent(terminated, terminatedId),
    postReceiptAndExpectSent(unsignaled, unsignaledId),
  ]);
  expect(await getWorkflowHandle(terminated, terminatedId).result()).toMatchObject({ status: 'SENT' });
  const { events } = await getWorkflowHandle(unsignaled, unsignaledId).fetchHistory();
  expect(events?.map((event) => event.workflowExecutionSignaledEventAttributes?.signalName)).not.toContain('delivery');
});

test.concurrent('accepts requests while Temporal is unavailable, at startup or later, and sends them after recovery', async (context) => {
  const dataDir = await createTempDirectory(context.onTestFinished);
  let temporal = await startTemporal({ dataDir, port: pickNonEphemeralPort(), ui: false });
  context.onTestFinished(() => temporal.stop());
  const installation = await setUpInstallation(context, { temporalAddress: temporal.address });
  await temporal.kill();
  const { api, url } = await installation.serve();

  async function sendDuringOutage(): Promise<void> {
    await context.expect
      .poll(() => getReadiness(url), { timeout: DEFAULT_TIMEOUT_MS })
      .toEqual({
        code: 200,
        status: 'degraded',
        checks: { postgres: 'up', temporal: 'away' },
      });
    const tenant = await createTenantFixture(context, api);
    const id = await tenant.api.sendNotification(SMS);
    expect(tenant.gateway.calls).toEqual([]);
    temporal = await startTemporal({ dataDir, port: temporal.port, ui: false });
    await waitUntilReady(url);
    await postReceiptAndExpectSent(tenant, id);
  }

  await sendDuringOutage();

  const awaitingReceipt = await createTenantFixture(context, api);
  const awaitingReceiptId = await awaitingReceipt.api.sendNotification(SMS);
  await awaitingReceipt.waitForAccepted(awaitingReceiptId);
  await temporal.kill();
  expect(await awaitingReceipt.postDeliveryReceipt()).toMatchObject({ status: 200 });
  await sendDuringOutage();
  await expectSent(awaitingReceipt, awaitingReceiptId);
});

test.concurrent('returns 503 while PostgreSQL is unavailable, and records a gateway response received during the outage', async (context) => {
  const dataDir = await createTempDirectory(context.onTestFinished);
  let postgres = await startPostgres({ dataDir, port: pickNonEphemeralPort() });
  context.onTestFinished(() => postgres.stop());
  const { api, url } = await (await setUpInstallation(context, { postgresUrl: postgres.url })).serve();
  const tenant = await createTenantFixture(context, api);
  const releaseResponse = tenant.stallFirstResponse();
  const id = await tenant.api.sendNotification(SMS);
  await tenant.waitForGatewayCall();

  await postgres.stop();
  releaseResponse();

  const unavailable = {
    status: 503,
    headers: { 'content-type': expect.stringContaining('application/problem+json'), 'retry-after': '1' },
    body: { code: 'CC-PLT-5030' },
  };
  expect(await tenant.api.postNotification(SMS)).toMatchObject(unavailable);
  expect(await tenant.api.request('GET', `/notifications/${id}`)).toMatchObject(unavailable);
  expect(await tenant.postDeliveryReceipt()).toMatchObject({ status: 503 });
  expect(await getReadiness(url)).toMatchObject({ code: 503, status: 'unavailable', checks: { postgres: 'away' } });
  expect((await fetch(`${url}/healthz`)).status).toBe(200);

  postgres = await startPostgres({ dataDir, port: postgres.port });
  await waitUntilReady(url);
  await postReceiptAndExpectSent(tenant, id);
  expect(await tenant.api.listItems('/notifications')).toMatchObject([
    { retryCount: 0, deliveries: [{ attempts: 1 }] },
  ]);
  const nextTenant = await createTenantFixture(context, api);
  await postReceiptAndExpectSent(nextTenant, await nextTenant.api.sendNotification(SMS));
});

test.concurrent('on SIGTERM the port closes, and an in-flight gateway call is completed and recorded', async (context) => {
  const installation = await setUpInstallation(context);
  const firstServer = await installation.serve();
  const tenant = await createTenantFixture(context, firstServer.api);
  const releaseResponse = tenant.stallFirstResponse();
  const id = await tenant.api.sendNotification(SMS);
  await tenant.waitForGatewayCall();

  const exitCode = firstServer.stop();
  await waitUntil('the port to close', () =>
    getReadiness(firstServer.url).then(
      () => false,
      () => true,
    ),
  );
  releaseResponse();

  expect(await exitCode).toBe(0);
  expect(await installation.sql('SELECT status, attempts FROM deliveries')).toEqual([
    { status: 'ACCEPTED', attempts: 1 },
  ]);
  const secondServer = await installation.serve();
  tenant.gateway.setWebhookUrl(tenant.gateway.webhookUrl.replace(firstServer.url, secondServer.url));
  await tenant.postDeliveryReceipt();
  Object.assign(tenant.api, createApiClient(secondServer.url, tenant.api.apiKey));
  await expectSent(tenant, id);
});
