import { writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { Argument, Command } from 'commander';
import { hasProcFilesystem } from '../cli/dev/embedded/processes.ts';
import { createInterruptSignal, createNumberParser, flushAndExit, isolateTempDirectory } from './harness/cli.ts';
import { describeHardware, formatTable, getTargetStatus, type Metric } from './harness/metrics.ts';
import { runInScope } from './harness/scope.ts';
import type { Scenario } from './harness/stack.ts';
import { measureAttachments } from './scenarios/attachments.ts';
import { measureBackpressure } from './scenarios/backpressure.ts';
import { BULK_SCENARIOS, measureMillionRows } from './scenarios/bulk.ts';
import { measureEvents } from './scenarios/events.ts';
import { measureFrozenDatabase } from './scenarios/frozen-database.ts';
import { measureIdle } from './scenarios/idle.ts';
import { measureBatchUpload, measureKafkaIntake, measureRestIntake, measureUnpacking } from './scenarios/intake.ts';
import { measureJourneys } from './scenarios/journeys.ts';
import { measureLargeBatch } from './scenarios/large-batch.ts';
import { measureLatency, measurePriority } from './scenarios/latency.ts';
import { measureOperations } from './scenarios/operations.ts';
import { LARGE_BODY_LOADS, measureOverload, STALLED_BODY_LOADS } from './scenarios/overload.ts';
import { measureInbox, measureLargeDatabase } from './scenarios/queries.ts';
import { compareWithBaseline, compareWithNormalRate, STRESS_CONDITIONS } from './scenarios/throughput.ts';

const SCENARIO_TIMEOUT_MS = 40 * 60_000;

/** Keyed by command-line name, in execution order. */
const SCENARIOS: Record<string, Scenario> = {
  throughput: compareWithBaseline({ roundSize: 500, minRatio: 0.8 }),
  // A receipt that arrived before its workflow waits would need no signal, which would inflate the rate.
  receipts: compareWithBaseline({ roundSize: 300, minRatio: 0.85, receiptDelayMs: 1_000 }),
  ...BULK_SCENARIOS,
  'bulk-million': measureMillionRows,
  backpressure: measureBackpressure,
  events: measureEvents,
  latency: measureLatency,
  intake: measureRestIntake,
  kafka: measureKafkaIntake,
  priority: measurePriority,
  journeys: measureJourneys,
  'slow-gateway': compareWithNormalRate(STRESS_CONDITIONS.slowGateway),
  failover: compareWithNormalRate(STRESS_CONDITIONS.failover),
  tenants: compareWithNormalRate(STRESS_CONDITIONS.coldTenants),
  'large-bodies': measureOverload(LARGE_BODY_LOADS),
  'stalled-bodies': measureOverload(STALLED_BODY_LOADS),
  'frozen-database': measureFrozenDatabase,
  idle: measureIdle,
  batch: measureBatchUpload,
  unpack: measureUnpacking,
  'large-batch': measureLargeBatch,
  attachments: measureAttachments,
  inbox: measureInbox,
  large: measureLargeDatabase,
  operations: measureOperations,
};

/** Arguments that select more than one scenario. */
const SCENARIO_GROUPS: Record<string, string[]> = {
  bulk: Object.keys(BULK_SCENARIOS),
  'bulk-million': ['bulk-sms', 'bulk-million'],
};
const DEFAULT_SCENARIOS = Object.keys(SCENARIOS).filter((name) => name !== 'bulk-million');

const command = new Command('npm run bench --')
  .description('Measure Tidings against its targets, using dedicated servers on loopback')
  .addArgument(
    new Argument('[scenario...]', 'scenarios to run (default: all but bulk-million)').choices([
      'bulk',
      ...Object.keys(SCENARIOS),
    ]),
  )
  .option('--scale <factor>', 'multiply every count by this factor', createNumberParser(0.001, 20), 1)
  .option(
    '--baseline-rate <rate>',
    'bulk scenarios: use this many workflows per second instead of measuring the baseline',
    createNumberParser(1, 100_000),
  )
  .option('--json <file>', 'also write the results to this file')
  .option(
    '--profile <directory>',
    'write CPU profiles of each Tidings process, and SQL statement times of bulk scenarios, to this directory (adds overhead)',
  )
  .parse();
const { scale, baselineRate, json, profile } = command.opts<{
  scale: number;
  baselineRate?: number;
  json?: string;
  profile?: string;
}>();
if (!hasProcFilesystem) command.error('The benchmark requires Linux: it reads CPU time and memory from /proc.');

isolateTempDirectory();
const signal = createInterruptSignal();
const scaleCount = (count: number): number => Math.ceil(count * scale);
const hardware = describeHardware();
console.log(scale === 1 ? hardware : `${hardware}\nScale ${scale}. The targets apply to scale 1.`);

const selectedNames =
  command.args.length > 0 ? command.args.flatMap((name) => SCENARIO_GROUPS[name] ?? name) : DEFAULT_SCENARIOS;
const results: { scenario: string; seconds: number; metrics: Metric[]; error?: string }[] = [];
for (const [name, runScenario] of Object.entries(SCENARIOS)) {
  if (signal.aborted || !selectedNames.includes(name)) continue;
  const startedAt = Date.now();
  const profileDirectory = profile && resolve(profile, name);
  const limits = { timeoutMs: SCENARIO_TIMEOUT_MS * Math.max(1, scale), signal };
  const { metrics, error } = await runInScope(limits, (scope) =>
    runScenario({ scope, scaleCount, baselineRate, profileDirectory }),
  ).then(
    (measured) => ({
      metrics: measured.map((metric) => ({ ...metric, status: getTargetStatus(metric) })),
      error: undefined,
    }),
    ({ message, cause }: Error) => ({ metrics: [], error: [message, cause].filter(Boolean).join(': ') }),
  );
  const seconds = Math.round((Date.now() - startedAt) / 1000);
  results.push({ scenario: name, seconds, metrics, error });
  console.log(`\n${name} (${seconds} s)\n${error ? `  FAILED: ${error}` : formatTable(metrics)}`);
}

const statuses = results.flatMap(({ metrics }) => metrics.flatMap((metric) => getTargetStatus(metric) ?? []));
console.log(`\n${statuses.filter((status) => status === 'met').length} of ${statuses.length} targets met.`);
if (json) await writeFile(json, `${JSON.stringify({ hardware, scale, results }, null, 2)}\n`);
// Targets depend on the machine, so only a scenario that throws fails the command.
flushAndExit(results.every(({ error }) => !error));
