import { PRIORITIES, type Priority } from '../notification/notification.ts';

/** Calls to one provider that are due from `releaseAt`, and are dropped at `expiresAt`. */
export interface Demand {
  rowCount: number;
  callsPerRow: number;
  priority: Priority;
  releaseAt: number;
  expiresAt: number;
}

export interface QueueOutcome {
  /** When the queue's last row is sent or expires. */
  endsAt: number;
  expiredRowCount: number;
}

interface SimulatedQueue extends QueueOutcome {
  /** In order of release. */
  demands: (Demand & { remainingCalls: number })[];
}

/**
 * Simulates one provider's rate limit as the dispatcher applies it: the highest priority that has due rows is served,
 * and its queues share the rate equally. Each step ends at a release, an expiry or the completion of a demand.
 */
export function simulateRateLimit(
  demandsByQueue: readonly (readonly Demand[])[],
  getRatePerSecond: (priority: Priority) => number,
  now: number,
): QueueOutcome[] {
  const queues: SimulatedQueue[] = demandsByQueue.map((demands) => ({
    endsAt: now,
    expiredRowCount: 0,
    demands: demands
      .map((demand) => ({ ...demand, remainingCalls: demand.rowCount * demand.callsPerRow }))
      .sort((left, right) => left.releaseAt - right.releaseAt),
  }));
  for (let time = now; queues.some(({ demands }) => demands.length > 0);) {
    const heads = queues.flatMap((queue) => (queue.demands[0] ? { queue, demand: queue.demands[0] } : []));
    const dueHeads = heads.filter(({ demand }) => demand.releaseAt <= time);
    const priority = PRIORITIES.find((candidate) => dueHeads.some(({ demand }) => demand.priority === candidate));
    const servedHeads = dueHeads.filter(({ demand }) => demand.priority === priority);
    const callsPerMs = priority ? getRatePerSecond(priority) / 1000 / servedHeads.length : 0;
    const completionTimes = new Map(
      servedHeads.map(({ demand }) => [demand, time + demand.remainingCalls / callsPerMs]),
    );
    const eventTimes = heads.map(({ demand }) =>
      Math.min(
        demand.expiresAt,
        demand.releaseAt > time ? demand.releaseAt : (completionTimes.get(demand) ?? Number.POSITIVE_INFINITY),
      ),
    );
    const nextTime = Math.max(time, Math.min(...eventTimes));
    for (const { demand } of servedHeads) demand.remainingCalls -= (nextTime - time) * callsPerMs;
    time = nextTime;
    for (const { queue, demand } of heads) {
      const isComplete = (completionTimes.get(demand) ?? Number.POSITIVE_INFINITY) <= time;
      if (!isComplete && demand.expiresAt > time) continue;
      if (!isComplete) queue.expiredRowCount += demand.remainingCalls / demand.callsPerRow;
      queue.endsAt = time;
      queue.demands.shift();
    }
  }
  return queues.map(({ endsAt, expiredRowCount }) => ({ endsAt, expiredRowCount: Math.round(expiredRowCount) }));
}
