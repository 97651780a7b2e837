interface PendingItem<Item, Result> {
  item: Item;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

export interface BatcherOptions<Item, Result> {
  maxSize: number;
  /** Returns one result per item, in order. */
  run(group: string, items: [Item, ...Item[]]): Promise<Result[]>;
  /** True if `error` affects all items. After any other error, items are retried individually to isolate the failure. */
  isBatchWideError(error: unknown): boolean;
}

/** Group commit: an item runs immediately if its group is idle; items that arrive during a run form the next batch. */
export function createBatcher<Item, Result>(
  options: BatcherOptions<Item, Result>,
): (group: string, item: Item) => Promise<Result> {
  const queues = new Map<string, PendingItem<Item, Result>[]>();

  async function runBatch(
    group: string,
    batch: PendingItem<Item, Result>[],
    queue: PendingItem<Item, Result>[],
  ): Promise<void> {
    try {
      const results = await options.run(group, batch.map(({ item }) => item) as [Item, ...Item[]]);
      for (const [index, result] of results.entries()) batch[index]?.resolve(result);
    } catch (error) {
      if (options.isBatchWideError(error)) for (const { reject } of [...batch, ...queue.splice(0)]) reject(error);
      else if (batch.length === 1) batch[0]?.reject(error);
      else for (const pendingItem of batch) await runBatch(group, [pendingItem], queue);
    }
  }

  async function drainQueue(group: string, queue: PendingItem<Item, Result>[]): Promise<void> {
    while (queue.length > 0) await runBatch(group, queue.splice(0, options.maxSize), queue);
    queues.delete(group);
  }

  return (group, item) =>
    new Promise((resolve, reject) => {
      let queue = queues.get(group);
      if (!queue) {
        const newQueue: PendingItem<Item, Result>[] = [];
        queues.set(group, newQueue);
        // Lets items that arrive in the same event-loop iteration join the batch.
        setImmediate(() => void drainQueue(group, newQueue));
        queue = newQueue;
      }
      queue.push({ item, resolve, reject });
    });
}
