import type { NotificationRef } from '../../domain/notification/notification.ts';
import type { ConsentChange, Receipt } from '../../domain/providers/gateway.ts';
import type { ProviderAccount } from '../../domain/providers/provider-account.ts';
import { maskAddressesIn } from '../../domain/recipients/addresses.ts';
import { receiptDetailsCodec } from '../codecs/events.ts';
import { createBatchedOperation } from '../database/batched-operation.ts';
import { applyConsentChange } from '../recipients/suppressions.ts';
import type { Store } from '../store.ts';
import { encodeOccurrence } from './receipt-address.ts';

interface GatewayReport {
  account: ProviderAccount;
  receipts: readonly Receipt[];
  consents: readonly ConsentChange[];
}

// In key order, so that concurrent inserts of the same receipts cannot deadlock. Returns the input index of each new row.
const INSERT_RECEIPTS = `
  WITH input AS (
    SELECT * FROM unnest($1::uuid[], $2::text[], $3::text[], $4::text[], $5::bytea[], $6::boolean[])
      WITH ORDINALITY AS input(provider_id, message_id, kind, occurrence, details, is_opt_out, ordinal)
  ), inserted AS (
    INSERT INTO receipts (provider_id, message_id, kind, occurrence, details, is_opt_out)
    SELECT provider_id, message_id, kind, occurrence, details, is_opt_out FROM input ORDER BY 1, 2, 3, 4, ordinal
    ON CONFLICT ON CONSTRAINT receipts_pkey DO NOTHING RETURNING provider_id, message_id, kind, occurrence)
  SELECT min(ordinal)::integer - 1 AS index FROM input JOIN inserted USING (provider_id, message_id, kind, occurrence)
  GROUP BY provider_id, message_id, kind, occurrence`;

const storeReport = createBatchedOperation<Store, GatewayReport, number>(async (store, tenant, reports) => {
  const rows = reports.flatMap((report) => report.receipts.map((receipt) => ({ report, ...receipt })));
  const { inserted } = await store.withTenantTransaction(tenant, (tx) => {
    for (const { account, consents } of reports) {
      for (const consent of consents)
        for (const channel of account.channels) applyConsentChange(tx, store.cipher, tenant, channel, consent);
    }
    return {
      inserted: tx.query<{ index: number }>(
        INSERT_RECEIPTS,
        rows.map(({ report }) => report.account.id),
        rows.map(({ messageId }) => messageId),
        rows.map(({ kind }) => kind),
        rows.map((receipt) => encodeOccurrence(store.cipher, tenant, receipt)),
        rows.map(({ reason }) =>
          store.cipher.encrypt(tenant, receiptDetailsCodec, { reason: reason && maskAddressesIn(reason, []) }),
        ),
        rows.map(({ isOptOut = false }) => isOptOut),
      ),
    };
  });
  const insertedByReport = Map.groupBy(await inserted, ({ index }) => rows[index]?.report);
  return reports.map((report) => insertedByReport.get(report)?.length ?? 0);
});

/** Returns the number of receipts that were not already stored. Concurrent calls share a transaction. */
export function storeReceipts(
  store: Store,
  tenant: string,
  account: ProviderAccount,
  receipts: readonly Receipt[],
  consents: readonly ConsentChange[] = [],
): Promise<number> {
  return storeReport(store, tenant, { account, receipts, consents });
}

// The sender and the webhook handler each run this after their own commit, so at least one sees the other's write.
const SELECT_NOTIFICATIONS_WITH_PENDING_RECEIPTS = `
  SELECT ordinal::integer - 1 AS index, d.notification_id AS id,
    (SELECT group_id IS NOT NULL FROM queue q WHERE q.notification_id = d.notification_id) AS "isGrouped"
  FROM unnest($1::uuid[], $2::text[]) WITH ORDINALITY AS m(provider_id, message_id, ordinal),
    LATERAL (SELECT m.provider_id, m.message_id FROM receipts
      WHERE provider_id = m.provider_id AND message_id = m.message_id AND applied IS NOT TRUE LIMIT 1) r,
    LATERAL (SELECT DISTINCT notification_id FROM deliveries WHERE provider_id = r.provider_id AND message_id = r.message_id) d`;

/** Returns the notifications that sent a provider's `messageId`, if it has an unapplied receipt. */
export const findNotificationsWithPendingReceipts = createBatchedOperation<
  Store,
  { providerId: string; messageId: string },
  NotificationRef[]
>(async (store, tenant, messages) => {
  const rows = await store.queryAsTenant<{ index: number; id: string; isGrouped: boolean | null }>(
    tenant,
    SELECT_NOTIFICATIONS_WITH_PENDING_RECEIPTS,
    messages.map(({ providerId }) => providerId),
    messages.map(({ messageId }) => messageId),
  );
  const rowsByIndex = Map.groupBy(rows, ({ index }) => index);
  return messages.map((_message, index) =>
    (rowsByIndex.get(index) ?? []).map(({ id, isGrouped }) => ({ tenant, id, isGrouped: isGrouped || undefined })),
  );
});
