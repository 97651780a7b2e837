import { type Channel, isSmsChannel } from '../../domain/channels/channels.ts';
import { pickRichContent, type RichContent } from '../../domain/channels/rich-content.ts';
import { countSegments, type SmsSize } from '../../domain/channels/sms-segments.ts';
import type { DeliveryMessage } from '../../domain/notification/delivery-messages.ts';
import type { NotificationRef } from '../../domain/notification/notification.ts';
import type { EmailOptions } from '../../domain/providers/gateway.ts';
import { maskUrlAddress } from '../../domain/recipients/address-masking.ts';
import {
  readStoredMessages,
  type StoredMessage,
  type StoredMessages,
} from '../../store/notifications/notification-history.ts';
import type { Store } from '../../store/store.ts';
import type { ServiceContext } from '../context.ts';
import { buildEmailHtml, type EmailContext } from '../sending/email-html.ts';
import { reconstructLegacyHtml } from './legacy-email.ts';

export interface MessageView extends Partial<SmsSize>, RichContent, EmailOptions {
  channel: Channel;
  to: string | null;
  locale: string;
  templateRevision: number;
  subject: string | null;
  /** Null for a sensitive template, whose content is never exposed. */
  body: string | null;
  /** HTML channels only: the complete HTML document. */
  html?: string;
  htmlSource?: 'recorded' | 'reconstructed' | 'unsent';
  omittedCopies?: string[];
  attachments?: { filename: string | null; contentType: string; size: number | null; sha256: string | null }[];
}

type MessageViewContent = Pick<MessageView, 'html' | 'htmlSource'> & { body: string };

/** Without `content`, the view is redacted. */
export function toMessageView({ channel, message }: DeliveryMessage, content?: MessageViewContent): MessageView {
  const { to, locale, templateRevision, email, omittedCopies } = message;
  // The URL and the id are omitted, because either gives access to the content.
  const attachments = message.attachments?.map(({ filename, contentType, size = null, sha256 = null }) => ({
    filename: content ? filename : null,
    contentType,
    size,
    sha256: content ? sha256 : null,
  }));
  const metadata = {
    channel,
    to: to ? maskUrlAddress(to.address) : null,
    locale,
    templateRevision,
    ...email,
    omittedCopies,
    attachments,
  };
  if (!content) return { ...metadata, subject: null, body: null };
  const { body, html, htmlSource } = content;
  return {
    ...metadata,
    subject: message.content.subject ?? null,
    body,
    ...pickRichContent(message.content),
    html,
    htmlSource,
    ...(isSmsChannel(channel) && countSegments(body)),
  };
}

async function readContent(
  store: Store,
  emailContext: EmailContext,
  { message, isAttempted, legacyPartyId }: StoredMessage,
): Promise<MessageViewContent> {
  const { body } = message.content;
  if (!message.emailLayout) return { body };
  if (isAttempted && !message.sentEmail) {
    const html = await reconstructLegacyHtml(store, { ...emailContext, partyId: legacyPartyId, message });
    return { body, html, htmlSource: 'reconstructed' };
  }
  const email = await buildEmailHtml(store, emailContext, message);
  return { ...email, htmlSource: message.sentEmail ? 'recorded' : 'unsent' };
}

export function buildMessageViews(
  { store, gateways }: ServiceContext,
  tenant: string,
  { notification, resolvedPartyId, messages }: StoredMessages,
): Promise<MessageView[]> {
  const emailContext = { tenant, publicUrl: gateways.getPublicUrl(), notification, resolvedPartyId };
  return Promise.all(
    messages.map(async (stored) =>
      toMessageView(stored, notification.sensitive ? undefined : await readContent(store, emailContext, stored)),
    ),
  );
}

/** Returns a notification's rendered messages, whether or not they have been sent. */
export async function readMessages(context: ServiceContext, ref: NotificationRef): Promise<MessageView[]> {
  return buildMessageViews(context, ref.tenant, await readStoredMessages(context.store, ref));
}
