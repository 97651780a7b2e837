import { NotificationNotFoundError } from '../../domain/errors.ts';
import type { EventEnvelope } from '../../domain/events/output-events.ts';
import { listCopies } from '../../domain/notification/email-options.ts';
import type { NotificationRef } from '../../domain/notification/notification.ts';
import { type NotificationView, toNotificationView } from '../../domain/notification/views.ts';
import { LEGACY_BUILT_IN_VERSION } from '../../domain/templates/built-in-version.ts';
import type { TemplateVariant } from '../../domain/templates/template-lookup.ts';
import { listNotificationEvents } from '../../store/events/event-feed.ts';
import {
  type ReceiptRecord,
  readReceipts,
  readStoredMessages,
  readTimeline,
  type StoredMessages,
  type TimelineItem,
} from '../../store/notifications/notification-history.ts';
import { readNotification } from '../../store/notifications/notifications.ts';
import { decodeOccurrence } from '../../store/providers/receipt-address.ts';
import type { Store } from '../../store/store.ts';
import { readArchivedVariant } from '../../store/templates/built-in-archive.ts';
import { readTemplate } from '../../store/templates/templates.ts';
import type { ServiceContext } from '../context.ts';
import { buildMessageViews, type MessageView } from './messages.ts';

interface EvidenceReceipt extends ReceiptRecord {
  /** The recipient that the receipt names. */
  address?: string;
}

/** The audit record of whether a recipient was notified, with what content, and when. */
export interface Evidence {
  notification: NotificationView;
  messages: MessageView[];
  /** The variants that the messages were rendered from. */
  templates: TemplateVariant[];
  timeline: TimelineItem[];
  receipts: EvidenceReceipt[];
  events: EventEnvelope[];
  /** Set for a digest member, whose content was sent by the digest. */
  digest?: Evidence;
}

/** A digest is finalized before its members, and so can be purged before them. */
function ignoreNotFound(error: unknown): undefined {
  if (error instanceof NotificationNotFoundError) return undefined;
  throw error;
}

async function readUsedVariants(
  store: Store,
  tenant: string,
  { notification: { templateCode: code }, messages }: StoredMessages,
): Promise<TemplateVariant[]> {
  // The devices of one channel share a variant.
  const messagesByChannel = new Map(messages.map(({ channel, message }) => [channel, message]));
  const variants = await Array.fromAsync(messagesByChannel, async ([channel, message]) => {
    const { locale, templateRevision, builtInVersion: version = LEGACY_BUILT_IN_VERSION } = message;
    if (templateRevision === 0) return readArchivedVariant(store, { code, channel, locale, version });
    const template = await readTemplate(store, tenant, code, templateRevision);
    return template?.rows.find(({ revision }) => revision === templateRevision);
  });
  return variants.filter((variant) => variant !== undefined);
}

function toEvidenceReceipt(
  { cipher }: Store,
  tenant: string,
  { messages }: StoredMessages,
  receipt: ReceiptRecord,
): EvidenceReceipt {
  const { occurrence, matchesAddress } = decodeOccurrence(cipher, tenant, receipt.occurrence);
  const addresses = messages.flatMap(({ message }) =>
    [message.to?.address ?? [], listCopies(message), message.omittedCopies ?? []].flat(),
  );
  return { ...receipt, occurrence, address: matchesAddress && addresses.find(matchesAddress) };
}

export async function collectEvidence(context: ServiceContext, ref: NotificationRef): Promise<Evidence> {
  const { store } = context;
  const { tenant } = ref;
  const notification = await readNotification(store, ref);
  const [storedMessages, timeline, receipts, events] = await Promise.all([
    readStoredMessages(store, ref),
    readTimeline(store, ref),
    readReceipts(store, ref),
    listNotificationEvents(store, tenant, ref.id, { limit: 1_000 }),
  ]);
  const [messages, templates] = await Promise.all([
    buildMessageViews(context, tenant, storedMessages),
    readUsedVariants(store, tenant, storedMessages),
  ]);
  const digest = notification.digestId
    ? await collectEvidence(context, { tenant, id: notification.digestId }).catch(ignoreNotFound)
    : undefined;
  return {
    notification: toNotificationView(notification),
    messages,
    templates,
    timeline,
    receipts: receipts.map((receipt) => toEvidenceReceipt(store, tenant, storedMessages, receipt)),
    events: events.items,
    digest,
  };
}
