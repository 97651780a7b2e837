import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { createFairSemaphore } from '../../../lib/fair-semaphore.ts';
import { getFuzzOptions } from '../../support/fuzz.ts';

const HOUR_MS = 3_600_000;

test('never grants more than its capacity, and eventually grants every request', async () => {
  const requestLists = fc.array(
    fc.record({
      owner: fc.constantFrom('a', 'b', 'c'),
      weight: fc.integer({ min: 1, max: 10 }),
      isUrgent: fc.boolean(),
    }),
    { maxLength: 30 },
  );
  await fc.assert(
    fc.asyncProperty(requestLists, async (requests) => {
      const acquire = createFairSemaphore(10);
      let heldWeight = 0;
      await Promise.all(
        requests.map(async (request) => {
          const release = await acquire({ ...request, timeoutMs: HOUR_MS });
          heldWeight += request.weight;
          expect(heldWeight).toBeLessThanOrEqual(10);
          await new Promise(setImmediate);
          heldWeight -= request.weight;
          release();
          release();
        }),
      );
    }),
    getFuzzOptions(15),
  );
});

test('an owner that never releases holds half of the capacity, and its other requests time out', async () => {
  const acquire = createFairSemaphore(10);
  const releases = await Promise.all(Array.from({ length: 8 }, () => acquire({ owner: 'a', weight: 1, timeoutMs: 1 })));
  expect(releases.filter(Boolean)).toHaveLength(5);
  expect(await acquire({ owner: 'b', weight: 5, timeoutMs: 1 })).toBeDefined();
});

test("grants an urgent request before the owner's others, and a large one before later small ones", async () => {
  const acquire = createFairSemaphore(10);
  const grantOrder = [];
  const runRequest = async (name, options) => {
    const release = await acquire({ timeoutMs: HOUR_MS, ...options });
    grantOrder.push(name);
    release();
  };
  await Promise.all([
    runRequest('first', { owner: 'a', weight: 5 }),
    runRequest('large', { owner: 'b', weight: 10 }),
    runRequest('small', { owner: 'c', weight: 6 }),
    runRequest('urgent', { owner: 'c', weight: 6, isUrgent: true }),
  ]);
  expect(grantOrder).toEqual(['first', 'large', 'urgent', 'small']);
});
