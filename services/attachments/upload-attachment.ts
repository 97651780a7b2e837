import { randomUUID } from 'node:crypto';
import type { StoredAttachment } from '../../domain/attachments/attachment.ts';
import { InvalidRequestError } from '../../domain/errors.ts';
import { insertAttachment, storeContentStream } from '../../store/attachments/attachments.ts';
import { recordAuditTarget } from '../../store/audit/audit-details.ts';
import type { Store } from '../../store/store.ts';

/** How long an upload that no notification uses is kept. */
const UNUSED_UPLOAD_TTL_MS = 30 * 24 * 60 * 60_000;

/** Each upload has its own id, so deleting one cannot affect a caller that uploaded the same content. */
export function uploadAttachment(
  store: Store,
  tenant: string,
  source: AsyncIterable<Uint8Array>,
): Promise<StoredAttachment> {
  const attachmentId = randomUUID();
  recordAuditTarget(store, { attachmentId });
  return storeContentStream(store, tenant, source, async (content) => {
    if (content.size === 0) throw new InvalidRequestError([{ path: 'body', code: 'required', message: 'is empty' }]);
    await store.withTenantTransaction(tenant, (tx) =>
      insertAttachment(tx, store, { tenant, attachmentId }, content, UNUSED_UPLOAD_TTL_MS),
    );
    return { attachmentId, size: content.size, sha256: content.sha256 };
  });
}
