import { z } from 'zod';
import { NotFoundError } from '../../domain/errors.ts';
import { buildRunWorkflowId } from '../../domain/journeys/ids.ts';
import type { RunRef, RunStatus } from '../../domain/journeys/run.ts';
import { type RunView, toNullableDate, toStepViews } from '../../domain/journeys/views.ts';
import type { Page, PageRequest } from '../../domain/notification/views.ts';
import type { JourneyRun } from '../../prisma/generated/client.ts';
import { runStateCodec } from '../codecs/journeys.ts';
import { buildPage, dateStringSchema, decodeCursor } from '../database/pagination.ts';
import type { Store } from '../store.ts';
import { type Journey, readJourney } from './journeys.ts';

const VIEW_COLUMNS = {
  id: 'id',
  journeyCode: 'journey_code',
  revision: 'revision',
  partyId: 'party_id',
  accountId: 'account_id',
  correlationKey: 'correlation_key',
  state: 'state',
  startedAt: 'started_at',
  erasedAt: 'erased_at',
  claimCount: 'claim_count',
} as const;

export type RunViewRow = Pick<JourneyRun, keyof typeof VIEW_COLUMNS>;

export const RUN_VIEW_COLUMNS_SQL = Object.entries(VIEW_COLUMNS)
  .map(([field, column]) => `${column} AS "${field}"`)
  .join(', ');

export function createRunNotFoundError(): NotFoundError {
  return new NotFoundError('No journey run has this id');
}

export async function readRunJourney(store: Store, tenant: string, row: RunViewRow): Promise<Journey> {
  const journey = await readJourney(store, tenant, row.journeyCode, row.revision);
  if (!journey) throw new Error(`Revision ${row.revision} of journey ${row.journeyCode} is missing`);
  return journey;
}

export async function toRunView(store: Store, tenant: string, row: RunViewRow): Promise<RunView> {
  const { id, journeyCode, revision, partyId, accountId, correlationKey, startedAt, erasedAt } = row;
  const { program } = await readRunJourney(store, tenant, row);
  const state = runStateCodec.decode(row.state);
  return {
    runId: id,
    journeyCode,
    revision,
    status: state.status,
    partyId,
    accountId,
    correlationKey,
    exitEvent: state.exitEvent ?? null,
    failReason: state.failReason ?? null,
    workflowId: row.claimCount > 0 ? buildRunWorkflowId({ tenant, id }) : null,
    startedAt,
    endedAt: toNullableDate(state.endedAt),
    erasedAt,
    steps: toStepViews(program, state),
  };
}

export function findRunRows(
  store: Store,
  tenant: string,
  ids: readonly string[],
): Promise<(RunViewRow & { requestHash: Buffer })[]> {
  const sql = `SELECT ${RUN_VIEW_COLUMNS_SQL}, request_hash AS "requestHash" FROM journey_runs WHERE id = ANY($1)`;
  return store.queryAsTenant(tenant, sql, ids);
}

export async function readRunView(store: Store, { tenant, id }: RunRef): Promise<RunView> {
  const [row] = await findRunRows(store, tenant, [id]);
  if (!row) throw createRunNotFoundError();
  return toRunView(store, tenant, row);
}

/** Records the party that the directory named, by which erasure and legal holds find the run. */
export async function recordRunParty(store: Store, { tenant, id }: RunRef, partyId: string): Promise<void> {
  const sql = 'UPDATE journey_runs SET party_id = $2 WHERE id = $1 AND party_id IS NULL AND erased_at IS NULL';
  await store.queryAsTenant(tenant, sql, id, partyId);
}

interface RunFilters {
  journeyCode?: string;
  partyId?: string;
  accountId?: string;
  correlationKey?: string;
  status?: RunStatus;
}

/** Newest first. */
export async function listRuns(
  store: Store,
  tenant: string,
  { limit, cursor, ...filters }: PageRequest & RunFilters,
): Promise<Page<RunView>> {
  const [startedAt, id] = decodeCursor(cursor, z.tuple([dateStringSchema, z.guid()])) ?? [];
  const afterCursor = startedAt && {
    startedAt: { lte: startedAt },
    OR: [{ startedAt: { lt: startedAt } }, { id: { lt: id } }],
  };
  const rows = await store.withTenantPrisma(tenant, (prisma) =>
    prisma.journeyRun.findMany({
      where: { ...filters, ...afterCursor },
      omit: { data: true },
      orderBy: [{ startedAt: 'desc' }, { id: 'desc' }],
      take: limit + 1,
    }),
  );
  const { items, nextCursor } = buildPage(
    rows,
    limit,
    (row) => toRunView(store, tenant, row),
    (row) => [row.startedAt, row.id],
  );
  return { items: await Promise.all(items), nextCursor };
}
