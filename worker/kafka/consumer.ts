import { startPollingLoop } from '../../lib/polling-loop.ts';
import { EVENT_RESULTS } from '../../services/events/event-outcome.ts';
import { type EventIngestionContext, ingestEvents } from '../../services/events/ingest-events.ts';
import { type ConsumedTopic, listConsumedTopics } from '../../services/events/topics.ts';
import { recordInitialTopicExistence } from '../../store/events/kafka-topics.ts';
import { metrics, registerScrapeSampler } from '../../telemetry/metrics.ts';
import type { ConsumeOptions, KafkaClient, Subscription } from './client.ts';

/** Idle time before the lag is reported as 0, so that a gap between two batches of a backlog does not reset it. */
const CAUGHT_UP_AFTER_MS = 2_000;
/** Routes and topic assignments are cached, so a check that finds no change makes no query. */
const TOPIC_CHECK_INTERVAL_MS = 500;

function createBatchHandler(context: EventIngestionContext, tenant: string, topic: string): ConsumeOptions['onBatch'] {
  let oldestRecordAt = Date.now();
  let batchCompletedAt: number | undefined = 0;
  for (const result of EVENT_RESULTS) metrics.inputEvents.inc({ topic, result }, 0);
  registerScrapeSampler(() => {
    const isCaughtUp = batchCompletedAt !== undefined && Date.now() - batchCompletedAt > CAUGHT_UP_AFTER_MS;
    metrics.consumerLag.set(
      { topic },
      isCaughtUp ? 0 : Math.max(0, ((batchCompletedAt ?? Date.now()) - oldestRecordAt) / 1000),
    );
  });
  return async (records) => {
    oldestRecordAt = records[0]?.timestamp.getTime() ?? oldestRecordAt;
    batchCompletedAt = undefined;
    for (const { result } of await ingestEvents(context, { tenant, topic }, records))
      metrics.inputEvents.inc({ topic, result });
    batchCompletedAt = Date.now();
  };
}

/**
 * Keeps one subscription per routed topic, so that a backlog on one topic never delays another. `positioned` covers the
 * topics of the routes file. Any other topic starts at the time of its first route, whenever it is subscribed.
 */
export function startConsumer(context: EventIngestionContext, kafka: KafkaClient, group: string): Subscription {
  const subscriptions = new Map<string, Subscription & { tenant: string }>();

  function subscribeIfNew({ tenant, topic, activeSince }: ConsumedTopic): void {
    if (subscriptions.has(topic)) return;
    const subscription = kafka.consume({
      group,
      topic,
      endTime: activeSince,
      getStartPosition: async (existsNow) =>
        activeSince || (await recordInitialTopicExistence(context.store, group, topic, existsNow)) ? 'end' : 'start',
      onBatch: createBatchHandler(context, tenant, topic),
    });
    subscriptions.set(topic, { ...subscription, tenant });
  }

  async function updateSubscriptions(): Promise<boolean> {
    const topics = await listConsumedTopics(context);
    for (const [topic, { tenant, stop }] of subscriptions) {
      if (topics.some((candidate) => candidate.topic === topic && candidate.tenant === tenant)) continue;
      await stop();
      subscriptions.delete(topic);
    }
    topics.forEach(subscribeIfNew);
    return false;
  }

  for (const { tenant, topic } of context.routes) subscribeIfNew({ tenant, topic });
  const positioned = Promise.all([...subscriptions.values()].map((subscription) => subscription.positioned));
  const loop = startPollingLoop(context.log, {
    name: 'Updating the Kafka subscriptions',
    intervalMs: TOPIC_CHECK_INTERVAL_MS,
    run: updateSubscriptions,
  });
  return {
    positioned: positioned.then(() => undefined),
    async stop() {
      await loop.stop();
      await Promise.all([...subscriptions.values()].map(({ stop }) => stop()));
    },
  };
}
