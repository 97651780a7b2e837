import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, inject, test } from 'vitest';
import { createLogger } from '../../../app/logger.ts';
import { parseRoutes } from '../../../domain/events/route-file.ts';
import { computeNotificationId, createNameUuid } from '../../../domain/notification/ids.ts';
import { resolvePackagePath } from '../../../lib/package-files.ts';
import { ingestEvents } from '../../../services/events/ingest-events.ts';
import { DeadLetterClosedError } from '../../../store/events/dead-letters.ts';
import { PAYMENT_REQUEST } from '../../harness/api-client.ts';
import { createDatabase } from '../../harness/installation.ts';
import { launchTidings, waitForDevApi } from '../../harness/tidings-process.ts';
import {
  buildPaymentEvent,
  saveLogProvider,
  setUpTempFiles,
  waitForEventNotification,
} from '../../support/kafka/fixtures.ts';
import { withStore } from '../../support/seeded-tenant.ts';
import { expectProblem } from '../../support/tenant-test.ts';
import { setUpTestServer } from '../../support/test-server.ts';

const server = setUpTestServer();
const writeTempFile = setUpTempFiles();
const runCommand = (...args) => server.installation.run(args);
const matchFailure = (pattern) => ({ code: 1, output: expect.stringMatching(pattern) });

async function runFeed(content, ...options) {
  await saveLogProvider(server.api);
  return runCommand('feed', await writeTempFile(content), ...options);
}

test.concurrent('feeds the example events to a running `tidings dev` without a broker', async ({ onTestFinished }) => {
  const { postgresUrl, temporalAddress } = inject('servers');
  const dataDirectoryEnv = { TIDINGS_DATA_DIR: await mkdtemp(join(tmpdir(), 'tidings-feed-')) };
  const serverEnv = { DATABASE_URL: await createDatabase(postgresUrl), TEMPORAL_ADDRESS: temporalAddress };
  const devProcess = launchTidings(['dev'], { ...dataDirectoryEnv, ...serverEnv, PORT: '0' });
  onTestFinished(() => devProcess.kill().then(() => rm(dataDirectoryEnv.TIDINGS_DATA_DIR, { recursive: true })));
  const api = await waitForDevApi(devProcess);

  const feedProcess = launchTidings(['feed', resolvePackagePath('examples', 'events.jsonl')], dataDirectoryEnv);
  expect(await feedProcess.exited).toBe(0);
  const acceptedEventIds = ['example-approval-1', 'example-payment-1', 'example-statement-1'];
  const [approval, payment, statement] = acceptedEventIds.map(computeNotificationId);
  expect(feedProcess.stdout().trim().split('\n')).toEqual([
    `Event 1: accepted as ${approval}`,
    'Event 2: skipped: already consumed',
    expect.stringContaining('Event 3: dead letter, STALE'),
    `Event 4: accepted as ${payment}`,
    `Event 5: accepted as ${statement}`,
  ]);
  for (const eventId of acceptedEventIds)
    expect((await waitForEventNotification(api, { eventId })).status).toBe('SENT');
});

test.concurrent('feeds a JSON array without losing sequence number precision', async () => {
  const events = ['9007199254740993', '9007199254740992'].map((sequenceNo) =>
    buildPaymentEvent({ aggregateId: 'a "],{', sequenceNo }),
  );
  const { stdout } = await runFeed(`\uFEFF${JSON.stringify(events, null, 2).replace(/"(\d{16})"/g, '$1')}`);
  expect(stdout).toMatch(/^Event 1: accepted.*\nEvent 2: dead letter, STALE.*\n$/);
});

test.concurrent('an unknown event type rejects the whole file unless --topic is given', async () => {
  const lines = [buildPaymentEvent(), buildPaymentEvent({ eventType: 'other' })]
    .map((event) => JSON.stringify(event))
    .join('\n');
  expect(await runFeed(lines)).toMatchObject(matchFailure(/Event 2 .*--topic/));
  const { stdout } = await runFeed(lines, '--topic', 'cc.payment.payment.posted');
  expect(stdout).toMatch(/^Event 1: accepted.*\nEvent 2: dead letter, UNKNOWN_TYPE/);
});

test.concurrent('reports the line that is not valid JSON', async () => {
  const lines = `${JSON.stringify(buildPaymentEvent())}\n{"amount":NaN}\n`;
  expect(await runFeed(lines)).toMatchObject(matchFailure(/Event 2 cannot be parsed: .*not valid JSON/));
});

test.concurrent('imported events create no notification, and a second import adds nothing', async () => {
  const [importedEvent, newEvent] = [buildPaymentEvent(), buildPaymentEvent()];
  const cloudEvent = {
    specversion: '1.0',
    source: '/cards',
    id: '7',
    type: importedEvent.eventType,
    data: importedEvent.payload,
  };
  const file = await writeTempFile(
    `Consumed events\r\n\r\nevent_id;source\r\n${importedEvent.eventId};\r\n7;/cards\r\n`,
  );
  expect((await runCommand('import', 'events', file)).stdout).toBe('2 rows: 2 added, 0 already present\n');
  expect((await runCommand('import', 'events', file)).stdout).toBe('2 rows: 0 added, 2 already present\n');
  expect((await runFeed([importedEvent, cloudEvent, newEvent])).stdout).toMatch(
    /^Event 1: skipped.*\nEvent 2: skipped.*\nEvent 3: acc/,
  );
});

test.concurrent('imports suppressions atomically, normalized, for one tenant', async () => {
  const api = await server.api.createTenant();
  const importSuppressions = (file) => runCommand('import', 'suppressions', file, '--tenant', api.slug);
  const invalidImport = await importSuppressions(await writeTempFile('address\n0922333444\n8.86912E+11\nnobody\n'));
  expect(invalidImport).toMatchObject(matchFailure(/Nothing was imported.*line 3.*lost digits.*line 4/s));
  expect(await api.listItems('/suppressions')).toEqual([]);

  expect((await importSuppressions(resolvePackagePath('examples', 'suppressions.csv'))).code).toBe(0);
  const suppressions = (await api.listItems('/suppressions')).map(({ address, reason }) => [address, reason]);
  expect(suppressions.sort()).toEqual([
    ['+886912345678', 'Number no longer in use'],
    ['mei@example.com', 'Bounced, no such user'],
  ]);
  expect(await server.api.listItems('/suppressions')).toEqual([]);
});

test('the next notification number can be increased but not decreased', async () => {
  await saveLogProvider(server.api);
  expect((await runCommand('import', 'next-number', 'NOTIF202612999999')).code).toBe(0);
  for (const number of ['999999', '1000000']) {
    expect((await server.api.postNotification(PAYMENT_REQUEST)).body.notificationNo.slice('NOTIF202701'.length)).toBe(
      number,
    );
  }
  expect(await runCommand('import', 'next-number', '4200')).toMatchObject(matchFailure(/stays 1000001/));
});

describe.concurrent('event ids and dead letters', () => {
  const routes = parseRoutes([]);
  const buildStatementEvent = (eventId: string) =>
    buildPaymentEvent(
      { eventId, eventType: 'statement.statement.issued.v1' },
      { statementMonth: '2027-01', totalAmount: 100, paymentDueDate: '2027-02-15' },
    );

  /** Ingests each batch concurrently, on the built-in topic of its first event. */
  async function ingestBatches(batches, recordFields = {}) {
    await saveLogProvider(server.api);
    return withStore(server.installation, (store) =>
      Promise.all(
        batches.map((events) => {
          const route = routes.find(({ eventType }) => eventType === events[0].eventType);
          const metadata = {
            topic: route.topic,
            partition: 0,
            offset: '0',
            headers: {},
            timestamp: new Date(),
            ...recordFields,
          };
          const records = events.map((event) => ({ ...metadata, value: Buffer.from(JSON.stringify(event)) }));
          return ingestEvents({ store, routes, log: createLogger('error') }, route, records);
        }),
      ),
    );
  }
  const ingestBatch = async (...events) =>
    (await ingestBatches([events]))[0].map(({ result, reason }) => reason ?? result);
  const listDeadLetters = async ({ eventId }) =>
    (await server.api.listItems('/dead-letters')).filter((deadLetter) => deadLetter.eventId === eventId);
  const replayDeadLetter = ({ id }) => server.api.request('POST', `/dead-letters/${id}/replay`);
  const discardDeadLetter = ({ id }) => server.api.request('DELETE', `/dead-letters/${id}`);
  const getNotification = async (id: string) => (await server.api.request('GET', `/notifications/${id}`)).body;

  test('an id reused on another topic is an ID_CONFLICT, which a replay sends once', async () => {
    const payment = buildPaymentEvent();
    const statement = buildStatementEvent(payment.eventId);
    expect(await ingestBatch(payment)).toEqual(['accepted']);
    expect(await ingestBatch(statement, statement)).toEqual(['ID_CONFLICT', 'ID_CONFLICT']);
    const deadLetters = await listDeadLetters(statement);
    expect(deadLetters).toMatchObject([{ detail: expect.stringContaining('cc.payment.payment.posted') }]);

    const { body } = await replayDeadLetter(deadLetters[0]);

    expect(await getNotification(body.notificationId)).toMatchObject({ templateCode: 'STATEMENT_ISSUED' });
    expect(await getNotification(computeNotificationId(payment.eventId))).toMatchObject({
      templateCode: 'PAYMENT_RECEIVED',
    });
    expect(await ingestBatches([[payment], [statement]])).toMatchObject([
      [{ result: 'repeat' }],
      [{ result: 'repeat' }],
    ]);
    expectProblem(await discardDeadLetter(deadLetters[0]), 409, 'CC-PLT-4090', 'REPLAYED');
  });

  test('two consumers that commit one id concurrently produce a notification and an ID_CONFLICT', async () => {
    const payment = buildPaymentEvent();
    const outcomes = await ingestBatches([[payment], [buildStatementEvent(payment.eventId)]]);
    expect(outcomes.map(([{ result, reason }]) => reason ?? result).sort()).toEqual(['ID_CONFLICT', 'accepted']);
  });

  test('each different event with a used id gets its own dead letter', async () => {
    const first = buildPaymentEvent();
    const withAmount = (amount) => ({ ...first, payload: { ...first.payload, amount } });
    const retried = { ...first, occurredAt: Date.now() + 1 };
    expect(await ingestBatch(first, withAmount(2), retried, withAmount(3), { ...first, payload: 'text' })).toEqual([
      'accepted',
      'ID_CONFLICT',
      'repeat',
      'ID_CONFLICT',
      'MALFORMED',
    ]);
    expect(await listDeadLetters(first)).toHaveLength(3);
  });

  test("an event whose id is an API request's idempotency key can be replayed", async () => {
    const event = buildPaymentEvent();
    await saveLogProvider(server.api);
    await server.api.sendNotification(PAYMENT_REQUEST, { 'x-idempotency-key': event.eventId });
    expect(await ingestBatch(event)).toEqual(['ID_CONFLICT']);
    const { body } = await replayDeadLetter((await listDeadLetters(event))[0]);
    expect(await getNotification(body.notificationId)).toMatchObject({ origin: 'SYSTEM', partyId: 'p-1' });
  });

  test('a replay that fails for a new cause stores and returns that cause', async () => {
    const oldEvent = buildPaymentEvent({ occurredAt: '2020-01-01T00:00:00Z' }, { currency: undefined });
    expect(await ingestBatch(oldEvent)).toEqual(['TOO_OLD']);
    expectProblem(await replayDeadLetter((await listDeadLetters(oldEvent))[0]), 422, 'CC-NOT-1003', 'currency');
    expect(await ingestBatch(buildPaymentEvent({ eventId: oldEvent.eventId }, { amount: 'a lot' }))).toEqual([
      'REFUSED',
    ]);
    expect(await listDeadLetters(oldEvent)).toMatchObject([
      { reason: 'REFUSED', detail: expect.stringContaining('currency') },
      { reason: 'REFUSED', detail: expect.stringContaining('amount') },
    ]);
  });

  test('a replay of a dead letter that a corrected event superseded sends nothing', async () => {
    const oldEvent = buildPaymentEvent({ occurredAt: '2020-01-01T00:00:00Z' });
    expect(await ingestBatch(oldEvent, buildPaymentEvent({ eventId: oldEvent.eventId }))).toEqual([
      'TOO_OLD',
      'accepted',
    ]);
    expectProblem(await replayDeadLetter((await listDeadLetters(oldEvent))[0]), 409, 'CC-PLT-4090', 'ID_CONFLICT');
  });

  test('a redelivered record whose dead letter has an id of version 0.1 is not stored again', async () => {
    const event = buildPaymentEvent({ occurredAt: '2020-01-01T00:00:00Z' });
    await ingestBatch(event);
    const id = createNameUuid(`dead-letter:cc.payment.payment.posted event ${event.eventId}`);
    await server.installation.sql('UPDATE dead_letters SET id = $1 WHERE event_id = $2', id, event.eventId);
    expect(await ingestBatch(event)).toEqual(['TOO_OLD']);
    expect(await listDeadLetters(event)).toMatchObject([{ id }]);
  });

  test('a dead letter that is discarded during its replay creates no notification', async () => {
    const event = buildPaymentEvent({ occurredAt: '2020-01-01T00:00:00Z' });
    await ingestBatch(event);
    const [deadLetter] = await listDeadLetters(event);
    expect((await discardDeadLetter(deadLetter)).status).toBe(204);
    await expect(ingestBatches([[event]], { replayOf: deadLetter })).rejects.toBeInstanceOf(DeadLetterClosedError);
    expect(await getNotification(computeNotificationId(event.eventId))).toMatchObject({ status: 404 });
  });
});
