import { finalizeIfComplete } from '../../domain/notification/lifecycle/final-result.ts';
import { applyPendingReceipts } from '../../domain/notification/lifecycle/receipts.ts';
import {
  type DeliveryKey,
  isSameDelivery,
  type Mode,
  splitIntoConcurrentSets,
} from '../../domain/notification/notification.ts';
import {
  createSnapshot,
  type DeliverySnapshot,
  type GroupProgress,
  type NotificationSnapshot,
} from '../../domain/notification/snapshot.ts';
import type { NotificationUnitOfWork } from '../../domain/notification/unit-of-work.ts';

/** The steps of an individual workflow's activities. One that returns undefined was not started, for lack of time. */
export interface MemberSteps {
  render(): Promise<NotificationSnapshot | undefined>;
  send(key: DeliveryKey): Promise<NotificationSnapshot | undefined>;
  endWait(key: DeliveryKey): Promise<NotificationSnapshot | undefined>;
  update(callback: (unitOfWork: NotificationUnitOfWork) => NotificationSnapshot): Promise<NotificationSnapshot>;
}

/** `left`: it has ended or is back in the queue. `interrupted`: a step that is due was not started. */
export type MemberProgress = 'left' | 'interrupted' | (GroupProgress & { hasLookupFailed?: true });

/** Returns the incomplete deliveries that do not wait for an earlier channel. */
function selectCurrentSteps(mode: Mode, { steps }: NotificationSnapshot): readonly DeliverySnapshot[] {
  const incomplete = steps.filter(({ stage }) => stage !== 'over');
  return splitIntoConcurrentSets(mode, incomplete).find(({ length }) => length > 0) ?? [];
}

function hasLeftGroup({ status, isRequeued }: NotificationSnapshot): boolean {
  return status !== 'QUEUED' || isRequeued === true;
}

function finalizeAndCreateSnapshot(unitOfWork: NotificationUnitOfWork): NotificationSnapshot {
  applyPendingReceipts(unitOfWork);
  finalizeIfComplete(unitOfWork);
  return createSnapshot(unitOfWork);
}

/** Runs `dueSteps` concurrently, and merges their snapshots. Returns undefined if any step was not started. */
async function runDueSteps(
  dueSteps: readonly DeliverySnapshot[],
  steps: MemberSteps,
): Promise<NotificationSnapshot | undefined> {
  const results = await Promise.allSettled(
    dueSteps.map(({ channel, slot, stage }) => (stage === 'sending' ? steps.send : steps.endWait)({ channel, slot })),
  );
  const snapshots = results.map((result) => {
    if (result.status === 'rejected') throw result.reason;
    return result.value;
  });
  const lastSnapshot = snapshots.find((snapshot) => snapshot && hasLeftGroup(snapshot));
  const [firstSnapshot] = snapshots;
  if (lastSnapshot || !firstSnapshot || snapshots.includes(undefined)) return lastSnapshot;
  // A snapshot can show another step as still in flight, so each delivery is read from that of its own step.
  const selectOwnStep = (step: DeliverySnapshot): DeliverySnapshot => {
    const isSameStep = (other: DeliveryKey): boolean => isSameDelivery(other, step);
    return snapshots[dueSteps.findIndex(isSameStep)]?.steps.find(isSameStep) ?? step;
  };
  return { ...firstSnapshot, steps: firstSnapshot.steps.map(selectOwnStep) };
}

/** Takes one member of a group through every step that is due, in the order of the individual workflow. */
export async function advanceMember(
  mode: Mode,
  initialSnapshot: NotificationSnapshot | undefined,
  steps: MemberSteps,
): Promise<MemberProgress> {
  let snapshot = initialSnapshot ?? (await steps.render());
  while (snapshot) {
    if (hasLeftGroup(snapshot)) return 'left';
    const currentSteps = selectCurrentSteps(mode, snapshot);
    const [nextStep] = currentSteps.toSorted((left, right) => left.dueInMs - right.dueInMs);
    if (nextStep && nextStep.dueInMs > 0) return { dueInMs: nextStep.dueInMs, isRetry: nextStep.stage === 'sending' };
    const dueSteps = currentSteps.filter(({ dueInMs }) => dueInMs === 0);
    snapshot = await (nextStep ? runDueSteps(dueSteps, steps) : steps.update(finalizeAndCreateSnapshot));
  }
  return 'interrupted';
}
