import { buildUnsubscribeHeaders, convertHtmlToText, getSenderName } from './email-text.ts';
import type { SendRequest } from './provider.ts';

const toMailbox = (address: string): { name: string; address: string } => ({ name: '', address });

/** Builds the RFC 5322 message. It has no `Bcc` header, so the caller puts those addresses in the envelope. */
export async function buildMimeMessage(
  sender: { fromAddress: string; fromName?: string },
  message: SendRequest,
): Promise<Buffer> {
  const { default: MailComposer } = await import('nodemailer/lib/mail-composer');
  const html = message.html ?? message.body;
  return new MailComposer({
    from: { name: getSenderName(sender, message) ?? '', address: sender.fromAddress },
    to: toMailbox(message.address),
    cc: message.cc?.map(toMailbox),
    replyTo: message.replyTo && toMailbox(message.replyTo),
    // Identical on every attempt, so that many mail servers can discard a duplicate.
    messageId: `<${message.idempotencyKey}@${sender.fromAddress.split('@')[1]}>`,
    subject: message.subject,
    html,
    text: await convertHtmlToText(html),
    // Base64 for text too, whose line endings any other encoding would change.
    attachments: message.attachments?.map((attachment) => ({
      ...attachment,
      contentDisposition: 'attachment',
      contentTransferEncoding: 'base64',
    })),
    // Suppresses out-of-office replies (RFC 3834).
    headers: { 'Auto-Submitted': 'auto-generated', ...buildUnsubscribeHeaders(message.unsubscribeUrl) },
    disableFileAccess: true,
    disableUrlAccess: true,
  })
    .compile()
    .build();
}
