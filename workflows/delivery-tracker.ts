import { condition, defineSignal, patched, setCurrentDetails, setHandler } from '@temporalio/workflow';
import { compareDeliveryKeys, type DeliveryKey, isSameDelivery } from '../domain/notification/notification.ts';
import {
  DELIVERY_STAGES,
  type DeliverySnapshot,
  type DeliveryStage,
  type NotificationOutcome,
  type NotificationSnapshot,
} from '../domain/notification/snapshot.ts';
import { SIGNAL_NAMES } from './signals.ts';

interface TrackedDelivery extends Omit<DeliverySnapshot, 'dueInMs'> {
  dueAt: number;
}

/** The workflow's view of its deliveries, updated from activity results and signals. */
export interface DeliveryTracker {
  applySnapshot(snapshot: NotificationSnapshot): void;
  /** Undefined until the final status is recorded, or the notification is requeued. */
  getOutcome(): NotificationOutcome | undefined;
  getDeliveryKeys(): DeliveryKey[];
  getStage(key: DeliveryKey): DeliveryStage;
  isEveryDeliveryComplete(): boolean;
  /** Resolves to true when the delivery leaves its current stage, or false when its `dueAt` is reached first. */
  waitForStageChange(key: DeliveryKey, summary: string): Promise<boolean>;
}

/** Activity results and signals can arrive out of order. */
function isStale(update: TrackedDelivery, tracked: TrackedDelivery): boolean {
  const failureCountChange = (update.asyncFailureCount ?? 0) - (tracked.asyncFailureCount ?? 0);
  if (failureCountChange !== 0 && patched('retry-after-async-failure')) return failureCountChange < 0;
  return DELIVERY_STAGES.indexOf(update.stage) < DELIVERY_STAGES.indexOf(tracked.stage);
}

export function createDeliveryTracker(initialKeys: readonly DeliveryKey[]): DeliveryTracker {
  const deliveries: TrackedDelivery[] = initialKeys.map((key) => ({
    ...key,
    stage: 'sending',
    status: 'PENDING',
    dueAt: 0,
  }));
  const findDelivery = (key: DeliveryKey): TrackedDelivery | undefined =>
    deliveries.find((delivery) => isSameDelivery(delivery, key));
  // No history of an earlier release contains `isRequeued`, so it needs no patch.
  let isRequeued = false;
  const getStage = (key: DeliveryKey): DeliveryStage => (isRequeued ? 'over' : (findDelivery(key)?.stage ?? 'over'));

  let outcome: NotificationOutcome | undefined;

  function updateCurrentDetails(): void {
    setCurrentDetails(deliveries.map(({ channel, stage, status }) => `- ${channel}: ${stage} (${status})`).join('\n'));
  }

  function applySnapshot(snapshot: NotificationSnapshot): void {
    for (const { dueInMs, ...delivery } of snapshot.steps) {
      const tracked = findDelivery(delivery);
      const update = { ...delivery, dueAt: Date.now() + dueInMs };
      if (!tracked) deliveries.push(update);
      else if (!isStale(update, tracked)) Object.assign(tracked, update);
    }
    deliveries.sort(compareDeliveryKeys);
    isRequeued ||= snapshot.isRequeued === true;
    if (snapshot.status !== 'QUEUED' || snapshot.isRequeued)
      outcome = { status: snapshot.status, failCode: snapshot.failCode };
    updateCurrentDetails();
  }

  for (const name of SIGNAL_NAMES) setHandler(defineSignal<[NotificationSnapshot]>(name), applySnapshot);
  updateCurrentDetails();

  return {
    applySnapshot,
    getStage,
    getOutcome: () => outcome,
    getDeliveryKeys: () => deliveries.map(({ channel, slot }) => ({ channel, slot })),
    isEveryDeliveryComplete: () => deliveries.length > 0 && deliveries.every(({ stage }) => stage === 'over'),
    async waitForStageChange(key, summary) {
      const stage = getStage(key);
      const waitMs = (findDelivery(key)?.dueAt ?? 0) - Date.now();
      return waitMs > 0 && condition(() => getStage(key) !== stage, waitMs, { summary });
    },
  };
}
