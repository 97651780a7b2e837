import type { Request } from 'express';
import { MAX_ATTACHMENT_BYTES } from '../../../domain/attachments/attachment.ts';
import { ConflictError, InvalidRequestError, NotFoundError, PayloadTooLargeError } from '../../../domain/errors.ts';
import { uploadAttachment } from '../../../services/attachments/upload-attachment.ts';
import { CHUNK_BYTES, findAttachments } from '../../../store/attachments/attachments.ts';
import { deleteUnusedAttachment } from '../../../store/attachments/references.ts';
import { assertUncompressed, streamBody } from '../../middleware/stream-body.ts';
import { defineRoute, type Route } from '../../route.ts';
import { attachmentParams, attachmentSchema } from './schemas.ts';

const NOT_FOUND_DETAIL = 'The attachment was not found';

/** A form would be stored with its boundaries and headers, as if they were part of the file. */
function assertRawBody(request: Request): void {
  assertUncompressed(request);
  if (!request.is('multipart')) return;
  const message = 'must not be multipart; send the file itself as the body';
  throw new InvalidRequestError([{ path: 'Content-Type', code: 'invalid', message }]);
}

export const attachmentRoutes: Route[] = [
  defineRoute({
    method: 'post',
    path: '/attachments',
    name: 'uploadAttachment',
    summary: 'Upload a file of up to 20 MiB, for any number of emails',
    scope: 'send',
    upload: 'file',
    status: 201,
    response: attachmentSchema,
    async handle({ store, tenant, request, response, bodyReservation }) {
      assertRawBody(request);
      const tooLargeError = new PayloadTooLargeError(`The body is over the limit of ${MAX_ATTACHMENT_BYTES} bytes`);
      const declaredBytes = Number(request.get('content-length') ?? CHUNK_BYTES);
      if (declaredBytes > MAX_ATTACHMENT_BYTES) throw tooLargeError;
      // One chunk, and its ciphertext.
      bodyReservation.grow(CHUNK_BYTES + Math.min(declaredBytes, CHUNK_BYTES));
      const attachment = await uploadAttachment(
        store,
        tenant,
        streamBody(request, MAX_ATTACHMENT_BYTES, tooLargeError),
      );
      response.setHeader('location', `/api/v1/attachments/${attachment.attachmentId}`);
      return attachment;
    },
  }),
  defineRoute({
    method: 'get',
    path: '/attachments/:attachmentId',
    name: 'getAttachment',
    summary: "Get an attachment's size and hash",
    scope: 'read',
    params: attachmentParams,
    response: attachmentSchema,
    async handle({ store, tenant, params: { attachmentId } }) {
      const attachment = (await findAttachments(store, tenant, [attachmentId])).get(attachmentId);
      if (!attachment) throw new NotFoundError(NOT_FOUND_DETAIL);
      return attachment;
    },
  }),
  defineRoute({
    method: 'delete',
    path: '/attachments/:attachmentId',
    name: 'deleteAttachment',
    summary: 'Delete an attachment that no notification, journey or route uses',
    scope: 'send',
    params: attachmentParams,
    status: 204,
    errorCodes: ['CC-PLT-4090'],
    async handle({ store, tenant, params: { attachmentId } }) {
      const result = await deleteUnusedAttachment(store, { tenant, attachmentId });
      if (result === 'not-found') throw new NotFoundError(NOT_FOUND_DETAIL);
      if (result === 'referenced')
        throw new ConflictError(
          'A notification, a journey or a route uses the attachment, which is deleted with the last of them',
        );
    },
  }),
];
