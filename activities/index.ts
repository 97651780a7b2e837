import { activityInfo, cancellationSignal } from '@temporalio/activity';
import { CHANNELS, getChannelDescriptor, type SendActivityName } from '../domain/channels/channels.ts';
import type { EndpointRef } from '../domain/events/webhooks.ts';
import type { RunProgress, RunRef } from '../domain/journeys/run.ts';
import {
  type DeliveryKey,
  type GroupRef,
  isSameDelivery,
  type NotificationRef,
} from '../domain/notification/notification.ts';
import type { GroupProgress, NotificationOutcome, NotificationSnapshot } from '../domain/notification/snapshot.ts';
import type { ServiceContext } from '../services/context.ts';
import { createGroupProcessor } from '../services/groups/process-group.ts';
import { advanceRun } from '../services/journeys/advance-run.ts';
import { purgeExpired } from '../services/privacy/purge-expired.ts';
import { expireReceiptWait } from '../services/receipts/expire-receipt-wait.ts';
import { RetryLaterError } from '../services/retry-later.ts';
import { finalizeNotification } from '../services/sending/finalize-notification.ts';
import { renderNotification } from '../services/sending/render-notification.ts';
import { createDeliverySender, type DeliverySender } from '../services/sending/send-delivery.ts';
import type { WorkerContext } from '../services/worker-context.ts';
import { enqueueLegacyWebhook } from '../store/events/webhook-queue.ts';

/** A group waits longer than this on a timer, because a signal cannot end the backoff of an activity. */
const MAX_GROUP_RETRY_DELAY_MS = 10_000;

type DeliveryActivity = (ref: NotificationRef, key: DeliveryKey) => Promise<NotificationSnapshot>;
type SendActivities = Record<SendActivityName, DeliveryActivity>;

/** The keys are the activity types, which workflow histories record. */
export interface Activities extends SendActivities {
  render(ref: NotificationRef): Promise<NotificationSnapshot>;
  endWait: DeliveryActivity;
  finish(ref: NotificationRef): Promise<NotificationOutcome>;
  processGroup(ref: GroupRef): Promise<GroupProgress | undefined>;
  drainWebhooks(ref: EndpointRef): Promise<boolean>;
  postWebhook(tenant: string, deliveryId: string): Promise<void>;
  advanceRun(ref: RunRef): Promise<RunProgress>;
  purgeExpired(): Promise<void>;
}

/** Registers one implementation under each channel's activity type, so that Temporal's UI and metrics tell them apart. */
function createSendActivities(sendDelivery: DeliverySender): SendActivities {
  const sendActivity: DeliveryActivity = async (ref, key) => {
    const snapshot = await sendDelivery(ref, key);
    const delivery = snapshot.steps.find((candidate) => isSameDelivery(candidate, key));
    // After the local first attempt, the workflow waits for the retry delay itself.
    if (delivery?.stage === 'sending' && !snapshot.isRequeued && !activityInfo().isLocal)
      throw new RetryLaterError(delivery.dueInMs);
    return snapshot;
  };
  return Object.fromEntries(
    CHANNELS.map((channel) => [getChannelDescriptor(channel).activity, sendActivity]),
  ) as SendActivities;
}

/** Every activity is idempotent and safe to run concurrently with itself: database state determines the remaining work. */
export function createActivities(context: WorkerContext, serviceContext: ServiceContext): Activities {
  const sendDelivery = createDeliverySender(context);
  const processGroup = createGroupProcessor(context, sendDelivery);
  return {
    ...createSendActivities(sendDelivery),
    async processGroup(ref) {
      const { attempt, isLocal } = activityInfo();
      const progress = await processGroup(ref, { attemptNumber: attempt, isFirstPass: isLocal });
      if (progress?.isRetry && progress.dueInMs <= MAX_GROUP_RETRY_DELAY_MS && !isLocal)
        throw new RetryLaterError(progress.dueInMs);
      return progress;
    },
    render: (ref) => renderNotification(context, ref, activityInfo().attempt),
    endWait: (ref, key) => expireReceiptWait(context, ref, key),
    finish: (ref) => finalizeNotification(context, ref),
    drainWebhooks: (ref) => context.webhookDrains.run(ref, cancellationSignal()),
    postWebhook: (tenant, deliveryId) => enqueueLegacyWebhook(context.store, tenant, deliveryId),
    advanceRun: (ref) => advanceRun(serviceContext, ref),
    purgeExpired: () => purgeExpired(context, cancellationSignal()),
  };
}
