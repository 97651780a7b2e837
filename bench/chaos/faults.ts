import { setTimeout } from 'node:timers/promises';
import type { Role } from '../../app/settings.ts';
import { buildRunWorkflowId } from '../../domain/journeys/ids.ts';
import type { RunRef } from '../../domain/journeys/run.ts';
import { buildGroupWorkflowId, buildWorkflowId } from '../../domain/notification/ids.ts';
import { GATEWAY_TIMEOUT_MS } from '../../providers/provider.ts';
import { waitUntil } from '../../test/harness/wait-until.ts';
import { getTimestampMs } from '../harness/timing.ts';
import type { Cluster } from './cluster.ts';
import { type GatewayMode, SLOW_RESPONSE_DELAY_MS } from './gateway.ts';
import { getSeededRandom } from './random.ts';
import type { Fault } from './record.ts';

const MAX_DOWNTIME_MS = 2_000;
/** Outlasts three timeouts, which would fail a message if each one counted against it. */
const HANG_DURATION_MS = 3 * GATEWAY_TIMEOUT_MS + 5_000;
const TERMINATION_BATCH_SIZE = 5;

interface FaultKind
  extends Partial<Pick<Fault, 'interruptedWorkerCount' | 'killsWorker' | 'haltsSending' | 'isGatewayOutage'>> {
  kind: string;
  requiresKafka?: boolean;
  /** Defaults to a random time of at most `MAX_DOWNTIME_MS`. */
  downtimeMs?: number;
  /** Runs before a fault that interrupts calls. By default, it waits until one is in flight. */
  prepare?(cluster: Cluster): unknown;
  /** `random`, in [0, 1), selects the replica. */
  inject(cluster: Cluster, random: number): unknown;
  recover(cluster: Cluster): unknown;
}

function createKillFault(role: Role, target: 'one' | 'both'): Pick<FaultKind, 'inject' | 'recover'> {
  return {
    inject({ replicas }, random) {
      const candidates = replicas.filter((replica) => replica.role === role);
      const targets = candidates.filter(
        (_, index) => target === 'both' || index === Math.floor(random * candidates.length),
      );
      return Promise.all(targets.map(({ kill }) => kill()));
    },
    recover: ({ replicas }) => Promise.all(replicas.filter(({ server }) => !server).map(({ restart }) => restart())),
  };
}

function createGatewayOutage(mode: GatewayMode): Omit<FaultKind, 'kind'> {
  return {
    inject: ({ gateway }) => Object.assign(gateway, { mode }),
    recover({ gateway }) {
      gateway.mode = 'normal';
      return gateway.waitForCall();
    },
    haltsSending: true,
    isGatewayOutage: true,
  };
}

/** Delays responses until shortly before the first one is due, so that the next kill interrupts the most calls. */
async function accumulateCallsInFlight({ gateway }: Cluster): Promise<void> {
  gateway.mode = 'slow';
  await gateway.waitForCall();
  await setTimeout(0.9 * SLOW_RESPONSE_DELAY_MS);
  gateway.mode = 'normal';
}

/** Terminates the newest individual, group and journey workflows, and retries until at least one of them was still running. */
function terminateWorkflows({ stack, temporal }: Cluster): Promise<unknown> {
  return waitUntil('a workflow to terminate', async () => {
    const newest = await stack.query<{ tenant: string; id: string; groupId: string | null }>(
      `SELECT tenant, id, "groupId" FROM (
         SELECT tenant_id AS tenant, notification_id AS id, group_id AS "groupId",
           row_number() OVER (PARTITION BY group_id IS NULL ORDER BY number DESC) AS rank
         FROM queue WHERE started) ranked
       WHERE rank <= $1`,
      TERMINATION_BATCH_SIZE,
    );
    const workflowIds = new Set(
      newest.map(({ tenant, id, groupId }) =>
        groupId ? buildGroupWorkflowId({ tenant, groupId }) : buildWorkflowId({ tenant, id }),
      ),
    );
    const runs = await stack.query<RunRef>(
      "SELECT tenant_id AS tenant, id FROM journey_runs WHERE status = 'RUNNING' ORDER BY started_at DESC LIMIT $1",
      TERMINATION_BATCH_SIZE,
    );
    const terminations = [...workflowIds, ...runs.map(buildRunWorkflowId)].map((workflowId) =>
      temporal.workflow.getHandle(workflowId).terminate('Chaos'),
    );
    return (await Promise.allSettled(terminations)).some(({ status }) => status === 'fulfilled');
  });
}

const FAULT_KINDS: FaultKind[] = [
  { kind: 'kill -9 of a worker', ...createKillFault('worker', 'one'), interruptedWorkerCount: 1, killsWorker: true },
  {
    kind: 'kill -9 of a worker with a slow gateway',
    prepare: accumulateCallsInFlight,
    ...createKillFault('worker', 'one'),
    interruptedWorkerCount: 1,
    killsWorker: true,
  },
  {
    kind: 'kill -9 of both workers',
    ...createKillFault('worker', 'both'),
    interruptedWorkerCount: 2,
    killsWorker: true,
    haltsSending: true,
  },
  { kind: 'kill -9 of an API', ...createKillFault('api', 'one') },
  { kind: 'kill -9 of a consumer', ...createKillFault('consumer', 'one'), requiresKafka: true },
  {
    kind: 'kill -9 of Temporal',
    inject: ({ stack }) => stack.servers.temporal.kill(),
    recover: ({ stack }) => stack.scope.acquire(stack.servers.restartTemporal),
    haltsSending: true,
  },
  {
    kind: 'kill -9 of PostgreSQL',
    inject: ({ stack }) => stack.servers.postgres.kill(),
    recover: ({ stack }) => stack.scope.acquire(stack.servers.restartPostgres),
    interruptedWorkerCount: 2,
    haltsSending: true,
  },
  {
    kind: 'kill -9 of the broker',
    inject: ({ broker }) => broker?.kill(),
    recover: ({ broker }) => broker?.restart(),
    requiresKafka: true,
  },
  { kind: 'terminated workflows', inject: terminateWorkflows, recover: () => {} },
  { kind: 'gateway outage', ...createGatewayOutage('down') },
  { kind: 'hanging gateway', ...createGatewayOutage('hanging'), downtimeMs: HANG_DURATION_MS },
];

export const FAULT_KIND_COUNT = FAULT_KINDS.length;

/** Concatenates seeded permutations of all fault kinds, up to `count` faults. */
export function planFaults(seed: number, count: number, withKafka: boolean): FaultKind[] {
  const kinds = FAULT_KINDS.filter(({ requiresKafka }) => withKafka || !requiresKafka);
  const plan: FaultKind[] = [];
  while (plan.length < count) {
    const getSortKey = ({ kind }: FaultKind): number => getSeededRandom(seed, 'faultOrder', plan.length, kind);
    plan.push(...kinds.toSorted((left, right) => getSortKey(left) - getSortKey(right)));
  }
  return plan.slice(0, count);
}

export async function injectFault(cluster: Cluster, faultKind: FaultKind, random: number): Promise<Fault> {
  const {
    kind,
    interruptedWorkerCount = 0,
    killsWorker = false,
    haltsSending = false,
    isGatewayOutage = false,
  } = faultKind;
  if (interruptedWorkerCount > 0) await (faultKind.prepare?.(cluster) ?? cluster.gateway.waitForCall());
  const at = getTimestampMs();
  await faultKind.inject(cluster, random);
  await setTimeout(faultKind.downtimeMs ?? MAX_DOWNTIME_MS * (0.25 + 0.75 * random));
  const restartedAt = getTimestampMs();
  await faultKind.recover(cluster);
  return {
    kind,
    at,
    restartedAt,
    recoveredAt: getTimestampMs(),
    interruptedWorkerCount,
    killsWorker,
    haltsSending,
    isGatewayOutage,
  };
}
