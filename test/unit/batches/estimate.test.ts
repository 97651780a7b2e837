import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { type Backlog, estimateBacklogs, listEstimateWarnings } from '../../../domain/batches/estimate.ts';
import { type Demand, simulateRateLimit } from '../../../domain/batches/rate-limit-simulation.ts';
import { createWorkloadBuilder, type WorkloadSegment } from '../../../domain/batches/workload.ts';
import { PRIORITIES } from '../../../domain/notification/notification.ts';
import { getFuzzOptions } from '../../support/fuzz.ts';

const NOW = Date.UTC(2027, 0, 1);
const DAY_MS = 86_400_000;
const addSeconds = (seconds: number) => NOW + seconds * 1000;
const countRows = (segments: readonly { rowCount: number }[]) =>
  segments.reduce((sum, { rowCount }) => sum + rowCount, 0);
const createLimit = (perSecond: number, providerName = 'sms') => ({ providerName, getRatePerSecond: () => perSecond });

function createSegment(rowCount: number, overrides: Partial<WorkloadSegment> = {}): WorkloadSegment {
  const firstReleaseAt = overrides.firstReleaseAt ?? 0;
  const times = { firstReleaseAt, lastReleaseAt: firstReleaseAt, expiresAt: null, lifetimeMs: DAY_MS };
  return { rowCount, providerNames: ['sms'], priority: 'bulk', ...times, ...overrides };
}

function createBacklog(workload: WorkloadSegment[], overrides: Partial<Backlog> = {}): Backlog {
  return { workload, queuedCount: countRows(workload), acceptedAt: NOW, ...overrides };
}

const estimateFirst = (backlogs: Backlog[], limits = [createLimit(5)]) => estimateBacklogs(backlogs, limits, NOW)[0];

describe('with a rate limit', () => {
  test('the rows that do not fit before the expiry are reported', () => {
    const estimate = estimateFirst([createBacklog([createSegment(1_000_000)])]);
    expect(estimate).toEqual({
      finishesAt: new Date(NOW + DAY_MS),
      basis: 'RATE_LIMIT',
      expiringRows: 1_000_000 - 5 * 86_400,
      provider: 'sms',
      otherMessages: 0,
    });
    expect(listEstimateWarnings(estimate ?? null)).toEqual([expect.stringMatching(/568000 rows .* provider sms/)]);
  });

  test.for([
    { priority: 'normal', seconds: 220, otherMessages: 1000 },
    { priority: 'bulk', seconds: 40, otherMessages: 1000 },
  ] as const)('a $priority backlog delays a bulk batch', ({ priority, seconds, otherMessages }) => {
    const backlogs = [createBacklog([createSegment(100)]), createBacklog([createSegment(1000, { priority })])];
    expect(estimateFirst(backlogs)).toMatchObject({ finishesAt: new Date(addSeconds(seconds)), otherMessages });
  });

  test('the slowest provider decides, and each call of a row counts', () => {
    const backlog = createBacklog([createSegment(100, { providerNames: ['sms', 'push', 'push', 'push'] })]);
    expect(estimateFirst([backlog], [createLimit(5), createLimit(10, 'push')])).toMatchObject({
      finishesAt: new Date(addSeconds(30)),
      provider: 'push',
    });
  });

  test('resuming restarts the default lifetime, and ended rows are not counted', () => {
    const resumption = { at: NOW, endedCount: 900 };
    const backlog = createBacklog([createSegment(1000)], {
      queuedCount: 100,
      acceptedAt: NOW - 2 * DAY_MS,
      resumption,
    });
    expect(estimateFirst([backlog])).toMatchObject({ finishesAt: new Date(addSeconds(20)), expiringRows: 0 });
  });

  const arbitraryQueue = fc
    .tuple(
      fc.constantFrom(...PRIORITIES),
      fc.array(
        fc.record({
          rowCount: fc.integer({ min: 1, max: 300 }),
          callsPerRow: fc.integer({ min: 1, max: 3 }),
          release: fc.nat(100),
          lifetime: fc.integer({ min: 1, max: 400 }),
        }),
        { minLength: 1, maxLength: 3 },
      ),
    )
    .map(([priority, demands]): Demand[] =>
      demands.map(({ release, lifetime, ...demand }) => ({
        ...demand,
        priority,
        releaseAt: addSeconds(release),
        expiresAt: addSeconds(release + lifetime),
      })),
    );

  /** Makes one call each 100 ms, round-robin within the highest priority. */
  function sendCallByCall(queues: Demand[][]) {
    const states = queues.map((demands) => ({
      lastCallAt: 0,
      expiredRowCount: 0,
      demands: demands
        .toSorted((left, right) => left.releaseAt - right.releaseAt)
        .map((demand) => ({ ...demand, callCount: demand.rowCount * demand.callsPerRow })),
    }));
    for (let time = NOW; states.some(({ demands }) => demands.length > 0); time += 100) {
      for (const state of states) {
        while (state.demands[0] && (state.demands[0].callCount === 0 || state.demands[0].expiresAt <= time)) {
          state.expiredRowCount += state.demands[0].callCount / state.demands[0].callsPerRow;
          state.demands.shift();
        }
      }
      const getRank = ({ demands }: (typeof states)[number]) => PRIORITIES.indexOf(demands[0].priority);
      const [next] = states
        .filter(({ demands }) => demands[0]?.releaseAt <= time)
        .sort((left, right) => getRank(left) - getRank(right) || left.lastCallAt - right.lastCallAt);
      if (!next) continue;
      next.demands[0].callCount -= 1;
      next.lastCallAt = time;
    }
    return states;
  }

  test('the expired rows match a call-by-call dispatcher', async () => {
    await fc.assert(
      fc.property(fc.array(arbitraryQueue, { minLength: 1, maxLength: 4 }), (queues) => {
        const outcomes = simulateRateLimit(queues, () => 10, NOW);
        for (const [index, expected] of sendCallByCall(queues).entries()) {
          // Whole calls differ from a continuous rate by less than one call at each release and completion.
          const tolerance = queues.flat().length + 1;
          expect(Math.abs(outcomes[index].expiredRowCount - expected.expiredRowCount)).toBeLessThanOrEqual(tolerance);
          expect(outcomes[index].endsAt).toBeGreaterThanOrEqual(expected.lastCallAt - tolerance * queues.length * 100);
          expect(outcomes[index].endsAt).toBeLessThanOrEqual(
            Math.max(...queues[index].map(({ expiresAt }) => expiresAt)),
          );
        }
      }),
      getFuzzOptions(13),
    );
  });

  test('a batch alone sends what its rate allows, and another backlog never improves its estimate', async () => {
    const arbitraryCount = fc.integer({ min: 1, max: 1_000_000 });
    const arbitraryRate = fc.double({ min: 0.01, max: 100_000, noNaN: true });
    await fc.assert(
      fc.property(
        arbitraryCount,
        arbitraryCount,
        arbitraryRate,
        fc.constantFrom(...PRIORITIES),
        (rowCount, otherCount, rate, priority) => {
          const backlog = createBacklog([createSegment(rowCount)]);
          const alone = estimateFirst([backlog], [createLimit(rate)]);
          const shared = estimateFirst(
            [backlog, createBacklog([createSegment(otherCount, { priority })])],
            [createLimit(rate)],
          );
          expect(alone?.expiringRows).toBeCloseTo(Math.max(0, rowCount - rate * 86_400), -0.1);
          expect(Number(alone?.finishesAt) - NOW).toBeCloseTo(Math.min(DAY_MS, (1000 * rowCount) / rate), -0.5);
          expect(shared?.expiringRows).toBeGreaterThanOrEqual(Number(alone?.expiringRows));
          expect(Number(shared?.finishesAt)).toBeGreaterThanOrEqual(Number(alone?.finishesAt));
        },
      ),
      getFuzzOptions(14),
    );
  });
});

describe('without a rate limit', () => {
  const workload = [createSegment(1000)];
  const staggeredWorkload = [createSegment(500), createSegment(500, { firstReleaseAt: addSeconds(-10) })];
  const longAgo = addSeconds(-5000);

  test.for([
    {
      name: 'acceptance',
      backlog: createBacklog(workload, { queuedCount: 750, acceptedAt: addSeconds(-10) }),
      seconds: 30,
    },
    {
      name: 'resumption',
      backlog: createBacklog(workload, {
        queuedCount: 400,
        acceptedAt: longAgo,
        resumption: { at: addSeconds(-10), endedCount: 500 },
      }),
      seconds: 40,
    },
    {
      name: 'last release',
      backlog: createBacklog(staggeredWorkload, { queuedCount: 250, acceptedAt: longAgo }),
      seconds: 10,
    },
  ])('progress is measured from the $name', ({ backlog, seconds }) => {
    expect(estimateFirst([backlog], [])).toMatchObject({
      basis: 'PROGRESS',
      finishesAt: new Date(addSeconds(seconds)),
    });
  });

  test('a scheduled batch finishes no earlier than its last release', () => {
    const backlog = createBacklog([createSegment(10, { firstReleaseAt: addSeconds(60) })]);
    expect(estimateFirst([backlog], [])).toMatchObject({ basis: 'SCHEDULE', finishesAt: new Date(addSeconds(60)) });
  });

  test('a batch has no estimate before its first row ends, or after its last', () => {
    const backlogs = [createBacklog(workload), createBacklog(workload, { queuedCount: 0 })];
    expect(estimateBacklogs(backlogs, [], NOW)).toEqual([null, null]);
  });
});

test('a workload keeps every row and its time range in at most 100 segments', async () => {
  await fc.assert(
    fc.property(fc.array(fc.nat(365 * DAY_MS), { minLength: 1, maxLength: 500, size: 'max' }), (offsets) => {
      const builder = createWorkloadBuilder();
      for (const offset of offsets)
        builder.add(createSegment(1, { firstReleaseAt: NOW + offset, expiresAt: NOW + 2 * offset }));
      const segments = builder.build();
      expect(segments.length).toBeLessThanOrEqual(100);
      expect(countRows(segments)).toBe(offsets.length);
      const isCovered = (offset: number) =>
        segments.some(
          ({ firstReleaseAt, lastReleaseAt, expiresAt }) =>
            firstReleaseAt <= NOW + offset && NOW + offset <= lastReleaseAt && NOW + 2 * offset <= Number(expiresAt),
        );
      expect(offsets.filter((offset) => !isCovered(offset))).toEqual([]);
    }),
    getFuzzOptions(15, 30),
  );
});
