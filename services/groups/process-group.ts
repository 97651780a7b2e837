import type { Channel } from '../../domain/channels/channels.ts';
import { NotificationNotFoundError } from '../../domain/errors.ts';
import type { GroupRef, NotificationRef } from '../../domain/notification/notification.ts';
import { parsePartitionKey, type QueuePartition } from '../../domain/notification/queue-partition.ts';
import type { GroupProgress } from '../../domain/notification/snapshot.ts';
import type { ProviderAccount } from '../../domain/providers/provider-account.ts';
import { type ConcurrencyLimiter, createConcurrencyLimiter } from '../../lib/concurrency-limiter.ts';
import { deleteGroupJob, findGroupPartition, type GroupMember, readGroupMembers } from '../../store/queue/groups.ts';
import { requeueNotifications } from '../../store/queue/queue.ts';
import { getTenantConfig } from '../../store/tenants/tenant-config.ts';
import { expireReceiptWait } from '../receipts/expire-receipt-wait.ts';
import { RetryLaterError } from '../retry-later.ts';
import { renderNotification } from '../sending/render-notification.ts';
import type { DeliverySender } from '../sending/send-delivery.ts';
import type { WorkerContext } from '../worker-context.ts';
import { advanceMember, type MemberProgress } from './advance-member.ts';

/** The limit on steps in progress in all groups of one process, and so on the calls that a crash can repeat. */
export const MAX_GROUPED_IN_FLIGHT = 1_000;
/** Fills the shared transactions. More would only delay other work, unless the gateway is slow. */
const BASE_CONCURRENCY = 200;
const CONCURRENCY_PER_LATENCY_MS = 1.2;
/** After this time, members that have not begun return to the queue, where they wait without a workflow. */
const MAX_PASS_DURATION_MS = 30_000;
/** If every directory lookup of a first pass fails, and at least this many, the directory is at fault and not the recipients. */
const DIRECTORY_OUTAGE_LOOKUP_COUNT = 5;
const DIRECTORY_OUTAGE_PAUSE_MS = 10_000;
/** The next group starts when this share remains, so that a few calls that time out do not limit the rate. */
const STRAGGLER_SHARE = 0.1;

export interface PassInfo {
  /** Temporal's attempt count of the activity. */
  attemptNumber: number;
  isFirstPass: boolean;
}

interface PassContext extends WorkerContext, PassInfo {
  sendDelivery: DeliverySender;
  limitConcurrency: ConcurrencyLimiter;
  partition: QueuePartition;
  providers: readonly ProviderAccount[];
  signal: AbortSignal;
}

function createMemberRunner(context: PassContext): (member: GroupMember) => Promise<MemberProgress> {
  const { store, providerMonitor, sendDelivery, limitConcurrency, partition, providers, signal, attemptNumber } =
    context;
  const { tenant, priority, partitionKey } = partition;
  // Not the batch, so that two batches do not double the load on one gateway.
  const keyPrefix = `${tenant} ${priority} ${parsePartitionKey(partitionKey).providerNames.join()}`;

  function getSendLimit(channel: Channel): number {
    const latenciesMs = providers
      .filter(({ channels }) => channels.includes(channel))
      .map(providerMonitor.breakers.getLatencyMs);
    return BASE_CONCURRENCY + CONCURRENCY_PER_LATENCY_MS * Math.max(0, ...latenciesMs);
  }

  function runLimited<Result>(
    stepName: string,
    limit: number,
    step: () => Promise<Result>,
  ): Promise<Result | undefined> {
    return limitConcurrency({ key: `${keyPrefix} ${stepName}`, limit, signal }, step);
  }

  return async ({ id, mode, traceparent, deliveries }) => {
    const ref: NotificationRef = { tenant, id, traceparent, isGrouped: true };
    try {
      return await advanceMember(mode, deliveries && { status: 'QUEUED', failCode: null, steps: deliveries }, {
        render: () => runLimited('render', BASE_CONCURRENCY, () => renderNotification(context, ref, attemptNumber)),
        send: (key) => runLimited(key.channel, getSendLimit(key.channel), () => sendDelivery(ref, key)),
        endWait: (key) => runLimited('wait', BASE_CONCURRENCY, () => expireReceiptWait(context, ref, key)),
        update: (callback) => store.updateNotification(ref, callback),
      });
    } catch (error) {
      if (error instanceof NotificationNotFoundError) return 'left';
      if (error instanceof RetryLaterError) return { dueInMs: error.delayMs, isRetry: true, hasLookupFailed: true };
      throw error;
    }
  };
}

/** Advances every member. An error in one does not stop the others, and is thrown at the end. */
async function runPass(context: PassContext, ref: GroupRef): Promise<GroupProgress | undefined> {
  const members = await readGroupMembers(context.store, ref);
  const runMember = createMemberRunner(context);
  const interruptedIds: string[] = [];
  const failedLookupIds: string[] = [];
  let remainingCount = members.length;
  let next: { dueAt: number; isRetry: boolean } | undefined;
  const results = await Promise.allSettled(
    members.map(async (member) => {
      const progress = await runMember(member);
      remainingCount -= 1;
      if (remainingCount <= STRAGGLER_SHARE * members.length) context.backpressure.releaseGroupPermit(ref);
      if (progress === 'interrupted') interruptedIds.push(member.id);
      if (typeof progress === 'string') return;
      if (progress.hasLookupFailed) failedLookupIds.push(member.id);
      const dueAt = performance.now() + progress.dueInMs;
      if (!next || dueAt < next.dueAt) next = { dueAt, isRetry: progress.isRetry };
    }),
  );
  if (
    context.isFirstPass &&
    failedLookupIds.length >= DIRECTORY_OUTAGE_LOOKUP_COUNT &&
    failedLookupIds.length + interruptedIds.length === members.length
  ) {
    context.backpressure.pausePartition(context.partition, DIRECTORY_OUTAGE_PAUSE_MS);
    interruptedIds.push(...failedLookupIds);
    next = undefined;
  }
  if (interruptedIds.length > 0) await requeueNotifications(context.store, ref.tenant, interruptedIds);
  for (const result of results) if (result.status === 'rejected') throw result.reason;
  return next && { dueInMs: Math.max(0, Math.ceil(next.dueAt - performance.now())), isRetry: next.isRetry };
}

/** Returns the function that runs every due step of a group. It resolves to undefined once no member remains. */
export function createGroupProcessor(
  context: WorkerContext,
  sendDelivery: DeliverySender,
): (ref: GroupRef, passInfo: PassInfo) => Promise<GroupProgress | undefined> {
  const { store, backpressure, shutdownSignal } = context;
  const limitConcurrency = createConcurrencyLimiter(MAX_GROUPED_IN_FLIGHT);
  return async (ref, passInfo) => {
    const passController = new AbortController();
    const endPass = (): void => passController.abort();
    const timer = setTimeout(endPass, shutdownSignal.aborted ? 0 : MAX_PASS_DURATION_MS);
    shutdownSignal.addEventListener('abort', endPass);
    try {
      const [partition, { providers }] = await Promise.all([
        findGroupPartition(store, ref),
        getTenantConfig(store, ref.tenant),
      ]);
      const { signal } = passController;
      const progress =
        partition &&
        (await runPass({ ...context, sendDelivery, limitConcurrency, partition, providers, signal, ...passInfo }, ref));
      // A member that seemed to leave may have been claimed again, but only by another group.
      if (!progress) await deleteGroupJob(store, ref);
      return progress;
    } finally {
      clearTimeout(timer);
      shutdownSignal.removeEventListener('abort', endPass);
      backpressure.releaseGroupPermit(ref);
    }
  };
}
