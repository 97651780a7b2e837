import { cp, mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { MAX_GROUPED_IN_FLIGHT } from '../../services/groups/process-group.ts';
import { createTopic } from '../../test/harness/kafka/admin.ts';
import { waitUntil } from '../../test/harness/wait-until.ts';
import { MAX_IN_FLIGHT } from '../../worker/dispatch/permits.ts';
import type { Scope } from '../harness/scope.ts';
import { startStack } from '../harness/stack.ts';
import { runAtRate } from '../harness/timing.ts';
import { type Cluster, startCluster } from './cluster.ts';
import { injectFault, planFaults } from './faults.ts';
import { MAX_ATTEMPTS } from './gateway.ts';
import { listStepNotifications } from './journey.ts';
import { FINAL_EVENT_TOPICS, readFinalEvents, readReportedRuns, readReportedStates } from './observations.ts';
import { getSeededRandom } from './random.ts';
import type { AcceptedNotification, ChaosRecord, Fault, FinalEvent, ReportedRun } from './record.ts';
import { submitLargeBatch, submitTraffic } from './traffic.ts';

/** Far longer than any recovery. The checker reports notifications and runs that are still incomplete after it. */
const COMPLETION_TIMEOUT_MS = 240_000;
const POLL_INTERVAL_MS = 1_000;
/** Short enough that every fault interrupts a large batch. */
const BATCH_INTERVAL_SECONDS = 4;

export interface ChaosOptions {
  seed: number;
  /** The minimum total. Large grouped batches supply what the traffic mix does not. */
  notifications: number;
  /** The duration of the traffic. If the machine cannot keep up, recovery times include the time to drain a backlog. */
  seconds: number;
  /** The rate of the traffic mix, in which a small batch, a journey or the members of a digest count as one. */
  perSecond: number;
  faults: number;
  withKafka: boolean;
  /** Receives the logs, the timelines and the record. */
  outputDirectory?: string;
  log?(line: string): void;
}

/** Submits the traffic mix and the large batches of one round, each at a constant rate. */
async function submitRound(cluster: Cluster, options: ChaosOptions, round: number): Promise<AcceptedNotification[]> {
  const { seed, notifications, seconds, perSecond, faults } = options;
  const roundSeconds = seconds / faults;
  const submissionCount = Math.ceil(roundSeconds * perSecond);
  const batchCount = Math.ceil(roundSeconds / BATCH_INTERVAL_SECONDS);
  const rowCount = Math.max(1, Math.ceil((notifications / faults - submissionCount) / batchCount));
  const accepted = await Promise.all([
    runAtRate(perSecond, submissionCount, (index) => submitTraffic(cluster, seed, round * submissionCount + index)),
    runAtRate(batchCount / roundSeconds, batchCount, (index) =>
      submitLargeBatch(cluster, seed, (round * batchCount + index) * rowCount, rowCount),
    ),
  ]);
  return accepted.flat(2);
}

/** Splits the traffic into one round per fault, and injects each fault after 20 to 50% of its round. */
async function sendUnderFaults(cluster: Cluster, options: ChaosOptions): Promise<[AcceptedNotification[], Fault[]]> {
  const { seed, seconds, withKafka, log } = options;
  const plan = planFaults(seed, options.faults, withKafka);
  let acceptedNotifications: AcceptedNotification[] = [];
  const faults: Fault[] = [];
  for (const [round, faultKind] of plan.entries()) {
    const faultDelayMs = ((0.2 + 0.3 * getSeededRandom(seed, 'faultTime', round)) * seconds * 1000) / plan.length;
    const [accepted, fault] = await Promise.all([
      submitRound(cluster, options, round),
      setTimeout(faultDelayMs).then(() => injectFault(cluster, faultKind, getSeededRandom(seed, 'faultTarget', round))),
    ]);
    acceptedNotifications = acceptedNotifications.concat(accepted);
    faults.push(fault);
    log?.(`Fault ${round + 1} of ${plan.length}: ${fault.kind}; ${acceptedNotifications.length} accepted`);
  }
  return [acceptedNotifications, faults];
}

async function waitForEndedRuns(cluster: Cluster): Promise<ReportedRun[]> {
  const areAllEnded = async (): Promise<boolean> =>
    (await cluster.api.listItems('/journey-runs?status=RUNNING&limit=1')).length === 0;
  await waitUntil('all journey runs to end', areAllEnded, COMPLETION_TIMEOUT_MS).catch(() => {});
  return readReportedRuns(cluster);
}

async function waitForFinalEvents(cluster: Cluster, count: number): Promise<FinalEvent[]> {
  const countQuery = `SELECT count(digest_size)::integer AS digests, count(ended_at)::integer AS ended FROM notifications`;
  async function readEventsIfComplete(): Promise<FinalEvent[] | undefined> {
    await setTimeout(POLL_INTERVAL_MS);
    const [{ digests = 0, ended = 0 } = {}] = await cluster.stack.query<{ digests: number; ended: number }>(countQuery);
    if (ended < count + digests) return undefined;
    const events = await readFinalEvents(cluster);
    return new Set(events.map(({ notificationId }) => notificationId)).size >= ended ? events : undefined;
  }
  return waitUntil('all notifications to complete', readEventsIfComplete, COMPLETION_TIMEOUT_MS).catch(() =>
    readFinalEvents(cluster),
  );
}

export async function runChaos(scope: Scope, options: ChaosOptions): Promise<ChaosRecord> {
  const { seed, withKafka, outputDirectory } = options;
  const stack = await startStack({ scope });
  if (outputDirectory) {
    const { dataDir } = stack.servers;
    const filter = (path: string): boolean => path === dataDir || path.endsWith('.log');
    scope.defer(() => cp(dataDir, outputDirectory, { recursive: true, filter }));
  }
  const cluster = await startCluster(stack, seed, withKafka);
  for (const topic of FINAL_EVENT_TOPICS) if (cluster.broker) await createTopic(cluster.broker.brokers, topic);

  const [submittedNotifications, faults] = await sendUnderFaults(cluster, options);
  const runs = { acceptedRuns: cluster.acceptedRuns, reportedRuns: await waitForEndedRuns(cluster) };
  const acceptedNotifications = submittedNotifications.concat(
    listStepNotifications(runs.acceptedRuns, runs.reportedRuns),
  );
  const events = await waitForFinalEvents(cluster, acceptedNotifications.length);
  const calls = cluster.gateway.listCalls();
  const messagesByAddress = Map.groupBy(
    calls.filter(({ accepted }) => accepted),
    ({ address }) => address,
  );
  const repeated = acceptedNotifications.filter(({ address }) => (messagesByAddress.get(address)?.length ?? 0) > 1);
  const reportedStates = await readReportedStates(cluster, new Set(repeated.map(({ id }) => id)));
  const observations = { calls, events, reportedStates, crashedRoles: cluster.crashedRoles };
  const record = {
    acceptedNotifications,
    faults,
    ...runs,
    ...observations,
    maxAttempts: MAX_ATTEMPTS,
    maxInFlightPerWorker: MAX_GROUPED_IN_FLIGHT + MAX_IN_FLIGHT,
  };
  if (outputDirectory) {
    const timeline = await stack.query('SELECT * FROM timeline ORDER BY position');
    await mkdir(outputDirectory, { recursive: true });
    await writeFile(join(outputDirectory, 'record.json'), JSON.stringify(record, null, 1));
    await writeFile(join(outputDirectory, 'timeline.json'), JSON.stringify(timeline, null, 1));
  }
  return record;
}
