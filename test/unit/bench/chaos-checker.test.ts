import { describe, expect, test } from 'vitest';
import { findViolations } from '../../../bench/chaos/checker.ts';
import { listStepNotifications } from '../../../bench/chaos/journey.ts';
import type { ChaosRecord } from '../../../bench/chaos/record.ts';
import { measureRecovery } from '../../../bench/chaos/recovery.ts';

function buildCall(arrivedAt: number, overrides = {}) {
  const defaults = {
    address: '+886910000000',
    items: [],
    accepted: true,
    isResponseLost: false,
    isPermanentFailure: false,
  };
  return { ...defaults, arrivedAt, respondedAt: arrivedAt + 100, ...overrides };
}

function buildFault(at: number, overrides = {}) {
  const defaults = { kind: 'kill', interruptedWorkerCount: 1, killsWorker: true, haltsSending: true };
  return { ...defaults, at, restartedAt: at + 1_000, recoveredAt: at + 2_000, ...overrides };
}

const buildEvent = (overrides = {}) => ({
  notificationId: 'n',
  eventId: 'e',
  status: 'SENT',
  at: 40_000,
  ...overrides,
});
const buildReportedState = (overrides = {}) => ({
  id: 'n',
  status: 'SENT',
  markedAsPossibleDuplicate: false,
  ...overrides,
});

function buildChaosRecord(overrides = {}) {
  const acceptedNotifications = [{ id: 'n', address: '+886910000000' }];
  const validRecord = {
    acceptedNotifications,
    calls: [buildCall(10_000)],
    events: [buildEvent()],
    reportedStates: [buildReportedState()],
    faults: [],
    crashedRoles: [],
    acceptedRuns: [],
    reportedRuns: [],
  };
  return { ...validRecord, maxAttempts: 4, maxInFlightPerWorker: 2, ...overrides } as ChaosRecord;
}

const failedRecord = {
  reportedStates: [buildReportedState({ status: 'FAILED' })],
  events: [buildEvent({ status: 'FAILED' })],
};
const markedAsDuplicate = { reportedStates: [buildReportedState({ markedAsPossibleDuplicate: true })] };
const sentTwice = { calls: [buildCall(10_000), buildCall(31_000)] };
const buildRejectedCalls = (count: number, overrides = {}) =>
  Array.from({ length: count }, (_, index) => buildCall(index, { accepted: false, ...overrides }));

describe('the checker reports no violation for', () => {
  test.each([
    ['a notification that was sent once', {}],
    ['a duplicate event with the same id', { events: [buildEvent(), buildEvent()] }],
    ['a retry after a rejection', { calls: [...buildRejectedCalls(1), buildCall(10_000)] }],
    [
      'a marked duplicate of a call in flight at a kill',
      { ...sentTwice, ...markedAsDuplicate, faults: [buildFault(10_050)] },
    ],
    [
      'a marked duplicate of a call that completed just before a kill',
      { ...sentTwice, ...markedAsDuplicate, faults: [buildFault(10_500)] },
    ],
    [
      'a marked duplicate after a lost response',
      { ...markedAsDuplicate, calls: [buildCall(1, { isResponseLost: true }), buildCall(10_000)] },
    ],
    [
      'a failure after a permanent rejection',
      { ...failedRecord, calls: buildRejectedCalls(1, { isPermanentFailure: true }) },
    ],
    [
      'a failure after three lost responses',
      { ...failedRecord, calls: buildRejectedCalls(3, { isResponseLost: true }) },
    ],
    ['a failure after the last attempt', { ...failedRecord, calls: buildRejectedCalls(4) }],
  ])('%s', (_, overrides) => {
    expect(findViolations(buildChaosRecord(overrides))).toEqual([]);
  });
});

describe('the checker detects an injected violation', () => {
  const unexplainedResendRule = 'resent without a fault or lost response';
  test.each([
    ['accepted notification is missing', { reportedStates: [] }],
    ['no final status', { reportedStates: [buildReportedState({ status: 'QUEUED' })] }],
    ['no final event', { events: [] }],
    ['more than one final event id', { events: [buildEvent(), buildEvent({ eventId: 'other' })] }],
    ['final event contradicts the status', { events: failedRecord.events }],
    ['SENT without a gateway acceptance', { calls: [] }],
    ['SENT without a gateway acceptance', { calls: buildRejectedCalls(1) }],
    ['FAILED with no cause at the gateway', { ...failedRecord, calls: buildRejectedCalls(3) }],
    ['FAILED by a gateway outage alone', { ...failedRecord, calls: buildRejectedCalls(4, { isDuringOutage: true }) }],
    [
      'FAILED by a gateway outage alone',
      { ...failedRecord, calls: buildRejectedCalls(3, { isDuringOutage: true, isResponseLost: true }) },
    ],
    [unexplainedResendRule, { ...sentTwice, ...markedAsDuplicate }],
    [unexplainedResendRule, { ...sentTwice, ...markedAsDuplicate, faults: [buildFault(20_000)] }],
    [unexplainedResendRule, { ...sentTwice, ...markedAsDuplicate, faults: [buildFault(5_000)] }],
    [
      unexplainedResendRule,
      { ...sentTwice, ...markedAsDuplicate, faults: [buildFault(10_050, { interruptedWorkerCount: 0 })] },
    ],
    [unexplainedResendRule, { calls: [buildCall(10_000), buildCall(31_000, { accepted: false })] }],
    ['duplicate not marked in the timeline', { ...sentTwice, faults: [buildFault(10_050)] }],
    ['unexpected notification', { reportedStates: [buildReportedState(), buildReportedState({ id: 'other' })] }],
    ['unexpected notification', { events: [buildEvent(), buildEvent({ notificationId: 'other' })] }],
    ['unexpected message', { calls: [buildCall(1), buildCall(2, { address: '+886910000001' })] }],
    ['unexpected process exit', { crashedRoles: ['worker'] }],
  ])('%s (%#)', (rule, overrides) => {
    expect(findViolations(buildChaosRecord(overrides)).map((violation) => violation.rule)).toEqual([rule]);
  });
});

describe('repeats for one kill, with an in-flight limit of 2', () => {
  /** Each notification is sent at one of `firstCallTimes`, and again later. */
  function buildRepeats(firstCallTimes, faults, callOverrides = {}) {
    const notifications = firstCallTimes.map((at, index) => ({ id: `n${index}`, address: `+88691000000${index}`, at }));
    return buildChaosRecord({
      faults,
      acceptedNotifications: notifications,
      calls: notifications.flatMap(({ address, at }) => [
        buildCall(at, { address, ...callOverrides }),
        buildCall(31_000, { address }),
      ]),
      events: notifications.map(({ id }) => buildEvent({ notificationId: id, eventId: id })),
      reportedStates: notifications.map(({ id }) => buildReportedState({ id, markedAsPossibleDuplicate: true })),
    });
  }
  const kill = buildFault(10_050);
  const threeCalls = [10_000, 10_000, 10_000];

  test.each([
    ['at the limit', buildRepeats([10_000, 10_000], [kill]), []],
    ['over the limit', buildRepeats(threeCalls, [kill]), ['more repeats than the in-flight limit: kill (3)']],
    ['of two workers', buildRepeats(threeCalls, [buildFault(10_050, { interruptedWorkerCount: 2 })]), []],
    ['divided between two kills', buildRepeats([10_000, 10_000, 11_000], [kill, buildFault(11_050)]), []],
    ['caused by lost responses', buildRepeats(threeCalls, [kill], { isResponseLost: true }), []],
  ])('%s', (_, record, violations) => {
    expect(findViolations(record).map(({ rule, subject }) => `${rule}: ${subject}`)).toEqual(violations);
  });
});

describe('scheduled, digested and batch notifications', () => {
  const address = '+886910000000';
  const buildFinalEvents = (...ids) => ids.map((id) => buildEvent({ notificationId: id, eventId: id }));
  const buildDigestCall = (items, at = 10_000, overrides = {}) => buildCall(at, { items, ...overrides });
  const members = ['a', 'b'].map((id) => buildReportedState({ id, digestId: 'd' }));
  const buildDigestStates = (overrides = {}) => ({
    reportedStates: [...members, buildReportedState({ id: 'd', digestSize: 2, ...overrides })],
  });
  const digestRecord = {
    ...buildDigestStates(),
    acceptedNotifications: ['a', 'b'].map((id) => ({ id, address, item: id })),
    calls: [buildDigestCall(['a', 'b'])],
    events: buildFinalEvents('a', 'b', 'd'),
  };
  const duplicateCalls = [buildDigestCall(['a', 'b'], 1, { isResponseLost: true }), buildDigestCall(['a', 'b'])];
  const twoRows = { acceptedNotifications: ['n', 'row'].map((id, index) => ({ id, address: `+88691000000${index}` })) };
  const buildScheduledRecord = (notBefore) => ({ acceptedNotifications: [{ id: 'n', address, notBefore }] });

  test.each([
    ['a notification sent at its scheduled time', buildScheduledRecord(10_000), []],
    ['a notification sent before its scheduled time', buildScheduledRecord(11_000), ['sent before sendAt: n']],
    ['a row that was never unpacked', twoRows, ['accepted notification is missing: row']],
    ['a digest with two members', digestRecord, []],
    [
      'a marked duplicate of a digest',
      { ...digestRecord, ...buildDigestStates({ markedAsPossibleDuplicate: true }), calls: duplicateCalls },
      [],
    ],
    ['a lost item', { ...digestRecord, calls: [buildDigestCall(['a'])] }, ['SENT without a gateway acceptance: b']],
    [
      'an item in two digests',
      { ...digestRecord, calls: [buildDigestCall(['a', 'b']), buildDigestCall(['b'], 11_000)] },
      ['resent without a fault or lost response: b', 'duplicate not marked in the timeline: b'],
    ],
    [
      'an item listed twice',
      {
        ...digestRecord,
        ...buildDigestStates({ markedAsPossibleDuplicate: true }),
        calls: [buildDigestCall(['a', 'b', 'b'], 1, { isResponseLost: true })],
      },
      ['listed twice in one digest: b'],
    ],
    [
      "another recipient's item",
      { ...digestRecord, calls: [buildDigestCall(['a', 'b', 'c'])] },
      [`unexpected item: ${address} c`],
    ],
    [
      'a member without a digestId',
      {
        ...digestRecord,
        reportedStates: [members[0], buildReportedState({ id: 'b' }), buildReportedState({ id: 'd', digestSize: 2 })],
      },
      ['status differs from its digest: b', 'digestSize differs from the member count: d'],
    ],
    [
      'members that completed before their digest',
      { ...digestRecord, ...buildDigestStates({ status: 'QUEUED' }), events: buildFinalEvents('a', 'b') },
      ['status differs from its digest: a', 'status differs from its digest: b', 'no final event: d'],
    ],
  ])('%s', (_, overrides, violations) => {
    expect(findViolations(buildChaosRecord(overrides)).map(({ rule, subject }) => `${rule}: ${subject}`)).toEqual(
      violations,
    );
  });
});

describe('a journey run with two send steps', () => {
  const address = '+886910000000';
  const buildStepCall = (stepId, at, overrides = {}) => buildCall(at, { items: [`k-${stepId}`], ...overrides });
  const [firstCall, secondCall] = [buildStepCall('a', 1_000), buildStepCall('b', 10_000)];

  /** `stepStates` has the reported state of each submitted step, whose notification has the step's id. */
  function buildRunRecord({
    status = 'COMPLETED',
    exitAcceptedAt = undefined,
    stepStates = { a: {}, b: {} },
    ...overrides
  }) {
    const acceptedRuns = [{ id: 'r', key: 'k', address, exitAcceptedAt }];
    const steps = ['a', 'b'].map((id) => ({ id, notificationId: id in stepStates ? id : null }));
    const reportedRuns = [{ id: 'r', status, steps }];
    const reportedStates = Object.entries(stepStates).map(([id, state]) =>
      buildReportedState({ id, createdAt: 500, ...state }),
    );
    return buildChaosRecord({
      acceptedRuns,
      reportedRuns,
      reportedStates,
      acceptedNotifications: listStepNotifications(acceptedRuns, reportedRuns),
      calls: [firstCall, secondCall],
      events: reportedStates.map(({ id, status }) => buildEvent({ notificationId: id, eventId: id, status })),
      ...overrides,
    });
  }
  const exited = { status: 'EXITED', exitAcceptedAt: 5_000 };
  const onlyFirstStep = { stepStates: { a: {} }, calls: [firstCall] };
  const failedSecondStep = { stepStates: { a: {}, b: { status: 'FAILED' } }, calls: [firstCall] };

  test.each([
    ['that completed', {}, []],
    ['that exited after its first step', { ...exited, ...onlyFirstStep }, []],
    ['whose exit cancelled a step', { ...exited, ...failedSecondStep }, []],
    ['whose exit came just after a call began', { ...exited, exitAcceptedAt: 9_900 }, []],
    ['with a failed step and no exit', failedSecondStep, ['FAILED with no cause at the gateway: b']],
    [
      'with a step sent twice',
      { calls: [firstCall, secondCall, buildStepCall('b', 11_000)] },
      ['resent without a fault or lost response: b', 'duplicate not marked in the timeline: b'],
    ],
    ['with a step sent after its exit', exited, ['step sent after an exit: b']],
    [
      'with a step submitted after its exit',
      { exitAcceptedAt: 9_000, stepStates: { a: {}, b: { createdAt: 9_500 } } },
      ['step submitted after an exit: b'],
    ],
    [
      'with a message that it does not report',
      { ...exited, stepStates: { a: {} } },
      [`unexpected item: ${address} k-b`],
    ],
    ['that omitted a step', onlyFirstStep, ['COMPLETED run omitted a step: r']],
    ['that exited without an event', { status: 'EXITED' }, ['run stopped without an exit event: r']],
    ['that failed', { status: 'FAILED' }, ['run stopped without an exit event: r']],
    ['that is still running', { status: 'RUNNING' }, ['run has no final status: r']],
    ['that is missing', { reportedRuns: [] }, ['accepted run is missing: r']],
    ['that nobody started', { acceptedRuns: [] }, ['unexpected run: r']],
  ])('%s', (_, overrides, violations) => {
    expect(findViolations(buildRunRecord(overrides)).map(({ rule, subject }) => `${rule}: ${subject}`)).toEqual(
      violations,
    );
  });
});

describe('recovery is measured from the restart', () => {
  const kill = buildFault(10_050);
  const outage = buildFault(20_000, { killsWorker: false });
  test.each([
    ['to the next call', { ...sentTwice, faults: [kill] }, [19_950], [19_950]],
    ['excluding a later outage', { ...sentTwice, faults: [kill, outage] }, [17_950], [17_950]],
    ['to the final event if no call follows', { faults: [kill] }, [Infinity], [28_950]],
    ['as Infinity if no call or event follows', { faults: [kill], events: [] }, [Infinity], [Infinity]],
    ['only for calls that were in flight', { ...sentTwice, faults: [buildFault(25_000)] }, [5_000], []],
  ])('%s', (_, overrides, resumedMs, resolvedMs) => {
    expect(measureRecovery(buildChaosRecord(overrides))).toEqual({ resumedMs, resolvedMs, outageResumedMs: [] });
  });

  test('of a gateway to the next call', () => {
    const faults = [buildFault(20_000, { killsWorker: false, isGatewayOutage: true })];
    expect(measureRecovery(buildChaosRecord({ ...sentTwice, faults })).outageResumedMs).toEqual([10_000]);
  });
});
