import { readFile } from 'node:fs/promises';
import { type InputRecord, parseRecord } from '../../domain/events/input-events.ts';
import { DEFAULT_TENANT } from '../../domain/tenants/tenant.ts';
import { chunkBySize } from '../../lib/chunk-by-size.ts';
import { INGEST_BATCH_LIMITS } from '../../services/events/batch-limits.ts';
import type { EventOutcome } from '../../services/events/event-outcome.ts';
import { ingestEvents } from '../../services/events/ingest-events.ts';
import { listConsumedTopics, listTopicRoutes } from '../../services/events/topics.ts';
import { readEventFile } from '../../services/files/event-file.ts';
import { withServiceContext } from './command-store.ts';

function describeOutcome(outcome: EventOutcome): string {
  if (outcome.result === 'accepted')
    return outcome.notificationId ? `accepted as ${outcome.notificationId}` : 'accepted';
  if (outcome.result === 'filtered') return 'skipped: the condition of each route is false';
  return outcome.result === 'repeat'
    ? 'skipped: already consumed'
    : `dead letter, ${outcome.reason}: ${outcome.detail}`;
}

/** Ingests the events in `file` through the same code path as the Kafka consumer. */
export async function runFeed(file: string, options: { topic?: string }): Promise<void> {
  const texts = readEventFile(await readFile(file));
  if (texts.length === 0) throw new Error(`${file} contains no events`);
  await withServiceContext(DEFAULT_TENANT, async (context) => {
    const topics = await listConsumedTopics(context);
    const routes = (await Promise.all(topics.map((topic) => listTopicRoutes(context, topic)))).flat();
    const routedRecords = texts.map((text, index) => {
      const record: InputRecord = {
        topic: '',
        partition: -1,
        offset: String(index + 1),
        timestamp: new Date(),
        value: Buffer.from(text),
        headers: {},
      };
      const parsedRecord = options.topic ? undefined : parseRecord(record);
      const route = routes.find(
        (candidate) => candidate.topic === options.topic || candidate.eventType === parsedRecord?.eventType,
      );
      if (route) return { route, record: { ...record, topic: route.topic } };
      if (!parsedRecord) throw new Error(`--topic: no route matches topic "${options.topic}"`);
      const cause = parsedRecord.event
        ? 'has an eventType that matches no route'
        : `cannot be parsed: ${parsedRecord.error}`;
      throw new Error(
        `Event ${index + 1} ${cause}. No event was ingested; correct the event, or specify its topic with --topic.`,
      );
    });
    for (const { route } of new Map(routedRecords.map((routed) => [routed.route.topic, routed])).values()) {
      const records = routedRecords.map(({ record }) => record).filter(({ topic }) => topic === route.topic);
      for (const batch of chunkBySize(records, INGEST_BATCH_LIMITS, ({ value }) => value?.length ?? 0)) {
        const outcomes = await ingestEvents(context, route, batch);
        console.log(
          outcomes.map((outcome, index) => `Event ${batch[index]?.offset}: ${describeOutcome(outcome)}`).join('\n'),
        );
      }
    }
  });
}
