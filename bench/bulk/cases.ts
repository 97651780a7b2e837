// The workloads of the `bulk` scenarios.
import { randomUUID } from 'node:crypto';
import { WEBHOOK_EVENTS } from '../../domain/events/webhooks.ts';
import { type ApiClient, PAYMENT_REQUEST } from '../../test/harness/api-client.ts';
import { SMS_PAYMENT_BATCH_QUERY } from '../../test/harness/batches.ts';
import { createKafkaJsClient, createTopic } from '../../test/harness/kafka/admin.ts';
import { buildPhoneNumber } from '../../test/harness/load.ts';
import { uploadCsv } from '../harness/csv-upload.ts';
import { buildPaymentEvent, startBroker } from '../harness/kafka.ts';
import { seedRecipients } from '../harness/seeding.ts';
import type { Stack } from '../harness/stack.ts';
import { buildArray, computeSum } from '../harness/timing.ts';
import { buildEmailAddress, type GatewayOptions } from './gateway.ts';
import { startLoopbackServer } from './loopback-server.ts';

const EVENTS_PER_PRODUCE_REQUEST = 1_000;
const SENT_TOPIC = 'cc.notification.sent';
/** `notification.attempted` and `notification.sent`. */
const WEBHOOK_EVENTS_PER_NOTIFICATION = 2;

export interface Workload {
  api: ApiClient;
  tidingsPids: number[];
  brokerPid?: number;
  /** Submits one notification for each of `count` recipients, from `firstIndex`. */
  submit(firstIndex: number, count: number): Promise<unknown>;
  /** Returns the number of notifications whose output events have all arrived, if the measured time includes those. */
  countPublished?(): Promise<number>;
}

export interface BulkCase {
  title: string;
  rowCount: number;
  /** The target, as a multiple of the baseline's rate. */
  minRatio?: number;
  /** Default: SMS. */
  channels?: ('SMS' | 'EMAIL')[];
  gateway?: GatewayOptions;
  /** Starts Tidings. Recipient indexes are below `recipientCount`. */
  start(stack: Stack, recipientCount: number): Promise<Workload>;
}

const buildPartyId = (index: number): string => `p-${index}`;

function seedParties(stack: Stack, count: number): Promise<void> {
  return seedRecipients(stack, count, (index) => ({
    partyId: buildPartyId(index),
    phone: buildPhoneNumber(index),
    email: buildEmailAddress(index),
  }));
}

async function startUploads(stack: Stack, query = SMS_PAYMENT_BATCH_QUERY, keyColumn: 'phone' | 'partyId' = 'phone') {
  const { api, pid } = await stack.startTidings();
  const buildKey = keyColumn === 'phone' ? buildPhoneNumber : buildPartyId;
  const submit: Workload['submit'] = (firstIndex, rowCount) =>
    uploadCsv(api, `/batches?${query}`, { keyColumn, rowCount, buildKey: (index) => buildKey(firstIndex + index) });
  return { api, tidingsPids: [pid], submit };
}

async function startUploadsWithWebhook(stack: Stack, query: string): Promise<Workload> {
  const workload = await startUploads(stack, query);
  const eventIds = new Set<unknown>();
  const url = await startLoopbackServer(stack.scope, (_body, response, { headers }) => {
    eventIds.add(headers['webhook-id']);
    response.end();
  });
  await workload.api.requestOrThrow('PUT', '/webhook-endpoints/main', { url, events: WEBHOOK_EVENTS });
  return { ...workload, countPublished: async () => eventIds.size / WEBHOOK_EVENTS_PER_NOTIFICATION };
}

async function startKafkaEvents(stack: Stack, recipientCount: number): Promise<Workload> {
  const broker = await startBroker(stack, { preferredChannels: ['SMS'] });
  await createTopic(broker.brokers, SENT_TOPIC, 3);
  const admin = createKafkaJsClient(broker.brokers).admin();
  await stack.scope.acquire(admin.connect, admin.disconnect);
  await seedParties(stack, recipientCount);
  const { api, pid } = await stack.startTidings({ environment: broker.environment });
  await api.requestOrThrow('PUT', `/templates/${PAYMENT_REQUEST.templateCode}`, { execution: 'grouped' });
  return {
    api,
    tidingsPids: [pid],
    brokerPid: broker.getPid(),
    async submit(firstIndex, count) {
      for (let offset = 0; offset < count; offset += EVENTS_PER_PRODUCE_REQUEST) {
        const buildEvent = (index: number) => ({
          ...buildPaymentEvent(randomUUID(), { partyId: buildPartyId(firstIndex + offset + index) }),
          sequenceNo: 1,
        });
        await broker.publish(buildArray(Math.min(EVENTS_PER_PRODUCE_REQUEST, count - offset), buildEvent));
      }
    },
    countPublished: async () => computeSum((await admin.fetchTopicOffsets(SENT_TOPIC)).map(({ high }) => Number(high))),
  };
}

const SMS_CASE: BulkCase = {
  title: 'SMS rows, upload to last SENT',
  rowCount: 100_000,
  minRatio: 20,
  start: (stack) => startUploads(stack),
};

/** Keyed by command-line name, in execution order. */
export const BULK_CASES = {
  'bulk-sms': SMS_CASE,
  'bulk-receipts': {
    ...SMS_CASE,
    title: 'SMS rows with a signed receipt each',
    rowCount: 40_000,
    minRatio: 10,
    gateway: { hasReceipts: true },
  },
  'bulk-recipients': {
    title: 'stored recipients, SMS and email',
    rowCount: 15_000,
    minRatio: 10,
    channels: ['SMS', 'EMAIL'],
    async start(stack, recipientCount) {
      await seedParties(stack, recipientCount);
      return startUploads(stack, `templateCode=${PAYMENT_REQUEST.templateCode}&preferredChannels=SMS,EMAIL`, 'partyId');
    },
  },
  'bulk-kafka': {
    title: 'Kafka events to notification.sent',
    rowCount: 20_000,
    minRatio: 10,
    start: startKafkaEvents,
  },
  'bulk-webhooks': {
    title: 'grouped rows to the last webhook',
    rowCount: 10_000,
    minRatio: 5,
    start: (stack) => startUploadsWithWebhook(stack, SMS_PAYMENT_BATCH_QUERY),
  },
  'bulk-webhooks-individual': {
    title: 'individual rows to the last webhook',
    rowCount: 1_000,
    minRatio: 0.6,
    start: (stack) => startUploadsWithWebhook(stack, `${SMS_PAYMENT_BATCH_QUERY}&execution=individual`),
  },
  'bulk-slow-gateway': {
    ...SMS_CASE,
    title: 'SMS rows, gateway responding in 500 ms',
    rowCount: 20_000,
    minRatio: 10,
    gateway: { responseDelayMs: 500 },
  },
  'bulk-two-workers': {
    title: 'SMS rows, two workers',
    rowCount: 20_000,
    async start(stack) {
      const [workload, { pid }] = await Promise.all([startUploads(stack), stack.startTidings({ roles: 'worker' })]);
      return { ...workload, tidingsPids: [...workload.tidingsPids, pid] };
    },
  },
} satisfies Record<string, BulkCase>;

export const MILLION_CASE: BulkCase = { ...SMS_CASE, rowCount: 1_000_000 };
