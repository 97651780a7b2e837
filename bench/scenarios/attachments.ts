// Memory while emails with large attachments are sent, and the storage of a file that a batch shares.
import { hash, randomBytes } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { startLoopbackServer } from '../../simulators/loopback-server.ts';
import type { ApiClient } from '../../test/harness/api-client.ts';
import { startBatch } from '../../test/harness/batches.ts';
import { runConcurrently } from '../../test/harness/load.ts';
import { formatCount } from '../harness/metrics.ts';
import { buildMemoryGrowthMetric, readMemoryMb } from '../harness/resource-usage.ts';
import type { Scope } from '../harness/scope.ts';
import { type Scenario, startStack } from '../harness/stack.ts';
import { buildArray, measureMs } from '../harness/timing.ts';

const FILE_BYTES = 1_000_000;
/** Makes sends overlap, so that only the memory limit bounds them. */
const GATEWAY_DELAY_MS = 200;
const SAMPLE_INTERVAL_MS = 250;
const BATCH_QUERY = 'templateCode=PAYMENT_RECEIVED&preferredChannels=EMAIL&attachmentFilename=statement.pdf';

const buildAddress = (index: number): string => `recipient-${index}@example.com`;

/** Keeps only the hash of each attachment, so that the harness's own memory stays flat. */
async function connectGateway(scope: Scope, api: ApiClient): Promise<Map<string, string>> {
  const hashesByAddress = new Map<string, string>();
  const startGateway = () =>
    startLoopbackServer(async ({ body }, response) => {
      const { to, attachments } = JSON.parse(body);
      hashesByAddress.set(to, hash('sha256', Buffer.from(attachments[0].contentBase64, 'base64')));
      await setTimeout(GATEWAY_DELAY_MS);
      response.end(JSON.stringify({ outcome: 'accepted' }));
    });
  const { url } = await scope.acquire(startGateway, ({ close }) => close());
  const config = { url, secret: `whsec_${randomBytes(32).toString('base64')}`, fields: ['attachments'] };
  await api.requestOrThrow('PUT', '/providers/main', { type: 'http', channels: ['EMAIL'], config });
  return hashesByAddress;
}

export const measureAttachments: Scenario = async (context) => {
  const { scope, scaleCount } = context;
  const stack = await startStack(context);
  const { api, pid } = await stack.startTidings();
  const receivedHashes = await connectGateway(scope, api);
  const emailCount = scaleCount(2_000);
  const samples: { sentCount: number; memoryMb: number }[] = [];
  const sampler = setInterval(
    () => samples.push({ sentCount: receivedHashes.size, memoryMb: readMemoryMb(pid) }),
    SAMPLE_INTERVAL_MS,
  );
  scope.defer(() => clearInterval(sampler));
  const getPeakMb = (maxSentCount: number): number =>
    Math.max(...samples.filter(({ sentCount }) => sentCount <= maxSentCount).map(({ memoryMb }) => memoryMb));

  const uploadFile = (): Promise<{ attachmentId: string; sha256: string }> =>
    api.requestOrThrow('POST', '/attachments', randomBytes(FILE_BYTES), { 'content-type': 'application/pdf' });

  /** Sends `files[index]` to recipient `index`, and verifies what the gateway received. */
  async function sendBatch(files: Awaited<ReturnType<typeof uploadFile>>[]): Promise<void> {
    receivedHashes.clear();
    const rows = files.map(({ attachmentId }, index) => `${buildAddress(index)},15000,TWD,${attachmentId}\n`);
    const batchId = await startBatch(api, BATCH_QUERY, `email,amount,currency,attachmentId\n${rows.join('')}`);
    while ((await api.requestOrThrow('GET', `/batches/${batchId}`)).queued > 0)
      await setTimeout(SAMPLE_INTERVAL_MS, undefined, { signal: scope.signal });
    const wrongCount = files.filter(({ sha256 }, index) => receivedHashes.get(buildAddress(index)) !== sha256).length;
    if (wrongCount > 0) throw new Error(`${wrongCount} of ${files.length} emails lack their attachment`);
  }

  async function readStoredBytes(): Promise<number> {
    const [row] = await stack.query<{ bytes: number }>(
      'SELECT sum(length(content))::float8 AS bytes FROM attachment_chunks',
    );
    return row?.bytes ?? 0;
  }

  const idleMb = readMemoryMb(pid);
  const uploadsStartedAt = performance.now();
  const files = await runConcurrently(4, emailCount, uploadFile);
  const uploadMs = performance.now() - uploadsStartedAt;
  const uploadPeakMb = getPeakMb(0);
  const sendMs = await measureMs(() => sendBatch(files));
  clearInterval(sampler);

  const bytesBefore = await readStoredBytes();
  const sharedFile = await uploadFile();
  const sharedCount = scaleCount(200);
  await sendBatch(buildArray(sharedCount, () => sharedFile));
  const storedCopies = ((await readStoredBytes()) - bytesBefore) / FILE_BYTES;

  return [
    { name: 'Uploads of 1 MB', value: (1000 * emailCount) / uploadMs, unit: '/s' },
    {
      name: `${formatCount(emailCount)} emails with a distinct 1 MB file`,
      value: (1000 * emailCount) / sendMs,
      unit: '/s',
    },
    { name: 'Memory before', value: idleMb, unit: 'MB' },
    { name: 'Peak memory while uploading', value: uploadPeakMb, unit: 'MB' },
    { name: 'Peak memory', value: getPeakMb(emailCount), unit: 'MB' },
    buildMemoryGrowthMetric(getPeakMb(emailCount / 2), getPeakMb(emailCount)),
    {
      name: `Stored copies of a file that ${formatCount(sharedCount)} rows share`,
      value: storedCopies,
      unit: '×',
      max: 1.001,
    },
  ];
};
