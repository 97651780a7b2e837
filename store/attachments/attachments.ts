import { createHash, hash, randomUUID } from 'node:crypto';
import type { StoredAttachment } from '../../domain/attachments/attachment.ts';
import { createNameUuid } from '../../domain/notification/ids.ts';
import { attachmentDetailsCodec } from '../codecs/attachments.ts';
import type { Transaction } from '../database/database.ts';
import type { Store } from '../store.ts';

/** Content is encrypted and stored in chunks of this size, so that it can be streamed. */
export const CHUNK_BYTES = 1024 * 1024;

/** Exceeds the duration of any upload. The purge then deletes what a crashed process has left. */
const STAGING_TTL_MS = 24 * 60 * 60_000;

export interface AttachmentRef {
  tenant: string;
  attachmentId: string;
}

/** Content that is ready to be committed. */
export interface PendingContent extends Omit<StoredAttachment, 'attachmentId'> {
  /** The chunks that are already written, under a temporary id. */
  staged?: { id: string; chunkCount: number };
  /** The bytes after those chunks. */
  remainder: Buffer;
}

/** Identical content has the same id within a tenant, so it is stored once. */
export function computeContentId({ cipher }: Store, tenant: string, sha256: string): string {
  return createNameUuid(`attachment:${cipher.hash(tenant, sha256).toString('hex')}`);
}

export function toPendingContent(content: Buffer): PendingContent {
  return { size: content.length, sha256: hash('sha256', content), remainder: content };
}

const INSERT_ATTACHMENT = `
  INSERT INTO attachments (id, size, details, expires_at) VALUES ($1, $2, $3, now() + $4 * interval '1 ms')
  ON CONFLICT ON CONSTRAINT attachments_pkey DO NOTHING RETURNING 1`;
const INSERT_CHUNK = 'INSERT INTO attachment_chunks (attachment_id, chunk_index, content) VALUES ($1, $2, $3)';
const DELETE_ATTACHMENT = 'DELETE FROM attachments WHERE id = $1';

/** Stores `content`, unless the id exists. Without a reference, the attachment is purged after `ttlMs`. */
export async function insertAttachment(
  tx: Transaction,
  { cipher }: Store,
  { tenant, attachmentId }: AttachmentRef,
  { size, sha256, staged, remainder }: PendingContent,
  ttlMs: number,
): Promise<void> {
  const details = cipher.encrypt(tenant, attachmentDetailsCodec, { sha256 });
  if ((await tx.query(INSERT_ATTACHMENT, attachmentId, size, details, ttlMs)).length > 0) {
    if (staged)
      tx.enqueueStatement(
        'UPDATE attachment_chunks SET attachment_id = $2 WHERE attachment_id = $1',
        staged.id,
        attachmentId,
      );
    for (let offset = 0; offset < remainder.length; offset += CHUNK_BYTES) {
      const ciphertext = cipher.encryptBytes(tenant, remainder.subarray(offset, offset + CHUNK_BYTES));
      tx.enqueueStatement(INSERT_CHUNK, attachmentId, (staged?.chunkCount ?? 0) + offset / CHUNK_BYTES, ciphertext);
    }
  }
  if (staged) tx.enqueueStatement(DELETE_ATTACHMENT, staged.id);
}

/**
 * Reads `source` while holding one chunk in memory, and passes the content to `commit`, which calls `insertAttachment`.
 * No database connection is held while `source` is awaited. If either throws, the written chunks are deleted.
 */
export async function storeContentStream<Result>(
  store: Store,
  tenant: string,
  source: AsyncIterable<Uint8Array>,
  commit: (content: PendingContent) => Promise<Result>,
): Promise<Result> {
  const staged = { id: randomUUID(), chunkCount: 0 };
  const hasher = createHash('sha256');
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
  let length = 0;

  async function writeChunk(): Promise<void> {
    const ciphertext = store.cipher.encryptBytes(tenant, buffer);
    const chunkIndex = staged.chunkCount++;
    await store.withTenantTransaction(tenant, (tx) => {
      if (chunkIndex === 0) tx.enqueueStatement(INSERT_ATTACHMENT, staged.id, null, null, STAGING_TTL_MS);
      tx.enqueueStatement(INSERT_CHUNK, staged.id, chunkIndex, ciphertext);
    });
    length = 0;
  }

  try {
    for await (const bytes of source) {
      hasher.update(bytes);
      for (let offset = 0; offset < bytes.length;) {
        if (length === CHUNK_BYTES) await writeChunk();
        const slice = bytes.subarray(offset, offset + CHUNK_BYTES - length);
        buffer.set(slice, length);
        length += slice.length;
        offset += slice.length;
      }
    }
    return await commit({
      size: staged.chunkCount * CHUNK_BYTES + length,
      sha256: hasher.digest('hex'),
      staged: staged.chunkCount > 0 ? staged : undefined,
      remainder: buffer.subarray(0, length),
    });
  } catch (error) {
    // If this fails too, the purge deletes the chunks.
    if (staged.chunkCount > 0) await store.queryAsTenant(tenant, DELETE_ATTACHMENT, staged.id).catch(() => {});
    throw error;
  }
}

/** Returns those of `ids` that exist, by id. */
export async function findAttachments(
  store: Store,
  tenant: string,
  ids: readonly string[],
): Promise<Map<string, StoredAttachment>> {
  if (ids.length === 0) return new Map();
  const rows = await store.queryAsTenant<{ id: string; size: number; details: Buffer }>(
    tenant,
    'SELECT id, size, details FROM attachments WHERE id = ANY($1) AND size IS NOT NULL',
    ids,
  );
  return new Map(
    rows.map(({ id, size, details }) => [
      id,
      { attachmentId: id, size, ...store.cipher.decrypt(tenant, attachmentDetailsCodec, details) },
    ]),
  );
}

/** Returns undefined if the content is missing, or does not have the expected hash. */
export async function readAttachmentContent(
  store: Store,
  tenant: string,
  { attachmentId, size, sha256 }: StoredAttachment,
): Promise<Buffer | undefined> {
  const content = Buffer.allocUnsafe(size);
  for (let offset = 0; offset < size; offset += CHUNK_BYTES) {
    const [chunk] = await store.queryAsTenant<{ content: Buffer }>(
      tenant,
      'SELECT content FROM attachment_chunks WHERE attachment_id = $1 AND chunk_index = $2',
      attachmentId,
      offset / CHUNK_BYTES,
    );
    if (!chunk) return undefined;
    store.cipher.decryptBytes(tenant, chunk.content).copy(content, offset);
  }
  return hash('sha256', content) === sha256 ? content : undefined;
}
