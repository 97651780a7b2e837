import { condition, setCurrentDetails } from '@temporalio/workflow';
import { getChannelDescriptor } from '../domain/channels/channels.ts';
import {
  type DeliveryKey,
  type NotificationRef,
  splitIntoConcurrentSets,
} from '../domain/notification/notification.ts';
import type { NotificationOutcome, NotificationWorkflowInput } from '../domain/notification/snapshot.ts';
import { executeActivity, executeLocalThenRetry, localActivities, retryingActivities } from './activity-proxies.ts';
import { createDeliveryTracker, type DeliveryTracker } from './delivery-tracker.ts';

/**
 * Runs one notification from rendering to its final event, or until it returns to the queue to wait for a provider.
 * Workflows outlive a deploy: change this under `patched()`.
 */
export async function runNotificationWorkflow(
  ref: NotificationRef,
  input: NotificationWorkflowInput,
): Promise<NotificationOutcome> {
  const tracker = createDeliveryTracker(input.deliveries ?? []);
  if (!input.deliveries) await renderDeliveries(ref, tracker);
  for (const concurrentDeliveries of splitIntoConcurrentSets(input.mode, tracker.getDeliveryKeys())) {
    await Promise.all(
      concurrentDeliveries.map(async (delivery) => {
        // A `send-failure` receipt returns the delivery to the sending stage.
        do {
          await sendDelivery(ref, delivery, tracker);
          await waitForReceipt(ref, delivery, tracker);
        } while (tracker.getStage(delivery) === 'sending');
      }),
    );
  }
  // The activity that completes the last delivery usually finalizes in the same transaction, so `finish` is skipped.
  return tracker.getOutcome() ?? executeLocalThenRetry('finish', 'Record the result and emit its event', ref);
}

/** Resolves the recipient and renders the deliveries of a notification that was not rendered at acceptance. */
async function renderDeliveries(ref: NotificationRef, tracker: DeliveryTracker): Promise<void> {
  const summary = 'Look up the recipient and render';
  setCurrentDetails(summary);
  await Promise.race([
    executeLocalThenRetry('render', summary, ref).then(tracker.applySnapshot),
    condition(tracker.isEveryDeliveryComplete),
  ]);
}

/** Every attempt first checks suppression, cancellation and expiry. */
async function sendDelivery(ref: NotificationRef, delivery: DeliveryKey, tracker: DeliveryTracker): Promise<void> {
  const { channel } = delivery;
  const { activity } = getChannelDescriptor(channel);
  const hasLeftSendingStage = (): boolean => tracker.getStage(delivery) !== 'sending';
  if (hasLeftSendingStage()) return;
  // An error in the first attempt is ignored, because the retrying activity below takes over.
  await executeActivity(localActivities, activity, `Check suppression and send ${channel}`, ref, delivery).then(
    tracker.applySnapshot,
    () => {},
  );
  if (hasLeftSendingStage() || (await tracker.waitForStageChange(delivery, `Wait to retry ${channel}`))) return;
  await Promise.race([
    executeActivity(retryingActivities, activity, `Retry ${channel}`, ref, delivery).then(tracker.applySnapshot),
    condition(hasLeftSendingStage),
  ]);
}

/** A lost signal only causes a delay: on timeout, the stored receipts determine the delivery status. */
async function waitForReceipt(ref: NotificationRef, delivery: DeliveryKey, tracker: DeliveryTracker): Promise<void> {
  const { channel } = delivery;
  while (['awaiting-receipt', 'awaiting-bounce'].includes(tracker.getStage(delivery))) {
    const expectedEvent = tracker.getStage(delivery) === 'awaiting-bounce' ? 'bounce' : 'receipt';
    if (await tracker.waitForStageChange(delivery, `Wait for a ${expectedEvent} of ${channel}`)) continue;
    tracker.applySnapshot(await executeLocalThenRetry('endWait', `Read the receipts of ${channel}`, ref, delivery));
  }
}
