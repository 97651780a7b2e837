import { randomInt, randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { type PollingLoop, startPollingLoop } from '../../lib/polling-loop.ts';
import type { ServiceContext } from '../../services/context.ts';
import { countBusyRuns, findDueRunPartitions } from '../../store/cross-tenant.ts';
import { type ClaimedRun, claimDueRuns, type RunPartition } from '../../store/journeys/run-claims.ts';

/** The runs that one process executes at once. More would queue in the worker, ahead of critical notifications. */
const MAX_BUSY_RUNS = 12;
/** The precision of a run's timers. An input wakes the scheduler at once. */
const POLL_INTERVAL_MS = 500;
const BACKLOG_POLL_INTERVAL_MS = 40;

/** Returns the partitions with a random one first, so that each has an equal chance of the permits that are free. */
function rotateRandomly(partitions: RunPartition[]): RunPartition[] {
  const start = randomInt(partitions.length);
  return [...partitions.slice(start), ...partitions.slice(0, start)];
}

/** Wakes the workflows of due runs. Its idle cost depends on the number of journeys, and not on the number of runs. */
export function startRunScheduler(
  { store, log }: ServiceContext,
  wakeWorkflow: (run: ClaimedRun) => Promise<void>,
): PollingLoop {
  const ownerId = randomUUID();

  async function claimRuns(partitions: RunPartition[]): Promise<ClaimedRun[]> {
    const permitCount = MAX_BUSY_RUNS - (await countBusyRuns(store, ownerId));
    const claimed: ClaimedRun[] = [];
    for (const [index, partition] of rotateRandomly(partitions).entries()) {
      const share = Math.ceil((permitCount - claimed.length) / (partitions.length - index));
      if (share <= 0) break;
      claimed.push(...(await claimDueRuns(store, ownerId, partition, share)));
    }
    return claimed;
  }

  const loop = startPollingLoop(log, {
    name: 'Waking journey runs',
    intervalMs: POLL_INTERVAL_MS,
    async run() {
      const partitions = await findDueRunPartitions(store);
      if (partitions.length === 0) return false;
      const claimed = await claimRuns(partitions);
      // If a signal fails, its claim expires and the run is due again.
      await (claimed.length > 0 ? Promise.all(claimed.map(wakeWorkflow)) : setTimeout(BACKLOG_POLL_INTERVAL_MS));
      return true;
    },
  });
  store.listeners.onJourneyRunDue = loop.wake;
  return loop;
}
