import type { Problem } from '../../domain/errors.ts';
import type { DeadLetterCause } from '../../store/events/dead-letters.ts';

export const EVENT_RESULTS = ['accepted', 'repeat', 'filtered', 'dead-letter'] as const;

/** The outcome of an event, or of one route's action for it. */
export type EventOutcome =
  /** `isDeadLetterClosed` is set in a replay, if the commit of the notification closed the dead letter. */
  | { result: 'accepted'; notificationId?: string; isDeadLetterClosed?: boolean }
  /** `key` is the idempotency key under which the event was consumed. */
  | { result: 'repeat'; key: string }
  | { result: 'filtered' }
  /** `problem` is the acceptance error, set if `reason` is `REFUSED`. */
  | ({ result: 'dead-letter'; problem?: Problem } & DeadLetterCause);

export function createDeadLetterOutcome(reason: DeadLetterCause['reason'], detail: string): EventOutcome {
  return { result: 'dead-letter', reason, detail };
}

export function toRejectedOutcome(problem: Problem): EventOutcome {
  return { result: 'dead-letter', reason: 'REFUSED', detail: `${problem.code}: ${problem.message}`, problem };
}

/** `consumedTopic` is undefined if an API request used the id as its idempotency key. */
export function createConflictOutcome(consumedTopic: string | undefined): EventOutcome {
  const owner = consumedTopic ? `a different event on topic ${consumedTopic}` : 'an API request as its idempotency key';
  return createDeadLetterOutcome(
    'ID_CONFLICT',
    `The eventId was already used by ${owner}. A replay sends this event as a separate notification`,
  );
}

interface RouteOutcome {
  route: { name?: string };
  outcome?: EventOutcome;
}

/**
 * Reduces the outcomes of an event's routes to one. It is a dead letter if any route failed, and its detail names each
 * of them. Returns undefined while no route has failed and one has no outcome.
 */
export function combineOutcomes(routeOutcomes: readonly RouteOutcome[]): EventOutcome | undefined {
  const failures = routeOutcomes.flatMap(({ route: { name }, outcome }) =>
    outcome?.result === 'dead-letter' ? { ...outcome, detail: (name ? `Route ${name}: ` : '') + outcome.detail } : [],
  );
  if (failures[0]) return { ...failures[0], detail: failures.map(({ detail }) => detail).join('. ') };
  const outcomes = routeOutcomes.map(({ outcome }) => outcome);
  if (outcomes.includes(undefined)) return undefined;
  return (
    outcomes.find((outcome) => outcome?.result === 'accepted' && outcome.notificationId) ??
    outcomes.find((outcome) => outcome?.result === 'accepted') ??
    outcomes.find((outcome) => outcome?.result === 'repeat') ?? { result: 'filtered' }
  );
}
