import { InvalidRequestError, NotFoundError } from '../../../domain/errors.ts';
import { isMaskedAddress, maskAddress, maskUrlAddress } from '../../../domain/recipients/address-masking.ts';
import { normalizeAddresses } from '../../../domain/recipients/addresses.ts';
import type { WebPushSubscription } from '../../../domain/recipients/destination-urls.ts';
import type { Recipient } from '../../../domain/recipients/recipient.ts';
import type { Caller } from '../../../domain/tenants/tenant.ts';
import { erasePerson } from '../../../services/privacy/erasure.ts';
import { type RecipientRef, readRecipient, saveRecipient } from '../../../store/recipients/recipients.ts';
import type { Store } from '../../../store/store.ts';
import { getTenantConfig } from '../../../store/tenants/tenant-config.ts';
import { maskUnlessAuthorized } from '../../addresses.ts';
import { setEtag } from '../../headers.ts';
import { defineRoute, type Route } from '../../route.ts';
import { partyParams } from '../common-schemas.ts';
import { type RecipientView, recipientSchema, saveRecipientBody } from './schemas.ts';

function toRecipientView(caller: Caller, partyId: string, recipient: Recipient): RecipientView {
  const { phone, email, lineUserId, pushTokens, apnsTokens, webPushSubscriptions, chat } = recipient;
  const maskIfPresent = (address: string | undefined): string | undefined =>
    address && maskUnlessAuthorized(caller, address);
  return {
    partyId,
    ...recipient,
    phone: maskIfPresent(phone),
    email: maskIfPresent(email),
    lineUserId: maskIfPresent(lineUserId),
    pushTokens: pushTokens?.map((token) => maskUnlessAuthorized(caller, token)),
    apnsTokens: apnsTokens?.map((token) => maskUnlessAuthorized(caller, token)),
    webPushSubscriptions: caller.scopes.includes('reveal')
      ? webPushSubscriptions
      : webPushSubscriptions?.map(maskSubscription),
    chat: maskIfPresent(chat),
  };
}

function maskSubscription({ endpoint, expirationTime }: WebPushSubscription): WebPushSubscription {
  return { endpoint: maskAddress(endpoint), expirationTime, keys: { p256dh: '***', auth: '***' } };
}

/** No read returns a webhook URL, so its masked form stands for the stored one. Any other masked value is rejected later. */
async function restoreChatWebhookUrl(
  store: Store,
  ref: RecipientRef,
  chat: string | undefined,
): Promise<string | undefined> {
  if (chat === undefined || !isMaskedAddress(chat)) return chat;
  const storedChat = (await readRecipient(store, ref))?.value.chat;
  return storedChat !== undefined && maskUrlAddress(storedChat) === chat ? storedChat : chat;
}

export const recipientRoutes: Route[] = [
  defineRoute({
    method: 'put',
    path: '/recipients/:partyId',
    name: 'saveRecipient',
    summary: 'Create or replace a recipient',
    scope: 'manage',
    params: partyParams,
    body: saveRecipientBody,
    response: recipientSchema,
    errorCodes: ['CC-NOT-1005'],
    versioned: true,
    async handle({ store, tenant, caller, params: { partyId }, body, precondition, response }) {
      const { partyId: bodyPartyId = partyId, ...fields } = body;
      if (bodyPartyId !== partyId)
        throw new InvalidRequestError([
          { path: 'partyId', code: 'invalid', message: 'differs from the partyId in the path' },
        ]);
      const { profile } = await getTenantConfig(store, tenant);
      const chat = await restoreChatWebhookUrl(store, { tenant, partyId }, fields.chat);
      const recipient = { ...fields, ...normalizeAddresses({ ...fields, chat }, profile.region) };
      setEtag(response, await saveRecipient(store, { tenant, partyId }, recipient, precondition));
      return toRecipientView(caller, partyId, recipient);
    },
  }),
  defineRoute({
    method: 'get',
    path: '/recipients/:partyId',
    name: 'getRecipient',
    summary: 'Get a recipient',
    scope: 'read',
    audit: 'reveal',
    params: partyParams,
    response: recipientSchema,
    versioned: true,
    async handle({ store, tenant, caller, params: { partyId }, response }) {
      const recipient = await readRecipient(store, { tenant, partyId });
      if (!recipient) throw new NotFoundError('The recipient was not found');
      setEtag(response, recipient.etag);
      return toRecipientView(caller, partyId, recipient.value);
    },
  }),
  defineRoute({
    method: 'delete',
    path: '/recipients/:partyId',
    name: 'eraseRecipient',
    summary: "Erase a recipient's personal data; suppressions remain in effect",
    scope: 'manage',
    params: partyParams,
    status: 204,
    errorCodes: ['CC-PLT-4090'],
    versioned: true,
    handle: (context) =>
      erasePerson(context, { tenant: context.tenant, partyId: context.params.partyId }, context.precondition),
  }),
];
