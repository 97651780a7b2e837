import { CHANNELS, type Channel, isHtmlChannel } from '../../domain/channels/channels.ts';
import { isClientError } from '../../domain/errors.ts';
import {
  findEnabledVariant,
  type RenderInput,
  renderDeliveryMessages,
} from '../../domain/notification/delivery-messages.ts';
import { LAYOUT_CODE, SAMPLE_UNSUBSCRIBE_URL } from '../../domain/templates/email-layout.ts';
import { ANY_LOCALE } from '../../domain/templates/formatting/locales.ts';
import { extractVariableNames, type TemplateContent } from '../../domain/templates/render.ts';
import type { TemplateVariant } from '../../domain/templates/template-lookup.ts';
import { validateRichFields } from '../../domain/templates/template-validation.ts';
import { DIGEST_VARIABLES } from '../../domain/templates/variant-variables.ts';
import type { Store } from '../../store/store.ts';
import { readTemplate } from '../../store/templates/templates.ts';
import { getTenantConfig } from '../../store/tenants/tenant-config.ts';
import { type MessageView, toMessageView } from '../notifications/messages.ts';
import { renderUnsentEmail } from '../sending/email-html.ts';
import { runWithRenderQuota } from './render-quota.ts';

export interface PreviewRequest {
  variables?: Record<string, unknown>;
  language?: string;
  /** Unsaved template contents. Each replaces all saved variants of its channel. */
  drafts?: (TemplateContent & { channel: Channel })[];
}

/** A channel that cannot be rendered has an `error` in place of its content, and the others are still shown. */
export type ChannelPreview = {
  channel: Channel;
  source: TemplateVariant['source'];
  variables: string[];
  error?: string;
} & Partial<MessageView>;

export interface Preview {
  /** The variables used by any channel. */
  variables: string[];
  channels: ChannelPreview[];
}

export function extractRequestVariables(variants: readonly TemplateContent[], isDigest: boolean): string[] {
  return [...new Set(variants.flatMap(extractVariableNames))].filter(
    (name) => !isDigest || !DIGEST_VARIABLES.includes(name),
  );
}

/** Returns undefined if there is neither a saved variant nor a draft. */
export async function previewTemplate(
  store: Store,
  tenant: string,
  code: string,
  { variables, language, drafts = [] }: PreviewRequest,
): Promise<Preview | undefined> {
  const [{ profile }, template, layout] = await Promise.all([
    getTenantConfig(store, tenant),
    readTemplate(store, tenant, code),
    readTemplate(store, tenant, LAYOUT_CODE),
  ]);
  const savedVariants =
    template?.rows.filter((variant) => !drafts.some(({ channel }) => channel === variant.channel)) ?? [];
  const variants = [
    ...savedVariants,
    ...drafts.map(
      (draft): TemplateVariant => ({ ...draft, source: 'tenant', locale: ANY_LOCALE, enabled: true, revision: 0 }),
    ),
  ];
  if (variants.length === 0) return undefined;
  const isDigest = template?.policy.digest !== undefined;
  const renderInput: RenderInput = {
    request: { templateCode: code, variables, language },
    variants,
    profile,
    recipient: undefined,
    items: isDigest ? [variables ?? {}] : undefined,
    isMandatory: template?.policy.mandatory,
    layoutRevision: layout?.revision ?? 0,
    getAddressFields: () => [],
  };
  const unsubscribeUrl = renderInput.isMandatory ? undefined : SAMPLE_UNSUBSCRIBE_URL;

  async function previewVariant(variant: TemplateVariant): Promise<ChannelPreview> {
    const preview: ChannelPreview = { channel: variant.channel, source: variant.source, variables: [] };
    try {
      const [rendered] = await runWithRenderQuota(tenant, () => {
        // A draft has not been validated.
        validateRichFields(variant.channel, variant);
        preview.variables = extractRequestVariables([variant], isDigest).filter(
          (name) => name !== 'unsubscribeUrl' || !unsubscribeUrl || !isHtmlChannel(variant.channel),
        );
        return renderDeliveryMessages(renderInput, [variant]);
      });
      if (!rendered) return preview;
      const content = await renderUnsentEmail(store, tenant, rendered.message, unsubscribeUrl);
      return { ...preview, ...toMessageView(rendered, content) };
    } catch (error) {
      if (!isClientError(error)) throw error;
      return { ...preview, error: error.message };
    }
  }

  const channels = await Promise.all(
    CHANNELS.flatMap((channel) => findEnabledVariant(renderInput, channel) ?? []).map(previewVariant),
  );
  return { variables: [...new Set(channels.flatMap((preview) => preview.variables))], channels };
}
