import type { Dispatcher } from 'undici';
import type { z } from 'zod';
import type { Channel } from '../domain/channels/channels.ts';
import type { MessageContent } from '../domain/channels/message-content.ts';
import type { Issue } from '../domain/errors.ts';
import type {
  ChannelCapabilities,
  ConsentChange,
  EmailOptions,
  Receipt,
  SendResult,
} from '../domain/providers/gateway.ts';
import type { WebPushKeys } from '../domain/recipients/destination-urls.ts';
import type { InboundReply } from '../domain/replies/reply.ts';

/** Timeout for a gateway's response. Opening a connection and requesting a token are timed separately. */
export const GATEWAY_TIMEOUT_MS = 10_000;

/** Outbound access to tenant-supplied hosts. Both members reject private ranges outside `TIDINGS_EGRESS_ALLOW`. */
export interface Egress {
  /** For HTTP. Follows no redirect. */
  dispatcher: Dispatcher;
  /** For other protocols: resolves `host` to an allowed IP address. Rejects if there is none. */
  resolve(host: string): Promise<string>;
}

export interface OutgoingAttachment {
  /** One line of Unicode text, without a path. */
  filename: string;
  /** A media type in ASCII, possibly with parameters. */
  contentType: string;
  /** Counted against the process's attachment memory until `send` settles, so an adapter must not retain it. */
  content: Buffer;
}

/** An optional field of `MESSAGE_FIELDS` is set only if the adapter lists it in its capabilities. */
export interface SendRequest extends MessageContent, EmailOptions {
  channel: Channel;
  /** Normalized, of the kind that `addressField` names. Empty only for a provider that needs no address. */
  address: string;
  /** Set if `address` is the endpoint of a Web Push subscription. */
  webPushKeys?: WebPushKeys;
  /** HTML channels only: the complete HTML document, which is `body` inside the layout. */
  html?: string;
  /** HTML channels only, and absent for mandatory mail and with cc or bcc. Accepts GET and one-click POST requests. */
  unsubscribeUrl?: string;
  /** HTML channels only: the sender's display name, unless the provider sets one. */
  brand?: string;
  /** Never empty. */
  attachments?: OutgoingAttachment[];
  /** A UUID, the same for every attempt at one delivery. */
  idempotencyKey: string;
  /** The number of earlier attempts that a gateway accepted, and then reported as a `send-failure`. */
  asyncFailureCount?: number;
  notificationId: string;
  /** An opaque recipient identifier, such as `party:p-1`; never a person's name. */
  recipientReference: string;
  expiresAt: Date;
}

export interface WebhookRequest {
  /** The provider's public webhook URL, with any further path segment and the query string as they were received. */
  url: string;
  /** Header names are lowercase. */
  headers: Record<string, string | undefined>;
  body: Buffer;
}

/** Replaces the JSON response to a webhook, for a gateway that requires another format. */
export interface WebhookReply {
  contentType: string;
  body: string;
}

export type WebhookParseResult =
  | { status: 'bad-signature' }
  /** Validly signed but unrecognized. `reason` is logged, so it must contain nothing from the body. */
  | { status: 'ignored'; reason: string }
  /** Every list is empty for an event that is expected and changes nothing, such as Twilio's `sent`. */
  | {
      status: 'parsed';
      receipts: Receipt[];
      consents?: ConsentChange[];
      replies?: InboundReply[];
      reply?: WebhookReply;
    };

export interface ReceiptQuery {
  channel: Channel;
  messageId: string;
  /** The address that the message was sent to. Absent after erasure. */
  address?: string;
}

export interface ReceiptQueryResult {
  receipts: Receipt[];
  /** Why the query failed or was only partly read. It is logged, so it must contain nothing from the response. */
  error?: string;
}

/** A connection that is reserved for one message. If it could not be opened, `send` returns that failure. */
export interface GatewayConnection {
  /** Releases the connection when it settles. */
  send(request: SendRequest): Promise<SendResult>;
  /** Idempotent. */
  release(): void;
}

export interface ReservationOptions {
  /** A critical message receives the next free connection. */
  isCritical: boolean;
  /** How long to wait while every connection is in use. */
  timeoutMs: number;
}

export interface GatewayConnectionPool {
  /** Returns undefined unless an open connection is idle. */
  reserveIdle(): GatewayConnection | undefined;
  /** Opens a connection or waits for one. Resolves to undefined after `timeoutMs`, or if the gateway is closed. */
  reserve(options: ReservationOptions): Promise<GatewayConnection | undefined>;
}

/** A client for one provider account. It is replaced when the config changes, and may cache tokens and connections. */
export interface Gateway {
  /** Always settles, after a timeout if necessary. Gateway and network errors are returned, never thrown. */
  send(request: SendRequest): Promise<SendResult>;
  /** Present if connections are limited. A delivery then reserves one before it acquires its lease. */
  connections?: GatewayConnectionPool;
  /** Absent if the gateway sends no webhooks. Throws only if verification is unavailable; the API then returns 503. */
  parseWebhook?(request: WebhookRequest): Promise<WebhookParseResult>;
  /** Polls the gateway for a message whose receipt never arrived. */
  queryReceipts?(query: ReceiptQuery): Promise<ReceiptQueryResult>;
  /** Refuses new reservations, and resolves when those in use have been released. */
  close?(): Promise<void>;
}

export interface GatewayContext {
  egress: Egress;
  /** The URL to which the gateway posts this account's receipts. */
  webhookUrl: string;
  /** Overrides `GATEWAY_TIMEOUT_MS`. */
  timeoutMs?: number;
  /** Overrides the timeout for an SMTP server's reply to a transmitted message. */
  dataReplyTimeoutMs?: number;
}

export interface ProviderType<Config = unknown> {
  channels: readonly Channel[];
  /** A strict object schema. `/docs` shows each field's `describe()` and the object's `meta({ description, examples })`. */
  config: z.ZodType<Config>;
  /** Configuration fields that the API never returns. */
  secrets: readonly string[];
  /** Raises the size limit of a webhook's body, for a gateway that posts events in batches. */
  maxWebhookBytes?: number;
  /** Called on save. Returns an issue, with a path relative to `config`, if `config` cannot serve `channels`. */
  validateConfig?(config: Config, channels: readonly Channel[]): Issue | undefined;
  /** The only declaration of what the adapter supports. Routing, acceptance and the docs' feature matrix read it. */
  getCapabilities(config: Config, channel: Channel): ChannelCapabilities;
  /** For an address field that several vendors share: false if `address` belongs to another. Default: true. */
  supportsAddress?(config: Config, address: string): boolean;
  /** Called at acceptance. Returns why the gateway would always reject `content`, without quoting it. */
  validateContent?(config: Config, channel: Channel, content: MessageContent): string | undefined;
  connect(config: Config, context: GatewayContext): Gateway;
}
