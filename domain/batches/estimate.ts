import { PRIORITIES, type Priority } from '../notification/notification.ts';
import { type Demand, simulateRateLimit } from './rate-limit-simulation.ts';
import type { WorkloadSegment } from './workload.ts';

export const ESTIMATE_BASES = ['RATE_LIMIT', 'PROGRESS', 'SCHEDULE'] as const;

/** The rows of a batch, or of a queue partition that belongs to no batch. Times are epoch milliseconds. */
export interface Backlog {
  workload: readonly WorkloadSegment[];
  queuedCount: number;
  acceptedAt: number;
  /** When a paused batch was last resumed, and how many rows had ended by then. */
  resumption?: { at: number; endedCount: number };
}

export interface RateLimit {
  providerName: string;
  getRatePerSecond(priority: Priority): number;
}

export interface BatchEstimate {
  finishesAt: Date;
  basis: (typeof ESTIMATE_BASES)[number];
  expiringRows: number;
  provider: string | null;
  otherMessages: number;
}

function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

function countRows(segments: readonly WorkloadSegment[]): number {
  return sum(segments.map(({ rowCount }) => rowCount));
}

/** Assumes that rows end in order of release, and that among due rows those without a rate limit end first. */
function listQueuedSegments(backlog: Backlog, limits: readonly RateLimit[], now: number): WorkloadSegment[] {
  const getRank = ({ firstReleaseAt, providerNames }: WorkloadSegment): number =>
    firstReleaseAt <= now && !limits.some(({ providerName }) => providerNames.includes(providerName))
      ? -1
      : firstReleaseAt;
  let endedCount = countRows(backlog.workload) - backlog.queuedCount;
  return backlog.workload
    .toSorted((left, right) => getRank(left) - getRank(right))
    .flatMap((segment) => {
      const rowCount = segment.rowCount - Math.max(0, endedCount);
      endedCount -= segment.rowCount;
      return rowCount > 0 ? { ...segment, rowCount } : [];
    });
}

/** A default lifetime starts at the release, and starts again when the batch is resumed. */
function getExpiry({ acceptedAt, resumption }: Backlog, segment: WorkloadSegment): number {
  return segment.expiresAt ?? Math.max(resumption?.at ?? acceptedAt, segment.lastReleaseAt) + segment.lifetimeMs;
}

function listDemands(backlog: Backlog, segments: readonly WorkloadSegment[], providerName: string): Demand[] {
  return segments
    .map((segment) => ({
      rowCount: segment.rowCount,
      callsPerRow: segment.providerNames.filter((name) => name === providerName).length,
      priority: segment.priority,
      releaseAt: segment.firstReleaseAt,
      expiresAt: getExpiry(backlog, segment),
    }))
    .filter(({ callsPerRow }) => callsPerRow > 0);
}

/** Returns one estimate for each queue, or undefined for a queue that makes no call to the provider. */
function estimateFromRateLimit(queues: readonly Demand[][], limit: RateLimit, now: number) {
  return simulateRateLimit(queues, limit.getRatePerSecond, now).map(
    ({ endsAt, expiredRowCount }, index): BatchEstimate | undefined => {
      const [firstDemand] = queues[index] ?? [];
      if (!firstDemand) return undefined;
      const competingDemands = queues
        .toSpliced(index, 1)
        .flat()
        .filter(({ releaseAt }) => releaseAt < endsAt)
        .filter(({ priority }) => PRIORITIES.indexOf(priority) <= PRIORITIES.indexOf(firstDemand.priority));
      return {
        finishesAt: new Date(Math.ceil(endsAt)),
        basis: 'RATE_LIMIT',
        expiringRows: expiredRowCount,
        provider: limit.providerName,
        otherMessages: sum(competingDemands.map(({ rowCount, callsPerRow }) => rowCount * callsPerRow)),
      };
    },
  );
}

/** Extrapolates the progress since the acceptance, the resumption or the release that the batch has reached. */
function extrapolateProgress({ workload, queuedCount, acceptedAt, resumption }: Backlog, now: number) {
  const endedCount = countRows(workload) - queuedCount;
  const dueSegments = workload.filter(({ firstReleaseAt }) => firstReleaseAt <= now);
  const checkpoints = dueSegments.map(({ firstReleaseAt }) => ({
    at: Math.max(acceptedAt, firstReleaseAt),
    endedCount: countRows(dueSegments.filter((segment) => segment.firstReleaseAt < firstReleaseAt)),
  }));
  const [checkpoint] = [...checkpoints, ...(resumption ? [resumption] : [])]
    .filter((candidate) => candidate.endedCount <= endedCount)
    .sort((left, right) => right.at - left.at || right.endedCount - left.endedCount);
  if (!checkpoint || checkpoint.endedCount === endedCount) return undefined;
  const msPerRow = Math.max(0, now - checkpoint.at) / (endedCount - checkpoint.endedCount);
  return now + Math.max(0, countRows(dueSegments) - endedCount) * msPerRow;
}

function createUnlimitedEstimate(finishesAt: number, basis: BatchEstimate['basis']): BatchEstimate {
  return { finishesAt: new Date(Math.ceil(finishesAt)), basis, expiringRows: 0, provider: null, otherMessages: 0 };
}

/**
 * Estimates when the last row of each backlog is sent or expires: from the rate limits that it shares with the other
 * backlogs, or else from its progress. An estimate is null if the backlog is empty, or if neither applies yet.
 */
export function estimateBacklogs(
  backlogs: readonly Backlog[],
  limits: readonly RateLimit[],
  now: number,
): (BatchEstimate | null)[] {
  const queues = backlogs.map((backlog) => ({ backlog, segments: listQueuedSegments(backlog, limits, now) }));
  const estimatesByLimit = limits.map((limit) =>
    estimateFromRateLimit(
      queues.map(({ backlog, segments }) => listDemands(backlog, segments, limit.providerName)),
      limit,
      now,
    ),
  );
  return queues.map(({ backlog, segments }, index) => {
    if (segments.length === 0) return null;
    const lastReleaseAt = Math.max(
      ...segments.map((segment) => Math.min(segment.lastReleaseAt, getExpiry(backlog, segment))),
    );
    const limited = estimatesByLimit
      .flatMap((estimates) => estimates[index] ?? [])
      .sort((left, right) => right.expiringRows - left.expiringRows || +right.finishesAt - +left.finishesAt);
    if (limited[0]) {
      const finishesAt = new Date(Math.max(lastReleaseAt, ...limited.map((estimate) => +estimate.finishesAt)));
      return { ...limited[0], finishesAt };
    }
    const extrapolatedAt = extrapolateProgress(backlog, now);
    if (lastReleaseAt > (extrapolatedAt ?? now)) return createUnlimitedEstimate(lastReleaseAt, 'SCHEDULE');
    if (extrapolatedAt === undefined) return null;
    // No row outlasts its expiry, however slow the progress was.
    const lastExpiry = Math.max(now, ...segments.map((segment) => getExpiry(backlog, segment)));
    return createUnlimitedEstimate(Math.min(extrapolatedAt, lastExpiry), 'PROGRESS');
  });
}

export function listEstimateWarnings(estimate: BatchEstimate | null): string[] {
  if (!estimate?.expiringRows) return [];
  const { expiringRows, provider, otherMessages } = estimate;
  const backlogClause = otherMessages > 0 ? `, which ${otherMessages} other queued messages share` : '';
  return [
    `About ${expiringRows} rows will expire before they are sent, because of the rate limit of provider ${provider}${backlogClause}. Raise its ratePerSecond, or use a later expiresAt`,
  ];
}
