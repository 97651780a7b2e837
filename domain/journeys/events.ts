import type { Issue } from '../errors.ts';
import { findUnsafeNumberPaths } from '../json.ts';
import { MAX_DATA_BYTES } from './definition.ts';
import type { Program } from './program.ts';
import type { Run } from './run.ts';

/** Times are epoch milliseconds. */
export interface JourneyEvent {
  id: string;
  name: string;
  receivedAt: number;
  /** Set for an event from Kafka. */
  occurredAt?: number;
  data?: Record<string, unknown>;
}

/** Checks the JSON that an event or a `fetch` gives to later steps. */
export function findDataIssue(data: unknown): Issue | undefined {
  if (Buffer.byteLength(JSON.stringify(data ?? null)) > MAX_DATA_BYTES)
    return { path: 'data', code: 'limit_exceeded', message: `is larger than ${MAX_DATA_BYTES} bytes` };
  if (findUnsafeNumberPaths(data).length === 0) return undefined;
  return { path: 'data', code: 'limit_exceeded', message: 'has a number of 2^53 or more; send it as a string' };
}

/** Kafka does not order events across topics, so between two Kafka events their producers' times decide. */
function isSinceRunStart(run: Run, event: JourneyEvent): boolean {
  if (run.occurredAt !== undefined && event.occurredAt !== undefined) return event.occurredAt >= run.occurredAt;
  return event.receivedAt >= run.startedAt;
}

/** Returns the events that count for `run`, earliest first. */
export function selectRunEvents(run: Run, events: readonly JourneyEvent[]): JourneyEvent[] {
  return events
    .filter((event) => isSinceRunStart(run, event))
    .sort((left, right) => (left.occurredAt ?? left.receivedAt) - (right.occurredAt ?? right.receivedAt));
}

export function findExitEvent(program: Program, run: Run, events: readonly JourneyEvent[]): JourneyEvent | undefined {
  return selectRunEvents(run, events).find(({ name }) => program.exitOn.includes(name));
}

/** Returns the name of every event that can affect a run. */
export function listEventNames({ steps, exitOn }: Program): string[] {
  return [...new Set([...exitOn, ...steps.flatMap(({ step }) => (step.type === 'wait' && step.for.event) || [])])];
}
