// Time to accept and commit notifications from REST, Kafka and CSV uploads.
import { randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import type { ApiClient } from '../../test/harness/api-client.ts';
import { SMS_PAYMENT_BATCH_QUERY } from '../../test/harness/batches.ts';
import { checkKafkaAvailability } from '../../test/harness/kafka/broker.ts';
import { buildPhoneNumber, runConcurrently } from '../../test/harness/load.ts';
import { waitUntil } from '../../test/harness/wait-until.ts';
import { type PaymentsFile, UPLOAD_TIMEOUT_MS, uploadCsv } from '../harness/csv-upload.ts';
import { buildPaymentEvent, startBroker } from '../harness/kafka.ts';
import { formatCount, type Metric } from '../harness/metrics.ts';
import { buildCpuMetrics, buildMemoryGrowthMetric, readMemoryMb, startCpuMeter } from '../harness/resource-usage.ts';
import { runInScope } from '../harness/scope.ts';
import { seedRecipients, waitForUnpacking } from '../harness/seeding.ts';
import { buildSmsRequest, CLIENT_COUNT, connectGateway, startSmsFixture } from '../harness/sms.ts';
import { type Scenario, type ScenarioContext, startStack } from '../harness/stack.ts';
import { buildArray, computePercentile, computeSum, measureMs } from '../harness/timing.ts';

/** Events per Kafka produce request. */
const CHUNK_SIZE = 1_000;
const QUEUE_POLL_INTERVAL_MS = 100;
/** Keeps the phone numbers of CSV rows distinct from those of probes. */
const CSV_PHONE_OFFSET = 1_000_000;
const DAY_MS = 86_400_000;
const PROBE_INTERVAL_MS = 500;
/** Probing continues for this long after the upload's response, while its rows are unpacked and sent. */
const POST_UPLOAD_PROBING_MS = 20_000;

/** Only the `api` role runs, so nothing is sent. */
export const measureRestIntake: Scenario = async (context) => {
  const { stack, api, pid } = await startSmsFixture(context, { roles: 'api' });
  const sendRequests = (count: number): Promise<number[]> =>
    runConcurrently(CLIENT_COUNT, count, () => measureMs(() => api.sendNotification(buildSmsRequest())));
  const [warmUpCount, count] = [context.scaleCount(2_000), context.scaleCount(8_000)];

  await sendRequests(warmUpCount);
  const readCpuMs = startCpuMeter({ Tidings: pid, PostgreSQL: stack.servers.postgres.pid });
  const startedAt = performance.now();
  const latencies = await sendRequests(count);
  const seconds = (performance.now() - startedAt) / 1000;
  const cpuMs = readCpuMs();

  const { length: rowCount } = await stack.query('SELECT FROM queue');
  if (rowCount !== warmUpCount + count)
    throw new Error(`Expected ${warmUpCount + count} queue rows, found ${rowCount}`);
  return [
    { name: 'REST to commit, sending paused', value: count / seconds, unit: '/s', min: 1_000 },
    { name: `Response time with ${CLIENT_COUNT} clients, p99`, value: computePercentile(latencies, 99), unit: 'ms' },
    ...buildCpuMetrics('', cpuMs, count),
  ];
};

/** Consumes payment events for stored recipients. No worker runs, so nothing is sent. */
export const measureKafkaIntake: Scenario = async (context) => {
  const availability = checkKafkaAvailability({ java: true });
  if (!availability.available) throw new Error(availability.reason);
  const stack = await startStack(context);
  const broker = await startBroker(stack);
  const { api, pid } = await stack.startTidings({ roles: 'api,consumer', environment: broker.environment });
  await connectGateway(stack, api);
  const partyCount = context.scaleCount(500);
  await runConcurrently(8, partyCount, (index) =>
    api.requestOrThrow('PUT', `/recipients/p-${index}`, {
      phone: buildPhoneNumber(index),
      email: `p-${index}@example.com`,
    }),
  );

  let publishedCount = 0;
  async function publishAndWaitForCommit(count: number): Promise<void> {
    const total = publishedCount + count;
    while (publishedCount < total) {
      const events = buildArray(Math.min(CHUNK_SIZE, total - publishedCount), () => ({
        ...buildPaymentEvent(randomUUID(), { partyId: `p-${publishedCount++ % partyCount}` }),
        sequenceNo: 1,
      }));
      await broker.publish(events);
    }
    await waitUntil(`${total} queue rows`, async () => {
      await setTimeout(QUEUE_POLL_INTERVAL_MS);
      return (await stack.query('SELECT FROM queue OFFSET $1 LIMIT 1', total - 1)).length > 0;
    });
  }

  await publishAndWaitForCommit(context.scaleCount(8_000));
  const earlyMb = readMemoryMb(pid);
  const count = context.scaleCount(20_000);
  const readCpuMs = startCpuMeter({ Tidings: pid, PostgreSQL: stack.servers.postgres.pid });
  const seconds = (await measureMs(() => publishAndWaitForCommit(count))) / 1000;
  const cpuMs = readCpuMs();
  const lateMb = readMemoryMb(pid);
  return [
    { name: 'Broker to commit, sending paused', value: count / seconds, unit: '/s', min: 1_500 },
    ...buildCpuMetrics('', cpuMs, count),
    { name: 'Memory of the consumer', value: lateMb, unit: 'MB' },
    buildMemoryGrowthMetric(earlyMb, lateMb),
  ];
};

function uploadRows(api: ApiClient, path: string, rowCount: number): Promise<unknown> {
  const buildKey = (index: number): string => buildPhoneNumber(CSV_PHONE_OFFSET + index);
  return uploadCsv(api, `${path}?${SMS_PAYMENT_BATCH_QUERY}`, { keyColumn: 'phone', rowCount, buildKey });
}

async function measureUpload(context: ScenarioContext, rowCount: number) {
  const { stack, api, pid, gateway } = await startSmsFixture(context);
  const sendProbe = () =>
    Promise.all([
      gateway.measureLatencyMs(api, { priority: 'critical' }),
      measureMs(() => api.listItems('/notifications?limit=1')),
    ]);
  await runConcurrently(4, context.scaleCount(100), sendProbe);
  await uploadRows(api, '/batches/dry-run', context.scaleCount(5_000));

  const probes: Promise<number[]>[] = [];
  let peakMb = 0;
  let isUploading = true;
  using probeTimer = setInterval(() => {
    const probe = sendProbe();
    // Prevents an unhandled rejection before `probes` is awaited.
    probe.catch(() => {});
    probes.push(probe);
    if (isUploading) peakMb = Math.max(peakMb, readMemoryMb(pid));
  }, PROBE_INTERVAL_MS);
  const readCpuMs = startCpuMeter({ Tidings: pid, PostgreSQL: stack.servers.postgres.pid });
  const seconds = (await measureMs(() => uploadRows(api, '/batches', rowCount))) / 1000;
  const cpuMs = readCpuMs();
  isUploading = false;
  await setTimeout(Math.max(2 * PROBE_INTERVAL_MS, context.scaleCount(POST_UPLOAD_PROBING_MS)));
  clearInterval(probeTimer);

  const samples = await Promise.all(probes);
  const prefix = `${formatCount(rowCount)} rows: `;
  const metrics: Metric[] = [
    ...['critical request to gateway', 'API read'].map((label, index) => {
      const latencies = samples.map((sample) => sample[index] as number);
      return {
        name: `${prefix}concurrent ${label}, p99`,
        value: computePercentile(latencies, 99),
        unit: 'ms',
        max: 1_000,
      };
    }),
    { name: `${prefix}peak memory of Tidings during the upload`, value: peakMb, unit: 'MB' },
    ...buildCpuMetrics(prefix, cpuMs, rowCount / 1000, 'µs/row'),
  ];
  return { seconds, peakMb, metrics };
}

/** Times two CSV uploads from the first byte to the 201 response. Each has its own stack, which runs every role. */
export const measureBatchUpload: Scenario = async (context) => {
  const rowCount = context.scaleCount(100_000);
  const limits = { timeoutMs: UPLOAD_TIMEOUT_MS, signal: context.scope.signal };
  // `acquire` makes the outer scope wait for the cleanup of the nested one.
  const measureInNestedScope = (count: number) =>
    context.scope.acquire(() => runInScope(limits, (scope) => measureUpload({ ...context, scope }, count)));
  const small = await measureInNestedScope(rowCount);
  const large = await measureInNestedScope(10 * rowCount);
  return [
    { name: `${formatCount(rowCount)} rows validated and committed`, value: small.seconds, unit: 's', max: 20 },
    { name: 'Ten times as many rows: time', value: large.seconds / small.seconds, unit: '×', max: 12 },
    { name: 'Ten times as many rows: peak memory', value: large.peakMb / small.peakMb, unit: '×', max: 1.1 },
    ...small.metrics,
    ...large.metrics,
  ];
};

/** The CPU time from a row's first byte to its queue row. The rows are scheduled for tomorrow, so nothing is sent. */
export const measureUnpacking: Scenario = async (context) => {
  const rowCount = context.scaleCount(50_000);
  const { stack, api, pid } = await startSmsFixture(context);
  const buildPartyId = (index: number): string => `p-${index}`;
  await seedRecipients(stack, rowCount, (index) => ({ partyId: buildPartyId(index), phone: buildPhoneNumber(index) }));
  const path = `/batches?${SMS_PAYMENT_BATCH_QUERY}&sendAt=${new Date(Date.now() + DAY_MS).toISOString()}`;

  async function measureFile(keyColumn: PaymentsFile['keyColumn'], count: number): Promise<Metric[]> {
    const readCpuMs = startCpuMeter({ Tidings: pid, PostgreSQL: stack.servers.postgres.pid });
    const buildKey = keyColumn === 'phone' ? buildPhoneNumber : buildPartyId;
    await uploadCsv(api, path, { keyColumn, rowCount: count, buildKey });
    await waitForUnpacking(stack);
    const { harness: _harness, ...cpuMs } = readCpuMs();
    const value = computeSum(Object.values(cpuMs)) / count;
    const name = `${formatCount(count)} rows with ${keyColumn}, upload to queue: CPU`;
    return [{ name, value, unit: 'ms each', max: 0.35 }, ...buildCpuMetrics('  ', cpuMs, count)];
  }

  const warmUpCount = Math.ceil(rowCount / 5);
  await measureFile('phone', warmUpCount);
  const metrics = [...(await measureFile('phone', rowCount)), ...(await measureFile('partyId', rowCount))];
  const { length: queuedCount } = await stack.query('SELECT FROM queue');
  const expectedCount = warmUpCount + 2 * rowCount;
  if (queuedCount !== expectedCount) throw new Error(`Expected ${expectedCount} queue rows, found ${queuedCount}`);
  return metrics;
};
