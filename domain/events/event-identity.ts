import { hash } from 'node:crypto';
import { isClientError } from '../errors.ts';
import { toCanonicalJson, validateJson } from '../json.ts';
import type { EventRoute } from './event-routes.ts';
import type { InputRecord, ParsedRecord } from './input-events.ts';

/** Distinguishes a repeated event from a different event that reuses its id. */
export interface EventIdentity {
  key: string;
  topic: string;
  /** The keyed hash of `serializeEventContent`, in hexadecimal. */
  contentHash: string;
}

/** Each consumed key with the event that consumed it. Null if that is unknown, as for an imported key. */
export type ConsumedKeys = Map<string, Omit<EventIdentity, 'key'> | null>;

/**
 * Omits `occurredAt` and the encoding, which can change when a producer retries. The hash of the result is stored, so
 * its format must not change.
 */
export function serializeEventContent({ value }: InputRecord, { key, event }: ParsedRecord): string {
  if (event) {
    const { eventType, aggregateId, sequenceNo, payload } = event;
    try {
      // Bounds the recursion depth of `toCanonicalJson`.
      validateJson(payload);
      return toCanonicalJson({ key, eventType, aggregateId, sequenceNo: sequenceNo?.toString(), payload });
    } catch (error) {
      if (!isClientError(error)) throw error;
    }
  }
  return toCanonicalJson({ key, eventType: event?.eventType, value: value?.toString('base64') });
}

/**
 * Gives each route its own key for an event, so that each acts once. A route of the routes file that sends a template
 * uses the event's key, from which callers compute the notification id. Both formats are stored, and must not change.
 */
export function getRouteIdentity(identity: EventIdentity, { name, templateCode }: EventRoute): EventIdentity {
  if (name === undefined && templateCode) return identity;
  const suffix = `\troute ${name ?? ''}`;
  return { ...identity, key: identity.key + suffix, contentHash: hash('sha256', identity.contentHash + suffix) };
}

/** The idempotency key of an event that is replayed after `ID_CONFLICT`, because another event has its own key. */
export function buildConflictKey({ topic, contentHash }: EventIdentity): string {
  return `conflict:${topic}:${contentHash}`;
}

/** Returns the key under which this event was consumed, or undefined if it is not a repeat. */
export function findRepeatedKey(consumedKeys: ConsumedKeys, identity: EventIdentity): string | undefined {
  const { key, topic, contentHash } = identity;
  const consumed = consumedKeys.get(key);
  if (consumed?.topic === topic && consumed.contentHash === contentHash) return key;
  const conflictKey = buildConflictKey(identity);
  if (consumedKeys.has(conflictKey)) return conflictKey;
  return consumed === null ? key : undefined;
}
