// A copy is a cc or bcc address. What happens to it never changes the delivery's status or the main recipient's address.

import { isHtmlChannel } from '../../channels/channels.ts';
import type { CopyRejection, SendFailure } from '../../providers/gateway.ts';
import { maskAddress } from '../../recipients/addresses.ts';
import { hasCopies, listCopies, removeCopies } from '../email-options.ts';
import type { Delivery } from '../notification.ts';
import type { CopyOutcome, NotificationUnitOfWork, StoredReceipt } from '../unit-of-work.ts';

/** The masked address is part of `reason`, which erasure removes. */
function recordCopyOutcome(
  { timeline }: NotificationUnitOfWork,
  { channel }: Delivery,
  address: string | undefined,
  outcome: CopyOutcome,
  errorText?: string,
): void {
  const subject = address ? maskAddress(address) : 'The gateway named no recipient';
  timeline.push({ type: 'copy', channel, outcome, reason: errorText ? `${subject}: ${errorText}` : subject });
}

/** Removes those of `addresses` that are still copies of the delivery's message. */
export function omitCopies(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  addresses: readonly string[],
  cause: 'suppressed' | 'rejected',
  errorText?: string,
): void {
  const message = unitOfWork.getMessage(delivery);
  const omitted = message ? listCopies(message).filter((address) => addresses.includes(address)) : [];
  if (!message || omitted.length === 0) return;
  unitOfWork.setMessage(delivery, {
    ...message,
    email: removeCopies(message.email, omitted),
    omittedCopies: [...(message.omittedCopies ?? []), ...omitted],
  });
  for (const address of omitted) recordCopyOutcome(unitOfWork, delivery, address, cause, errorText);
}

/** Ignores an address that is not a copy, so that a gateway's response cannot suppress an arbitrary address. */
export function applyCopyRejection(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  { address, reason, isDeadAddress }: CopyRejection,
): void {
  const copy = listCopies(unitOfWork.getMessage(delivery) ?? {}).find((item) => item === address.toLowerCase());
  if (!copy) return;
  omitCopies(unitOfWork, delivery, [copy], 'rejected', reason);
  if (isDeadAddress)
    unitOfWork.suppressions.push({ address: copy, channel: delivery.channel, source: 'gateway', reason });
}

/**
 * Handles a `dead-address` result that may concern a copy, by removing that copy, or all of them if the gateway does not
 * identify it. Returns true if it did, so that the email must be sent again.
 */
export function omitRejectedCopies(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  { outcome, reason, address: reportedAddress }: SendFailure,
): boolean {
  const message = outcome === 'dead-address' ? unitOfWork.getMessage(delivery) : undefined;
  const address = reportedAddress?.toLowerCase();
  if (!message || !hasCopies(message) || address === message.to?.address) return false;
  const copies = listCopies(message);
  if (address && copies.includes(address))
    applyCopyRejection(unitOfWork, delivery, { address, reason, isDeadAddress: true });
  else omitCopies(unitOfWork, delivery, copies, 'rejected', `The gateway rejected an unidentified address: ${reason}`);
  return true;
}

/** Applies a receipt that is not known to concern the main recipient. Returns false for any other receipt. */
export function applyCopyReceipt(
  unitOfWork: NotificationUnitOfWork,
  delivery: Delivery,
  { kind, isOptOut, matchesAddress }: StoredReceipt,
  errorText: string | undefined,
): boolean {
  const message = isHtmlChannel(delivery.channel) ? unitOfWork.getMessage(delivery) : undefined;
  if (!message?.email || !message.to || matchesAddress?.(message.to.address)) return false;
  // An omitted copy can have received an earlier attempt whose outcome is unknown.
  const address = matchesAddress && [...listCopies(message), ...(message.omittedCopies ?? [])].find(matchesAddress);
  const concernsWholeMessage = !matchesAddress && (kind === 'delivery' || kind === 'send-failure');
  if (!address && (!hasCopies(message) || concernsWholeMessage)) return false;

  recordCopyOutcome(unitOfWork, delivery, address, kind, errorText);
  if (address && (isOptOut || kind === 'permanent-bounce' || kind === 'complaint')) {
    const source = isOptOut ? 'opt-out' : kind === 'complaint' ? 'complaint' : 'bounce';
    const reason = `The ${kind} receipt of a copy${errorText ? `: ${errorText}` : ''}`;
    unitOfWork.suppressions.push({ address, channel: delivery.channel, source, reason });
  }
  return true;
}
