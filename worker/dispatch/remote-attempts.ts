import type { Logger } from '../../lib/logger.ts';
import { type PollingLoop, startPollingLoop } from '../../lib/polling-loop.ts';
import { readFirstAttemptStates } from '../../store/queue/first-attempts.ts';
import { hasUnattemptedMembers } from '../../store/queue/groups.ts';
import type { Store } from '../../store/store.ts';
import type { Permits } from './permits.ts';

const ACTIVE_INTERVAL_MS = 50;
const IDLE_INTERVAL_MS = 10_000;

/**
 * Follows the first attempts of workflows that were not started eagerly, and updates their permits. Another worker may
 * run them, so only the database shows their progress. Call `wake` after `markRemote`.
 */
export function startRemoteAttemptMonitor(store: Store, permits: Permits, log: Logger): PollingLoop {
  const loop = startPollingLoop(log, {
    name: 'Reading first attempts',
    intervalMs: IDLE_INTERVAL_MS,
    minDelayMs: ACTIVE_INTERVAL_MS,
    async run() {
      for (const [tenant, refs] of Map.groupBy(permits.listRemoteWorkflows(), (ref) => ref.tenant)) {
        const states = await readFirstAttemptStates(
          store,
          tenant,
          refs.map(({ id }) => id),
        );
        for (const ref of refs) {
          const state = states.get(ref.id) ?? 'done';
          if (state === 'done') permits.releasePermit(ref);
          else if (state === 'calling') permits.markRemoteAttemptStarted(ref);
        }
        loop.wake();
      }
      for (const ref of permits.groups.listRemoteGroups()) {
        if (!(await hasUnattemptedMembers(store, ref))) permits.groups.releasePermit(ref);
        loop.wake();
      }
      return false;
    },
  });
  return loop;
}
