import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { runUntilStopped } from '../../app/shutdown.ts';
import { type Client, createClient, type TimelineItem } from '../../client/index.ts';
import { type SureNotifyBehavior, startSureNotifySimulator } from '../../simulators/surenotify.ts';
import { type DevStack, startDevStack } from '../dev/dev-stack.ts';
import { runJourneyScenario } from './demo-journey.ts';

const GATEWAY_API_KEY = 'simulated-key';

interface Scenario {
  title: string;
  to: { phone: string } | { email: string };
  getGatewayBehavior(attempt: number): SureNotifyBehavior;
}

const SCENARIOS: Scenario[] = [
  { title: 'An SMS is delivered', to: { phone: '0912345678' }, getGatewayBehavior: () => ({}) },
  {
    title: 'The gateway fails twice, and Temporal retries',
    to: { phone: '0922333444' },
    getGatewayBehavior: (attempt) => (attempt < 3 ? { status: 500 } : {}),
  },
  {
    title: 'An email bounces permanently',
    to: { email: 'gone@example.com' },
    getGatewayBehavior: () => ({ receipts: ['delivery', 'permanent-bounce'] }),
  },
  {
    title: 'The next email to that address is suppressed',
    to: { email: 'gone@example.com' },
    getGatewayBehavior: () => ({}),
  },
];

function describeTimelineItem(item: TimelineItem): string {
  switch (item.type) {
    case 'accepted':
      return 'Tidings stores the request';
    case 'attempt':
      return item.reason ? `The gateway rejects the message (${item.reason})` : 'The gateway accepts the message';
    case 'receipt':
      return `A signed receipt arrives: ${item.kind}`;
    case 'delivery':
      return `${item.channel} is ${item.status}${item.reason ? ` (${item.reason})` : ''}`;
    case 'sent':
    case 'failed':
      return `The notification is ${item.type.toUpperCase()}, and emits notification.${item.type}.v1`;
    default:
      return item.type;
  }
}

function formatTimelineLine(item: TimelineItem, createdAt: string): string {
  const seconds = (new Date(item.at).getTime() - new Date(createdAt).getTime()) / 1000;
  return `   ${seconds.toFixed(2)} s  ${describeTimelineItem(item)}`;
}

async function runScenario(client: Client, { to }: Scenario): Promise<void> {
  const { notificationId, createdAt } = await client.sendNotification({
    body: {
      templateCode: 'PAYMENT_RECEIVED',
      variables: { amount: 15000, currency: 'TWD' },
      preferredChannels: ['phone' in to ? 'SMS' : 'EMAIL'],
      language: 'en',
      to,
    },
  });
  for await (const message of client.all('listMessages', { notificationId })) {
    console.log(`   To ${message.to}: "${message.subject ?? message.body}"\n`);
  }
  await client.waitForNotification(notificationId);
  for await (const item of client.all('listTimeline', { notificationId }))
    console.log(formatTimelineLine(item, createdAt));
}

async function runAllScenarios({ url, apiKey }: DevStack): Promise<void> {
  const client = createClient({ url, apiKey });
  const gateway = await startSureNotifySimulator({ apiKey: GATEWAY_API_KEY });
  const { webhookUrl } = await client.saveProvider({
    name: 'simulator',
    body: {
      type: 'surenotify',
      channels: ['SMS', 'EMAIL'],
      retry: { initialInterval: '500ms' },
      config: { apiKey: GATEWAY_API_KEY, baseUrl: gateway.url, fromAddress: 'bank@example.com' },
    },
  });
  gateway.setWebhookUrl(webhookUrl);
  for (const [index, scenario] of SCENARIOS.entries()) {
    console.log(`\n${index + 1}. ${scenario.title}`);
    gateway.setBehavior(({ attempt }) => scenario.getGatewayBehavior(attempt));
    await runScenario(client, scenario);
  }
  await gateway.close();
  console.log(`\n${SCENARIOS.length + 1}. A journey escalates a fraud alert that is not seen`);
  await runJourneyScenario(client);
}

/** Runs a separate dev stack in a temporary directory, so the user's data directory is not modified. */
export async function runDemo({ keep }: { keep?: boolean }): Promise<void> {
  console.log('Starting PostgreSQL, Temporal, Tidings and a simulated gateway. No real message is sent.');
  const dataDir = await mkdtemp(join(tmpdir(), 'tidings-demo-'));
  await runUntilStopped(
    () => startDevStack({ TIDINGS_DATA_DIR: dataDir, TIDINGS_LOG_LEVEL: 'error', PORT: '0' }, console.log),
    async (stack) => {
      await runAllScenarios(stack);
      if (!keep) return console.log('\nTo inspect these workflows in the Temporal UI, run the demo with --keep.');
      console.log(`\nThe workflows are at ${stack.temporalUiUrl}. Press Ctrl-C to stop.`);
      await stack.failed;
    },
  ).finally(() => rm(dataDir, { recursive: true, force: true }));
}
