import type { TestRecipients } from '../domain/notification/delivery-messages.ts';
import type { GroupRef, NotificationRef } from '../domain/notification/notification.ts';
import type { QueuePartition } from '../domain/notification/queue-partition.ts';
import type { Logger } from '../lib/logger.ts';
import type { GatewayPool } from '../providers/gateway-pool.ts';
import type { Store } from '../store/store.ts';
import type { WebhookDrains } from './events/webhook-drains.ts';
import type { ProviderMonitor } from './sending/provider-monitor.ts';

export type IoWaitKind = 'response' | 'connection';

/** Activity feedback that tells this process's dispatcher when it can start more workflows. */
export interface DispatchBackpressure {
  /** Marks the notification as idle until `operation` settles. A `connection` wait applies to its whole partition. */
  trackIoWait<Result>(ref: NotificationRef, waitKind: IoWaitKind, operation: Promise<Result>): Promise<Result>;
  releasePermit(ref: NotificationRef): void;
  /** Reports that nearly every member of the group has had its first attempt. Idempotent. */
  releaseGroupPermit(ref: GroupRef): void;
  /** Starts no group of `partition` for `durationMs`. */
  pausePartition(partition: QueuePartition, durationMs: number): void;
}

/** The dependencies of the services that run in a worker's activities. */
export interface WorkerContext {
  store: Store;
  gateways: GatewayPool;
  log: Logger;
  backpressure: DispatchBackpressure;
  testRecipients: TestRecipients;
  providerMonitor: ProviderMonitor;
  /** Aborted when the worker begins to stop. */
  shutdownSignal: AbortSignal;
  webhookDrains: WebhookDrains;
  /** The outbox cursor name of the Kafka publisher, if one is configured. */
  outboxConsumer: string | undefined;
}
