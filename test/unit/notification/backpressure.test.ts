import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { handOverToWorkflow, requeueIfBlocked } from '../../../domain/notification/lifecycle/backpressure.ts';
import { decideNextSendAction } from '../../../domain/notification/lifecycle/next-send-action.ts';
import {
  buildPartitionKey,
  hashProviderVersions,
  parsePartitionKey,
} from '../../../domain/notification/queue-partition.ts';
import { isProbeDue } from '../../../domain/providers/availability.ts';
import { addMs } from '../../../lib/time.ts';
import { createAdmissionControl } from '../../../worker/dispatch/admission.ts';
import { createNotificationFixture, RECEIPT_TIMEOUT_MS } from '../../support/notification-fixture.ts';
import { buildCandidate, buildFailoverContext, OPEN_CIRCUIT, OUTAGE } from '../../support/provider-candidate.ts';

const FAILURE = { outcome: 'retryable', reason: 'HTTP 503' } as const;
const downProvider = buildCandidate('down', { openCircuit: OUTAGE });
const smsProvider = buildCandidate('sms', { channel: 'SMS' });

function createQueuedFixture(channels, overrides = {}, queueEntry = {}) {
  const fixture = createNotificationFixture(channels, overrides);
  Object.assign(fixture.unitOfWork, {
    queueEntry: { partitionKey: '*main#b-1', started: true, groupId: 'g-1', isBatchPaused: false, ...queueEntry },
  });
  const decide = (channel, candidates) =>
    decideNextSendAction(fixture.unitOfWork, fixture.getDelivery(channel), buildFailoverContext(candidates));
  const getBlockers = () => parsePartitionKey(fixture.unitOfWork.requeueRequest.partitionKey).providerNames;
  return { ...fixture, decide, getBlockers };
}

test('a partition key gives back its fields, and a released key is individual', async () => {
  const name = fc.stringMatching(/^[A-Za-z0-9][\w.-]{0,8}$/);
  const fields = fc.record({
    execution: fc.constantFrom('individual', 'grouped'),
    providerNames: fc.uniqueArray(name),
    batchId: fc.option(fc.uuid(), { nil: undefined }),
    blockedAtVersion: fc.constantFrom(undefined, '0a1b2c3d'),
  });
  await fc.assert(
    fc.property(fields, (expected) => void expect(parsePartitionKey(buildPartitionKey(expected))).toEqual(expected)),
    { seed: 13 },
  );
  expect(parsePartitionKey('a+b#c')).toEqual({ execution: 'individual', providerNames: ['a', 'b'], batchId: 'c' });
});

describe('a notification is requeued', () => {
  test.each([
    ['is down', [downProvider], ['down']],
    ['asked for a pause', [buildCandidate('a', { pauseMs: 1 }), buildCandidate('b', { pauseMs: 9 })], ['a', 'b']],
    [
      'is at its rate limit, without failover',
      [buildCandidate('a', { rateBacklogMs: 900 }, { ratePerSecond: 5 }), buildCandidate('b')],
      ['a'],
    ],
    [
      'is at its rate limit, and its backup merely skipped',
      [
        buildCandidate('a', { rateBacklogMs: 900 }, { ratePerSecond: 5 }),
        buildCandidate('b', { openCircuit: OPEN_CIRCUIT }),
      ],
      ['a'],
    ],
    ['has been removed', [], []],
  ])('until its expiry if the provider %s', (_, candidates, expectedBlockers) => {
    const { unitOfWork, getDelivery, decide, getBlockers } = createQueuedFixture(['EMAIL']);
    expect(decide('EMAIL', candidates)).toEqual({ kind: 'stop' });
    requeueIfBlocked(unitOfWork, buildFailoverContext(candidates));
    expect(getBlockers()).toEqual(expectedBlockers);
    expect(parsePartitionKey(unitOfWork.requeueRequest.partitionKey)).toMatchObject({
      execution: 'grouped',
      batchId: 'b-1',
    });
    expect(unitOfWork.requeueRequest.recheckAt).toEqual(unitOfWork.notification.expiresAt);
    expect(getDelivery('EMAIL')).toMatchObject({ status: 'PENDING', attempts: 0, leaseId: null });
  });

  test('only after its other channel has been sent', () => {
    const { unitOfWork, decide, beginAttempt, getBlockers } = createQueuedFixture(['EMAIL', 'SMS']);
    const context = buildFailoverContext([downProvider, smsProvider]);
    decide('EMAIL', [downProvider, smsProvider]);
    expect(unitOfWork.requeueRequest).toBeUndefined();
    const completeAttempt = beginAttempt('SMS');
    expect(requeueIfBlocked(unitOfWork, context)).toBe(false);
    completeAttempt({ outcome: 'accepted', messageId: 'm-1' });
    expect(requeueIfBlocked(unitOfWork, context)).toBe(true);
    expect(getBlockers()).toEqual(['down']);
  });

  test('in its own partition while its batch is paused', () => {
    const { unitOfWork, decide } = createQueuedFixture(['EMAIL'], {}, { isBatchPaused: true });
    expect(decide('EMAIL', [buildCandidate('main')])).toEqual({ kind: 'stop' });
    expect(unitOfWork.requeueRequest).toEqual({});
  });

  test('for as long as its retries would last, and then falls back to the next channel', () => {
    const { unitOfWork, getDelivery, decide, advanceClock } = createQueuedFixture(['EMAIL', 'SMS'], { mode: 'first' });
    // Nine delays that double from 2 s, capped at 200 s.
    const retryPeriodMs = 654_000;
    decide('EMAIL', [downProvider, smsProvider]);
    expect(unitOfWork.requeueRequest.recheckAt).toEqual(addMs(unitOfWork.now, retryPeriodMs));
    advanceClock(retryPeriodMs);
    decide('EMAIL', [downProvider, smsProvider]);
    expect(getDelivery('EMAIL')).toMatchObject({ status: 'FAILED', failCode: 'RETRIES_EXHAUSTED' });
  });
});

test('an unrendered notification in mode first is not requeued, because it may have a fallback', () => {
  const { unitOfWork } = createQueuedFixture(['EMAIL', 'SMS'], { mode: 'first' });
  unitOfWork.getMessage = () => undefined;
  expect(requeueIfBlocked(unitOfWork, buildFailoverContext([downProvider, smsProvider]))).toBe(false);
});

test('an account error does not delay the fallback channel', () => {
  const { decide } = createQueuedFixture(['EMAIL', 'SMS'], { mode: 'first' });
  const faulted = buildCandidate('main', { openCircuit: { ...OUTAGE, isAccountError: true } });
  expect(decide('EMAIL', [faulted, smsProvider])).toMatchObject({ kind: 'send' });
});

test('failures during an outage consume no attempts, and enter the timeline once', () => {
  const { unitOfWork, getDelivery, beginAttempt } = createQueuedFixture(['EMAIL']);
  for (let index = 0; index < 20; index++) beginAttempt('EMAIL', { maxAttempts: 1 })(FAILURE, { isOutage: true });
  expect(getDelivery('EMAIL')).toMatchObject({ status: 'PENDING', attempts: 0, failedAttempts: 0, reason: 'HTTP 503' });
  expect(unitOfWork.timeline).toHaveLength(1);
});

test('an unknown outcome during an outage is still marked as a possible duplicate', () => {
  const { getDelivery, beginAttempt } = createQueuedFixture(['EMAIL']);
  beginAttempt('EMAIL')({ outcome: 'unknown', reason: 'Timed out' }, { isOutage: true });
  expect(getDelivery('EMAIL')).toMatchObject({ attempts: 0, unknownOutcomes: 1, possibleDuplicate: true });
});

test.each([
  [0, [1, 2, 4, 8, 13, 18]],
  [2, [60, 120, 240, 480, 960, 1560]],
])('with %i unknown outcomes, probes are due at %j s', (unknownOutcomes, expectedSeconds) => {
  const probeSeconds = [0];
  for (let second = 1; probeSeconds.length <= expectedSeconds.length; second++) {
    const circuit = { ...OUTAGE, openMs: second * 1000, idleMs: (second - probeSeconds.at(-1)) * 1000 };
    if (isProbeDue(circuit, unknownOutcomes)) probeSeconds.push(second);
  }
  expect(probeSeconds.slice(1)).toEqual(expectedSeconds);
});

describe('after a receipt', () => {
  test.each([
    ['in a group ends in that commit', { groupId: 'g-1' }, false, 'SENT'],
    ['in the queue ends in that commit', { groupId: null, started: false }, false, 'SENT'],
    ['with its own workflow is left to it', { groupId: null }, true, 'QUEUED'],
  ])('a notification %s', (_, queueEntry, needsSignal, status) => {
    const { unitOfWork, runAttempt, applyReceipt } = createQueuedFixture(['SMS'], {}, queueEntry);
    runAttempt('SMS', { outcome: 'accepted', messageId: 'm-1' });
    applyReceipt('SMS', 'delivery');
    expect([handOverToWorkflow(unitOfWork), unitOfWork.notification.status]).toEqual([needsSignal, status]);
  });

  test('a group is woken when the next step of its member is due', () => {
    const { unitOfWork, runAttempt, applyReceipt } = createQueuedFixture(['EMAIL']);
    runAttempt('EMAIL', { outcome: 'accepted', messageId: 'm-1' }, { bounceGraceMs: RECEIPT_TIMEOUT_MS / 10 });
    applyReceipt('EMAIL', 'delivery');
    handOverToWorkflow(unitOfWork);
    expect(unitOfWork.wakeAt).toEqual(addMs(unitOfWork.now, RECEIPT_TIMEOUT_MS / 10));
  });
});

describe('a blocked partition', () => {
  function createAdmissionFixture(load, settings = {}) {
    const clock = { now: 1_000_000 };
    const accounts = [buildCandidate('main', {}, settings).account];
    const admitRows = createAdmissionControl(
      { getLoad: () => ({ pauseMs: 0, rateBacklogMs: 0, ...load }) },
      () => clock.now,
    );
    const partitionKey = buildPartitionKey({
      execution: 'grouped',
      providerNames: ['main'],
      blockedAtVersion: hashProviderVersions(accounts),
    });
    return {
      clock,
      accounts,
      admit: (current = accounts, priority = 'bulk') => admitRows({ tenant: 't', priority, partitionKey }, current),
    };
  }

  test('releases one probe at a time, and everything once a provider is saved', () => {
    const { accounts, admit } = createAdmissionFixture({ openCircuit: { ...OUTAGE, openMs: 60_000, idleMs: 5_000 } });
    expect(admit()).toMatchObject({ rowCount: 1, isProbe: true });
    admit().recordClaim(1);
    expect(admit().rowCount).toBe(0);
    expect(admit([{ ...accounts[0], version: 2 }]).rowCount).toBe(Number.POSITIVE_INFINITY);
  });

  test('takes turns at probing with one of a higher priority', () => {
    const { clock, accounts, admit } = createAdmissionFixture({
      openCircuit: { ...OUTAGE, openMs: 60_000, idleMs: 5_000 },
    });
    const probedPriorities = [];
    for (let poll = 0; poll < 40; poll++, clock.now += 500) {
      for (const priority of ['critical', 'bulk']) {
        const admission = admit(accounts, priority);
        if (admission.rowCount === 0) continue;
        admission.recordClaim(1);
        probedPriorities.push(priority);
      }
    }
    expect(probedPriorities).toEqual(['critical', 'bulk', 'critical', 'bulk']);
  });

  test('is released at 90% of the rate limit', async () => {
    const property = fc.property(fc.double({ min: 0.1, max: 5_000, noNaN: true }), (ratePerSecond) => {
      const { clock, admit } = createAdmissionFixture({}, { ratePerSecond });
      let rowCount = 0;
      for (let poll = 0; poll < 200; poll++, clock.now += 500) {
        const admission = admit();
        admission.recordClaim(admission.rowCount);
        rowCount += admission.rowCount;
      }
      expect(rowCount).toBeGreaterThanOrEqual(Math.floor(0.9 * ratePerSecond * 96));
      expect(rowCount).toBeLessThanOrEqual(0.9 * ratePerSecond * 102 + 1);
    });
    await fc.assert(property, { seed: 13, numRuns: 30 });
  });
});
