// The capacity of each consumer of output events, with large tables. Events are inserted by SQL, so that the rate of
// sending does not limit the result.
import { setTimeout } from 'node:timers/promises';
import { DEFAULT_TENANT } from '../../domain/tenants/tenant.ts';
import type { ApiClient } from '../../test/harness/api-client.ts';
import { createTopic } from '../../test/harness/kafka/admin.ts';
import { waitUntil } from '../../test/harness/wait-until.ts';
import { startLoopbackServer } from '../bulk/loopback-server.ts';
import { startBroker } from '../harness/kafka.ts';
import { formatCount, type Metric } from '../harness/metrics.ts';
import { buildCpuMetrics, startCpuMeter } from '../harness/resource-usage.ts';
import { type Scenario, type Stack, startStack } from '../harness/stack.ts';
import { computeSum, measureMs } from '../harness/timing.ts';

const MIN_EVENTS_PER_SECOND = 2_000;
const DRAIN_TIMEOUT_MS = 300_000;
const SETTLING_TIME_MS = 2_000;
const CPU_WINDOW_MS = 5_000;

const PAYLOAD_SQL = `json_build_object('notificationId', id, 'channel', 'SMS', 'notificationNo', 'NOTIF202701' || index)`;
/** Ascending ids make the history several times faster to insert. */
const ROWS_SQL = `(
  SELECT index, CASE WHEN $3 THEN lpad(to_hex(index), 32, '0')::uuid ELSE gen_random_uuid() END AS id
  FROM generate_series(1, $2) index) rows`;
const INSERT_EVENTS = `
  INSERT INTO outbox (tenant_id, notification_id, sequence_no, type, payload, occurred_at, position)
  SELECT $1, id, 1, 'sent', ${PAYLOAD_SQL}, now(), CASE WHEN $3 THEN index END FROM ${ROWS_SQL}`;
const INSERT_WEBHOOK_DELIVERIES = `
  INSERT INTO webhook_deliveries (tenant_id, id, endpoint, notification_id, event, status, due_at)
  SELECT $1, id, $4, id,
    json_build_object('eventId', id, 'eventType', 'notification.sent.v1', 'aggregateType', 'notification', 'aggregateId', id,
      'tenant', $1::text, 'sequenceNo', 1, 'occurredAt', now(), 'payload', ${PAYLOAD_SQL}),
    CASE WHEN $3 THEN 'DELIVERED' ELSE 'PENDING' END, CASE WHEN NOT $3 THEN now() END
  FROM ${ROWS_SQL}`;

interface Fixture {
  stack: Stack;
  api: ApiClient;
  pidsByName: Record<string, number>;
}

async function measureRate({ pidsByName }: Fixture, title: string, count: number, task: () => Promise<unknown>) {
  const readCpuMs = startCpuMeter(pidsByName);
  const rate = (1000 * count) / (await measureMs(task));
  const rateMetric: Metric = { name: title, value: rate, unit: '/s', min: MIN_EVENTS_PER_SECOND };
  return [rateMetric, ...buildCpuMetrics('  ', readCpuMs(), count)];
}

async function measureOutbox(fixture: Fixture, historyCount: number, eventCount: number): Promise<Metric[]> {
  const { stack, api } = fixture;
  const { query } = stack;
  await waitUntil("the publisher's cursor", async () => (await query('SELECT FROM relay_cursors')).length > 0);
  await query("UPDATE relay_cursors SET position = setval('event_positions', $1)", historyCount);
  await query(INSERT_EVENTS, DEFAULT_TENANT, historyCount, true);
  await query('ANALYZE outbox');
  await query(INSERT_EVENTS, DEFAULT_TENANT, eventCount, false);
  const isPublished = async () =>
    (await query('SELECT FROM relay_cursors WHERE position >= $1', historyCount + eventCount)).length > 0;
  const title = `Relay and Kafka publisher, after ${formatCount(historyCount)} events`;
  const publisherMetrics = await measureRate(fixture, title, eventCount, () =>
    waitUntil('the last event to be published', isPublished, DRAIN_TIMEOUT_MS),
  );
  const feedMetrics = await measureRate(fixture, 'GET /events, one reader', eventCount, async () => {
    for (let readCount = 0, cursor = ''; readCount < eventCount;) {
      const page = await api.requestOrThrow('GET', `/events?limit=1000${cursor}`);
      if (page.items.length === 0) throw new Error(`Expected ${eventCount} events in the feed, found ${readCount}`);
      readCount += page.items.length;
      cursor = `&cursor=${page.resumeCursor}`;
    }
  });
  return [...publisherMetrics, ...feedMetrics];
}

async function measureWebhooks(fixture: Fixture, historyCount: number, eventCount: number): Promise<Metric[]> {
  const { stack, api, pidsByName } = fixture;
  const insertBacklog = (endpoint: string, count: number) =>
    stack.query(INSERT_WEBHOOK_DELIVERIES, DEFAULT_TENANT, count, false, endpoint);
  let deliveredCount = 0;
  const url = await startLoopbackServer(stack.scope, (_body, response, request) => {
    if (request.url === '/hanging') return;
    if (request.url === '/healthy') deliveredCount += 1;
    else response.statusCode = 503;
    response.end();
  });
  for (const name of ['healthy', 'failing', 'hanging'])
    await api.requestOrThrow('PUT', `/webhook-endpoints/${name}`, { url: `${url}/${name}` });
  await stack.query(INSERT_WEBHOOK_DELIVERIES, DEFAULT_TENANT, historyCount, true, 'healthy');
  await stack.query('VACUUM ANALYZE webhook_deliveries');

  for (const name of ['failing', 'hanging']) await insertBacklog(name, eventCount);
  await setTimeout(SETTLING_TIME_MS);
  const readCpuMs = startCpuMeter(pidsByName);
  await setTimeout(CPU_WINDOW_MS);
  const { harness: _harness, ...cpuMs } = readCpuMs();
  const cpuPercent = (100 * computeSum(Object.values(cpuMs))) / CPU_WINDOW_MS;

  await insertBacklog('healthy', eventCount);
  const isRecorded = async () =>
    deliveredCount >= eventCount &&
    (await stack.query("SELECT FROM webhook_deliveries WHERE endpoint = 'healthy' AND due_at IS NOT NULL")).length ===
      0;
  const rateMetrics = await measureRate(fixture, 'Webhooks to a healthy endpoint meanwhile', eventCount, () =>
    waitUntil('the last webhook delivery', isRecorded, DRAIN_TIMEOUT_MS),
  );
  if (deliveredCount !== eventCount) throw new Error(`Expected ${eventCount} webhook posts, found ${deliveredCount}`);
  const name = `CPU with ${formatCount(eventCount)} each for a failing and a hanging endpoint`;
  return [{ name, value: cpuPercent, unit: '%', max: 20 }, ...rateMetrics];
}

export const measureEvents: Scenario = async (context) => {
  const stack = await startStack(context);
  const broker = await startBroker(stack);
  await createTopic(broker.brokers, 'cc.notification.sent', 3);
  const { api, pid } = await stack.startTidings({ roles: 'api,worker', environment: broker.environment });
  const { temporal, postgres } = stack.servers;
  const fixture = { stack, api, pidsByName: { Tidings: pid, Temporal: temporal.pid, PostgreSQL: postgres.pid } };
  const [historyCount, eventCount] = [context.scaleCount(2_000_000), context.scaleCount(100_000)];
  return [
    ...(await measureOutbox(fixture, historyCount, eventCount)),
    ...(await measureWebhooks(fixture, historyCount, eventCount)),
  ];
};
