import {
  MAX_ATTACHMENT_BYTES,
  type MessageAttachment,
  type StoredAttachment,
  sumAttachmentBytes,
} from '../../domain/attachments/attachment.ts';
import { InvalidRequestError } from '../../domain/errors.ts';
import {
  computeContentId,
  findAttachments,
  type PendingContent,
  toPendingContent,
} from '../../store/attachments/attachments.ts';
import type { Store } from '../../store/store.ts';
import type { Submission } from '../acceptance/submission.ts';

interface ResolvedSubmission {
  /** Its request is the form that is stored and rendered, which has ids in place of content. */
  submission: Submission;
  /** The content of each inline attachment, by id. It is stored with the notification. */
  inlineContents?: Map<string, PendingContent>;
}

/** Throws if an `attachmentId` is unknown, or if the attachments exceed the size limit. */
export type ResolveAttachments = (submission: Submission) => ResolvedSubmission;

/** Reads the uploads that `submissions` name in one query, and returns a function that resolves any of them. */
export async function loadAttachmentResolver(
  store: Store,
  tenant: string,
  submissions: readonly Submission[],
): Promise<ResolveAttachments> {
  const requested = submissions.flatMap(({ request }) => request.attachments ?? []);
  if (requested.length === 0) return (submission) => ({ submission });
  const { detectMimeType } = await import('nodemailer/lib/mime-funcs');
  const ids = new Set(requested.flatMap(({ attachmentId }) => attachmentId ?? []));
  const uploads = await findAttachments(store, tenant, [...ids]);

  function requireUpload(attachmentId: string, index: number): StoredAttachment {
    const upload = uploads.get(attachmentId);
    if (upload) return upload;
    const path = `attachments.${index}.attachmentId`;
    throw new InvalidRequestError([{ path, code: 'invalid', message: 'no attachment has this id' }]);
  }

  return (submission) => {
    const { request } = submission;
    if (!request.attachments?.length) return { submission };
    const inlineContents = new Map<string, PendingContent>();
    const attachments = request.attachments.map((attachment, index): MessageAttachment => {
      const { filename, contentType = detectMimeType(filename), contentBase64, attachmentId, url } = attachment;
      if (attachmentId) return { filename, contentType, ...requireUpload(attachmentId, index) };
      if (!contentBase64) return { filename, contentType, url };
      const content = toPendingContent(Buffer.from(contentBase64, 'base64'));
      const contentId = computeContentId(store, tenant, content.sha256);
      inlineContents.set(contentId, content);
      return { filename, contentType, attachmentId: contentId, size: content.size, sha256: content.sha256 };
    });
    const totalBytes = sumAttachmentBytes(attachments);
    if (totalBytes > MAX_ATTACHMENT_BYTES) {
      const message = `have ${totalBytes} bytes in total, and the limit is ${MAX_ATTACHMENT_BYTES}`;
      throw new InvalidRequestError([{ path: 'attachments', code: 'limit_exceeded', message }]);
    }
    return { submission: { ...submission, request: { ...request, attachments } }, inlineContents };
  };
}
