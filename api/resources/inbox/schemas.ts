import { z } from 'zod';
import { richContentSchema } from '../../../domain/templates/template-fields.ts';
import { optional } from '../../../domain/validation.ts';
import { createDurationSchema } from '../../../lib/durations.ts';
import { INBOX_FILTER_NAMES } from '../../../store/recipients/inbox.ts';
import {
  createdAtSchema,
  createPageSchema,
  notificationIdSchema,
  paginationShape,
  partyParams,
} from '../common-schemas.ts';

export const inboxItemParams = partyParams.extend({ notificationId: notificationIdSchema });

export const listInboxQuery = z.strictObject({
  ...paginationShape,
  shelf: z.enum(INBOX_FILTER_NAMES).default('current').describe('Which messages to list; `current` is all unarchived'),
});

export const streamInboxQuery = z.strictObject({
  token: z.string().optional().describe('An inbox token, for `EventSource`, which cannot set headers'),
});

export const createInboxTokenBody = z
  .strictObject({
    expiresAfter: optional(createDurationSchema('1s', '1h')).describe('Token lifetime, at most `1h`. Default: `15m`'),
  })
  .meta({ examples: [{ expiresAfter: '15m' }] });

export const inboxTokenSchema = z.object({
  token: z.string().describe("Bearer token that grants access only to this party's inbox"),
  expiresAt: z.date().describe('Expiry time of the token'),
});

export const inboxItemStateSchema = z.object({
  notificationId: notificationIdSchema,
  readAt: z.date().nullable().describe('When the message was marked as read'),
  archivedAt: z.date().nullable().describe('When the message was archived'),
});

const inboxItemSchema = inboxItemStateSchema
  .extend({
    position: z.int().describe('Sequence number within the inbox, and the id of the server-sent event'),
    templateCode: z.string().describe('The template that the message was rendered from'),
    subject: z.string().nullable().describe('Rendered subject'),
    body: z.string().describe('Rendered body as plain text, not HTML-escaped'),
    ...richContentSchema.omit({ lineMessage: true }).shape,
    createdAt: createdAtSchema,
  })
  .meta({ id: 'InboxItem' });

export const unreadCountSchema = z.object({ unreadCount: z.int().describe('Number of unread messages in the inbox') });

export const inboxPageSchema = createPageSchema(inboxItemSchema).extend(unreadCountSchema.shape);
