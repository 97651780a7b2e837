import { type NativeConnection, Worker, type WorkerOptions } from '@temporalio/worker';
import { createActivityInterceptor } from '../../activities/error-handling.ts';
import { createActivities } from '../../activities/index.ts';
import { resolvePackagePath } from '../../lib/package-files.ts';
import type { ServiceContext } from '../../services/context.ts';
import type { WorkerContext } from '../../services/worker-context.ts';
import { MAX_IN_FLIGHT } from '../dispatch/permits.ts';

/** Generated at build time, because bundling at startup takes seconds. */
export const WORKFLOW_BUNDLE_PATH = resolvePackagePath('dist', 'workflow-bundle.js');

export const WORKER_TUNING = {
  // A first attempt holds its workflow task slot for the duration of the gateway call.
  maxConcurrentWorkflowTaskExecutions: MAX_IN_FLIGHT + 100,
  maxConcurrentLocalActivityExecutions: 2_000,
  maxConcurrentActivityTaskExecutions: 1_000,
  // An eager start needs no poller. With few pollers, new workflows would starve signals, timers and retries.
  maxConcurrentWorkflowTaskPolls: 64,
  nonStickyToStickyPollRatio: 0.5,
  maxCachedWorkflows: 1_000,
  // How long a killed worker's workflows wait before another worker receives them.
  stickyQueueScheduleToStartTimeout: '2s',
  // Lets an in-flight gateway call finish and be recorded.
  shutdownGraceTime: '15s',
} satisfies Partial<WorkerOptions>;

export interface WorkerConnectionOptions {
  connection: NativeConnection;
  namespace: string;
  taskQueue: string;
}

export function createTemporalWorker(
  { connection, namespace, taskQueue }: WorkerConnectionOptions,
  context: WorkerContext,
  serviceContext: ServiceContext,
): Promise<Worker> {
  return Worker.create({
    ...WORKER_TUNING,
    connection,
    namespace,
    taskQueue,
    workflowBundle: { codePath: WORKFLOW_BUNDLE_PATH },
    activities: createActivities(context, serviceContext),
    interceptors: { activity: [createActivityInterceptor(context.log)] },
  });
}
