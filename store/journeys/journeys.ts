import { z } from 'zod';
import type { UploadReference } from '../../domain/attachments/attachment.ts';
import { hasLiquidMarkup } from '../../domain/channels/string-rules.ts';
import { ConflictError, NotFoundError } from '../../domain/errors.ts';
import type { JourneyDefinition } from '../../domain/journeys/definition.ts';
import { compileProgram, type Program } from '../../domain/journeys/program.ts';
import type { Page, PageRequest } from '../../domain/notification/views.ts';
import { assertPrecondition, formatEtag, type Precondition } from '../../domain/preconditions.ts';
import type { JourneyRevision } from '../../prisma/generated/client.ts';
import { lockUploads } from '../attachments/references.ts';
import { recordAuditChange } from '../audit/audit-details.ts';
import { journeyDefinitionCodec } from '../codecs/journeys.ts';
import { buildPage, decodeCursor, integerStringSchema } from '../database/pagination.ts';
import { type PrismaTransaction, upsertRow } from '../database/prisma.ts';
import type { Store } from '../store.ts';
import { updateConfig } from '../update-config.ts';

const MAX_JOURNEYS_PER_TENANT = 1_000;

type RevisionRow = Omit<JourneyRevision, 'attachmentIds'>;

export interface Journey extends Omit<RevisionRow, 'definition'> {
  definition: JourneyDefinition;
  program: Program;
}

/** Identifies the journey to change, who changes it, and on what condition. */
export interface JourneyEdit {
  tenant: string;
  code: string;
  actor: string;
  precondition: Precondition;
}

export function formatJourneyEtag({ revision }: Journey): string {
  return formatEtag('journey', revision);
}

export function createJourneyNotFoundError(): NotFoundError {
  return new NotFoundError('The journey was not found');
}

function toJourney({ cipher }: Store, tenant: string, row: RevisionRow): Journey {
  const definition = cipher.decrypt(tenant, journeyDefinitionCodec, row.definition);
  return { ...row, definition, program: compileProgram(definition) };
}

// SQL, because workers read it, and they need not load Prisma.
const SELECT_REVISION = `
  SELECT code, revision, definition, saved_by AS "savedBy", saved_at AS "savedAt" FROM journey_revisions
  WHERE code = $1 AND revision = coalesce($2, (SELECT revision FROM journeys WHERE code = $1))`;

/** Without `revision`, returns the current one, which a deleted journey does not have. */
export function readJourney(
  store: Store,
  tenant: string,
  code: string,
  revision?: number,
): Promise<Journey | undefined> {
  return store.cache.get(tenant, `journey ${revision} ${code}`, async () => {
    const [row] = await store.queryAsTenant<RevisionRow>(tenant, SELECT_REVISION, code, revision);
    return row && toJourney(store, tenant, row);
  });
}

async function lockJourney(
  store: Store,
  prisma: PrismaTransaction,
  { tenant, code, precondition }: JourneyEdit,
): Promise<Journey | undefined> {
  // An advisory lock on the tenant, because the row may not exist yet, and the journey count is limited.
  await prisma.$executeRaw`SELECT pg_advisory_xact_lock(hashtext('tidings.journeys'), hashtext(${tenant}))`;
  const pointer = await prisma.journey.findUnique({ where: { code } });
  const row = pointer && (await prisma.journeyRevision.findFirst({ where: pointer }));
  const current = row ? toJourney(store, tenant, row) : undefined;
  const state = { etag: current && formatJourneyEtag(current), isSaved: current !== undefined };
  assertPrecondition(precondition, state, 'journey');
  return current;
}

function listUploadReferences(definition: JourneyDefinition): UploadReference[] {
  return compileProgram(definition).steps.flatMap(({ step, path }) =>
    ((step.type === 'send' && step.attachments) || []).flatMap(({ attachmentId: id }, index) =>
      id && !hasLiquidMarkup(id) ? { id, path: `${path}.attachments.${index}.attachmentId` } : [],
    ),
  );
}

/** Saves the result of `buildDefinition`, which receives the current revision under lock, as a new revision. */
export function saveJourneyRevision(
  store: Store,
  edit: JourneyEdit,
  buildDefinition: (current: Journey | undefined) => JourneyDefinition,
): Promise<Journey> {
  const { tenant, code, actor } = edit;
  return updateConfig(store, tenant, async (prisma) => {
    const current = await lockJourney(store, prisma, edit);
    if (!current && (await prisma.journey.count()) >= MAX_JOURNEYS_PER_TENANT)
      throw new ConflictError(`A tenant can have at most ${MAX_JOURNEYS_PER_TENANT} journeys`);
    const definition = buildDefinition(current);
    const attachmentIds = await lockUploads(prisma, listUploadReferences(definition));
    recordAuditChange(store, current?.definition, definition);
    const { _max: latest } = await prisma.journeyRevision.aggregate({ where: { code }, _max: { revision: true } });
    const revision = (latest.revision ?? 0) + 1;
    const ciphertext = store.cipher.encrypt(tenant, journeyDefinitionCodec, definition);
    const row = await prisma.journeyRevision.create({
      data: { code, revision, definition: ciphertext, attachmentIds, savedBy: actor },
    });
    await upsertRow(prisma.journey, { code }, { revision });
    return toJourney(store, tenant, row);
  });
}

/** Keeps the revisions, which runs in progress still read. */
export function deleteJourney(store: Store, edit: JourneyEdit): Promise<void> {
  return updateConfig(store, edit.tenant, async (prisma) => {
    if (!(await lockJourney(store, prisma, edit))) throw createJourneyNotFoundError();
    await prisma.journey.deleteMany({ where: { code: edit.code } });
  });
}

/** Ordered by code. */
export async function listJourneys(
  store: Store,
  tenant: string,
  { limit, cursor }: PageRequest,
): Promise<Page<Journey>> {
  const [after] = decodeCursor(cursor, z.tuple([z.string()])) ?? [];
  const orderBy = { code: 'asc' } as const;
  const rows = await store.withTenantPrisma(tenant, async (prisma) => {
    const pointers = await prisma.journey.findMany({ where: { code: { gt: after } }, orderBy, take: limit + 1 });
    return prisma.journeyRevision.findMany({ where: { OR: pointers }, orderBy });
  });
  return buildPage(
    rows,
    limit,
    (row) => toJourney(store, tenant, row),
    (row) => [row.code],
  );
}

/** Newest first. */
export async function listJourneyRevisions(
  store: Store,
  tenant: string,
  code: string,
  { limit, cursor }: PageRequest,
): Promise<Page<Journey>> {
  const [before] = decodeCursor(cursor, z.tuple([integerStringSchema])) ?? [];
  const rows = await store.withTenantPrisma(tenant, (prisma) =>
    prisma.journeyRevision.findMany({
      where: { code, revision: { lt: before } },
      orderBy: { revision: 'desc' },
      take: limit + 1,
    }),
  );
  if (rows.length === 0 && before === undefined) throw createJourneyNotFoundError();
  return buildPage(
    rows,
    limit,
    (row) => toJourney(store, tenant, row),
    (row) => [row.revision],
  );
}
