import { isClientError, Problem } from '../../domain/errors.ts';
import {
  buildConflictKey,
  type ConsumedKeys,
  type EventIdentity,
  findRepeatedKey,
} from '../../domain/events/event-identity.ts';
import type { EventRoute } from '../../domain/events/event-routes.ts';
import type { InputEvent, InputRecord, ParsedRecord } from '../../domain/events/input-events.ts';
import { buildRouteAction, isEventFilteredOut, type RouteAction } from '../../domain/events/route-actions.ts';
import { parseDurationMs } from '../../lib/durations.ts';
import type { EventHistory } from '../../store/events/consumed-events.ts';
import type { DeadLetter } from '../../store/events/dead-letters.ts';
import type { ConsumedEvent } from '../../store/notifications/new-notification.ts';
import type { ActiveSpan } from '../../telemetry/traces.ts';
import {
  createConflictOutcome,
  createDeadLetterOutcome,
  type EventOutcome,
  toRejectedOutcome,
} from './event-outcome.ts';

export interface IngestedRecord extends InputRecord {
  /** Set in a replay, which skips the age and sequence checks, and stores no new dead letter. */
  replayOf?: Pick<DeadLetter, 'id' | 'reason'>;
}

/** One route's part of an event. `outcome` is set by the first check that decides it. */
export interface RouteMatch {
  route: EventRoute;
  identity: EventIdentity;
  outcome?: EventOutcome;
}

/** One record during ingestion. `outcome` is set directly only if no route is tried. */
export interface EventInProgress {
  record: IngestedRecord;
  parsed: ParsedRecord;
  /** Undefined if the record has no valid event id. */
  identity: EventIdentity | undefined;
  matches: RouteMatch[];
  span?: ActiveSpan;
  outcome?: EventOutcome;
}

/** An action that passed its route's checks. */
export interface PlannedAction<Action extends RouteAction = RouteAction> {
  action: Action;
  item: EventInProgress;
  event: InputEvent;
  match: RouteMatch;
  consumedEvent: ConsumedEvent;
}

export function findRepeatOutcome(
  identity: EventIdentity | undefined,
  consumedKeys: ConsumedKeys,
): EventOutcome | undefined {
  const key = identity && findRepeatedKey(consumedKeys, identity);
  return key === undefined ? undefined : { result: 'repeat', key };
}

export function getOccurredAt({ occurredAt }: InputEvent, { timestamp }: InputRecord): Date {
  return occurredAt ? new Date(occurredAt) : timestamp;
}

export function getSequence(
  { topic }: InputRecord,
  { aggregateId, sequenceNo }: InputEvent,
): ConsumedEvent['sequence'] {
  return aggregateId && sequenceNo !== undefined ? { topic, aggregateId, sequenceNo } : undefined;
}

/** Returns the outcome of an event for which no route is tried. */
export function findEventOutcome(
  { record, parsed, identity, matches }: EventInProgress,
  consumedKeys: ConsumedKeys,
): EventOutcome | undefined {
  // One route can have consumed the event while another made it a dead letter, so a replay checks each route's own key.
  const isImported = identity !== undefined && consumedKeys.get(identity.key) === null;
  const checksEachRoute = record.replayOf !== undefined && matches.length > 0 && !isImported;
  const repeatOutcome = checksEachRoute ? undefined : findRepeatOutcome(identity, consumedKeys);
  if (repeatOutcome) return repeatOutcome;
  if (!parsed.event) return createDeadLetterOutcome('MALFORMED', parsed.error);
  if (matches.length === 0) return createDeadLetterOutcome('UNKNOWN_TYPE', 'No route of this topic has this eventType');
  return undefined;
}

/** Returns the action that the route builds for the event, or the reason that there is none. */
export function planAction(item: EventInProgress, match: RouteMatch, timeZone: string): PlannedAction | EventOutcome {
  const { record, parsed, matches } = item;
  const { route, identity } = match;
  const { event } = parsed;
  if (!event) throw new Error(`The record at offset=${record.offset} matched a route without being parsed`);
  const { replayOf } = record;
  try {
    if (isEventFilteredOut(route, event, timeZone)) return { result: 'filtered' };
    if (!replayOf && Date.now() - getOccurredAt(event, record).getTime() > parseDurationMs(route.maxAge))
      return createDeadLetterOutcome('TOO_OLD', `The event is older than the route's maxAge of ${route.maxAge}`);
    const action = buildRouteAction(route, event);
    // Any other dead letter may have been superseded by a corrected event with the same id, so its replay is checked.
    const key = replayOf?.reason === 'ID_CONFLICT' ? buildConflictKey(identity) : identity.key;
    const deadLetterId = action.type === 'send' && matches.length === 1 ? replayOf?.id : undefined;
    const consumedEvent = { ...identity, key, sequence: getSequence(record, event), deadLetterId };
    return { action, item, event, match, consumedEvent };
  } catch (error) {
    if (!isClientError(error)) throw error;
    return createDeadLetterOutcome('MALFORMED', error.message);
  }
}

/**
 * Returns undefined if the action is to be committed. Call in record order: an accepted action updates `history`, which
 * makes later ones duplicate or stale. `preparation` is the result of validating the action's request.
 */
export function classifyAction(
  { item, match, consumedEvent }: PlannedAction,
  preparation: unknown,
  history: EventHistory,
): EventOutcome | undefined {
  const repeatOutcome = findRepeatOutcome(match.identity, history.consumedKeys);
  if (repeatOutcome) return repeatOutcome;
  const { key, topic, contentHash, sequence } = consumedEvent;
  const highestSequenceNo = sequence && history.highestSequenceNumbers.get(sequence.aggregateId);
  const isStale = sequence !== undefined && highestSequenceNo !== undefined && sequence.sequenceNo < highestSequenceNo;
  if (isStale && !item.record.replayOf) {
    return createDeadLetterOutcome(
      'STALE',
      `The event is stale: sequenceNo ${sequence.sequenceNo} is below ${highestSequenceNo}, which was accepted`,
    );
  }
  if (preparation instanceof Problem) return toRejectedOutcome(preparation);
  // Checked last, so that replaying every `ID_CONFLICT` sends no event that was stale or too old.
  if (history.consumedKeys.has(key)) return createConflictOutcome(history.consumedKeys.get(key)?.topic);
  history.consumedKeys.set(key, { topic, contentHash });
  if (sequence && !isStale) history.highestSequenceNumbers.set(sequence.aggregateId, sequence.sequenceNo);
  return undefined;
}
