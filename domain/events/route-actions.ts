import type { z } from 'zod';
import { InvalidRequestError } from '../errors.ts';
import { evaluateCondition } from '../journeys/conditions.ts';
import { findDataIssue } from '../journeys/events.ts';
import { journeyEventSchema, type RunRequest, runRequestSchema } from '../journeys/run.ts';
import { getValueAtPath, validateJson } from '../json.ts';
import { resolveEmailSources } from '../notification/email-sources.ts';
import { type NotificationRequest, notificationRequestSchema } from '../notification/request.ts';
import { parseOrThrow, referenceSchema } from '../validation.ts';
import { isEventPath, type RouteDefinition, type VariableSource } from './event-routes.ts';
import type { InputEvent } from './input-events.ts';

/** What a route does for one event. Each `request` is the body of the equivalent API call. */
export type RouteAction =
  | { type: 'send'; request: NotificationRequest }
  | { type: 'start'; journeyCode: string; request: RunRequest }
  | { type: 'signal'; request: z.output<typeof journeyEventSchema> }
  | { type: 'cancel'; request: { cancellationKey: string } };

const DEFAULT_RECIPIENT: RouteDefinition['recipient'] = { partyId: 'payload.partyId', accountId: 'payload.accountId' };

function resolveVariable(event: InputEvent, source: VariableSource): unknown {
  if (typeof source === 'string') return getValueAtPath(event, source);
  if ('value' in source) return source.value;
  const value = getValueAtPath(event, source.from);
  return typeof value === 'string' ? [...value.trim()].slice(-source.last).join('') : undefined;
}

function resolveVariables({ variables = {} }: RouteDefinition, event: InputEvent): Record<string, unknown> {
  return Object.fromEntries(Object.entries(variables).map(([name, source]) => [name, resolveVariable(event, source)]));
}

/** Converts a numeric id to a string, and an empty string to undefined: producers commonly send both. */
function resolveReference(event: InputEvent, path: string | undefined): unknown {
  const value = path && getValueAtPath(event, path);
  return Number.isSafeInteger(value) ? String(value) : value || undefined;
}

/** Without the value, a scheduled message would be sent at once, or nothing could stop it. */
function resolveRequiredField(
  route: RouteDefinition,
  event: InputEvent,
  field: 'sendAt' | 'cancellationKey' | 'correlationKey' | 'cancelKey',
): unknown {
  const path = route[field];
  const value = resolveReference(event, path);
  if (path === undefined || value !== undefined) return value;
  throw new InvalidRequestError([{ path, code: 'required', message: `is required by the route's ${field}` }]);
}

function resolveRecipient({ recipient = DEFAULT_RECIPIENT }: RouteDefinition, event: InputEvent): object {
  const { partyId, accountId, language, ...addressPaths } = recipient ?? {};
  const to = Object.entries(addressPaths).map(([field, path]) => [field, resolveReference(event, path)]);
  return {
    partyId: resolveReference(event, partyId),
    accountId: resolveReference(event, accountId),
    language: resolveReference(event, language),
    to: to.some(([, address]) => address) ? Object.fromEntries(to) : undefined,
  };
}

function parseRequest<Request>(schema: z.ZodType<Request>, request: unknown, ...pathPrefix: string[]): Request {
  validateJson(request);
  return parseOrThrow(schema, request, ...pathPrefix);
}

function buildNotificationRequest(route: RouteDefinition, event: InputEvent): NotificationRequest {
  const { templateCode, preferredChannels, mode, priority } = route;
  return parseRequest(notificationRequestSchema, {
    templateCode,
    preferredChannels,
    mode,
    priority,
    ...resolveRecipient(route, event),
    variables: resolveVariables(route, event),
    ...resolveEmailSources(route, (text) => (isEventPath(text) ? resolveReference(event, text) : text)),
    sendAt: resolveRequiredField(route, event, 'sendAt'),
    cancellationKey: resolveRequiredField(route, event, 'cancellationKey'),
  });
}

/** Throws a client error if the event lacks a value that the action needs, or has an invalid one. */
export function buildRouteAction(route: RouteDefinition, event: InputEvent): RouteAction {
  const { journeyCode, journeyEvent, cancelKey } = route;
  const correlationKey = resolveRequiredField(route, event, 'correlationKey');
  if (journeyCode) {
    const request = { ...resolveRecipient(route, event), variables: resolveVariables(route, event), correlationKey };
    return { type: 'start', journeyCode, request: parseRequest(runRequestSchema, request) };
  }
  if (journeyEvent) {
    const data = resolveVariables(route, event);
    const request = parseRequest(journeyEventSchema, { name: journeyEvent, correlationKey, data });
    const dataIssue = findDataIssue(data);
    if (dataIssue) throw new InvalidRequestError([dataIssue]);
    return { type: 'signal', request };
  }
  if (cancelKey) {
    const cancellationKey = parseRequest(referenceSchema, resolveRequiredField(route, event, 'cancelKey'), cancelKey);
    return { type: 'cancel', request: { cancellationKey } };
  }
  return { type: 'send', request: buildNotificationRequest(route, event) };
}

/** Throws a client error if the condition cannot compare the event's values. */
export function isEventFilteredOut(route: RouteDefinition, event: InputEvent, timeZone: string): boolean {
  const { payload, eventId, eventType, aggregateId, occurredAt } = event;
  const scope = { payload, eventId, eventType, aggregateId, occurredAt };
  return route.if !== undefined && !evaluateCondition(route.if, scope, timeZone);
}
