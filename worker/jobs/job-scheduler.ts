import type { Logger } from '../../lib/logger.ts';
import { type PollingLoop, startPollingLoop } from '../../lib/polling-loop.ts';
import type { Job, JobPartition } from '../../store/queue/jobs.ts';

/** Each job can hold a database connection, and some must remain available for sending. */
const MAX_CONCURRENT_JOBS = 6;
/** The lower limits keep slots available while the jobs of one tenant, kind or partition are slow. */
const MAX_JOBS_PER_TENANT = 4;
const MAX_JOBS_PER_KIND = 4;
const MAX_JOBS_PER_PARTITION = 3;
const POLL_INTERVAL_MS = 500;

export interface JobSource {
  findDuePartitions(): Promise<JobPartition[]>;
  /** Claims the partition's earliest due job whose subject is not in `excludedSubjects`. */
  claimJob(partition: JobPartition, excludedSubjects: string[]): Promise<Job | undefined>;
  /** Must not reject. */
  runJob(job: Job): Promise<void>;
}

function isSamePartition(left: JobPartition, right: JobPartition): boolean {
  return left.tenant === right.tenant && left.kind === right.kind;
}

function canStartJob(runningJobs: readonly Job[], partition: JobPartition): boolean {
  return (
    runningJobs.length < MAX_CONCURRENT_JOBS &&
    runningJobs.filter(({ tenant }) => tenant === partition.tenant).length < MAX_JOBS_PER_TENANT &&
    runningJobs.filter(({ kind }) => kind === partition.kind).length < MAX_JOBS_PER_KIND &&
    runningJobs.filter((job) => isSamePartition(job, partition)).length < MAX_JOBS_PER_PARTITION
  );
}

/** Starts a job whenever a slot is free: round-robin over tenants, and over each tenant's kinds. */
export function startJobScheduler(log: Logger, source: JobSource): PollingLoop {
  const runningJobs = new Map<Job, Promise<void>>();
  /** The sequence number of the last claim, by tenant and by partition. */
  const lastClaims = new Map<string, number>();
  let claimCount = 0;

  const getTenantRank = ({ tenant }: JobPartition): number => lastClaims.get(tenant) ?? 0;
  const getPartitionRank = ({ tenant, kind }: JobPartition): number => lastClaims.get(`${tenant} ${kind}`) ?? 0;

  function selectPartition(partitions: Iterable<JobPartition>): JobPartition | undefined {
    const jobs = [...runningJobs.keys()];
    return [...partitions]
      .filter((partition) => canStartJob(jobs, partition))
      .sort((a, b) => getTenantRank(a) - getTenantRank(b) || getPartitionRank(a) - getPartitionRank(b))[0];
  }

  /** Returns false if the partition has no job to claim. */
  async function startNextJob(partition: JobPartition): Promise<boolean> {
    // A job that outlasts its claim, or is rescheduled while it runs, is due again and must not take a second slot.
    const runningSubjects = [...runningJobs.keys()]
      .filter((job) => isSamePartition(job, partition))
      .map(({ subject }) => subject);
    const job = await source.claimJob(partition, runningSubjects);
    if (!job) return false;
    claimCount += 1;
    lastClaims.set(job.tenant, claimCount).set(`${job.tenant} ${job.kind}`, claimCount);
    const completion = source.runJob(job).finally(() => {
      runningJobs.delete(job);
      loop.wake();
    });
    runningJobs.set(job, completion);
    return true;
  }

  const loop = startPollingLoop(log, {
    name: 'Running jobs',
    intervalMs: POLL_INTERVAL_MS,
    async run() {
      const duePartitions = new Set(await source.findDuePartitions());
      // Jobs that end faster than they are claimed would otherwise keep newly due partitions from being found.
      for (let startedCount = 0; startedCount < MAX_CONCURRENT_JOBS;) {
        const partition = selectPartition(duePartitions);
        if (!partition) return false;
        if (await startNextJob(partition)) startedCount += 1;
        else duePartitions.delete(partition);
      }
      return true;
    },
  });

  return {
    wake: loop.wake,
    async stop() {
      await loop.stop();
      await Promise.all(runningJobs.values());
    },
  };
}
