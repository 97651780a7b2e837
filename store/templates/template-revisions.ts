import { z } from 'zod';
import type { Channel } from '../../domain/channels/channels.ts';
import type { Page, PageRequest } from '../../domain/notification/views.ts';
import {
  assertPrecondition,
  formatEtag,
  type Precondition,
  type ResourceState,
  type Versioned,
} from '../../domain/preconditions.ts';
import { pickTemplateFields, type TemplateFields } from '../../domain/templates/template-fields.ts';
import type { Prisma, TemplateRevision } from '../../prisma/generated/client.ts';
import { recordAuditChange } from '../audit/audit-details.ts';
import { buildPage, decodeCursor, integerStringSchema } from '../database/pagination.ts';
import type { PrismaTransaction } from '../database/prisma.ts';
import type { Store } from '../store.ts';
import { getBuiltInTemplate } from './built-in-templates.ts';
import { type TemplateOwner, updateTemplates } from './update-templates.ts';

export interface TemplateVariantKey {
  code: string;
  channel: Channel;
  locale: string;
}

export interface RevisionContent extends TemplateFields {
  subject: string | null;
  body: string;
  enabled: boolean;
  /** Marks the variant as deleted from this revision on, so lookup falls through to the next source. */
  removed: boolean;
}

export interface Revision extends TemplateVariantKey, RevisionContent {
  revision: number;
  savedBy: string;
  savedAt: Date;
}

/** Identifies the template variant to change, who changes it, and on what condition. */
export interface VariantEdit {
  owner: TemplateOwner;
  key: TemplateVariantKey;
  actor: string;
  precondition: Precondition;
}

/** Revision numbers are unique across sources. A built-in variant has revision 0. */
export function formatVariantEtag(revision: number): string {
  return formatEtag(revision);
}

/** The keys of `fields` are public API names, so the column needs no codec. */
function toRevision({ fields, ...row }: TemplateRevision, channel: Channel): Revision {
  return { ...row, channel, ...(fields as TemplateFields | null) };
}

/** Newest first. */
async function findRevisions(
  prisma: PrismaTransaction,
  source: TemplateOwner['source'],
  { code, channel, locale }: TemplateVariantKey,
  revision: { equals?: number; lt?: number },
  limit: number,
): Promise<Revision[]> {
  const query = { where: { code, channel, locale, revision }, orderBy: { revision: 'desc' }, take: limit } as const;
  const rows = await (source === 'global'
    ? prisma.globalTemplateRevision.findMany(query)
    : prisma.templateRevision.findMany(query));
  return rows.map((row) => toRevision(row, channel));
}

/** Returns the revision that a read returns if the owner has no variant of its own. */
async function findInheritedRevision(
  prisma: PrismaTransaction,
  { owner, key }: VariantEdit,
): Promise<number | undefined> {
  const [global] = owner.source === 'tenant' ? await findRevisions(prisma, 'global', key, {}, 1) : [];
  if (global && !global.removed) return global.revision;
  const builtInVariants = getBuiltInTemplate(key.code)?.rows;
  return builtInVariants?.find(({ channel, locale }) => channel === key.channel && locale === key.locale)?.revision;
}

/** A deleted variant that inherits nothing keeps the tag of its deletion, which a rollback returns. */
async function computeEtag(prisma: PrismaTransaction, edit: VariantEdit, latest: Revision): Promise<string> {
  const inheritedRevision = latest.removed ? await findInheritedRevision(prisma, edit) : undefined;
  return formatVariantEtag(inheritedRevision ?? latest.revision);
}

async function readVariantState(prisma: PrismaTransaction, edit: VariantEdit): Promise<ResourceState> {
  const [latest] = await findRevisions(prisma, edit.owner.source, edit.key, {}, 1);
  if (latest) return { etag: await computeEtag(prisma, edit, latest), isSaved: !latest.removed };
  const inheritedRevision = await findInheritedRevision(prisma, edit);
  return { etag: inheritedRevision === undefined ? undefined : formatVariantEtag(inheritedRevision), isSaved: false };
}

async function insertRevision(
  prisma: PrismaTransaction,
  { owner, key: { code, channel, locale }, actor }: VariantEdit,
  content: RevisionContent,
): Promise<Revision> {
  const { subject, body, enabled, removed } = content;
  const presentFields = pickTemplateFields(content);
  const fields = Object.keys(presentFields).length > 0 ? (presentFields as Prisma.InputJsonObject) : undefined;
  const data = { code, channel, locale, subject, body, fields, enabled, removed, savedBy: actor };
  const row = await (owner.source === 'global'
    ? prisma.globalTemplateRevision.create({ data })
    : prisma.templateRevision.create({ data }));
  return toRevision(row, channel);
}

export function saveRevision(store: Store, edit: VariantEdit, content: RevisionContent): Promise<Versioned<Revision>> {
  return updateTemplates(store, edit.owner, async (prisma) => {
    assertPrecondition(edit.precondition, await readVariantState(prisma, edit), 'template variant');
    const [latest] = await findRevisions(prisma, edit.owner.source, edit.key, {}, 1);
    const revision = await insertRevision(prisma, edit, content);
    const [before, after] = [latest, revision].map((row) =>
      row?.removed === false
        ? { subject: row.subject, body: row.body, enabled: row.enabled, ...pickTemplateFields(row) }
        : undefined,
    );
    recordAuditChange(store, before, after);
    return { value: revision, etag: await computeEtag(prisma, edit, revision) };
  });
}

/** Saves a revision that marks the variant as removed. Returns false if the owner has no such variant. */
export function deleteVariant(store: Store, edit: VariantEdit): Promise<boolean> {
  return updateTemplates(store, edit.owner, async (prisma) => {
    const state = await readVariantState(prisma, edit);
    assertPrecondition(edit.precondition, state, 'template variant');
    if (state.isSaved) await insertRevision(prisma, edit, { subject: null, body: '', enabled: false, removed: true });
    return state.isSaved;
  });
}

export async function readRevision(
  store: Store,
  owner: TemplateOwner,
  key: TemplateVariantKey,
  revision: number,
): Promise<Revision | undefined> {
  const [row] = await store.withTenantPrisma(owner.tenant, (prisma) =>
    findRevisions(prisma, owner.source, key, { equals: revision }, 1),
  );
  return row;
}

/** Newest first. */
export async function listRevisions(
  store: Store,
  owner: TemplateOwner,
  key: TemplateVariantKey,
  { limit, cursor }: PageRequest,
): Promise<Page<Revision>> {
  const [before] = decodeCursor(cursor, z.tuple([integerStringSchema])) ?? [];
  return buildPage(
    await store.withTenantPrisma(owner.tenant, (prisma) =>
      findRevisions(prisma, owner.source, key, { lt: before }, limit + 1),
    ),
    limit,
    (row) => row,
    (row) => [row.revision],
  );
}
