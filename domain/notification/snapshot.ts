import { getMsBetween } from '../../lib/time.ts';
import {
  type DeliveryKey,
  type DeliveryProgress,
  type DeliveryStatus,
  getDueTime,
  type Mode,
  type Notification,
} from './notification.ts';
import type { NotificationUnitOfWork } from './unit-of-work.ts';

/** In order. A delivery returns to an earlier stage only when its `asyncFailureCount` increases. */
export const DELIVERY_STAGES = ['sending', 'awaiting-receipt', 'awaiting-bounce', 'over'] as const;
export type DeliveryStage = (typeof DELIVERY_STAGES)[number];

export interface DeliverySnapshot extends DeliveryKey {
  stage: DeliveryStage;
  status: DeliveryStatus;
  /** Time until the next attempt or the wait's timeout. Relative, because Temporal and PostgreSQL have separate clocks. */
  dueInMs: number;
  /** Omitted if 0. */
  asyncFailureCount?: number;
}

export type NotificationOutcome = Pick<Notification, 'status' | 'failCode'>;

/** The only notification state passed to Temporal. Its keys are recorded in workflow histories. */
export interface NotificationSnapshot extends NotificationOutcome {
  steps: DeliverySnapshot[];
  /** Present if the notification is back in the queue, so its workflow must stop working on it. */
  isRequeued?: true;
}

/** When a group's next step is due. Its keys are recorded in workflow histories. */
export interface GroupProgress {
  dueInMs: number;
  /** False if that step is the end of a wait for a receipt or a bounce. */
  isRetry: boolean;
}

/** The notification workflow's second argument. Its keys are stored in `queue.plan` and in workflow histories. */
export interface NotificationWorkflowInput {
  templateCode: string;
  mode: Mode;
  /** Absent if the workflow must first resolve the recipient and render. */
  deliveries?: DeliveryKey[];
  /** The trace context of the request or event, if tracing is enabled. */
  traceparent?: string;
}

function getDeliveryStage({ status, waitEndsAt, hasRelayReceipt }: DeliveryProgress): DeliveryStage {
  if (status === 'PENDING') return 'sending';
  if (!waitEndsAt) return 'over';
  return hasRelayReceipt ? 'awaiting-bounce' : 'awaiting-receipt';
}

export function toDeliverySnapshot(delivery: DeliveryProgress, now: Date): DeliverySnapshot {
  const { channel, slot, status } = delivery;
  return {
    channel,
    slot,
    stage: getDeliveryStage(delivery),
    status,
    dueInMs: getMsBetween(now, getDueTime(delivery, now)),
  };
}

export function createSnapshot(unitOfWork: NotificationUnitOfWork): NotificationSnapshot {
  const { notification, now, queueEntry, requeueRequest } = unitOfWork;
  const isRequeued =
    notification.status === 'QUEUED' && (requeueRequest !== undefined || queueEntry?.started === false);
  const steps = notification.deliveries.map((delivery) => ({
    ...toDeliverySnapshot(delivery, now),
    ...(delivery.asyncFailureProviderIds.length > 0 && { asyncFailureCount: delivery.asyncFailureProviderIds.length }),
  }));
  return { status: notification.status, failCode: notification.failCode, steps, ...(isRequeued && { isRequeued }) };
}
