// The requests with which the `operations` scenario times every API route.
import { randomUUID } from 'node:crypto';
import { type ApiClient, PAYMENT_REQUEST } from '../../test/harness/api-client.ts';
import { buildPaymentsCsv, startBatch, waitForBatchCompletion } from '../../test/harness/batches.ts';
import { buildPhoneNumber } from '../../test/harness/load.ts';
import { buildSmsRequest, type SmsGateway } from '../harness/sms.ts';
import { buildArray } from '../harness/timing.ts';

export const BULK_REPLAY_SIZE = 100;
const CSV_PHONE_OFFSET = 30_000_000;
const BATCH_QUERY = 'templateCode=PAYMENT_RECEIVED';
const INBOX = '/recipients/:partyId/inbox';
const NOTIFICATION = '/notifications/:notificationId';

export interface RouteOptions {
  /** Distinguishes the cases of one route. */
  variant?: string;
  /** Runs untimed before each request. Its result replaces the default value of the first path parameter. */
  setUp?(): string | undefined | Promise<string | undefined>;
  query?: string;
  /** A function is called for each request. A string result is sent as CSV. */
  body?: object | (() => unknown);
  /** The response never ends, so it is timed to its first chunk. */
  isStream?: true;
}

/** `route` is the method and the path pattern, as the API declares them. */
type RouteCase = [route: string, options?: RouteOptions];

export const buildCsv = (rowCount: number): string =>
  buildPaymentsCsv(buildArray(rowCount, (index) => buildPhoneNumber(CSV_PHONE_OFFSET + index)));

const buildCases = (routes: string[], options?: RouteOptions): RouteCase[] => routes.map((route) => [route, options]);

const buildPageCases = (...paths: string[]): RouteCase[] =>
  paths.flatMap((path) =>
    [1, 1000].map((limit): RouteCase => [`GET ${path}`, { variant: `limit=${limit}`, query: `limit=${limit}` }]),
  );

/** Creates the records that require a worker. Returns default path parameters, and batches that can each be retried once. */
export async function createWorkerRecords(api: ApiClient, webhookUrl: string, batchCount: number) {
  const partyId = 'recipient';
  await api.requestOrThrow('PUT', '/templates/INBOX/IN_APP/*', { body: 'Hello' });
  await api.requestOrThrow('PUT', '/webhook-endpoints/main', { url: webhookUrl });
  const notificationId = await api.sendNotification({ templateCode: 'INBOX', partyId });
  await api.waitForFinalStatus(notificationId);
  await api.requestOrThrow('PUT', '/webhook-endpoints/main', { url: webhookUrl, enabled: false });
  const [{ id: deliveryId }] = await api.listItems('/webhook-endpoints/main/deliveries');
  await api.requestOrThrow('POST', '/suppressions', {
    address: buildPhoneNumber(CSV_PHONE_OFFSET),
    reason: 'Fails a row',
  });
  const failedBatchIds = await Promise.all(buildArray(batchCount, () => startBatch(api, BATCH_QUERY, buildCsv(1))));
  for (const batchId of failedBatchIds) await waitForBatchCompletion(api, batchId);
  const defaultParams: Record<string, string | undefined> = {
    ...{ partyId, notificationId, deliveryId, batchId: failedBatchIds[0] },
    ...{ name: 'main', slug: 'default', code: 'BENCH', channel: 'EMAIL', locale: 'en', topic: 'spare' },
  };
  return { defaultParams, failedBatchIds };
}

function buildJourneyCases(api: ApiClient): RouteCase[] {
  const sendStep = { type: 'send', templateCode: PAYMENT_REQUEST.templateCode, preferredChannels: ['SMS'] };
  const run = { to: buildSmsRequest().to, variables: PAYMENT_REQUEST.variables };
  const buildJourney = (stepCount: number) => ({
    steps: buildArray(stepCount, (index) => ({ ...sendStep, id: `step-${index}` })),
  });
  async function startRun(): Promise<string> {
    const headers = { 'x-channel': 'WEB', 'x-idempotency-key': randomUUID() };
    return (await api.requestOrThrow('POST', '/journeys/BENCH/runs', run, headers)).runId;
  }
  return [
    ...[100, 1].flatMap((stepCount): RouteCase[] => {
      const variant = `steps=${stepCount}`;
      return [
        ['PUT /journeys/:code', { variant, body: buildJourney(stepCount) }],
        ...buildCases(['POST /journeys/:code/simulate', 'POST /journeys/:code/runs'], { variant, body: run }),
      ];
    }),
    ...buildCases(['GET /journeys/:code', 'GET /journeys']),
    ...buildPageCases('/journeys/:code/revisions', '/journey-runs'),
    ...buildCases(['GET /journey-runs/:runId', 'POST /journey-runs/:runId/cancel'], { setUp: startRun }),
    ['POST /journey-events', { body: { name: 'paid', correlationKey: 'account' } }],
    ['POST /journeys/:code/rollback', { body: { revision: 1 } }],
    [
      'DELETE /journeys/:code',
      { setUp: async () => (await api.requestOrThrow('PUT', '/journeys/SPARE', buildJourney(1))).code },
    ],
  ];
}

/**
 * The order matters: cases use records that earlier ones create, and lists must return full pages.
 * Each request that needs an id from `deadLetterIds` or `failedBatchIds` removes it.
 */
export function buildRouteCases(
  api: ApiClient,
  gateway: SmsGateway,
  deadLetterIds: string[],
  failedBatchIds: string[],
): RouteCase[] {
  /** Returns a `setUp` function that sends a request and returns `field` of its response. */
  const createRecord = (method: string, path: string, body: object, field: string) => async (): Promise<string> =>
    (await api.requestOrThrow(method, path, body))[field];
  const createNotification = () => api.sendNotification(buildSmsRequest());
  const takeDeadLetterId = () => deadLetterIds.pop();
  const buildSuppression = () => ({ address: `${randomUUID()}@example.com`, reason: 'Customer request' });
  const phone = buildPhoneNumber(0);
  const variables = {
    ...PAYMENT_REQUEST.variables,
    lines: buildArray(1_000, (index) => ({ index, text: 'x'.repeat(30) })),
  };
  const recipients = {
    'one address': { phone },
    '200 accounts': { phone, accountIds: buildArray(200, (index) => `a-${index}`) },
  };
  const cancellation = { cancellationKey: 'paid' };
  const directory = { url: `${api.url}/healthz` };
  const provider = { ...gateway.settings, order: 99 };
  const apiKey = { name: 'bench', scopes: ['read'] };
  const legalHold = { reason: 'Dispute', partyId: 'held' };
  const endpoint = { url: gateway.url };
  const eventRoute = {
    topic: 'bench',
    eventType: 'bench',
    templateCode: PAYMENT_REQUEST.templateCode,
    variables: { amount: 'payload.amount', currency: 'payload.currency' },
  };

  function buildTemplateCases(basePath: string): RouteCase[] {
    const textPath = `${basePath}/:code/:channel/:locale`;
    const rollback = { revision: 0 };
    async function saveRevision(): Promise<undefined> {
      const text = { subject: 'Hello', body: 'Hello' };
      rollback.revision = (await api.requestOrThrow('PUT', `${basePath}/BENCH/EMAIL/en`, text)).revision;
    }
    async function selectPolicyRevision(): Promise<undefined> {
      rollback.revision = (await api.listItems(`${basePath}/BENCH/revisions`))[0].revision;
    }
    return [
      ...[1, 1000].flatMap((lineCount): RouteCase[] => {
        const variant = `${lineCount}-line text`;
        const buildText = () => ({ subject: randomUUID(), body: randomUUID() + '<p>{{ name }}</p>'.repeat(lineCount) });
        return [
          [`PUT ${textPath}`, { variant, body: buildText }],
          [`GET ${textPath}`, { variant }],
        ];
      }),
      [`GET ${textPath}/revisions`],
      [`POST ${textPath}/rollback`, { setUp: saveRevision, body: rollback }],
      [`DELETE ${textPath}`, { setUp: saveRevision }],
      [`PUT ${basePath}/:code`, { body: { category: 'news' } }],
      [`GET ${basePath}/:code/revisions`],
      [`POST ${basePath}/:code/rollback`, { setUp: selectPolicyRevision, body: rollback }],
      [`GET ${basePath}/:code`, { setUp: () => 'AUTH_APPROVED' }],
      [`GET ${basePath}`],
    ];
  }

  return [
    ...buildPageCases('/dead-letters'),
    ...buildCases(
      [
        'GET /dead-letters/:deadLetterId',
        'POST /dead-letters/:deadLetterId/replay',
        'DELETE /dead-letters/:deadLetterId',
      ],
      { setUp: takeDeadLetterId },
    ),
    ...[1, BULK_REPLAY_SIZE].map(
      (count): RouteCase => [
        'POST /dead-letters/replay',
        { variant: `ids=${count}`, body: () => ({ ids: buildArray(count, takeDeadLetterId) }) },
      ],
    ),

    ['POST /attachments', { variant: '100 KB', body: () => 'x'.repeat(100_000) }],
    ...buildCases(['GET /attachments/:attachmentId', 'DELETE /attachments/:attachmentId'], {
      setUp: createRecord('POST', '/attachments', Buffer.from('content'), 'attachmentId'),
    }),

    ['POST /notifications', { variant: 'one SMS', body: buildSmsRequest }],
    ['POST /notifications', { variant: '50 KB of variables', body: () => buildSmsRequest({ variables }) }],
    ...buildCases(
      ['', '/timeline', '/messages', '/evidence'].map((suffix) => `GET ${NOTIFICATION}${suffix}`),
      { setUp: createNotification },
    ),
    [`POST ${NOTIFICATION}/cancel`, { setUp: createNotification }],
    [
      `POST ${NOTIFICATION}/resend`,
      {
        setUp: async () =>
          (await api.requestOrThrow('POST', `/notifications/${await createNotification()}/cancel`)).notificationId,
        body: {},
      },
    ],
    [
      'POST /notifications/cancel',
      { setUp: () => api.sendNotification(buildSmsRequest(cancellation)), body: cancellation },
    ],
    ...buildCases(['POST /notifications/search', 'POST /suppressions/search'], { body: { address: phone } }),
    [
      'POST /templates/:code/preview',
      { setUp: () => 'PAYMENT_RECEIVED', body: { variables: PAYMENT_REQUEST.variables } },
    ],
    ...buildPageCases('/notifications', '/events'),

    ...Object.entries(recipients).flatMap(([variant, body]): RouteCase[] => [
      ['PUT /recipients/:partyId', { variant, body }],
      ['GET /recipients/:partyId', { variant }],
    ]),
    ['PUT /recipients/:partyId/preferences', { body: { preferences: [{ category: 'news', enabled: false }] } }],
    ...buildCases(['GET /recipients/:partyId/preferences', 'DELETE /recipients/:partyId/preferences']),
    [
      'DELETE /recipients/:partyId',
      { setUp: createRecord('PUT', '/recipients/erased', { phone: buildPhoneNumber(1) }, 'partyId') },
    ],
    ['PUT /directory', { body: directory }],
    ['GET /directory'],
    ['DELETE /directory', { setUp: createRecord('PUT', '/directory', directory, 'url') }],
    ['POST /suppressions', { body: buildSuppression }],
    [
      'POST /suppressions/:suppressionId/lift',
      { setUp: () => createRecord('POST', '/suppressions', buildSuppression(), 'id')(), body: { reason: 'Opted in' } },
    ],
    ...buildPageCases('/suppressions'),

    ['PUT /providers/:name', { setUp: () => 'spare', body: provider }],
    ...buildCases(['GET /providers/:name', 'GET /providers']),
    ['POST /providers/:name/test', { body: { to: { phone } } }],
    ['DELETE /providers/:name', { setUp: createRecord('PUT', '/providers/spare', provider, 'name') }],
    ...['/templates', '/global-templates'].flatMap(buildTemplateCases),

    ['PUT /routes/:name', { body: eventRoute }],
    ...buildCases(['GET /routes/:name', 'GET /routes', 'GET /topics', 'GET /replies']),
    ['POST /routes/:name/test', { body: { payload: { partyId: 'recipient', ...PAYMENT_REQUEST.variables } } }],
    ['DELETE /routes/:name', { setUp: createRecord('PUT', '/routes/spare', eventRoute, 'name') }],
    ['PUT /tenants/:slug/topics/:topic'],
    [
      'DELETE /tenants/:slug/topics/:topic',
      { setUp: createRecord('PUT', '/tenants/default/topics/spare', {}, 'tenant') },
    ],
    [`POST ${NOTIFICATION}/engagements`, { setUp: createNotification, body: { kind: 'seen' } }],
    [`GET ${NOTIFICATION}/engagements`],

    ['POST /tenants', { body: () => ({ slug: `t-${randomUUID().slice(0, 13)}`, name: 'Bank' }) }],
    ['PATCH /tenants/:slug', { body: { suspended: false } }],
    ['PATCH /tenant', { body: { brand: 'Bank' } }],
    ...buildCases(['POST /tenants/:slug/api-keys', 'POST /api-keys'], { body: apiKey }),
    ...buildCases(['POST /api-keys/:keyId/rotate', 'DELETE /api-keys/:keyId'], {
      setUp: createRecord('POST', '/api-keys', apiKey, 'id'),
    }),
    ['PUT /retention', { body: { categories: Object.fromEntries(buildArray(20, (index) => [`c${index}`, '3650d'])) } }],
    ['PUT /legal-holds/:name', { setUp: randomUUID, body: legalHold }],
    ...buildCases(['GET /tenant', 'GET /api-keys', 'GET /retention', 'GET /legal-holds', 'GET /overview']),
    ['DELETE /legal-holds/:name', { setUp: createRecord('PUT', '/legal-holds/lifted', legalHold, 'name') }],
    ['POST /audit/search', { body: { partyId: 'recipient' } }],
    ...buildPageCases('/tenants', '/audit', INBOX),

    ...buildCases([`GET ${INBOX}/unread-count`, `POST ${INBOX}/read-all`, `POST ${INBOX}/token`]),
    ...buildCases([`POST ${INBOX}/:notificationId/read`, `POST ${INBOX}/:notificationId/archive`]),
    [`GET ${INBOX}/stream`, { isStream: true }],
    ['PUT /webhook-endpoints/:name', { body: endpoint }],
    ...buildCases(['GET /webhook-endpoints', 'POST /webhook-endpoints/:name/deliveries/:deliveryId/replay']),
    ['DELETE /webhook-endpoints/:name', { setUp: createRecord('PUT', '/webhook-endpoints/spare', endpoint, 'name') }],

    ...[1, 1000].flatMap((rowCount) =>
      buildCases(['POST /batches', 'POST /batches/dry-run'], {
        variant: `rows=${rowCount}`,
        query: BATCH_QUERY,
        body: () => buildCsv(rowCount),
      }),
    ),
    ...buildPageCases('/webhook-endpoints/:name/deliveries', '/batches'),
    ...buildCases(['GET /batches/:batchId', 'GET /batches/:batchId/results']),
    ...buildCases(
      ['pause', 'resume', 'cancel'].map((action) => `POST /batches/:batchId/${action}`),
      { setUp: () => startBatch(api, BATCH_QUERY, buildCsv(1)) },
    ),
    ['POST /batches/:batchId/retry', { setUp: () => failedBatchIds.pop() }],
    ...buildJourneyCases(api),
  ];
}
