// Label values come from fixed sets: never a tenant, provider name, template or address.
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';

const registry = new Registry();
const registers = [registry];

const DURATION_BUCKETS_SECONDS = [0.005, 0.025, 0.1, 0.25, 1, 2.5, 10];

function createCounter<Label extends string>(name: string, help: string, ...labelNames: Label[]): Counter<Label> {
  return new Counter({ name: `tidings_${name}_total`, help, labelNames, registers });
}

function createHistogram<Label extends string>(name: string, help: string, ...labelNames: Label[]): Histogram<Label> {
  return new Histogram({
    name: `tidings_${name}_seconds`,
    help,
    labelNames,
    buckets: DURATION_BUCKETS_SECONDS,
    registers,
  });
}

function createGauge<Label extends string>(name: string, help: string, ...labelNames: Label[]): Gauge<Label> {
  return new Gauge({ name: `tidings_${name}`, help, labelNames, registers });
}

export const metrics = {
  requests: createHistogram('http_request', 'HTTP request duration', 'method', 'route', 'status'),
  accepted: createCounter('notifications_accepted', 'Notifications accepted and committed', 'priority'),
  completed: createCounter('notifications_ended', 'Notifications that reached a final status', 'result'),
  endedRuns: createCounter('journey_runs_ended', 'Journey runs that reached a final status', 'status'),
  gatewayCalls: createHistogram('gateway_call', 'Gateway call duration', 'type', 'channel', 'outcome'),
  webhooks: createCounter('gateway_webhooks', 'Webhooks received from gateways, by result', 'type', 'result'),
  missingReceipts: createCounter('receipts_missing', 'Receipt waits that timed out', 'type'),
  inputEvents: createCounter('kafka_events', 'Records consumed from Kafka', 'topic', 'result'),
  consumerLag: createGauge('kafka_lag_seconds', 'Age of the oldest record that is being consumed', 'topic'),
  backlog: createGauge('backlog', 'Notifications that are due and not yet started', 'priority'),
  backlogAge: createGauge('backlog_age_seconds', 'Time since the oldest unstarted notification became due', 'priority'),
  outboxLag: createGauge(
    'outbox_lag_seconds',
    'Age of the oldest event that is not yet sequenced or, with Kafka, published',
  ),
  droppedLogLines: createCounter('log_lines_dropped', 'Log lines that could not be written to stdout'),
  dependencyUp: createGauge('dependency_up', 'Whether the dependency is reachable (1) or not (0)', 'dependency'),
};

const samplers = new Set<() => unknown>();

/** Runs `sample` on every scrape to update gauges. If it fails, they keep their previous values. */
export function registerScrapeSampler(sample: () => unknown): void {
  samplers.add(sample);
}

let isCollectingDefaultMetrics = false;

export async function scrapeMetrics(): Promise<{ type: string; text: string }> {
  // Deferred until the first scrape, because it monitors the event loop continuously.
  if (!isCollectingDefaultMetrics) collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });
  isCollectingDefaultMetrics = true;
  await Promise.allSettled([...samplers].map(async (sample) => sample()));
  return { type: registry.contentType, text: await registry.metrics() };
}
