import { LRUCache } from 'lru-cache';
import { type FailCode, PRIORITIES, type Priority } from '../../domain/notification/notification.ts';
import type { Store } from '../store.ts';

const MINUTE_MS = 60_000;

export const OVERVIEW_WINDOWS = {
  '1h': { buckets: 30, bucketMs: 2 * MINUTE_MS },
  '24h': { buckets: 24, bucketMs: 60 * MINUTE_MS },
  '7d': { buckets: 28, bucketMs: 360 * MINUTE_MS },
} as const;
export type OverviewWindow = keyof typeof OVERVIEW_WINDOWS;

/**
 * Row limits that keep the query cost independent of table size. Buckets are counted exactly, newest first, until
 * `countInFull` rows are read; after that, each count is capped at `count`.
 */
const LIMITS = { count: 5_000, countInFull: 1_000_000, latencySample: 200, failureSample: 1_000, backlog: 20_000 };

/** The notifications accepted in one time interval, by current status. */
export interface Bucket {
  from: Date;
  queued: number;
  sent: number;
  failed: number;
  /** True if a count reached its limit, so the actual count may be higher. */
  capped: boolean;
  /** The time from release to `SENT`, sampled from the bucket's latest notifications. */
  latencyP50Ms: number | null;
  latencyP95Ms: number | null;
}

export interface Backlog {
  priority: Priority;
  /** Due, and not started yet. */
  waiting: number;
  scheduled: number;
  /** Has a running workflow. */
  started: number;
  oldestWaitMs: number | null;
  capped: boolean;
}

export interface Overview {
  window: OverviewWindow;
  bucketMs: number;
  limits: typeof LIMITS;
  buckets: Bucket[];
  /** Sampled from the window's latest failures, most frequent first. */
  failures: { failCode: FailCode; count: number }[];
  backlog: Backlog[];
}

function buildLatestRowsSql(columns: string, status: string, limit: number | string): string {
  return `SELECT ${columns} FROM notifications
    WHERE status = '${status}' AND created_at >= starts_at AND created_at < ends_at ORDER BY created_at DESC LIMIT ${limit}`;
}

function buildCountSql(status: string): string {
  return `(SELECT count(*)::integer FROM (${buildLatestRowsSql('', status, 'bucket.row_limit')}) latest)`;
}

const LATENCY_MS_SQL = 'greatest(0, extract(epoch FROM ended_at - greatest(created_at, send_at, held_until)) * 1000)';

// Digest members are delayed intentionally, so the latency excludes them.
const SELECT_BUCKETS = `
  WITH RECURSIVE counts(ordinal, row_budget, queued, sent, failed, capped) AS (
    SELECT cardinality($1::timestamptz[]), $2::integer, 0, 0, 0, false
    UNION ALL
    SELECT ordinal - 1, row_budget - bucket_counts.queued - bucket_counts.sent - bucket_counts.failed,
      bucket_counts.*, greatest(bucket_counts.queued, bucket_counts.sent, bucket_counts.failed) >= row_limit
    FROM counts,
      LATERAL (SELECT $1[ordinal - 1] AS starts_at, $1[ordinal] AS ends_at, greatest(row_budget, $3) AS row_limit) bucket,
      LATERAL (SELECT ${buildCountSql('QUEUED')} AS queued, ${buildCountSql('SENT')} AS sent, ${buildCountSql('FAILED')} AS failed OFFSET 0) bucket_counts
    WHERE ordinal > 1)
  SELECT starts_at AS "from", queued, sent, failed, capped, latency.*
  FROM counts, LATERAL (SELECT $1[ordinal] AS starts_at, $1[ordinal + 1] AS ends_at) bucket, LATERAL (
    SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY ms) AS "latencyP50Ms",
      percentile_disc(0.95) WITHIN GROUP (ORDER BY ms) AS "latencyP95Ms"
    FROM (${buildLatestRowsSql(`digest_id, ${LATENCY_MS_SQL}::float8 AS ms`, 'SENT', LIMITS.latencySample)}) latest
    WHERE digest_id IS NULL) latency
  WHERE ends_at IS NOT NULL ORDER BY starts_at`;

const SELECT_FAILURES = `
  SELECT fail_code AS "failCode", count(*)::integer AS count FROM (
    SELECT fail_code FROM notifications WHERE status = 'FAILED' AND created_at >= $1
    ORDER BY created_at DESC LIMIT ${LIMITS.failureSample}) latest
  GROUP BY 1 ORDER BY 2 DESC, 1`;

const SELECT_BACKLOG = `
  WITH running AS (
    SELECT priority FROM queue WHERE started AND group_id IS NULL
    UNION ALL SELECT priority FROM queue WHERE started AND group_id IS NOT NULL LIMIT ${LIMITS.backlog})
  SELECT name AS priority, waiting, scheduled, "oldestWaitMs",
    (SELECT count(*)::integer FROM running WHERE priority = name) AS started,
    greatest(waiting + scheduled, (SELECT count(*) FROM running)) >= ${LIMITS.backlog} AS capped
  FROM unnest($1::text[]) WITH ORDINALITY AS priorities(name, ordinal), LATERAL (
    SELECT count(*) FILTER (WHERE due_at <= now())::integer AS waiting,
      count(*) FILTER (WHERE due_at > now())::integer AS scheduled,
      (extract(epoch FROM now() - min(due_at) FILTER (WHERE due_at <= now())) * 1000)::float8 AS "oldestWaitMs"
    FROM (SELECT due_at FROM queue WHERE NOT started AND priority = name
      ORDER BY lane, due_at LIMIT ${LIMITS.backlog}) queued_rows) queue_counts
  ORDER BY ordinal`;

type CountLimits = Pick<typeof LIMITS, 'countInFull' | 'count'>;

/**
 * Counting costs about 1 µs for each row. Counts of at least `minRowCount` rows are reused for `ttlMsPerRow` each, so
 * that polling takes about 2% of one core, however large the counts are and however many clients poll.
 */
const BUCKET_CACHING = { minRowCount: 100_000, ttlMsPerRow: 0.06 };
const bucketCache = new LRUCache<string, Bucket[]>({ max: 1_000 });

async function readBuckets(store: Store, tenant: string, boundaries: Date[], limits: CountLimits): Promise<Bucket[]> {
  const values = [boundaries, limits.countInFull, limits.count];
  const cacheKey = JSON.stringify([tenant, values]);
  const cachedBuckets = bucketCache.get(cacheKey);
  if (cachedBuckets) return cachedBuckets;
  const buckets = await store.queryAsTenant<Bucket>(tenant, SELECT_BUCKETS, ...values);
  const rowCount = buckets.reduce((total, { queued, sent, failed }) => total + queued + sent + failed, 0);
  if (rowCount >= BUCKET_CACHING.minRowCount)
    bucketCache.set(cacheKey, buckets, { ttl: Math.round(rowCount * BUCKET_CACHING.ttlMsPerRow) });
  return buckets;
}

/** The last bucket covers the current, incomplete interval. */
export async function readOverview(
  store: Store,
  tenant: string,
  window: OverviewWindow,
  { countInFull, count }: CountLimits = LIMITS,
): Promise<Overview> {
  const { buckets: length, bucketMs } = OVERVIEW_WINDOWS[window];
  const firstBucketIndex = Math.floor(Date.now() / bucketMs) + 1 - length;
  const boundaries = Array.from({ length: length + 1 }, (_, index) => new Date((firstBucketIndex + index) * bucketMs));
  const buckets = await readBuckets(store, tenant, boundaries, { countInFull, count });
  const [failures, backlog] = await store.withTenantTransaction(tenant, (tx) =>
    Promise.all([
      tx.query<Overview['failures'][number]>(SELECT_FAILURES, boundaries[0]),
      tx.query<Backlog>(SELECT_BACKLOG, PRIORITIES),
    ]),
  );
  return { window, bucketMs, limits: { ...LIMITS, countInFull, count }, buckets, failures, backlog };
}
