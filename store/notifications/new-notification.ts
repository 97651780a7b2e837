import type { ThrottleRule } from '../../domain/acceptance/grouping-keys.ts';
import type { Channel } from '../../domain/channels/channels.ts';
import type { EventIdentity } from '../../domain/events/event-identity.ts';
import type { DeliveryKey, Mode, Origin, Priority } from '../../domain/notification/notification.ts';
import type { NotificationRequest } from '../../domain/notification/request.ts';
import type { NotificationWorkflowInput } from '../../domain/notification/snapshot.ts';
import type { RenderedMessage } from '../../domain/notification/unit-of-work.ts';
import type { ZonedQuietHours } from '../../domain/recipients/quiet-hours.ts';
import type { RecipientIdentity } from '../../domain/recipients/recipient.ts';
import type { PendingContent } from '../attachments/attachments.ts';

/** The dispatcher reads `quietHours`, and does not pass it to Temporal. */
export interface QueuedWorkflowInput extends NotificationWorkflowInput {
  quietHours?: ZonedQuietHours;
}

/** An input event that created a notification. */
export interface ConsumedEvent extends EventIdentity {
  /** Set in a replay: the dead letter that is closed in the same transaction. */
  deadLetterId?: string;
  sequence?: { topic: string; aggregateId: string; sequenceNo: bigint };
}

export interface NewDelivery extends DeliveryKey {
  /** Absent if the workflow renders the message later. */
  message?: RenderedMessage;
  /** Set instead of `message`, so that a search or an erasure by address finds the notification. */
  address?: string;
}

/** The request and the rules that applied at acceptance. Stored encrypted, for rendering and resending. */
export interface StoredRequest {
  request: NotificationRequest;
  /** Sent in the directory lookup, with the party id and the account id. */
  event?: Pick<RecipientIdentity, 'aggregateId' | 'eventType'>;
  /** The template variable `items`. */
  items?: Record<string, unknown>[];
  throttle?: ThrottleRule;
  /** Set on a digest member: the parameters for enqueuing its digest. */
  digest?: { windowMs: number; partitionKey: string; quietHours?: ZonedQuietHours; deliveries: NewDelivery[] };
}

/** JSON-serializable, because an upload stores it until its batch is committed. */
export interface NewNotification {
  id: string;
  storedRequest: StoredRequest;
  /** Equal for identical requests. Detects an idempotency key reused with a different body. */
  fingerprint: string;
  yearMonth: string;
  templateRevision: number;
  origin: Origin;
  mode: Mode;
  priority: Priority;
  sensitive: boolean;
  mandatory: boolean;
  category?: string;
  namedChannels: Channel[];
  resendOf?: string;
  batch?: { id: string; row: number };
  /** Equal for members of the same digest. */
  digestGroup?: string;
  digestSize?: number;
  heldUntil?: string;
  /** The time from release to expiry, unless the request sets `expiresAt`. */
  lifetimeMs: number;
  partitionKey: string;
  workflowInput: QueuedWorkflowInput;
  deliveries: NewDelivery[];
  consumedEvent?: ConsumedEvent;
  /** The content of the request's inline attachments, by attachment id. */
  inlineContents?: Map<string, PendingContent>;
}
