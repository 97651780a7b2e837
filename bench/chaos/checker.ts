// Checks invariants, using only the record of a run.
import type { AcceptedRun, ChaosRecord, Fault, FinalEvent, GatewayCall, ReportedState } from './record.ts';
import { buildTraces, isInFlightAt, type NotificationTrace } from './traces.ts';

/** After this many calls with an unknown outcome, Tidings fails the delivery to avoid further duplicates. */
const MAX_LOST_RESPONSES = 3;

/** Maximum time from a gateway's response to its commit. The call counts as in flight until then. */
const DEFAULT_WRITE_DELAY_MS = 2_000;

/** Allowed difference between the gateway's clock and the database's. */
const CLOCK_SKEW_MS = 20;

interface Violation {
  rule: string;
  /** The id of a notification or a run, an address, a role or a fault. */
  subject: string;
}

function isInterruptedBy(call: GatewayCall, fault: Fault, writeDelayMs: number): boolean {
  return fault.interruptedWorkerCount > 0 && isInFlightAt(call, fault, writeDelayMs);
}

/**
 * Counts, for each fault, the calls that it interrupted and that were then repeated. A call whose response the gateway
 * lost is repeated in any case.
 */
export function countRepeatsByFault(record: ChaosRecord, writeDelayMs = DEFAULT_WRITE_DELAY_MS): Map<Fault, number> {
  // A set, because the members of a digest share their calls.
  const repeatedCalls = new Set([...buildTraces(record).values()].flatMap(({ calls }) => calls.slice(0, -1)));
  const repeatCounts = new Map<Fault, number>();
  for (const call of repeatedCalls) {
    if (!call.accepted || call.isResponseLost) continue;
    const getDistanceMs = ({ at }: Fault): number => Math.max(call.arrivedAt - at, at - call.respondedAt, 0);
    const [fault] = record.faults
      .filter((candidate) => isInterruptedBy(call, candidate, writeDelayMs))
      .sort((left, right) => getDistanceMs(left) - getDistanceMs(right));
    if (fault) repeatCounts.set(fault, (repeatCounts.get(fault) ?? 0) + 1);
  }
  return repeatCounts;
}

function listViolatedRules(rules: Record<string, boolean>): string[] {
  return Object.entries(rules).flatMap(([rule, isViolated]) => (isViolated ? rule : []));
}

function evaluateFinalEventRules({ status }: ReportedState, events: readonly FinalEvent[]): Record<string, boolean> {
  const eventIdCount = new Set(events.map(({ eventId }) => eventId)).size;
  return {
    'no final event': eventIdCount === 0,
    'more than one final event id': eventIdCount > 1,
    'final event contradicts the status': events.some((event) => event.status !== status),
  };
}

function checkDigest(digest: ReportedState, { reportedStates, events }: ChaosRecord): string[] {
  const digestEvents = events.filter(({ notificationId }) => notificationId === digest.id);
  return listViolatedRules({
    ...evaluateFinalEventRules(digest, digestEvents),
    'digestSize differs from the member count':
      reportedStates.filter(({ digestId }) => digestId === digest.id).length !== digest.digestSize,
  });
}

function checkNotification(trace: NotificationTrace, record: ChaosRecord, writeDelayMs: number): string[] {
  const { state, digest, calls, events, item, run, notBefore = 0 } = trace;
  if (!state) return ['accepted notification is missing'];
  if (state.status === 'QUEUED') return ['no final status'];

  const hasUnknownOutcome = (call: GatewayCall): boolean =>
    call.isResponseLost || record.faults.some((fault) => isInterruptedBy(call, fault, writeDelayMs));
  const acceptanceCount = calls.filter(({ accepted }) => accepted).length;
  const exitAcceptedAt = run?.exitAcceptedAt ?? Infinity;
  // An exit event cancels the notifications of its run.
  const isUnrequestedFailure = state.status === 'FAILED' && run?.exitAcceptedAt === undefined;
  const hasFailureCause =
    calls.some(({ isPermanentFailure }) => isPermanentFailure) ||
    calls.filter(hasUnknownOutcome).length >= MAX_LOST_RESPONSES ||
    calls.length >= record.maxAttempts;
  return listViolatedRules({
    ...evaluateFinalEventRules(state, events),
    'sent before sendAt': calls.some(({ arrivedAt }) => arrivedAt < notBefore - CLOCK_SKEW_MS),
    'step submitted after an exit': state.createdAt > exitAcceptedAt + CLOCK_SKEW_MS,
    // A call whose lease was committed before the exit can still be on its way to the gateway.
    'step sent after an exit': calls.some(({ arrivedAt }) => arrivedAt > exitAcceptedAt + writeDelayMs),
    'status differs from its digest': item !== undefined && !run && digest?.status !== state.status,
    'listed twice in one digest': new Set(calls).size < calls.length,
    'SENT without a gateway acceptance': state.status === 'SENT' && acceptanceCount === 0,
    'FAILED with no cause at the gateway': isUnrequestedFailure && !hasFailureCause,
    'FAILED by a gateway outage alone':
      isUnrequestedFailure && calls.length > 0 && calls.every(({ isDuringOutage }) => isDuringOutage),
    'resent without a fault or lost response': calls
      .slice(0, -1)
      .some((call) => call.accepted && !hasUnknownOutcome(call)),
    'duplicate not marked in the timeline': acceptanceCount > 1 && !(digest ?? state).markedAsPossibleDuplicate,
  });
}

function checkRun({ id, exitAcceptedAt }: AcceptedRun, { reportedRuns }: ChaosRecord): string[] {
  const run = reportedRuns.find((candidate) => candidate.id === id);
  if (!run) return ['accepted run is missing'];
  if (run.status === 'RUNNING') return ['run has no final status'];
  return listViolatedRules({
    'run stopped without an exit event': run.status !== 'COMPLETED' && !(run.status === 'EXITED' && exitAcceptedAt),
    'COMPLETED run omitted a step':
      run.status === 'COMPLETED' && run.steps.some(({ notificationId }) => !notificationId),
  });
}

/** Checks the invariants that do not depend on the speed of the machine. */
export function findViolations(record: ChaosRecord, writeDelayMs: number = DEFAULT_WRITE_DELAY_MS): Violation[] {
  const { acceptedNotifications, reportedStates, calls, events } = record;
  const traces = buildTraces(record);
  const digests = new Map([...traces.values()].flatMap(({ digest }) => (digest ? [[digest.id, digest] as const] : [])));
  const observedIds = new Set([...reportedStates.map(({ id }) => id), ...events.map((event) => event.notificationId)]);
  const expectedAddresses = new Set(acceptedNotifications.map(({ address }) => address));
  const expectedItems = new Set(acceptedNotifications.map(({ address, item }) => `${address} ${item}`));
  const acceptedRunIds = new Set(record.acceptedRuns.map(({ id }) => id));
  const sentItems = calls.flatMap(({ address, items }) => items.map((item) => `${address} ${item}`));
  const subjectsByRule = {
    'unexpected item': sentItems.filter((item) => !expectedItems.has(item)),
    'unexpected notification': [...observedIds].filter((id) => !traces.has(id) && !digests.has(id)),
    'unexpected message': calls.map(({ address }) => address).filter((address) => !expectedAddresses.has(address)),
    'unexpected run': record.reportedRuns.map(({ id }) => id).filter((id) => !acceptedRunIds.has(id)),
    'unexpected process exit': record.crashedRoles,
    'more repeats than the in-flight limit': [...countRepeatsByFault(record, writeDelayMs)]
      .filter(([fault, repeatCount]) => repeatCount > fault.interruptedWorkerCount * record.maxInFlightPerWorker)
      .map(([{ kind }, repeatCount]) => `${kind} (${repeatCount})`),
  };
  return [
    ...[...traces].flatMap(([subject, trace]) =>
      checkNotification(trace, record, writeDelayMs).map((rule) => ({ rule, subject })),
    ),
    ...[...digests].flatMap(([subject, digest]) => checkDigest(digest, record).map((rule) => ({ rule, subject }))),
    ...record.acceptedRuns.flatMap((run) => checkRun(run, record).map((rule) => ({ rule, subject: run.id }))),
    ...Object.entries(subjectsByRule).flatMap(([rule, subjects]) => subjects.map((subject) => ({ rule, subject }))),
  ];
}
