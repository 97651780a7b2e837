// The `email` and `attachments` of a route or a journey step, whose strings can refer to an event or a run.

import { z } from 'zod';
import { MAX_ATTACHMENTS } from '../attachments/attachment.ts';
import { InvalidRequestError } from '../errors.ts';
import { parseOrThrow } from '../validation.ts';
import { buildEmailParts } from './email-options.ts';
import { type NotificationRequest, notificationRequestSchema } from './request.ts';

type Source = string | { value: string };

export interface EmailSources {
  email?: { cc?: Source | Source[]; bcc?: Source | Source[]; replyTo?: Source };
  attachments?: Record<string, Source | undefined>[];
}

type EmailFields = Pick<NotificationRequest, 'email' | 'attachments'>;

/** `syntax` is a sentence that says how a string refers to a value. */
export function createEmailSourcesShape<Schema extends z.ZodType<Source>>(sourceSchema: Schema, syntax: string) {
  const listSchema = z.union([sourceSchema, z.array(sourceSchema)], { error: 'must be an address or a list of them' });
  const attachmentSchema = z.strictObject({
    filename: sourceSchema.describe('The name that the recipient sees'),
    contentType: sourceSchema.optional().describe('The media type'),
    contentBase64: sourceSchema.optional().describe('The content'),
    attachmentId: sourceSchema.optional().describe('The id of an upload'),
    url: sourceSchema.optional().describe('The URL to fetch'),
  });
  return {
    email: z
      .strictObject({
        cc: listSchema.optional().describe('The cc addresses'),
        bcc: listSchema.optional().describe('The bcc addresses'),
        replyTo: sourceSchema.optional().describe('The address that receives replies'),
      })
      .optional()
      .describe(`As in a request. ${syntax}. An empty address is omitted`),
    attachments: z.array(attachmentSchema).max(MAX_ATTACHMENTS).optional().describe(`As in a request. ${syntax}`),
  };
}

/** Returns the value of `text`, which is `field` at `path`, such as `url` at `attachments.0.url`. */
type SourceResolver = (text: string, location: { field: string; path: string }) => unknown;

const emailFieldsSchema = notificationRequestSchema.pick({ email: true, attachments: true });

/** Returns the request's fields. Throws if they are invalid, or if an attachment lacks a value. */
export function resolveEmailSources({ email, attachments }: EmailSources, resolveText: SourceResolver): EmailFields {
  if (!email && !attachments) return {};

  function resolveSource(source: Source | undefined, field: string, parentPath: string): unknown {
    const value =
      typeof source === 'string' ? resolveText(source, { field, path: `${parentPath}.${field}` }) : source?.value;
    return value === '' || value === null ? undefined : value;
  }
  const resolveCopies = (field: 'cc' | 'bcc'): unknown[] =>
    [email?.[field] ?? []].flat().flatMap((source) => resolveSource(source, field, 'email') ?? []);

  return parseOrThrow(emailFieldsSchema, {
    email: email && {
      cc: resolveCopies('cc'),
      bcc: resolveCopies('bcc'),
      replyTo: resolveSource(email.replyTo, 'replyTo', 'email'),
    },
    attachments: attachments?.map((sources, index) => {
      const entries = Object.entries(sources).map(([field, source]) => {
        const value = resolveSource(source, field, `attachments.${index}`);
        if (value !== undefined || source === undefined || field === 'contentType') return [field, value];
        throw new InvalidRequestError([
          { path: `attachments.${index}.${field}`, code: 'required', message: 'has no value' },
        ]);
      });
      return Object.fromEntries(entries);
    }),
  });
}

const SAMPLE_VALUES: Record<string, string> = {
  filename: 'sample',
  contentBase64: 'AA==',
  attachmentId: '00000000-0000-0000-0000-000000000000',
  url: 'https://example.com/',
};

/** For saving: throws if a constant in `sources` would make every request invalid. */
export function validateEmailSources(
  sources: EmailSources,
  isReference: (text: string, path: string) => boolean,
): void {
  const fields = resolveEmailSources(sources, (text, { field, path }) =>
    isReference(text, path) ? SAMPLE_VALUES[field] : text,
  );
  buildEmailParts({ templateCode: '', ...fields }, undefined);
}
