import { beforeEach, expect, test } from 'vitest';
import type { SendResult } from '../../../domain/providers/gateway.ts';
import type { ProviderAccount } from '../../../domain/providers/provider-account.ts';
import { selectSendHealthEvent } from '../../../domain/providers/provider-health.ts';
import { type CircuitBreakers, createCircuitBreakers } from '../../../services/sending/circuit-breakers.ts';

const account = { id: 'a', version: 1 } as ProviderAccount;
let now: number;
let breakers: CircuitBreakers;

beforeEach(() => {
  now = 0;
  breakers = createCircuitBreakers(() => now);
});

const CALL = { notificationId: 'n-1' };
const isOpen = (target = account) => breakers.getOpenCircuit(target) !== undefined;

async function simulateCalls(outcome: SendResult['outcome'], callCount = 1, retryAfterMs?: number, call = CALL) {
  for (let index = 0; index < callCount; index++) {
    await breakers.trackCall(account, Promise.resolve({ outcome, reason: 'No', retryAfterMs }), call);
  }
}

test.each([
  ['retryable', true],
  ['account-fault', true],
  ['unknown', true],
  ['permanent', false],
  ['dead-address', false],
  ['accepted', false],
] as const)('after four failures, outcome %s opens the circuit: %s', async (outcome, expected) => {
  await simulateCalls('retryable', 4);
  expect(isOpen()).toBe(false);
  await simulateCalls(outcome);
  expect(isOpen()).toBe(expected);
});

test('an open circuit reports the time since the last call, and closes on an acceptance', async () => {
  await simulateCalls('retryable', 5);
  now = 10_000;
  expect(breakers.getOpenCircuit(account)).toMatchObject({ openMs: 10_000, idleMs: 10_000 });
  breakers.markCallStarted(account);
  expect(breakers.getOpenCircuit(account)).toMatchObject({ openMs: 10_000, idleMs: 0 });
  await simulateCalls('accepted');
  expect(isOpen()).toBe(false);
});

test('failures are an outage only if they concern several notifications', async () => {
  await simulateCalls('retryable', 9);
  expect(breakers.getOpenCircuit(account)).toMatchObject({ isOutage: false });
  await simulateCalls('retryable', 1, undefined, { notificationId: 'n-2' });
  expect(breakers.getOpenCircuit(account)).toMatchObject({ isOutage: true });
});

test('messages that were already failing while others were accepted are no outage', async () => {
  now = 2_000;
  await simulateCalls('accepted');
  for (let index = 0; index < 9; index++)
    await simulateCalls('retryable', 1, undefined, { notificationId: `n-${index}`, failingSince: new Date(1_000) });
  expect(breakers.getOpenCircuit(account)).toMatchObject({ isOutage: false });
});

test('circuit state is scoped to the provider id and version', async () => {
  await simulateCalls('account-fault', 5);
  expect(isOpen({ ...account, id: 'b' })).toBe(false);
  expect(isOpen({ ...account, version: 2 })).toBe(false);
});

test('Retry-After pauses the provider for at most 60 s', async () => {
  await simulateCalls('retryable', 1, 3_600_000);
  await simulateCalls('retryable', 1, 1000);
  now = 15_000;
  expect(breakers.getPauseMs(account, false)).toBe(45_000);
});

test('300 calls in flight pause the provider until they complete, except for groups', async () => {
  const calls = Array.from({ length: 300 }, () => simulateCalls('accepted'));
  expect(breakers.getPauseMs(account, false)).toBeGreaterThan(0);
  expect(breakers.getPauseMs(account, true)).toBe(0);
  await Promise.all(calls);
  expect(breakers.getPauseMs(account, false)).toBe(0);
});

test('a message-scoped retryable error neither opens the circuit nor pauses the provider', async () => {
  const failure = { outcome: 'retryable', isMessageScoped: true, reason: 'No', retryAfterMs: 60_000 } as const;
  for (let index = 0; index < 10; index++) await breakers.trackCall(account, Promise.resolve(failure), CALL);
  expect([isOpen(account), breakers.getPauseMs(account, false)]).toEqual([false, 0]);
});

test.each([
  [{ outcome: 'retryable', isMessageScoped: true, reason: 'No' }],
  [{ outcome: 'permanent', reason: 'No' }],
] as const)(
  '%j affects health only if it occurs for several addresses with no acceptance between',
  async (rejection) => {
    async function trackResult(result: SendResult, address: string) {
      await breakers.trackCall(account, Promise.resolve(result), { ...CALL, address });
      return selectSendHealthEvent(result, breakers.getCallHistory(account));
    }
    for (let index = 0; index < 10; index++) expect(await trackResult(rejection, 'a')).toBeUndefined();
    for (const address of ['b', 'c', 'd']) expect(await trackResult(rejection, address)).toBe('failed');
    expect(await trackResult(rejection, 'e')).toBe('rejecting');
    expect(await trackResult({ outcome: 'accepted' }, 'f')).toBe('accepted');
    expect(await trackResult(rejection, 'a')).toBeUndefined();
  },
);
