import { normalizeReplyText } from '../../domain/replies/reply.ts';
import { replyContentCodec } from '../codecs/replies.ts';
import type { FieldCipher } from '../crypto/field-cipher.ts';
import type { Transaction } from '../database/database.ts';

/** A journey step that waits for a reply. */
export interface ReplyStepRef {
  runId: string;
  stepId: string;
}

const INSERT_AWAITED_REPLIES = `
  INSERT INTO awaited_replies (run_id, step_id, notification_id)
  SELECT $1::uuid, $2::text, unnest($3::uuid[])
  WHERE NOT EXISTS (SELECT FROM replies WHERE run_id = $1 AND step_id = $2)
  ON CONFLICT ON CONSTRAINT awaited_replies_pkey DO NOTHING`;

/** Makes a reply to any of `notificationIds` answer the step. Does nothing if the step has its reply. */
export function insertAwaitedReplies(
  tx: Transaction,
  { runId, stepId }: ReplyStepRef,
  notificationIds: readonly string[],
): void {
  tx.enqueueStatement(INSERT_AWAITED_REPLIES, runId, stepId, notificationIds);
}

/** Ends the wait of one step, or of every step of the run. */
export function deleteAwaitedReplies(tx: Transaction, runId: string, stepId?: string): void {
  const sql = 'DELETE FROM awaited_replies WHERE run_id = $1 AND ($2::text IS NULL OR step_id = $2)';
  tx.enqueueStatement(sql, runId, stepId);
}

/** Ends the step's wait for a reply. Returns false if a concurrent reply or timeout ended it first. */
export async function claimReplyStep(tx: Transaction, { runId, stepId }: ReplyStepRef): Promise<boolean> {
  const sql = 'DELETE FROM awaited_replies WHERE run_id = $1 AND step_id = $2 RETURNING 1';
  return (await tx.query(sql, runId, stepId)).length > 0;
}

/** Returns the reply that answered the step, with its text normalized for comparison. */
export async function readStepReply(
  tx: Transaction,
  cipher: FieldCipher,
  tenant: string,
  { runId, stepId }: ReplyStepRef,
): Promise<{ replyId: string; text: string; receivedAt: Date } | undefined> {
  const [row] = await tx.query<{ replyId: string; content: Buffer; receivedAt: Date }>(
    `SELECT id AS "replyId", content, received_at AS "receivedAt" FROM replies
     WHERE run_id = $1 AND step_id = $2 ORDER BY written LIMIT 1`,
    runId,
    stepId,
  );
  if (!row) return undefined;
  const { text } = cipher.decrypt(tenant, replyContentCodec, row.content);
  return { replyId: row.replyId, text: normalizeReplyText(text), receivedAt: row.receivedAt };
}
