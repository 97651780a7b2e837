import { randomUUID } from 'node:crypto';
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { describe, expect } from 'vitest';
import { createLogger } from '../../../app/logger.ts';
import { parseRoutes } from '../../../domain/events/route-file.ts';
import { computeNotificationId } from '../../../domain/notification/ids.ts';
import { ingestEvents } from '../../../services/events/ingest-events.ts';
import type { Json } from '../../harness/api-client.ts';
import { createTempDirectory } from '../../harness/temp-directory.ts';
import { createCliRunner, getStep, pushExample, waitForRunByKey } from '../../support/examples.ts';
import { startReceiver } from '../../support/http-receiver.ts';
import { getStepStatuses, startRun } from '../../support/journeys.ts';
import { saveLogProvider } from '../../support/kafka/fixtures.ts';
import { withStore } from '../../support/seeded-tenant.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import {
  createTenantTest,
  EMAIL_ADDRESS,
  expectProblem,
  PHONE,
  saveTemplateContent,
} from '../../support/tenant-test.ts';

const server = setUpSharedServer();
const FUTURE_TIME = '2999-01-01T00:00:00.000Z';

const test = createTenantTest(server).extend<{
  /** A topic of the tenant, which also has the template `NOTE` and the recipient `p-1`. */
  topic: string;
  saveRoute(name: string, fields: object): Promise<Json>;
  /** Ingests the events in one batch, as the consumer would with `fileRoutes` as its routes file. */
  ingest(events: object[], fileRoutes?: object[]): Promise<string[]>;
}>({
  async topic({ api }, use) {
    const topic = `bills-${randomUUID()}`;
    await server.api.requestOrThrow('PUT', `/tenants/${api.slug}/topics/${topic}`);
    await saveLogProvider(api);
    await saveTemplateContent(api, 'NOTE', ['SMS'], 'Bill {{ note }}');
    await api.requestOrThrow('PUT', '/recipients/p-1', { phone: PHONE, email: EMAIL_ADDRESS });
    await use(topic);
  },
  saveRoute: ({ api, topic }, use) =>
    use((name, fields) => api.requestOrThrow('PUT', `/routes/${name}`, { topic, eventType: 'bill', ...fields })),
  ingest: ({ api: { slug: tenant }, topic }, use) =>
    use(async (events, fileRoutes = []) => {
      const routes = parseRoutes(fileRoutes.map((route) => ({ topic, tenant, eventType: 'bill', ...route })));
      const metadata = { topic, partition: 0, offset: '0', headers: {}, timestamp: new Date() };
      const records = events.map((event) => ({ ...metadata, value: Buffer.from(JSON.stringify(event)) }));
      const outcomes = await withStore(server.installation, (store) =>
        ingestEvents({ store, routes, log: createLogger('error'), signal() {} }, { tenant, topic }, records),
      );
      return outcomes.map((outcome) => (outcome.result === 'dead-letter' ? outcome.reason : outcome.result));
    }),
});

const SEND_NOTE = { templateCode: 'NOTE', variables: { note: 'payload.note' } };
const buildEvent = (payload: object = {}, fields: object = {}) => ({
  eventId: randomUUID(),
  eventType: 'bill',
  payload: { partyId: 'p-1', note: 'one', ...payload },
  ...fields,
});

describe.concurrent('the routes API', () => {
  test('saves, lists and deletes a route, and rejects a stale or invalid write', async ({ api, topic }) => {
    const body = { topic, eventType: 'bill', ...SEND_NOTE };
    const created = await api.request('PUT', '/routes/main', body, { 'if-none-match': '*' });
    expect(created.body).toMatchObject({ ...body, name: 'main', tenant: api.slug, enabled: true, maxAge: '3d' });
    const ifMatch = { 'if-match': String(created.headers.etag) };
    expect((await api.request('GET', '/routes/main')).headers.etag).toBe(created.headers.etag);
    expectProblem(await api.request('PUT', '/routes/main', body, { 'if-none-match': '*' }), 412, 'CC-PLT-4120');
    const writes = await Promise.all(
      ['1h', '2h'].map((maxAge) => api.request('PUT', '/routes/main', { ...created.body, maxAge }, ifMatch)),
    );
    expect(writes.map(({ status }) => status).sort()).toEqual([200, 412]);
    expectProblem(await api.request('DELETE', '/routes/main', undefined, ifMatch), 412, 'CC-PLT-4120');

    const saveOther = (fields: object) => api.request('PUT', '/routes/other', { topic, eventType: 'bill', ...fields });
    expectProblem(await saveOther({ templateCode: 'NONE' }), 422, 'CC-NOT-1001', 'templateCode');
    expectProblem(await saveOther({ journeyCode: 'NONE' }), 400, 'CC-PLT-4000', 'journeyCode');
    expectProblem(await saveOther({ ...SEND_NOTE, if: 'note == 1' }), 400, 'CC-PLT-4000', 'if: reads "note"');
    expect(await api.listItems('/routes')).toEqual([writes.find(({ status }) => status === 200)?.body]);
    await api.requestOrThrow('DELETE', '/routes/main');
    expectProblem(await api.request('GET', '/routes/main'), 404, 'CC-PLT-4040');
  });

  test('lets only an administrator give a tenant a topic, and only one tenant has it', async ({ api, topic }) => {
    const body = { topic: `new-${topic}`, eventType: 'bill', templateCode: 'PAYMENT_RECEIVED' };
    for (const fields of [{}, { topic: 'cc.payment.payment.posted' }, { topic, tenant: 'default' }])
      expectProblem(await api.request('PUT', '/routes/main', { ...body, ...fields }), 403, 'CC-PLT-4030', '"admin"');
    expectProblem(await server.api.request('PUT', '/routes/main', { ...body, topic }), 409, 'CC-PLT-4090', api.slug);
    expectProblem(await server.api.request('PUT', `/tenants/default/topics/${topic}`), 409, 'CC-PLT-4090');

    await server.api.requestOrThrow('PUT', '/routes/main', { ...body, tenant: api.slug });
    await api.requestOrThrow('PUT', '/routes/second', body);
    expect((await api.listItems('/routes')).map(({ name }) => name)).toEqual(['main', 'second']);
    await server.api.requestOrThrow('DELETE', `/tenants/${api.slug}/topics/${topic}`);
    expect(await api.listItems('/topics')).toEqual([{ topic: body.topic, tenant: api.slug }]);
  });

  test('keeps the upload that a route names, and rejects an unknown one', async ({ api, topic, saveRoute }) => {
    const { attachmentId } = await api.requestOrThrow('POST', '/attachments', 'Terms', {
      'content-type': 'text/plain',
    });
    const attachments = [attachmentId.toUpperCase(), 'payload.file'].map((id) => ({
      filename: 'a.txt',
      attachmentId: id,
    }));
    const route = { topic, eventType: 'bill', ...SEND_NOTE, attachments };
    const deleteAttachment = async () => (await api.request('DELETE', `/attachments/${attachmentId}`)).status;

    await saveRoute('main', route);
    expect(await deleteAttachment()).toBe(409);
    await saveRoute('main', SEND_NOTE);
    expect(await deleteAttachment()).toBe(204);
    expectProblem(await api.request('PUT', '/routes/main', route), 400, 'CC-PLT-4000', 'attachments.0.attachmentId');
  });

  test('tests a route with a sample event, and sends nothing', async ({ api, saveRoute }) => {
    await saveRoute('main', { ...SEND_NOTE, if: 'payload.isDue' });
    const testRoute = (event: object) => api.requestOrThrow('POST', '/routes/main/test', event);
    expect(await testRoute({ payload: { partyId: 'p-1', note: 'one', isDue: true }, occurredAt: 1 })).toEqual({
      result: 'accepted',
      action: 'send',
      request: { templateCode: 'NOTE', partyId: 'p-1', variables: { note: 'one' } },
      messages: [{ channel: 'SMS', body: 'Bill one' }],
    });
    expect(await testRoute(buildEvent())).toEqual({ result: 'filtered' });
    expect(await testRoute(buildEvent({ isDue: true, note: null }))).toMatchObject({
      reason: 'REFUSED',
      detail: expect.stringMatching(/CC-NOT-1003.*note/),
    });
    expect(await testRoute({ payload: 1 })).toMatchObject({ reason: 'MALFORMED' });
    expect(await testRoute(buildEvent({}, { eventType: 'other' }))).toMatchObject({ reason: 'UNKNOWN_TYPE' });
    expect([await api.listItems('/notifications'), await api.listItems('/dead-letters')]).toEqual([[], []]);
  });
});

describe.concurrent('an event', () => {
  test('has its rich fields in the result of a route test', async ({ api, saveRoute }) => {
    await api.requestOrThrow('PUT', '/templates/LINK/IN_APP/*', { body: 'Bill', url: '/bills/{{ note }}' });
    await saveRoute('main', { ...SEND_NOTE, templateCode: 'LINK' });
    const { messages } = await api.requestOrThrow('POST', '/routes/main/test', buildEvent());
    expect(messages).toEqual([{ channel: 'IN_APP', body: 'Bill', url: '/bills/one' }]);
  });

  test('has its chat webhook masked in a dead letter', async ({ api, saveRoute, ingest }) => {
    await saveRoute('main', { templateCode: 'NOTE' });
    await api.requestOrThrow('PUT', '/providers/slack', { type: 'slack', channels: ['CHAT'], config: {} });
    const payload = { hook: 'https://hooks.slack.com/services/T1/B1/secret', link: 'https://example.com/a' };
    expect(await ingest([buildEvent(payload)])).toEqual(['REFUSED']);
    const [{ id }] = await api.listItems('/dead-letters');
    const readPayload = async () => JSON.parse((await api.requestOrThrow('GET', `/dead-letters/${id}`)).value).payload;

    expect(await readPayload()).toMatchObject({ hook: 'https://hooks.slack.com/***', link: payload.link });
    await saveRoute('main', { templateCode: 'NOTE', recipient: { chat: 'payload.link' } });
    expect(await readPayload()).toMatchObject({ link: 'https://example.com/***' });
  });

  test('runs each of its routes once, and a filtered event is no dead letter', async ({ api, saveRoute, ingest }) => {
    await saveRoute('large', { ...SEND_NOTE, if: 'payload.amount > 100' });
    await saveRoute('positive', { ...SEND_NOTE, if: 'payload.amount > 0' });
    await saveRoute('disabled', { ...SEND_NOTE, enabled: false });
    const [large, small, zero] = [500, 5, 0].map((amount) => buildEvent({ amount }));
    const countNotifications = async () => (await api.listItems('/notifications')).length;

    const results = await Promise.all([1, 2].map(() => ingest([large, large, small, zero])));
    expect(results.flat().sort()).toEqual(expect.arrayContaining(['accepted', 'repeat', 'filtered']));
    expect(await countNotifications()).toBe(3);
    await saveRoute('added', { ...SEND_NOTE, if: 'payload.amount > 0' });
    expect(await ingest([large, small, zero])).toEqual(['repeat', 'repeat', 'filtered']);
    expect([await countNotifications(), await api.listItems('/dead-letters')]).toEqual([3, []]);
  });

  test('that one route rejects is a dead letter, whose replay runs only that route', async ({
    api,
    saveRoute,
    ingest,
  }) => {
    await saveRoute('good', SEND_NOTE);
    await saveRoute('bad', { templateCode: 'NOTE' });
    const event = buildEvent();
    expect(await ingest([event], [SEND_NOTE])).toEqual(['REFUSED']);
    await api.requestOrThrow('GET', `/notifications/${computeNotificationId(event.eventId)}`);
    const [{ id, detail }] = await api.listItems('/dead-letters');
    expect(detail).toMatch(/^Route bad: CC-NOT-1003/);
    expectProblem(await api.request('POST', `/dead-letters/${id}/replay`), 422, 'CC-NOT-1003');
    expect(await api.listItems('/notifications')).toHaveLength(2);

    await saveRoute('bad', SEND_NOTE);
    const { status, notificationId } = await api.requestOrThrow('POST', `/dead-letters/${id}/replay`);
    const notifications = await api.listItems('/notifications');
    expect([status, notifications.length, notifications[0].notificationId]).toEqual(['REPLAYED', 3, notificationId]);
  });

  test('schedules, replaces and cancels a notification in record order, also when redelivered', async ({
    api,
    saveRoute,
    ingest,
  }) => {
    await saveRoute('replace', { cancelKey: 'aggregateId' });
    await saveRoute('schedule', { ...SEND_NOTE, sendAt: 'payload.at', cancellationKey: 'aggregateId' });
    await saveRoute('paid', { eventType: 'paid', cancelKey: 'aggregateId' });
    const buildBill = (aggregateId: string, sequenceNo: number) =>
      buildEvent({ at: FUTURE_TIME }, { aggregateId, sequenceNo });
    const buildPayment = (aggregateId: string, sequenceNo: number) =>
      buildEvent({}, { eventType: 'paid', aggregateId, sequenceNo });
    const events = [
      buildBill('a', 1),
      buildBill('a', 2),
      buildBill('b', 1),
      buildPayment('b', 3),
      buildPayment('c', 1),
      buildBill('c', 2),
    ];
    const listStates = async () =>
      (await api.listItems('/notifications')).toReversed().map(({ failCode, sendAt }) => failCode ?? sendAt);
    const expectedStates = ['CANCELLED', FUTURE_TIME, 'CANCELLED', FUTURE_TIME];

    expect(await ingest(events)).toEqual(events.map(() => 'accepted'));
    expect(await listStates()).toEqual(expectedStates);
    // The state after a crash before the last commit of the batch.
    await server.installation.sql(
      'DELETE FROM consumed_events WHERE event_key = ANY($1)',
      events.map(({ eventId }) => eventId),
    );
    expect(await ingest([...events, buildBill('b', 2)])).toEqual([...events.map(() => 'repeat'), 'STALE']);
    expect(await listStates()).toEqual(expectedStates);
  });

  test('stops the earlier run of its key, and not the run that it starts', async ({ api, saveRoute, ingest }) => {
    const steps = [{ id: 'pause', type: 'delay', duration: '1h' }];
    await api.requestOrThrow('PUT', '/journeys/J', { steps, exitOn: ['replaced'] });
    await saveRoute('start', { journeyCode: 'J', correlationKey: 'aggregateId' });
    await saveRoute('stop', { journeyEvent: 'replaced', correlationKey: 'aggregateId' });
    for (const ageMs of [2_000, 1_000]) {
      const occurredAt = new Date(Date.now() - ageMs).toISOString();
      expect(await ingest([buildEvent({}, { aggregateId: 'a', occurredAt })])).toEqual(['accepted']);
      await waitForRunByKey(api, 'a', (run) => getStep(run, 'pause').status === 'WAITING');
    }
    expect((await api.listItems('/journey-runs')).map(({ status }) => status)).toEqual(['RUNNING', 'EXITED']);
  });
});

describe.concurrent('the command line', () => {
  test('pulls and pushes journeys and routes beside templates, with a diff and conflicts', async ({
    api,
    saveRoute,
    onTestFinished,
  }) => {
    const runCli = await createCliRunner(api, onTestFinished);
    const directory = await createTempDirectory(onTestFinished);
    const fetchStep = { id: 'ask', type: 'fetch', url: 'https://example.com/', headers: { authorization: 'hunter2' } };
    await api.requestOrThrow('PUT', '/journeys/ASK', {
      steps: [fetchStep, { id: 'pause', type: 'delay', duration: '1h' }],
    });
    await saveRoute('start', { journeyCode: 'ASK' });
    await saveRoute('unused', SEND_NOTE);
    const [journeyFile, routeFile] = [join(directory, 'journeys/ASK.json'), join(directory, 'routes/start.json')];
    const replaceInFile = async (file: string, original: string, replacement: string) =>
      writeFile(file, (await readFile(file, 'utf8')).replace(original, replacement));

    expect((await runCli('pull', directory)).stdout).toMatch(
      /templates\/NOTE\/SMS.liquid\n.*ASK.json\n.*4 changes made/s,
    );
    expect(await readFile(journeyFile, 'utf8')).not.toContain('hunter2');
    await replaceInFile(journeyFile, '"1h"', '"2h"');
    await rm(join(directory, 'routes/unused.json'));
    await mkdir(join(directory, 'templates/NEW'));
    await writeFile(join(directory, 'templates/NEW/SMS.liquid'), 'New');
    await writeFile(
      routeFile,
      (await readFile(routeFile, 'utf8')).replace('"journeyCode": "ASK"', '"templateCode": "NEW"'),
    );
    const { stdout } = await runCli('push', directory, '--dry-run');
    expect(stdout).toMatch(/change +journeys\/ASK.json\n.*\n +- +"duration": "1h"\n +\+ +"duration": "2h"\n/s);
    expect(stdout).toMatch(/\+ New\n.*keep +routes\/unused.json.*3 changes would be made/s);

    await saveRoute('start', { journeyCode: 'ASK', maxAge: '1h' });
    expect(await runCli('push', directory)).toMatchObject({
      code: 1,
      output: expect.stringMatching(/^routes\/start.json: was changed on the server.*Nothing was changed/s),
    });
    expect((await runCli('push', directory, '--force', '--prune')).stdout).toContain('4 changes made');
    expect(await api.listItems('/routes')).toMatchObject([{ name: 'start', templateCode: 'NEW', maxAge: '3d' }]);
    expect(await api.requestOrThrow('GET', '/journeys/ASK')).toMatchObject({ revision: 2 });

    await replaceInFile(journeyFile, '"delay"', '"sleep"');
    await replaceInFile(routeFile, '"NEW"', '"NEW",,');
    expect((await runCli('push', directory)).output).toMatch(
      /ASK.json: steps.1.type: .*\n.*start.json: Line \d+, column \d+ .*\nNothing was changed: 2 invalid files/,
    );
  });
});

describe.concurrent('the examples', () => {
  test("due reminders are at 09:00 in the customer's zone, until the payment", async ({
    api,
    topic,
    onTestFinished,
  }) => {
    const topics = { '"cc.statement.statement.issued"': `"${topic}"`, '"cc.payment.payment.posted"': `"${topic}"` };
    await pushExample(api, 'due-reminders', topics, onTestFinished);
    await api.requestOrThrow('PUT', '/recipients/p-2', { phone: PHONE, timeZone: 'America/New_York', locale: 'en' });
    const simulate = async (events: object[]) => {
      const { steps } = await api.requestOrThrow('POST', '/journeys/DUE_REMINDERS/simulate', {
        partyId: 'p-2',
        variables: { amount: 15000, currency: 'TWD', dueDate: '2030-03-15' },
        startAt: '2030-03-01T00:00:00Z',
        events,
      });
      return steps.flatMap(({ endedAt, messages }: Json) => messages.map(({ body }: Json) => [endedAt, body]));
    };
    // Daylight saving time starts on March 10.
    const reminders = [
      ['2030-03-08T14:00:00.000Z', expect.stringMatching(/NT\$150.* is due on /)],
      ['2030-03-14T13:00:00.000Z', expect.stringContaining('is due on')],
      ['2030-03-16T13:00:00.000Z', expect.stringContaining('is overdue')],
    ];
    expect(await simulate([])).toEqual(reminders);
    expect(await simulate([{ name: 'payment.posted', at: '2030-03-15T00:00:00Z' }])).toEqual(reminders.slice(0, 2));
  });

  test('onboarding emails only an unread welcome, and branches on the activation', async ({
    api,
    topic: _topic,
    onTestFinished,
  }) => {
    const service = await startReceiver(onTestFinished, ({ path }) => ({ activated: path === '/cards/read' }));
    await pushExample(api, 'onboarding', { 'https://cards.example.com': service.url, '"3d"': '"1ms"' }, onTestFinished);
    const startOnboarding = (cardId: string) =>
      startRun(api, 'ONBOARDING', { partyId: 'p-1', variables: { cardId }, correlationKey: cardId });
    await startOnboarding('read');
    const { notificationId } = getStep(
      await waitForRunByKey(api, 'read', (run) => getStep(run, 'inbox').notificationId),
      'inbox',
    );
    const { steps } = await api.requestOrThrow('GET', '/journeys/ONBOARDING');
    await api.requestOrThrow('PUT', '/journeys/ONBOARDING', { steps: steps.with(1, { ...steps[1], timeout: '1ms' }) });
    await startOnboarding('unread');
    await api.waitForFinalStatus(notificationId);
    await api.requestOrThrow('POST', `/recipients/p-1/inbox/${notificationId}/read`);

    expect(getStepStatuses(await waitForRunByKey(api, 'read'))).toMatchObject({
      email: 'SKIPPED',
      tips: 'COMPLETED',
      reminder: 'SKIPPED',
    });
    const unreadRun = await waitForRunByKey(api, 'unread');
    expect(getStepStatuses(unreadRun)).toMatchObject({ email: 'COMPLETED', tips: 'SKIPPED', reminder: 'COMPLETED' });
    expect(await api.waitForFinalStatus(getStep(unreadRun, 'email').notificationId)).toMatchObject({ status: 'SENT' });
  });
});
