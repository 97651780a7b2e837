import type { StoredAttachment } from '../../domain/attachments/attachment.ts';
import type { FetchFailure } from '../../domain/notification/lifecycle/attachment-fetch.ts';
import type { NotificationRef } from '../../domain/notification/notification.ts';
import { DownloadError, type DownloadRequest, downloadFile } from '../../providers/http/download.ts';
import { computeContentId, storeContentStream } from '../../store/attachments/attachments.ts';
import { storeFetchedAttachment } from '../../store/attachments/references.ts';
import type { WorkerContext } from '../worker-context.ts';

const FETCH_TIMEOUT_MS = 60_000;

/** Streams a file into the store, so that each attempt sends the same bytes and the evidence can identify them. */
export async function fetchAttachment(
  { store, gateways, log }: Pick<WorkerContext, 'store' | 'gateways' | 'log'>,
  ref: NotificationRef,
  request: Omit<DownloadRequest, 'timeoutMs'>,
): Promise<StoredAttachment | FetchFailure> {
  const source = downloadFile(gateways.egress, { ...request, timeoutMs: FETCH_TIMEOUT_MS });
  try {
    return await storeContentStream(store, ref.tenant, source, async (content) => {
      const attachmentId = computeContentId(store, ref.tenant, content.sha256);
      await storeFetchedAttachment(store, ref, attachmentId, content);
      return { attachmentId, size: content.size, sha256: content.sha256 };
    });
  } catch (error) {
    if (!(error instanceof DownloadError)) throw error;
    log.warn({ tenant: ref.tenant, notificationId: ref.id, reason: error.message }, 'Failed to fetch an attachment');
    return error.failure;
  }
}
