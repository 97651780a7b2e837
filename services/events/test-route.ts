import type { Channel } from '../../domain/channels/channels.ts';
import type { MessageContent } from '../../domain/channels/message-content.ts';
import { Problem } from '../../domain/errors.ts';
import type { EventRoute } from '../../domain/events/event-routes.ts';
import { parseRecord } from '../../domain/events/input-events.ts';
import type { RouteAction } from '../../domain/events/route-actions.ts';
import type { DeadLetterCause } from '../../store/events/dead-letters.ts';
import type { Store } from '../../store/store.ts';
import { getTenantConfig } from '../../store/tenants/tenant-config.ts';
import { type EventInProgress, findEventOutcome, planAction } from './classify-event.ts';
import { type EventOutcome, toRejectedOutcome } from './event-outcome.ts';
import { prepareActions } from './prepare-actions.ts';

export interface RouteTestResult extends Partial<DeadLetterCause> {
  result: 'accepted' | 'filtered' | 'dead-letter';
  action?: RouteAction['type'];
  request?: Record<string, unknown>;
  messages?: (MessageContent & { channel: Channel })[];
}

function toTestResult(outcome: EventOutcome): RouteTestResult {
  if (outcome.result !== 'dead-letter') return { result: 'filtered' };
  return { result: 'dead-letter', reason: outcome.reason, detail: outcome.detail };
}

/**
 * Runs the consumer's checks on a sample event, except those of its age and of the events already consumed. Writes
 * nothing. `eventId` and `eventType` have defaults.
 */
export async function testRoute(store: Store, route: EventRoute, sample: object): Promise<RouteTestResult> {
  const { tenant, topic, eventType } = route;
  const value = Buffer.from(JSON.stringify({ eventId: 'sample', eventType, ...sample }));
  const replayOf = { id: '', reason: 'TOO_OLD' } as const;
  const record = { topic, partition: -1, offset: '0', timestamp: new Date(), value, headers: {}, replayOf };
  const parsed = parseRecord(record);
  const match = { route, identity: { key: 'sample', topic, contentHash: '' } };
  const matches = parsed.eventType === eventType ? [match] : [];
  const item: EventInProgress = { record, parsed, identity: match.identity, matches };
  const { timeZone } = (await getTenantConfig(store, tenant)).profile;
  const plan = findEventOutcome(item, new Map()) ?? planAction(item, match, timeZone);
  if (!('action' in plan)) return toTestResult(plan);

  const { submissions, runs } = await prepareActions(store, tenant, [plan]);
  const submission = submissions.get(plan);
  const preparation = (submission ?? runs.get(plan))?.result;
  const details = { action: plan.action.type, request: plan.action.request };
  if (preparation instanceof Problem) return { ...toTestResult(toRejectedOutcome(preparation)), ...details };
  const messages = submission?.messages
    .filter(({ slot }) => slot === 0)
    .map(({ channel, message: { content } }) => ({ channel, ...content }));
  return { result: 'accepted', ...details, messages };
}
