import type * as Kafkajs from 'kafkajs';
import type { Logger } from 'pino';
import { type GroupDependencies, joinGroup, REQUEST_TIMEOUT_MS } from './membership.ts';
import { raceWithAbort, sleepUnlessAborted } from './timing.ts';
import type { ConsumeOptions } from './types.ts';

const TOPIC_POLL_INTERVAL_MS = 1_000;
const NO_OFFSET = '-1';

interface Context extends GroupDependencies {
  log: Logger;
  signal: AbortSignal;
  onPositioned(): void;
}

/**
 * Returns the function to run before each join. It waits for the topic and, if the group starts at the end, commits the
 * end offsets. Its first observations persist across failed attempts, so an outage does not move the start position.
 */
export function createOffsetInitializer(options: ConsumeOptions, context: Context): () => Promise<void> {
  const { group, topic, getStartPosition } = options;
  const { log, signal, onPositioned } = context;
  const abortable = <T>(promise: Promise<T>): Promise<T> => raceWithAbort(promise, signal);
  let existedInitially: boolean | undefined;
  let endOffsets: Kafkajs.TopicPartitionOffset[] | undefined;

  async function waitForTopic(admin: Kafkajs.Admin): Promise<void> {
    const exists = await abortable(topicExists(admin, topic));
    existedInitially ??= exists;
    if (exists) return;
    if ((await abortable(getStartPosition(existedInitially))) === 'start') onPositioned();
    log.info('Waiting for the Kafka topic to be created');
    while (!(await abortable(topicExists(admin, topic)))) await sleepUnlessAborted(TOPIC_POLL_INTERVAL_MS, signal);
  }

  async function hasOffsets(admin: Kafkajs.Admin): Promise<boolean> {
    const topics = await abortable(admin.fetchOffsets({ groupId: group, topics: [topic] }));
    return topics.some(({ partitions }) => partitions.some(({ offset }) => offset !== NO_OFFSET));
  }

  /** Only a member can commit to an active group. All partitions are committed, so no other member starts at 0. */
  async function commitFirstOffsets(admin: Kafkajs.Admin, offsets: Kafkajs.TopicPartitionOffset[]): Promise<void> {
    const member = joinGroup(options, context);
    try {
      await abortable(member.joined);
      while (!(await hasOffsets(admin))) {
        const commit = member.consumer.commitOffsets(offsets).catch(async (error: Error) => {
          if (!isRebalance(error)) throw error;
          await sleepUnlessAborted(100, signal);
        });
        await abortable(Promise.race([member.failed, commit]));
      }
      const start = options.endTime ? 'the time of its first route' : 'the latest offset';
      log.info(`The consumer group has no committed offsets for this Kafka topic; starting from ${start}`);
    } finally {
      await member.leave();
    }
  }

  return async () => {
    const session = context.openSession(REQUEST_TIMEOUT_MS);
    try {
      const admin = session.kafka.admin();
      await abortable(admin.connect());
      await waitForTopic(admin);
      // Read before checking for committed offsets, so that if two processes both commit, neither skips records.
      endOffsets ??= await abortable(fetchEndOffsets(admin, options));
      if (!(await hasOffsets(admin)) && (await abortable(getStartPosition(existedInitially === true))) === 'end') {
        await commitFirstOffsets(admin, endOffsets);
      }
      existedInitially = undefined;
      endOffsets = undefined;
      onPositioned();
    } finally {
      session.destroy();
    }
  };
}

async function fetchEndOffsets(
  admin: Kafkajs.Admin,
  { topic, endTime }: ConsumeOptions,
): Promise<Kafkajs.TopicPartitionOffset[]> {
  if (!endTime)
    return (await admin.fetchTopicOffsets(topic)).map(({ partition, high }) => ({ topic, partition, offset: high }));
  const offsets = await admin.fetchTopicOffsetsByTimestamp(topic, endTime.getTime());
  return offsets.map(({ partition, offset }) => ({ topic, partition, offset }));
}

async function topicExists(admin: Kafkajs.Admin, topic: string): Promise<boolean> {
  try {
    await admin.fetchTopicMetadata({ topics: [topic] });
    return true;
  } catch (error) {
    if (getProtocolErrorType(error) === 'UNKNOWN_TOPIC_OR_PARTITION') return false;
    throw error;
  }
}

function isRebalance(error: unknown): boolean {
  return ['REBALANCE_IN_PROGRESS', 'ILLEGAL_GENERATION'].includes(getProtocolErrorType(error) ?? '');
}

/** kafkajs wraps the broker's error once for each layer of retries. */
function getProtocolErrorType(error: unknown): string | undefined {
  if (!(error instanceof Error)) return undefined;
  return (error as Partial<Kafkajs.KafkaJSProtocolError>).type ?? getProtocolErrorType(error.cause);
}
