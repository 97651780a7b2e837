import { expect, test } from 'vitest';
import { routeDefinitionSchema, validateRoute } from '../../../domain/events/event-routes.ts';
import { buildRouteAction, isEventFilteredOut } from '../../../domain/events/route-actions.ts';
import { parseRoutes } from '../../../domain/events/route-file.ts';
import { parseOrThrow } from '../../../domain/validation.ts';

const EVENT = {
  eventId: 'e-1',
  eventType: 'bill',
  aggregateId: 'bill-1',
  payload: { partyId: 'p-1', accountId: 7, amount: 100, remindAt: '2030-01-31T09:00:00+08:00', empty: '' },
};

function parseRoute(fields: object) {
  const route = parseOrThrow(routeDefinitionSchema, { topic: 'bills', eventType: 'bill', ...fields });
  validateRoute(route);
  return route;
}

test.for([
  [{}, /templateCode: is required unless/],
  [{ templateCode: 'A', journeyCode: 'B' }, /journeyCode: cannot be used with templateCode/],
  [{ templateCode: 'A', correlationKey: 'aggregateId' }, /correlationKey: cannot be used with templateCode/],
  [{ journeyCode: 'B', sendAt: 'payload.at', mode: 'all' }, /sendAt: cannot be used.*mode: cannot be used/],
  [{ journeyEvent: 'paid' }, /correlationKey: is required with journeyEvent/],
  [{ cancelKey: 'aggregateId', variables: {} }, /variables: cannot be used with cancelKey/],
  [{ cancelKey: 'bill-1' }, /cancelKey: must be a path/],
  [{ templateCode: 'A', variables: { a: {} } }, /variables.a/],
  [{ templateCode: 'A', if: 'amount > 1' }, /if: reads "amount"/],
  [{ templateCode: 'A', if: 'payload.amount >' }, /^if: /],
] as const)('rejects the route %j', ([fields, expectedMessage]) => {
  expect(() => parseRoute(fields)).toThrow(expectedMessage);
});

test.for([
  [
    { templateCode: 'A', sendAt: 'payload.remindAt', cancellationKey: 'aggregateId' },
    {
      type: 'send',
      request: {
        templateCode: 'A',
        partyId: 'p-1',
        accountId: '7',
        variables: {},
        sendAt: '2030-01-31T01:00:00.000Z',
        cancellationKey: 'bill-1',
      },
    },
  ],
  [
    { journeyCode: 'B', correlationKey: 'payload.accountId', recipient: { partyId: 'payload.partyId' } },
    { type: 'start', journeyCode: 'B', request: { partyId: 'p-1', correlationKey: '7', variables: {} } },
  ],
  [
    { journeyEvent: 'paid', correlationKey: 'aggregateId', variables: { paid: 'payload.amount' } },
    { type: 'signal', request: { name: 'paid', correlationKey: 'bill-1', data: { paid: 100 } } },
  ],
  [{ cancelKey: 'payload.accountId' }, { type: 'cancel', request: { cancellationKey: '7' } }],
])('builds the action of %j', ([fields, expectedAction]) => {
  expect(buildRouteAction(parseRoute(fields), EVENT)).toEqual(expectedAction);
});

test.for([
  [{ templateCode: 'A', sendAt: 'payload.missing' }, "payload.missing: is required by the route's sendAt"],
  [{ templateCode: 'A', sendAt: 'payload.partyId' }, 'sendAt: must be a time'],
  [{ templateCode: 'A', cancellationKey: 'payload.empty' }, "is required by the route's cancellationKey"],
  [{ journeyCode: 'B', correlationKey: 'payload.missing' }, "is required by the route's correlationKey"],
  [{ cancelKey: 'payload' }, 'payload: '],
] as const)('rejects an event that lacks a valid value for %j', ([fields, expectedMessage]) => {
  expect(() => buildRouteAction(parseRoute(fields), EVENT)).toThrow(expectedMessage);
});

test.for([
  [undefined, false],
  ['payload.amount >= 100 and aggregateId == "bill-1"', false],
  ['payload.amount > 100', true],
  ['payload.missing', true],
] as const)('the condition %j filters out the event: %s', ([condition, isFilteredOut]) => {
  expect(isEventFilteredOut(parseRoute({ templateCode: 'A', if: condition }), EVENT, 'UTC')).toBe(isFilteredOut);
});

test('a file route with another action replaces the built-in route of its topic and type', () => {
  const [{ topic, eventType }] = parseRoutes([]);
  expect(parseRoutes([{ topic, eventType, journeyCode: 'B' }])[0]).toEqual({
    topic,
    eventType,
    journeyCode: 'B',
    tenant: 'default',
    enabled: true,
    maxAge: '3d',
  });
});

test('a route takes attachments and copies from paths and constants', () => {
  const route = parseRoute({
    templateCode: 'A',
    email: { cc: ['payload.guardians', 'payload.empty', 'payload.missing'], bcc: 'archive@example.com' },
    attachments: [{ filename: { value: 'payload.pdf' }, contentType: 'application/pdf', url: 'payload.url' }],
  });
  const payload = { guardians: ['a@example.com', 'b@example.com'], url: 'https://files.example.com/1' };
  expect(buildRouteAction(route, { ...EVENT, payload: { ...EVENT.payload, ...payload } }).request).toMatchObject({
    email: { cc: payload.guardians, bcc: ['archive@example.com'] },
    attachments: [{ filename: 'payload.pdf', contentType: 'application/pdf', url: payload.url }],
  });
  expect(() => buildRouteAction(route, EVENT)).toThrow('attachments.0.url: has no value');
});

test.for([
  [
    { templateCode: 'A', attachments: [{ filename: 'a.pdf', url: 'paylaod.url' }] },
    'attachments.0.url: must be an http',
  ],
  [{ templateCode: 'A', attachments: [{ filename: 'payload.name' }] }, 'attachments.0: must have exactly one'],
  [{ templateCode: 'A', email: { replyTo: 'nobody' } }, 'email.replyTo: is not a single valid email address'],
  [{ journeyCode: 'A', email: { cc: 'payload.cc' } }, 'email: cannot be used with journeyCode'],
] as const)('rejects the email fields of the route %j', ([fields, expectedMessage]) => {
  expect(() => parseRoute(fields)).toThrow(expectedMessage);
});

test('the routes file accepts an attachmentId only as a path', () => {
  const parseWithSource = (attachmentId: unknown) => () =>
    parseRoutes([
      { topic: 'bills', eventType: 'bill', templateCode: 'A', attachments: [{ filename: 'a', attachmentId }] },
    ]);
  const id = crypto.randomUUID();
  expect(parseWithSource('payload.file')).not.toThrow();
  for (const constant of [id, { value: id }])
    expect(parseWithSource(constant)).toThrow('routes.0.attachments.0.attachmentId: cannot be a constant');
});
