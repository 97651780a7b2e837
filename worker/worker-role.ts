import { setMaxListeners } from 'node:events';
import { startPollingLoop } from '../lib/polling-loop.ts';
import type { ServiceContext } from '../services/context.ts';
import { createWebhookDrains } from '../services/events/webhook-drains.ts';
import { createWebhookQueue } from '../services/events/webhook-queue.ts';
import { createProviderMonitor } from '../services/sending/provider-monitor.ts';
import { startDispatcher } from './dispatch/dispatcher.ts';
import { createPermits } from './dispatch/permits.ts';
import { startReceiptSweep, startReconciler } from './dispatch/reconciler.ts';
import { startJobRunner } from './jobs/job-runner.ts';
import { startRunScheduler } from './journeys/run-scheduler.ts';
import { startWebhookMonitor } from './outbox/webhook-monitor.ts';
import type { TemporalConnection, TemporalConnectionManager } from './temporal/connection.ts';
import { createTemporalWorker } from './temporal/worker.ts';

export interface WorkerRole {
  /** Resolves once the dispatcher is running, which requires a Temporal connection. */
  ready: Promise<unknown>;
  /** Rejects if the worker fails permanently. */
  failed: Promise<unknown>;
  stop(): Promise<void>;
}

interface RunningWorker {
  exited: Promise<void>;
  stop(): Promise<void>;
}

async function startTemporalComponents(
  context: ServiceContext,
  temporal: TemporalConnection,
  outboxConsumer: string | undefined,
): Promise<RunningWorker> {
  const { store, gateways, log, testRecipients } = context;
  const { workflows } = temporal;
  const permits = createPermits();
  const providerMonitor = createProviderMonitor(store);
  const shutdownController = new AbortController();
  setMaxListeners(0, shutdownController.signal);
  const webhookDrains = createWebhookDrains((ref) => createWebhookQueue(store, gateways.egress, ref));
  const worker = await createTemporalWorker(
    temporal,
    {
      store,
      gateways,
      log,
      backpressure: permits,
      providerMonitor,
      shutdownSignal: shutdownController.signal,
      testRecipients,
      webhookDrains,
      outboxConsumer,
    },
    context,
  );
  const exited = worker.run();
  const dispatcher = startDispatcher({ store, workflows, permits, providerMonitor, log });
  const runScheduler = startRunScheduler(context, workflows.wakeJourneyRun);
  const reconciler = startReconciler(context, workflows);
  const webhookMonitor = startWebhookMonitor(context, workflows, webhookDrains);
  // Repeated, so that the schedule is recreated if Temporal loses its data.
  const purgeScheduleLoop = startPollingLoop(log, {
    name: 'Scheduling the purge',
    intervalMs: 10 * 60_000,
    run: () => workflows.schedulePurge().then(() => false),
  });
  return {
    exited,
    async stop() {
      webhookDrains.stop();
      shutdownController.abort();
      await Promise.all([
        dispatcher.stop(),
        runScheduler.stop(),
        reconciler.stop(),
        webhookMonitor.stop(),
        purgeScheduleLoop.stop(),
      ]);
      if (worker.getState() === 'RUNNING') worker.shutdown();
      await exited;
    },
  };
}

export function startWorkerRole(
  context: ServiceContext,
  connectionManager: TemporalConnectionManager,
  outboxConsumer: string | undefined,
): WorkerRole {
  const receiptSweep = startReceiptSweep(context);
  const jobRunner = startJobRunner(context, () => connectionManager.getConnection()?.workflows);
  let isStopped = false;
  let running: Promise<RunningWorker> | undefined;
  const ready = connectionManager.whenConnected.then((temporal) => {
    if (!isStopped) running = startTemporalComponents(context, temporal, outboxConsumer);
    return running;
  });
  return {
    ready,
    failed: ready.then((started) => started?.exited).then(() => new Promise(() => {})),
    async stop() {
      isStopped = true;
      await Promise.all([receiptSweep.stop(), jobRunner.stop(), running?.then(({ stop }) => stop())]);
    },
  };
}
