// Records workflow histories from real runs, for the replay test. Run it after releasing a workflow change:
//
//   npm run build && node test/support/record-histories.ts [name...]
//
// With names, such as `webhook-endpoint purge`, it records only those histories.
// Each run adds a directory to test/histories. Keep the older ones for as long as such workflows may be in flight.
import { mkdir, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import type { Client, WorkflowHandle } from '@temporalio/client';
import { historyToJSON } from '@temporalio/common/lib/proto-utils';
import { buildWorkflowId } from '../../domain/notification/ids.ts';
import { resolvePackagePath } from '../../lib/package-files.ts';
import type { SureNotifyBehavior } from '../../simulators/surenotify.ts';
import { type ApiClient, PAYMENT_REQUEST } from '../harness/api-client.ts';
import { startBatch } from '../harness/batches.ts';
import { connectSureNotify } from '../harness/gateway.ts';
import { createInstallation } from '../harness/installation.ts';
import { startServers } from '../harness/servers.ts';
import { waitUntil } from '../harness/wait-until.ts';
import { startTwilioSimulator } from '../simulators/twilio.ts';
import { startReceiver } from './http-receiver.ts';
import { DELAY_STEPS, startRun, waitForStep } from './journeys.ts';
import { connectTemporal } from './temporal-client.ts';

interface Scenario {
  request: object;
  providerSettings?: object;
  getGatewayBehavior?(call: { channel: string; attempt: number }): SureNotifyBehavior;
  cancelDuringRetryDelay?: boolean;
}

const ADDRESSES = { phone: '0912345678', email: 'mei@example.com' };
const SMS_OPTIONS = { to: ADDRESSES, preferredChannels: ['SMS'] };
const RECEIPT_DELAY = { delayMs: 300 };

const SCENARIOS: Record<string, Scenario> = {
  delivered: {
    request: SMS_OPTIONS,
    getGatewayBehavior: () => ({ receipts: [{ kind: 'delivery', ...RECEIPT_DELAY }] }),
  },
  'without-receipts': { request: SMS_OPTIONS, providerSettings: { receiptTimeout: '0s' } },
  'looked-up-and-relayed': { request: { partyId: 'p-1' }, providerSettings: { bounceGrace: '1s' } },
  retried: { request: SMS_OPTIONS, getGatewayBehavior: ({ attempt }) => (attempt < 3 ? { status: 500 } : {}) },
  unconfirmed: {
    request: SMS_OPTIONS,
    providerSettings: { receiptTimeout: '1s' },
    getGatewayBehavior: () => ({ receipts: [] }),
  },
  'bounced-and-fell-back': {
    request: { to: ADDRESSES, mode: 'first' },
    getGatewayBehavior: ({ channel }) =>
      channel === 'EMAIL' ? { receipts: [{ kind: 'permanent-bounce', ...RECEIPT_DELAY }] } : {},
  },
  cancelled: {
    request: SMS_OPTIONS,
    getGatewayBehavior: () => ({ status: 500, retryAfter: 60 }),
    cancelDuringRetryDelay: true,
  },
};

/** Returns the history as JSON, without stack traces or the host name in client and worker identities (`pid@host`). */
async function fetchAnonymizedHistory(workflow: WorkflowHandle): Promise<string> {
  const json = historyToJSON(await workflow.fetchHistory());
  const anonymizedJson = JSON.stringify(
    JSON.parse(json, (name, value) => (name === 'stackTrace' ? undefined : value)),
    null,
    1,
  ).replaceAll(`@${hostname()}`, '@recorder');
  if (anonymizedJson.includes(resolvePackagePath()))
    throw new Error(`The history of ${workflow.workflowId} contains the project's absolute path`);
  return `${anonymizedJson}\n`;
}

async function recordNotificationHistory(admin: ApiClient, tenant: string, client: Client, scenario: Scenario) {
  const api = await admin.createTenant({ slug: tenant });
  const gateway = await connectSureNotify(api, { retry: { initialInterval: '200ms' }, ...scenario.providerSettings });
  gateway.setBehavior(scenario.getGatewayBehavior);
  await api.requestOrThrow('PUT', '/recipients/p-1', ADDRESSES);
  const id = await api.sendNotification({ ...PAYMENT_REQUEST, ...scenario.request });
  const workflow = client.workflow.getHandle(buildWorkflowId({ tenant, id }));
  if (scenario.cancelDuringRetryDelay) {
    await waitUntil('a timer', async () =>
      (await workflow.fetchHistory()).events?.some((event) => event.timerStartedEventAttributes),
    );
    await api.requestOrThrow('POST', `/notifications/${id}/cancel`);
  }
  await api.waitForFinalStatus(id);
  await workflow.result();
  await gateway.close();
  return fetchAnonymizedHistory(workflow);
}

/** Records the first workflow of a batch of six emails. With `outage`, it returns its rows to the queue. */
async function recordBatchHistory(
  admin: ApiClient,
  tenant: string,
  client: Client,
  execution: string,
  outage: boolean,
) {
  await using cleanups = new AsyncDisposableStack();
  const api = await admin.createTenant({ slug: tenant });
  const gateway = await connectSureNotify(api, { retry: { initialInterval: '200ms' }, bounceGrace: '1s' });
  cleanups.defer(gateway.close);
  gateway.setBehavior(({ address, attempt }) =>
    outage || (address === 'r0@example.com' && attempt < 3) ? { status: 500 } : {},
  );
  const csv = `email,amount,currency\n${Array.from({ length: 6 }, (_, index) => `r${index}@example.com,1,TWD\n`).join('')}`;
  const batchId = await startBatch(
    api,
    `templateCode=PAYMENT_RECEIVED&preferredChannels=EMAIL&execution=${execution}`,
    csv,
  );
  const workflowId = await waitUntil(
    'a workflow',
    async () => (await api.listItems(`/notifications?batchId=${batchId}`))[0]?.workflowId,
  );
  const { runId } = await waitUntil('its start', () => client.workflow.getHandle(workflowId).describe());
  const workflow = client.workflow.getHandle(workflowId, runId);
  await workflow.result();
  return fetchAnonymizedHistory(workflow);
}

/** Records an SMS that Twilio accepts, fails in a status callback, and delivers on the retry. */
async function recordAsyncFailureHistory(admin: ApiClient, tenant: string, client: Client) {
  await using cleanups = new AsyncDisposableStack();
  const api = await admin.createTenant({ slug: tenant });
  const twilio = await startTwilioSimulator();
  cleanups.defer(twilio.close);
  const settings = { type: 'twilio', channels: ['SMS'], config: twilio.config, retry: { initialInterval: '200ms' } };
  twilio.setWebhookUrl((await api.requestOrThrow('PUT', '/providers/main', settings)).webhookUrl);
  let callCount = 0;
  twilio.setBehavior(() => ({ receipts: [{ kind: ++callCount > 1 ? 'delivery' : 'send-failure', delayMs: 2000 }] }));
  const id = await api.sendNotification({ ...PAYMENT_REQUEST, ...SMS_OPTIONS });
  await api.waitForFinalStatus(id);
  const workflow = client.workflow.getHandle(buildWorkflowId({ tenant, id }));
  await workflow.result();
  return fetchAnonymizedHistory(workflow);
}

/** Records the delivery of one event to an endpoint that responds with 503 once. */
async function recordWebhookHistory(admin: ApiClient, tenant: string, client: Client) {
  await using cleanups = new AsyncDisposableStack();
  const api = await admin.createTenant({ slug: tenant });
  const gateway = await connectSureNotify(api);
  cleanups.defer(gateway.close);
  let requestCount = 0;
  const receiver = await startReceiver(
    (cleanup) => cleanups.defer(cleanup),
    () => (++requestCount > 1 ? 204 : 503),
  );
  await api.requestOrThrow('PUT', '/webhook-endpoints/crm', { url: receiver.url, events: ['notification.sent'] });
  await api.sendNotification({ ...PAYMENT_REQUEST, ...SMS_OPTIONS });
  await waitUntil(
    'the webhook delivery',
    async () => (await api.listItems('/webhook-endpoints/crm/deliveries?status=DELIVERED'))[0],
  );
  const query = `WorkflowId STARTS_WITH '${tenant}:webhook-endpoint:'`;
  const { workflowId } = await waitUntil(
    'the workflow',
    async () => (await Array.fromAsync(client.workflow.list({ query })))[0],
  );
  const workflow = client.workflow.getHandle(workflowId);
  await workflow.result();
  return fetchAnonymizedHistory(workflow);
}

/** Records a run that sends, is woken by a timer and by an event, and exits while it waits. */
async function recordJourneyHistory(admin: ApiClient, tenant: string, client: Client) {
  const api = await admin.createTenant({ slug: tenant });
  const gateway = await connectSureNotify(api);
  const steps = [
    { id: 'sms', type: 'send', templateCode: PAYMENT_REQUEST.templateCode, preferredChannels: ['SMS'] },
    { id: 'short', type: 'delay', duration: '100ms' },
    { id: 'listen', type: 'wait', for: { event: 'go' }, timeout: '1h' },
    { id: 'report', type: 'emit', name: 'done' },
    ...DELAY_STEPS,
  ];
  await api.requestOrThrow('PUT', '/journeys/RECORDED', { steps, exitOn: ['stop'] });
  const runId = await startRun(api, 'RECORDED', { to: ADDRESSES, variables: PAYMENT_REQUEST.variables });
  const { workflowId } = await waitForStep(api, runId, 'listen');
  await api.requestOrThrow('POST', '/journey-events', { name: 'go', correlationKey: runId });
  await waitForStep(api, runId, 'pause');
  await api.requestOrThrow('POST', '/journey-events', { name: 'stop', correlationKey: runId });
  const workflow = client.workflow.getHandle(workflowId);
  await workflow.result();
  await gateway.close();
  return fetchAnonymizedHistory(workflow);
}

/** Records one run that the installation's purge schedule starts. */
async function recordPurgeHistory(client: Client) {
  const { scheduleId } = await waitUntil(
    'the purge schedule',
    async () => (await Array.fromAsync(client.schedule.list()))[0],
  );
  const schedule = client.schedule.getHandle(scheduleId);
  await schedule.trigger();
  const { action } = await waitUntil('a purge run', async () => (await schedule.describe()).info.recentActions[0]);
  const workflow = client.workflow.getHandle(action.workflow.workflowId);
  await workflow.result();
  return fetchAnonymizedHistory(workflow);
}

const outputDirectory = resolvePackagePath('test', 'histories', new Date().toISOString().slice(0, 16).replace(':', ''));
await mkdir(outputDirectory, { recursive: true });
const servers = await startServers();
const installation = await createInstallation(servers);
const { client, close } = await connectTemporal(servers.temporalAddress);
try {
  const { api } = await installation.serve();
  const recorders: Record<string, () => Promise<string>> = {
    'retried-after-async-failure': () => recordAsyncFailureHistory(api, 'async-failure', client),
    'webhook-endpoint': () => recordWebhookHistory(api, 'webhook-endpoint', client),
    journey: () => recordJourneyHistory(api, 'journey', client),
    group: () => recordBatchHistory(api, 'group', client, 'grouped', false),
    requeued: () => recordBatchHistory(api, 'requeued', client, 'individual', true),
    purge: () => recordPurgeHistory(client),
  };
  for (const [name, scenario] of Object.entries(SCENARIOS)) {
    recorders[name] = () => recordNotificationHistory(api, name, client, scenario);
  }
  const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(recorders);
  for (const name of names) {
    if (!recorders[name]) throw new Error(`Unknown history "${name}"; expected one of ${Object.keys(recorders)}`);
    await writeFile(`${outputDirectory}/${name}.json`, await recorders[name]());
  }
  console.log(`Recorded ${names.length} histories in ${outputDirectory}`);
} finally {
  await Promise.all([close(), installation.close()]);
  await servers.close();
}
