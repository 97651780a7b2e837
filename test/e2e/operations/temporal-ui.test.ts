import { afterAll, expect, inject, test } from 'vitest';
import { runProgram } from '../../../cli/dev/embedded/programs.ts';
import { findTemporalProgram } from '../../../cli/dev/embedded/temporal.ts';
import { PAYMENT_REQUEST } from '../../harness/api-client.ts';
import { connectSureNotify } from '../../harness/gateway.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { readCodeBlocks } from '../../support/markdown.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import { connectTemporal } from '../../support/temporal-client.ts';

const server = setUpSharedServer();
const { temporalAddress } = inject('servers');
const { client, close } = await connectTemporal(temporalAddress);
afterAll(close);

async function runWorkflowCommand(action, workflowId, ...options) {
  const args = [
    'workflow',
    action,
    '--address',
    temporalAddress,
    '--namespace',
    'default',
    '--workflow-id',
    workflowId,
  ];
  await runProgram(await findTemporalProgram(), [...args, ...options]);
}

const RESET_OPTIONS = ['--type', 'FirstWorkflowTask', '--reason', 'test'];

async function sendSms(behavior, onTestFinished) {
  const api = await server.api.createTenant();
  const gateway = await connectSureNotify(api, { retry: { initialInterval: '200ms', maxAttempts: 50 } });
  onTestFinished(gateway.close);
  gateway.setBehavior(() => behavior);
  const id = await api.sendNotification({
    ...PAYMENT_REQUEST,
    preferredChannels: ['SMS'],
    to: { phone: '0912345678' },
  });
  return { api, gateway, id, workflow: client.workflow.getHandle(`${api.slug}:${id}`) };
}

/** Sends an SMS that the gateway accepts, and waits until its workflow is waiting for the receipt. */
async function sendSmsWithoutReceipt(onTestFinished) {
  const sms = await sendSms({ receipts: [] }, onTestFinished);
  const { gateway, workflow } = sms;
  await waitUntil('the receipt timer to start', async () =>
    (await workflow.fetchHistory()).events.some((event) => event.timerStartedEventAttributes),
  );
  return { ...sms, postDeliveryReceipt: () => gateway.postReceipt(gateway.messages[0].messageId, 'delivery') };
}

/** Applies `action` to the current run, and waits until that run has closed and a new one is running. */
async function interruptWorkflow({ id, workflow }, { action, options, expectedStatus }) {
  const firstRun = client.workflow.getHandle(workflow.workflowId, (await workflow.describe()).runId);
  await runWorkflowCommand(action, workflow.workflowId, ...options);
  await waitUntil('the first run to close', async () => (await firstRun.describe()).status.name === expectedStatus);
  await waitUntil('a new run', async () => {
    // Makes the reconciler's next check due immediately.
    await server.installation.sql('UPDATE queue SET due_at = now() WHERE notification_id = $1', id);
    return (await workflow.describe()).status.name === 'RUNNING';
  });
}

const TERMINATE = { action: 'terminate', options: [], expectedStatus: 'TERMINATED' };
const ACTIONS = [
  TERMINATE,
  { action: 'cancel', options: [], expectedStatus: 'CANCELLED' },
  { action: 'reset', options: RESET_OPTIONS, expectedStatus: 'TERMINATED' },
];

test.concurrent.for(ACTIONS)(
  '$action while awaiting a receipt does not resend the message',
  async (action, { onTestFinished }) => {
    const sms = await sendSmsWithoutReceipt(onTestFinished);

    await interruptWorkflow(sms, action);
    await sms.postDeliveryReceipt();

    expect(await sms.api.waitForFinalStatus(sms.id)).toMatchObject({
      status: 'SENT',
      deliveries: [{ status: 'DELIVERED', attempts: 1 }],
    });
    expect(sms.gateway.calls).toHaveLength(1);
  },
);

test.concurrent.for(ACTIONS)(
  '$action during retries still sends the message exactly once',
  async (action, { onTestFinished }) => {
    const sms = await sendSms({ rejectAs: 'retryable' }, onTestFinished);
    await waitUntil('a retry that fails with TRY_LATER', async () => {
      const [{ lastFailure }] = (await sms.workflow.describe()).raw.pendingActivities;
      return lastFailure.applicationFailureInfo.type === 'TRY_LATER';
    });

    await interruptWorkflow(sms, action);
    sms.gateway.setBehavior();

    expect(await sms.api.waitForFinalStatus(sms.id)).toMatchObject({ status: 'SENT' });
    expect(sms.gateway.messages).toHaveLength(1);
  },
);

test.concurrent('resetting a completed workflow duplicates neither the message nor the event', async ({
  onTestFinished,
}) => {
  const { api, gateway, id, workflow, postDeliveryReceipt } = await sendSmsWithoutReceipt(onTestFinished);
  await postDeliveryReceipt();
  await workflow.result();
  const { runId } = await workflow.describe();

  await runWorkflowCommand('reset', workflow.workflowId, ...RESET_OPTIONS);
  await workflow.result();

  expect((await workflow.describe()).runId).not.toBe(runId);
  expect(gateway.calls).toHaveLength(1);
  const events = await server.installation.sql('SELECT type FROM outbox WHERE notification_id = $1', id);
  expect(events).toHaveLength(1);
  expect(await api.waitForFinalStatus(id)).toMatchObject({ status: 'SENT' });
});

test.concurrent('each documented visibility query returns the expected runs', async ({ expect, onTestFinished }) => {
  const sms = await sendSmsWithoutReceipt(onTestFinished);
  await interruptWorkflow(sms, TERMINATE);
  const [block] = readCodeBlocks('docs/operations/temporal-ui.md', 'sql');
  const queries = block
    .replace(/NotificationId = "[^"]+"/, `NotificationId = "${sms.id}"`)
    .replace(/StartTime < "[^"]+"/, `StartTime < "${new Date(Date.now() + 60_000).toISOString()}"`)
    .replaceAll('"default"', `"${sms.api.slug}"`)
    .match(/^\w.*/gm);

  async function listRunStatuses(query) {
    const statuses = [];
    const scopedQuery = `(${query}) AND WorkflowId = "${sms.workflow.workflowId}"`;
    for await (const { status } of client.workflow.list({ query: scopedQuery })) statuses.push(status.name);
    return statuses.sort().join();
  }

  await expect
    .poll(() => Promise.all(queries.map(listRunStatuses)), { timeout: 30_000, interval: 500 })
    .toEqual(['RUNNING,TERMINATED', 'RUNNING', 'RUNNING,TERMINATED', 'RUNNING', 'TERMINATED', '']);
});
