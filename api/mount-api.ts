import type { Express } from 'express';
import { createAcceptNotification } from '../services/acceptance/accept.ts';
import type { ServiceContext } from '../services/context.ts';
import { createOidcAuthenticator, type OidcSettings } from './auth/oidc.ts';
import { type ConsoleConfig, createConsoleRouter } from './console.ts';
import { createMethodNotAllowedHandler } from './middleware/method-not-allowed.ts';
import { createRequestRateLimiter } from './middleware/rate-limit.ts';
import { createRouteHandler } from './middleware/route-handler.ts';
import { allowAnyOrigin } from './middleware/security-headers.ts';
import { createReferenceRouter } from './reference.ts';
import { createProviderWebhookRouter } from './resources/provider-webhooks/routes.ts';
import { createUnsubscribeRouter } from './resources/unsubscribe/routes.ts';
import { API_BASE, type ApiDeps } from './route.ts';
import { groupRoutesByPath } from './routes.ts';

export interface ApiOptions {
  serviceContext: ServiceContext;
  oidc: OidcSettings | undefined;
  temporalUi: ConsoleConfig['temporalUi'];
  shutdownSignal: AbortSignal;
}

/** Adds every route of the `api` role to `app`. */
export function mountApi(app: Express, { serviceContext, oidc, temporalUi, shutdownSignal }: ApiOptions): void {
  const { store } = serviceContext;
  const deps: ApiDeps = {
    ...serviceContext,
    accept: createAcceptNotification(store),
    checkRateLimit: createRequestRateLimiter(store),
    oidc: oidc && createOidcAuthenticator(oidc),
    shutdownSignal,
  };
  for (const [path, routes] of groupRoutesByPath()) {
    const expressRoute = app.route(API_BASE + path);
    if (routes.some((route) => route.allowsInboxToken)) expressRoute.all(allowAnyOrigin);
    for (const route of routes) expressRoute[route.method](createRouteHandler(deps, route));
    expressRoute.all(createMethodNotAllowedHandler(...routes.map((route) => route.method)));
  }
  app.use(API_BASE, createProviderWebhookRouter(serviceContext));
  app.use(createUnsubscribeRouter(store));
  app.use(createReferenceRouter());
  app.use(createConsoleRouter(oidc, temporalUi));
}
