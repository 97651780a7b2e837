// Operations on a batch of a million rows, nearly all of which have been sent.
import { randomUUID } from 'node:crypto';
import { request } from 'undici';
import { computeBatchRowId } from '../../domain/notification/batch-row-ids.ts';
import { DEFAULT_TENANT } from '../../domain/tenants/tenant.ts';
import { computeBatchId } from '../../services/batches/accept-batch.ts';
import { INITIAL_PURGE_CURSOR, type PurgeCursor, purgeNotifications } from '../../store/privacy/purge.ts';
import type { ApiClient } from '../../test/harness/api-client.ts';
import { SMS_PAYMENT_BATCH_QUERY } from '../../test/harness/batches.ts';
import { buildPhoneNumber, runConcurrently } from '../../test/harness/load.ts';
import { waitUntil } from '../../test/harness/wait-until.ts';
import { UPLOAD_TIMEOUT_MS, uploadCsv } from '../harness/csv-upload.ts';
import { formatCount, type Metric } from '../harness/metrics.ts';
import { startCpuMeter } from '../harness/resource-usage.ts';
import { cloneRows, openStackStore, waitForUnpacking } from '../harness/seeding.ts';
import { buildSmsRequest, connectGateway } from '../harness/sms.ts';
import { type Scenario, type Stack, startStack } from '../harness/stack.ts';
import {
  enableStatementStatistics,
  resetStatementStatistics,
  writeStatementStatistics,
} from '../harness/statement-statistics.ts';
import { computePercentile, computeSum, measureMs } from '../harness/timing.ts';

const REQUEST_COUNT = 5;
/** One in this many cloned rows has failed. */
const FAILURE_INTERVAL = 100;
const HOUR_MS = 3_600_000;
const LINE_FEED = 10;

interface BatchSize {
  /** The first rows of the file, which are scheduled for later. */
  queued: number;
  sent: number;
  failed: number;
}

/** Sends one notification, and clones it as the batch's ended rows. */
async function seedEndedRows(stack: Stack, batchId: string, size: BatchSize): Promise<void> {
  const { api, stop } = await stack.startTidings();
  await connectGateway(stack, api);
  // No queued row has this number, which every erased clone has.
  const to = { phone: buildPhoneNumber(size.queued) };
  await api.waitForFinalStatus(await api.sendNotification({ ...buildSmsRequest({ partyId: 'p' }), to }));
  await waitUntil('the outbox relay', async () => (await stack.query('SELECT FROM outbox WHERE position > 0')).length);
  await stop();

  const rowSql = `(clone_index + ${size.queued + 1})`;
  const idSql = `('${computeBatchRowId(batchId, 0).slice(0, -8)}' || lpad(to_hex(${rowSql}), 8, '0'))::uuid`;
  const buildFailureSql = (column: string, value: string): string =>
    `CASE WHEN clone_index % ${FAILURE_INTERVAL} = 0 THEN '${value}' ELSE ${column} END`;
  await cloneRows(stack, size.sent + size.failed, {
    notification_id: idSql,
    'notifications.id': idSql,
    'notifications.batch_id': `'${batchId}'::uuid`,
    'notifications.batch_row': rowSql,
    'notifications.created_at': "created_at - (clone_count - clone_index) / 500 * interval '70 ms'",
    'notifications.status': buildFailureSql('status', 'FAILED'),
    'notifications.fail_code': buildFailureSql('fail_code', 'REJECTED'),
    'notifications.fail_reason': buildFailureSql('fail_reason', 'HTTP 400'),
    'deliveries.status': buildFailureSql('status', 'FAILED'),
  });
}

/** Uploads the batch's queued rows, and adds its ended rows to its counts. */
async function seedQueuedRows(stack: Stack, api: ApiClient, key: string, size: BatchSize): Promise<void> {
  const path = `/batches?${SMS_PAYMENT_BATCH_QUERY}&sendAt=${new Date(Date.now() + HOUR_MS).toISOString()}`;
  await uploadCsv(api, path, { keyColumn: 'phone', rowCount: size.queued, buildKey: buildPhoneNumber }, key);
  await waitForUnpacking(stack);
  await stack.query('UPDATE batches SET row_count = $1', computeSum(Object.values(size)));
  await stack.query(
    'INSERT INTO batch_counts (tenant_id, batch_id, backend_pid, sent, failed) VALUES ($1, $2, 0, $3, $4)',
    DEFAULT_TENANT,
    computeBatchId(key),
    size.sent,
    size.failed,
  );
  // Without VACUUM, as during a send: an index-only scan must then read the table too.
  await stack.installation.sql('ANALYZE');
}

async function measureRequests(api: ApiClient, batchId: string, size: BatchSize): Promise<Metric[]> {
  const get = (path: string) => api.requestOrThrow('GET', path);
  const requests: Record<string, (index: number) => Promise<unknown>> = {
    Progress: () => get(`/batches/${batchId}`),
    'List of batches': () => get('/batches'),
    'Failed rows': () => get(`/notifications?batchId=${batchId}&status=FAILED`),
    'Queued rows': () => get(`/notifications?batchId=${batchId}&status=QUEUED`),
    Overview: () => get('/overview?window=24h'),
    'Pause or resume': (index) => api.requestOrThrow('POST', `/batches/${batchId}/${index % 2 ? 'pause' : 'resume'}`),
    'Erasure of one person': (index) => api.requestOrThrow('DELETE', `/recipients/p-${index + 1}`),
  };
  const metrics: Metric[] = [];
  for (const [name, sendRequest] of Object.entries(requests)) {
    const latencies = await runConcurrently(1, REQUEST_COUNT, (index) => measureMs(() => sendRequest(index)));
    metrics.push(
      { name: `${name}, median of ${REQUEST_COUNT}`, value: computePercentile(latencies, 50), unit: 'ms', max: 250 },
      { name: '  slowest', value: Math.max(...latencies), unit: 'ms' },
    );
  }
  assertCounts(await get(`/batches/${batchId}`), size);
  return metrics;
}

function assertCounts(actual: Record<string, unknown>, expected: object): void {
  for (const [name, count] of Object.entries(expected)) {
    if (actual[name] !== count) throw new Error(`Expected ${name}=${count}, found ${actual[name]}`);
  }
}

async function countResultLines({ url, apiKey }: ApiClient, batchId: string): Promise<number> {
  const headers = { authorization: `Bearer ${apiKey}` };
  const { body } = await request(`${url}/api/v1/batches/${batchId}/results`, { headers });
  let lineCount = 0;
  for await (const chunk of body as AsyncIterable<Buffer>) {
    for (let index = chunk.indexOf(LINE_FEED); index >= 0; index = chunk.indexOf(LINE_FEED, index + 1)) lineCount += 1;
  }
  return lineCount;
}

/** Runs the purge's statements from this process, because its schedule cannot be timed. */
async function purgeEndedNotifications(stack: Stack): Promise<void> {
  const store = await openStackStore(stack);
  try {
    for (let cursor: PurgeCursor | undefined = INITIAL_PURGE_CURSOR; cursor;)
      cursor = await purgeNotifications(store, DEFAULT_TENANT, { default: '1ms', categories: {} }, undefined, cursor);
  } finally {
    await store.close();
  }
}

export const measureLargeBatch: Scenario = async (context) => {
  const { profileDirectory, scaleCount } = context;
  const endedCount = scaleCount(980_000);
  const failed = Math.floor(endedCount / FAILURE_INTERVAL);
  const size: BatchSize = { queued: scaleCount(20_000), sent: endedCount - failed, failed };
  const rowCount = size.queued + endedCount;
  const stack = await startStack(context);
  if (profileDirectory) await enableStatementStatistics(stack);
  const key = randomUUID();
  const batchId = computeBatchId(key);
  await seedEndedRows(stack, batchId, size);
  const { api, pid } = await stack.startTidings();
  await seedQueuedRows(stack, api, key, size);
  const path = `/batches/${batchId}`;
  if (profileDirectory) await resetStatementStatistics(stack);

  /** The target is the rate at which rows can be sent, so that no operation falls behind. */
  async function measureRate(name: string, count: number, operation: () => Promise<unknown>): Promise<Metric[]> {
    const readCpuMs = startCpuMeter({ Tidings: pid, PostgreSQL: stack.servers.postgres.pid });
    const seconds = (await measureMs(operation)) / 1000;
    return [
      {
        name: `${name}: ${formatCount(count)} rows in ${seconds.toFixed(1)} s`,
        value: count / seconds,
        unit: '/s',
        min: 1_500,
      },
      {
        name: '  CPU of all processes',
        value: (computeSum(Object.values(readCpuMs())) * 1000) / count,
        unit: 'µs/row',
      },
    ];
  }

  const metrics = await measureRequests(api, batchId, size);
  metrics.push(
    ...(await measureRate('Results', rowCount, async () => {
      assertCounts({ lines: await countResultLines(api, batchId) }, { lines: rowCount + 1 });
    })),
    ...(await measureRate('Cancel', size.queued, async () => {
      await api.requestOrThrow('POST', `${path}/cancel`);
      await waitUntil(
        'no queued rows',
        async () => (await api.requestOrThrow('GET', path)).queued === 0,
        UPLOAD_TIMEOUT_MS,
      );
    })),
    ...(await measureRate('Retry', failed, async () => {
      const retry = await api.requestOrThrow('POST', `${path}/retry`);
      // Sending the retry would add to the CPU time of the purge.
      await api.requestOrThrow('POST', `/batches/${retry.batchId}/cancel`);
      assertCounts(retry, { rows: failed });
    })),
  );
  await waitUntil(
    'every notification to end, and its event to be relayed',
    async () =>
      (await api.listItems('/batches')).every(({ queued }) => queued === 0) &&
      (await stack.query('SELECT FROM outbox WHERE position IS NULL LIMIT 1')).length === 0,
    UPLOAD_TIMEOUT_MS,
  );
  metrics.push(...(await measureRate('Purge', rowCount, () => purgeEndedNotifications(stack))));
  if (profileDirectory) await writeStatementStatistics(stack, profileDirectory, rowCount);

  for (const table of ['notifications', 'deliveries', 'timeline', 'outbox']) {
    assertCounts({ [table]: (await stack.query(`SELECT FROM ${table} LIMIT 100`)).length }, { [table]: 0 });
  }
  assertCounts(await api.requestOrThrow('GET', path), { sent: size.sent, failed: failed + size.queued });
  return metrics;
};
