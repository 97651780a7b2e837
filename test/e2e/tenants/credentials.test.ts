import { randomUUID } from 'node:crypto';
import { exportJWK, exportSPKI, generateKeyPair, SignJWT, UnsecuredJWT } from 'jose';
import { afterAll, beforeAll, describe, expect } from 'vitest';
import { createOidcAuthenticator } from '../../../api/auth/oidc.ts';
import { type ApiClient, createApiClient } from '../../harness/api-client.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { startReceiver } from '../../support/http-receiver.ts';
import {
  createTenantTest,
  expectProblem,
  getIsoTimeFromNow,
  HOUR_MS,
  SMS_REQUEST,
  saveTemplateContent,
  sendAndWaitForResult,
  waitForGatewayCall,
} from '../../support/tenant-test.ts';
import { setUpTestServer } from '../../support/test-server.ts';

const [signingKeys, encryptionKeys, untrustedKeys] = await Promise.all(
  ['RS256', 'RSA-OAEP', 'RS256'].map((alg) => generateKeyPair(alg)),
);
const keys = [
  { ...(await exportJWK(encryptionKeys.publicKey)), kid: 'enc-1', use: 'enc', alg: 'RSA-OAEP' },
  { ...(await exportJWK(signingKeys.publicKey)), kid: 'sig-1', use: 'sig', alg: 'RS256' },
];
const [REALM_PATH, JWKS_PATH] = ['/realms/bank', '/protocol/openid-connect/certs'];
const keycloak = await startReceiver(afterAll, ({ path }): object | number => {
  if (path === `${REALM_PATH}/.well-known/openid-configuration`) return { issuer, jwks_uri: issuer + JWKS_PATH };
  return path === REALM_PATH + JWKS_PATH ? { keys } : 404;
});
const issuer: string = keycloak.url + REALM_PATH;

const server = setUpTestServer({ TIDINGS_OIDC_ISSUER: issuer, TIDINGS_OIDC_AUDIENCE: 'tidings' });
const test = createTenantTest(server);

/** URL of a second API replica, configured to read Keycloak's organization and client-role claims. */
let replicaUrl: string;
beforeAll(async () => {
  const environment = {
    TIDINGS_OIDC_JWKS_URL: issuer + JWKS_PATH,
    TIDINGS_OIDC_TENANT_CLAIM: 'organization',
    TIDINGS_OIDC_SCOPES_CLAIM: 'resource_access.tidings.roles',
    TIDINGS_OIDC_SCOPE_PREFIX: 'may-',
  };
  replicaUrl = (await server.installation.serve({ roles: 'api', environment })).url;
});
const createReplicaApi = ({ apiKey }: Pick<ApiClient, 'apiKey'>) => createApiClient(replicaUrl, apiKey);
const getHttpStatus = async (api: ApiClient) => (await api.request('GET', '/tenant')).status;
const waitForHttpStatus = (api: ApiClient, status: number) =>
  // The 20 s timeout is well below the 60 s cache TTL, so only invalidation can pass this.
  waitUntil(`HTTP ${status}`, async () => (await getHttpStatus(api)) === status, 20_000);

const getEpochSeconds = () => Math.floor(Date.now() / 1000);
const buildClaims = (overrides: object) => ({
  exp: getEpochSeconds() + 300,
  iat: getEpochSeconds(),
  jti: randomUUID(),
  iss: issuer,
  aud: ['tidings', 'account'],
  sub: 'f3a1c6de-0000-4000-8000-000000000001',
  typ: 'Bearer',
  azp: 'card-service',
  realm_access: { roles: ['default-roles-bank', 'offline_access'] },
  resource_access: { tidings: { roles: ['tidings:read', 'tidings:send'] } },
  scope: 'profile email',
  ...overrides,
});
const signToken = (claims: object, key: Parameters<SignJWT['sign']>[0] = signingKeys.privateKey, header = {}) =>
  new SignJWT(buildClaims(claims)).setProtectedHeader({ alg: 'RS256', typ: 'JWT', kid: 'sig-1', ...header }).sign(key);

describe.concurrent('an OIDC token', () => {
  test("is recorded in the audit log with the user's name", async ({ api }) => {
    const claims = { tenant: api.slug, roles: ['tidings:manage'], preferred_username: 'mei.lin' };
    await createApiClient(api.url, await signToken(claims)).requestOrThrow('PUT', '/retention', {});
    expect(await api.listItems('/audit?limit=1')).toMatchObject([{ action: 'PUT /retention', actorName: 'mei.lin' }]);
  });

  test('authenticates as its tenant with its scopes, and never grants admin', async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider();
    const caller = createApiClient(api.url, await signToken({ tenant: api.slug, roles: ['tidings:admin', 'manage'] }));
    expect(await caller.requestOrThrow('GET', '/tenant')).toMatchObject({
      slug: api.slug,
      scopes: ['send', 'read'],
      actor: `oidc:${buildClaims({}).sub}`,
    });
    expect(await api.waitForFinalStatus(await caller.sendNotification(SMS_REQUEST))).toMatchObject({ status: 'SENT' });
    expectProblem(await caller.request('GET', '/providers'), 403, 'CC-PLT-4030', 'manage');
    expectProblem(await caller.request('GET', '/tenants'), 403, 'CC-PLT-4030', 'admin');
  });

  test.for([
    ['Entra ID app roles', { roles: ['tidings:read', 'tidings:reveal'] }, ['reveal']],
    ['Keycloak realm roles', { realm_access: { roles: ['tidings:manage'] } }, ['manage']],
    ["another client's roles", { resource_access: { other: { roles: ['tidings:manage'] } } }, []],
    ['a requested OAuth scope', { scope: 'tidings:manage tidings:reveal', scp: 'tidings:manage' }, []],
  ] as const)('gets by default, from %s', async ([, claims, expectedScopes]) => {
    const token = await signToken({ tenant: 'default', resource_access: {}, roles: ['tidings:read'], ...claims });
    const { scopes } = await createApiClient(server.url, token).requestOrThrow('GET', '/tenant');
    expect(scopes).toEqual(['read', ...expectedScopes]);
  });

  test('is mapped to a tenant and scopes by the configured claims', async ({ api }) => {
    const claims = {
      tenant: 'default',
      organization: [api.slug],
      resource_access: { tidings: { roles: ['may-read', 'may-manage'] }, other: { roles: ['may-reveal'] } },
    };
    expect(await createApiClient(replicaUrl, await signToken(claims)).requestOrThrow('GET', '/tenant')).toMatchObject({
      slug: api.slug,
      scopes: ['read', 'manage'],
    });
  });

  const tenant = 'default';
  test.for([
    ['another issuer', () => signToken({ tenant, iss: `${keycloak.url}/realms/master` }), '"iss"'],
    ['another audience', () => signToken({ tenant, aud: 'account' }), '"aud"'],
    ['an expiry in the past', () => signToken({ tenant, exp: getEpochSeconds() - 30 }), '"exp"'],
    ['no expiry', () => signToken({ tenant, exp: undefined }), '"exp"'],
    ['nbf in the future', () => signToken({ tenant, nbf: getEpochSeconds() + 300 }), '"nbf"'],
    ["another key's signature", () => signToken({ tenant }, untrustedKeys.privateKey), 'signature'],
    ['an unknown key', () => signToken({ tenant }, untrustedKeys.privateKey, { kid: 'sig-2' }), 'no applicable key'],
    ['no signature', async () => new UnsecuredJWT(buildClaims({ tenant })).encode(), '"alg"'],
    [
      'the public key as an HS256 secret',
      async () => signToken({ tenant }, Buffer.from(await exportSPKI(signingKeys.publicKey)), { alg: 'HS256' }),
      '"alg"',
    ],
    ['no tenant', () => signToken({}), 'one tenant'],
    ['two tenants', () => signToken({ tenant: [tenant, 'other'] }), 'one tenant'],
    ['an unknown tenant', () => signToken({ tenant: 'nobody' }), 'does not exist'],
  ] as const)('is rejected with %s', async ([, createToken, detail]) => {
    expectProblem(
      await createApiClient(server.url, await createToken()).request('GET', '/tenant'),
      401,
      'CC-PLT-4010',
      detail,
    );
  });

  test('gets 503 while the issuer is unavailable, and is accepted after recovery', async ({ onTestFinished }) => {
    let isUnavailable = true;
    const flakyIssuer = await startReceiver(onTestFinished, () =>
      isUnavailable ? 503 : { jwks_uri: issuer + JWKS_PATH },
    );
    const unusedSettings = { jwksUrl: undefined, clientId: undefined, tenantClaim: '' };
    const oidc = createOidcAuthenticator({
      ...unusedSettings,
      issuer: flakyIssuer.url,
      audience: 'tidings',
      tenant,
      scopesClaim: undefined,
      scopePrefix: 'tidings:',
    });
    const token = await signToken({ iss: flakyIssuer.url });
    await expect(oidc.authenticate(token)).rejects.toMatchObject({ code: 'CC-PLT-5030' });
    isUnavailable = false;
    expect(await oidc.authenticate(token)).toMatchObject({ tenant, scopes: ['send', 'read'] });
  });
});

describe.concurrent('an API key', () => {
  const createKey = (api: ApiClient, ...scopes: string[]) =>
    api.requestOrThrow('POST', '/api-keys', { name: 'service', scopes });

  test('is returned only once, and is rejected by every replica after revocation', async ({ api }) => {
    const key = await createKey(api, 'read');
    expect(JSON.stringify(await api.listItems('/api-keys'))).not.toContain(key.apiKey);
    expect(await getHttpStatus(createReplicaApi(key))).toBe(200);
    await api.requestOrThrow('DELETE', `/api-keys/${key.id}`);
    expect(await getHttpStatus(createApiClient(api.url, key.apiKey))).toBe(401);
    await waitForHttpStatus(createReplicaApi(key), 401);
  });

  test('stays valid after rotation until the grace period ends', async ({ api }) => {
    const original = await createKey(api, 'read');
    const successor = await api.requestOrThrow('POST', `/api-keys/${original.id}/rotate`);
    expect(successor).toMatchObject({ name: 'service', scopes: ['read'] });
    expect(await Promise.all([original, successor].map(createReplicaApi).map(getHttpStatus))).toEqual([200, 200]);
    expectProblem(await api.request('POST', `/api-keys/${original.id}/rotate`), 409, 'CC-PLT-4090');

    const secondSuccessor = await api.requestOrThrow('POST', `/api-keys/${successor.id}/rotate`, { grace: '1s' });
    await waitForHttpStatus(createReplicaApi(successor), 401);
    expect(await Promise.all([original, secondSuccessor].map(createReplicaApi).map(getHttpStatus))).toEqual([200, 200]);
  });

  test('cannot create, rotate or revoke a key with scopes that it lacks', async ({ api, createScopedClient }) => {
    const [manager, revealKey] = [await createScopedClient('manage'), await createKey(api, 'reveal')];
    expectProblem(
      await api.request('POST', '/api-keys', { name: 'x', scopes: ['admin'] }),
      403,
      'CC-PLT-4030',
      'admin',
    );
    expectProblem(await manager.request('POST', '/api-keys', { name: 'x', scopes: ['reveal'] }), 403, 'CC-PLT-4030');
    expectProblem(await manager.request('POST', `/api-keys/${revealKey.id}/rotate`), 403, 'CC-PLT-4030');
    expectProblem(await manager.request('DELETE', `/api-keys/${revealKey.id}`), 403, 'CC-PLT-4030');
  });
});

describe.concurrent('a tenant', () => {
  test('applies its brand, locale, time zone and region to its notifications', async () => {
    const profile = { brand: 'Maple', defaultLocale: 'en', timeZone: 'America/Toronto', region: 'CA' };
    const api = await server.api.createTenant(profile);
    await api.requestOrThrow('PUT', '/providers/log', { type: 'log', channels: ['SMS'], config: {} });
    await api.requestOrThrow('PUT', '/templates/AT/SMS/en', { body: '{{ brand }} {{ at | date: "%R" }}' });
    const { notificationId } = await sendAndWaitForResult(api, {
      templateCode: 'AT',
      variables: { at: '2027-01-05T17:00:00Z' },
      to: { phone: '416 555 0123' },
    });
    expect(await api.listItems(`/notifications/${notificationId}/messages`)).toMatchObject([
      { to: '+14165550123', body: 'Maple 12:00' },
    ]);
    expect(await server.api.listItems('/tenants?limit=1000')).toContainEqual(
      expect.objectContaining({ slug: api.slug, ...profile }),
    );
    expectProblem(
      await server.api.request('POST', '/tenants', { slug: api.slug, name: 'Again' }),
      409,
      'CC-PLT-4090',
      'slug',
    );
    expectProblem(await api.request('PATCH', '/tenant', { region: 'UK' }), 400, 'CC-PLT-4000', 'region');
  });

  test('that is suspended gets 403, and its queued notifications wait until it is reinstated', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider();
    const { promise: stallPromise, resolve: endStall } = Promise.withResolvers<void>();
    gateway.setBehavior(({ attempt }) => (attempt === 1 ? { rejectAs: 'retryable', stall: stallPromise } : {}));
    const [retriedId, queuedId] = [
      await api.sendNotification(SMS_REQUEST),
      await api.sendNotification({ ...SMS_REQUEST, sendAt: getIsoTimeFromNow(HOUR_MS) }),
    ];
    await waitForGatewayCall(gateway);
    await server.api.requestOrThrow('PATCH', `/tenants/${api.slug}`, { suspended: true });
    expectProblem(await api.postNotification(SMS_REQUEST), 403, 'CC-PLT-4030', 'suspended');
    expectProblem(
      await createApiClient(api.url, await signToken({ tenant: api.slug })).request('GET', '/tenant'),
      403,
      'CC-PLT-4030',
      'suspended',
    );
    await waitForHttpStatus(createReplicaApi(api), 403);

    const { sql } = server.installation;
    await sql('UPDATE queue SET due_at = now() WHERE notification_id = $1', queuedId);
    endStall();
    const deferredRetryQuery = 'SELECT FROM queue WHERE notification_id = $1 AND NOT started';
    await waitUntil('the retry to be deferred', async () => (await sql(deferredRetryQuery, retriedId)).length === 1);
    expect(gateway.calls).toHaveLength(1);

    await server.api.requestOrThrow('PATCH', `/tenants/${api.slug}`, { suspended: false });
    expect(await Promise.all([retriedId, queuedId].map(api.waitForFinalStatus))).toMatchObject([
      { status: 'SENT' },
      { status: 'SENT' },
    ]);
  });

  test('over its rate limit gets 429 across all replicas, keeps accepted requests, and does not affect other tenants', async ({
    api,
  }) => {
    await saveTemplateContent(api, 'HELLO', ['IN_APP'], 'Hello');
    await server.api.requestOrThrow('PATCH', `/tenants/${api.slug}`, { requestsPerSecond: 2 });
    await waitUntil(
      'the replica to load the rate limit',
      async () => (await createReplicaApi(api).requestOrThrow('GET', '/tenant')).requestsPerSecond === 2,
    );
    const request = { templateCode: 'HELLO', partyId: 'p-1' };

    const start = Date.now();
    const responses = await Promise.all(
      Array.from({ length: 40 }, (_, index) => (index % 2 ? api : createReplicaApi(api)).postNotification(request)),
    );
    const rejected = responses.filter(({ status }) => status !== 201);
    expect(40 - rejected.length).toBeLessThanOrEqual(2 + (2 * (Date.now() - start)) / 1000);
    for (const response of rejected) {
      expectProblem(response, 429, 'CC-PLT-4290', '2 requests a second');
      expect(response.headers['retry-after']).toBe('1');
    }
    expect(await getHttpStatus(server.api)).toBe(200);
    expect(await waitUntil('the rate limit to admit a request', () => api.listItems('/notifications'))).toHaveLength(
      40 - rejected.length,
    );
  });
});
