import { randomUUID } from 'node:crypto';
import { type EventEnvelope, toEventEnvelope } from '../../domain/events/output-events.ts';
import type { Transaction } from '../database/database.ts';
import { enqueueForRows } from '../database/sql-literals.ts';
import type { TrackedUnitOfWork } from './tracked-unit-of-work.ts';

const INSERT_TIMELINE_ENTRIES = `
  INSERT INTO timeline (notification_id, at, entry)
  SELECT * FROM json_to_recordset($1) AS ("notificationId" uuid, at timestamptz, entry jsonb)`;
const INSERT_EVENTS = `
  INSERT INTO outbox (notification_id, sequence_no, event_id, type, payload, occurred_at)
  SELECT * FROM json_to_recordset($1) AS (
    "notificationId" uuid, "sequenceNo" integer, "eventId" uuid, type text, payload json, "occurredAt" timestamptz)`;

export interface HistoryContext {
  tx: Transaction;
  tenant: string;
  /** Collects the events for `insertWebhookDeliveries`. Undefined if the tenant has no endpoint. */
  webhookEvents: EventEnvelope[] | undefined;
}

/** Appends the timeline entries and output events of `units`. */
export function writeHistory({ tx, tenant, webhookEvents }: HistoryContext, units: readonly TrackedUnitOfWork[]): void {
  const timelineRows: object[] = [];
  const eventRows: object[] = [];
  for (const { unitOfWork, notification } of units) {
    const { id: notificationId, eventCount } = notification;
    const { now: occurredAt } = unitOfWork;
    for (const entry of unitOfWork.timeline) {
      timelineRows.push({ notificationId, at: occurredAt, entry });
      if (entry.type !== 'attempt' || !webhookEvents) continue;
      const { type: _type, ...attempt } = entry;
      const payload = { notificationId, ...attempt };
      webhookEvents.push(
        toEventEnvelope(tenant, { eventId: randomUUID(), type: 'attempted', notificationId, occurredAt, payload }),
      );
    }
    for (const [index, { type, payload }] of unitOfWork.events.entries()) {
      const event = {
        eventId: randomUUID(),
        type,
        notificationId,
        sequenceNo: eventCount + index + 1,
        occurredAt,
        payload,
      };
      eventRows.push(event);
      webhookEvents?.push(toEventEnvelope(tenant, event));
    }
  }
  enqueueForRows(tx, INSERT_TIMELINE_ENTRIES, timelineRows);
  enqueueForRows(tx, INSERT_EVENTS, eventRows);
}
