import { setMaxListeners } from 'node:events';
import { setFlagsFromString } from 'node:v8';
import type { Logger } from 'pino';
import { createApp } from '../api/app.ts';
import type { HealthChecks } from '../api/resources/health/routes.ts';
import { createGatewayPool } from '../providers/gateway-pool.ts';
import { createEgress } from '../providers/http/egress.ts';
import type { ServiceContext } from '../services/context.ts';
import { pinLegacyPublicUrl } from '../store/legacy-public-url.ts';
import { openStore } from '../store/open-store.ts';
import type { Store } from '../store/store.ts';
import { ensureDefaultTenant, tenantExists } from '../store/tenants/tenants.ts';
import { startTracing } from '../telemetry/traces.ts';
import type { KafkaClient } from '../worker/kafka/client.ts';
import { startConsumer } from '../worker/kafka/consumer.ts';
import { getOutboxConsumerName, startEventPublisher } from '../worker/outbox/event-publisher.ts';
import { startRelay } from '../worker/outbox/relay.ts';
import { connectTemporalInBackground, type TemporalConnectionManager } from '../worker/temporal/connection.ts';
import { getTaskQueueName } from '../worker/temporal/task-queue.ts';
import { startWorkerRole } from '../worker/worker-role.ts';
import { registerDatabaseGauges } from './gauges.ts';
import { startHttpServer } from './http-server.ts';
import { startMetricsServer } from './metrics-server.ts';
import type { Role, Settings } from './settings.ts';

export interface ServiceOptions {
  settings: Settings;
  roles: readonly Role[];
  /** Tried in order. */
  ports: readonly number[];
  log: Logger;
  /** Runs before the server accepts requests. */
  beforeListen?(store: Store): Promise<void>;
}

export interface Service {
  url: string;
  metricsUrl: string;
  /** Resolves once the worker and the consumer are running, which requires Temporal and Kafka. */
  ready: Promise<unknown>;
  /** Rejects if a component fails permanently. */
  failed: Promise<unknown>;
  stop(): Promise<void>;
  /** Refuses new SMTP messages, and resolves when those in flight have a result. */
  drainGateways(): Promise<void>;
}

async function requireRouteTenants(store: Store, { routes }: Settings): Promise<void> {
  for (const { tenant, topic } of routes) {
    if (!(await tenantExists(store, tenant))) {
      throw new Error(
        `TIDINGS_KAFKA_ROUTES: the route for topic ${topic} references tenant "${tenant}", which does not exist`,
      );
    }
  }
}

function createReadinessChecks(
  store: Store,
  temporal: TemporalConnectionManager,
  kafka: KafkaClient | undefined,
): HealthChecks {
  return {
    postgres: store.isReady,
    temporal: async () =>
      (await temporal
        .getConnection()
        ?.workflows.checkHealth()
        .then(
          () => true,
          () => false,
        )) ?? false,
    ...(kafka && { kafka: async () => kafka.isReachable() }),
  };
}

/** Creates and connects the components for this process's `roles`. */
export async function startService({ settings, roles, ports, log, beforeListen }: ServiceOptions): Promise<Service> {
  // By default, with ample memory, V8 lets garbage grow to three times the live heap size.
  setFlagsFromString('--heap-growing-percent=30');
  const store = await openStore(settings.store, log);
  await ensureDefaultTenant(store);
  await requireRouteTenants(store, settings);
  await beforeListen?.(store);

  const temporal = connectTemporalInBackground(settings.temporal, getTaskQueueName(store.cipher.installationId), log);
  const kafkaSettings = roles.every((role) => role === 'api') ? undefined : settings.kafka;
  const kafka =
    kafkaSettings && (await import('../worker/kafka/client.ts')).connectKafka(kafkaSettings.connection, log);
  const stopTracing = await startTracing();
  const outboxConsumer = settings.kafka && getOutboxConsumerName(settings.kafka.outPrefix);
  registerDatabaseGauges(store, outboxConsumer);
  const egress = createEgress(settings.egressAllow);
  const context: ServiceContext = {
    store,
    log,
    routes: settings.routes,
    testRecipients: settings.testRecipients,
    gateways: createGatewayPool(egress, () => settings.publicUrl ?? httpServer.url),
    signal(ref, name, snapshot) {
      temporal
        .getConnection()
        ?.workflows.signal(ref, name, snapshot)
        .catch((error) =>
          log.debug({ err: error, tenant: ref.tenant, notificationId: ref.id }, 'Failed to signal workflow'),
        );
    },
  };
  const shutdownController = new AbortController();
  setMaxListeners(0, shutdownController.signal);
  const app = await createApp({
    serviceContext: context,
    oidc: settings.oidc,
    temporalUi: settings.temporalUiUrl ? { url: settings.temporalUiUrl, namespace: settings.temporal.namespace } : null,
    shutdownSignal: shutdownController.signal,
    healthChecks: createReadinessChecks(store, temporal, kafka),
    servesApi: roles.includes('api'),
  });
  const metricsServer = await startMetricsServer(settings);
  const httpServer = await startHttpServer(app, settings.host, ports);
  await pinLegacyPublicUrl(store, context.gateways.getPublicUrl());

  const isWorker = roles.includes('worker');
  const worker = isWorker ? startWorkerRole(context, temporal, outboxConsumer) : undefined;
  const publisher = isWorker && kafka ? startEventPublisher(store, kafka, kafkaSettings.outPrefix, log) : undefined;
  const relay = isWorker ? startRelay(store, log, () => publisher?.wake()) : undefined;
  const consumer = roles.includes('consumer') && kafka ? startConsumer(context, kafka, kafkaSettings.group) : undefined;

  return {
    url: httpServer.url,
    metricsUrl: `${metricsServer.url}/metrics`,
    ready: Promise.all([worker?.ready, consumer?.positioned]),
    failed: worker?.failed ?? new Promise(() => {}),
    drainGateways: context.gateways.close,
    async stop() {
      shutdownController.abort();
      // Stop upstream components first, so that each one can drain the work it has received.
      await Promise.all([httpServer.close(), consumer?.stop()]);
      await worker?.stop();
      await relay?.stop();
      await publisher?.stop();
      await context.gateways.close();
      await Promise.all([kafka?.close(), temporal.close(), egress.close(), stopTracing()]);
      await metricsServer.close();
      await store.close();
    },
  };
}
