import type { RetentionPolicy } from '../../domain/tenants/tenant.ts';
import { purgeUnusedAttachments } from '../../store/attachments/references.ts';
import { findTenantSlugs } from '../../store/cross-tenant.ts';
import { deleteExpiredThrottleUses } from '../../store/notifications/throttles.ts';
import { purgeJourneyData } from '../../store/privacy/journey-data.ts';
import {
  INITIAL_PURGE_CURSOR,
  type PurgeCursor,
  purgeDeadLettersAndUnmatchedReceipts,
  purgeNotifications,
} from '../../store/privacy/purge.ts';
import { purgeDeletedProviders } from '../../store/providers/providers.ts';
import { getTenantConfig } from '../../store/tenants/tenant-config.ts';
import type { WorkerContext } from '../worker-context.ts';

/** Deletes data older than its tenant's retention period in small batches, re-reading the period before each batch. */
export async function purgeExpired({ store, outboxConsumer }: WorkerContext, abortSignal: AbortSignal): Promise<void> {
  for (const tenant of await findTenantSlugs(store)) {
    const readRetention = async (): Promise<RetentionPolicy> => {
      abortSignal.throwIfAborted();
      return (await getTenantConfig(store, tenant)).retention;
    };
    for (let cursor: PurgeCursor | undefined = INITIAL_PURGE_CURSOR; cursor;)
      cursor = await purgeNotifications(store, tenant, await readRetention(), outboxConsumer, cursor);
    while (await purgeDeadLettersAndUnmatchedReceipts(store, tenant, await readRetention()));
    while (await purgeJourneyData(store, tenant, await readRetention(), outboxConsumer));
    while (await deleteExpiredThrottleUses(store, tenant));
    while (await purgeUnusedAttachments(store, tenant)) abortSignal.throwIfAborted();
    if ((await getTenantConfig(store, tenant)).deletedProviders.length > 0) await purgeDeletedProviders(store, tenant);
  }
}
