import type { Receipt, ReceiptKind } from '../domain/providers/gateway.ts';
import { normalizeEmail } from '../domain/recipients/addresses.ts';
import { isPolicyBounce } from './email-errors.ts';
import type { WebhookParseResult } from './provider.ts';
import { gatewayIdSchema, joinErrorText } from './response-text.ts';

/** A full mailbox, a message that is too large, or content that the server refuses. */
const MESSAGE_BOUNCE_PATTERN = /(?<![\d.])5\.(?:2\.[23]|3\.4|6\.\d{1,3})(?!\.?\d)/;

/** A vendor's event, reduced to what its receipts need. */
export interface EmailEvent {
  messageId: string | undefined;
  /** Empty for an event that changes nothing, and undefined for an unknown one. */
  kinds: ReceiptKind[] | undefined;
  /** The same in each retry of the webhook. */
  eventId: string | undefined;
  recipient: string | undefined;
  errorTexts?: (string | undefined)[];
  isAccountFault?: boolean;
}

/** Vendors call any 5xx reply a hard bounce, including those that are no evidence against the address. */
export function classifyHardBounce(diagnosticText: string): ReceiptKind[] {
  const mayExist = isPolicyBounce(diagnosticText) || MESSAGE_BOUNCE_PATTERN.test(diagnosticText);
  return [mayExist ? 'bounce' : 'permanent-bounce'];
}

/** Returns undefined if `event` is unknown, or has no valid message id. */
function toReceipts(event: EmailEvent | undefined): Receipt[] | undefined {
  if (!event?.kinds) return undefined;
  const { kinds, recipient, errorTexts = [], isAccountFault } = event;
  if (kinds.length === 0) return [];
  const messageId = gatewayIdSchema.safeParse(event.messageId).data;
  if (!messageId) return undefined;
  const occurrence = gatewayIdSchema.safeParse(event.eventId).data ?? '';
  const address = recipient && normalizeEmail(recipient);
  const reason = kinds.includes('delivery') ? undefined : joinErrorText(...errorTexts);
  return kinds.map((kind) => ({ messageId, kind, occurrence, address: address || undefined, reason, isAccountFault }));
}

/** One unreadable event, which is undefined in `events`, does not discard the others of its batch. */
export function toWebhookResult(events: readonly (EmailEvent | undefined)[]): WebhookParseResult {
  const receiptLists = events.map(toReceipts).filter((receipts) => receipts !== undefined);
  return receiptLists.length > 0
    ? { status: 'parsed', receipts: receiptLists.flat() }
    : { status: 'ignored', reason: 'the event is unknown, or has no message id' };
}
