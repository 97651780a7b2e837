import { randomUUID } from 'node:crypto';
import { expect, inject, onTestFinished, test } from 'vitest';
import { createEnvironmentParser } from '../../../app/environment.ts';
import { createLogger } from '../../../app/logger.ts';
import { readStoreOptions } from '../../../app/settings.ts';
import type { Priority } from '../../../domain/notification/notification.ts';
import { DEFAULT_TENANT as tenant } from '../../../domain/tenants/tenant.ts';
import { createProviderMonitor } from '../../../services/sending/provider-monitor.ts';
import { insertNotifications } from '../../../store/notifications/insert-notifications.ts';
import { openStore } from '../../../store/open-store.ts';
import { startDispatcher } from '../../../worker/dispatch/dispatcher.ts';
import { createPermits, MAX_IN_FLIGHT } from '../../../worker/dispatch/permits.ts';
import type { WorkflowClient } from '../../../worker/temporal/workflow-client.ts';
import { createInstallation } from '../../harness/installation.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { buildNewNotification } from '../../support/new-notification.ts';

const PARTITION_LIMIT = MAX_IN_FLIGHT / 2;

test('without eager start, the in-flight limit covers first attempts that run on another worker', async () => {
  const { environment } = await createInstallation(inject('servers'));
  const store = await openStore(readStoreOptions(createEnvironmentParser(environment), false));
  onTestFinished(store.close);
  const enqueue = (priority: Priority, count: number) =>
    insertNotifications(
      store,
      tenant,
      Array.from({ length: count }, () => ({ ...buildNewNotification(), priority })),
    );
  const startedIds: Record<Priority, string[]> = { critical: [], normal: [], bulk: [] };
  // Acts as a worker that takes each lease and then waits for a slow gateway.
  const start: WorkflowClient['start'] = async (ref, _input, priority) => {
    await store.updateNotification(ref, ({ notification }) => {
      Object.assign(notification.deliveries[0], {
        leaseId: randomUUID(),
        leaseEndsAt: new Date(Date.now() + 3_600_000),
      });
    });
    startedIds[priority].push(ref.id);
    return false;
  };
  const workflows = { start } as WorkflowClient;
  onTestFinished(
    startDispatcher({
      store,
      workflows,
      permits: createPermits(),
      providerMonitor: createProviderMonitor(store),
      log: createLogger('error'),
    }).stop,
  );

  await enqueue('bulk', PARTITION_LIMIT + 30);
  await waitUntil('the partition limit', () => startedIds.bulk.length >= PARTITION_LIMIT);
  await enqueue('critical', 1);
  await waitUntil('the critical start', () => startedIds.critical.length === 1);
  expect(startedIds.bulk).toHaveLength(PARTITION_LIMIT);

  for (const id of [...startedIds.critical, ...startedIds.bulk.slice(0, 5)]) {
    await store.updateNotification({ tenant, id }, ({ notification }) => {
      Object.assign(notification.deliveries[0], { leaseId: null, leaseEndsAt: null, attempts: 1 });
    });
  }
  // This timeout is below the one that releases a remote permit unconditionally.
  await waitUntil('five more starts', () => startedIds.bulk.length >= PARTITION_LIMIT + 5, 30_000);
  expect(startedIds.bulk).toHaveLength(PARTITION_LIMIT + 5);
});
