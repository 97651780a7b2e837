// Work that cannot be sent now must wait as rows: without attempts, workflows, CPU time or an effect on other tenants.
import { setTimeout } from 'node:timers/promises';
import { waitForBatchCompletion } from '../../test/harness/batches.ts';
import { waitUntil } from '../../test/harness/wait-until.ts';
import {
  type Execution,
  type Fixture,
  type Reference,
  startFixture,
  startSmsBatch,
  waitForMessages,
} from '../backpressure/fixture.ts';
import { measureFailingGateway, measureHangingGateway, measurePausedBatch } from '../backpressure/outages.ts';
import { measureExpiringBatch, measureMixedBatch } from '../backpressure/rate-limits.ts';
import { startLoopbackServer } from '../bulk/loopback-server.ts';
import type { Metric } from '../harness/metrics.ts';
import type { Scenario } from '../harness/stack.ts';
import { getTimestampMs, measureMs } from '../harness/timing.ts';

const REFERENCE_ROW_COUNTS: Record<Execution, number> = { grouped: 1_000, individual: 200 };
/** The bulk targets with an endpoint, divided by those without one: 5 / 20 and 0.6 / 0.8. */
const MIN_WEBHOOK_RATE_RATIOS: Record<Execution, number> = { grouped: 0.25, individual: 0.75 };
/** The two hanging gateways overlap, but one backlog has been sent before the other recovers. */
const HANG_OFFSET_MS = 12_000;

type Case = (fixture: Fixture, reference: Reference) => Promise<Metric[]>;

async function measureReference(fixture: Fixture, execution: Execution): Promise<Reference> {
  const tenant = await fixture.createTenant();
  const rowCount = fixture.scaleCount(REFERENCE_ROW_COUNTS[execution]);
  // Warm-up.
  await waitForBatchCompletion(tenant.api, await startSmsBatch(tenant, execution, rowCount));
  tenant.gateway.clear();
  const startedAt = getTimestampMs();
  const batchId = await startSmsBatch(tenant, execution, rowCount);
  const [firstAt, lastAt] = [await waitForMessages(tenant, 1), await waitForMessages(tenant, rowCount)];
  await waitForBatchCompletion(tenant.api, batchId);
  const otherLatencyMs = await fixture.measureOtherLatencyMs();
  return { execution, rowCount, totalMs: lastAt - startedAt, sendingMs: lastAt - firstAt, otherLatencyMs };
}

async function measureWebhookSender(fixture: Fixture, reference: Reference): Promise<Metric[]> {
  const { execution } = reference;
  const { otherTenant } = fixture;
  const tenant = await fixture.createTenant();
  const rowCount = fixture.scaleCount(1_000);
  const eventIds = new Set<unknown>();
  let lastEventAt = 0;
  const url = await startLoopbackServer(fixture.stack.scope, (_body, response, { headers }) => {
    eventIds.add(headers['webhook-id']);
    lastEventAt = getTimestampMs();
    response.end();
  });
  await tenant.api.requestOrThrow('PUT', '/webhook-endpoints/main', { url });
  const startedAt = getTimestampMs();
  await startSmsBatch(tenant, execution, rowCount);
  await waitForMessages(tenant, Math.ceil(rowCount / 2));
  const otherBatchMs = await measureMs(async () =>
    waitForBatchCompletion(otherTenant.api, await startSmsBatch(otherTenant, execution, 1)),
  );
  // Each row has an `attempted` and a `sent` event.
  await waitUntil('every event', () => eventIds.size >= 2 * rowCount);
  const relativeRate = rowCount / (lastEventAt - startedAt) / (reference.rowCount / reference.totalMs);
  return [
    { name: "another tenant's one-row batch", value: otherBatchMs / 1000, unit: 's', max: 2 },
    { name: 'rate, relative to no endpoint', value: relativeRate, unit: '×', min: MIN_WEBHOOK_RATE_RATIOS[execution] },
  ];
}

/** These measure CPU time or a rate, so they run alone. */
const SEQUENTIAL_CASES: Record<string, Case> = {
  'HTTP 503': (fixture, reference) => measureFailingGateway(fixture, reference, 503),
  'HTTP 403': (fixture, reference) => measureFailingGateway(fixture, reference, 403),
  'Limited SMS, email': measureMixedBatch,
  Webhooks: measureWebhookSender,
};

export const measureBackpressure: Scenario = async (context) => {
  const fixture = await startFixture(context);
  const references = [await measureReference(fixture, 'grouped'), await measureReference(fixture, 'individual')];
  async function runCase(title: string, measure: Case, reference: Reference): Promise<Metric[]> {
    const metrics = await measure(fixture, reference);
    return metrics.map((metric) => ({ ...metric, name: `${title}, ${reference.execution}: ${metric.name}` }));
  }

  // These cases mostly wait, and each has its own tenant, so they overlap.
  const results = await Promise.all([
    ...references.map(async (reference, index) => {
      await setTimeout(index * HANG_OFFSET_MS);
      return runCase('Hang', measureHangingGateway, reference);
    }),
    ...references.map((reference) => runCase('Paused', measurePausedBatch, reference)),
    ...references.map((reference) => runCase('Expiring', measureExpiringBatch, reference)),
  ]);
  for (const [title, measure] of Object.entries(SEQUENTIAL_CASES)) {
    for (const reference of references) results.push(await runCase(title, measure, reference));
  }
  return results.flat();
};
