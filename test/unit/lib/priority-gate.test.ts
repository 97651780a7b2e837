import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { createPriorityGate } from '../../../lib/priority-gate.ts';

function createFixture() {
  const clock = { now: 0 };
  const gate = createPriorityGate(() => clock.now);
  const isWaiting = (turn: Promise<void>) => Promise.race([turn.then(() => false), setImmediate(true)]);
  return { clock, gate, isWaiting };
}

test('background work waits until every hold is released', async () => {
  const { gate, isWaiting } = createFixture();
  expect(await isWaiting(gate.waitForTurn())).toBe(false);
  for (const id of ['a', 'b']) gate.hold(id);
  const turn = gate.waitForTurn();
  gate.release('a');
  expect(await isWaiting(turn)).toBe(true);
  gate.release('b');
  await turn;
});

test('a hold that is never released expires', async () => {
  const { clock, gate, isWaiting } = createFixture();
  gate.hold('a');
  clock.now = 250;
  expect(await isWaiting(gate.waitForTurn())).toBe(false);
});

test('continuous holds do not starve background work', async () => {
  const { clock, gate, isWaiting } = createFixture();
  gate.hold('a');
  const turn = gate.waitForTurn();
  clock.now = 600;
  gate.hold('b');
  await turn;
  expect(await isWaiting(gate.waitForTurn())).toBe(false);
});
