import { createNameUuid } from '../notification/ids.ts';
import type { RunRef } from './run.ts';

export function computeRunId(idempotencyKey: string): string {
  return createNameUuid(`journey-run:${idempotencyKey}`);
}

export function computeJourneyEventId(idempotencyKey: string): string {
  return createNameUuid(`journey-event:${idempotencyKey}`);
}

export function buildRunWorkflowId({ tenant, id }: RunRef): string {
  return `${tenant}:journey:${id}`;
}
