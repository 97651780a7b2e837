import type { MessageAttachment, StoredAttachment } from '../../attachments/attachment.ts';
import type { Delivery } from '../notification.ts';
import { endDelivery, type NotificationUnitOfWork, type RenderedMessage } from '../unit-of-work.ts';
import { scheduleRetryWithoutAttempt } from './before-attempt.ts';

const MIN_RETRY_DELAY_MS = 1_000;

export interface FetchFailure {
  /** Contains no part of the URL, which is often a credential. */
  reason: string;
  /** The file exceeds the size limit, or its host is not allowed. */
  isPermanent?: boolean;
  retryAfterMs?: number;
}

function isUnfetched({ attachmentId }: MessageAttachment): boolean {
  return attachmentId === undefined;
}

/** Returns the index of the first attachment whose URL has not been fetched, or -1. */
export function findUnfetchedIndex({ attachments }: RenderedMessage): number {
  return attachments?.findIndex(isUnfetched) ?? -1;
}

/**
 * Records the result of fetching the attachment at `index`. A failure is retried until the delivery's deadline, and counts
 * as no attempt, because no provider was called.
 */
export function recordFetchResult(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  index: number,
  result: StoredAttachment | FetchFailure,
): void {
  const message = unitOfWork.getMessage(delivery);
  const attachment = message?.attachments?.[index];
  // The first result wins, so that every attempt sends the same bytes.
  if (!attachment || !isUnfetched(attachment) || delivery.status !== 'PENDING') return;
  if ('attachmentId' in result) {
    const attachments = message.attachments?.with(index, { ...attachment, ...result });
    unitOfWork.setMessage(delivery, { ...message, attachments });
    delivery.reason = null;
    return;
  }
  const reason = `Failed to fetch attachments.${index}.url: ${result.reason}`;
  if (result.isPermanent) {
    endDelivery(unitOfWork, delivery, 'FAILED', { failCode: 'REJECTED', reason });
    return;
  }
  // The same failure can recur for a day, so only a change is recorded.
  if (reason !== delivery.reason)
    unitOfWork.timeline.push({ type: 'delivery', channel: delivery.channel, status: 'PENDING', reason });
  delivery.reason = reason;
  scheduleRetryWithoutAttempt(unitOfWork, delivery, Math.max(MIN_RETRY_DELAY_MS, result.retryAfterMs ?? 0));
}
