import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { readdir, readFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, type TestContext, test } from 'vitest';
import type { Environment } from '../../app/environment.ts';
import { getOwnerTag } from '../../cli/dev/embedded/orphans.ts';
import { listProcesses } from '../../cli/dev/embedded/processes.ts';
import { createApiClient, PAYMENT_REQUEST } from '../harness/api-client.ts';
import { connectSureNotify } from '../harness/gateway.ts';
import { createTempDirectory } from '../harness/temp-directory.ts';
import { launchTidings, waitForDevApi } from '../harness/tidings-process.ts';
import { waitUntil } from '../harness/wait-until.ts';

function launchForTest({ onTestFinished }: TestContext, args: string[], environment: Environment) {
  const child = launchTidings(args, { PORT: '0', ...environment });
  onTestFinished(async () => void (await child.stop()), 60_000);
  return child;
}

async function startDev(context: TestContext, dataDir: string, environment?: Environment) {
  const dev = launchForTest(context, ['dev'], { TIDINGS_DATA_DIR: dataDir, ...environment });
  return { ...dev, api: await waitForDevApi(dev) };
}

async function findServerProcesses(dataDir: string) {
  const ownerMarkers = await Promise.all(['postgres', 'temporal'].map((name) => getOwnerTag(join(dataDir, name))));
  return (await listProcesses()).filter(({ commandLine }) =>
    ownerMarkers.some((marker) => commandLine.includes(`${marker} `) || commandLine.includes(`${marker}:`)),
  );
}

async function runShellCommand(command: string) {
  return JSON.parse((await promisify(execFile)('sh', ['-c', command])).stdout);
}

test('the commands that dev prints work, and its data survives SIGINT and SIGKILL', async (context) => {
  const dataDir = await createTempDirectory(context.onTestFinished);
  const firstRun = await startDev(context, dataDir);

  const [sendCommand = '', readCommand = ''] = firstRun.stdout().match(/^curl .*$/gm) ?? [];
  const { notificationId: id } = await runShellCommand(sendCommand);
  const notification = await firstRun.api.waitForFinalStatus(id);
  expect(notification).toMatchObject({ status: 'SENT', deliveries: [{ provider: 'log' }, { provider: 'log' }] });
  expect((await runShellCommand(readCommand)).items).toContainEqual(
    expect.objectContaining({ channel: 'SMS', body: expect.stringContaining('NT$150') }),
  );

  const concurrentRun = launchForTest(context, ['dev'], { TIDINGS_DATA_DIR: dataDir });
  expect(await concurrentRun.exited).toBe(1);
  expect(concurrentRun.output()).toContain(`is in use by another Tidings (pid ${firstRun.pid})`);

  const keysCommand = launchForTest(context, ['keys', 'list'], { TIDINGS_DATA_DIR: dataDir });
  await keysCommand.waitForOutput(/\tactive\t.*\ttidings dev\n/);

  expect(await findServerProcesses(dataDir)).not.toEqual([]);
  expect(await firstRun.stop('SIGINT')).toBe(0);
  expect(await findServerProcesses(dataDir)).toEqual([]);

  const secondRun = await startDev(context, dataDir);
  expect(secondRun.api.apiKey).toBe(firstRun.api.apiKey);
  expect(await secondRun.api.requestOrThrow('GET', `/notifications/${id}`)).toEqual(notification);
  const lastId = await secondRun.api.sendNotification(PAYMENT_REQUEST);
  await secondRun.kill();

  const thirdRun = await startDev(context, dataDir, { TIDINGS_API_KEY: 'my-own-key' });
  expect(await thirdRun.api.waitForFinalStatus(lastId)).toMatchObject({ status: 'SENT' });
  expect(await thirdRun.api.listItems(`/notifications/${id}/messages`)).toHaveLength(2);
  expect(thirdRun.api.apiKey).toBe('my-own-key');
  expect(await createApiClient(thirdRun.api.url, firstRun.api.apiKey).postNotification(PAYMENT_REQUEST)).toMatchObject({
    status: 401,
  });
  expect(await thirdRun.stop('SIGINT')).toBe(0);
  expect(await findServerProcesses(dataDir)).toEqual([]);
});

test('dev restarts its servers on the same ports, replaces the log provider with the first real one, and redirects to test recipients', async (context) => {
  const dataDir = await createTempDirectory(context.onTestFinished);
  const { api, waitForOutput, ...dev } = await startDev(context, dataDir, {
    TIDINGS_TEST_RECIPIENT_SMS: '0987654321',
    TIDINGS_TEST_RECIPIENT_EMAIL: 'Tester@example.com',
  });
  const request = { ...PAYMENT_REQUEST, to: { phone: '0912345678', email: 'mei@example.com' } };

  // Suspends dev so that the test binds PostgreSQL's port before dev can restart the server.
  const { port } = new URL(JSON.parse(await readFile(join(dataDir, 'running.json'), 'utf8')).DATABASE_URL);
  const portBlocker = createServer((socket) => socket.destroy());
  context.onTestFinished(() => void portBlocker.close());
  process.kill(dev.pid, 'SIGSTOP');
  try {
    for (const { pid, commandLine } of await findServerProcesses(dataDir)) {
      if (!commandLine.startsWith('postgres: ')) process.kill(pid, 'SIGKILL');
    }
    await waitUntil('the port to be free', () => once(portBlocker.listen(Number(port), '127.0.0.1'), 'listening'));
  } finally {
    process.kill(dev.pid, 'SIGCONT');
  }
  await Promise.all([waitForOutput(/PostgreSQL stopped unexpectedly/), waitForOutput(/Temporal stopped unexpectedly/)]);
  await waitForOutput(new RegExp(`PostgreSQL cannot restart: port ${port}`));
  portBlocker.close();
  const notification = await api.waitForFinalStatus(
    await waitUntil('a request to be accepted', () => api.sendNotification(request)),
  );
  expect(notification).toMatchObject({ status: 'SENT', deliveries: [{ provider: 'log' }, { provider: 'log' }] });

  const gateway = await connectSureNotify(api, { channels: ['SMS'] });
  context.onTestFinished(gateway.close);
  expect(await api.waitForFinalStatus(await api.sendNotification(request))).toMatchObject({
    deliveries: [{ channel: 'SMS', provider: 'main' }],
  });
  expect(await api.postNotification({ ...request, preferredChannels: ['EMAIL'] })).toMatchObject({
    body: { code: 'CC-NOT-1002' },
  });

  await api.requestOrThrow('PUT', '/providers/main', { ...gateway.settings, channels: ['EMAIL'], bounceGrace: '0s' });
  expect(await api.waitForFinalStatus(await api.sendNotification(request))).toMatchObject({ status: 'SENT' });
  expect(gateway.calls.map(({ address }) => address)).toEqual(['+886987654321', 'tester@example.com']);
});

test('SIGINT during the first start leaves no server process', async (context) => {
  const dataDir = await createTempDirectory(context.onTestFinished);
  const dev = launchForTest(context, ['dev'], { TIDINGS_DATA_DIR: dataDir });
  await dev.waitForOutput(/Creating the database/);

  expect(await dev.stop('SIGINT')).toBe(0);
  expect(await findServerProcesses(dataDir)).toEqual([]);
});

test('dev reports invalid settings before it creates any file', async (context) => {
  const dataDir = await createTempDirectory(context.onTestFinished);
  const dev = launchForTest(context, ['dev'], {
    TIDINGS_DATA_DIR: dataDir,
    PORT: 'http',
    TIDINGS_TEST_RECIPIENT_SMS: 'me',
  });

  expect(await dev.exited).toBe(1);
  expect(dev.output()).toMatch(/PORT: .*\n.*TIDINGS_TEST_RECIPIENT_SMS: /);
  expect(await readdir(dataDir)).toEqual([]);
});

test('the demo shows a delivery, a retry, a bounce, a suppression and a journey, and removes its data', async (context) => {
  const tempDirectory = await createTempDirectory(context.onTestFinished);
  const demo = launchForTest(context, ['demo'], { TMPDIR: tempDirectory });

  expect(await demo.exited).toBe(0);
  expect(
    demo
      .output()
      .split(/^\d\. /m)
      .slice(1),
  ).toEqual([
    expect.stringMatching(/NT\$150.*SMS is DELIVERED.*is SENT/s),
    expect.stringMatching(/HTTP 500.*HTTP 500.*accepts the message.*is SENT/s),
    expect.stringMatching(/EMAIL is BOUNCED.*is FAILED/s),
    expect.stringMatching(/stores the request\n[^\n]*EMAIL is SUPPRESSED.*is FAILED/s),
    expect.stringMatching(/PUSH: .*SMS: .*replies "N".*after its timeout.*report \(emit\) is COMPLETED/s),
  ]);
  expect(await readdir(tempDirectory)).toEqual([]);
});
