import type { AddressField } from '../channels/address-fields.ts';
import type { MessageField } from './capabilities.ts';

/** An email's addresses besides its recipient's. All are normalized, and no list is empty. */
export interface EmailOptions {
  cc?: string[];
  bcc?: string[];
  replyTo?: string;
}

/**
 * Why a gateway call did not result in an acceptance.
 *
 * - `retryable`: definitely not sent, and may succeed later (429, 5xx, connection refused).
 * - `permanent`: the gateway will never accept this message.
 * - `dead-address`: the address is permanently unreachable, so it is suppressed on this channel.
 * - `account-fault`: a provider account error (wrong key, unverified domain); the delivery waits for recovery.
 * - `unknown`: the request was sent but no usable response arrived, so the message may have been sent.
 */
export interface FailureClassification {
  outcome: Exclude<(typeof SEND_OUTCOMES)[number], 'accepted'>;
  /** With `retryable` or `unknown`: the error concerns only this message, so the provider is neither paused nor skipped. */
  isMessageScoped?: boolean;
  /** With `permanent`: another provider may accept the message. */
  allowsFailover?: boolean;
  /** With `dead-address`: the recipient has blocked the sender. Recorded as an opt-out, as a `ConsentChange` is. */
  isOptOut?: boolean;
}

export const SEND_OUTCOMES = [
  'accepted',
  'retryable',
  'permanent',
  'dead-address',
  'account-fault',
  'unknown',
] as const;

export interface SendAcceptance {
  outcome: 'accepted';
  /** The id that this message's receipts will carry. Absent if the gateway sends no receipts. */
  messageId?: string;
  /** The gateway's request id, for support cases. */
  requestId?: string;
}

export interface CopyRejection {
  address: string;
  reason: string;
  /** The address is permanently unreachable, so it is suppressed. */
  isDeadAddress: boolean;
}

interface EmailAcceptance extends SendAcceptance {
  /** The cc and bcc addresses that the gateway rejected, although it accepted the message for the main recipient. */
  rejectedCopies?: CopyRejection[];
}

export interface SendFailure extends FailureClassification {
  /** The gateway's error text. For a sensitive template, only `httpStatus` survives redaction. */
  reason: string;
  /** With `retryable`: the delay that the gateway requested. */
  retryAfterMs?: number;
  httpStatus?: number;
  /**
   * With `dead-address`: the rejected address, if the gateway names it. It matters for an email with cc or bcc, which
   * is then sent again without that copy, or without any copy if the address is unknown.
   */
  address?: string;
}

/** The result of one gateway call, as an adapter returns it. */
export type SendResult = EmailAcceptance | SendFailure;

/** The result of one gateway call, with content and addresses removed from `reason`. */
export type RedactedSendResult = EmailAcceptance | Omit<SendFailure, 'httpStatus'>;

/** An account's capabilities on one channel. */
export interface ChannelCapabilities {
  /** `relayed`: a delivery receipt says only that the message left the gateway, and a bounce may follow. */
  receipts: 'none' | 'relayed' | 'delivered';
  /** The gateway deduplicates by `idempotencyKey`, so a resend after an unknown outcome is safe. */
  idempotent: boolean;
  /** Overrides the channel's default address field, as for LINE messages sent to a phone number. */
  addressField?: AddressField;
  /** The optional fields that the adapter carries. A message with any other is routed to another provider. */
  fields?: readonly MessageField[];
  /** The gateway's limit for the total size of a message's attachments, before encoding. */
  maxAttachmentBytes?: number;
}

/**
 * `bounce` is temporary or unclassified; only `permanent-bounce` and `complaint` suppress the address. `send-failure`:
 * the gateway accepted the message and then did not send it, for a reason that a retry or another provider may avoid.
 */
export type ReceiptKind = 'delivery' | 'bounce' | 'permanent-bounce' | 'complaint' | 'open' | 'click' | 'send-failure';

/** A gateway's report on one message. */
export interface Receipt {
  messageId: string;
  kind: ReceiptKind;
  /** The deduplication key, with `messageId` and `kind`: the gateway's timestamp or event id, or ''. */
  occurrence: string;
  /**
   * Email only: the recipient that this receipt concerns, one receipt for each. Omit it only if the message had one
   * recipient or the gateway names none: with cc or bcc, only `delivery` and `send-failure` apply without it.
   */
  address?: string;
  /** The gateway's error text; the caller masks addresses in it. */
  reason?: string;
  /** With a bounce: the recipient has blocked the sender. Recorded as an opt-out, as a `ConsentChange` is. */
  isOptOut?: boolean;
  /** With `send-failure`: the cause is an account error, so it affects the provider's health. */
  isAccountFault?: boolean;
}

/** A person blocked or unblocked the sender at the gateway. Only ever read from signed content. */
export interface ConsentChange {
  /** Normalized. */
  address: string;
  consent: 'withdrawn' | 'restored';
  /** The gateway's timestamp, if provided. Needed because webhooks can arrive out of order. */
  at?: Date;
}
