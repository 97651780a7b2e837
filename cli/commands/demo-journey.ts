import { randomUUID } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import type { Client, JourneyRun } from '../../client/index.ts';
import { resolvePackagePath } from '../../lib/package-files.ts';
import { buildSignatureHeaders, generateWebhookSecret } from '../../providers/http/standard-webhooks.ts';
import { type LoopbackServer, startLoopbackServer } from '../../simulators/loopback-server.ts';
import { readLocalTemplates, saveChange } from './templates/sync.ts';

const EXAMPLE_DIRECTORY = ['examples', 'fraud-escalation'];
const JOURNEY_CODE = 'FRAUD_ESCALATION';
const PHONE = '+886955666777';
const SEEN_TIMEOUT = '2s';

/** Saves the example as `tidings push` would, with its 2-minute timeout shortened. */
async function saveExample(client: Client): Promise<void> {
  const { entries } = await readLocalTemplates(resolvePackagePath(...EXAMPLE_DIRECTORY, 'templates'), true);
  for (const { entry } of entries.values()) await saveChange(client, 'Template', { action: 'add', entry }, {});
  const text = await readFile(resolvePackagePath(...EXAMPLE_DIRECTORY, 'journeys', `${JOURNEY_CODE}.json`), 'utf8');
  await client.saveJourney({ code: JOURNEY_CODE, body: JSON.parse(text.replace('"2m"', `"${SEEN_TIMEOUT}"`)) });
}

/** Connects a gateway whose recipient ignores a push, and replies "N" to an SMS. */
async function connectGateway(client: Client, printStep: (text: string) => void): Promise<LoopbackServer> {
  const secret = generateWebhookSecret();
  const gateway = await startLoopbackServer(async (request, response) => {
    const { channel, body } = JSON.parse(request.body);
    printStep(`${channel}: "${body}"`);
    if (channel === 'SMS') {
      printStep('The customer replies "N"');
      const reply = JSON.stringify({ kind: 'reply', from: PHONE, text: 'N' });
      const headers = buildSignatureHeaders(secret, randomUUID(), reply);
      await fetch(webhookUrl, { method: 'POST', headers, body: reply });
    }
    response.setHeader('content-type', 'application/json').end('{"outcome":"accepted"}');
  });
  await client.deleteProvider({ name: 'simulator' });
  const provider = await client.saveProvider({
    name: 'two-way',
    body: { type: 'http', channels: ['PUSH', 'SMS'], config: { url: gateway.url, secret } },
  });
  const webhookUrl: string = provider.webhookUrl;
  return gateway;
}

function describeStep({ id, type, status, timedOut }: JourneyRun['steps'][number]): string {
  return `   ${id} (${type}) is ${status}${timedOut ? ` after its timeout of ${SEEN_TIMEOUT}` : ''}`;
}

/** Runs examples/fraud-escalation in place of the provider `simulator`. */
export async function runJourneyScenario(client: Client): Promise<void> {
  await saveExample(client);
  let startedAt = 0;
  const printStep = (text: string): void =>
    console.log(`   ${((Date.now() - startedAt) / 1000).toFixed(2)} s  ${text}`);
  const gateway = await connectGateway(client, printStep);
  startedAt = Date.now();
  const { runId } = await client.startJourneyRun({
    code: JOURNEY_CODE,
    body: {
      to: { phone: PHONE, pushTokens: ['demo-device-token'] },
      language: 'en',
      variables: { cardLast4: '4242', merchant: 'Night Market', amount: 2800000, currency: 'TWD' },
    },
  });
  const { status, steps } = await client.waitForJourneyRun(runId);
  printStep(`The run is ${status}, and has published journey.event.v1 for the fraud team\n`);
  console.log(steps.map(describeStep).join('\n'));
  await gateway.close();
}
