import type { WorkloadSegment } from '../../domain/batches/workload.ts';
import { parsePartitionKey } from '../../domain/notification/queue-partition.ts';
import type { ProviderAccount } from '../../domain/providers/provider-account.ts';
import type { ValidatedRow } from './validate-rows.ts';

/** Returns the provider of each gateway call that the row is expected to make. */
function listCalledProviders({ result, messages }: ValidatedRow, accounts: readonly ProviderAccount[]): string[] {
  // The calls of a digest depend on how its members are grouped later.
  if (result.digestGroup) return [];
  const { providerNames } = parsePartitionKey(result.partitionKey);
  const primaryAccounts = accounts.filter(({ name }) => providerNames.includes(name));
  const addressedMessages = messages.filter(({ message }) => message.to);
  // If no message has an address, the addresses are looked up at send time.
  const calls = (addressedMessages.length > 0 ? addressedMessages : messages).flatMap(({ channel }) => {
    const account = primaryAccounts.find(({ channels }) => channels.includes(channel));
    return account ? { channel, providerName: account.name } : [];
  });
  return calls
    .filter(({ channel }) => result.mode === 'all' || channel === calls[0]?.channel)
    .map(({ providerName }) => providerName);
}

export function getRowWorkload(row: ValidatedRow, accounts: readonly ProviderAccount[]): WorkloadSegment {
  const { priority, lifetimeMs, heldUntil, storedRequest } = row.result;
  const { sendAt, expiresAt } = storedRequest.request;
  const releaseTime = heldUntil ?? sendAt;
  const releaseAt = releaseTime ? Math.max(0, Date.parse(releaseTime)) : 0;
  return {
    rowCount: 1,
    providerNames: listCalledProviders(row, accounts),
    priority,
    firstReleaseAt: releaseAt,
    lastReleaseAt: releaseAt,
    expiresAt: expiresAt ? Date.parse(expiresAt) : null,
    lifetimeMs,
  };
}
