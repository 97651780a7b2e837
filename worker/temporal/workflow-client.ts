import {
  type Client,
  ScheduleAlreadyRunning,
  WorkflowExecutionAlreadyStartedError,
  WorkflowNotFoundError,
  type WorkflowOptions,
} from '@temporalio/client';
import type { EndpointRef } from '../../domain/events/webhooks.ts';
import { buildGroupWorkflowId, buildWorkflowId } from '../../domain/notification/ids.ts';
import {
  type GroupRef,
  type NotificationRef,
  PRIORITIES,
  type Priority,
} from '../../domain/notification/notification.ts';
import type { NotificationSnapshot, NotificationWorkflowInput } from '../../domain/notification/snapshot.ts';
import type { ClaimedRun } from '../../store/journeys/run-claims.ts';
import type { group, notification, webhook, webhookEndpoint } from '../../workflows/index.ts';
import type { SignalName } from '../../workflows/signals.ts';
import { wakeJourneyWorkflow } from '../journeys/wake-workflow.ts';
import { buildSearchAttributes, buildTenantSearchAttributes } from './search-attributes.ts';

const RPC_TIMEOUT_MS = 5_000;

/** The Temporal client operations that Tidings uses. */
export interface WorkflowClient {
  /**
   * Resolves to true if the workflow started eagerly in this process. One that is already running is not an error; if
   * `wasRequeued`, it is about to close and is replaced.
   */
  start(
    ref: NotificationRef,
    input: NotificationWorkflowInput,
    priority: Priority,
    wasRequeued: boolean,
  ): Promise<boolean>;
  /** Resolves to true if the workflow started eagerly in this process. */
  startGroup(ref: GroupRef, priority: Priority): Promise<boolean>;
  /** Signals the group's workflow. With `priority`, it also starts the workflow if that is not running. */
  wakeGroup(ref: GroupRef, priority: Priority | undefined): Promise<void>;
  signal(ref: NotificationRef, name: SignalName, snapshot: NotificationSnapshot): Promise<void>;
  isRunning(ref: NotificationRef): Promise<boolean>;
  /** Signals the endpoint's workflow, and starts it if it is not running. */
  wakeWebhookEndpoint(ref: EndpointRef): Promise<void>;
  /** For the `start-webhook` jobs that version 0.1.0 created. */
  startWebhook(tenant: string, deliveryId: string): Promise<void>;
  /** Signals the run's workflow, and starts it if it is not running. */
  wakeJourneyRun(run: ClaimedRun): Promise<void>;
  /** Creates the hourly `purge` schedule, unless it exists. */
  schedulePurge(): Promise<void>;
  /** Rejects if Temporal is unavailable. */
  checkHealth(): Promise<void>;
}

export interface WorkflowClientOptions {
  client: Client;
  taskQueue: string;
  hasSearchAttributes(): boolean;
}

function catchErrorType<Result>(
  errorType: new (...args: never[]) => Error,
  fallback: Result,
): (error: unknown) => Result {
  return (error) => {
    if (error instanceof errorType) return fallback;
    throw error;
  };
}

function buildPriority(priority: Priority, tenant: string): WorkflowOptions['priority'] {
  return { priorityKey: 2 * PRIORITIES.indexOf(priority) + 1, fairnessKey: tenant };
}

export function createWorkflowClient({
  client,
  taskQueue,
  hasSearchAttributes,
}: WorkflowClientOptions): WorkflowClient {
  const withRpcDeadline = <Result>(call: () => Promise<Result>): Promise<Result> =>
    client.withDeadline(Date.now() + RPC_TIMEOUT_MS, call);
  const buildGroupOptions = (ref: GroupRef, priority: Priority): WorkflowOptions & { args: [GroupRef] } => ({
    workflowId: buildGroupWorkflowId(ref),
    taskQueue,
    args: [ref],
    priority: buildPriority(priority, ref.tenant),
    typedSearchAttributes: hasSearchAttributes() ? buildTenantSearchAttributes(ref) : undefined,
  });
  return {
    startGroup: (ref, priority) =>
      withRpcDeadline(() =>
        client.workflow.start<typeof group>('group', { ...buildGroupOptions(ref, priority), requestEagerStart: true }),
      ).then(({ eagerlyStarted }) => eagerlyStarted, catchErrorType(WorkflowExecutionAlreadyStartedError, false)),
    async wakeGroup(ref, priority) {
      await withRpcDeadline<unknown>(() =>
        priority
          ? client.workflow.signalWithStart<typeof group>('group', {
              ...buildGroupOptions(ref, priority),
              signal: 'wake',
            })
          : client.workflow.getHandle(buildGroupWorkflowId(ref)).signal('wake'),
      ).catch(catchErrorType(WorkflowNotFoundError, undefined));
    },
    start: (ref, { traceparent, ...input }, priority, wasRequeued) =>
      withRpcDeadline(() =>
        client.workflow.start<typeof notification>('notification', {
          workflowId: buildWorkflowId(ref),
          taskQueue,
          args: [{ ...ref, traceparent }, input],
          requestEagerStart: true,
          workflowIdConflictPolicy: wasRequeued ? 'TERMINATE_EXISTING' : 'FAIL',
          priority: buildPriority(priority, ref.tenant),
          staticSummary: input.templateCode,
          typedSearchAttributes: hasSearchAttributes() ? buildSearchAttributes(ref, input) : undefined,
        }),
      ).then(({ eagerlyStarted }) => eagerlyStarted, catchErrorType(WorkflowExecutionAlreadyStartedError, false)),
    signal: (ref, name, snapshot) =>
      withRpcDeadline(() => client.workflow.getHandle(buildWorkflowId(ref)).signal(name, snapshot)).catch(
        catchErrorType(WorkflowNotFoundError, undefined),
      ),
    isRunning: (ref) =>
      withRpcDeadline(() => client.workflow.getHandle(buildWorkflowId(ref)).describe()).then(
        ({ status }) => status.name === 'RUNNING',
        catchErrorType(WorkflowNotFoundError, false),
      ),
    async wakeWebhookEndpoint(ref) {
      await withRpcDeadline(() =>
        client.workflow.signalWithStart<typeof webhookEndpoint>('webhookEndpoint', {
          // Installations that share a namespace can have the same tenant and endpoint names.
          workflowId: `${ref.tenant}:webhook-endpoint:${ref.endpoint}:${taskQueue}`,
          taskQueue,
          args: [ref],
          signal: 'wake',
          priority: { priorityKey: 4, fairnessKey: ref.tenant },
        }),
      );
    },
    async startWebhook(tenant, deliveryId) {
      await withRpcDeadline(() =>
        client.workflow.start<typeof webhook>('webhook', {
          workflowId: `${tenant}:webhook:${deliveryId}`,
          taskQueue,
          args: [tenant, deliveryId],
          priority: { priorityKey: 4, fairnessKey: tenant },
        }),
      ).catch(catchErrorType(WorkflowExecutionAlreadyStartedError, undefined));
    },
    wakeJourneyRun: (run) =>
      withRpcDeadline(() =>
        wakeJourneyWorkflow(client, run, {
          taskQueue,
          typedSearchAttributes: hasSearchAttributes() ? buildTenantSearchAttributes(run) : undefined,
        }),
      ),
    async schedulePurge() {
      await withRpcDeadline(() =>
        client.schedule.create({
          scheduleId: `${taskQueue}-purge`,
          spec: { intervals: [{ every: '1h' }], jitter: '10m' },
          action: { type: 'startWorkflow', workflowType: 'purge', taskQueue },
          policies: { overlap: 'SKIP' },
        }),
      ).catch(catchErrorType(ScheduleAlreadyRunning, undefined));
    },
    async checkHealth() {
      await client.withDeadline(Date.now() + 1_000, () =>
        client.workflowService.describeNamespace({ namespace: client.options.namespace }),
      );
    },
  };
}
