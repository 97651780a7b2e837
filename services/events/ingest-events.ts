import {
  buildConflictKey,
  type ConsumedKeys,
  getRouteIdentity,
  serializeEventContent,
} from '../../domain/events/event-identity.ts';
import type { EventRoute } from '../../domain/events/event-routes.ts';
import { parseRecord } from '../../domain/events/input-events.ts';
import { mapInSlices } from '../../lib/time-slices.ts';
import { markEventsConsumed, readEventHistory } from '../../store/events/consumed-events.ts';
import type { ConsumedEvent } from '../../store/notifications/new-notification.ts';
import type { Store } from '../../store/store.ts';
import { getTenantConfig } from '../../store/tenants/tenant-config.ts';
import { SpanKind, startSpan } from '../../telemetry/traces.ts';
import type { ServiceContext } from '../context.ts';
import {
  classifyAction,
  type EventInProgress,
  findEventOutcome,
  findRepeatOutcome,
  getSequence,
  type IngestedRecord,
  type PlannedAction,
  planAction,
} from './classify-event.ts';
import { commitActions } from './commit-actions.ts';
import { combineOutcomes, type EventOutcome } from './event-outcome.ts';
import { prepareActions } from './prepare-actions.ts';
import { storeDeadLetters } from './store-dead-letters.ts';
import { listTopicRoutes, type TenantTopic } from './topics.ts';

export type EventIngestionContext = Pick<ServiceContext, 'store' | 'routes' | 'log' | 'signal'>;

function beginEvent(
  { cipher }: Store,
  tenant: string,
  routes: readonly EventRoute[],
  record: IngestedRecord,
): EventInProgress {
  const span = startSpan('accept event', SpanKind.CONSUMER, record.headers.traceparent);
  const parsed = parseRecord(record);
  if (!parsed.key) return { record, parsed, span, identity: undefined, matches: [] };
  const contentHash = cipher.hash(tenant, serializeEventContent(record, parsed)).toString('hex');
  const identity = { key: parsed.key, topic: record.topic, contentHash };
  const matches = routes
    .filter(({ eventType }) => eventType === parsed.event?.eventType)
    .map((route) => ({ route, identity: getRouteIdentity(identity, route) }));
  return { record, parsed, span, identity, matches };
}

function listCandidateKeys(items: readonly EventInProgress[]): string[] {
  const identities = new Set(
    items.flatMap(({ identity, matches }) => [identity, ...matches.map((match) => match.identity)]),
  );
  return [...identities].flatMap((identity) => (identity ? [identity.key, buildConflictKey(identity)] : []));
}

/** Sets the outcome of the event, or of each route that does not act. Returns the actions of the other routes. */
function planEvent(item: EventInProgress, consumedKeys: ConsumedKeys, timeZone: string): PlannedAction[] {
  item.outcome = findEventOutcome(item, consumedKeys);
  if (item.outcome) return [];
  return item.matches.flatMap((match) => {
    const plan = findRepeatOutcome(match.identity, consumedKeys) ?? planAction(item, match, timeZone);
    if ('action' in plan) return plan;
    match.outcome = plan;
    return [];
  });
}

/** Returns `items` with the outcomes that their routes have so far. */
function resolveOutcomes(items: readonly EventInProgress[]): EventInProgress[] {
  return items.map((item) => (item.outcome ? item : { ...item, outcome: combineOutcomes(item.matches) }));
}

/**
 * Returns the event's own key and sequence number, unless a notification has recorded them. The key keeps a route that
 * is added or renamed later from acting on a redelivery.
 */
function findUnrecordedEvent({ record, parsed, identity, matches, outcome }: EventInProgress): ConsumedEvent | [] {
  const hasActed = outcome?.result === 'accepted' || outcome?.result === 'repeat';
  const isRecorded = matches.some((match) => match.identity === identity && match.outcome?.result !== 'filtered');
  const wasTried = matches.some((match) => match.outcome);
  if (!hasActed || isRecorded || !wasTried || !identity || !parsed.event) return [];
  return { ...identity, sequence: getSequence(record, parsed.event) };
}

/**
 * Ingests records of one topic in order, and commits their notifications together. Throws only if the records should be
 * retried, as in a database outage.
 */
export async function ingestEvents(
  context: EventIngestionContext,
  { tenant, topic }: TenantTopic,
  records: readonly IngestedRecord[],
): Promise<EventOutcome[]> {
  const { store } = context;
  const routes = await listTopicRoutes(context, { tenant, topic });
  const { timeZone } = (await getTenantConfig(store, tenant)).profile;
  const items = await mapInSlices(records, store.priorityGate, (record) => beginEvent(store, tenant, routes, record));
  const aggregateIds = items.flatMap(({ parsed }) => parsed.event?.aggregateId ?? []);
  const history = await readEventHistory(store, tenant, topic, listCandidateKeys(items), aggregateIds);

  const actions = (
    await mapInSlices(items, store.priorityGate, (item) => planEvent(item, history.consumedKeys, timeZone))
  ).flat();
  const prepared = await prepareActions(store, tenant, actions);
  for (const planned of actions) {
    const preparation = prepared.submissions.get(planned) ?? prepared.runs.get(planned);
    planned.match.outcome = classifyAction(planned, preparation?.result, history);
  }

  // Store dead letters first: otherwise, after a crash, the accepted events would make the rejected ones appear stale.
  const classifiedItems = resolveOutcomes(items);
  await storeDeadLetters(context, tenant, classifiedItems);
  const acceptedActions = actions.filter(({ match }) => !match.outcome);
  await commitActions(context, { tenant, topic }, acceptedActions, prepared);
  const completedItems = resolveOutcomes(items);
  const committedItems = completedItems.filter((_, index) => !classifiedItems[index]?.outcome);
  await storeDeadLetters(context, tenant, committedItems);
  await markEventsConsumed(store, tenant, completedItems.flatMap(findUnrecordedEvent));

  return completedItems.map(({ record, outcome, span }) => {
    if (!outcome) throw new Error(`The record at topic=${topic} offset=${record.offset} has no outcome`);
    const notificationId = outcome.result === 'accepted' ? outcome.notificationId : undefined;
    span?.end({ tenant, topic, notificationId, result: outcome.result }, outcome.result === 'dead-letter');
    return outcome;
  });
}
