import { getAwaitedReply } from '../../domain/journeys/awaited-reply.ts';
import type { WaitStep } from '../../domain/journeys/definition.ts';
import type { StepInputs, WaitResult } from '../../domain/journeys/interpreter.ts';
import type { RunData } from '../../domain/journeys/run.ts';
import { resolveRecipient } from '../../domain/notification/delivery-messages.ts';
import { lookUpRecipient } from '../../providers/recipient-directory.ts';
import { readEngagements } from '../../store/engagements/engagements.ts';
import { subscribeToResult } from '../../store/journeys/run-notifications.ts';
import type { RunSnapshot } from '../../store/journeys/run-snapshots.ts';
import { findRecipients } from '../../store/recipients/recipients.ts';
import { readStepReply } from '../../store/replies/awaited-replies.ts';
import type { Store } from '../../store/store.ts';
import { getTenantConfig } from '../../store/tenants/tenant-config.ts';
import type { ServiceContext } from '../context.ts';

export type RecipientInputs = Pick<StepInputs, 'recipient' | 'timeZone'>;

/** Resolves the run's recipient as a notification would. `beforeLookup` runs if the directory must be called. */
export async function loadRecipient(
  { store, gateways }: ServiceContext,
  tenant: string,
  { request, event }: RunData,
  beforeLookup?: () => Promise<void>,
): Promise<RecipientInputs | { error: string }> {
  const { profile, directory } = await getTenantConfig(store, tenant);
  const identity = { partyId: request.partyId, accountId: request.accountId, ...event };
  const [storedRecipient] = await findRecipients(store, tenant, [identity]);
  let recipient = resolveRecipient({ ...request, templateCode: '' }, storedRecipient, profile.region);
  if (!recipient && directory && Object.values(identity).some(Boolean)) {
    await beforeLookup?.();
    const result = await lookUpRecipient(gateways.egress, directory, identity, profile.region);
    if (result.outcome === 'failed') return { error: `The directory lookup failed: ${result.reason}` };
    if (result.outcome === 'found') recipient = result.recipient;
  }
  return { recipient, timeZone: recipient?.timeZone ?? profile.timeZone };
}

/** Returns the engagement, result or reply that `step` waits for, if it has arrived. */
export async function loadWaitResult(
  store: Store,
  { ref, program, run }: RunSnapshot,
  { for: target }: WaitStep,
): Promise<WaitResult | undefined> {
  const { tenant } = ref;
  const replyKey = target.reply && getAwaitedReply(program, run)?.key;
  if (replyKey) {
    const reply = await store.withTenantTransaction(tenant, (tx) =>
      readStepReply(tx, store.cipher, tenant, { runId: ref.id, stepId: replyKey }),
    );
    return reply && { receivedAt: reply.receivedAt.getTime(), output: { text: reply.text } };
  }
  const notificationId = target.step && run.state.steps[target.step]?.notificationId;
  if (!notificationId) return undefined;
  if (target.result) return subscribeToResult(store, ref, notificationId);
  const times = await readEngagements(store, { tenant, id: notificationId });
  const engagedAt = target.engagement === 'seen' ? times?.seenAt : times?.clickedAt;
  return engagedAt ? { receivedAt: engagedAt.getTime(), output: {} } : undefined;
}
