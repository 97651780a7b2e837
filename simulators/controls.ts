import type { Channel } from '../domain/channels/channels.ts';
import type { ReceiptKind } from '../domain/providers/gateway.ts';

/** A message as submitted to a simulator. */
export interface Submission {
  channel: Channel;
  /** Phone numbers are in E.164, regardless of the format in the vendor's protocol. */
  address: string;
  subject?: string;
  /** The content that the recipient would receive, after any transformation by the gateway. */
  content: string;
  /** The id that receipts refer to. */
  messageId: string;
  /** Set if the protocol supports one. A duplicate request gets a response but is not accepted again. */
  idempotencyKey?: string;
}

export interface GatewayCall extends Submission {
  /** Epoch milliseconds, with a fractional part. */
  arrivedAt: number;
  /** Like `arrivedAt`. Absent until the simulator responds, which `receiptsFirst` can delay without limit. */
  respondedAt?: number;
  /** The 1-based number of this call among the calls for `address`. */
  attempt: number;
  /** True if the message was sent, even if the caller never received the response. */
  accepted: boolean;
  /** The raw request. */
  request: { headers: Record<string, string | undefined>; body: string };
  /** The message's events, including those for which no webhook was posted. */
  events: { kind: ReceiptKind; at: Date }[];
}

export interface PlannedReceipt {
  kind: ReceiptKind;
  /** Delay after the previous receipt. */
  delayMs?: number;
  /** How many times the identical webhook is posted (default 1). With 0, only an event query returns the receipt. */
  times?: number;
}

/** How the simulator handles one call. `{}` accepts it and sends a delivery receipt. */
export interface Behavior {
  /** Rejects the call with an error of this class, in the vendor's format. */
  rejectAs?: 'retryable' | 'permanent' | 'dead-address' | 'account-fault';
  /** Responds with this status, `body` and `headers`, without accepting the message. */
  status?: number;
  body?: string;
  headers?: Record<string, string>;
  /** The Retry-After header: seconds or a date. */
  retryAfter?: number | string;
  /** Delays the response by this many milliseconds, or until the promise resolves. Acceptance is not delayed. */
  stall?: number | Promise<unknown>;
  /** Destroys the connection instead of responding. */
  drop?: 'before-accepting' | 'after-accepting';
  /** Sent sequentially: each waits for the response to the previous one. */
  receipts?: readonly (ReceiptKind | PlannedReceipt)[];
  /** Sends the receipts before responding to the call. */
  receiptsFirst?: boolean;
}

export interface WebhookRequest {
  /** Defaults to POST. */
  method?: 'GET' | 'POST';
  /** Replaces the webhook URL, for a gateway that sends its fields in the query string. */
  url?: string;
  headers: Record<string, string>;
  body: string;
}

export interface WebhookResponse {
  status: number;
  body: string;
}

export interface Simulator<TBehavior extends Behavior = Behavior> {
  url: string;
  /** Every send call, oldest first. */
  readonly calls: readonly GatewayCall[];
  /** The accepted calls, i.e. the messages that recipients received. */
  readonly messages: readonly GatewayCall[];
  /** Sets the behavior of subsequent calls. Without an argument, restores the default: accept and deliver. */
  setBehavior(selectBehavior?: (call: GatewayCall) => TBehavior | undefined): void;
  /** No receipts are posted until this is set. */
  setWebhookUrl(url: string): void;
  /** Posts one signed receipt, without retries. Passing the same `at` again produces a duplicate. */
  postReceipt(messageId: string, kind: ReceiptKind, at?: Date): Promise<WebhookResponse>;
  /** Posts an arbitrary request to the webhook URL, without retries. */
  postWebhook(buildRequest: (url: string) => WebhookRequest): Promise<WebhookResponse>;
  /** Resolves when every planned receipt has a response or has exhausted its retries. Also waits for stalled calls. */
  waitForReceipts(): Promise<void>;
  /** Deletes the recorded calls. */
  clear(): void;
  close(): Promise<void>;
}
