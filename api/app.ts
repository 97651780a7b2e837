import { randomUUID } from 'node:crypto';
import express, { type Express, type RequestHandler } from 'express';
import { xContentTypeOptions } from 'helmet';
import { NotFoundError } from '../domain/errors.ts';
import { UNAUTHENTICATED_BODY_LIMITS } from './middleware/body.ts';
import { createErrorHandler } from './middleware/error-handler.ts';
import { createRequestTelemetry } from './middleware/request-telemetry.ts';
import { createDrainTimeout } from './middleware/unread-body.ts';
import type { ApiOptions } from './mount-api.ts';
import { createHealthRouter, type HealthChecks } from './resources/health/routes.ts';

const setCommonHeaders: RequestHandler = (_request, response, next) => {
  response.setHeader('x-request-id', randomUUID());
  response.setHeader('cache-control', 'no-store');
  next();
};

export interface AppOptions extends ApiOptions {
  healthChecks: HealthChecks;
  /** False in a process without the `api` role, which serves only the health endpoints. */
  servesApi: boolean;
}

export async function createApp({ healthChecks, servesApi, ...apiOptions }: AppOptions): Promise<Express> {
  const { log } = apiOptions.serviceContext;
  const app = express()
    .disable('x-powered-by')
    .use(xContentTypeOptions(), setCommonHeaders, createRequestTelemetry(log))
    .use(createDrainTimeout(UNAUTHENTICATED_BODY_LIMITS.timeoutMs));
  // Imported on demand, so that a worker restarts without loading the routes and their schemas.
  if (servesApi) (await import('./mount-api.ts')).mountApi(app, apiOptions);
  app.use(createHealthRouter(healthChecks));
  app.use(() => {
    throw new NotFoundError('The path was not found');
  });
  return app.use(createErrorHandler(log));
}
