import { setTimeout } from 'node:timers/promises';
import { PAYMENT_REQUEST } from '../../test/harness/api-client.ts';
import {
  buildCsvHeaders,
  buildPaymentsCsv,
  SMS_PAYMENT_BATCH_QUERY,
  startBatch,
  waitForBatchCompletion,
} from '../../test/harness/batches.ts';
import { buildPhoneNumber } from '../../test/harness/load.ts';
import type { Metric } from '../harness/metrics.ts';
import { connectGateway, NO_RECEIPTS } from '../harness/sms.ts';
import { buildArray, getTimestampMs } from '../harness/timing.ts';
import { cancelBatch, type Fixture, MAX_RUNNING_WORKFLOWS, type Reference, startSmsBatch } from './fixture.ts';

const SMS_SETTINGS = { channels: ['SMS'], ratePerSecond: 5 };
const SETTLING_TIME_MS = 2_000;
/** Emails that wait for the SMS would take minutes, so their rate is computed from those sent in this time. */
const EMAIL_TIMEOUT_MS = 60_000;
const EXPIRY_MS = 20_000;

export async function measureMixedBatch(fixture: Fixture, reference: Reference): Promise<Metric[]> {
  const { execution } = reference;
  const rowCount = fixture.scaleCount(600);
  const smsTenant = await fixture.createTenant(SMS_SETTINGS);
  const smsBatchId = await startSmsBatch(smsTenant, execution, rowCount);
  await setTimeout(SETTLING_TIME_MS);
  const smsCpuPercent = await fixture.measureCpuPercent();
  await cancelBatch(smsTenant, smsBatchId);

  const tenant = await fixture.createTenant(SMS_SETTINGS);
  const emailGateway = await connectGateway(
    fixture.stack,
    tenant.api,
    { ...NO_RECEIPTS, channels: ['EMAIL'] },
    'email',
  );
  const rows = buildArray(rowCount, (index) => `${buildPhoneNumber(index)},${index}@example.com,15000,TWD\n`);
  const query = `templateCode=${PAYMENT_REQUEST.templateCode}&preferredChannels=SMS,EMAIL&execution=${execution}`;
  const startedAt = getTimestampMs();
  const batchId = await startBatch(tenant.api, query, `phone,email,amount,currency\n${rows.join('')}`);
  while (emailGateway.messages.length < rowCount && getTimestampMs() - startedAt < EMAIL_TIMEOUT_MS)
    await setTimeout(50);
  const emailsPerMs = emailGateway.messages.length / (getTimestampMs() - startedAt);
  await setTimeout(SETTLING_TIME_MS);
  const cpuPercent = await fixture.measureCpuPercent();
  const workflowCount = await fixture.countRunningWorkflows(tenant);
  await cancelBatch(tenant, batchId);
  const relativeRate = emailsPerMs / (reference.rowCount / reference.totalMs);
  return [
    { name: 'running workflows', value: workflowCount, unit: '', max: MAX_RUNNING_WORKFLOWS },
    { name: 'CPU, relative to SMS alone', value: cpuPercent / smsCpuPercent, unit: '×', max: 1.5 },
    { name: 'CPU', value: cpuPercent, unit: '%' },
    // An email costs more than an SMS. Emails that wait for the SMS would give at most 0.1.
    { name: 'email rate, relative to unlimited SMS', value: relativeRate, unit: '×', min: 0.25 },
  ];
}

/** Compares the predicted number of expired rows and the predicted finish with the result. */
export async function measureExpiringBatch(fixture: Fixture, { execution }: Reference): Promise<Metric[]> {
  const { api, gateway } = await fixture.createTenant(SMS_SETTINGS);
  const rowCount = 200;
  const file = buildPaymentsCsv(buildArray(rowCount, buildPhoneNumber));
  const expiresAt = new Date(Date.now() + EXPIRY_MS).toISOString();
  const query = `${SMS_PAYMENT_BATCH_QUERY}&execution=${execution}&expiresAt=${expiresAt}`;
  const dryRun = await api.requestOrThrow('POST', `/batches/dry-run?${query}`, file, buildCsvHeaders());
  const upload = await api.requestOrThrow('POST', `/batches?${query}`, file, buildCsvHeaders());
  await setTimeout(EXPIRY_MS / 2);
  const { estimate } = await api.requestOrThrow('GET', `/batches/${upload.batchId}`);
  const { failed } = await waitForBatchCompletion(api, upload.batchId);
  const finishErrorMs = Date.parse(estimate?.finishesAt) - (gateway.messages.at(-1)?.arrivedAt ?? Number.NaN);
  const countErrorPercent = (100 * Math.abs(upload.estimate?.expiringRows - failed)) / rowCount;
  return [
    {
      name: 'warnings of the dry run and upload',
      value: dryRun.warnings.length + upload.warnings.length,
      unit: '',
      min: 2,
    },
    { name: 'error of the predicted expired rows', value: countErrorPercent, unit: '%', max: 10 },
    { name: 'error of the predicted last send', value: Math.abs(finishErrorMs) / 1000, unit: 's', max: 3 },
  ];
}
