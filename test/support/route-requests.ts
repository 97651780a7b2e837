// Builds requests for any route from its schemas, so that tests of all routes also cover routes added later.
import type { Route } from '../../api/route.ts';
import type { ApiClient, Json } from '../harness/api-client.ts';
import { buildCsvHeaders } from '../harness/batches.ts';
import { DELAY_STEPS } from './journeys.ts';
import { NOTE_REQUEST, SEEDED_RECIPIENT, type seedTenant, type TenantApiClient } from './seeded-tenant.ts';

export interface RouteRequests {
  /** Resource ids, keyed by path or query parameter name. */
  ids: Record<string, string>;
  getValidBodies(route: Route): (string | undefined)[];
}

export const formatRoute = ({ method, path }: Route) => `${method.toUpperCase()} ${path}`;

/** Returns the route's URL without filters, and one URL for each query filter that has a value in `ids`. */
export function buildRouteUrls(route: Route, ids: Record<string, string>): string[] {
  const path = route.path.replaceAll(/:(\w+)/g, (_, name) => {
    if (!ids[name]) throw new Error(`${formatRoute(route)} has a path parameter with no value in ids: ${name}`);
    return ids[name];
  });
  const filters = Object.keys((route.query as Json)?.shape ?? {}).filter((name) => ids[name]);
  const queries = [{}, ...filters.map((name) => ({ [name]: ids[name] as string }))];
  const validQueries = queries.filter((query) => route.query?.safeParse(query).success ?? true);
  if (validQueries.length === 0) throw new Error(`${formatRoute(route)} rejects every generated query`);
  return validQueries.map((query) => `${path}?${new URLSearchParams(query)}`);
}

/** Builds the ids and request bodies that refer to the resources of a seeded tenant. */
export function buildRouteRequests(
  owner: TenantApiClient,
  seedResult: Awaited<ReturnType<typeof seedTenant>>,
  rows: Json,
): RouteRequests {
  const ids = {
    notificationId: seedResult.bouncedId,
    batchId: seedResult.batchId,
    runId: seedResult.runId,
    attachmentId: rows.attachments[0].id,
    deadLetterId: rows.dead_letters[0].id,
    suppressionId: rows.suppressions[0].id,
    deliveryId: rows.webhook_deliveries[0].id,
    keyId: rows.api_keys[0].id,
    partyId: SEEDED_RECIPIENT.partyId,
    accountId: SEEDED_RECIPIENT.accountId,
    slug: owner.slug,
    name: 'main',
    code: 'NOTE',
    templateCode: 'NOTE',
    channel: 'SMS',
    locale: '*',
    topic: 'other',
  };
  /** Each route is called with every candidate that its body schema accepts. */
  const candidateBodies = [
    {},
    { ...NOTE_REQUEST, partyId: SEEDED_RECIPIENT.partyId },
    { cancellationKey: 'later' },
    { ids: [ids.deadLetterId] },
    { reason: 'STALE' },
    { address: SEEDED_RECIPIENT.email, reason: 'Requested by the recipient' },
    { preferences: [{ category: 'offers', enabled: true }] },
    { url: `${seedResult.receiver.url}/other` },
    { type: 'log', channels: ['SMS'], config: {} },
    { to: { phone: '+886900111222' } },
    { body: 'Other words' },
    { revision: rows.template_revisions[0].revision },
    { default: '1ms' },
    { brand: 'Other' },
    { steps: DELAY_STEPS },
    { name: 'other', correlationKey: 'other' },
    { kind: 'seen' },
    { topic: 'other', eventType: 'other' },
    { name: 'other', scopes: ['read'] },
    { slug: owner.slug, name: 'Other' },
  ];

  function getValidBodies(route: Route): (string | undefined)[] {
    if (!route.body) return [route.method === 'post' ? `partyId,note\n${SEEDED_RECIPIENT.partyId},x\n` : undefined];
    const validBodies = candidateBodies.filter((body) => route.body?.safeParse(body).success);
    if (validBodies.length === 0)
      throw new Error(`${formatRoute(route)} rejects every body in candidateBodies; add a valid one`);
    return validBodies.map((body) => JSON.stringify(body));
  }

  return { ids, getValidBodies };
}

export async function requestRoute(api: ApiClient, { method }: Route, url: string, body?: string) {
  const headers = { authorization: `Bearer ${api.apiKey}`, ...buildCsvHeaders() };
  const response = await fetch(`${api.url}/api/v1${url}`, { method: method.toUpperCase(), headers, body });
  if (!response.headers.get('content-type')?.includes('event-stream'))
    return { status: response.status, text: await response.text() };
  const reader = response.body?.getReader();
  const text = Buffer.from((await reader?.read())?.value ?? []).toString();
  await reader?.cancel();
  return { status: response.status, text };
}
