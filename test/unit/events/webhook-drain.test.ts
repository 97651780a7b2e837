import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { getWebhookResult } from '../../../domain/events/webhook-attempts.ts';
import {
  DRAIN_IDLE_TIMEOUT_MS,
  startWebhookDrain,
  type WebhookQueue,
} from '../../../services/events/drain-webhooks.ts';
import { createWebhookDrains } from '../../../services/events/webhook-drains.ts';
import { RetryLaterError } from '../../../services/retry-later.ts';

const DAY_MS = 86_400_000;
const ENDPOINT = { name: 'main', url: 'https://example.com', events: [], secret: '', enabled: true };
const REF = { tenant: 'a', endpoint: 'main' };

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** An in-memory queue of deliveries to an endpoint that responds with `state.status` after `state.latencyMs`. */
function createQueue(deliveryCount: number, ageMs = 0) {
  const state = { status: 204, latencyMs: 5, isEnabled: true, postCount: 0, queryCount: 0 };
  const pending = new Map();
  const finalStatuses: string[] = [];
  function addDelivery() {
    const [id, createdAt] = [crypto.randomUUID(), new Date(Date.now() - ageMs)];
    pending.set(id, { id, event: { eventId: id }, failureCount: 0, createdAt, dueAt: createdAt });
  }
  for (let index = 0; index < deliveryCount; index += 1) addDelivery();
  const queue: WebhookQueue = {
    findEnabledEndpoint: async () => (state.isEnabled ? ENDPOINT : undefined),
    async attempt(_endpoint, { failureCount }) {
      state.postCount += 1;
      await new Promise((resolve) => setTimeout(resolve, state.latencyMs));
      return getWebhookResult({ at: '', status: state.status }, failureCount);
    },
    async recordAndClaim({ results, inFlightIds, limit }) {
      state.queryCount += 1;
      for (const { id, status, retryDelayMs } of results) {
        const delivery = pending.get(id);
        pending.delete(id);
        if (retryDelayMs === undefined) finalStatuses.push(status);
        else
          pending.set(id, {
            ...delivery,
            failureCount: delivery.failureCount + 1,
            dueAt: new Date(Date.now() + retryDelayMs),
          });
      }
      const isClaimable = ({ id, dueAt }) => dueAt <= Date.now() && !inFlightIds.includes(id);
      return pending.values().filter(isClaimable).take(limit).toArray();
    },
  };
  return { queue, state, pending, finalStatuses, addDelivery };
}

describe('a drain', () => {
  test('posts each delivery once, with one query for many, and ends after its idle timeout', async () => {
    const { queue, state, finalStatuses } = createQueue(1000);
    const { result } = startWebhookDrain(queue);
    await vi.advanceTimersByTimeAsync(DRAIN_IDLE_TIMEOUT_MS + 1000);
    expect(await result).toBe(false);
    expect([state.postCount, finalStatuses]).toEqual([1000, Array(1000).fill('DELIVERED')]);
    expect(state.queryCount).toBeLessThan(60);
  });

  test('serves a trickle until its time limit, and then asks for a successor', async () => {
    const { queue, finalStatuses, addDelivery } = createQueue(0);
    const drain = startWebhookDrain(queue);
    for (let index = 0; index < 12; index += 1) {
      addDelivery();
      drain.wake();
      await vi.advanceTimersByTimeAsync(20_000);
    }
    drain.wake();
    expect([await drain.result, finalStatuses.length]).toEqual([true, 12]);
  });

  test('does not lose a wake-up that arrives during a query', async () => {
    const { queue, finalStatuses, addDelivery } = createQueue(0);
    const drain = startWebhookDrain(queue);
    addDelivery();
    drain.wake();
    await vi.advanceTimersByTimeAsync(100);
    expect(finalStatuses).toEqual(['DELIVERED']);
  });

  test('only probes a failing endpoint, and resumes within two seconds of its recovery', async () => {
    const { queue, state, pending } = createQueue(5000);
    state.status = 503;
    startWebhookDrain(queue);
    await vi.advanceTimersByTimeAsync(60_000);
    expect(state.postCount).toBeGreaterThan(500);
    expect(state.postCount).toBeLessThanOrEqual(100 + 60 * 10);
    expect(state.queryCount).toBeLessThan(200);
    state.status = 204;
    await vi.advanceTimersByTimeAsync(2_000);
    expect(pending.size).toBeLessThanOrEqual(20);
  });

  test('is not slowed by responses that reject single events', async () => {
    const { queue, state } = createQueue(1000);
    state.status = 422;
    startWebhookDrain(queue);
    await vi.advanceTimersByTimeAsync(1_000);
    expect(state.postCount).toBe(1000);
  });

  test.for([
    { status: 503, finalStatus: 'FAILED' },
    { status: 204, finalStatus: 'DELIVERED' },
  ])(
    'ends a four-day-old backlog as $finalStatus if the endpoint responds $status',
    async ({ status, finalStatus }) => {
      const { queue, state, finalStatuses } = createQueue(1000, 4 * DAY_MS);
      state.status = status;
      startWebhookDrain(queue);
      await vi.advanceTimersByTimeAsync(1_500);
      expect(new Set(finalStatuses)).toEqual(new Set([finalStatus]));
      expect(finalStatuses.length).toBeGreaterThanOrEqual(900);
    },
  );

  test('fails the deliveries of a disabled endpoint without posting them', async () => {
    const { queue, state, finalStatuses } = createQueue(200);
    state.isEnabled = false;
    startWebhookDrain(queue);
    await vi.advanceTimersByTimeAsync(1);
    expect([state.postCount, finalStatuses]).toEqual([0, Array(200).fill('FAILED')]);
  });
});

describe("a process's drains", () => {
  test('record the posts in flight at shutdown, and reject a new activity', async () => {
    const { queue, state, finalStatuses } = createQueue(200);
    state.latencyMs = 10_000;
    const drains = createWebhookDrains(() => queue);
    const result = drains.run(REF, new AbortController().signal);
    await vi.advanceTimersByTimeAsync(1);
    drains.stop();
    await vi.advanceTimersByTimeAsync(10_100);
    expect([await result, state.postCount, finalStatuses.length, drains.wake(REF)]).toEqual([true, 50, 50, false]);
    await expect(drains.run(REF, new AbortController().signal)).rejects.toBeInstanceOf(RetryLaterError);
  });

  test('post nothing twice when a second activity starts for the same endpoint', async () => {
    const { queue, state, pending } = createQueue(200);
    const drains = createWebhookDrains(() => queue);
    const results = [1, 2].map(() => drains.run(REF, new AbortController().signal));
    await vi.advanceTimersByTimeAsync(DRAIN_IDLE_TIMEOUT_MS + 1000);
    expect([await Promise.all(results), state.postCount, pending.size]).toEqual([[true, false], 200, 0]);
  });
});
