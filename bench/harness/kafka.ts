import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import kafkajs from 'kafkajs';
import { PAYMENT_REQUEST } from '../../test/harness/api-client.ts';
import { createKafkaJsClient, createTopic } from '../../test/harness/kafka/admin.ts';
import { startKafka } from '../../test/harness/kafka/broker.ts';
import type { Stack } from './stack.ts';

const topic = 'cc.payment.payment.posted';
const eventType = 'payment.payment.posted.v1';

export function buildPaymentEvent(eventId: string, payload: object) {
  return { eventId, eventType, aggregateId: eventId, payload: { ...PAYMENT_REQUEST.variables, ...payload } };
}

export interface Broker {
  brokers: string[];
  /** Configures Tidings to consume from this broker. */
  environment: { KAFKA_BROKERS: string; TIDINGS_KAFKA_ROUTES: string };
  publish(events: { aggregateId: string }[]): Promise<unknown>;
  getPid(): number;
  kill(): Promise<void>;
  /** Restarts the broker after `kill()`, with the same data directory and port. */
  restart(): Promise<void>;
}

/** `routeOverrides` modifies the built-in route of payment events. */
export async function startBroker({ scope, servers: { dataDir } }: Stack, routeOverrides = {}): Promise<Broker> {
  const startServer = (port?: number) =>
    scope.acquire(
      () => startKafka({ dataDir, port }),
      ({ kill }) => kill(),
    );
  let server = await startServer();
  const { brokers, port } = server;
  await createTopic(brokers, topic, 3);
  const routesFile = join(dataDir, 'routes.json');
  await writeFile(routesFile, JSON.stringify([{ topic, eventType, ...routeOverrides }]));
  const createPartitioner = kafkajs.Partitioners.DefaultPartitioner;
  const producer = createKafkaJsClient(brokers).producer({ createPartitioner });
  await scope.acquire(producer.connect, producer.disconnect);
  return {
    brokers,
    environment: { KAFKA_BROKERS: brokers.join(), TIDINGS_KAFKA_ROUTES: routesFile },
    publish: (events) =>
      producer.send({
        topic,
        messages: events.map((event) => ({ key: event.aggregateId, value: JSON.stringify(event) })),
      }),
    getPid: () => server.pid,
    kill: () => server.kill(),
    async restart() {
      server = await startServer(port);
    },
  };
}
