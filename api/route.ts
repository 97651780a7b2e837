import type { Request, Response } from 'express';
import type { z } from 'zod';
import type { ProblemCode } from '../domain/errors.ts';
import type { Precondition } from '../domain/preconditions.ts';
import type { Caller, Scope } from '../domain/tenants/tenant.ts';
import type { AcceptNotification } from '../services/acceptance/accept.ts';
import type { ServiceContext } from '../services/context.ts';
import type { OidcAuthenticator } from './auth/oidc.ts';
import type { BodyReservation } from './middleware/body-budget.ts';
import type { CheckRateLimit } from './middleware/rate-limit.ts';
import type { UndeclaredFields } from './undeclared-fields.ts';

export interface ApiDeps extends ServiceContext {
  accept: AcceptNotification;
  checkRateLimit: CheckRateLimit;
  oidc: OidcAuthenticator | undefined;
  /** Aborted when the process begins to shut down. */
  shutdownSignal: AbortSignal;
}

export interface RequestContext<Params, Query, Body> extends ApiDeps {
  caller: Caller;
  tenant: string;
  params: Params;
  query: Query;
  body: Body;
  /** The request's JSON, before the `body` schema applied its defaults. */
  json: unknown;
  /** Empty unless the route is a `versioned` write. */
  precondition: Precondition;
  /** An `upload` route grows it for whatever it buffers. */
  bodyReservation: BodyReservation;
  request: Request;
  response: Response;
}

/** Writes a non-JSON response. */
type ResponseWriter = () => Promise<void>;

/** An authenticated operation. Its schemas validate the request before `handle` and generate the OpenAPI document. */
export interface Route<Params = unknown, Query = unknown, Body = unknown, ResponseBody = unknown> {
  method: 'get' | 'post' | 'put' | 'patch' | 'delete';
  /** Relative to `API_BASE`. */
  path: string;
  /** The OpenAPI `operationId` and the client's method name, so it is public. */
  name: string;
  summary: string;
  scope: Scope;
  /**
   * By default, every method except GET is audited as a change. `reveal` is audited when the caller has that scope and
   * therefore sees personal data. `none` is for operations that change nothing, or whose result is its own record.
   */
  audit?: 'reveal' | 'none';
  /**
   * Accepts an inbox token issued for the `partyId` in the path. With `checked-by-handler`, it accepts any inbox token,
   * and `handle` restricts the request to `caller.inboxOf`.
   */
  allowsInboxToken?: true | 'checked-by-handler';
  params?: z.ZodType<Params>;
  query?: z.ZodType<Query>;
  /** The first of its metadata's `examples` is shown in the API reference. */
  body?: z.ZodType<Body>;
  /** Replaces `body` in the OpenAPI document, if `handle` validates more than `body` does. */
  documentedBody?: { schema: z.ZodType; examples: Record<string, { value: unknown }> };
  /** Replaces `body`: `handle` streams the batch rows, or with `file` any bytes, from the request. */
  upload?: true | 'file';
  /** `handle` reads an idempotency key. `required` also makes the `X-Channel` header required. */
  idempotencyKey?: 'required' | 'optional';
  /**
   * The resource has an entity tag. `handle` calls `setEtag` if it returns a body, and a write passes `precondition` to
   * `assertPrecondition` in its transaction.
   */
  versioned?: true;
  /** A retry would not return the secret again, so clients must not retry automatically. */
  returnsSecretOnce?: true;
  /** Defaults to 200. */
  status?: 201 | 202 | 204;
  /** The schema of a JSON response, or a non-JSON media type. Omitted when `status` is 204. */
  response?: z.ZodType<ResponseBody> | 'text/csv' | 'text/event-stream';
  /** Error codes in addition to those common to all routes, and to the 404 of a path with parameters. */
  errorCodes?: readonly ProblemCode[];
  handle(
    context: RequestContext<Params, Query, Body>,
  ): NoInfer<ResponseBody | ResponseWriter | Promise<ResponseBody | ResponseWriter>>;
}

type CheckedRoute<Fields> = [Fields] extends [never] ? Route : { undeclaredResponseFields: Fields };

/** Infers `handle`'s context from the schemas. The result is a `Route` only if `handle` returns no undeclared field. */
export function defineRoute<Params, Query, Body, ResponseBody = void, Result = unknown>(
  definition: Omit<Route<Params, Query, Body, ResponseBody>, 'handle'> & {
    handle(
      context: RequestContext<Params, Query, Body>,
    ): Result & ReturnType<Route<Params, Query, Body, ResponseBody>['handle']>;
  },
): CheckedRoute<UndeclaredFields<Awaited<NoInfer<Result>>, NoInfer<ResponseBody>>> {
  return definition as never;
}

export const API_BASE = '/api/v1';

/** Converts Express `:name` parameters to the `{name}` form used by OpenAPI and the audit log. */
export function toPathTemplate(path: string): string {
  return path.replaceAll(/:(\w+)/g, '{$1}');
}
