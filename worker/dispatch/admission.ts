import {
  getPartitionId,
  hashProviderVersions,
  parsePartitionKey,
  type QueuePartition,
} from '../../domain/notification/queue-partition.ts';
import { countAdmissibleRows, getRatePerSecond, type ProviderLoad } from '../../domain/providers/availability.ts';
import type { ProviderAccount } from '../../domain/providers/provider-account.ts';
import type { ProviderMonitor } from '../../services/sending/provider-monitor.ts';

/** How many rows of a partition its providers can take now. */
export interface Admission {
  rowCount: number;
  isProbe: boolean;
  /** Counts the claimed rows against the providers until their workflows reach them. */
  recordClaim(claimedCount: number): void;
}

export type AdmissionControl = (partition: QueuePartition, accounts: readonly ProviderAccount[]) => Admission;

const UNLIMITED: Admission = { rowCount: Number.POSITIVE_INFINITY, isProbe: false, recordClaim() {} };

/** A partition that has not been polled for this long is empty. */
const CONTENDER_TIMEOUT_MS = 2_000;

interface ProbeContender {
  polledAt: number;
  probedAt: number;
}

/** Releases the rows of blocked partitions as fast as their providers recover, or their rate limits allow. */
export function createAdmissionControl(
  monitor: Pick<ProviderMonitor, 'getLoad'>,
  now: () => number = Date.now,
): AdmissionControl {
  const admissions = new Map<string, { at: number; rateFreeAt: number }>();
  /** By provider id, and then by partition id. */
  const probeContenders = new Map<string, Map<string, ProbeContender>>();

  /** Partitions take turns whatever their priority, so that a message that always fails cannot take every probe. */
  function registerProbeContender(
    account: ProviderAccount,
    partitionId: string,
  ): ProbeContender & { hasTurn: boolean } {
    const contenders = probeContenders.getOrInsert(account.id, new Map());
    const own = Object.assign(contenders.getOrInsert(partitionId, { polledAt: 0, probedAt: 0 }), {
      polledAt: now(),
      hasTurn: true,
    });
    for (const [id, { polledAt, probedAt }] of contenders) {
      if (now() - polledAt > CONTENDER_TIMEOUT_MS) contenders.delete(id);
      else if (probedAt < own.probedAt) own.hasTurn = false;
    }
    return own;
  }

  return (partition, accounts) => {
    const { priority, partitionKey } = partition;
    const { execution, providerNames, blockedAtVersion } = parsePartitionKey(partitionKey);
    if (blockedAtVersion === undefined || blockedAtVersion !== hashProviderVersions(accounts)) return UNLIMITED;

    function getLoadWithAdmissions(account: ProviderAccount): ProviderLoad {
      const { openCircuit, pauseMs, rateBacklogMs } = monitor.getLoad(account, priority, execution === 'grouped');
      const { at = 0, rateFreeAt = 0 } = admissions.get(account.id) ?? {};
      return {
        openCircuit: openCircuit && { ...openCircuit, idleMs: Math.min(openCircuit.idleMs, now() - at) },
        pauseMs,
        rateBacklogMs: Math.max(rateBacklogMs, rateFreeAt - now()),
      };
    }

    const openProviders = accounts
      .filter(({ name }) => providerNames.includes(name))
      .map((account) => {
        const [load, perSecond] = [getLoadWithAdmissions(account), getRatePerSecond(account, priority)];
        const contender = load.openCircuit?.isOutage
          ? registerProbeContender(account, getPartitionId(partition))
          : undefined;
        const rowCount = contender?.hasTurn === false ? 0 : countAdmissibleRows(load, perSecond);
        return { account, load, perSecond, contender, rowCount };
      })
      .filter(({ rowCount }) => rowCount > 0);
    return {
      rowCount: openProviders.reduce((sum, { rowCount }) => sum + rowCount, 0),
      isProbe: openProviders.every(({ load }) => load.openCircuit?.isOutage),
      recordClaim(claimedCount) {
        for (const { account, load, perSecond, contender, rowCount } of openProviders) {
          if (contender) contender.probedAt = now();
          if (claimedCount === 0) continue;
          const admittedMs = perSecond ? (Math.min(claimedCount, rowCount) * 1000) / perSecond : 0;
          admissions.set(account.id, { at: now(), rateFreeAt: now() + load.rateBacklogMs + admittedMs });
        }
      },
    };
  };
}
