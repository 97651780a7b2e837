// Measures recovery times, using only the record of a run.
import type { ChaosRecord, Fault } from './record.ts';
import { buildTraces, isInFlightAt } from './traces.ts';

/** Returns the time from the restart after `fault` to `endedAt`, excluding later faults that halted sending. */
function computeRecoveryMs({ faults }: ChaosRecord, fault: Fault, endedAt: number): number {
  let ms = endedAt - fault.restartedAt;
  for (const laterFault of faults.filter(({ at, haltsSending }) => haltsSending && at > fault.at && at < endedAt)) {
    ms -= Math.min(endedAt, laterFault.recoveredAt) - laterFault.at;
  }
  return Math.max(0, ms);
}

interface RecoveryTimes {
  /** For each kill of all workers: the time from their restart to the next gateway call. */
  resumedMs: number[];
  /** For each call in flight when a worker was killed: the time from the restart to its next attempt or its final event. */
  resolvedMs: number[];
  /** For each gateway outage: the time from its end to the next gateway call. */
  outageResumedMs: number[];
}

export function measureRecovery(record: ChaosRecord): RecoveryTimes {
  const traces = [...buildTraces(record).values()];
  const kills = record.faults.filter(({ killsWorker }) => killsWorker);
  function measureResumeMs(fault: Fault): number {
    const next = record.calls.find(({ arrivedAt }) => arrivedAt > fault.restartedAt);
    return computeRecoveryMs(record, fault, next?.arrivedAt ?? Infinity);
  }
  const resumedMs = kills.filter(({ haltsSending }) => haltsSending).map(measureResumeMs);
  const outageResumedMs = record.faults.filter(({ isGatewayOutage }) => isGatewayOutage).map(measureResumeMs);
  const resolvedMs = kills.flatMap((fault) =>
    traces.flatMap(({ calls, events }) => {
      const index = calls.findIndex((call) => isInFlightAt(call, fault, 0));
      return index < 0
        ? []
        : computeRecoveryMs(record, fault, calls[index + 1]?.arrivedAt ?? events[0]?.at ?? Infinity);
    }),
  );
  return { resumedMs, resolvedMs, outageResumedMs };
}
