import type { Channel } from '../../domain/channels/channels.ts';
import { toCanonicalJson } from '../../domain/json.ts';
import type { Execution, Origin } from '../../domain/notification/notification.ts';
import type { ConsumedEvent, NewNotification, StoredRequest } from '../../store/notifications/new-notification.ts';

/** A notification request from any source: REST, Kafka, a batch row or a resend. */
export interface Submission extends Pick<StoredRequest, 'request' | 'event' | 'items'> {
  /** The idempotency key. For a batch row, its notification id. */
  key: string;
  origin: Origin;
  consumedEvent?: ConsumedEvent;
  resend?: { of: string; channels: Channel[] };
  batch?: NewNotification['batch'];
  /** From the batch's request. */
  execution?: Execution;
  /** The parent trace context for the notification's gateway calls. */
  traceparent?: string;
}

/** Its hash is stored, to distinguish a replay from the reuse of an idempotency key, so its format must not change. */
export function computeFingerprint({ request, resend }: Submission): string {
  return toCanonicalJson({ request, resendOf: resend?.of });
}
