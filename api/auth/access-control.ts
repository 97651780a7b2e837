import type { Request } from 'express';
import { ForbiddenError, RateLimitError, UnauthenticatedError } from '../../domain/errors.ts';
import type { Caller, Scope } from '../../domain/tenants/tenant.ts';
import { readToken } from '../../store/crypto/tokens.ts';
import type { Store } from '../../store/store.ts';
import { findCaller } from '../../store/tenants/api-keys.ts';
import { getTenantConfig } from '../../store/tenants/tenant-config.ts';
import { isKnownTenant } from '../../store/tenants/tenants.ts';
import type { ApiDeps, Route } from '../route.ts';

export const INBOX_TOKEN_PREFIX = 'tdi_';
const JWT_PATTERN = /^eyJ[\w-]+\.[\w-]+\.[\w-]*$/;

function authenticateInboxToken(store: Store, credential: string): Caller {
  const token = readToken(store, 'inbox', credential.slice(INBOX_TOKEN_PREFIX.length));
  if (!token || token.expiresAt <= Date.now()) throw new UnauthenticatedError('The inbox token is invalid or expired');
  return {
    tenant: token.tenant,
    scopes: [],
    actor: 'reader',
    inboxOf: token.partyId,
    expiresAt: new Date(token.expiresAt),
  };
}

/** `EventSource` cannot set headers. Proxies log URLs, so the query may carry only a short-lived inbox token. */
function extractCredential(request: Request, route: Route): string | undefined {
  const headerCredential = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? '')?.[1];
  const queryToken = route.allowsInboxToken && request.query.token;
  return (
    headerCredential ??
    (typeof queryToken === 'string' && queryToken.startsWith(INBOX_TOKEN_PREFIX) ? queryToken : undefined)
  );
}

export async function authenticate({ store, oidc }: ApiDeps, request: Request, route: Route): Promise<Caller> {
  const credential = extractCredential(request, route);
  if (!credential) throw new UnauthenticatedError('The header "Authorization: Bearer <API key>" is required');
  if (credential.startsWith(INBOX_TOKEN_PREFIX)) return authenticateInboxToken(store, credential);
  if (oidc && JWT_PATTERN.test(credential)) {
    const caller = await oidc.authenticate(credential);
    if (!(await isKnownTenant(store, caller.tenant)))
      throw new UnauthenticatedError("The token's tenant does not exist");
    return caller;
  }
  const caller = await findCaller(store, credential);
  if (!caller) throw new UnauthenticatedError('The API key is unknown or revoked');
  return caller;
}

export function requireScope(caller: Caller, scope: Scope): void {
  if (!caller.scopes.includes(scope)) throw new ForbiddenError(`This needs the scope "${scope}"`);
}

function canUseInboxToken({ allowsInboxToken }: Route, isOwnInbox: boolean): boolean {
  return allowsInboxToken === 'checked-by-handler' || (allowsInboxToken === true && isOwnInbox);
}

export async function authorize(
  { store, checkRateLimit }: ApiDeps,
  caller: Caller,
  request: Request,
  route: Route,
): Promise<void> {
  if (caller.inboxOf === undefined) requireScope(caller, route.scope);
  else if (!canUseInboxToken(route, request.params.partyId === caller.inboxOf)) {
    throw new ForbiddenError('An inbox token can access only its own inbox');
  }
  // Admin routes skip both checks, so that an operator can remove a suspension or rate limit from their own tenant.
  if (route.scope === 'admin') return;
  const { suspended, requestsPerSecond } = (await getTenantConfig(store, caller.tenant)).restrictions;
  if (suspended) throw new ForbiddenError('The tenant is suspended');
  // Inbox tokens have a separate rate limiter, so browser traffic cannot exhaust the quota for sending notifications.
  if (!(await checkRateLimit(caller.tenant, caller.inboxOf ? 'readers' : 'requests', requestsPerSecond))) {
    throw new RateLimitError(`The tenant's limit is ${requestsPerSecond} requests a second`);
  }
}
