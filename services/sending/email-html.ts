import { completeEmailBody, renderMessageHtml, selectLayout } from '../../domain/notification/email-html.ts';
import { hasCopies } from '../../domain/notification/email-options.ts';
import type { Notification } from '../../domain/notification/notification.ts';
import { decodeSentHtml } from '../../domain/notification/sent-email.ts';
import type { RenderedMessage } from '../../domain/notification/unit-of-work.ts';
import { issueToken } from '../../store/crypto/tokens.ts';
import type { Store } from '../../store/store.ts';
import { readLayoutVariants } from '../../store/templates/layouts.ts';

interface EmailHtml {
  /** The message's body, with the unsubscribe URL wherever the template printed it. */
  body: string;
  html?: string;
  unsubscribeUrl?: string;
}

export interface EmailContext {
  tenant: string;
  /** If undefined, the email has no unsubscribe link. */
  publicUrl: string | undefined;
  notification: Pick<Notification, 'templateCode' | 'category' | 'mandatory'>;
  resolvedPartyId: string | null;
}

export function buildUnsubscribeUrl(
  store: Store,
  { tenant, publicUrl, notification, resolvedPartyId }: EmailContext,
  { to, locale, email }: RenderedMessage,
): string | undefined {
  const { templateCode, category, mandatory } = notification;
  // Every recipient of an email gets the same content, so a copy could use the link.
  if (mandatory || !publicUrl || !to || hasCopies({ email })) return undefined;
  const token = issueToken(store, 'unsubscribe', tenant, {
    partyId: resolvedPartyId ?? undefined,
    addressHash: store.cipher.hash(tenant, to.address).toString('hex'),
    templateCode,
    category: category ?? undefined,
    locale,
  });
  return `${publicUrl}/unsubscribe/${token}`;
}

/** Renders the HTML with this release. It has no `html` unless the channel is HTML. */
export async function renderUnsentEmail(
  store: Store,
  tenant: string,
  message: RenderedMessage,
  unsubscribeUrl: string | undefined,
): Promise<EmailHtml> {
  if (!message.emailLayout) return { body: message.content.body };
  const layoutVariants = await readLayoutVariants(store, tenant, message.emailLayout.layoutRevision);
  const { html } = renderMessageHtml(message, selectLayout(message, layoutVariants), unsubscribeUrl);
  return { body: completeEmailBody(message, unsubscribeUrl), html, unsubscribeUrl };
}

/** Returns the recorded HTML if the message has one, so that every attempt and the evidence have the same bytes. */
export async function buildEmailHtml(
  store: Store,
  context: EmailContext,
  message: RenderedMessage,
): Promise<EmailHtml> {
  const { emailLayout, sentEmail } = message;
  if (!emailLayout || !sentEmail)
    return renderUnsentEmail(
      store,
      context.tenant,
      message,
      emailLayout && buildUnsubscribeUrl(store, context, message),
    );
  const { unsubscribeUrl } = sentEmail;
  const layoutVariants = await readLayoutVariants(store, context.tenant, emailLayout.layoutRevision);
  const html = decodeSentHtml(message, sentEmail, layoutVariants);
  return { body: completeEmailBody(message, unsubscribeUrl), html, unsubscribeUrl };
}
