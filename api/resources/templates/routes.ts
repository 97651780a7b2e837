import { NotFoundError } from '../../../domain/errors.ts';
import { pickTemplateFields } from '../../../domain/templates/template-fields.ts';
import type { TemplateVariant } from '../../../domain/templates/template-lookup.ts';
import type { TemplatePolicy } from '../../../domain/templates/template-policy.ts';
import { listTemplateWarnings } from '../../../domain/templates/template-warnings.ts';
import { rollBackVariant, saveVariant } from '../../../services/templates/edit-variants.ts';
import { previewTemplate } from '../../../services/templates/preview.ts';
import { runWithRenderQuota } from '../../../services/templates/render-quota.ts';
import {
  formatPolicyEtag,
  listPolicyRevisions,
  readPolicyRevision,
  savePolicy,
} from '../../../store/templates/policy-revisions.ts';
import {
  deleteVariant,
  formatVariantEtag,
  listRevisions,
  type TemplateVariantKey,
  type VariantEdit,
} from '../../../store/templates/template-revisions.ts';
import { listTemplates, readTemplate, type Template } from '../../../store/templates/templates.ts';
import type { TemplateOwner } from '../../../store/templates/update-templates.ts';
import { setEtag } from '../../headers.ts';
import { defineRoute, type RequestContext, type Route } from '../../route.ts';
import { createPageSchema, paginationQuery } from '../common-schemas.ts';
import {
  codeParams,
  policyRevisionSchema,
  previewBody,
  previewSchema,
  revisionSchema,
  rollBackBody,
  savedRevisionSchema,
  savedTemplateSchema,
  savePolicyBody,
  saveVariantBody,
  type TemplateView,
  templateSchema,
  variantParams,
  variantWithCodeSchema,
} from './schemas.ts';

type OwnerSource = TemplateOwner['source'];

function toVariantView(variant: TemplateVariant): TemplateView['texts'][number] {
  return { ...variant, etag: formatVariantEtag(variant.revision) };
}

/** When `source` is `global`, omits the overrides of the operator's own tenant. */
function toTemplateView(
  { code, policies, policyRevisions, rows: variants }: Omit<Template, 'policy' | 'revision'>,
  source: OwnerSource,
): TemplateView {
  return {
    code,
    ...policies['built-in'],
    ...policies.global,
    ...policies[source],
    ownPolicy: policies[source] ?? {},
    policyEtag: formatPolicyEtag(policyRevisions[source]),
    texts: variants.filter((variant) => source === 'tenant' || variant.source !== 'tenant').map(toVariantView),
  };
}

function isVisibleTo(source: OwnerSource, { policies, rows: variants }: Template): boolean {
  return (
    source === 'tenant' || policies.global !== undefined || variants.some((variant) => variant.source !== 'tenant')
  );
}

/** Creates the routes for either tenant templates or global templates. The latter require the `admin` scope. */
function createTemplateRoutes(source: OwnerSource, basePath: string): Route[] {
  const [readScope, manageScope] = source === 'global' ? (['admin', 'admin'] as const) : (['read', 'manage'] as const);
  const summaryPrefix = source === 'global' ? 'global ' : '';
  const resourceName = source === 'global' ? 'GlobalTemplate' : 'Template';
  const variantPath = `${basePath}/:code/:channel/:locale`;

  async function requireTemplateView({
    store,
    tenant,
    params,
    response,
  }: RequestContext<{ code: string }, unknown, unknown>): Promise<TemplateView> {
    const template = await readTemplate(store, tenant, params.code);
    if (!template || !isVisibleTo(source, template)) throw new NotFoundError('The template was not found');
    const view = toTemplateView(template, source);
    setEtag(response, view.policyEtag);
    return view;
  }

  /** Adds the template's warnings, as of after the save, to the response of a save. */
  async function addWarnings<Saved>(
    { store, tenant, params: { code } }: RequestContext<{ code: string }, unknown, unknown>,
    saved: Saved,
  ): Promise<Saved & { warnings: string[] }> {
    const template = await readTemplate(store, tenant, code);
    if (!template) return { ...saved, warnings: [] };
    const view = toTemplateView(template, source);
    return { ...saved, warnings: await runWithRenderQuota(tenant, () => listTemplateWarnings(code, view, view.texts)) };
  }

  /** The view has the policy that this request saved, even if another has replaced it, so that it matches the `ETag`. */
  async function savePolicyAndGetView(
    context: RequestContext<{ code: string }, unknown, unknown>,
    policy: TemplatePolicy,
  ): Promise<TemplateView & { warnings: string[] }> {
    const {
      store,
      tenant,
      caller,
      params: { code },
      precondition,
      response,
    } = context;
    const revision = await savePolicy(
      store,
      { owner: { tenant, source }, code, actor: caller.actor, precondition },
      policy,
    );
    const { policies, rows = [] } = (await readTemplate(store, tenant, code)) ?? {};
    const view = toTemplateView(
      { code, rows, policies: { ...policies, [source]: policy }, policyRevisions: { [source]: revision } },
      source,
    );
    setEtag(response, view.policyEtag);
    return addWarnings(context, view);
  }

  function toVariantEdit({
    tenant,
    caller,
    params,
    precondition,
  }: RequestContext<TemplateVariantKey, unknown, unknown>): VariantEdit {
    return { owner: { tenant, source }, key: params, actor: caller.actor, precondition };
  }

  return [
    defineRoute({
      method: 'get',
      path: basePath,
      name: `list${resourceName}s`,
      summary: `List ${summaryPrefix}templates`,
      scope: readScope,
      response: createPageSchema(templateSchema),
      handle: async ({ store, tenant }) => ({
        items: (await listTemplates(store, tenant))
          .filter((template) => isVisibleTo(source, template))
          .map((template) => toTemplateView(template, source)),
        nextCursor: null,
      }),
    }),
    defineRoute({
      method: 'get',
      path: `${basePath}/:code`,
      name: `get${resourceName}`,
      summary: `Get a ${summaryPrefix}template's policy and variants`,
      scope: readScope,
      params: codeParams,
      response: templateSchema,
      versioned: true,
      handle: requireTemplateView,
    }),
    defineRoute({
      method: 'put',
      path: `${basePath}/:code`,
      name: `save${resourceName}Policy`,
      summary: `Set a ${summaryPrefix}template's policy`,
      scope: manageScope,
      params: codeParams,
      body: savePolicyBody,
      response: savedTemplateSchema,
      versioned: true,
      handle: (context) => savePolicyAndGetView(context, context.body),
    }),
    defineRoute({
      method: 'get',
      path: `${basePath}/:code/revisions`,
      name: `list${resourceName}PolicyRevisions`,
      summary: `List the revisions of a ${summaryPrefix}template's policy, newest first`,
      scope: readScope,
      params: codeParams,
      query: paginationQuery,
      response: createPageSchema(policyRevisionSchema),
      handle: ({ store, tenant, params, query }) => listPolicyRevisions(store, { tenant, source }, params.code, query),
    }),
    defineRoute({
      method: 'post',
      path: `${basePath}/:code/rollback`,
      name: `rollBack${resourceName}Policy`,
      summary: `Restore an earlier revision of a ${summaryPrefix}template's policy as a new revision`,
      scope: manageScope,
      params: codeParams,
      body: rollBackBody,
      status: 201,
      response: savedTemplateSchema,
      versioned: true,
      async handle(context) {
        const { store, tenant, params, body } = context;
        const restored = await readPolicyRevision(store, { tenant, source }, params.code, body.revision);
        if (!restored) throw new NotFoundError(`Revision ${body.revision} of this policy was not found`);
        return savePolicyAndGetView(context, restored.policy);
      },
    }),
    defineRoute({
      method: 'get',
      path: variantPath,
      name: `get${resourceName}Text`,
      summary: `Get a ${summaryPrefix}template variant`,
      scope: readScope,
      params: variantParams,
      response: variantWithCodeSchema,
      versioned: true,
      async handle({ store, tenant, params: { code, channel, locale }, response }) {
        const { rows: variants = [] } = (await readTemplate(store, tenant, code)) ?? {};
        const variant = variants.find(
          (candidate) =>
            candidate.channel === channel &&
            candidate.locale === locale &&
            (source === 'tenant' || candidate.source !== 'tenant'),
        );
        if (!variant) throw new NotFoundError('The template variant was not found');
        const view = toVariantView(variant);
        setEtag(response, view.etag);
        return { code, ...view };
      },
    }),
    defineRoute({
      method: 'put',
      path: variantPath,
      name: `save${resourceName}Text`,
      summary: `Save a new revision of a ${summaryPrefix}template variant`,
      scope: manageScope,
      params: variantParams,
      body: saveVariantBody,
      response: savedRevisionSchema,
      versioned: true,
      async handle(context) {
        const { value: saved, etag } = await saveVariant(context.store, toVariantEdit(context), {
          subject: context.body.subject ?? null,
          body: context.body.body ?? '',
          ...pickTemplateFields(context.body),
          enabled: context.body.enabled ?? true,
          removed: false,
        });
        setEtag(context.response, etag);
        return addWarnings(context, saved);
      },
    }),
    defineRoute({
      method: 'delete',
      path: variantPath,
      name: `delete${resourceName}Text`,
      summary: `Delete a ${summaryPrefix}template variant; its revisions are retained`,
      scope: manageScope,
      params: variantParams,
      status: 204,
      versioned: true,
      async handle(context) {
        if (!(await deleteVariant(context.store, toVariantEdit(context))))
          throw new NotFoundError('The template variant was not found');
      },
    }),
    defineRoute({
      method: 'get',
      path: `${variantPath}/revisions`,
      name: `list${resourceName}Revisions`,
      summary: `List the revisions of a ${summaryPrefix}template variant, newest first`,
      scope: readScope,
      params: variantParams,
      query: paginationQuery,
      response: createPageSchema(revisionSchema),
      handle: ({ store, tenant, params, query }) => listRevisions(store, { tenant, source }, params, query),
    }),
    defineRoute({
      method: 'post',
      path: `${variantPath}/rollback`,
      name: `rollBack${resourceName}Text`,
      summary: `Restore an earlier revision of a ${summaryPrefix}template variant as a new revision`,
      scope: manageScope,
      params: variantParams,
      body: rollBackBody,
      status: 201,
      response: savedRevisionSchema,
      versioned: true,
      async handle(context) {
        const { value: saved, etag } = await rollBackVariant(
          context.store,
          toVariantEdit(context),
          context.body.revision,
        );
        setEtag(context.response, etag);
        return addWarnings(context, saved);
      },
    }),
  ];
}

export const templateRoutes: Route[] = [
  ...createTemplateRoutes('tenant', '/templates'),
  ...createTemplateRoutes('global', '/global-templates'),
  defineRoute({
    method: 'post',
    path: '/templates/:code/preview',
    name: 'previewTemplate',
    summary: 'Render each channel of a template and list its variables',
    scope: 'read',
    audit: 'none',
    params: codeParams,
    body: previewBody,
    response: previewSchema,
    async handle({ store, tenant, params, body }) {
      const preview = await previewTemplate(store, tenant, params.code, body);
      if (!preview) throw new NotFoundError('The template was not found');
      return preview;
    },
  }),
];
