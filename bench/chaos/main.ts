import { randomInt } from 'node:crypto';
import { Command } from 'commander';
import { checkKafkaAvailability } from '../../test/harness/kafka/broker.ts';
import { createInterruptSignal, createNumberParser, flushAndExit, isolateTempDirectory } from '../harness/cli.ts';
import { describeHardware, formatTable, getTargetStatus, type Metric } from '../harness/metrics.ts';
import { runInScope } from '../harness/scope.ts';
import { countRepeatsByFault, findViolations } from './checker.ts';
import { FAULT_KIND_COUNT } from './faults.ts';
import type { ChaosRecord } from './record.ts';
import { measureRecovery } from './recovery.ts';
import { type ChaosOptions, runChaos } from './run.ts';

const MAX_PRINTED_VIOLATIONS = 50;
const MIN_SECONDS_PER_FAULT = 3;

const command = new Command('npm run chaos --')
  .description('Send notifications while killing each component, and check for losses and unmarked duplicates')
  .option('--seed <number>', 'seed for the faults and the traffic', createNumberParser(0, 2 ** 32), randomInt(100_000))
  .option(
    '--notifications <count>',
    'minimum total, mostly in grouped batches',
    createNumberParser(1, 1_000_000),
    100_000,
  )
  .option('--seconds <count>', 'duration of the traffic', createNumberParser(1, 86_400), 240)
  .option('--per-second <count>', 'rate of submissions other than large batches', createNumberParser(1, 1_000), 5)
  .option('--faults <count>', 'number of faults to inject', createNumberParser(1, 500), FAULT_KIND_COUNT)
  .option('--keep <directory>', 'save the process logs, timelines and run record to this directory')
  .parse();
const { keep, ...runOptions } = command.opts<Omit<ChaosOptions, 'withKafka'> & { keep?: string }>();
if (runOptions.seconds < MIN_SECONDS_PER_FAULT * runOptions.faults) {
  command.error(`--seconds must be at least ${MIN_SECONDS_PER_FAULT} times --faults.`);
}

function buildWorstCaseMetric(name: string, durationsMs: number[], max: number): Metric[] {
  const value = Math.max(...durationsMs) / 1000;
  return durationsMs.length === 0 ? [] : [{ name: `${name} (worst of ${durationsMs.length})`, value, unit: 's', max }];
}

/** Prints the results, and returns whether every target was met. */
function reportResults(record: ChaosRecord): boolean {
  const violations = findViolations(record);
  const { resumedMs, resolvedMs, outageResumedMs } = measureRecovery(record);
  const messages = record.calls.filter(({ accepted }) => accepted).map(({ address, items }) => `${address} ${items}`);
  const statuses = record.reportedStates.flatMap(({ digestSize, status }) => (digestSize ? [] : status));
  const counts = {
    'Notifications accepted': record.acceptedNotifications.length,
    '  SENT': statuses.filter((status) => status === 'SENT').length,
    '  FAILED': statuses.filter((status) => status === 'FAILED').length,
    Digests: record.reportedStates.length - statuses.length,
    'Journey runs': record.acceptedRuns.length,
    '  EXITED': record.reportedRuns.filter(({ status }) => status === 'EXITED').length,
    'Gateway calls': record.calls.length,
    'Duplicate messages': messages.length - new Set(messages).size,
    'Most repeats for one kill': Math.max(0, ...countRepeatsByFault(record).values()),
    'Duplicate final events': record.events.length - new Set(record.events.map(({ eventId }) => eventId)).size,
  };
  const metrics: Metric[] = [
    ...Object.entries(counts).map(([name, value]) => ({ name, value, unit: '' })),
    { name: 'Invariant violations', value: violations.length, unit: '', max: 0 },
    ...buildWorstCaseMetric('Time to resume sending after both workers restart', resumedMs, 5),
    ...buildWorstCaseMetric('Time to resolve calls in progress after a restart', resolvedMs, 30),
    ...buildWorstCaseMetric('Time to resume sending after a gateway outage', outageResumedMs, 10),
  ];
  console.log(`\n${formatTable(metrics)}\n`);
  for (const [rule, { length }] of Map.groupBy(violations, (violation) => violation.rule))
    console.log(`${length} × ${rule}`);
  for (const { rule, subject } of violations.slice(0, MAX_PRINTED_VIOLATIONS)) console.log(`${rule}: ${subject}`);
  return metrics.every((metric) => getTargetStatus(metric) !== 'MISSED');
}

isolateTempDirectory();
const kafka = checkKafkaAvailability({ java: true });
console.log(`${describeHardware()}\nSeed ${runOptions.seed}`);
if (!kafka.available) console.log(`Running without Kafka. ${kafka.reason}`);
const options = { ...runOptions, withKafka: kafka.available, outputDirectory: keep, log: console.log };
const timeoutMs = 600_000 + 1_000 * runOptions.seconds + 10 * runOptions.notifications + 60_000 * runOptions.faults;
try {
  const record = await runInScope({ timeoutMs, signal: createInterruptSignal() }, (scope) => runChaos(scope, options));
  flushAndExit(reportResults(record));
} catch (error) {
  console.error(error);
  flushAndExit(false);
}
