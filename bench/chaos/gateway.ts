import { EventEmitter, once } from 'node:events';
import { GATEWAY_TIMEOUT_MS } from '../../providers/provider.ts';
import type { Behavior } from '../../simulators/controls.ts';
import type { ApiClient } from '../../test/harness/api-client.ts';
import { DEFAULT_TIMEOUT_MS } from '../../test/harness/wait-until.ts';
import { connectGateway } from '../harness/sms.ts';
import type { Stack } from '../harness/stack.ts';
import { getTimestampMs } from '../harness/timing.ts';
import { getSeededRandom, pickWeighted } from './random.ts';
import type { GatewayCall } from './record.ts';
import { parseDigestItems } from './traffic.ts';

export const MAX_ATTEMPTS = 10;

const PROVIDER_SETTINGS = { receiptTimeout: '5s', retry: { maxAttempts: MAX_ATTEMPTS, initialInterval: '500ms' } };
/** Long enough that every kill interrupts calls in flight and workflows that are waiting for a receipt. */
const MAX_NORMAL_DELAY_MS = 400;
/** Long enough for the workers to reach their limit on calls in flight. */
export const SLOW_RESPONSE_DELAY_MS = 5_000;
/** The caller's timer starts when it writes the request, which a saturated simulator can read seconds later. */
const LATE_RESPONSE_MS = GATEWAY_TIMEOUT_MS - 3_000;
const HANG_DELAY_MS = GATEWAY_TIMEOUT_MS + 2_000;

interface ResponseProfile {
  probability: number;
  behavior: Behavior;
  isResponseLost?: boolean;
  isPermanentFailure?: boolean;
  isDuringOutage?: boolean;
}

const RESPONSE_PROFILES: ResponseProfile[] = [
  { probability: 0.03, behavior: { status: 500 } },
  // Rare, because each one pauses the provider for all notifications.
  { probability: 0.0002, behavior: { status: 429, retryAfter: 1 } },
  { probability: 0.005, behavior: { stall: HANG_DELAY_MS }, isResponseLost: true },
  { probability: 0.01, behavior: { drop: 'before-accepting' }, isResponseLost: true },
  { probability: 0.01, behavior: { drop: 'after-accepting' }, isResponseLost: true },
  { probability: 0.01, behavior: { rejectAs: 'permanent' }, isPermanentFailure: true },
  { probability: 0.01, behavior: { receipts: ['bounce'] }, isPermanentFailure: true },
  // Receipts that are early, duplicated, reordered, available only by polling, or missing.
  { probability: 0.05, behavior: { receipts: ['delivery'], receiptsFirst: true } },
  { probability: 0.05, behavior: { receipts: [{ kind: 'delivery', times: 3 }] } },
  { probability: 0.05, behavior: { receipts: ['click', 'open', 'delivery'] } },
  { probability: 0.02, behavior: { receipts: [{ kind: 'delivery', times: 0 }] } },
  { probability: 0.02, behavior: { receipts: [] } },
  { probability: 1, behavior: {} },
];

/** Each mode except `normal` applies to every call. */
const PROFILES_BY_MODE = {
  normal: RESPONSE_PROFILES,
  slow: [{ probability: 1, behavior: { stall: SLOW_RESPONSE_DELAY_MS } }],
  down: [{ probability: 1, behavior: { status: 500 }, isDuringOutage: true }],
  // The caller cannot tell whether a hanging gateway has sent the message.
  hanging: [
    { probability: 0.5, behavior: { stall: HANG_DELAY_MS }, isResponseLost: true, isDuringOutage: true },
    { probability: 1, behavior: { stall: HANG_DELAY_MS, status: 504 }, isResponseLost: true, isDuringOutage: true },
  ],
} satisfies Record<string, ResponseProfile[]>;

export type GatewayMode = keyof typeof PROFILES_BY_MODE;

export interface FaultyGateway {
  mode: GatewayMode;
  /** Resolves when the next call arrives, before the gateway responds to it. */
  waitForCall(): Promise<unknown>;
  listCalls(): GatewayCall[];
}

/** Connects a gateway whose faults are determined by `seed`, the address and the attempt number. */
export async function connectFaultyGateway(stack: Stack, api: ApiClient, seed: number): Promise<FaultyGateway> {
  const simulator = await connectGateway(stack, api, PROVIDER_SETTINGS);
  const outcomes: Pick<GatewayCall, 'isResponseLost' | 'isPermanentFailure' | 'isDuringOutage'>[] = [];
  const emitter = new EventEmitter();
  const gateway: FaultyGateway = {
    mode: 'normal',
    waitForCall: () => once(emitter, 'call', { signal: AbortSignal.timeout(DEFAULT_TIMEOUT_MS) }),
    listCalls: () =>
      simulator.calls.map(({ address, content, arrivedAt, respondedAt = getTimestampMs(), accepted }, index) => {
        const outcome = outcomes[index];
        // A response that waits for its receipt is late if the API is down or busy.
        const isResponseLost = outcome?.isResponseLost || respondedAt - arrivedAt > LATE_RESPONSE_MS;
        const items = parseDigestItems(content);
        return { address, items, arrivedAt, respondedAt, accepted, ...outcome, isResponseLost } as GatewayCall;
      }),
  };
  simulator.setBehavior(({ address, attempt }) => {
    const random = getSeededRandom(seed, 'gatewayBehavior', address, attempt);
    const profile = pickWeighted<ResponseProfile>(PROFILES_BY_MODE[gateway.mode], random);
    const delayMs = Math.ceil(MAX_NORMAL_DELAY_MS * getSeededRandom(seed, 'gatewayDelay', address, attempt));
    const behavior: Behavior = { stall: delayMs, receipts: [{ kind: 'delivery', delayMs }], ...profile.behavior };
    const { isResponseLost = false, isPermanentFailure = false, isDuringOutage = false } = profile;
    outcomes.push({
      isResponseLost,
      isPermanentFailure,
      isDuringOutage,
    });
    emitter.emit('call');
    return behavior;
  });
  return gateway;
}
