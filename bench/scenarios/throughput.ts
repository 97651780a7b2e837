// Sustained rates from request to `SENT`, with one REST request, one SMS and one workflow per notification.
// `bulk.ts` measures notifications that share workflows.
import { runConcurrently } from '../../test/harness/load.ts';
import { startBaseline } from '../baseline/baseline.ts';
import type { Metric } from '../harness/metrics.ts';
import { buildCpuMetrics, startCpuMeter } from '../harness/resource-usage.ts';
import {
  countSqlStatements,
  countTemporalCalls,
  measureHistoryLength,
  measureStorage,
} from '../harness/server-counters.ts';
import {
  connectGateway,
  measureSendRate,
  measureSendSeconds,
  NO_RECEIPTS,
  type SmsFixture,
  startSmsFixture,
} from '../harness/sms.ts';
import type { Scenario, Stack } from '../harness/stack.ts';
import { computeSum } from '../harness/timing.ts';

const ROUND_COUNT = 4;

interface Workload {
  name: string;
  workflowType: string;
  pid: number;
  measureSeconds(count: number): Promise<number>;
  roundSeconds: number[];
  /** Totals over the timed rounds, by process name. */
  cpuMs: Record<string, number>;
}

async function runRound({ servers }: Stack, workload: Workload, count: number): Promise<void> {
  const { pid, cpuMs } = workload;
  const readCpuMs = startCpuMeter({ Node: pid, Temporal: servers.temporal.pid, PostgreSQL: servers.postgres.pid });
  workload.roundSeconds.push(await workload.measureSeconds(count));
  for (const [name, ms] of Object.entries(readCpuMs())) cpuMs[name] = (cpuMs[name] ?? 0) + ms;
}

const toCountMetrics = (prefix: string, counts: Record<string, number>): Metric[] =>
  Object.entries(counts).map(([label, value]) => ({ name: `${prefix}: ${label}`, value, unit: 'each' }));

/** Runs `sampleSize` more workflows to count their Temporal calls. */
async function collectMetrics(stack: Stack, workload: Workload, roundSize: number, sampleSize: number) {
  const { name, roundSeconds } = workload;
  const totalCount = ROUND_COUNT * roundSize;
  const roundRates = roundSeconds.map((seconds) => (roundSize / seconds).toFixed(1)).join(', ');
  const { calls, actions } = await countTemporalCalls(stack, () => workload.measureSeconds(sampleSize));
  const frequentCalls = calls.filter(({ count }) => count >= sampleSize / 20);
  return [
    { name: `${name}: rate (rounds: ${roundRates})`, value: totalCount / computeSum(roundSeconds), unit: '/s' },
    ...buildCpuMetrics(`${name}: `, workload.cpuMs, totalCount),
    ...toCountMetrics(name, {
      'Temporal calls': computeSum(calls.map(({ count }) => count)) / sampleSize,
      ...Object.fromEntries(frequentCalls.map(({ operation, count }) => [`  ${operation}`, count / sampleSize])),
      'Temporal actions': actions / sampleSize,
      'history events': await measureHistoryLength(stack, workload.workflowType),
    }),
  ];
}

/**
 * Compares Tidings with empty workflows on the same Temporal server. Their rounds alternate, so that noise affects both.
 * Receipts are disabled unless `receiptDelayMs` is set.
 */
export function compareWithBaseline(options: {
  roundSize: number;
  minRatio: number;
  receiptDelayMs?: number;
}): Scenario {
  const { minRatio, receiptDelayMs } = options;
  return async (context) => {
    const roundSize = context.scaleCount(options.roundSize);
    const settings = receiptDelayMs ? {} : NO_RECEIPTS;
    const { stack, api, pid, gateway } = await startSmsFixture(context, { settings });
    if (receiptDelayMs) gateway.behavior = { receipts: [{ kind: 'delivery', delayMs: receiptDelayMs }] };
    const baselineWorker = await startBaseline(stack);
    const tidings: Workload = {
      name: 'Tidings',
      workflowType: 'notification',
      pid,
      measureSeconds: (count) => measureSendSeconds(stack, count, () => gateway.measureLatencyMs(api)),
      roundSeconds: [],
      cpuMs: {},
    };
    const baseline: Workload = {
      name: 'Baseline',
      workflowType: 'runBaseline',
      pid: baselineWorker.pid,
      measureSeconds: (count) => baselineWorker.measureSeconds({ count, receiptDelayMs }),
      roundSeconds: [],
      cpuMs: {},
    };

    const workloads = [baseline, tidings];
    // JIT compilation takes about three rounds to stabilize.
    for (const workload of workloads) await workload.measureSeconds(3 * roundSize);
    // The order is reversed after each round, because Temporal slows down as its database grows.
    for (let round = 0; round < ROUND_COUNT; round++, workloads.reverse()) {
      for (const workload of workloads) await runRound(stack, workload, roundSize);
    }

    const storage = await measureStorage(stack);
    const sampleSize = Math.ceil(roundSize / 5);
    const { statements, transactions } = await countSqlStatements(stack, () => tidings.measureSeconds(sampleSize));
    const rateRatio = computeSum(baseline.roundSeconds) / computeSum(tidings.roundSeconds);
    return [
      {
        name: 'One request and workflow each, to SENT, relative to the baseline',
        value: rateRatio,
        unit: '×',
        min: minRatio,
      },
      ...(await collectMetrics(stack, tidings, roundSize, sampleSize)),
      ...toCountMetrics(tidings.name, {
        'SQL statements': statements / sampleSize,
        'SQL transactions': transactions / sampleSize,
        'rows stored': storage.rows,
        'bytes stored': storage.bytes,
      }),
      ...(await collectMetrics(stack, baseline, roundSize, sampleSize)),
    ];
  };
}

interface StressCondition {
  name: string;
  count: number;
  /** Returns a function that sends `count` notifications under the condition and returns their rate. */
  setUp(fixture: SmsFixture, count: number): Promise<() => Promise<number>>;
}

export const STRESS_CONDITIONS = {
  /** The measured time includes the wait for the last response, which lowers the rate by up to 10%. */
  slowGateway: {
    name: 'Gateway responding in 2 s',
    count: 1_200,
    async setUp({ stack, api }, count) {
      const tenant = await api.createTenant();
      const gateway = await connectGateway(stack, tenant);
      gateway.behavior.stall = 2_000;
      return () => measureSendRate(stack, gateway, [tenant], count);
    },
  },
  /** The primary gateway always responds with 503. Each message must arrive exactly once at the secondary. */
  failover: {
    name: 'First gateway unavailable',
    count: 1_000,
    async setUp({ stack, api }, count) {
      const tenant = await api.createTenant();
      const primary = await connectGateway(stack, tenant, { ...NO_RECEIPTS, order: 1 }, 'primary');
      const secondary = await connectGateway(stack, tenant, { ...NO_RECEIPTS, order: 2 }, 'secondary');
      primary.behavior = { status: 503 };
      return async () => {
        const rate = await measureSendRate(stack, secondary, [tenant], count);
        const addresses = secondary.messages.map(({ address }) => address);
        const recipientCount = new Set(addresses).size;
        if (primary.calls.length === 0) throw new Error('The primary gateway received no calls');
        if (recipientCount !== count || addresses.length !== count) {
          throw new Error(`Expected ${count} messages and recipients, found ${addresses.length} and ${recipientCount}`);
        }
        return rate;
      };
    },
  },
  /** Each tenant has its own API key and provider and has not sent before, so every cache is cold. */
  coldTenants: {
    name: 'One SMS per tenant',
    count: 1_000,
    async setUp({ stack, api, gateway }, count) {
      const tenants = await runConcurrently(8, count, async () => {
        const tenant = await api.createTenant();
        await tenant.requestOrThrow('PUT', '/providers/main', gateway.settings);
        return tenant;
      });
      return () => measureSendRate(stack, gateway, tenants, count);
    },
  },
} satisfies Record<string, StressCondition>;

/** Averages the normal rate before and after the stressed run, so that drift in machine speed cancels out. */
export function compareWithNormalRate({ name, count, setUp }: StressCondition): Scenario {
  return async (context) => {
    const fixture = await startSmsFixture(context);
    const measureNormalRate = () =>
      measureSendRate(fixture.stack, fixture.gateway, [fixture.api], context.scaleCount(300));
    const measureStressedRate = await setUp(fixture, context.scaleCount(count));

    await measureNormalRate(); // Warm-up.
    const [before, rate, after] = [await measureNormalRate(), await measureStressedRate(), await measureNormalRate()];
    const normalRate = (before + after) / 2;
    return [
      { name: `${name}, relative to the normal rate`, value: rate / normalRate, unit: '×', min: 0.8 },
      { name, value: rate, unit: '/s' },
      { name: 'Normal rate', value: normalRate, unit: '/s' },
    ];
  };
}
