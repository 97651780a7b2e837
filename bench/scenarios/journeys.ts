// The cost of journey runs: starting them, leaving them waiting, waking one, and waking all at once.
import { randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { type ApiClient, PAYMENT_REQUEST } from '../../test/harness/api-client.ts';
import { runConcurrently } from '../../test/harness/load.ts';
import { waitUntil } from '../../test/harness/wait-until.ts';
import { startBaseline } from '../baseline/baseline.ts';
import { formatCount, type Metric } from '../harness/metrics.ts';
import { startCpuMeter } from '../harness/resource-usage.ts';
import { buildSmsRequest, CLIENT_COUNT, type SmsFixture, startSmsFixture } from '../harness/sms.ts';
import type { Scenario, ScenarioContext } from '../harness/stack.ts';
import { computePercentile, computeSum, measureMs, runAtRate } from '../harness/timing.ts';

const DRAIN_TIMEOUT_MS = 20 * 60_000;
const SEND_STEP = { id: 'sms', type: 'send', templateCode: PAYMENT_REQUEST.templateCode, preferredChannels: ['SMS'] };

const JOURNEYS = {
  FIRST_STEP: [SEND_STEP, { id: 'pause', type: 'delay', duration: '30d' }],
  REMINDER: [{ id: 'pause', type: 'delay', duration: '30d' }, SEND_STEP],
  LISTENER: [{ id: 'listen', type: 'wait', for: { event: 'go' }, timeout: '1h' }, SEND_STEP],
};

async function startRun(api: ApiClient, code: keyof typeof JOURNEYS): Promise<string> {
  const { to, variables } = buildSmsRequest();
  const headers = { 'x-channel': 'WEB', 'x-idempotency-key': randomUUID() };
  return (await api.requestOrThrow('POST', `/journeys/${code}/runs`, { to, variables }, headers)).runId;
}

/** Resolves when every run has ended or waits for a distant time, and every notification has ended. */
async function waitUntilIdle({ stack }: SmsFixture): Promise<void> {
  const sql =
    "(SELECT FROM journey_runs WHERE due_at < now() + interval '10 min' LIMIT 1) UNION ALL (SELECT FROM queue LIMIT 1)";
  await waitUntil('the runs to be idle', async () => (await stack.query(sql)).length === 0, DRAIN_TIMEOUT_MS);
}

function assertCallCount({ gateway }: SmsFixture, initialCount: number, expectedCount: number): void {
  const addresses = gateway.calls.slice(initialCount).map(({ address }) => address);
  if (addresses.length !== expectedCount || new Set(addresses).size !== expectedCount)
    throw new Error(`Expected ${expectedCount} gateway calls to distinct addresses, found ${addresses.length} calls`);
}

async function measureIdleCpuPercent({ stack, pid }: SmsFixture, { scaleCount }: ScenarioContext): Promise<number> {
  // Temporal processes its visibility and timer tasks for a while after a burst, and V8 compacts its heap.
  await setTimeout(scaleCount(40_000));
  const { temporal, postgres } = stack.servers;
  const readCpuMs = startCpuMeter({ tidings: pid, temporal: temporal.pid, postgres: postgres.pid });
  const elapsedMs = await measureMs(() => setTimeout(scaleCount(30_000)));
  const { harness: _harness, ...cpuMs } = readCpuMs();
  return (100 * computeSum(Object.values(cpuMs))) / elapsedMs;
}

async function measureStartRate(fixture: SmsFixture, { scaleCount }: ScenarioContext): Promise<Metric[]> {
  const { stack, api, gateway } = fixture;
  const count = scaleCount(400);
  const baseline = await startBaseline(stack);
  async function measureRunSeconds(): Promise<number> {
    const [initialCount, startedAt] = [gateway.calls.length, new Date()];
    await runConcurrently(CLIENT_COUNT, count, () => startRun(api, 'FIRST_STEP'));
    await waitUntilIdle(fixture);
    assertCallCount(fixture, initialCount, count);
    const [sent] = await stack.query<{ last: Date }>('SELECT max(ended_at) AS last FROM notifications');
    return ((sent?.last.getTime() ?? Number.NaN) - startedAt.getTime()) / 1000;
  }
  const rounds: { baselineSeconds: number; runSeconds: number }[] = [];
  for (let round = 0; round < 4; round++)
    rounds.push({ baselineSeconds: await baseline.measureSeconds({ count }), runSeconds: await measureRunSeconds() });
  // The first two rounds are the warm-up.
  const [baselineRate = 0, runRate = 0] = (['baselineSeconds', 'runSeconds'] as const).map(
    (field) => (2 * count) / computeSum(rounds.slice(2).map((round) => round[field])),
  );
  return [
    {
      name: 'Start a run and send its first step, relative to the baseline',
      value: runRate / baselineRate,
      unit: '×',
      min: 0.3,
    },
    { name: '  Runs', value: runRate, unit: '/s' },
    { name: '  Baseline', value: baselineRate, unit: '/s' },
  ];
}

async function measureEventLatency(fixture: SmsFixture, runIds: string[]): Promise<Metric[]> {
  const { api, stack } = fixture;
  const postedTimes = await runAtRate(5, runIds.length, async (index) => {
    const postedAt = Date.now();
    await api.requestOrThrow('POST', '/journey-events', { name: 'go', correlationKey: runIds[index] });
    return postedAt;
  });
  await waitUntilIdle(fixture);
  // The next step's notification shows that the end of the wait was committed.
  const rows = await stack.query<{ ms: number }>(
    `SELECT extract(epoch FROM created_at)::float8 * 1000 - posted_at AS ms
     FROM unnest($1::uuid[], $2::float8[]) AS event (run_id, posted_at)
       JOIN journey_notifications USING (run_id) JOIN notifications ON id = notification_id`,
    runIds,
    postedTimes,
  );
  if (rows.length !== runIds.length) throw new Error(`Expected ${runIds.length} notifications, found ${rows.length}`);
  const latencies = rows.map(({ ms }) => ms);
  return [
    { name: 'Event to the step after its wait, median', value: computePercentile(latencies, 50), unit: 'ms', max: 200 },
    { name: 'Event to the step after its wait, p99', value: computePercentile(latencies, 99), unit: 'ms' },
  ];
}

async function measureBurst(fixture: SmsFixture, { scaleCount }: ScenarioContext, runCount: number): Promise<Metric[]> {
  const { stack, api, gateway } = fixture;
  const [initialCount, startedAt] = [gateway.calls.length, performance.now()];
  await stack.query(`
    UPDATE journey_runs SET due_at = now() - interval '1 ms', state = jsonb_set(state, '{steps,pause,dueAt}', '0')
    WHERE journey_code = 'REMINDER'`);
  const latencies = await runAtRate(4, scaleCount(200), () => gateway.measureLatencyMs(api, { priority: 'critical' }));
  if (gateway.calls.length - initialCount >= runCount + latencies.length)
    throw new Error('Every run had sent its message before the last probe');
  // The remaining runs are abandoned, because they would take many minutes at the same rate.
  const callCount = gateway.calls.length - initialCount;
  assertCallCount(fixture, initialCount, callCount);
  const name = `critical behind ${formatCount(runCount)} due runs`;
  return [
    { name: `${name}, p99`, value: computePercentile(latencies, 99), unit: 'ms', max: 1_000 },
    { name: `${name}, maximum`, value: Math.max(...latencies), unit: 'ms' },
    {
      name: 'Due runs meanwhile',
      value: (1000 * (callCount - latencies.length)) / (performance.now() - startedAt),
      unit: '/s',
    },
  ];
}

export const measureJourneys: Scenario = async (context) => {
  const fixture = await startSmsFixture(context);
  const { api } = fixture;
  for (const [code, steps] of Object.entries(JOURNEYS)) await api.requestOrThrow('PUT', `/journeys/${code}`, { steps });
  const emptyCpuPercent = await measureIdleCpuPercent(fixture, context);
  const startMetrics = await measureStartRate(fixture, context);

  // The listeners start first, so that their workflows have left the worker's cache when their events arrive.
  const listenerIds = await runAtRate(20, context.scaleCount(100), () => startRun(api, 'LISTENER'));
  const runCount = context.scaleCount(20_000);
  await runConcurrently(CLIENT_COUNT, runCount, () => startRun(api, 'REMINDER'));
  await waitUntilIdle(fixture);
  const waitingCpuPercent = await measureIdleCpuPercent(fixture, context);
  return [
    ...startMetrics,
    { name: 'Idle CPU of all processes, no runs', value: emptyCpuPercent, unit: '% of core' },
    // The target allows for the noise between two samples.
    {
      name: `Idle CPU of all processes, ${formatCount(runCount)} waiting runs`,
      value: waitingCpuPercent,
      unit: '% of core',
      max: Number((emptyCpuPercent + 0.5).toFixed(1)),
    },
    ...(await measureEventLatency(fixture, listenerIds)),
    ...(await measureBurst(fixture, context, runCount)),
  ];
};
