// A backlog behind a gateway that hangs or fails.
import { setTimeout } from 'node:timers/promises';
import { waitForBatchCompletion } from '../../test/harness/batches.ts';
import { waitUntil } from '../../test/harness/wait-until.ts';
import type { Metric } from '../harness/metrics.ts';
import { getTimestampMs } from '../harness/timing.ts';
import {
  cancelBatch,
  type Fixture,
  HEALTHY_BEHAVIOR,
  MAX_IDLE_CPU_PERCENT,
  MAX_RUNNING_WORKFLOWS,
  type Reference,
  startSmsBatch,
  type Tenant,
  waitForMessages,
} from './fixture.ts';

const HANG_DURATION_MS = 50_000;
const MAX_RECOVERY_SECONDS = 10;
const MEASURED_SHARE = 0.99;
/** Covers the unpacking of the batch, and the calls that detect the outage. */
const SETTLING_TIME_MS = 6_000;
/** Longer than a recovery may take, so that a row that ignores the pause has time to be sent. */
const PAUSE_OBSERVATION_MS = 15_000;

async function collectBacklogMetrics(fixture: Fixture, tenant: Tenant): Promise<Metric[]> {
  const [attempts] = await fixture.stack.query<{ total: number; most: number }>(
    'SELECT sum(attempts)::integer AS total, max(attempts) AS most FROM deliveries WHERE tenant_id = $1',
    tenant.api.slug,
  );
  const workflowCount = await fixture.countRunningWorkflows(tenant);
  return [
    { name: 'running workflows', value: workflowCount, unit: '', max: MAX_RUNNING_WORKFLOWS },
    { name: 'gateway calls during the outage', value: tenant.gateway.calls.length, unit: '' },
    // The calls that detect an outage are counted before it is known to be one.
    { name: 'most attempts counted for one row', value: attempts?.most ?? Number.NaN, unit: '', max: 1 },
    { name: 'attempts counted for all rows', value: attempts?.total ?? Number.NaN, unit: '' },
  ];
}

/** Ends the outage. The delay is the time that the next messages take, less the time that they take at the full rate. */
async function measureRecovery(tenant: Tenant, { rowCount, sendingMs }: Reference): Promise<Metric> {
  tenant.gateway.behavior = HEALTHY_BEHAVIOR;
  const recoveredAt = getTimestampMs();
  // The last few can be probes that still hang, and are repeated only after their timeout.
  const delayMs =
    (await waitForMessages(tenant, Math.ceil(MEASURED_SHARE * rowCount))) - recoveredAt - MEASURED_SHARE * sendingMs;
  return {
    name: 'recovery to the full rate',
    value: Math.max(0, delayMs) / 1000,
    unit: 's',
    max: MAX_RECOVERY_SECONDS,
  };
}

export async function measureHangingGateway(fixture: Fixture, reference: Reference): Promise<Metric[]> {
  const tenant = await fixture.createTenant();
  const outageEnd = Promise.withResolvers<void>();
  tenant.gateway.behavior = { stall: outageEnd.promise, status: 503 };
  const batchId = await startSmsBatch(tenant, reference.execution, fixture.scaleCount(1_000));
  await setTimeout(fixture.scaleCount(HANG_DURATION_MS));
  const backlogMetrics = await collectBacklogMetrics(fixture, tenant);
  const recovery = await measureRecovery(tenant, reference).finally(outageEnd.resolve);
  const { failed } = await waitForBatchCompletion(tenant.api, batchId);
  return [{ name: 'failed rows', value: failed, unit: '', max: 0 }, ...backlogMetrics, recovery];
}

export async function measureFailingGateway(fixture: Fixture, reference: Reference, status: number): Promise<Metric[]> {
  const tenant = await fixture.createTenant();
  tenant.gateway.behavior = { status };
  const batchId = await startSmsBatch(tenant, reference.execution, fixture.scaleCount(5_000));
  await setTimeout(SETTLING_TIME_MS);
  const cpuPercent = await fixture.measureCpuPercent();
  const latencyRatio = (await fixture.measureOtherLatencyMs()) / reference.otherLatencyMs;
  const backlogMetrics = await collectBacklogMetrics(fixture, tenant);
  const recovery = await measureRecovery(tenant, reference);
  const { failed } = await tenant.api.requestOrThrow('GET', `/batches/${batchId}`);
  await cancelBatch(tenant, batchId);
  return [
    { name: 'failed rows', value: failed, unit: '', max: 0 },
    ...backlogMetrics,
    { name: 'CPU', value: cpuPercent, unit: '%', max: MAX_IDLE_CPU_PERCENT },
    { name: "another tenant's latency, relative", value: latencyRatio, unit: '×', max: 2 },
    recovery,
  ];
}

export async function measurePausedBatch(fixture: Fixture, { execution }: Reference): Promise<Metric[]> {
  const tenant = await fixture.createTenant();
  const { api, gateway } = tenant;
  const rowCount = fixture.scaleCount(200);
  gateway.behavior = { status: 503 };
  const batchId = await startSmsBatch(tenant, execution, rowCount);
  await waitUntil('a failed gateway call', () => gateway.calls.length > 0);
  await setTimeout(SETTLING_TIME_MS);
  await api.requestOrThrow('POST', `/batches/${batchId}/pause`);
  // A call that held its lease at the pause still reaches the gateway.
  await setTimeout(1_000);
  gateway.behavior = HEALTHY_BEHAVIOR;
  await setTimeout(PAUSE_OBSERVATION_MS);
  const sentWhilePaused = gateway.messages.length;
  // The response is 409 if the pause was ignored and the batch has finished.
  await api.request('POST', `/batches/${batchId}/resume`);
  const { sent } = await waitForBatchCompletion(api, batchId);
  return [
    { name: 'rows sent before the resume', value: sentWhilePaused, unit: '', max: 0 },
    { name: 'rows not sent after the resume', value: rowCount - sent, unit: '', max: 0 },
  ];
}
