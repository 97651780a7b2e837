import type { EventEmitter } from 'node:events';
import type { NotificationRef } from '../domain/notification/notification.ts';
import type { QueuePartition } from '../domain/notification/queue-partition.ts';
import type { NotificationUnitOfWork } from '../domain/notification/unit-of-work.ts';
import type { PriorityGate } from '../lib/priority-gate.ts';
import type { ConfigCache } from './config-cache.ts';
import type { FieldCipher } from './crypto/field-cipher.ts';
import type { Database } from './database/database.ts';

export interface StoreDefaults {
  /** The default tenant's sender name. */
  brand: string;
  /** Whether a tenant that has never saved a provider uses the `log` provider. */
  logUntilConfigured: boolean;
}

/** A store without encryption keys, for unencrypted data such as API keys. */
export interface KeylessStore extends Database {
  cache: ConfigCache;
}

/** The first argument of this directory's functions. Other code only passes it on, or calls `updateNotification`. */
export interface Store extends KeylessStore {
  cipher: FieldCipher;
  defaults: StoreDefaults;
  /**
   * Locks a notification, passes it to `callback`, and commits the changes atomically. If `callback` throws, only this
   * call rejects, and its changes are discarded. `callback` can run again after a deadlock, so it must have no side
   * effects outside `unitOfWork`.
   */
  updateNotification<Result>(
    ref: NotificationRef,
    callback: (unitOfWork: NotificationUnitOfWork) => Result,
  ): Promise<Result>;
  listeners: StoreListeners;
  /** Held for a critical notification, by its id, from its insert to its gateway call. Bulk work waits for it. */
  priorityGate: PriorityGate;
  /** False while NOTIFY messages do not arrive, so that changes are found only by polling. */
  isListening(): boolean;
  /** Resolves to true if the database responds and accepts writes. */
  isReady(): Promise<boolean>;
}

/** In-process subscribers to store changes. */
export interface StoreListeners {
  /** Set by the dispatcher. If it is unset, new queue rows are announced to other processes with NOTIFY. */
  onEnqueued?: (partition: QueuePartition) => void;
  /** Set by the relay. */
  onEventWritten?: () => void;
  /** Set by the journey scheduler. */
  onJourneyRunDue?: () => void;
  /** Emits `inbox <topic>` when any process changes an inbox. */
  inboxes: EventEmitter;
}
