import type { Receipt } from '../../domain/providers/gateway.ts';
import type { ReceiptQueryResult, WebhookParseResult, WebhookRequest } from '../provider.ts';
import { gatewayIdSchema } from '../response-text.ts';
import { isSameSignature } from '../signature.ts';
import { describeMitakeStatus } from './mitake-errors.ts';

/** Mitake's examples show a `msgid` with and without a leading `#`. */
export function parseMitakeMessageId(msgid: string | undefined): string | undefined {
  return gatewayIdSchema.safeParse(msgid?.replace(/^#/, '')).data;
}

/**
 * Returns undefined for an unknown `status`. No status proves that a number is unreachable, and none is a
 * `send-failure`, because Mitake would discard the retry as a duplicate of its `clientid`.
 */
function toReceipts(messageId: string, status: string): Receipt[] | undefined {
  if (/^[0-3]$/.test(status)) return [];
  if (status === '4') return [{ messageId, kind: 'delivery', occurrence: '' }];
  if (!/^[5-9]$/.test(status)) return undefined;
  return [{ messageId, kind: 'bounce', occurrence: '', reason: describeMitakeStatus(status) }];
}

/** Mitake signs nothing, so the last segment of the callback's path is `webhookSecret`. */
export function parseMitakeCallback(webhookSecret: string, { url }: WebhookRequest): WebhookParseResult {
  const { pathname, searchParams } = new URL(url);
  if (!isSameSignature(pathname.split('/').at(-1), webhookSecret)) return { status: 'bad-signature' };
  const msgid = searchParams.get('msgid') ?? '';
  const messageId = parseMitakeMessageId(msgid);
  if (!messageId) return { status: 'ignored', reason: 'msgid is missing or invalid' };
  // A callback's `statuscode` is not the send response's: it is 0 for a delivered message.
  const receipts = toReceipts(messageId, searchParams.get('StatusFlag') ?? '');
  if (!receipts) return { status: 'ignored', reason: 'StatusFlag is missing or unknown' };
  // Mitake repeats a callback until it receives this acknowledgement.
  const reply = { contentType: 'text/plain', body: `magicid=sms_gateway_rpack\nmsgid=${msgid}\n` };
  return { status: 'parsed', receipts, reply };
}

/** Parses an `SmQuery` response, in which each line has a `msgid`, a status and a time, separated by tabs. */
export function parseMitakeQueryResponse(messageId: string, text: string): ReceiptQueryResult {
  const [, status = ''] =
    text
      .split(/\r?\n/)
      .map((line) => line.split('\t'))
      .find(([msgid]) => parseMitakeMessageId(msgid) === messageId) ?? [];
  const receipts = toReceipts(messageId, status.trim());
  return receipts ? { receipts } : { receipts: [], error: 'The response has no known status for the message' };
}
