import { EventEmitter } from 'node:events';
import type { Logger } from '../lib/logger.ts';
import { createPriorityGate } from '../lib/priority-gate.ts';
import { CONFIG_CHANNEL, createConfigCache } from './config-cache.ts';
import { createFieldCipher } from './crypto/field-cipher.ts';
import type { Keyring } from './crypto/keyring.ts';
import { connectDatabase } from './database/database.ts';
import { type Listener, startListener } from './database/listener.ts';
import { DEFAULT_SCHEMA_OPTIONS, type SchemaOptions } from './database/schema-options.ts';
import { JOURNEY_CHANNEL } from './journeys/wake-runs.ts';
import { createNotificationUpdater } from './notifications/update-notification.ts';
import { parseQueueNotice, QUEUE_CHANNEL } from './queue/queue.ts';
import { INBOX_CHANNEL } from './recipients/inbox.ts';
import type { KeylessStore, Store, StoreDefaults, StoreListeners } from './store.ts';
import { archiveBuiltInVariants } from './templates/built-in-archive.ts';

export interface StoreOptions extends StoreDefaults {
  url: string;
  schemaOptions: SchemaOptions;
  keyring: Keyring;
  /** With a `poolSize` of 1, the store also opens no LISTEN connection. */
  poolSize: number;
}

export function openKeylessStore(url: string, schemaOptions: SchemaOptions = DEFAULT_SCHEMA_OPTIONS): KeylessStore {
  return { ...connectDatabase(url, schemaOptions, 1), cache: createConfigCache(() => false) };
}

export async function openStore(options: StoreOptions, log?: Logger): Promise<Store> {
  const { url, schemaOptions, keyring, poolSize, ...defaults } = options;
  const database = connectDatabase(url, schemaOptions, poolSize);
  const cipher = await archiveBuiltInVariants(database)
    .then(() => createFieldCipher(database, keyring))
    .catch(async (error) => {
      await database.close();
      throw error;
    });
  const listeners: StoreListeners = { inboxes: new EventEmitter().setMaxListeners(0) };
  const isListening = (): boolean => listener?.isListening() ?? false;
  const cache = createConfigCache(isListening);
  const listener: Listener | undefined =
    poolSize === 1
      ? undefined
      : startListener(url, {
          channels: {
            [CONFIG_CHANNEL]: cache.invalidate,
            [QUEUE_CHANNEL]: (notice) => listeners.onEnqueued?.(parseQueueNotice(notice)),
            [JOURNEY_CHANNEL]: () => listeners.onJourneyRunDue?.(),
            [INBOX_CHANNEL]: (topic) => listeners.inboxes.emit(`inbox ${topic}`),
          },
          sendHeartbeat: (channel) => database.queryAsRoot("SELECT pg_notify($1, '')", channel),
          onConnectionChange: cache.clear,
          onHeartbeatLost: () =>
            log?.warn({}, 'LISTEN receives no messages, as under transaction pooling; polling for changes instead'),
        });
  const store: Store = {
    ...database,
    cipher,
    cache,
    defaults,
    updateNotification: createNotificationUpdater(() => store),
    listeners,
    priorityGate: createPriorityGate(),
    isListening,
    async close() {
      await Promise.all([listener?.close(), database.close()]);
    },
  };
  return store;
}
