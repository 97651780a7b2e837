import { NotFoundError } from '../../../domain/errors.ts';
import { isUrlAddress } from '../../../domain/recipients/address-masking.ts';
import { maskAddressesIn } from '../../../domain/recipients/addresses.ts';
import type { Caller } from '../../../domain/tenants/tenant.ts';
import {
  liftSuppression,
  listSuppressions,
  type Suppression,
  suppressAddress,
} from '../../../store/recipients/suppressions.ts';
import { maskUnlessAuthorized, normalizeAddressOrThrow } from '../../addresses.ts';
import { defineRoute, type Route } from '../../route.ts';
import { createPageSchema } from '../common-schemas.ts';
import {
  liftSuppressionBody,
  listSuppressionsQuery,
  suppressAddressBody,
  suppressionParams,
  suppressionSchema,
} from './schemas.ts';

function toSuppressionView(caller: Caller, suppression: Suppression): Suppression {
  const { address, reason, liftReason } = suppression;
  if (caller.scopes.includes('reveal') && !isUrlAddress(address)) return suppression;
  return {
    ...suppression,
    address: maskUnlessAuthorized(caller, address),
    reason: maskAddressesIn(reason, [address]),
    liftReason: liftReason && maskAddressesIn(liftReason, [address]),
  };
}

export const suppressionRoutes: Route[] = [
  defineRoute({
    method: 'get',
    path: '/suppressions',
    name: 'listSuppressions',
    summary: 'List suppressed addresses, newest first',
    scope: 'read',
    audit: 'reveal',
    query: listSuppressionsQuery,
    response: createPageSchema(suppressionSchema),
    errorCodes: ['CC-NOT-1005'],
    async handle({ store, tenant, caller, query }) {
      const address =
        query.address === undefined ? undefined : await normalizeAddressOrThrow(store, tenant, query.address);
      const resultPage = await listSuppressions(store, tenant, { ...query, address });
      return { ...resultPage, items: resultPage.items.map((item) => toSuppressionView(caller, item)) };
    },
  }),
  defineRoute({
    method: 'post',
    path: '/suppressions',
    name: 'suppressAddress',
    summary: 'Suppress an address',
    scope: 'manage',
    body: suppressAddressBody,
    status: 201,
    response: suppressionSchema,
    errorCodes: ['CC-NOT-1005'],
    async handle({ store, tenant, caller, body }) {
      const address = await normalizeAddressOrThrow(store, tenant, body.address);
      const suppression = await suppressAddress(store, tenant, { address, reason: body.reason, source: 'manual' });
      return toSuppressionView(caller, suppression);
    },
  }),
  defineRoute({
    method: 'post',
    path: '/suppressions/:suppressionId/lift',
    name: 'liftSuppression',
    summary: 'Lift a suppression',
    scope: 'manage',
    params: suppressionParams,
    body: liftSuppressionBody,
    response: suppressionSchema,
    async handle({ store, tenant, caller, params, body }) {
      const lifted = await liftSuppression(store, tenant, params.suppressionId, body.reason);
      if (!lifted) throw new NotFoundError('The active suppression was not found');
      return toSuppressionView(caller, lifted);
    },
  }),
];
