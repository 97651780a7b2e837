import { z } from 'zod';
import type {
  ZodOpenApiOperationObject,
  ZodOpenApiParameters,
  ZodOpenApiRequestBodyObject,
  ZodOpenApiResponseObject,
} from 'zod-openapi';
import type { ProblemCode } from '../../domain/errors.ts';
import { XLSX_MEDIA_TYPE } from '../../services/files/xlsx-reader.ts';
import { idempotencyKeySchema, originSchema } from '../headers.ts';
import { jsonUploadSchema } from '../resources/batches/schemas.ts';
import type { Route } from '../route.ts';
import { toContent, toProblemResponses } from './responses.ts';

const COMMON_ERROR_CODES = ['CC-PLT-4000', 'CC-PLT-4010', 'CC-PLT-4030', 'CC-PLT-5000', 'CC-PLT-5030'] as const;

const UPLOAD_BODY: ZodOpenApiRequestBodyObject = {
  required: true,
  content: {
    'text/csv': {
      schema: z
        .string()
        .describe('CSV with a header row. Set the `charset` parameter for an encoding other than UTF-8'),
      example: 'phone,amount,currency\n+886912345678,15000,TWD\n',
    },
    [XLSX_MEDIA_TYPE]: {
      schema: z.string().meta({ contentMediaType: XLSX_MEDIA_TYPE, description: 'An Excel workbook with one table' }),
    },
    'application/json': { schema: jsonUploadSchema, example: jsonUploadSchema.meta()?.examples?.[0] },
  },
};

const FILE_MEDIA_TYPE = 'application/octet-stream';

const FILE_BODY: ZodOpenApiRequestBodyObject = {
  required: true,
  content: {
    [FILE_MEDIA_TYPE]: {
      schema: z.string().meta({ contentMediaType: FILE_MEDIA_TYPE, description: 'The bytes of the file' }),
    },
  },
};

const commonResponseHeaders = z.object({ 'X-Request-Id': z.string().describe('Identifies the request in the log') });

const idempotentResponseHeaders = commonResponseHeaders.extend({
  'Idempotent-Replayed': z.literal('true').optional().describe('Present if the idempotency key was already accepted'),
});

const locationResponseHeader = { Location: z.string().describe('Path of the created resource') };

const etagResponseHeader = {
  ETag: z.string().describe('Identifies this version of the resource. Send it as `If-Match` with the next write'),
};

const preconditionHeaders = {
  'If-Match': z
    .string()
    .optional()
    .describe('The `ETag` that was read. If the resource has changed since, the response is 412 and nothing changes'),
  'If-None-Match': z
    .string()
    .optional()
    .describe('With `*`, the response is 412 and nothing changes if the resource is already saved'),
};

function acceptsPrecondition({ versioned, method }: Route): boolean {
  return versioned === true && method !== 'get';
}

function buildRequestHeaders(route: Route): z.ZodObject {
  const { idempotencyKey, upload } = route;
  const optionalKeySchema = idempotencyKeySchema.optional().meta({ description: idempotencyKeySchema.description });
  return z.object({
    ...((idempotencyKey === 'required' || upload === true) && { 'X-Channel': originSchema }),
    ...(idempotencyKey && {
      'X-Idempotency-Key': idempotencyKey === 'required' ? idempotencyKeySchema : optionalKeySchema,
    }),
    ...(acceptsPrecondition(route) && preconditionHeaders),
  });
}

function buildRequestBody({ body, documentedBody, upload }: Route): ZodOpenApiRequestBodyObject | undefined {
  if (upload === 'file') return FILE_BODY;
  if (!body) return upload && UPLOAD_BODY;
  return {
    required: !body.safeParse({}).success,
    // The example is set on the media type, because zod omits `examples` from an input schema that has a transform.
    content: { 'application/json': documentedBody ?? { schema: body, example: body.meta()?.examples?.[0] } },
  };
}

function buildSuccessResponse({ response, status, idempotencyKey, versioned }: Route): ZodOpenApiResponseObject {
  if (!response) return { description: 'No content' };
  const keyedHeaders =
    status === 202 ? idempotentResponseHeaders : idempotentResponseHeaders.extend(locationResponseHeader);
  const headers = idempotencyKey ? keyedHeaders : commonResponseHeaders;
  return {
    description: status === 201 ? 'Created' : status === 202 ? 'Accepted' : 'OK',
    headers: versioned ? headers.extend(etagResponseHeader) : headers,
    content: toContent(response),
  };
}

function collectErrorCodes(route: Route): ProblemCode[] {
  const { path, params, body, upload, scope, errorCodes = [] } = route;
  const codes: ProblemCode[] = [...COMMON_ERROR_CODES, ...errorCodes];
  if (params) codes.push(path.startsWith('/notifications/') ? 'CC-NOT-4040' : 'CC-PLT-4040');
  if (acceptsPrecondition(route)) codes.push('CC-PLT-4120');
  if (body) codes.push('CC-PLT-4080');
  if (body || upload) codes.push('CC-PLT-4130');
  if (body || scope !== 'admin') codes.push('CC-PLT-4290');
  return codes;
}

/** True if a client may retry the request after losing the response. */
function isRepeatable({ method, idempotencyKey, audit, returnsSecretOnce }: Route): boolean {
  return (
    !returnsSecretOnce && (method === 'get' || method === 'put' || audit === 'none' || idempotencyKey !== undefined)
  );
}

export function toOperation(tag: string, route: Route): ZodOpenApiOperationObject {
  const { name, summary, scope, allowsInboxToken, status = 200 } = route;
  return {
    operationId: name,
    tags: [tag],
    summary,
    description: `Requires the scope \`${scope}\`${allowsInboxToken ? ", or the party's inbox token" : ''}.`,
    security: [{ bearer: [scope] }, ...(allowsInboxToken ? [{ inboxToken: [] }] : [])],
    requestParams: {
      path: route.params ?? z.object(),
      query: route.query ?? z.object(),
      header: buildRequestHeaders(route),
    } as ZodOpenApiParameters,
    requestBody: buildRequestBody(route),
    responses: { [status]: buildSuccessResponse(route), ...toProblemResponses(collectErrorCodes(route)) },
    'x-repeatable': isRepeatable(route),
  };
}
