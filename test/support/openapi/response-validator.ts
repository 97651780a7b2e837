import { Ajv2020, type ValidateFunction } from 'ajv/dist/2020.js';
import addFormats from 'ajv-formats';
import type { ApiResponse } from '../../harness/api-client.ts';
import { listOperations, type OpenApiDocument, type Operation } from './operations.ts';

/** Throws if the OpenAPI document does not allow `response` for the operation at `method` and `path`. */
export type ResponseValidator = (method: string, path: string, response: ApiResponse) => void;

const DOCUMENT_ID = 'openapi.json';

/** Returns a function that compiles a schema whose references point into `components`. */
export function createSchemaCompiler({ components }: OpenApiDocument): (schema: object) => ValidateFunction {
  const ajv = new Ajv2020({ strict: false, inlineRefs: false, code: { optimize: false } });
  addFormats.default(ajv);
  // Registered once, so that each component is compiled once and not for every schema that references it.
  ajv.addSchema({ components }, DOCUMENT_ID);
  return (schema) => ajv.compile(JSON.parse(JSON.stringify(schema).replaceAll('"$ref":"#', `"$ref":"${DOCUMENT_ID}#`)));
}

export function createResponseValidator(document: OpenApiDocument): ResponseValidator {
  const compileSchema = createSchemaCompiler(document);
  const validators = new Map<string, ValidateFunction>();
  const operations = listOperations(document.paths).map((operation) => ({
    operation,
    pattern: new RegExp(`^${operation.path.replaceAll(/\{\w+\}/g, '[^/]+')}/?(\\?|$)`),
  }));

  function findViolation({ responses }: Operation, { status, headers, body }: ApiResponse): string | undefined {
    const responseSpec = responses[status];
    if (!responseSpec) return 'that status';
    const [missingHeader] =
      Object.entries(responseSpec.headers ?? {}).find(
        ([name, { required }]) => required && !headers[name.toLowerCase()],
      ) ?? [];
    if (missingHeader) return `a response without ${missingHeader}`;
    if (!responseSpec.content) return body === '' ? undefined : 'a body';
    const contentType = String(headers['content-type']).replace(/;.*/, '');
    const schema = responseSpec.content[contentType]?.schema;
    if (!schema) return `the type ${contentType}`;
    const schemaKey = JSON.stringify(schema);
    const validate = validators.get(schemaKey) ?? compileSchema(schema);
    validators.set(schemaKey, validate);
    return validate(body) ? undefined : `this body (${JSON.stringify(validate.errors)})`;
  }

  return (method, path, response) => {
    const match = operations.find(
      ({ operation, pattern }) => operation.method === method.toUpperCase() && pattern.test(path),
    );
    const violation = match
      ? findViolation(match.operation, response)
      : ![404, 405, 400].includes(response.status) && 'such an operation';
    if (!violation) return;
    throw new Error(
      `The OpenAPI document does not allow ${violation}: ${method} ${path} returned ${response.status} ${JSON.stringify(response.body)}`,
    );
  };
}
