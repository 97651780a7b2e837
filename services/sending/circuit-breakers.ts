import type { OpenCircuit } from '../../domain/providers/availability.ts';
import type { SendResult } from '../../domain/providers/gateway.ts';
import type { ProviderAccount } from '../../domain/providers/provider-account.ts';
import {
  isMessageRejection,
  type ProviderCallHistory,
  REJECTED_ADDRESS_THRESHOLD,
} from '../../domain/providers/provider-health.ts';

const FAILURE_THRESHOLD = 5;
/** The number of notifications whose failures show that the provider is at fault, and not one message. */
const OUTAGE_NOTIFICATION_COUNT = 2;
/** The weight of the latest call in the average latency. */
const LATENCY_SMOOTHING = 0.05;
/** Caps a provider-wide pause. A longer Retry-After may be specific to one recipient, and applies only to that delivery. */
const MAX_PAUSE_MS = 60_000;
/** Per provider, so that the worker's remaining activity slots stay available to other providers. */
const MAX_CONCURRENT_CALLS = 300;
const CONCURRENCY_LIMIT_BACKOFF_MS = 1_000;

interface CircuitState {
  version: number;
  consecutiveFailures: number;
  /** Of the consecutive failures. Holds at most `OUTAGE_NOTIFICATION_COUNT` entries. */
  failedNotificationIds: Set<string>;
  isAccountError: boolean;
  openedAt: number;
  lastCallAt: number;
  lastAcceptedAt: number;
  latencyMs: number;
  pausedUntil: number;
  inFlightCalls: number;
  /** Since the last acceptance. Holds at most `REJECTED_ADDRESS_THRESHOLD` entries. */
  rejectedAddresses: Set<string>;
}

export interface TrackedCall {
  notificationId: string;
  address?: string;
  /** When the delivery first started, if it has failed before. */
  failingSince?: Date;
  /** A call in a group holds no activity slot of its own. */
  isGrouped?: boolean;
}

/** This process's circuit breakers, one per provider. */
export interface CircuitBreakers {
  /** Defined after `FAILURE_THRESHOLD` consecutive failures. */
  getOpenCircuit(account: ProviderAccount): OpenCircuit | undefined;
  /** The delay required by a Retry-After, or outside a group by `MAX_CONCURRENT_CALLS`. */
  getPauseMs(account: ProviderAccount, isGrouped: boolean): number;
  /** The recent average over accepted calls. */
  getLatencyMs(account: ProviderAccount): number;
  getCallHistory(account: ProviderAccount): ProviderCallHistory;
  markCallStarted(account: ProviderAccount): void;
  trackCall(account: ProviderAccount, result: Promise<SendResult>, call: TrackedCall): Promise<SendResult>;
}

export function isProviderFailure(result: SendResult): boolean {
  if (result.outcome === 'retryable' || result.outcome === 'unknown') return !result.isMessageScoped;
  return result.outcome === 'account-fault';
}

export function createCircuitBreakers(now: () => number = Date.now): CircuitBreakers {
  const circuits = new Map<string, CircuitState>();

  function getCircuit({ id, version }: ProviderAccount): CircuitState {
    const existing = circuits.get(id);
    if (existing && existing.version >= version) return existing;
    const created = {
      version,
      consecutiveFailures: 0,
      failedNotificationIds: new Set<string>(),
      isAccountError: false,
      openedAt: 0,
      lastCallAt: 0,
      lastAcceptedAt: 0,
      latencyMs: 0,
      pausedUntil: 0,
      inFlightCalls: 0,
      rejectedAddresses: new Set<string>(),
    };
    circuits.set(id, created);
    return created;
  }

  function recordFailure(
    circuit: CircuitState,
    result: SendResult,
    { notificationId, failingSince }: TrackedCall,
  ): void {
    circuit.consecutiveFailures += 1;
    circuit.isAccountError = result.outcome === 'account-fault';
    if (circuit.consecutiveFailures === FAILURE_THRESHOLD) circuit.openedAt = circuit.lastCallAt = now();
    // A message that was already failing while others were accepted is no evidence of an outage.
    const isEvidence = !failingSince || failingSince.getTime() > circuit.lastAcceptedAt;
    if (isEvidence && circuit.failedNotificationIds.size < OUTAGE_NOTIFICATION_COUNT)
      circuit.failedNotificationIds.add(notificationId);
    if (result.outcome === 'retryable' && result.retryAfterMs)
      circuit.pausedUntil = Math.max(circuit.pausedUntil, now() + Math.min(result.retryAfterMs, MAX_PAUSE_MS));
  }

  function recordOutcome(circuit: CircuitState, result: SendResult, call: TrackedCall, durationMs: number): void {
    if (result.outcome === 'accepted') {
      circuit.rejectedAddresses.clear();
      circuit.lastAcceptedAt = now();
      circuit.latencyMs += (durationMs - circuit.latencyMs) * LATENCY_SMOOTHING;
    } else if (isMessageRejection(result) && circuit.rejectedAddresses.size < REJECTED_ADDRESS_THRESHOLD)
      circuit.rejectedAddresses.add(call.address ?? '');
    if (isProviderFailure(result)) {
      recordFailure(circuit, result, call);
      return;
    }
    circuit.consecutiveFailures = 0;
    circuit.failedNotificationIds.clear();
  }

  function getOpenCircuit(account: ProviderAccount): OpenCircuit | undefined {
    const { consecutiveFailures, failedNotificationIds, isAccountError, openedAt, lastCallAt } = getCircuit(account);
    if (consecutiveFailures < FAILURE_THRESHOLD) return undefined;
    const isOutage = failedNotificationIds.size >= OUTAGE_NOTIFICATION_COUNT;
    return { isOutage, isAccountError, openMs: now() - openedAt, idleMs: now() - lastCallAt };
  }

  return {
    getOpenCircuit,
    getPauseMs(account, isGrouped) {
      const { pausedUntil, inFlightCalls } = getCircuit(account);
      const isAtLimit = !isGrouped && inFlightCalls >= MAX_CONCURRENT_CALLS;
      return Math.max(0, pausedUntil - now(), isAtLimit ? CONCURRENCY_LIMIT_BACKOFF_MS : 0);
    },
    getLatencyMs: (account) => getCircuit(account).latencyMs,
    getCallHistory: (account) => ({
      isCircuitOpen: getOpenCircuit(account) !== undefined,
      rejectedAddressCount: getCircuit(account).rejectedAddresses.size,
    }),
    markCallStarted(account) {
      getCircuit(account).lastCallAt = now();
    },
    async trackCall(account, pendingResult, call) {
      const circuit = getCircuit(account);
      const [startedAt, slotCount] = [now(), call.isGrouped ? 0 : 1];
      circuit.inFlightCalls += slotCount;
      const result = await pendingResult.finally(() => {
        circuit.inFlightCalls -= slotCount;
      });
      recordOutcome(circuit, result, call, now() - startedAt);
      return result;
    },
  };
}
