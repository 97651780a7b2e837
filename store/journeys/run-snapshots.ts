// A step is computed from a snapshot without a lock, because it can render templates and call other services. Its commit
// fails if the run's version has changed since, and the step is then computed again.

import { randomUUID } from 'node:crypto';
import { JOURNEY_EVENT_TYPE, toEventEnvelope } from '../../domain/events/output-events.ts';
import type { WebhookEndpoint } from '../../domain/events/webhooks.ts';
import { getAwaitedReply } from '../../domain/journeys/awaited-reply.ts';
import type { JourneyEvent } from '../../domain/journeys/events.ts';
import type { Program } from '../../domain/journeys/program.ts';
import type { Run, RunRef } from '../../domain/journeys/run.ts';
import { getWaitEnd } from '../../domain/journeys/transitions.ts';
import { toNullableDate } from '../../domain/journeys/views.ts';
import type { Origin } from '../../domain/notification/notification.ts';
import { runDataCodec, runStateCodec } from '../codecs/journeys.ts';
import type { Transaction } from '../database/database.ts';
import { insertWebhookDeliveries } from '../events/webhook-queue.ts';
import { deleteAwaitedReplies, insertAwaitedReplies } from '../replies/awaited-replies.ts';
import type { Store } from '../store.ts';
import { STATEMENT_TIME_SQL } from './correlation-lock.ts';
import { readRunEvents } from './journey-events.ts';
import { CLAIM_EXPIRY_SQL } from './run-claims.ts';
import { RUN_VIEW_COLUMNS_SQL, type RunViewRow, readRunJourney } from './runs.ts';

export interface RunSnapshot {
  ref: RunRef;
  version: number;
  /** The database's time, in epoch milliseconds. */
  now: number;
  journeyCode: string;
  program: Program;
  run: Run;
  origin: Origin;
  partyId: string | null;
  correlationKey: string | null;
  /** When a caller asked to cancel the run. */
  cancelledAt: number | undefined;
  events: JourneyEvent[];
}

export class StaleSnapshotError extends Error {}

interface SnapshotRow extends RunViewRow {
  version: number;
  now: Date;
  origin: Origin;
  data: Buffer | null;
  occurredAt: Date | null;
  cancelledAt: Date | null;
}

const SELECT_RUN = `
  SELECT ${RUN_VIEW_COLUMNS_SQL}, version, ${STATEMENT_TIME_SQL} AS now, origin, data, occurred_at AS "occurredAt",
    cancelled_at AS "cancelledAt"
  FROM journey_runs WHERE id = $1`;

export async function readRunSnapshot(store: Store, ref: RunRef): Promise<RunSnapshot | undefined> {
  const { cipher } = store;
  const { tenant, id } = ref;
  // The version is read first, so an event that the second statement misses has changed it.
  const pending = await store.withTenantTransaction(tenant, (tx) => ({
    rows: tx.query<SnapshotRow>(SELECT_RUN, id),
    events: readRunEvents(tx, cipher, tenant, id),
  }));
  const [[row], events] = await Promise.all([pending.rows, pending.events]);
  if (!row) return undefined;
  const { version, journeyCode, origin, partyId, correlationKey } = row;
  const run: Run = {
    id,
    startedAt: row.startedAt.getTime(),
    occurredAt: row.occurredAt?.getTime(),
    state: runStateCodec.decode(row.state),
    data: row.data ? cipher.decrypt(tenant, runDataCodec, row.data) : { request: {}, outputs: {} },
  };
  const { program } = await readRunJourney(store, tenant, row);
  const [now, cancelledAt] = [row.now.getTime(), row.cancelledAt?.getTime()];
  return { ref, version, now, journeyCode, program, run, origin, partyId, correlationKey, cancelledAt, events };
}

// $7 is the end of a wait. A run that continues keeps its claim. $8 wakes the workflow of a run that was ended elsewhere.
const UPDATE_RUN = `
  UPDATE journey_runs SET version = version + 1, status = $3, state = $4, data = $5, ended_at = $6, is_fetching = false,
    claimed_by = CASE WHEN $3 = 'RUNNING' AND $7::timestamptz IS NULL THEN claimed_by END,
    due_at = CASE WHEN $3 = 'RUNNING' THEN coalesce($7, ${CLAIM_EXPIRY_SQL}) WHEN $8 AND claim_count > 0 THEN now() END
  WHERE id = $1 AND version = $2 RETURNING 1`;

function writeAwaitedReply(tx: Transaction, { program, run: before }: RunSnapshot, after: Run): void {
  const [previous, next] = [getAwaitedReply(program, before), getAwaitedReply(program, after)];
  const hasStoppedListening = previous?.notificationIds.length && !next?.notificationIds.length;
  if (previous && (previous.key !== next?.key || hasStoppedListening)) deleteAwaitedReplies(tx, after.id, previous.key);
  if (next?.notificationIds.length)
    insertAwaitedReplies(tx, { runId: after.id, stepId: next.key }, next.notificationIds);
}

/** Replaces the snapshot's run with `run`. Throws a `StaleSnapshotError` if the stored run has changed. */
export async function writeRun(
  tx: Transaction,
  { cipher }: Store,
  snapshot: RunSnapshot,
  run: Run,
  { isOutsideWorkflow = false } = {},
): Promise<void> {
  const { ref, version, program } = snapshot;
  const { status, endedAt } = run.state;
  // Before the run's row, which is the order in which a reply locks both.
  writeAwaitedReply(tx, snapshot, run);
  const updated = await tx.query(
    UPDATE_RUN,
    ref.id,
    version,
    status,
    runStateCodec.encode(run.state),
    status === 'RUNNING' ? cipher.encrypt(ref.tenant, runDataCodec, run.data) : null,
    toNullableDate(endedAt),
    toNullableDate(getWaitEnd(program, run)),
    isOutsideWorkflow,
  );
  if (updated.length === 0) throw new StaleSnapshotError();
}

export function insertRunNotification(tx: Transaction, runId: string, notificationId: string): void {
  const sql = `
    INSERT INTO journey_notifications (run_id, notification_id) VALUES ($1, $2)
    ON CONFLICT ON CONSTRAINT journey_notifications_pkey DO NOTHING`;
  tx.enqueueStatement(sql, runId, notificationId);
}

/** Writes `journey.event.v1` for the snapshot's current step. */
export function insertEmittedEvent(
  tx: Transaction,
  { ref, program, run, correlationKey, now }: RunSnapshot,
  name: string,
  webhooks: readonly WebhookEndpoint[],
): void {
  const emittedSteps = program.steps.filter(
    ({ step }) => step.type === 'emit' && run.state.steps[step.id]?.status === 'COMPLETED',
  );
  const event = {
    eventId: randomUUID(),
    type: JOURNEY_EVENT_TYPE,
    notificationId: ref.id,
    sequenceNo: emittedSteps.length + 1,
    occurredAt: new Date(now),
    payload: { runId: ref.id, name, correlationKey },
  };
  tx.enqueueStatement(
    'INSERT INTO outbox (notification_id, sequence_no, event_id, type, payload, occurred_at) VALUES ($1, $2, $3, $4, $5, $6)',
    ref.id,
    event.sequenceNo,
    event.eventId,
    event.type,
    event.payload,
    event.occurredAt,
  );
  insertWebhookDeliveries(tx, webhooks, [toEventEnvelope(ref.tenant, event)]);
}
