import { type Request, type Response, Router } from 'express';
import { z } from 'zod';
import { NotFoundError } from '../../../domain/errors.ts';
import type { ProviderAccount } from '../../../domain/providers/provider-account.ts';
import { DEFAULT_TENANT } from '../../../domain/tenants/tenant.ts';
import { getProviderType } from '../../../providers/registry.ts';
import type { ServiceContext } from '../../../services/context.ts';
import { receiveWebhook } from '../../../services/receipts/receive-webhook.ts';
import { findProviderTenant } from '../../../store/providers/providers.ts';
import { listReceiptProviders } from '../../../store/tenants/tenant-config.ts';
import { readRawBody, UNAUTHENTICATED_BODY_LIMITS } from '../../middleware/body.ts';
import { reserveBody } from '../../middleware/body-budget.ts';
import { createMethodNotAllowedHandler } from '../../middleware/method-not-allowed.ts';
import { sendJson } from '../../send-json.ts';

/** Receives receipts from gateways. The adapter authenticates each request, usually by a signature of its raw body. */
export function createProviderWebhookRouter(serviceContext: ServiceContext): Router {
  async function handleWebhook(
    request: Request,
    response: Response,
    tenant: string,
    accounts: ProviderAccount[],
  ): Promise<void> {
    const maxBytes = Math.max(
      UNAUTHENTICATED_BODY_LIMITS.maxBytes,
      ...accounts.map((account) => getProviderType(account).maxWebhookBytes ?? 0),
    );
    const { secret } = request.params;
    const pathSuffix = secret ? `/${encodeURIComponent(String(secret))}` : '';
    using bodyReservation = reserveBody('webhook', tenant);
    const { result, reply } = await receiveWebhook(serviceContext, tenant, accounts, {
      urlSuffix: pathSuffix + (/\?.*/.exec(request.originalUrl)?.[0] ?? ''),
      headers: request.headers as Record<string, string | undefined>,
      body: await readRawBody(request, bodyReservation, { ...UNAUTHENTICATED_BODY_LIMITS, maxBytes }),
    });
    if (reply) response.status(200).type(reply.contentType).send(reply.body);
    else sendJson(response, 200, { result });
  }

  async function handleProviderWebhook(request: Request, response: Response): Promise<void> {
    const providerId = z.guid().safeParse(request.params.providerId).data;
    const tenant = providerId && (await findProviderTenant(serviceContext.store, providerId));
    const account =
      tenant && (await listReceiptProviders(serviceContext.store, tenant)).find(({ id }) => id === providerId);
    if (!account) throw new NotFoundError('The provider was not found');
    await handleWebhook(request, response, tenant, [account]);
  }

  return Router()
    .post('/webhooks/:providerId', handleProviderWebhook)
    .get('/webhooks/:providerId/:secret', handleProviderWebhook)
    .all('/webhooks/:providerId/:secret', createMethodNotAllowedHandler('get'))
    .post('/notifications/surenotify/webhook', async (request, response) => {
      const providers = await listReceiptProviders(serviceContext.store, DEFAULT_TENANT);
      const accounts = providers.filter(({ type }) => type === 'surenotify');
      await handleWebhook(request, response, DEFAULT_TENANT, accounts);
    })
    .all(['/webhooks/:providerId', '/notifications/surenotify/webhook'], createMethodNotAllowedHandler('post'));
}
