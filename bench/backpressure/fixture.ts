import { setTimeout } from 'node:timers/promises';
import type { ApiClient } from '../../test/harness/api-client.ts';
import {
  buildPaymentsCsv,
  SMS_PAYMENT_BATCH_QUERY,
  startBatch,
  waitForBatchCompletion,
} from '../../test/harness/batches.ts';
import { buildPhoneNumber } from '../../test/harness/load.ts';
import { waitUntil } from '../../test/harness/wait-until.ts';
import { startCpuMeter } from '../harness/resource-usage.ts';
import { connectGateway, NO_RECEIPTS, type SmsGateway } from '../harness/sms.ts';
import { connectTemporal, type ScenarioContext, type Stack, startStack } from '../harness/stack.ts';
import { buildArray, computePercentile, computeSum, runAtRate } from '../harness/timing.ts';

export type Execution = 'grouped' | 'individual';

export const HEALTHY_BEHAVIOR = { receipts: [] };
export const MAX_RUNNING_WORKFLOWS = 300;
/** Of one core, for Tidings, Temporal and PostgreSQL together. */
export const MAX_IDLE_CPU_PERCENT = 20;
const CPU_WINDOW_MS = 5_000;
const LATENCY_PROBES_PER_SECOND = 10;
const LATENCY_PROBE_COUNT = 20;

export interface Tenant {
  api: ApiClient & { slug: string };
  gateway: SmsGateway;
}

export interface Fixture extends Pick<ScenarioContext, 'scaleCount'> {
  stack: Stack;
  /** A tenant whose gateway is always healthy. */
  otherTenant: Tenant;
  createTenant(providerSettings?: object): Promise<Tenant>;
  countRunningWorkflows(tenant: Tenant): Promise<number>;
  /** Returns the CPU use of Tidings, Temporal and PostgreSQL over the next `CPU_WINDOW_MS`, in percent of one core. */
  measureCpuPercent(): Promise<number>;
  /** Returns the median time from a request of `otherTenant` to its gateway. */
  measureOtherLatencyMs(): Promise<number>;
}

export async function startFixture(context: ScenarioContext): Promise<Fixture> {
  const stack = await startStack(context);
  const [{ api: adminApi, pid }, client] = await Promise.all([stack.startTidings(), connectTemporal(stack)]);
  async function createTenant(providerSettings?: object): Promise<Tenant> {
    const api = await adminApi.createTenant();
    return { api, gateway: await connectGateway(stack, api, { ...NO_RECEIPTS, ...providerSettings }) };
  }
  const otherTenant = await createTenant();
  return {
    stack,
    scaleCount: context.scaleCount,
    otherTenant,
    createTenant,
    async countRunningWorkflows({ api }) {
      return (await client.workflow.count(`WorkflowId STARTS_WITH '${api.slug}:' AND ExecutionStatus = 'Running'`))
        .count;
    },
    async measureCpuPercent() {
      const { temporal, postgres } = stack.servers;
      const readCpuMs = startCpuMeter({ tidings: pid, temporal: temporal.pid, postgres: postgres.pid });
      await setTimeout(CPU_WINDOW_MS);
      const { harness: _harness, ...cpuMs } = readCpuMs();
      return (100 * computeSum(Object.values(cpuMs))) / CPU_WINDOW_MS;
    },
    async measureOtherLatencyMs() {
      const sendProbe = () => otherTenant.gateway.measureLatencyMs(otherTenant.api);
      return computePercentile(await runAtRate(LATENCY_PROBES_PER_SECOND, LATENCY_PROBE_COUNT, sendProbe), 50);
    },
  };
}

export function startSmsBatch({ api }: Tenant, execution: Execution, rowCount: number): Promise<string> {
  const file = buildPaymentsCsv(buildArray(rowCount, buildPhoneNumber));
  return startBatch(api, `${SMS_PAYMENT_BATCH_QUERY}&execution=${execution}`, file);
}

/** Waits until the gateway has accepted `count` messages, and returns the arrival time of the last of them. */
export async function waitForMessages({ gateway }: Tenant, count: number): Promise<number> {
  return (await waitUntil(`${count} messages at the gateway`, () => gateway.messages[count - 1])).arrivedAt;
}

/** Keeps a case's remaining rows from affecting the next case. */
export async function cancelBatch({ api }: Tenant, batchId: string): Promise<void> {
  // The response is 409 if the batch has finished.
  await api.request('POST', `/batches/${batchId}/cancel`);
  await waitForBatchCompletion(api, batchId);
}

/** How a batch is sent while nothing is wrong. */
export interface Reference {
  execution: Execution;
  rowCount: number;
  /** From the start of the upload to the last message at the gateway. */
  totalMs: number;
  /** From the first message at the gateway to the last. */
  sendingMs: number;
  otherLatencyMs: number;
}
