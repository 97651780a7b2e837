import type { TemplateFields } from '../../domain/templates/template-fields.ts';
import type { TemplateVariant } from '../../domain/templates/template-lookup.ts';
import type { TemplatePolicy } from '../../domain/templates/template-policy.ts';
import type { Store } from '../store.ts';
import { getBuiltInTemplate, listBuiltInTemplateCodes } from './built-in-templates.ts';

export interface Template {
  code: string;
  /** The merged policy: tenant fields override global fields, which override built-in fields. */
  policy: TemplatePolicy;
  /** The unmerged policy of each source. */
  policies: Partial<Record<TemplateVariant['source'], TemplatePolicy>>;
  /** The current revision of each saved policy. */
  policyRevisions: Partial<Record<TemplateVariant['source'], number>>;
  rows: TemplateVariant[];
  /** The highest revision read. Passing it as `maxRevision` always returns the same rows. */
  revision: number;
}

const TEMPLATE_TABLES = {
  tenant: {
    revisions: 'template_revisions',
    policies: 'template_policies',
    policyRevisions: 'template_policy_revisions',
  },
  global: {
    revisions: 'global_template_revisions',
    policies: 'global_template_policies',
    policyRevisions: 'global_template_policy_revisions',
  },
} as const;

const MAX_REVISION = 2 ** 31 - 1;

function buildSourceUnionSql(
  select: (source: string, tables: (typeof TEMPLATE_TABLES)[keyof typeof TEMPLATE_TABLES]) => string,
): string {
  return Object.entries(TEMPLATE_TABLES)
    .map(([source, tables]) => `(${select(source, tables)})`)
    .join(' UNION ALL ');
}

const SELECT_REVISIONS = buildSourceUnionSql(
  (source, { revisions }) => `
    SELECT DISTINCT ON (channel, locale) '${source}' AS source, channel, locale, subject, body, fields, enabled, revision, removed
    FROM ${revisions} WHERE code = $1 AND revision <= $2 ORDER BY channel, locale, revision DESC`,
);
const SELECT_POLICIES = buildSourceUnionSql(
  (source, { policies, policyRevisions }) => `
    SELECT '${source}' AS source, policy, (SELECT max(revision) FROM ${policyRevisions} WHERE code = $1) AS revision
    FROM ${policies} WHERE code = $1`,
);
const SELECT_CODES = buildSourceUnionSql(
  (_, { revisions, policies }) => `SELECT code FROM ${revisions} UNION SELECT code FROM ${policies}`,
);

/** Uses SQL because acceptance depends on it, and Prisma would apply `distinct` in memory to every revision. */
async function loadTemplate(store: Store, tenant: string, code: string, maxRevision: number): Promise<Template> {
  const [revisions, saved] = await store.withTenantTransaction(tenant, (tx) =>
    Promise.all([
      tx.query<TemplateVariant & { removed: boolean; fields: TemplateFields | null }>(
        SELECT_REVISIONS,
        code,
        maxRevision,
      ),
      tx.query<{ source: string; policy: TemplatePolicy; revision: number }>(SELECT_POLICIES, code),
    ]),
  );
  const builtIn = getBuiltInTemplate(code);
  const rows = revisions.flatMap(({ removed, subject, fields, ...row }) =>
    removed ? [] : { ...row, subject: subject ?? undefined, ...fields },
  );
  const policies: Template['policies'] = {
    'built-in': builtIn?.policy,
    ...Object.fromEntries(saved.map(({ source, policy }) => [source, policy])),
  };
  return {
    code,
    policy: { ...policies['built-in'], ...policies.global, ...policies.tenant },
    policies,
    policyRevisions: Object.fromEntries(saved.map(({ source, revision }) => [source, revision])),
    rows: [...rows, ...(builtIn?.rows ?? [])],
    revision: Math.max(0, ...revisions.map(({ revision }) => revision)),
  };
}

/** Returns undefined if `code` has no variant and no policy. */
export async function readTemplate(
  store: Store,
  tenant: string,
  code: string,
  maxRevision = MAX_REVISION,
): Promise<Template | undefined> {
  const template = await store.cache.get(tenant, `template ${maxRevision} ${code}`, () =>
    loadTemplate(store, tenant, code, maxRevision),
  );
  return template.rows.length > 0 || Object.keys(template.policy).length > 0 ? template : undefined;
}

export async function listTemplates(store: Store, tenant: string): Promise<Template[]> {
  const saved = await store.queryAsTenant<{ code: string }>(tenant, SELECT_CODES);
  const templates: Template[] = [];
  for (const code of [...new Set([...saved.map(({ code }) => code), ...listBuiltInTemplateCodes()])].sort()) {
    const template = await readTemplate(store, tenant, code);
    if (template) templates.push(template);
  }
  return templates;
}
