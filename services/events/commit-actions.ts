import { Problem } from '../../domain/errors.ts';
import { buildConflictKey } from '../../domain/events/event-identity.ts';
import { markEventsConsumed, readEventHistory } from '../../store/events/consumed-events.ts';
import type { Store } from '../../store/store.ts';
import { commitSubmissions } from '../acceptance/commit-submissions.ts';
import type { ServiceContext } from '../context.ts';
import { recordJourneyEvents } from '../journeys/record-events.ts';
import { commitRuns } from '../journeys/start-runs.ts';
import { cancelByKey } from '../notifications/cancel.ts';
import { findRepeatOutcome, getOccurredAt, type PlannedAction } from './classify-event.ts';
import { createConflictOutcome, toRejectedOutcome } from './event-outcome.ts';
import { type PreparedActions, selectActions } from './prepare-actions.ts';
import type { TenantTopic } from './topics.ts';

type CommitContext = Pick<ServiceContext, 'store' | 'log' | 'signal'>;

/** Each notification is committed together with its consumed key. */
async function commitSends(
  store: Store,
  { tenant, topic }: TenantTopic,
  actions: readonly PlannedAction[],
  { submissions }: PreparedActions,
): Promise<void> {
  if (actions.length === 0) return;
  const prepared = actions.flatMap((planned) => submissions.get(planned) ?? []);
  const results = await commitSubmissions(store, tenant, prepared);
  const collisions: (PlannedAction & { isSameRequest: boolean })[] = [];
  for (const [index, planned] of actions.entries()) {
    const { match, consumedEvent } = planned;
    const result = results[index];
    if (result instanceof Problem && result.code !== 'CC-NOT-1004') match.outcome = toRejectedOutcome(result);
    else if (!result || result instanceof Problem || result.replayed)
      collisions.push({ ...planned, isSameRequest: !(result instanceof Problem) });
    else {
      const isDeadLetterClosed = consumedEvent.deadLetterId ? true : undefined;
      match.outcome = { result: 'accepted', notificationId: result.view.notificationId, isDeadLetterClosed };
    }
  }
  if (collisions.length === 0) return;

  // The key belongs to an API request, or to an event that another consumer committed after the first read.
  const keys = collisions.flatMap(({ match: { identity } }) => [identity.key, buildConflictKey(identity)]);
  const { consumedKeys } = await readEventHistory(store, tenant, topic, keys, []);
  for (const { match, consumedEvent, isSameRequest } of collisions) {
    const { key } = consumedEvent;
    const consumed = consumedKeys.get(key);
    match.outcome =
      findRepeatOutcome(match.identity, consumedKeys) ??
      (isSameRequest && !consumed ? { result: 'repeat', key } : createConflictOutcome(consumed?.topic));
  }
}

/**
 * Sets the outcomes of idempotent actions that have been performed, and records their keys. The sequence numbers are
 * recorded later: after a crash, they would make an earlier event whose notification was not committed appear stale.
 */
async function recordResults(
  store: Store,
  tenant: string,
  actions: readonly PlannedAction[],
  results: readonly ({ replayed: boolean } | Problem)[],
): Promise<void> {
  const consumedEvents = actions.flatMap(({ match, consumedEvent }, index) => {
    const result = results[index];
    if (result instanceof Problem) {
      match.outcome = toRejectedOutcome(result);
      return [];
    }
    match.outcome = result?.replayed ? { result: 'repeat', key: consumedEvent.key } : { result: 'accepted' };
    return { ...consumedEvent, sequence: undefined };
  });
  await markEventsConsumed(store, tenant, consumedEvents);
}

async function commitCancellations(
  context: CommitContext,
  tenant: string,
  actions: readonly PlannedAction[],
): Promise<void> {
  const cancellations = selectActions(actions, 'cancel');
  for (const key of new Set(cancellations.map(({ action }) => action.request.cancellationKey)))
    await cancelByKey(context, tenant, key);
  await recordResults(context.store, tenant, cancellations, []);
}

/**
 * A journey event precedes a run that the same input event starts. With equal times it would count for that run, so an
 * event could not replace the running journey of its key.
 */
function getSignalOccurredAt({ event, item }: PlannedAction): Date {
  const startsRun = item.matches.some(({ route, outcome }) => route.journeyCode && outcome?.result !== 'filtered');
  return new Date(getOccurredAt(event, item.record).getTime() - (startsRun ? 1 : 0));
}

async function commitJourneyActions(
  context: CommitContext,
  tenant: string,
  actions: readonly PlannedAction[],
  { runs }: PreparedActions,
): Promise<void> {
  const [starts, signals] = [selectActions(actions, 'start'), selectActions(actions, 'signal')];
  const preparedRuns = starts.flatMap((planned) => runs.get(planned) ?? []);
  const events = signals.map((planned) => ({
    ...planned.action.request,
    key: planned.consumedEvent.key,
    occurredAt: getSignalOccurredAt(planned),
  }));
  // Events are stored first, so that a run which one of them stops sends nothing.
  const signalResults = events.length > 0 ? await recordJourneyEvents(context, tenant, events) : [];
  const startResults = starts.length > 0 ? await commitRuns(context.store, tenant, preparedRuns) : [];
  await recordResults(context.store, tenant, [...signals, ...starts], [...signalResults, ...startResults]);
}

/** Splits before each event that cancels a notification of an earlier one, so that the notification exists by then. */
function splitAtDependentCancellations(actions: readonly PlannedAction[]): PlannedAction[][] {
  const groups: PlannedAction[][] = [];
  const pendingKeys = new Set<string | undefined>();
  for (const eventActions of Map.groupBy(actions, ({ item }) => item).values()) {
    const isDependent = selectActions(eventActions, 'cancel').some(({ action }) =>
      pendingKeys.has(action.request.cancellationKey),
    );
    if (isDependent || groups.length === 0) {
      groups.push([]);
      pendingKeys.clear();
    }
    groups.at(-1)?.push(...eventActions);
    for (const { action } of selectActions(eventActions, 'send')) pendingKeys.add(action.request.cancellationKey);
  }
  return groups;
}

/**
 * Performs the actions, which are in record order, and sets their outcomes. Cancellations are recorded before any send,
 * so an event can replace a notification under the same key, and its redelivery cannot cancel the replacement.
 */
export async function commitActions(
  context: CommitContext,
  tenantTopic: TenantTopic,
  actions: readonly PlannedAction[],
  prepared: PreparedActions,
): Promise<void> {
  for (const group of splitAtDependentCancellations(actions)) {
    await commitCancellations(context, tenantTopic.tenant, group);
    await commitJourneyActions(context, tenantTopic.tenant, group, prepared);
    await commitSends(context.store, tenantTopic, selectActions(group, 'send'), prepared);
  }
}
