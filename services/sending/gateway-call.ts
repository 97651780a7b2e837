import { computeGatewayIdempotencyKey } from '../../domain/notification/ids.ts';
import type { Delivery, DeliveryKey, Notification } from '../../domain/notification/notification.ts';
import type { RenderedMessage } from '../../domain/notification/unit-of-work.ts';
import type { RedactedSendResult } from '../../domain/providers/gateway.ts';
import { redactGatewayError } from '../../domain/providers/gateway-errors.ts';
import type { ProviderAccount } from '../../domain/providers/provider-account.ts';
import type { GatewayConnection, OutgoingAttachment } from '../../providers/provider.ts';
import type { WorkerContext } from '../worker-context.ts';
import { buildEmailHtml, type EmailContext } from './email-html.ts';

export interface OutgoingMessage {
  tenant: string;
  key: DeliveryKey;
  /** Absent for a test message. */
  delivery?: Pick<Delivery, 'asyncFailureProviderIds'>;
  account: ProviderAccount;
  message: RenderedMessage;
  notification: EmailContext['notification'] & Pick<Notification, 'id' | 'sensitive' | 'expiresAt'>;
  resolvedPartyId: string | null;
  recipientReference: string;
  /** A reserved connection of `account` to send on. */
  connection?: GatewayConnection;
  /** The content of `message.attachments`. */
  attachments?: OutgoingAttachment[];
}

/**
 * Builds the request and returns a function that makes the gateway call, so that a caller can time the call alone.
 * A failure's `reason` is redacted, so it can be stored unencrypted.
 */
export async function prepareGatewayCall(
  { store, gateways }: Pick<WorkerContext, 'store' | 'gateways'>,
  {
    tenant,
    key,
    delivery,
    account,
    message,
    notification,
    resolvedPartyId,
    recipientReference,
    connection,
    attachments,
  }: OutgoingMessage,
): Promise<() => Promise<RedactedSendResult>> {
  const emailContext = { tenant, publicUrl: gateways.getPublicUrl(), notification, resolvedPartyId };
  const request = {
    ...message.content,
    ...message.email,
    attachments,
    ...(await buildEmailHtml(store, emailContext, message)),
    brand: message.emailLayout?.brand,
    channel: key.channel,
    address: message.to?.address ?? '',
    webPushKeys: message.to?.keys,
    idempotencyKey: computeGatewayIdempotencyKey({ tenant, id: notification.id }, key),
    asyncFailureCount: delivery?.asyncFailureProviderIds.length,
    notificationId: notification.id,
    recipientReference,
    expiresAt: notification.expiresAt,
  };
  const gateway = connection ?? gateways.getGateway(account);
  return async () => {
    const result = await gateway.send(request);
    if (result.outcome === 'accepted') {
      for (const rejection of result.rejectedCopies ?? [])
        rejection.reason = redactGatewayError(rejection, message, notification.sensitive);
      return result;
    }
    const { httpStatus: _httpStatus, ...failure } = result;
    return { ...failure, reason: redactGatewayError(result, message, notification.sensitive) };
  };
}
