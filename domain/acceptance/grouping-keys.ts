// The arguments of `toCanonicalJson` are hashed and stored. Changing one resets throttles and splits open digests.
import { parseDurationMs } from '../../lib/durations.ts';
import { ADDRESS_FIELDS } from '../channels/address-fields.ts';
import { InvalidVariablesError } from '../errors.ts';
import { getValueAtPath, toCanonicalJson } from '../json.ts';
import type { NotificationRequest } from '../notification/request.ts';
import { listAddresses, type Recipient } from '../recipients/recipient.ts';
import type { TemplatePolicy } from '../templates/template-policy.ts';
import type { DeliveryOptions } from './delivery-options.ts';

/** The inputs of a notification's throttle and digest keys. */
export interface GroupingInput {
  request: NotificationRequest;
  /** Identifies the recipient of an event that has no other identifier. */
  aggregateId: string | undefined;
  recipient: Recipient | undefined;
  policy: TemplatePolicy;
  templateRevision: number;
  options: DeliveryOptions;
}

export interface ThrottleRule {
  /** Identifies the template and the recipient. */
  subject: string;
  limit: number;
  perMs: number;
}

export interface DigestGrouping {
  /** Equal for all members of one digest. */
  group: string;
  windowMs: number;
}

/** Returns undefined if nothing identifies the recipient. */
function resolveRecipientIdentity({ request, aggregateId, recipient }: GroupingInput): object | undefined {
  const partyId = request.partyId ?? recipient?.partyId;
  if (partyId) return { partyId };
  if (request.accountId) return { accountId: request.accountId };
  const address = recipient && listAddresses(recipient)[0];
  if (address) return { address };
  return aggregateId ? { aggregateId } : undefined;
}

export function buildThrottleRule(input: GroupingInput): ThrottleRule | undefined {
  const { request, policy, options } = input;
  const identity = policy.throttle && resolveRecipientIdentity(input);
  const isExempt = options.priority === 'critical' || policy.priority === 'critical' || policy.mandatory;
  if (!policy.throttle || !identity || isExempt) return undefined;
  const { limit, per } = policy.throttle;
  return { subject: toCanonicalJson([request.templateCode, identity]), limit, perMs: parseDurationMs(per) };
}

/** Returns undefined if the notification is sent individually. Critical and sensitive notifications always are. */
export function buildDigestGrouping(input: GroupingInput): DigestGrouping | undefined {
  const { request, policy, templateRevision, options, recipient } = input;
  const identity = policy.digest && resolveRecipientIdentity(input);
  if (!policy.digest || !identity || options.priority === 'critical' || options.sensitive) return undefined;
  // The attachments of several members could exceed the size limit, and one failed fetch would delay them all.
  if (request.attachments?.length) return undefined;
  const { templateCode, variables, to, language, preferredChannels } = request;
  const keyPath = policy.digest.key;
  const key = keyPath ? getValueAtPath(variables, keyPath) : '';
  if (key === undefined) {
    const message = "is missing, and is required by the template's digest.key";
    throw new InvalidVariablesError(`${keyPath} ${message}`, {
      issues: [{ path: `variables.${keyPath}`, code: 'required', message }],
    });
  }
  // One digest has a single set of addresses and channels and a single revision, so these are part of the group key.
  const addresses: Recipient = (to && recipient) ?? {};
  const deliveryFields = {
    ...Object.fromEntries(ADDRESS_FIELDS.map((field) => [field, addresses[field]])),
    language,
    mode: options.mode,
    emailOptions: request.email,
    channels: preferredChannels?.toSorted(),
  };
  const group = toCanonicalJson([templateCode, templateRevision, identity, key, deliveryFields]);
  return { group, windowMs: parseDurationMs(policy.digest.window) };
}
