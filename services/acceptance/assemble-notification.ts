import type { DeliveryOptions } from '../../domain/acceptance/delivery-options.ts';
import type { DigestGrouping, ThrottleRule } from '../../domain/acceptance/grouping-keys.ts';
import type { NewNotification } from '../../store/notifications/new-notification.ts';
import type { DispatchPlan } from './dispatch-plan.ts';
import type { Submission } from './submission.ts';

/** The results of the acceptance stages. */
export interface NotificationParts
  extends Pick<
    NewNotification,
    'id' | 'fingerprint' | 'yearMonth' | 'templateRevision' | 'heldUntil' | 'digestSize' | 'inlineContents'
  > {
  source: Omit<Submission, 'key'>;
  options: DeliveryOptions;
  plan: DispatchPlan;
  throttle: ThrottleRule | undefined;
  /** Set for a digest member, whose `plan` is stored for the digest to use. */
  digestGrouping?: DigestGrouping;
}

/** The only constructor of `NewNotification`. */
export function assembleNotification(parts: NotificationParts): NewNotification {
  const { source, options, plan, throttle, digestGrouping } = parts;
  const { request, event, items } = source;
  const { partitionKey, quietHours, deliveries } = plan;
  // The render activity also enforces the throttle.
  const needsRenderActivity = plan.isRenderDeferred || throttle !== undefined;
  return {
    id: parts.id,
    fingerprint: parts.fingerprint,
    yearMonth: parts.yearMonth,
    templateRevision: parts.templateRevision,
    heldUntil: parts.heldUntil,
    digestSize: parts.digestSize,
    inlineContents: parts.inlineContents,
    digestGroup: digestGrouping?.group,
    origin: source.origin,
    resendOf: source.resend?.of,
    batch: source.batch,
    consumedEvent: source.consumedEvent,
    ...options,
    partitionKey,
    deliveries,
    storedRequest: {
      request,
      event,
      throttle,
      items: digestGrouping ? undefined : items,
      digest: digestGrouping && { windowMs: digestGrouping.windowMs, partitionKey, quietHours, deliveries },
    },
    workflowInput: {
      templateCode: request.templateCode,
      mode: options.mode,
      quietHours,
      deliveries: needsRenderActivity ? undefined : deliveries.map(({ channel, slot }) => ({ channel, slot })),
      traceparent: source.traceparent,
    },
  };
}
