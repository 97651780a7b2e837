import {
  MAX_ATTACHMENT_BYTES,
  type MessageAttachment,
  type StoredAttachment,
  sumAttachmentBytes,
} from '../../domain/attachments/attachment.ts';
import { listCopies } from '../../domain/notification/email-options.ts';
import { findUnfetchedIndex, recordFetchResult } from '../../domain/notification/lifecycle/attachment-fetch.ts';
import { requeueBusyDelivery } from '../../domain/notification/lifecycle/backpressure.ts';
import { omitCopies } from '../../domain/notification/lifecycle/copies.ts';
import type { EmailPreparation } from '../../domain/notification/lifecycle/next-send-action.ts';
import type { Delivery, DeliveryKey, NotificationRef } from '../../domain/notification/notification.ts';
import { endDelivery, type NotificationUnitOfWork } from '../../domain/notification/unit-of-work.ts';
import { createFairSemaphore } from '../../lib/fair-semaphore.ts';
import type { OutgoingAttachment } from '../../providers/provider.ts';
import { readAttachmentContent } from '../../store/attachments/attachments.ts';
import { findSuppressedAddresses } from '../../store/recipients/suppressions.ts';
import { fetchAttachment } from '../attachments/fetch-attachment.ts';
import type { WorkerContext } from '../worker-context.ts';

// Both limits are per process, and one tenant can hold half of each. Encoding copies the content several times.
const acquireContentBytes = createFairSemaphore(48 * 1024 * 1024);
const acquireFetchSlot = createFairSemaphore(32);

/** A longer wait continues in the queue, instead of inside the activity. */
const MAX_WAIT_MS = 20_000;

type DeliveryUpdate = (unitOfWork: NotificationUnitOfWork, delivery: Delivery) => void;

/** Does the I/O that an email with attachments or copies needs before its lease, and holds the attachments in memory. */
export interface EmailPreparer {
  /** Runs the next step. The caller commits the returned update, if any, and then selects the next action. */
  prepare(preparation: EmailPreparation): Promise<DeliveryUpdate | undefined>;
  /** True once the copies are checked and the attachments are loaded. */
  isPrepared(): boolean;
  getAttachments(): OutgoingAttachment[] | undefined;
  /** Frees the attachments. Idempotent. */
  release(): void;
}

const failAsUnreadable: DeliveryUpdate = (unitOfWork, delivery) => {
  const reason = 'The stored content of an attachment is missing or corrupt';
  if (delivery.status === 'PENDING') endDelivery(unitOfWork, delivery, 'FAILED', { failCode: 'REJECTED', reason });
};

export function createEmailPreparer(context: WorkerContext, ref: NotificationRef, key: DeliveryKey): EmailPreparer {
  const { store, backpressure } = context;
  let prepared: { attachments?: OutgoingAttachment[] } | undefined;
  let releaseBytes: (() => void) | undefined;

  function release(): void {
    releaseBytes?.();
    prepared = undefined;
  }

  async function fetchUrl({ message, priority }: EmailPreparation, index: number): Promise<DeliveryUpdate> {
    const { url = '', contentType } = (message.attachments ?? [])[index] as MessageAttachment;
    const releaseSlot = await acquireFetchSlot({
      // A server that hangs must not delay the tenant's fetches from other servers.
      owner: `${ref.tenant} ${new URL(url).host}`,
      weight: 1,
      timeoutMs: MAX_WAIT_MS,
      isUrgent: priority === 'critical',
    });
    if (!releaseSlot) return requeueBusyDelivery;
    const maxBytes = MAX_ATTACHMENT_BYTES - sumAttachmentBytes(message.attachments);
    const result = await fetchAttachment(context, ref, { url, contentType, maxBytes }).finally(releaseSlot);
    return (unitOfWork, delivery) => recordFetchResult(unitOfWork, delivery, index, result);
  }

  async function loadEmail({ message, priority }: EmailPreparation): Promise<DeliveryUpdate | undefined> {
    const attachments: OutgoingAttachment[] = [];
    if (message.attachments) {
      releaseBytes = await acquireContentBytes({
        owner: ref.tenant,
        weight: sumAttachmentBytes(message.attachments),
        timeoutMs: MAX_WAIT_MS,
        isUrgent: priority === 'critical',
      });
      if (!releaseBytes) return requeueBusyDelivery;
      for (const { filename, contentType, ...stored } of message.attachments) {
        const content = await readAttachmentContent(store, ref.tenant, stored as StoredAttachment);
        if (!content) return failAsUnreadable;
        attachments.push({ filename, contentType, content });
      }
    }
    const suppressed = await findSuppressedAddresses(store, ref.tenant, listCopies(message), key.channel);
    prepared = { attachments: message.attachments && attachments };
    if (suppressed.length === 0) return undefined;
    return (unitOfWork, delivery) => omitCopies(unitOfWork, delivery, suppressed, 'suppressed');
  }

  return {
    prepare(preparation) {
      release();
      const index = findUnfetchedIndex(preparation.message);
      const step = index >= 0 ? fetchUrl(preparation, index) : loadEmail(preparation);
      return backpressure.trackIoWait(ref, 'response', step);
    },
    isPrepared: () => prepared !== undefined,
    getAttachments: () => prepared?.attachments,
    release,
  };
}
