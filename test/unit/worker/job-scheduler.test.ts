import { expect, onTestFinished, test, vi } from 'vitest';
import type { Job, JobKind } from '../../../store/queue/jobs.ts';
import { startJobScheduler } from '../../../worker/jobs/job-scheduler.ts';

function createJobs(tenant: string, kind: JobKind, count: number): Job[] {
  return Array.from({ length: count }, (_, index) => ({ tenant, kind, subject: String(index), dueAt: new Date() }));
}

/** A job for which `isSlow` is true runs until the test ends, and remains due, as it does after its claim expires. */
function startScheduler(dueJobs: Job[], isSlow: (job: Job) => boolean = () => false) {
  const startedJobs: Job[] = [];
  const testEnd = Promise.withResolvers<void>();
  const scheduler = startJobScheduler(
    { debug: vi.fn(), info: vi.fn(), warn: vi.fn(), error: vi.fn() },
    {
      findDuePartitions: async () => [...new Map(dueJobs.map((job) => [`${job.tenant} ${job.kind}`, job])).values()],
      async claimJob({ tenant, kind }, excludedSubjects) {
        const job = dueJobs.find(
          (job) => job.tenant === tenant && job.kind === kind && !excludedSubjects.includes(job.subject),
        );
        if (job && !isSlow(job)) dueJobs.splice(dueJobs.indexOf(job), 1);
        return job && { ...job };
      },
      async runJob(job) {
        startedJobs.push(job);
        if (isSlow(job)) await testEnd.promise;
      },
    },
  );
  onTestFinished(async () => {
    const stopped = scheduler.stop();
    testEnd.resolve();
    await stopped;
  });
  return { startedJobs, scheduler };
}

test('alternates between tenants, and between the kinds of one tenant', async () => {
  const { startedJobs } = startScheduler([
    ...createJobs('a', 'close-digest', 100),
    ...createJobs('a', 'advance-batch', 100),
    ...createJobs('b', 'close-digest', 3),
  ]);
  await vi.waitUntil(() => startedJobs.length === 203);
  expect(startedJobs.slice(0, 6).map(({ tenant, kind }) => `${tenant} ${kind}`)).toEqual([
    'a close-digest',
    'b close-digest',
    'a advance-batch',
    'b close-digest',
    'a close-digest',
    'b close-digest',
  ]);
});

test.for([
  { name: 'one partition', slowJobs: createJobs('a', 'advance-batch', 20), tenant: 'a', slotCount: 3 },
  {
    name: 'one tenant',
    slowJobs: [...createJobs('a', 'advance-batch', 20), ...createJobs('a', 'drop-upload', 20)],
    tenant: 'b',
    slotCount: 4,
  },
  {
    name: 'one kind',
    slowJobs: [...'abcdefgh'].flatMap((tenant) => createJobs(tenant, 'advance-batch', 20)),
    tenant: 'a',
    slotCount: 4,
  },
])('runs other jobs while the jobs of $name do not end', async ({ slowJobs, tenant, slotCount }) => {
  const dueJobs = [...slowJobs];
  const { startedJobs, scheduler } = startScheduler(dueJobs, ({ kind }) => kind !== 'close-digest');
  await vi.waitUntil(() => startedJobs.length >= slotCount);
  dueJobs.push(...createJobs(tenant, 'close-digest', 50));
  scheduler.wake();
  await vi.waitUntil(() => dueJobs.length === slowJobs.length);
  expect(startedJobs).toHaveLength(slotCount + 50);
});

test('does not start a running job again', async () => {
  const dueJobs = createJobs('a', 'advance-batch', 10);
  const { startedJobs } = startScheduler(dueJobs, ({ subject }) => subject === '0');
  await vi.waitUntil(() => dueJobs.length === 1);
  expect(startedJobs.map(({ subject }) => subject)).toEqual([...'0123456789']);
});
