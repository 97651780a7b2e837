import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { createEnvironmentParser } from '../../../app/environment.ts';
import { readKafkaConfig } from '../../../app/kafka-settings.ts';
import { isClientError } from '../../../domain/errors.ts';
import { parseRecord } from '../../../domain/events/input-events.ts';
import { buildRouteAction } from '../../../domain/events/route-actions.ts';
import { parseRoutes } from '../../../domain/events/route-file.ts';
import { getFuzzOptions } from '../../support/fuzz.ts';

const PROPERTY_OPTIONS = getFuzzOptions(3, 500);
const EVENT = { eventId: 'e-1', eventType: 't.v1', aggregateId: 'a-1', sequenceNo: 5, payload: { amount: 1 } };
const CLOUD_EVENT = {
  specversion: '1.0',
  id: 'e-1',
  source: '/cards',
  type: 't.v1',
  subject: 'a-1',
  data: { amount: 1 },
};
const ROUTE = { topic: 'disputes', eventType: 't.v1', templateCode: 'DISPUTE' };

function parseValue(value, headers = {}): any {
  const bytes = Buffer.from(typeof value === 'string' || value instanceof Uint8Array ? value : JSON.stringify(value));
  return parseRecord({ topic: 't', partition: 0, offset: '0', timestamp: new Date(), value: bytes, headers });
}

const serializeWithSequence = (json) => JSON.stringify(EVENT).replace(':5', `:${json}`);
const buildRequestForRoute = (route, payload) =>
  buildRouteAction(parseRoutes([{ ...ROUTE, ...route }])[0], { ...parseValue(EVENT).event, payload }).request;

describe('record parsing', () => {
  test('parses any 64-bit sequence number without precision loss, from a number or a string', async () => {
    const property = fc.property(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), (sequence) => {
      for (const json of [sequence, `"${sequence}"`])
        expect(parseValue(serializeWithSequence(json)).event.sequenceNo).toBe(sequence);
    });
    await fc.assert(property, PROPERTY_OPTIONS);
  });

  test.for(['9223372036854775808', '"-9223372036854775809"', '1.5', '1e30', '"five"', '""', 'true', '[5]'])(
    'rejects the sequence number %s and still returns the key',
    (json) =>
      expect(parseValue(serializeWithSequence(json))).toMatchObject({
        key: 'e-1',
        error: expect.stringMatching(/^sequenceNo/),
      }),
  );

  test.for([
    '2027-01-15T10:00:00+08:00',
    '2027-01-15T02:00Z',
    '2027-01-15T02:00:00.000000000Z',
    1799978400,
    1799978400000,
  ])('parses the Java-serialized timestamp %s', (occurredAt) => {
    expect(Date.parse(parseValue({ ...EVENT, occurredAt }).event.occurredAt)).toBe(Date.parse('2027-01-15T02:00:00Z'));
  });

  test.for([
    [{ occurredAt: '2027-01-15T02:00:00' }, /^occurredAt.*offset/],
    [{ eventId: '' }, /^eventId/],
    [{ eventId: '字'.repeat(334) }, /^eventId.*1000 bytes/],
    [{ aggregateId: 'a\0' }, /^aggregateId/],
    [{ payload: [] }, /^payload/],
    [{ ...CLOUD_EVENT, source: null }, /^source/],
  ])('the error for malformed event %# names the field', ([fields, expectedError]: any) => {
    expect(parseValue({ ...EVENT, ...fields }).error).toMatch(expectedError);
  });

  test('parses a CloudEvent identically in structured, base64 and binary mode', () => {
    const { data, ...attributes } = { ...CLOUD_EVENT, sequence: '5' };
    const headers = Object.fromEntries(Object.entries(attributes).map(([name, value]) => [`ce_${name}`, value]));
    const encoded = { ...attributes, data_base64: btoa(JSON.stringify(data)) };
    for (const result of [parseValue({ ...attributes, data }), parseValue(encoded), parseValue(data, headers)]) {
      expect(result).toMatchObject({ key: '/cards e-1', event: { ...EVENT, sequenceNo: 5n } });
    }
  });

  test.for(['2027-a', { toString: 1 }])('ignores the non-integer CloudEvent sequence %j', (sequence) => {
    expect(parseValue({ ...CLOUD_EVENT, sequence }).event).toEqual({ ...EVENT, sequenceNo: undefined });
  });

  test('parses JSON after a schema registry header with any schema id', async () => {
    const property = fc.property(fc.uint8Array({ minLength: 4, maxLength: 4 }), (schemaId) => {
      const value = Buffer.concat([Buffer.of(0), schemaId, Buffer.from(JSON.stringify(EVENT))]);
      expect(parseValue(value).event).toEqual({ ...EVENT, sequenceNo: 5n });
    });
    await fc.assert(property, getFuzzOptions(4));
  });

  test('the error for a binary value after a schema registry header names the cause', () => {
    expect(parseValue(Buffer.of(0, 0, 0, 0, 7, 6, 0x65, 0x2d, 0x31)).error).toMatch(/Avro and Protobuf/);
  });

  test('excludes `source` from the key of a native envelope', () => {
    expect(parseValue({ ...EVENT, source: '/cards' }).key).toBe('e-1');
  });

  test('returns an event or an error, and never throws, for arbitrary bytes or field values', async () => {
    const fieldNames = [
      ...Object.keys({ ...EVENT, ...CLOUD_EVENT }),
      'occurredAt',
      'time',
      'sequence',
      'sequenceno',
      'data_base64',
    ];
    const corruptedEventArbitrary = fc
      .tuple(
        fc.constantFrom(EVENT, CLOUD_EVENT),
        fc.dictionary(fc.constantFrom(...fieldNames), fc.jsonValue(), { maxKeys: 2 }),
      )
      .map(([event, corruptedFields]) => ({ ...event, ...corruptedFields }));
    const property = fc.property(fc.oneof(fc.uint8Array(), fc.json(), corruptedEventArbitrary), (value) => {
      const { event, error } = parseValue(value);
      expect([event, error].filter(Boolean)).toHaveLength(1);
    });
    await fc.assert(property, getFuzzOptions(3, 3000));
  });
});

describe('routes', () => {
  test("a route with a built-in route's topic and type overrides only the specified fields, or disables it", () => {
    const [approval, payment, statement] = parseRoutes([]);
    const pickRouteKey = ({ topic, eventType }) => ({ topic, eventType });
    const configured = [
      { ...pickRouteKey(approval), templateCode: 'OURS' },
      { ...pickRouteKey(payment), enabled: false },
    ];
    expect(parseRoutes(configured)).toEqual([{ ...approval, templateCode: 'OURS' }, statement]);
  });

  test.for([
    [{}, /routes: .*array/],
    [[{ ...ROUTE, templateCode: undefined }], /routes.0.templateCode: is required/],
    [[{ ...ROUTE, topic: 'a b', maxAge: '3 days' }], /routes.0.topic.*routes.0.maxAge/],
    [[{ ...ROUTE, variables: { amount: 'amount' } }], /routes.0.variables.amount: must be a path/],
    [[{ ...ROUTE, recipient: { mobile: 'payload.mobile' } }], /routes.0.recipient.mobile/],
    [[{ ...ROUTE, template: 'X' }], /routes.0.template: no such field/],
    [[ROUTE, ROUTE], /two routes/],
    [[ROUTE, { ...ROUTE, eventType: 'u', tenant: 'other' }], /same tenant/],
  ])('rejects %j', ([routes, expectedMessage]: any) => expect(() => parseRoutes(routes)).toThrow(expectedMessage));

  test('maps 0, false and the empty string, and omits null and inherited properties', () => {
    const variables = Object.fromEntries(['a', 'b', 'c', 'd', 'constructor'].map((name) => [name, `payload.${name}`]));
    const request = buildRequestForRoute({ variables }, { a: 0, b: false, c: '', d: null });
    expect(JSON.stringify(request.variables)).toBe('{"a":0,"b":false,"c":""}');
  });

  test("uses the event's addresses if present, and otherwise looks up the party", () => {
    const recipient = { partyId: 'payload.id', phone: 'payload.phones.0', email: 'payload.email' };
    expect(buildRequestForRoute({ recipient }, { id: 7, phones: ['0912345678'], email: '' }).to).toEqual({
      phone: '0912345678',
    });
    expect(buildRequestForRoute({ recipient }, { id: 7, phones: [] })).toEqual({
      templateCode: 'DISPUTE',
      partyId: '7',
      variables: {},
    });
  });

  test('any payload produces a client error or a request with at most four characters of the card number', async () => {
    const [route] = parseRoutes([]);
    const fieldNameArbitrary = fc.constantFrom('partyId', 'accountId', 'cardNoMasked', 'amount', 'currency');
    const valueArbitrary = fc.oneof(fc.jsonValue(), fc.string({ unit: 'binary' }));
    const property = fc.property(fc.dictionary(fieldNameArbitrary, valueArbitrary), (payload) => {
      let cardLast4: unknown;
      try {
        cardLast4 = buildRouteAction(route, { ...parseValue(EVENT).event, payload }).request.variables.cardLast4;
      } catch (error) {
        return isClientError(error);
      }
      return cardLast4 === undefined || [...String(cardLast4)].length <= 4;
    });
    await fc.assert(property, PROPERTY_OPTIONS);
  });
});

describe('Kafka settings', () => {
  function readKafkaSettings(environment, isDev = false) {
    const environmentParser = createEnvironmentParser({ KAFKA_BROKERS: 'one:9092, two:9092', ...environment });
    const kafka = readKafkaConfig(environmentParser, isDev, false);
    environmentParser.throwIfInvalid();
    return kafka;
  }

  test('development mode uses a separate consumer group and topic prefix', () => {
    const connection = { brokers: ['one:9092', 'two:9092'] };
    expect(readKafkaSettings({})).toEqual({ connection, group: 'notification-service', outPrefix: '' });
    expect(readKafkaSettings({}, true)).toEqual({ connection, group: 'tidings-dev', outPrefix: 'dev.' });
  });

  test('the error names every invalid setting', () => {
    const invalidEnvironment = { KAFKA_BROKERS: 'PLAINTEXT://one:9092', KAFKA_TLS: 'yes', KAFKA_SASL_USERNAME: 'us' };
    expect(() => readKafkaSettings(invalidEnvironment)).toThrow(
      /KAFKA_BROKERS.*KAFKA_TLS.*KAFKA_SASL_MECHANISM.*KAFKA_SASL_PASSWORD/s,
    );
  });
});
