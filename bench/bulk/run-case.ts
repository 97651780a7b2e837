import { setTimeout } from 'node:timers/promises';
import { DEFAULT_TENANT } from '../../domain/tenants/tenant.ts';
import type { Metric } from '../harness/metrics.ts';
import { buildCpuMetrics, readMemoryMb, startCpuMeter } from '../harness/resource-usage.ts';
import { type ScenarioContext, type Stack, startStack } from '../harness/stack.ts';
import {
  enableStatementStatistics,
  resetStatementStatistics,
  writeStatementStatistics,
} from '../harness/statement-statistics.ts';
import { computePercentile, computeSum } from '../harness/timing.ts';
import type { BulkCase, Workload } from './cases.ts';
import { type CountingGateway, connectCountingGateway } from './gateway.ts';

const MAX_WARM_UP_ROWS = 2_000;
const WARM_UP_PROBE_COUNT = 20;
/** A probe has its own workflow, which costs as much CPU time as about 15 grouped rows. */
const PROBE_INTERVAL_MS = 500;
const MEMORY_SAMPLE_INTERVAL_MS = 2_000;
const POLL_INTERVAL_MS = 100;
const DATABASE_POLL_INTERVAL_MS = 500;
const STALL_TIMEOUT_MS = 60_000;

/** Polls until `getCount` reaches `expectedCount`. Throws if the count is unchanged for `STALL_TIMEOUT_MS`. */
async function waitForCount(description: string, expectedCount: number, getCount: () => number | Promise<number>) {
  let last = { count: -1, changedAt: 0 };
  for (let count = await getCount(); count < expectedCount; count = await getCount()) {
    if (count !== last.count) last = { count, changedAt: Date.now() };
    if (Date.now() - last.changedAt > STALL_TIMEOUT_MS) {
      throw new Error(`Expected ${expectedCount} ${description}, but the count stopped at ${count}`);
    }
    await setTimeout(POLL_INTERVAL_MS);
  }
}

async function waitForFinalStatuses({ query, scope }: Stack): Promise<void> {
  const sql = "SELECT FROM notifications WHERE tenant_id = $1 AND status = 'QUEUED' LIMIT 1";
  while ((await query(sql, DEFAULT_TENANT)).length > 0) {
    await setTimeout(DATABASE_POLL_INTERVAL_MS, undefined, { signal: scope.signal });
  }
}

/** Throws unless each recipient has one message on each channel and one `SENT` notification. Returns the last `SENT`. */
async function assertSentOnce(
  { query }: Stack,
  { countsByChannel }: CountingGateway,
  { channels = ['SMS'], gateway }: BulkCase,
): Promise<Date> {
  for (const [channel, counts] of Object.entries(countsByChannel)) {
    const expectedCount = channels.some((name) => name === channel) ? 1 : 0;
    const index = counts.findIndex((count) => count !== expectedCount);
    if (index >= 0)
      throw new Error(`Expected ${expectedCount} ${channel} for recipient ${index}, found ${counts[index]}`);
  }
  const [sent] = await query<{ count: number; last: Date }>(
    "SELECT count(*)::integer, max(ended_at) AS last FROM notifications WHERE status = 'SENT' AND priority <> 'critical'",
  );
  const { length: rowCount } = countsByChannel.SMS;
  if (sent?.count !== rowCount) throw new Error(`Expected ${rowCount} SENT notifications, found ${sent?.count}`);
  const undelivered = gateway?.hasReceipts ? await query("SELECT FROM deliveries WHERE status <> 'DELIVERED'") : [];
  if (undelivered.length > 0) throw new Error(`Expected only DELIVERED deliveries, found ${undelivered.length} others`);
  return sent.last;
}

function listProcesses({ servers }: Stack, { tidingsPids }: Workload): Record<string, number> {
  const tidings = tidingsPids.map((pid, index) => [index === 0 ? 'Tidings' : `Tidings worker ${index + 1}`, pid]);
  return { ...Object.fromEntries(tidings), Temporal: servers.temporal.pid, PostgreSQL: servers.postgres.pid };
}

/** Samples until disposed. `getPeakMetrics` reports the sample with the highest total. */
function startMemorySampler(pidsByName: Record<string, number>) {
  let peak = { totalMb: 0, parts: [] as Metric[] };
  function takeSample(): void {
    const parts = Object.entries(pidsByName).map(([name, pid]) => ({
      name: `  ${name}`,
      value: readMemoryMb(pid),
      unit: 'MB',
    }));
    const totalMb = computeSum(parts.map(({ value }) => value));
    if (totalMb > peak.totalMb) peak = { totalMb, parts };
  }
  const timer = setInterval(takeSample, MEMORY_SAMPLE_INTERVAL_MS);
  return {
    getPeakMetrics(max: number | undefined): Metric[] {
      takeSample();
      return [{ name: 'Peak memory of all processes', value: peak.totalMb, unit: 'MB', max }, ...peak.parts];
    },
    [Symbol.dispose]: () => clearInterval(timer),
  };
}

/** Reports the smaller worker's share of the workers' CPU time. An idle worker uses less than 0.05. */
function buildWorkShareMetric(cpuMs: Record<string, number>): Metric {
  const workerMs = Object.entries(cpuMs).flatMap(([name, ms]) => (name.startsWith('Tidings') ? [ms] : []));
  return {
    name: 'CPU share of the less busy worker',
    value: Math.min(...workerMs) / computeSum(workerMs),
    unit: '×',
    min: 0.2,
  };
}

export interface CaseResult {
  rowCount: number;
  messageCount: number;
  seconds: number;
  metrics: Metric[];
}

/** Measures from the start of the submission to the last `SENT`, or to the last output event if the case has those. */
export async function runBulkCase(context: ScenarioContext, bulkCase: BulkCase): Promise<CaseResult> {
  const { profileDirectory } = context;
  const rowCount = context.scaleCount(bulkCase.rowCount);
  const warmUpCount = Math.min(MAX_WARM_UP_ROWS, Math.ceil(rowCount / 5));
  const channelCount = bulkCase.channels?.length ?? 1;
  const stack = await startStack(context);
  if (profileDirectory) await enableStatementStatistics(stack);
  const workload = await bulkCase.start(stack, warmUpCount + rowCount);
  const gateway = await connectCountingGateway(stack.scope, workload.api, warmUpCount + rowCount, bulkCase.gateway);
  const probes: Promise<number>[] = [];

  async function sendRows(firstIndex: number, count: number): Promise<void> {
    using _probeTimer = setInterval(() => {
      const probe = gateway.measureProbeLatencyMs();
      // Prevents an unhandled rejection before `probes` is awaited.
      probe.catch(() => {});
      probes.push(probe);
    }, PROBE_INTERVAL_MS);
    await workload.submit(firstIndex, count);
    await waitForCount('messages at the gateway', (firstIndex + count) * channelCount, () => gateway.messageCount);
  }
  async function waitForCompletion(totalRowCount: number): Promise<void> {
    await Promise.all(probes);
    const notificationCount = totalRowCount + WARM_UP_PROBE_COUNT + probes.length;
    if (workload.countPublished)
      await waitForCount('published notifications', notificationCount, workload.countPublished);
    else await waitForFinalStatuses(stack);
  }

  for (let index = 0; index < WARM_UP_PROBE_COUNT; index++) await gateway.measureProbeLatencyMs();
  await sendRows(0, warmUpCount);
  await waitForCompletion(warmUpCount);
  if (profileDirectory) await resetStatementStatistics(stack);

  const firstProbeIndex = probes.length;
  const pidsByName = listProcesses(stack, workload);
  using memorySampler = startMemorySampler(pidsByName);
  const readCpuMs = startCpuMeter({ ...pidsByName, ...(workload.brokerPid && { Kafka: workload.brokerPid }) });
  const startedAt = Date.now();
  await sendRows(warmUpCount, rowCount);
  await waitForCompletion(warmUpCount + rowCount);
  const completedAt = Date.now();
  const { harness = 0, ...cpuMs } = readCpuMs();

  const messageCount = rowCount * channelCount;
  if (profileDirectory) await writeStatementStatistics(stack, profileDirectory, messageCount);
  const lastSentAt = await assertSentOnce(stack, gateway, bulkCase);
  const latencies = await Promise.all(probes.slice(firstProbeIndex));
  const hasOneWorker = workload.tidingsPids.length === 1;
  const totalCpuMs = computeSum([...Object.values(cpuMs), harness]);
  const metrics = [
    ...buildCpuMetrics(
      '',
      { ...cpuMs, 'the gateway and load generator': harness, 'all processes': totalCpuMs },
      messageCount,
    ),
    ...(hasOneWorker ? [] : [buildWorkShareMetric(cpuMs)]),
    ...memorySampler.getPeakMetrics(hasOneWorker ? 800 : undefined),
    {
      name: `Critical request to gateway, p99 of ${latencies.length}`,
      value: computePercentile(latencies, 99),
      unit: 'ms',
      max: 250,
    },
    { name: 'Critical request to gateway, median', value: computePercentile(latencies, 50), unit: 'ms' },
  ];
  const endedAt = workload.countPublished ? completedAt : lastSentAt.getTime();
  return { rowCount, messageCount, seconds: (endedAt - startedAt) / 1000, metrics };
}
