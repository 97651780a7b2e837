import type { RequestHandler } from 'express';
import { validateJson } from '../../domain/json.ts';
import { parseOrThrow } from '../../domain/validation.ts';
import { runAudited } from '../../store/audit/audit-log.ts';
import { authenticate, authorize } from '../auth/access-control.ts';
import { parsePrecondition } from '../headers.ts';
import type { ApiDeps, RequestContext, Route } from '../route.ts';
import { sendJson } from '../send-json.ts';
import { buildAuditEntry } from './audit-entry.ts';
import { readJsonBody } from './body.ts';
import { reserveBody, STREAMED_UPLOAD_BYTES } from './body-budget.ts';
import { markAsUpload } from './unread-body.ts';

/** Wraps `route.handle` with authentication, authorization, rate limiting, validation and auditing. */
export function createRouteHandler(deps: ApiDeps, route: Route): RequestHandler {
  return async (request, response) => {
    const caller = await authenticate(deps, request, route);
    await authorize(deps, caller, request, route);
    const [params, query] = [route.params && request.params, route.query && request.query];
    validateJson({ params, query });
    using bodyReservation = reserveBody(route.upload ? 'upload' : 'request', caller.tenant);
    if (route.upload) markAsUpload(request);
    if (route.upload === true) bodyReservation.grow(STREAMED_UPLOAD_BYTES);
    const parsedParams = route.params && parseOrThrow(route.params, params);
    const parsedQuery = route.query && parseOrThrow(route.query, query);
    const json = route.body && (await readJsonBody(request, bodyReservation));
    const context: RequestContext<unknown, unknown, unknown> = {
      ...deps,
      caller,
      tenant: caller.tenant,
      params: parsedParams,
      query: parsedQuery,
      body: route.body && parseOrThrow(route.body, json),
      json,
      bodyReservation,
      precondition: route.method === 'get' ? {} : parsePrecondition(request, route.versioned ?? false),
      request,
      response,
    };
    const auditEntry = await buildAuditEntry(route, context);
    const result = await (auditEntry
      ? runAudited(deps.store, caller.tenant, auditEntry, (store) => route.handle({ ...context, store }))
      : route.handle(context));
    if (typeof result === 'function') await result();
    else if (route.status === 204) response.status(204).end();
    else sendJson(response, route.status ?? 200, result);
  };
}
