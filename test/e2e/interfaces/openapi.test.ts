import { describe, expect } from 'vitest';
import { ROUTES } from '../../../api/routes.ts';
import { PROVIDER_TYPES } from '../../../providers/registry.ts';
import type { Json } from '../../harness/api-client.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { startReceiver } from '../../support/http-receiver.ts';
import { listOperations, type OpenApiDocument } from '../../support/openapi/operations.ts';
import { createResponseValidator, createSchemaCompiler } from '../../support/openapi/response-validator.ts';
import { generateProviderKeys } from '../../support/provider-keys.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import {
  createTenantTest,
  expectProblem,
  PHONE,
  SMS_REQUEST,
  sendAndWaitForResult,
} from '../../support/tenant-test.ts';

const server = setUpSharedServer();
const test = createTenantTest(server);
const readDocument = async () => (await (await fetch(`${server.url}/openapi.json`)).json()) as OpenApiDocument;

/** Returns the paths of properties with no description. A `$ref` or `allOf` narrows a schema that is checked itself. */
function findUndescribedFields(node: Json, path: string): string[] {
  if (typeof node !== 'object' || node === null || node.$ref) return [];
  const fields = Object.entries<Json>(node.properties ?? {}).filter(([, field]) => !field.description && !field.$ref);
  return [
    ...fields.map(([name]) => `${path}/${name}`),
    ...Object.entries(node).flatMap(([key, child]) =>
      key === 'allOf' ? [] : findUndescribedFields(child, `${path}/${key}`),
    ),
  ];
}

describe.concurrent('the OpenAPI document', () => {
  test('requires no API key, has unique operation ids, and defines every referenced parameter and schema', async () => {
    const document = await readDocument();
    const operations = listOperations(document.paths);

    expect(operations.filter(({ security }) => security?.length)).toHaveLength(ROUTES.length);
    expect(new Set(operations.map(({ operationId }) => operationId)).size).toBe(operations.length);
    for (const { path, parameters = [], responses } of operations) {
      expect(parameters.filter((parameter) => parameter.in === 'path').map(({ name }) => `{${name}}`)).toEqual(
        path.match(/\{\w+\}/g) ?? [],
      );
      const [status, success] = Object.entries(responses)[0] ?? [];
      expect(success?.content === undefined, path).toBe(status === '204');
    }
    const referencedSchemas = new Set(JSON.stringify(document).match(/(?<=#\/components\/schemas\/)\w+/g));
    expect([...referencedSchemas].sort()).toEqual(Object.keys(document.components.schemas ?? {}).sort());
    expect(JSON.stringify(document)).not.toMatch(/\\p\{/i);
  });

  test('rejects undeclared fields, values, statuses and error codes', async ({ api, addSureNotifyProvider }) => {
    await addSureNotifyProvider();
    const validateResponse = createResponseValidator(await readDocument());
    const [accepted, rejected] = [
      await api.postNotification(SMS_REQUEST),
      await api.postNotification({ templateCode: 'NONE' }),
    ];

    for (const invalidResponse of [
      { ...accepted, body: { ...accepted.body, extra: 1 } },
      { ...accepted, body: { ...accepted.body, createdAt: 'today' } },
      { ...accepted, headers: { ...accepted.headers, location: undefined } },
      { ...accepted, status: 200 },
      { ...rejected, body: { ...rejected.body, code: 'CC-NOT-1006' } },
    ]) {
      expect(() => validateResponse('POST', '/api/v1/notifications', invalidResponse)).toThrow('does not allow');
    }
  });

  test('describes every parameter and field', async () => {
    const { paths, webhooks, components } = await readDocument();
    const operations = [...listOperations(paths), ...listOperations(webhooks)];
    const undescribedParameters = operations.flatMap(({ operationId, parameters = [] }) =>
      parameters.filter(({ description }) => !description).map(({ name }) => `${operationId}.${name}`),
    );

    expect(undescribedParameters).toEqual([]);
    expect(findUndescribedFields({ paths, schemas: components.schemas }, '')).toEqual([]);
  });

  test('has an example of every JSON request body, which the documented and runtime schemas accept', async () => {
    const document = await readDocument();
    const compileSchema = createSchemaCompiler(document);
    for (const { operationId, requestBody } of listOperations(document.paths)) {
      const media: Json = requestBody?.content['application/json'];
      if (!media) continue;
      const validate = compileSchema(media.schema);
      const runtimeSchema = ROUTES.find(({ name }) => name === operationId)?.body;
      const examples: Json[] = media.examples ? Object.values(media.examples) : [{ value: media.example }];
      for (const { value } of examples) {
        expect(value, operationId).toBeDefined();
        expect(validate(value) ? [] : validate.errors, operationId).toEqual([]);
        expect(runtimeSchema?.safeParse(value).error, operationId).toBeUndefined();
      }
    }
  });

  test('has an example of every provider type that can be saved, and updated without its secrets', async ({ api }) => {
    const document: Json = await readDocument();
    const { schema, examples } = document.paths['/api/v1/providers/{name}'].put.requestBody.content['application/json'];
    const validate = createSchemaCompiler(document)(schema);

    expect(Object.keys(examples)).toEqual(Object.keys(PROVIDER_TYPES));
    expect(document.components.schemas.TwilioConfig.properties.authToken.writeOnly).toBe(true);
    expect(validate({ ...examples.twilio.value, config: examples.line.value.config })).toBe(false);
    // The document has a placeholder instead of a private key.
    for (const [type, keys] of Object.entries(generateProviderKeys())) Object.assign(examples[type].value.config, keys);
    for (const [type, { value }] of Object.entries<Json>(examples)) {
      const saved = await api.requestOrThrow('PUT', `/providers/${type}`, value);
      expect(saved).toMatchObject({ type, channels: expect.arrayContaining(value.channels) });
      expect(validate(saved) ? [] : validate.errors, type).toEqual([]);
      expect(await api.requestOrThrow('PUT', `/providers/${type}`, saved)).toEqual(saved);
    }
  });

  test('matches the Allow header of the 405 response for an unsupported method', async () => {
    for (const [path, methods] of Object.entries((await readDocument()).paths)) {
      // An operation with its own `servers` is on another port.
      if (methods.get?.servers) continue;
      const method = methods.get ? 'PROPFIND' : 'GET';
      const response = await fetch(server.url + path.replaceAll(/\{\w+\}/g, 'x'), { method });
      expect(response.status, path).toBe(405);
      const allowed = response.headers.get('allow')?.toLowerCase().split(', ');
      expect(allowed?.filter((allowedMethod) => allowedMethod !== 'head').sort(), path).toEqual(
        Object.keys(methods).sort(),
      );
    }
  });

  test('matches the inbox response and the 400 response for an invalid locale in a path', async ({ api }) => {
    expect(await api.requestOrThrow('GET', '/recipients/p/inbox')).toEqual({
      items: [],
      nextCursor: null,
      unreadCount: 0,
    });
    expectProblem(await api.request('GET', '/templates/A/SMS/1'), 400, 'CC-PLT-4000', 'locale: must be a language tag');
  });
});

// The API helper validates every response against the document. These operations take URLs of other hosts, so they
// are tested explicitly instead of fuzzed.
describe.concurrent('responses of operations that configure external hosts match the document', () => {
  test('providers', async ({ api, addSureNotifyProvider }) => {
    const routing = { domains: ['example.com'], exceptCountries: ['JP'] };
    const gateway = await addSureNotifyProvider({ routing, ratePerSecond: 50, approvedDomains: ['example.com'] });
    const outcomes = [];
    for (const status of [undefined, 429, 403]) {
      gateway.setBehavior(() => ({ status }));
      outcomes.push((await api.requestOrThrow('POST', '/providers/main/test', { to: { phone: PHONE } })).outcome);
    }
    expect(outcomes).toEqual(['accepted', 'retryable', 'account-fault']);
    expect(await api.listItems('/providers')).toEqual([await api.requestOrThrow('GET', '/providers/main')]);

    const statuses = [
      await api.request('POST', '/providers/main/test', { to: {} }),
      await api.request('POST', '/providers/main/test', { to: { phone: '1' } }),
      await api.request('PUT', '/providers/main', { ...gateway.settings, type: 'pigeon' }),
      await api.request('PUT', '/providers/main', {
        ...gateway.settings,
        config: { baseUrl: 'http://127.0.0.1:99999' },
      }),
      await api.request('POST', gateway.webhookUrl.replace(/.*\/api\/v1/, ''), {}),
      await api.request('DELETE', '/providers/main'),
      await api.request('GET', '/providers/main'),
    ].map(({ status }) => status);
    expect(statuses).toEqual([422, 422, 400, 400, 401, 204, 404]);
  });

  test('the directory and webhook endpoints', async ({ api, addSureNotifyProvider, onTestFinished }) => {
    await addSureNotifyProvider();
    const { url } = await startReceiver(onTestFinished, ({ body }) => (body.includes('.sent.') ? 500 : 204));
    await api.requestOrThrow('PUT', '/webhook-endpoints/main', { url });
    await sendAndWaitForResult(api, SMS_REQUEST);
    const [delivery] = await waitUntil('both webhooks to be attempted', async () => {
      const deliveries = await api.listItems('/webhook-endpoints/main/deliveries');
      return deliveries.filter(({ attempts }) => attempts.length > 0).length === 2 && deliveries;
    });

    const statuses = [
      await api.request('POST', `/webhook-endpoints/main/deliveries/${delivery.id}/replay`),
      await api.request('GET', '/webhook-endpoints'),
      await api.request('PUT', '/webhook-endpoints/main', { url, secret: 'short' }),
      await api.request('DELETE', '/webhook-endpoints/main'),
      await api.request('GET', '/webhook-endpoints/main/deliveries'),
      await api.request('PUT', '/directory', { url, headers: { 'X-Key': 'k' } }),
      await api.request('PUT', '/directory', { url: 'http://' }),
      await api.request('GET', '/directory'),
      await api.request('DELETE', '/directory'),
      await api.request('GET', '/directory'),
    ].map(({ status }) => status);
    expect(statuses).toEqual([201, 200, 400, 204, 404, 200, 400, 200, 204, 404]);
  });
});
