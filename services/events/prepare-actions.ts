import type { RouteAction } from '../../domain/events/route-actions.ts';
import type { Store } from '../../store/store.ts';
import { type PreparedSubmission, prepareSubmissions } from '../acceptance/prepare-submissions.ts';
import { type PreparedRun, prepareRuns } from '../journeys/prepare-runs.ts';
import { getOccurredAt, type PlannedAction } from './classify-event.ts';

type ActionOfType<Type> = Extract<RouteAction, { type: Type }>;

/** The validated request of each action that sends a notification or starts a run. */
export interface PreparedActions {
  submissions: Map<PlannedAction, PreparedSubmission>;
  runs: Map<PlannedAction, PreparedRun>;
}

export function selectActions<Type extends RouteAction['type']>(
  actions: readonly PlannedAction[],
  type: Type,
): PlannedAction<ActionOfType<Type>>[] {
  return actions.filter((planned): planned is PlannedAction<ActionOfType<Type>> => planned.action.type === type);
}

function zipToMap<Value>(actions: readonly PlannedAction[], values: readonly Value[]): Map<PlannedAction, Value> {
  return new Map(actions.map((planned, index) => [planned, values[index] as Value]));
}

function buildCommonFields({ consumedEvent: { key }, event: { aggregateId, eventType } }: PlannedAction) {
  return { key, origin: 'SYSTEM', event: { aggregateId, eventType } } as const;
}

/** Writes nothing. */
export async function prepareActions(
  store: Store,
  tenant: string,
  actions: readonly PlannedAction[],
): Promise<PreparedActions> {
  const [sends, starts] = [selectActions(actions, 'send'), selectActions(actions, 'start')];
  const submissions = sends.map((planned) => ({
    ...buildCommonFields(planned),
    request: planned.action.request,
    traceparent: planned.item.span?.traceparent,
    consumedEvent: planned.consumedEvent,
  }));
  const runs = starts.map((planned) => ({
    ...buildCommonFields(planned),
    journeyCode: planned.action.journeyCode,
    request: planned.action.request,
    occurredAt: getOccurredAt(planned.event, planned.item.record),
  }));
  return {
    submissions: zipToMap(sends, sends.length > 0 ? await prepareSubmissions(store, tenant, submissions) : []),
    runs: zipToMap(starts, starts.length > 0 ? await prepareRuns(store, tenant, runs) : []),
  };
}
