import { type Channel, getChannelDescriptor } from '../../domain/channels/channels.ts';
import { createNameUuid } from '../../domain/notification/ids.ts';
import type { ProviderAccount } from '../../domain/providers/provider-account.ts';
import { normalizeAddress } from '../../domain/recipients/addresses.ts';
import type { InboundReply } from '../../domain/replies/reply.ts';
import { insertReply } from '../../store/replies/insert-reply.ts';
import { getTenantConfig } from '../../store/tenants/tenant-config.ts';
import type { ServiceContext } from '../context.ts';

/** An `http` provider can serve several kinds of address. Returns all `channels` if none takes this kind by default. */
function selectReplyChannels(channels: readonly Channel[], address: string): readonly Channel[] {
  const field = address.includes('@') ? 'email' : address.startsWith('+') ? 'phone' : 'lineUserId';
  const matching = channels.filter((channel) => getChannelDescriptor(channel).addressField === field);
  return matching.length > 0 ? matching : channels;
}

/** Stores the replies in order. Returns the number that were not already stored. */
export async function receiveReplies(
  { store }: ServiceContext,
  tenant: string,
  account: Pick<ProviderAccount, 'id' | 'name' | 'channels'>,
  replies: readonly InboundReply[],
): Promise<number> {
  let insertedCount = 0;
  for (const reply of replies) {
    const { region } = (await getTenantConfig(store, tenant)).profile;
    // A sender that is not a valid address, such as a short code, matches no notification but is still listed.
    const from = normalizeAddress(reply.from, region) ?? reply.from;
    const isInserted = await insertReply(store, tenant, {
      ...reply,
      id: createNameUuid(`reply:${account.id}:${reply.id}`),
      from,
      providerName: account.name,
      channels: selectReplyChannels(account.channels, from),
    });
    if (isInserted) insertedCount++;
  }
  return insertedCount;
}
