import { z } from 'zod';
import type { Channel } from '../../domain/channels/channels.ts';
import type { Page, PageRequest } from '../../domain/notification/views.ts';
import { replyContentCodec } from '../codecs/replies.ts';
import { bigintStringSchema, buildPage, decodeCursor } from '../database/pagination.ts';
import type { Store } from '../store.ts';

export interface Reply {
  replyId: string;
  channel: Channel;
  provider: string;
  partyId: string | null;
  notificationId: string | null;
  runId: string | null;
  receivedAt: Date;
  from?: string;
  text?: string;
}

/** Newest first. `from` and `text` are decrypted only if `includesContent` is true. */
export async function listReplies(
  store: Store,
  tenant: string,
  { limit, cursor, ...equalityFilters }: PageRequest & { partyId?: string; notificationId?: string },
  includesContent: boolean,
): Promise<Page<Reply>> {
  const [before] = decodeCursor(cursor, z.tuple([bigintStringSchema])) ?? [];
  const rows = await store.withTenantPrisma(tenant, (prisma) =>
    prisma.reply.findMany({
      where: { ...equalityFilters, insertOrder: { lt: before } },
      orderBy: { insertOrder: 'desc' },
      take: limit + 1,
    }),
  );
  return buildPage(
    rows,
    limit,
    ({ id, channel, providerName, partyId, notificationId, runId, receivedAt, content }) => ({
      replyId: id,
      channel: channel as Channel,
      provider: providerName,
      partyId,
      notificationId,
      runId,
      receivedAt,
      ...(includesContent && store.cipher.decrypt(tenant, replyContentCodec, content)),
    }),
    (row) => [row.insertOrder],
  );
}
