import { describe, expect, inject } from 'vitest';
import { EXECUTIONS } from '../../../domain/notification/notification.ts';
import {
  buildPaymentsCsv,
  SMS_PAYMENT_BATCH_QUERY,
  startBatch,
  waitForBatchCompletion,
} from '../../harness/batches.ts';
import { buildPhoneNumber } from '../../harness/load.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import { connectTemporal } from '../../support/temporal-client.ts';
import {
  createTenantTest,
  getIsoTimeFromNow,
  NO_RECEIPTS,
  SMS_REQUEST,
  sendAndWaitForResult,
  waitForGatewayCall,
} from '../../support/tenant-test.ts';

const server = setUpSharedServer();
const test = createTenantTest(server);

const ROW_COUNT = 24;
const PHONES = Array.from({ length: ROW_COUNT }, (_, index) => buildPhoneNumber(index));
const getSentAddresses = (gateway) => gateway.messages.map(({ address }) => address).sort();
const listRows = (api, batchId) => api.listItems(`/notifications?batchId=${batchId}&limit=100`);

/** Waits until at least `rowCount` rows have returned to the queue, where no workflow owns them. */
const waitForRequeuedRows = (api, rowCount) =>
  waitUntil(`${rowCount} requeued rows`, async () => {
    const sql = 'SELECT FROM queue WHERE tenant_id = $1 AND NOT started AND deferrals > 0';
    return (await server.installation.sql(sql, api.slug)).length >= rowCount;
  });

describe.concurrent.each(EXECUTIONS)('with %s execution', (execution) => {
  const startSmsBatch = (api, phones = PHONES, query = '') =>
    startBatch(api, `${SMS_PAYMENT_BATCH_QUERY}&execution=${execution}${query}`, buildPaymentsCsv(phones));

  test.for([503, 403])(
    'a backlog waits as rows during HTTP %i, and loses no attempts to the probes',
    async (status, { api, addSureNotifyProvider }) => {
      const gateway = await addSureNotifyProvider({ ...NO_RECEIPTS, retry: { maxAttempts: 3, initialInterval: '1s' } });
      gateway.setBehavior(() => ({ status }));
      const batchId = await startSmsBatch(api);
      await waitForRequeuedRows(api, ROW_COUNT);
      const callCount = gateway.calls.length;
      const [firstProbe, secondProbe] = [
        await waitForGatewayCall(gateway, callCount + 1),
        await waitForGatewayCall(gateway, callCount + 2),
      ];
      expect(secondProbe.address).not.toBe(firstProbe.address);
      await waitForRequeuedRows(api, ROW_COUNT);

      gateway.setBehavior();

      expect(await waitForBatchCompletion(api, batchId)).toMatchObject({ sent: ROW_COUNT });
      expect(getSentAddresses(gateway)).toEqual(PHONES);
      // Only the failures before the circuit opened are counted.
      const failureCount = (await listRows(api, batchId)).reduce((sum, { retryCount }) => sum + retryCount, 0);
      expect(failureCount).toBeLessThanOrEqual(4);
    },
  );

  test('a backlog expires during an outage', async ({ api, addSureNotifyProvider }) => {
    (await addSureNotifyProvider()).setBehavior(() => ({ status: 503 }));
    const batchId = await startSmsBatch(api, PHONES.slice(0, 6), `&expiresAt=${getIsoTimeFromNow(5000)}`);
    await waitForBatchCompletion(api, batchId);
    expect((await listRows(api, batchId)).map(({ failCode }) => failCode)).toEqual(Array(6).fill('EXPIRED'));
  });

  test('a backlog moves to a provider that is added during the outage', async ({ api, addSureNotifyProvider }) => {
    (await addSureNotifyProvider()).setBehavior(() => ({ status: 503 }));
    const batchId = await startSmsBatch(api, PHONES.slice(0, 6));
    await waitForRequeuedRows(api, 6);
    const backup = await addSureNotifyProvider({ ...NO_RECEIPTS, order: 20 }, 'backup');
    expect(await waitForBatchCompletion(api, batchId)).toMatchObject({ sent: 6 });
    expect(backup.messages).toHaveLength(6);
  });

  test('a row that fails while the others are accepted exhausts its attempts', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider({ ...NO_RECEIPTS, retry: { maxAttempts: 7, initialInterval: '1ms' } });
    gateway.setBehavior(({ address }) => (address === PHONES[0] ? { status: 500 } : {}));
    const batchId = await startSmsBatch(api, PHONES.slice(0, 4));
    expect(await waitForBatchCompletion(api, batchId)).toMatchObject({ sent: 3, failed: 1 });
    expect((await listRows(api, batchId)).at(-1)).toMatchObject({ failCode: 'RETRIES_EXHAUSTED', retryCount: 7 });
  });

  test('a paused batch sends nothing, retries included, until it is resumed', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    const { promise: stall, resolve: endStall } = Promise.withResolvers<void>();
    gateway.setBehavior(() => ({ status: 503, stall }));
    const batchId = await startSmsBatch(api, PHONES.slice(0, 3));
    await waitForGatewayCall(gateway, 3);
    await api.requestOrThrow('POST', `/batches/${batchId}/pause`);
    gateway.setBehavior();
    endStall();

    await waitForRequeuedRows(api, 3);
    await sendAndWaitForResult(api, SMS_REQUEST);
    expect(getSentAddresses(gateway)).toEqual([SMS_REQUEST.to.phone]);

    await api.requestOrThrow('POST', `/batches/${batchId}/resume`);
    expect(await waitForBatchCompletion(api, batchId)).toMatchObject({ sent: 3 });
  });

  test('a cancelled batch ends a blocked row whose other channel gets no receipt', async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider({ ...NO_RECEIPTS, channels: ['SMS'], ratePerSecond: 0.01 });
    await sendAndWaitForResult(api, SMS_REQUEST);
    (await addSureNotifyProvider({ channels: ['EMAIL'], receiptTimeout: '3s' }, 'mail')).setBehavior(() => ({
      receipts: [],
    }));
    const csv = `phone,email,amount,currency\n${PHONES[0]},mei@example.com,1,TWD\n`;
    const batchId = await startBatch(api, `templateCode=PAYMENT_RECEIVED&execution=${execution}`, csv);
    await waitForRequeuedRows(api, 1);

    await api.requestOrThrow('POST', `/batches/${batchId}/cancel`);

    await waitForBatchCompletion(api, batchId);
    expect(await listRows(api, batchId)).toMatchObject([
      { deliveries: [{ status: 'UNCONFIRMED' }, { status: 'FAILED', attempts: 0 }] },
    ]);
  });

  test('a rate-limited SMS waits as a row, and does not hold back the email', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const smsSettings = { ...NO_RECEIPTS, channels: ['SMS'] };
    const smsGateway = await addSureNotifyProvider({ ...smsSettings, ratePerSecond: 0.01 });
    const emailGateway = await addSureNotifyProvider({ channels: ['EMAIL'] }, 'mail');
    const rows = PHONES.slice(0, 8).map((phone, index) => `${phone},reader${index}@example.com,1,TWD\n`);
    const batchId = await startBatch(
      api,
      `templateCode=PAYMENT_RECEIVED&execution=${execution}`,
      `phone,email,amount,currency\n${rows.join('')}`,
    );

    await waitForGatewayCall(emailGateway, 8);
    await waitForRequeuedRows(api, 6);
    expect(smsGateway.calls.length).toBeLessThanOrEqual(2);

    await api.requestOrThrow('PUT', '/providers/main', { ...smsGateway.settings, ratePerSecond: undefined });
    expect(await waitForBatchCompletion(api, batchId)).toMatchObject({ sent: 8 });
    expect([smsGateway.messages.length, emailGateway.messages.length]).toEqual([8, 8]);
  });
});

describe.concurrent('workflowId', () => {
  test.for([
    ['a batch', '', undefined, 'group', 1],
    ['a batch with execution=individual', '&execution=individual', undefined, 'notification', 3],
    ['a batch of an individual template', '', 'individual', 'notification', 3],
    ['a grouped batch of an individual template', '&execution=grouped', 'individual', 'group', 1],
  ])(
    'of %s leads to its workflow',
    async ([, query, execution, type, workflowCount], { api, addSureNotifyProvider, onTestFinished }) => {
      await addSureNotifyProvider();
      await api.requestOrThrow('PUT', '/templates/PAYMENT_RECEIVED', { execution });
      const batchId = await startBatch(api, SMS_PAYMENT_BATCH_QUERY + query, buildPaymentsCsv(PHONES.slice(0, 3)));
      expect(await waitForBatchCompletion(api, batchId)).toMatchObject({ sent: 3 });

      const workflowIds = new Set((await listRows(api, batchId)).map(({ workflowId }) => workflowId));
      expect(workflowIds.size).toBe(workflowCount);
      const { client, close } = await connectTemporal(inject('servers').temporalAddress);
      onTestFinished(close);
      const workflow = client.workflow.getHandle([...workflowIds][0]);
      expect((await workflow.describe()).type).toBe(type);
      await workflow.result();
    },
  );

  test('is null until a workflow starts, also after a cancellation', async ({ api, addSureNotifyProvider }) => {
    await addSureNotifyProvider();
    const id = await api.sendNotification({ ...SMS_REQUEST, sendAt: getIsoTimeFromNow(3_600_000) });
    expect(await api.requestOrThrow('GET', `/notifications/${id}`)).toMatchObject({ workflowId: null });
    await api.requestOrThrow('POST', `/notifications/${id}/cancel`);
    expect(await api.requestOrThrow('GET', `/notifications/${id}`)).toMatchObject({
      status: 'FAILED',
      workflowId: null,
    });
  });
});

test.concurrent('a group whose workflow is terminated is restarted', async ({
  api,
  addSureNotifyProvider,
  onTestFinished,
}) => {
  const gateway = await addSureNotifyProvider({ receiptTimeout: '1h', bounceGrace: '1s' });
  gateway.setBehavior(() => ({ receipts: [] }));
  const batchId = await startBatch(
    api,
    'templateCode=PAYMENT_RECEIVED&preferredChannels=EMAIL',
    'email,amount,currency\nmei@example.com,1,TWD\n',
  );
  const { messageId } = await waitForGatewayCall(gateway);
  const [{ notificationId, workflowId }] = await listRows(api, batchId);
  await api.waitForNotification(notificationId, ({ deliveries }) => deliveries[0].status === 'ACCEPTED');
  const { client, close } = await connectTemporal(inject('servers').temporalAddress);
  onTestFinished(close);
  await client.workflow.getHandle(workflowId).terminate();

  await gateway.postReceipt(messageId, 'delivery');

  expect(await api.waitForFinalStatus(notificationId)).toMatchObject({
    workflowId,
    deliveries: [{ status: 'RELAYED' }],
  });
  expect(gateway.calls).toHaveLength(1);
});
