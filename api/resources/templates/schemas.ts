import { z } from 'zod';
import { CHANNELS } from '../../../domain/channels/channels.ts';
import { ANY_LOCALE } from '../../../domain/templates/formatting/locales.ts';
import {
  richContentSchema,
  templateFieldsInputShape,
  templateFieldsSchema,
} from '../../../domain/templates/template-fields.ts';
import { TEMPLATE_SOURCES } from '../../../domain/templates/template-lookup.ts';
import { templatePolicySchema } from '../../../domain/templates/template-policy.ts';
import { localeSchema, optional, templateCodeSchema } from '../../../domain/validation.ts';
import { channelSchema } from '../common-schemas.ts';

const LOCALE_DESCRIPTION = 'A language tag, or `*` for all languages';

export const codeParams = z.object({ code: templateCodeSchema.describe('Template code, such as `PAYMENT_RECEIVED`') });

export const variantParams = codeParams.extend({
  channel: channelSchema,
  locale: z
    .union([z.literal(ANY_LOCALE), localeSchema], 'must be a language tag, such as "zh-TW", or "*"')
    .describe(LOCALE_DESCRIPTION),
});

const subjectSourceSchema = optional(z.string()).describe('Liquid source of the subject');
const bodySourceSchema = z.string().describe('Liquid source of the body');

export const savePolicyBody = templatePolicySchema.meta({ examples: [{ category: 'offers', priority: 'bulk' }] });

export const saveVariantBody = z
  .strictObject({
    subject: subjectSourceSchema,
    body: optional(z.string()).describe('Liquid source of the body'),
    ...templateFieldsInputShape,
    enabled: optional(z.boolean()).describe('False disables the channel for this locale. Default: true'),
  })
  .meta({ examples: [{ body: 'Order {{ orderNo }} has shipped.' }] });

export const rollBackBody = z
  .strictObject({ revision: z.int32().positive().describe('The revision to restore') })
  .meta({ examples: [{ revision: 1 }] });

const draftSchema = z.strictObject({
  subject: subjectSourceSchema,
  body: bodySourceSchema,
  ...templateFieldsInputShape,
  channel: channelSchema,
});

export const previewBody = z
  .strictObject({
    variables: optional(z.record(z.string(), z.unknown())).describe('Values for the template'),
    language: optional(localeSchema).describe("Language tag. Default: the tenant's `defaultLocale`"),
    drafts: optional(z.array(draftSchema).max(CHANNELS.length)).describe('Unsaved content to preview, by channel'),
  })
  .meta({ examples: [{ variables: { amount: 15000, currency: 'TWD' }, language: 'en' }] });

const sourceSchema = z.enum(TEMPLATE_SOURCES).describe('Where the content is defined');
const codeSchema = z.string().describe('Template code');

export const templateVariantSchema = z
  .object({
    source: sourceSchema,
    channel: channelSchema,
    locale: z.string().describe(LOCALE_DESCRIPTION),
    subject: z.string().optional().describe('Liquid source of the subject'),
    body: bodySourceSchema,
    ...templateFieldsSchema.shape,
    enabled: z.boolean().describe('False if the channel is disabled for this locale'),
    revision: z.int().describe('Revision number; 0 for a built-in variant'),
  })
  .meta({ id: 'TemplateText', description: "A variant: a template's content for one channel and locale" });

const currentVariantSchema = templateVariantSchema.extend({
  etag: z.string().describe('The `ETag` of this variant, to send as `If-Match` when replacing or overriding it'),
});

export const variantWithCodeSchema = currentVariantSchema.extend({ code: codeSchema });

export const templateSchema = z
  .object({
    code: codeSchema,
    ...templatePolicySchema.shape,
    ownPolicy: templatePolicySchema.describe('The policy fields that are set at this level and not inherited'),
    policyEtag: z.string().describe('The `ETag` of `ownPolicy`, to send as `If-Match` when saving the policy'),
    texts: z.array(currentVariantSchema).describe('The variants of the template'),
  })
  .meta({ id: 'Template' });

const warningsSchema = z
  .array(z.string())
  .describe('Settings of the whole template that have no effect or a limited one, each with the cause');

export const savedTemplateSchema = templateSchema.extend({ warnings: warningsSchema });

export type TemplateView = z.output<typeof templateSchema>;

export const revisionSchema = variantWithCodeSchema
  .omit({ source: true, etag: true })
  .extend({
    subject: z.string().nullable().describe('Liquid source of the subject'),
    revision: z.int().describe('Revision number'),
    removed: z.boolean().describe('True if this revision deletes the variant, so that template lookup skips it'),
    savedBy: z.string().describe('The actor that saved the revision'),
    savedAt: z.date().describe('When the revision was saved'),
  })
  .meta({ id: 'Revision' });

export const savedRevisionSchema = revisionSchema.extend({ source: sourceSchema, warnings: warningsSchema });

export const policyRevisionSchema = z
  .object({
    code: codeSchema,
    revision: z.int().describe('Revision number'),
    policy: templatePolicySchema.describe('The policy fields that this revision sets'),
    savedBy: revisionSchema.shape.savedBy,
    savedAt: revisionSchema.shape.savedAt,
  })
  .meta({ id: 'PolicyRevision' });

export const messageSchema = z
  .object({
    channel: channelSchema,
    to: z.string().nullable().describe('Destination address'),
    locale: z.string().describe('Language tag that the message was rendered in'),
    templateRevision: z.int().describe('Revision of the template variant'),
    subject: z.string().nullable().describe('Rendered subject'),
    body: z.string().nullable().describe('Rendered body; null for a sensitive template'),
    ...richContentSchema.shape,
    html: z.string().optional().describe('EMAIL only: the complete HTML document'),
    htmlSource: z
      .enum(['recorded', 'reconstructed', 'unsent'])
      .optional()
      .describe('EMAIL only: whether `html` was recorded when it was sent, rebuilt for release 0.1.0, or never sent'),
    cc: z.array(z.string()).optional().describe('EMAIL only: the cc addresses'),
    bcc: z.array(z.string()).optional().describe('EMAIL only: the bcc addresses'),
    replyTo: z.string().optional().describe('EMAIL only: the reply address'),
    omittedCopies: z
      .array(z.string())
      .optional()
      .describe('EMAIL only: the cc and bcc addresses that were suppressed or rejected'),
    attachments: z
      .array(
        z.object({
          filename: z.string().nullable().describe('File name; null for a sensitive template'),
          contentType: z.string().describe('Media type'),
          size: z.int().nullable().describe('Size in bytes; null until a `url` has been fetched'),
          sha256: z
            .string()
            .nullable()
            .describe('SHA-256 in hexadecimal; null until a `url` has been fetched, and for a sensitive template'),
        }),
      )
      .optional()
      .describe('EMAIL only: the attached files'),
    encoding: z.enum(['GSM-7', 'UCS-2']).optional().describe('SMS only: character encoding'),
    units: z.int().optional().describe('SMS only: length in code units of `encoding`'),
    segments: z.int().optional().describe('SMS only: number of segments'),
  })
  .meta({ id: 'Message' });

const channelPreviewSchema = z.object({
  ...messageSchema.partial().shape,
  channel: channelSchema,
  html: z.string().optional().describe('EMAIL only: the complete HTML document, with a sample unsubscribe link'),
  source: sourceSchema,
  variables: z.array(z.string()).describe('Variables that this channel uses'),
  error: z.string().optional().describe('Render error. If present, the content is absent'),
});

export const previewSchema = z
  .object({
    variables: z.array(z.string()).describe('Variables that any channel uses'),
    channels: z.array(channelPreviewSchema).describe('The rendered message of each channel'),
  })
  .meta({ id: 'Preview' });
