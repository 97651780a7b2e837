import type { EventEnvelope } from '../../domain/events/output-events.ts';
import type { RunView } from '../../domain/journeys/views.ts';
import type { NotificationView } from '../../domain/notification/views.ts';
import type { ApiClient } from '../../test/harness/api-client.ts';
import { createKafkaJsClient, withKafkaAdmin } from '../../test/harness/kafka/admin.ts';
import { runConcurrently } from '../../test/harness/load.ts';
import { waitUntil } from '../../test/harness/wait-until.ts';
import type { Broker } from '../harness/kafka.ts';
import { computeSum } from '../harness/timing.ts';
import type { Cluster } from './cluster.ts';
import type { FinalEvent, ReportedRun, ReportedState } from './record.ts';

const STATUS_BY_EVENT_TYPE: Record<string, FinalEvent['status']> = {
  'notification.sent.v1': 'SENT',
  'notification.failed.v1': 'FAILED',
};

export const FINAL_EVENT_TOPICS = ['cc.notification.sent', 'cc.notification.failed'];

async function listAllPages<Item>(api: ApiClient, path: string): Promise<Item[]> {
  const items: Item[] = [];
  let cursor: string | null = null;
  do {
    const page = await api.requestOrThrow(
      'GET',
      `${path}?${new URLSearchParams({ limit: '1000', ...(cursor && { cursor }) })}`,
    );
    items.push(...page.items);
    cursor = page.nextCursor;
  } while (cursor);
  return items;
}

async function readFinalTopics({ brokers }: Broker): Promise<EventEnvelope[]> {
  const offsets = await withKafkaAdmin(brokers, (admin) =>
    Promise.all(FINAL_EVENT_TOPICS.map(admin.fetchTopicOffsets)),
  );
  const eventCount = computeSum(offsets.flat().map(({ high }) => Number(high)));
  const envelopes: EventEnvelope[] = [];
  const consumer = createKafkaJsClient(brokers).consumer({
    groupId: `chaos-checker-${Date.now()}`,
    maxWaitTimeInMs: 100,
  });
  try {
    await consumer.subscribe({ topics: FINAL_EVENT_TOPICS, fromBeginning: true });
    await consumer.run({ eachMessage: async ({ message }) => void envelopes.push(JSON.parse(String(message.value))) });
    await waitUntil(`${eventCount} final events`, () => envelopes.length >= eventCount);
  } finally {
    await consumer.disconnect();
  }
  return envelopes;
}

/** Reads from the broker, or from the API's event feed in a run without Kafka. */
export async function readFinalEvents({ api, broker }: Cluster): Promise<FinalEvent[]> {
  const envelopes = await (broker ? readFinalTopics(broker) : listAllPages<EventEnvelope>(api, '/events'));
  return envelopes.flatMap(({ eventType, aggregateId, eventId, occurredAt }) => {
    const status = STATUS_BY_EVENT_TYPE[eventType];
    return status ? { notificationId: aggregateId, eventId, status, at: new Date(occurredAt).getTime() } : [];
  });
}

export async function readReportedRuns({ api }: Cluster): Promise<ReportedRun[]> {
  return (await listAllPages<RunView>(api, '/journey-runs')).map(({ runId, status, steps }) => ({
    id: runId,
    status,
    steps: steps.filter(({ type }) => type === 'send').map(({ id, notificationId }) => ({ id, notificationId })),
  }));
}

/** Reads timelines only for digests and for the notifications in `repeatedIds`. */
export async function readReportedStates({ api }: Cluster, repeatedIds: Set<string>): Promise<ReportedState[]> {
  const views = await listAllPages<NotificationView>(api, '/notifications');
  return runConcurrently(4, views.length, async (index) => {
    const { notificationId: id, status, createdAt, digestId, digestSize } = views[index] as NotificationView;
    const timeline = repeatedIds.has(id) || digestSize ? await api.listItems(`/notifications/${id}/timeline`) : [];
    const markedAsPossibleDuplicate = timeline.some(({ possibleDuplicate }) => possibleDuplicate);
    return { id, status, createdAt: new Date(createdAt).getTime(), markedAsPossibleDuplicate, digestId, digestSize };
  });
}
