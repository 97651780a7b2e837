import { IdempotencyConflictError, InvalidRequestError, type Problem } from '../../domain/errors.ts';
import { findDataIssue } from '../../domain/journeys/events.ts';
import { computeJourneyEventId } from '../../domain/journeys/ids.ts';
import { toCanonicalJson } from '../../domain/json.ts';
import { insertJourneyEvents, type NewJourneyEvent } from '../../store/journeys/journey-events.ts';
import { applyStopRequest, type StopContext } from './stop-runs.ts';

/** Further runs are stopped by their workflows. None of them can submit a notification in the meantime. */
const MAX_INLINE_EXITS = 20;

export interface JourneyEventSubmission extends Omit<NewJourneyEvent, 'id' | 'fingerprint'> {
  /** The idempotency key. */
  key: string;
}

export interface RecordedEvent {
  eventId: string;
  /** True if the idempotency key had already been accepted. */
  replayed: boolean;
}

/** Stores the events and wakes their runs in one transaction. Returns one result for each submission. */
export async function recordJourneyEvents(
  context: StopContext,
  tenant: string,
  submissions: readonly JourneyEventSubmission[],
): Promise<(RecordedEvent | Problem)[]> {
  const { store, log } = context;
  const eventsById = new Map<string, NewJourneyEvent>();
  const candidates = submissions.map(({ key, name, correlationKey, data, occurredAt }) => {
    const issue = findDataIssue(data);
    if (issue) return new InvalidRequestError([issue]);
    const fingerprint = toCanonicalJson({ name, correlationKey, data });
    const event = { id: computeJourneyEventId(key), name, correlationKey, data, occurredAt, fingerprint };
    if (!eventsById.has(event.id)) eventsById.set(event.id, event);
    return event;
  });
  const { insertedIds, requestHashes, exitingRunIds } = await insertJourneyEvents(store, tenant, [
    ...eventsById.values(),
  ]);

  for (const id of exitingRunIds.slice(0, MAX_INLINE_EXITS)) {
    await applyStopRequest(context, { tenant, id }).catch((error) =>
      log.warn({ err: error, tenant, runId: id }, 'Failed to stop a run; its workflow will stop it'),
    );
  }
  return candidates.map((event) => {
    if (event instanceof InvalidRequestError) return event;
    const { id, fingerprint } = event;
    // An event that was purged cannot be compared, and still acts only once.
    if (requestHashes.get(id)?.equals(store.cipher.hash(tenant, fingerprint)) === false)
      return new IdempotencyConflictError('This idempotency key was already used with a different body');
    return { eventId: id, replayed: !insertedIds.has(id) || eventsById.get(id) !== event };
  });
}
