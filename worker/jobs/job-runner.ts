import { setTimeout } from 'node:timers/promises';
import type { PollingLoop } from '../../lib/polling-loop.ts';
import { advanceBatch } from '../../services/batches/advance-batch.ts';
import type { ServiceContext } from '../../services/context.ts';
import { closeDigest, updateDigestMembers } from '../../services/digests/digests.ts';
import { deleteUpload } from '../../store/batches/uploads.ts';
import { findDueJobPartitions } from '../../store/cross-tenant.ts';
import { claimJob, type Job, type JobKind, releaseJob } from '../../store/queue/jobs.ts';
import { indexNextRecipients } from '../../store/recipients/recipient-addresses.ts';
import { checkGroup } from '../dispatch/check-group.ts';
import type { WorkflowClient } from '../temporal/workflow-client.ts';
import { startJobScheduler } from './job-scheduler.ts';

const MAX_COOLDOWN_MS = 500;
/** Only version 0.1.0 created `start-webhook` jobs. One remains until its workflow ends, and restarts it if it is lost. */
const WEBHOOK_CHECK_INTERVAL_MS = 15 * 60_000;

/** Runs one short, idempotent step. Returns the delay in ms until the next step, or undefined when complete. */
type JobHandler = (tenant: string, subject: string) => Promise<number | undefined>;

/** Sleeps as long as `step` ran, up to `MAX_COOLDOWN_MS`, so a large batch leaves CPU for urgent notifications. */
async function runWithCooldown<Result>(step: () => Promise<Result>): Promise<Result> {
  const startedAt = performance.now();
  const result = await step();
  await setTimeout(Math.min(performance.now() - startedAt, MAX_COOLDOWN_MS));
  return result;
}

function createJobHandlers(
  context: ServiceContext,
  getWorkflowClient: () => WorkflowClient | undefined,
): Record<JobKind, JobHandler> {
  const { store } = context;
  return {
    'check-group': (tenant, groupId) => checkGroup(store, getWorkflowClient(), { tenant, groupId }),
    'close-digest': (tenant, id) => closeDigest(store, { tenant, id }),
    'end-digest-members': (tenant, id) => updateDigestMembers(store, { tenant, id }),
    'advance-batch': (tenant, batchId) => runWithCooldown(() => advanceBatch(context, { tenant, batchId })),
    'drop-upload': (tenant, uploadId) => deleteUpload(store, { tenant, uploadId }).then(() => undefined),
    'index-recipients': (tenant) => runWithCooldown(() => indexNextRecipients(store, tenant)),
    async 'start-webhook'(tenant, deliveryId) {
      const workflowClient = getWorkflowClient();
      await workflowClient?.startWebhook(tenant, deliveryId);
      return workflowClient ? WEBHOOK_CHECK_INTERVAL_MS : 5_000;
    },
  };
}

export function startJobRunner(
  context: ServiceContext,
  getWorkflowClient: () => WorkflowClient | undefined,
): PollingLoop {
  const { store, log } = context;
  const handlers = createJobHandlers(context, getWorkflowClient);

  async function runJob(job: Job): Promise<void> {
    try {
      await releaseJob(store, job, await handlers[job.kind](job.tenant, job.subject));
    } catch (error) {
      log.warn(
        { err: error, tenant: job.tenant, kind: job.kind, subject: job.subject },
        'Job failed; it will be retried',
      );
    }
  }

  return startJobScheduler(log, {
    findDuePartitions: () => findDueJobPartitions(store),
    claimJob: (partition, excludedSubjects) => claimJob(store, partition, excludedSubjects),
    runJob,
  });
}
