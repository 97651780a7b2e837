import { setImmediate } from 'node:timers/promises';
import type { PriorityGate } from './priority-gate.ts';

/** Short, because a concurrent send needs dozens of event-loop iterations. */
const SLICE_MS = 2;

/** Maps `items` in order, and yields to the event loop between slices. With `gate`, it also gives way to urgent work. */
export async function mapInSlices<Item, Result>(
  items: readonly Item[],
  gate: PriorityGate | undefined,
  mapItem: (item: Item, index: number) => Result | Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  let sliceStartedAt = performance.now();
  for (const [index, item] of items.entries()) {
    if (performance.now() - sliceStartedAt > SLICE_MS) {
      await setImmediate();
      await gate?.waitForTurn();
      sliceStartedAt = performance.now();
    }
    results.push(await mapItem(item, index));
  }
  return results;
}
