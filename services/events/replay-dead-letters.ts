import type { Problem } from '../../domain/errors.ts';
import { computeNotificationId } from '../../domain/notification/ids.ts';
import { chunkBySize } from '../../lib/chunk-by-size.ts';
import {
  type DeadLetter,
  DeadLetterClosedError,
  type DecryptedDeadLetter,
  readDeadLetters,
  readRecordSizes,
  updateDeadLetters,
} from '../../store/events/dead-letters.ts';
import { findExistingNotifications } from '../../store/notifications/notifications.ts';
import { INGEST_BATCH_LIMITS } from './batch-limits.ts';
import { type EventIngestionContext, ingestEvents } from './ingest-events.ts';

export interface ReplayResult {
  deadLetter: DeadLetter;
  /** The acceptance error, if the event was rejected again as `REFUSED`. */
  problem?: Problem;
}

/** Returns the acceptance error of each dead letter that was rejected as `REFUSED`, by id. */
async function replayTopic(
  context: EventIngestionContext,
  tenant: string,
  topic: string,
  entries: Required<DecryptedDeadLetter>[],
): Promise<[string, Problem][]> {
  const records = entries.map(({ record, deadLetter }) => ({ ...record, replayOf: deadLetter }));
  const outcomes = await ingestEvents(context, { tenant, topic }, records);
  // A repeated event has a notification, unless another service handled it or its route has another action.
  const repeatedIds = outcomes.flatMap((outcome) =>
    outcome.result === 'repeat' ? computeNotificationId(outcome.key) : [],
  );
  const existing = await findExistingNotifications(context.store, tenant, repeatedIds);
  const problems: [string, Problem][] = [];
  const updates: DeadLetter[] = [];
  for (const [index, { deadLetter }] of entries.entries()) {
    const outcome = outcomes[index];
    if (outcome?.result === 'repeat') {
      const id = computeNotificationId(outcome.key);
      updates.push({ ...deadLetter, status: 'REPLAYED', notificationId: existing.has(id) ? id : null });
    } else if (outcome?.result === 'accepted' && !outcome.isDeadLetterClosed) {
      updates.push({ ...deadLetter, status: 'REPLAYED', notificationId: outcome.notificationId ?? null });
    } else if (outcome?.result === 'filtered') {
      updates.push({ ...deadLetter, status: 'REPLAYED' });
    } else if (outcome?.result === 'dead-letter') {
      const { reason, detail, problem } = outcome;
      if (reason !== deadLetter.reason || detail !== deadLetter.detail) updates.push({ ...deadLetter, reason, detail });
      if (problem) problems.push([deadLetter.id, problem]);
    }
  }
  await updateDeadLetters(context.store, tenant, updates);
  return problems;
}

/**
 * Re-ingests open dead letters, skipping the age and sequence checks, and returns their stored state. One that is
 * rejected again stays open, with the new cause.
 */
export async function reingestDeadLetters(
  context: EventIngestionContext,
  tenant: string,
  ids: string[],
): Promise<ReplayResult[]> {
  const entries = await readDeadLetters(context.store, tenant, ids);
  const replayable = entries.filter((entry): entry is Required<DecryptedDeadLetter> => entry.record !== undefined);
  const problems = new Map<string, Problem>();
  try {
    for (const [topic, topicEntries] of Map.groupBy(replayable, ({ deadLetter }) => deadLetter.topic)) {
      for (const [id, problem] of await replayTopic(context, tenant, topic, topicEntries)) problems.set(id, problem);
    }
  } catch (error) {
    // The closed dead letter has no record, so the next call skips it.
    if (error instanceof DeadLetterClosedError) return reingestDeadLetters(context, tenant, ids);
    throw error;
  }
  return (await readDeadLetters(context.store, tenant, ids)).map(({ deadLetter }) => ({
    deadLetter,
    problem: problems.get(deadLetter.id),
  }));
}

export async function replayDeadLetters(
  context: EventIngestionContext,
  tenant: string,
  ids: string[],
): Promise<DeadLetter[]> {
  const sizes = await readRecordSizes(context.store, tenant, ids);
  const results: ReplayResult[] = [];
  for (const chunk of chunkBySize(sizes, INGEST_BATCH_LIMITS, ({ byteCount }) => byteCount)) {
    const chunkIds = chunk.map(({ id }) => id);
    results.push(...(await reingestDeadLetters(context, tenant, chunkIds)));
  }
  return results.map(({ deadLetter }) => deadLetter);
}
