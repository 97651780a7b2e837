import { UnauthenticatedError, UnavailableError } from '../../domain/errors.ts';
import { handOverToWorkflow } from '../../domain/notification/lifecycle/backpressure.ts';
import { applyPendingReceipts } from '../../domain/notification/lifecycle/receipts.ts';
import type { NotificationRef } from '../../domain/notification/notification.ts';
import { createSnapshot } from '../../domain/notification/snapshot.ts';
import type { Receipt } from '../../domain/providers/gateway.ts';
import type { ProviderAccount } from '../../domain/providers/provider-account.ts';
import { selectReceiptHealthEvent } from '../../domain/providers/provider-health.ts';
import type { WebhookParseResult, WebhookReply, WebhookRequest } from '../../providers/provider.ts';
import { recordHealthEvent } from '../../store/providers/health-events.ts';
import { findNotificationsWithPendingReceipts, storeReceipts } from '../../store/providers/receipts.ts';
import { metrics } from '../../telemetry/metrics.ts';
import type { ServiceContext } from '../context.ts';
import { receiveReplies } from '../replies/receive-replies.ts';

export const WEBHOOK_RESULTS = ['ACCEPTED', 'DUPLICATE', 'IGNORED'] as const;
export type WebhookResult = (typeof WEBHOOK_RESULTS)[number];

export interface WebhookResponse {
  result: WebhookResult;
  reply?: WebhookReply;
}

export interface InboundWebhook extends Omit<WebhookRequest, 'url'> {
  /** What follows the provider's webhook URL: a path segment, a query string, both or neither. */
  urlSuffix: string;
}

/** Applies a notification's stored receipts, and signals its workflow if it has one of its own. */
export async function applyReceiptsAndSignal({ store, signal }: ServiceContext, ref: NotificationRef): Promise<void> {
  const update = await store.updateNotification(ref, (unitOfWork) => {
    const kinds = unitOfWork.receipts.map(({ kind }) => kind);
    applyPendingReceipts(unitOfWork);
    if (!handOverToWorkflow(unitOfWork)) return undefined;
    const bounced = kinds.some((kind) => kind === 'bounce' || kind === 'permanent-bounce' || kind === 'send-failure');
    return kinds.some((kind) => kind !== 'complaint') ? { bounced, snapshot: createSnapshot(unitOfWork) } : undefined;
  });
  if (update) signal(ref, update.bounced ? 'bounce' : 'delivery', update.snapshot);
}

async function applyReceipts(
  context: ServiceContext,
  tenant: string,
  providerId: string,
  receipts: Receipt[],
): Promise<void> {
  try {
    await Promise.all(
      Array.from(new Set(receipts.map(({ messageId }) => messageId)), async (messageId) => {
        const refs = await findNotificationsWithPendingReceipts(context.store, tenant, { providerId, messageId });
        await Promise.all(refs.map((ref) => applyReceiptsAndSignal(context, ref)));
      }),
    );
  } catch (error) {
    context.log.warn({ err: error, tenant, providerId }, 'Failed to apply a stored receipt; the reconciler will retry');
  }
}

async function verifyAndParseWebhook(
  { gateways }: ServiceContext,
  account: ProviderAccount,
  { urlSuffix, ...request }: InboundWebhook,
): Promise<WebhookParseResult & Pick<ProviderAccount, 'channels'>> {
  for (const { gateway, channels } of gateways.getCurrentAndRetiredGateways(account)) {
    const parsed = await gateway
      .parseWebhook?.({ ...request, url: gateways.getWebhookUrl(account) + urlSuffix })
      .catch((cause) => {
        throw new UnavailableError('Signature verification is temporarily unavailable; retry later', { cause });
      });
    if (parsed && parsed.status !== 'bad-signature') return { ...parsed, channels };
  }
  return { status: 'bad-signature', channels: [] };
}

async function receiveForAccount(
  context: ServiceContext,
  tenant: string,
  account: ProviderAccount,
  webhook: InboundWebhook,
): Promise<WebhookResponse | undefined> {
  const { store, log } = context;
  const parsed = await verifyAndParseWebhook(context, account, webhook);
  if (parsed.status === 'bad-signature') return undefined;
  if (parsed.status === 'ignored') {
    log.warn({ tenant, provider: account.name, reason: parsed.reason }, 'A signed webhook was ignored');
    return { result: 'IGNORED' };
  }
  const { receipts, consents = [], replies = [], reply, channels } = parsed;
  const insertedCount = await storeReceipts(store, tenant, { ...account, channels }, receipts, consents);
  recordHealthEvent(store, tenant, account.id, 'receipt');
  const healthEvent = insertedCount > 0 ? selectReceiptHealthEvent(receipts) : undefined;
  if (healthEvent) recordHealthEvent(store, tenant, account.id, healthEvent);
  await applyReceipts(context, tenant, account.id, receipts);
  const newReplyCount = await receiveReplies(context, tenant, { ...account, channels }, replies);
  const isDuplicate =
    receipts.length + replies.length > 0 && insertedCount + newReplyCount === 0 && consents.length === 0;
  return { result: isDuplicate ? 'DUPLICATE' : 'ACCEPTED', reply };
}

/**
 * Stores a webhook's receipts under every account whose secret signed it. Two accounts can share a secret, and an
 * early receipt does not identify which of them sent the message.
 */
export async function receiveWebhook(
  context: ServiceContext,
  tenant: string,
  accounts: readonly ProviderAccount[],
  webhook: InboundWebhook,
): Promise<WebhookResponse> {
  const responses = await Promise.all(accounts.map((account) => receiveForAccount(context, tenant, account, webhook)));
  const response = responses.find((candidate) => candidate?.result === 'ACCEPTED') ?? responses.find(Boolean);
  for (const type of new Set(accounts.map((account) => account.type)))
    metrics.webhooks.inc({ type, result: response?.result ?? 'BAD_SIGNATURE' });
  if (response) return response;
  for (const account of accounts) recordHealthEvent(context.store, tenant, account.id, 'bad-signature');
  throw new UnauthenticatedError('The signature is missing or invalid');
}
