// Fixtures for the Kafka end-to-end tests: a broker, input events and routes.
import { randomUUID } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pino } from 'pino';
import { afterAll, beforeAll } from 'vitest';
import { parseRoutes } from '../../../domain/events/route-file.ts';
import { computeNotificationId } from '../../../domain/notification/ids.ts';
import { connectKafka, type KafkaClient, type Subscription } from '../../../worker/kafka/client.ts';
import type { ApiClient, Json } from '../../harness/api-client.ts';
import { fetchCommittedOffsets, withKafkaAdmin } from '../../harness/kafka/admin.ts';
import { getExternalBrokers, type KafkaBroker, startKafka } from '../../harness/kafka/broker.ts';
import { waitUntil } from '../../harness/wait-until.ts';

export const generateUniqueName = (): string => `tidings-test-${randomUUID()}`;

/** Returns a function that writes a temporary file: a string or Buffer verbatim, other values as JSON. `afterAll` removes the files. */
export function setUpTempFiles(): (content: unknown) => Promise<string> {
  let directory = '';
  beforeAll(async () => {
    directory = await mkdtemp(join(tmpdir(), 'tidings-files-'));
  });
  afterAll(() => rm(directory, { recursive: true, force: true }));
  return async (content) => {
    const file = join(directory, randomUUID());
    await writeFile(file, typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content));
    return file;
  };
}

export interface TestKafka {
  brokers: string[];
  /** Undefined when the tests use the external broker in KAFKA_BROKERS. */
  localBroker?: KafkaBroker;
  dataDir: string;
  client: KafkaClient;
  /** Starts the local broker. After `localBroker.kill()`, it reuses the data directory and port. */
  start(): Promise<void>;
  /** Publishes strings verbatim and other values as JSON. All records share one key, which preserves their order. */
  publish(topic: string, values: unknown[], headers?: Record<string, string>): Promise<void>;
  /** Consumes `topic` from the beginning, and appends each envelope to `events`. */
  watchTopic(topic: string): Subscription & { events: Json[] };
  /** Resolves once `group` has committed the end offset of every partition of `topic`. */
  waitForZeroLag(group: string, topic: string): Promise<unknown>;
}

/** With `dedicated`, ignores KAFKA_BROKERS and starts a local broker, so tests can kill it and use the default topic names. */
export function setUpKafka({ dedicated = false } = {}): TestKafka {
  const kafka: TestKafka = {
    ...({} as Pick<TestKafka, 'brokers' | 'dataDir' | 'client'>),
    async start() {
      kafka.localBroker = await startKafka({
        dataDir: kafka.dataDir,
        port: kafka.localBroker?.port,
        secure: dedicated,
      });
    },
    publish(topic, values, headers) {
      const serializedValues = values.map((value) => (typeof value === 'string' ? value : JSON.stringify(value)));
      return kafka.client.publish(serializedValues.map((value) => ({ topic, key: 'one key', value, headers })));
    },
    watchTopic(topic) {
      const events: Json[] = [];
      const subscription = kafka.client.consume({
        topic,
        group: generateUniqueName(),
        getStartPosition: async () => 'start',
        async onBatch(records) {
          for (const { value } of records) events.push(JSON.parse(String(value)));
        },
      });
      return { ...subscription, events };
    },
    waitForZeroLag: (group, topic) =>
      waitUntil(`${group} to catch up on ${topic}`, async () => {
        const endOffsets = await withKafkaAdmin(kafka.brokers, (admin) => admin.fetchTopicOffsets(topic));
        const committed = await fetchCommittedOffsets(kafka.brokers, group, topic);
        return endOffsets.every(({ partition, high }) => Math.max(committed[partition] ?? 0, 0) === Number(high));
      }),
  };
  beforeAll(async () => {
    kafka.dataDir = await mkdtemp(join(tmpdir(), 'tidings-kafka-'));
    if (dedicated || !getExternalBrokers()) await kafka.start();
    kafka.brokers = kafka.localBroker?.brokers ?? getExternalBrokers() ?? [];
    kafka.client = connectKafka({ brokers: kafka.brokers }, pino({ enabled: false }));
  }, 300_000);
  afterAll(async () => {
    await kafka.client?.close();
    await kafka.localBroker?.kill();
    await rm(kafka.dataDir, { recursive: true, force: true });
  });
  return kafka;
}

/** Returns `routes` with every built-in route disabled: on a shared broker, their topics may belong to someone else. */
export function withoutBuiltInRoutes(...routes: object[]): object[] {
  return [...parseRoutes([]).map(({ topic, eventType }) => ({ topic, eventType, enabled: false })), ...routes];
}

/** Copies the built-in payment route, with `topic` as its topic. */
export function buildPaymentRoute(topic: string, overrides: object = {}): object {
  return { ...parseRoutes([]).find(({ templateCode }) => templateCode === 'PAYMENT_RECEIVED'), topic, ...overrides };
}

export function buildPaymentEvent(overrides: object = {}, payload: object = {}): Json {
  return {
    eventId: randomUUID(),
    eventType: 'payment.payment.posted.v1',
    aggregateId: randomUUID(),
    sequenceNo: 1,
    occurredAt: new Date().toISOString(),
    payload: { partyId: 'p-1', amount: 15000, currency: 'TWD', ...payload },
    ...overrides,
  };
}

/** Waits until the notification created from the event has a final status, and returns it. */
export function waitForEventNotification(api: ApiClient, { eventId }: { eventId: string }): Promise<Json> {
  return api.waitForFinalStatus(computeNotificationId(eventId));
}

export function saveLogProvider(api: ApiClient): Promise<unknown> {
  const channels = ['LINE_BC', 'LINE_AOA', 'PUSH', 'EMAIL', 'SMS'];
  return api.requestOrThrow('PUT', '/providers/log', { type: 'log', channels, config: {} });
}
