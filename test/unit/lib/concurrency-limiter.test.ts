import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { createConcurrencyLimiter } from '../../../lib/concurrency-limiter.ts';

function createFixture(totalLimit: number) {
  const limitConcurrency = createConcurrencyLimiter(totalLimit);
  const running: { key: string; finish(): void }[] = [];
  const controller = new AbortController();
  const submit = (key: string, limit: number, taskCount: number) =>
    Array.from({ length: taskCount }, () =>
      limitConcurrency(
        { key, limit, signal: controller.signal },
        () => new Promise((resolve) => running.push({ key, finish: () => resolve('done') })),
      ),
    );
  async function countStarted(key: string) {
    await setImmediate();
    return running.filter((task) => task.key === key).length;
  }
  return { running, controller, submit, countStarted };
}

test('a key runs up to its limit, and starts one more task when one ends', async () => {
  const { running, submit, countStarted } = createFixture(100);
  submit('a', 3, 10);
  expect(await countStarted('a')).toBe(3);
  running[0].finish();
  expect(await countStarted('a')).toBe(4);
});

test('stalled keys leave slots for another, and never exceed the total', async () => {
  const { submit, countStarted } = createFixture(100);
  for (const key of ['a', 'b', 'c', 'd']) submit(key, 1000, 200);
  expect([await countStarted('a'), await countStarted('b'), await countStarted('c'), await countStarted('d')]).toEqual([
    80, 16, 4, 0,
  ]);
});

test('an abort skips the waiting tasks, and lets the running ones finish', async () => {
  const { running, controller, submit, countStarted } = createFixture(100);
  const [first, second] = submit('a', 1, 2);
  await countStarted('a');
  controller.abort();
  expect(await second).toBeUndefined();
  running[0].finish();
  expect(await first).toBe('done');
  expect(await countStarted('a')).toBe(1);
});
