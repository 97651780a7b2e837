import { randomUUID } from 'node:crypto';
import { activityInfo } from '@temporalio/activity';
import { TestWorkflowEnvironment } from '@temporalio/testing';
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { createRetryFailure } from '../../activities/error-handling.ts';
import { findTemporalProgram } from '../../cli/dev/embedded/temporal.ts';
import type { Channel } from '../../domain/channels/channels.ts';
import type { DeliveryKey, NotificationRef } from '../../domain/notification/notification.ts';
import type { DeliverySnapshot, DeliveryStage, NotificationWorkflowInput } from '../../domain/notification/snapshot.ts';
import { WORKFLOW_BUNDLE_PATH } from '../../worker/temporal/worker.ts';
import { waitUntil } from '../harness/wait-until.ts';

Runtime.install({ logger: new DefaultLogger('ERROR') });

const HOUR_MS = 3_600_000;
const SENT = { status: 'SENT', failCode: null };
const ACTIVITY_NAMES = [
  'render',
  'sendLine',
  'sendPush',
  'sendEmail',
  'sendSms',
  'sendInApp',
  'sendChat',
  'endWait',
  'finish',
];

const buildDeliveryKey = (channel: Channel, deviceIndex = 0): DeliveryKey => ({ channel, slot: deviceIndex });
const [EMAIL, SMS] = [buildDeliveryKey('EMAIL'), buildDeliveryKey('SMS')];

function buildDeliverySnapshot(delivery: DeliveryKey, stage: DeliveryStage, dueInMs = 0): DeliverySnapshot {
  return { ...delivery, stage, status: stage === 'sending' ? 'PENDING' : 'ACCEPTED', dueInMs };
}

const buildSnapshot = (steps: DeliverySnapshot[]) => ({ status: 'QUEUED', failCode: null, steps });

function throwRetryFailure(): never {
  throw createRetryFailure(1);
}

/** Mock implementations by activity name, given the 1-based call number. By default an activity completes its delivery. */
type ActivityMocks = Record<string, (callNumber: number) => unknown>;

const runs = new Map<string, { mocks: ActivityMocks; calls: string[] }>();
const drainWebhooks = vi.fn<() => Promise<boolean>>();
let environment: TestWorkflowEnvironment;

function createMockActivity(name: string) {
  return async ({ id }: NotificationRef, delivery: DeliveryKey) => {
    const { mocks, calls } = runs.get(id) ?? expect.unreachable();
    calls.push(activityInfo().isLocal ? name : `${name} under the retry policy`);
    const mockResult = await mocks[name]?.(calls.filter((call) => call.startsWith(name)).length);
    const result = mockResult ?? (name === 'finish' ? SENT : [buildDeliverySnapshot(delivery, 'over')]);
    return Array.isArray(result) ? buildSnapshot(result) : result;
  };
}

beforeAll(async () => {
  const executable = { type: 'existing-path', path: await findTemporalProgram() } as const;
  environment = await TestWorkflowEnvironment.createLocal({
    server: { executable, log: { format: 'pretty', level: 'never' } },
  });
  const worker = await Worker.create({
    connection: environment.nativeConnection,
    taskQueue: 'test',
    workflowBundle: { codePath: WORKFLOW_BUNDLE_PATH },
    activities: {
      ...Object.fromEntries(ACTIVITY_NAMES.map((name) => [name, createMockActivity(name)])),
      drainWebhooks,
    },
  });
  const workerPromise = worker.run();
  return async () => {
    worker.shutdown();
    await workerPromise;
    await environment.teardown();
  };
});

async function startWorkflow(input: Partial<NotificationWorkflowInput>, mocks: ActivityMocks = {}) {
  const [id, calls] = [randomUUID(), [] as string[]];
  runs.set(id, { mocks, calls });
  const handle = await environment.client.workflow.start('notification', {
    workflowId: id,
    taskQueue: 'test',
    args: [
      { tenant: 'bank', id },
      { templateCode: 'HELLO', mode: 'all', ...input },
    ],
  });
  const fetchTimerEvents = async () =>
    (await handle.fetchHistory()).events?.filter((event) => event.timerStartedEventAttributes);
  return {
    calls,
    signal: (name: string, ...snapshots: DeliverySnapshot[]) => handle.signal(name, buildSnapshot(snapshots)),
    waitForTimer: (timerNumber = 1) =>
      waitUntil(`timer ${timerNumber}`, async () => (await fetchTimerEvents())?.[timerNumber - 1]),
    async getCallsAfterCompletion() {
      expect(await handle.result()).toEqual(SENT);
      return calls;
    },
  };
}

describe.concurrent('notification workflow', () => {
  test("sends each delivery through its channel's activity, then finalizes", async () => {
    const run = await startWorkflow({
      deliveries: [
        buildDeliveryKey('LINE_BC'),
        buildDeliveryKey('PUSH'),
        buildDeliveryKey('PUSH', 1),
        EMAIL,
        SMS,
        buildDeliveryKey('IN_APP'),
      ],
    });
    const calls = await run.getCallsAfterCompletion();
    expect(calls.pop()).toBe('finish');
    expect(calls.sort()).toEqual(['sendEmail', 'sendInApp', 'sendLine', 'sendPush', 'sendPush', 'sendSms']);
  });

  test('renders first when the recipient needs a lookup, and sends only incomplete deliveries', async () => {
    const run = await startWorkflow(
      {},
      {
        render: (callNumber) =>
          callNumber < 2
            ? throwRetryFailure()
            : [buildDeliverySnapshot(EMAIL, 'over'), buildDeliverySnapshot(SMS, 'sending')],
      },
    );
    expect(await run.getCallsAfterCompletion()).toEqual([
      'render',
      'render under the retry policy',
      'sendSms',
      'finish',
    ]);
  });

  test('waits for the delivery signal, then for the bounce signal', async () => {
    const run = await startWorkflow(
      { deliveries: [EMAIL] },
      { sendEmail: () => [buildDeliverySnapshot(EMAIL, 'awaiting-receipt', HOUR_MS)] },
    );
    await run.waitForTimer();
    await run.signal('delivery', buildDeliverySnapshot(EMAIL, 'awaiting-bounce', HOUR_MS));
    await run.waitForTimer(2);
    expect(run.calls).toEqual(['sendEmail']);
    await run.signal('bounce', buildDeliverySnapshot(EMAIL, 'over'));
    expect(await run.getCallsAfterCompletion()).toEqual(['sendEmail', 'finish']);
  });

  test('checks stored receipts when the signal wait times out', async () => {
    const run = await startWorkflow(
      { deliveries: [SMS] },
      { sendSms: () => [buildDeliverySnapshot(SMS, 'awaiting-receipt', 100)] },
    );
    expect(await run.getCallsAfterCompletion()).toEqual(['sendSms', 'endWait', 'finish']);
  });

  test('ignores a stale snapshot that arrives after a newer one', async () => {
    const mocks: ActivityMocks = {
      sendEmail: () => [buildDeliverySnapshot(EMAIL, 'awaiting-bounce', HOUR_MS)],
      sendSms: () => [buildDeliverySnapshot(SMS, 'awaiting-receipt', HOUR_MS)],
    };
    const run = await startWorkflow({ deliveries: [EMAIL, SMS] }, mocks);
    await run.waitForTimer(2);
    await run.signal(
      'recheck',
      buildDeliverySnapshot(SMS, 'over'),
      buildDeliverySnapshot(SMS, 'awaiting-receipt', HOUR_MS),
      buildDeliverySnapshot(EMAIL, 'sending'),
    );
    await run.signal('bounce', buildDeliverySnapshot(EMAIL, 'over'));
    expect((await run.getCallsAfterCompletion()).sort()).toEqual(['finish', 'sendEmail', 'sendSms']);
  });

  test('sends again after an asynchronous failure, and ignores a snapshot from before it', async () => {
    const run = await startWorkflow(
      { deliveries: [SMS] },
      {
        sendSms: (callNumber) => [
          {
            ...buildDeliverySnapshot(SMS, callNumber === 1 ? 'awaiting-receipt' : 'over', HOUR_MS),
            asyncFailureCount: callNumber - 1,
          },
        ],
      },
    );
    await run.waitForTimer();
    await run.signal(
      'bounce',
      { ...buildDeliverySnapshot(SMS, 'sending'), asyncFailureCount: 1 },
      buildDeliverySnapshot(SMS, 'awaiting-receipt', HOUR_MS),
    );
    expect(await run.getCallsAfterCompletion()).toEqual(['sendSms', 'sendSms', 'finish']);
  });

  test('retries one channel under the retry policy without resending the other', async () => {
    const mocks: ActivityMocks = {
      sendSms: (callNumber) =>
        callNumber === 2
          ? throwRetryFailure()
          : [buildDeliverySnapshot(SMS, callNumber === 1 ? 'sending' : 'over', 100)],
    };
    const calls = await (await startWorkflow({ deliveries: [EMAIL, SMS] }, mocks)).getCallsAfterCompletion();
    expect(calls.sort()).toEqual([
      'finish',
      'sendEmail',
      'sendSms',
      'sendSms under the retry policy',
      'sendSms under the retry policy',
    ]);
  });

  test('stops waiting for a retry when canceled', async () => {
    const run = await startWorkflow(
      { deliveries: [SMS] },
      { sendSms: () => [buildDeliverySnapshot(SMS, 'sending', HOUR_MS)] },
    );
    await run.waitForTimer();
    await run.signal('cancel', buildDeliverySnapshot(SMS, 'over'));
    expect(await run.getCallsAfterCompletion()).toEqual(['sendSms', 'finish']);
  });

  test.each([
    ['falls back after a bounce', 'bounce', [buildDeliverySnapshot(EMAIL, 'over')], ['sendEmail', 'sendSms', 'finish']],
    [
      'stops after a success',
      'delivery',
      [buildDeliverySnapshot(EMAIL, 'over'), buildDeliverySnapshot(SMS, 'over')],
      ['sendEmail', 'finish'],
    ],
  ])('in mode first, sends one channel at a time and %s', async (_description, signal, snapshots, expectedCalls) => {
    const run = await startWorkflow(
      { mode: 'first', deliveries: [SMS, EMAIL] },
      { sendEmail: () => [buildDeliverySnapshot(EMAIL, 'awaiting-receipt', HOUR_MS)] },
    );
    await run.waitForTimer();
    expect(run.calls).toEqual(['sendEmail']);
    await run.signal(signal, ...snapshots);
    expect(await run.getCallsAfterCompletion()).toEqual(expectedCalls);
  });

  test('skips finish when the last attempt has already recorded the result', async () => {
    const run = await startWorkflow(
      { deliveries: [SMS] },
      { sendSms: () => ({ ...SENT, steps: [buildDeliverySnapshot(SMS, 'over')] }) },
    );
    expect(await run.getCallsAfterCompletion()).toEqual(['sendSms']);
  });

  test('retries finish until it succeeds', async () => {
    const run = await startWorkflow(
      { deliveries: [SMS] },
      { finish: (callNumber) => (callNumber < 3 ? throwRetryFailure() : SENT) },
    );
    expect(await run.getCallsAfterCompletion()).toEqual([
      'sendSms',
      'finish',
      'finish under the retry policy',
      'finish under the retry policy',
    ]);
  });
});

test("an endpoint's workflow drains again after a signal during a drain, and after an unfinished drain", async () => {
  const { workflow } = environment.client;
  const options = {
    workflowId: randomUUID(),
    taskQueue: 'test',
    args: [{ tenant: 'a', endpoint: 'b' }],
    signal: 'wake',
  };
  const wake = () => workflow.signalWithStart('webhookEndpoint', options);
  drainWebhooks
    .mockImplementationOnce(() => wake().then(() => false))
    .mockResolvedValueOnce(true)
    .mockResolvedValue(false);
  await (await wake()).result();
  expect(drainWebhooks).toHaveBeenCalledTimes(3);

  await (await wake()).result();
  expect(drainWebhooks).toHaveBeenCalledTimes(4);
});
