import { randomUUID } from 'node:crypto';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, inject, test } from 'vitest';
import { computeNotificationId } from '../../../domain/notification/ids.ts';
import { startLoopbackServer } from '../../../simulators/loopback-server.ts';
import { createApiClient } from '../../harness/api-client.ts';
import { connectSureNotify } from '../../harness/gateway.ts';
import { createInstallation, queryOnce } from '../../harness/installation.ts';
import { createKafkaJsClient, createTopic, fetchCommittedOffsets, withKafkaAdmin } from '../../harness/kafka/admin.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { startTwilioSimulator } from '../../simulators/twilio.ts';
import { getStep, pushExample, waitForRunByKey } from '../../support/examples.ts';
import { getStepStatuses } from '../../support/journeys.ts';
import { describeWithKafka } from '../../support/kafka/describe-with-kafka.ts';
import {
  buildPaymentEvent,
  buildPaymentRoute,
  generateUniqueName,
  saveLogProvider,
  setUpKafka,
  setUpTempFiles,
  waitForEventNotification,
  withoutBuiltInRoutes,
} from '../../support/kafka/fixtures.ts';

const FULL_RUN_EVENT_COUNT = Number(process.env.KAFKA_EVENTS_TO_SENT ?? 0);
const PHONE = '0912345678';
const getTimestampDaysAgo = (days) => new Date(Date.now() - days * 86_400_000).toISOString();

describeWithKafka('events from Kafka', () => {
  const kafka = setUpKafka();
  const writeTempFile = setUpTempFiles();

  /** Creates an installation with a dedicated database, consumer group and output topics. */
  async function setUpInstallation(routes) {
    const [group, prefix] = [generateUniqueName(), `${generateUniqueName()}.`];
    const installation = await createInstallation(inject('servers'), {
      KAFKA_BROKERS: kafka.brokers.join(),
      TIDINGS_KAFKA_GROUP: group,
      TIDINGS_KAFKA_OUT_PREFIX: prefix,
      TIDINGS_KAFKA_ROUTES: await writeTempFile(withoutBuiltInRoutes(...routes)),
    });
    return { ...installation, group, watch: (type) => kafka.watchTopic(`${prefix}cc.notification.${type}`).events };
  }

  describe('with a topic and a tenant for each test', () => {
    const TENANT_SLUGS = ['gateway', 'bad', 'order', 'cloud', 'replay', 'directory'];
    const topics = Object.fromEntries(TENANT_SLUGS.map((name) => [name, generateUniqueName()]));
    const apis = {};
    let installation;
    let server;
    let outputEvents;

    beforeAll(async () => {
      installation = await setUpInstallation(
        TENANT_SLUGS.map((tenant) => buildPaymentRoute(topics[tenant], { tenant })),
      );
      const bootstrapServer = await installation.serve({ roles: 'api', environment: { TIDINGS_KAFKA_ROUTES: '' } });
      const tenants = await Promise.all(TENANT_SLUGS.map((slug) => bootstrapServer.api.createTenant({ slug })));
      await bootstrapServer.kill();
      await Promise.all(Object.values(topics).map((topic) => createTopic(kafka.brokers, topic)));
      server = await installation.serve();
      for (const { slug, apiKey } of tenants) apis[slug] = createApiClient(server.url, apiKey);
      outputEvents = Object.fromEntries(['sent', 'failed', 'bounced'].map((type) => [type, installation.watch(type)]));
      await server.waitForOutput(/"Working"/);
    });
    afterAll(() => installation?.close());

    test('doctor reports the broker as reachable', async () => {
      const { stdout } = await installation.run(['doctor'], { TIDINGS_URL: server.url });
      expect(stdout).toMatch(/^ok +Kafka +reachable at/m);
    });

    function getTenantFixture(name) {
      const [api, topic] = [apis[name], topics[name]];
      return {
        api,
        topic,
        async publishAndConsume(values, headers?) {
          await kafka.publish(topic, values, headers);
          await kafka.waitForZeroLag(installation.group, topic);
        },
        listNotificationIds: async () =>
          (await api.listItems('/notifications')).map((notification) => notification.notificationId).sort(),
      };
    }
    const toNotificationIds = (...events) => events.map(({ eventId }) => computeNotificationId(eventId)).sort();
    const filterByInputEvent = (events, event) =>
      events.filter(({ aggregateId }) => aggregateId === toNotificationIds(event)[0]);

    /** Creates a tenant and its topics while the server runs. */
    async function createTenantWithTopics(topicCount) {
      const api = await server.api.createTenant();
      const tenantTopics = Array.from({ length: topicCount }, generateUniqueName);
      for (const topic of tenantTopics) {
        await createTopic(kafka.brokers, topic);
        await server.api.requestOrThrow('PUT', `/tenants/${api.slug}/topics/${topic}`);
      }
      return { api, tenantTopics };
    }

    test.concurrent('a saved route consumes every event published after it, and counts those it filters', async () => {
      const { api, tenantTopics } = await createTenantWithTopics(1);
      const [topic] = tenantTopics;
      await saveLogProvider(api);
      await kafka.publish(topic, [buildPaymentEvent({}, { partyId: 'earlier' })]);
      const route = buildPaymentRoute(topic, { tenant: api.slug, if: 'payload.amount > 0' });
      await api.requestOrThrow('PUT', '/routes/payments', route);
      await kafka.publish(topic, [buildPaymentEvent({}, { amount: 0 }), buildPaymentEvent({}, { partyId: 'later' })]);
      await waitUntil('a notification', async () => (await api.listItems('/notifications')).length);
      await kafka.waitForZeroLag(installation.group, topic);

      expect(await api.listItems('/notifications')).toMatchObject([{ partyId: 'later' }]);
      expect(await api.listItems('/dead-letters')).toEqual([]);
      const metricsResponse = await fetch(/"metricsUrl":"([^"]+)"/.exec(server.output())?.[1] ?? '');
      expect(await metricsResponse.text()).toContain(
        `tidings_kafka_events_total{topic="${topic}",result="filtered"} 1`,
      );
    });

    test.concurrent('the due reminders example stops at a payment, even one consumed first', async (context) => {
      const { api, tenantTopics } = await createTenantWithTopics(2);
      const [statements, payments] = tenantTopics;
      const gateway = await connectSureNotify(api);
      context.onTestFinished(gateway.close);
      const replacements = {
        '"cc.statement.statement.issued"': `"${statements}"`,
        '"cc.payment.payment.posted"': `"${payments}"`,
        // Without their schedule, the first two reminders are sent when the run starts. The third stays in the future.
        '{ "date": "variables.dueDate", "offset": "-7d", "time": "09:00" }': 'null',
        '{ "date": "variables.dueDate", "offset": "-1d", "time": "09:00" }': 'null',
      };
      await pushExample(api, 'due-reminders', replacements, context.onTestFinished);
      const phones = { early: '+886911000001', late: '+886911000002' };
      for (const [id, phone] of Object.entries(phones))
        await api.requestOrThrow('PUT', `/recipients/${id}`, { phone, accountIds: [id], locale: 'en' });
      const buildPayment = (accountId, daysAgo) =>
        buildPaymentEvent({ occurredAt: getTimestampDaysAgo(daysAgo) }, { partyId: undefined, accountId });
      const buildStatement = (accountId, paymentDueDate, totalAmount = 15000) => ({
        eventId: randomUUID(),
        eventType: 'statement.statement.issued.v1',
        occurredAt: getTimestampDaysAgo(1),
        payload: { accountId, totalAmount, currency: 'TWD', paymentDueDate },
      });

      // The second payment precedes its account's statement, so it belongs to the previous one.
      await kafka.publish(payments, [buildPayment('early', 0.5), buildPayment('late', 2)]);
      await kafka.publish(statements, [buildStatement('nothing-due', '2999-01-01', 0)]);
      for (const topic of tenantTopics) await kafka.waitForZeroLag(installation.group, topic);
      const dueDate = getTimestampDaysAgo(-20).slice(0, 10);
      await kafka.publish(statements, [buildStatement('early', dueDate), buildStatement('late', dueDate)]);
      await waitUntil('two reminders', () => gateway.messages.length >= 2);
      await kafka.publish(payments, [buildPayment('late', 0)]);

      const [earlyRun, lateRun] = await Promise.all(['early', 'late'].map((key) => waitForRunByKey(api, key)));
      expect([earlyRun, lateRun]).toMatchObject([1, 2].map(() => ({ status: 'EXITED', exitEvent: 'payment.posted' })));
      expect(Object.values(getStepStatuses(earlyRun))).toEqual(['CANCELLED', 'CANCELLED', 'CANCELLED']);
      expect(Object.values(getStepStatuses(lateRun))).toEqual(['COMPLETED', 'COMPLETED', 'CANCELLED']);
      expect(gateway.messages).toMatchObject(
        [1, 2].map(() => ({ address: expect.stringMatching(/002$/), content: expect.stringContaining('is due on') })),
      );
      expect(await api.listItems('/journey-runs')).toHaveLength(2);
      expect(await api.listItems('/dead-letters')).toEqual([]);
    });

    test.concurrent('the fraud escalation example sends an SMS, reports the reply N, and stops at a confirmation', async (context) => {
      const { api, tenantTopics } = await createTenantWithTopics(1);
      const [topic] = tenantTopics;
      const journeyEvents = kafka.watchTopic(
        `${installation.environment.TIDINGS_KAFKA_OUT_PREFIX}cc.journey.event`,
      ).events;
      const repliedEvents = installation.watch('replied');
      const twilio = await startTwilioSimulator();
      context.onTestFinished(twilio.close);
      const provider = { type: 'twilio', channels: ['SMS'], config: twilio.config };
      twilio.setWebhookUrl((await api.requestOrThrow('PUT', '/providers/sms', provider)).webhookUrl);
      await api.requestOrThrow('PUT', '/providers/push', { type: 'log', channels: ['PUSH'], config: {} });
      await pushExample(api, 'fraud-escalation', { '"cc.fraud.alert"': `"${topic}"` }, context.onTestFinished);
      await api.requestOrThrow('PUT', '/recipients/p-1', { phone: PHONE, pushTokens: ['device'], locale: 'en' });
      const payload = {
        partyId: 'p-1',
        cardNoMasked: '411111******4242',
        merchant: 'Shop',
        amount: 100,
        currency: 'TWD',
      };
      const publish = (type, aggregateId) =>
        kafka.publish(topic, [
          { eventId: `${type} ${aggregateId}`, eventType: `fraud.alert.${type}.v1`, aggregateId, payload },
        ]);

      await publish('raised', 'seen');
      const { notificationId: pushId } = getStep(
        await waitForRunByKey(api, 'seen', (run) => getStep(run, 'push').notificationId),
        'push',
      );
      await api.requestOrThrow('POST', `/notifications/${pushId}/engagements`, { kind: 'seen' });
      await waitForRunByKey(api, 'seen', (run) => getStep(run, 'answer').status === 'WAITING');
      await publish('confirmed', 'seen');
      const confirmedRun = await waitForRunByKey(api, 'seen');
      expect([confirmedRun.exitEvent, getStep(confirmedRun, 'sms').status]).toEqual(['fraud.confirmed', 'SKIPPED']);

      await pushExample(
        api,
        'fraud-escalation',
        { '"cc.fraud.alert"': `"${topic}"`, '"2m"': '"100ms"' },
        context.onTestFinished,
      );
      await publish('raised', 'unseen');
      await publish('raised', 'unseen');
      expect((await waitUntil('the SMS', () => twilio.messages[0])).content).toMatch(/ending 4242\? Reply Y or N/);
      await twilio.postReply('+886912345678', 'Ｎ');
      const run = await waitForRunByKey(api, 'unseen');
      await waitUntil('the output events', () => journeyEvents.length * repliedEvents.length);
      expect([run.status, twilio.messages.length]).toEqual(['COMPLETED', 1]);
      expect(journeyEvents).toMatchObject([
        { payload: { runId: run.runId, name: 'fraud.reported', correlationKey: 'unseen' } },
      ]);
      expect(repliedEvents).toMatchObject([{ payload: { notificationId: getStep(run, 'sms').notificationId } }]);
    });

    test.concurrent('a payment event reaches the gateway and produces sent, bounced or failed events', async (context) => {
      const { api, publishAndConsume } = getTenantFixture('gateway');
      const gateway = await connectSureNotify(api);
      context.onTestFinished(gateway.close);
      gateway.setBehavior(({ address }) => ({ receipts: address.endsWith('678') ? [] : ['permanent-bounce'] }));
      await api.requestOrThrow('PUT', '/recipients/p-1', { phone: PHONE });
      await api.requestOrThrow('PUT', '/recipients/p-2', { phone: '0922333444', accountIds: ['a-2'] });
      const [deliverable, bouncing] = [buildPaymentEvent(), buildPaymentEvent({}, { partyId: null, accountId: 'a-2' })];
      const withoutRecipient = buildPaymentEvent({}, { partyId: undefined });
      await publishAndConsume([deliverable, bouncing, withoutRecipient]);

      const sms = await waitUntil('the SMS', () => gateway.messages.find(({ address }) => address.endsWith('678')));
      expect(sms.content).toContain('NT$150');
      await waitUntil(
        'the failures',
        () => outputEvents.failed.filter(({ tenant }) => tenant === 'gateway').length === 2,
      );
      expect(filterByInputEvent(outputEvents.sent, deliverable)).toEqual([]);
      await gateway.postReceipt(sms.messageId, 'delivery');

      const { notificationId, sentAt } = await waitForEventNotification(api, deliverable);
      await waitUntil(
        'the other events',
        () =>
          filterByInputEvent(outputEvents.sent, deliverable).length *
          filterByInputEvent(outputEvents.bounced, bouncing).length,
      );
      expect(filterByInputEvent(outputEvents.sent, deliverable)).toEqual([
        {
          eventId: expect.any(String),
          eventType: 'notification.sent.v1',
          aggregateType: 'notification',
          aggregateId: notificationId,
          tenant: 'gateway',
          sequenceNo: 1,
          occurredAt: expect.any(String),
          payload: { notificationId, channels: ['SMS'], sentAt },
        },
      ]);
      const bounced = await waitForEventNotification(api, bouncing);
      const bounceEvents = [
        ...filterByInputEvent(outputEvents.bounced, bouncing),
        ...filterByInputEvent(outputEvents.failed, bouncing),
      ];
      expect(bounceEvents).toEqual(await api.listItems(`/events?notificationId=${bounced.notificationId}`));
      expect(bounceEvents.map(({ sequenceNo }) => sequenceNo)).toEqual([1, 2]);
      const [commonFields, anyString] = [{ notificationId: bounced.notificationId }, expect.any(String)];
      expect(bounceEvents.map(({ payload }) => payload)).toEqual([
        { ...commonFields, channel: 'SMS', kind: anyString, at: anyString },
        { ...commonFields, failCode: 'BOUNCED', failReason: bounced.failReason, failedAt: anyString },
      ]);
      expect(filterByInputEvent(outputEvents.failed, withoutRecipient)).toMatchObject([
        { payload: { failCode: 'NO_ADDRESS' } },
      ]);
      expect([
        ...filterByInputEvent(outputEvents.sent, bouncing),
        ...filterByInputEvent(outputEvents.sent, withoutRecipient),
      ]).toEqual([]);
    });

    test.concurrent('stores each invalid record as a dead letter with its reason, and processes the next event', async (context) => {
      const { api, topic, listNotificationIds } = getTenantFixture('bad');
      await saveLogProvider(api);
      const serializeEvent = (...args) => JSON.stringify(buildPaymentEvent(...args));
      const buildLongName = () =>
        Array.from({ length: 500 }, (_, n) => String.fromCodePoint(0x20000 + n * 79)).join('');
      const cloudEvent = { specversion: '1.0', id: 'x', source: '/s', type: 'payment.payment.posted.v1', data: {} };
      const invalidRecords = [
        [`call ${PHONE}`, 'MALFORMED', /not valid JSON/],
        [null, 'MALFORMED', /tombstone/],
        [Buffer.from([0xff, 0xfe]), 'MALFORMED', /UTF-8/],
        [serializeEvent({}, { note: 'x'.repeat(1_100_000) }), 'MALFORMED', /over the limit/],
        [serializeEvent({ eventId: undefined }), 'MALFORMED', /eventId/],
        [serializeEvent({ payload: 'text' }), 'MALFORMED', /payload/],
        [serializeEvent({ sequenceNo: '9223372036854775808' }), 'MALFORMED', /sequenceNo/],
        [serializeEvent({}, { currency: 'T\0D' }), 'MALFORMED', /NUL/],
        [JSON.stringify({ ...cloudEvent, sequence: { toString: 1 } }), 'REFUSED', /amount/],
        [
          serializeEvent({
            ...cloudEvent,
            id: buildLongName(),
            source: [...buildLongName()].reverse().join(''),
            data: buildPaymentEvent().payload,
          }),
          'MALFORMED',
          /source/,
        ],
        [serializeEvent({ eventType: 'payment.payment.reversed.v1' }), 'UNKNOWN_TYPE', /eventType/],
        [serializeEvent({ occurredAt: getTimestampDaysAgo(4) }), 'TOO_OLD', /3d/],
        [serializeEvent({}, { currency: undefined }), 'REFUSED', /CC-NOT-1003.*currency/],
        [serializeEvent({}, { amount: 'a lot' }), 'REFUSED', /CC-NOT-1003.*amount/],
      ] as const;
      const validEvents = invalidRecords.map(() => buildPaymentEvent({ occurredAt: getTimestampDaysAgo(2) }));
      const producer = createKafkaJsClient(kafka.brokers).producer({ createPartitioner: () => () => 0 });
      await producer.connect();
      context.onTestFinished(() => producer.disconnect());
      const messages = invalidRecords.flatMap(([value], index) => [
        { value },
        { value: JSON.stringify(validEvents[index]) },
      ]);
      // A value over the Tidings size limit passes the broker's limit only when compressed.
      await producer.send({ topic, messages, compression: 1 });
      await kafka.waitForZeroLag(installation.group, topic);

      expect(await listNotificationIds()).toEqual(toNotificationIds(...validEvents));
      const deadLetters = await api.listItems('/dead-letters');
      expect(deadLetters).toMatchObject(
        invalidRecords.map(([, reason, detail], index) => ({
          topic,
          offset: String(2 * index),
          reason,
          detail: expect.stringMatching(detail),
        })),
      );
      await server.waitForOutput(new RegExp(`"warn".*${deadLetters.at(-1).id}`));
      expect(server.output() + JSON.stringify(deadLetters)).not.toContain(PHONE);
      expect(await api.requestOrThrow('GET', `/dead-letters/${deadLetters[0].id}`)).toMatchObject({
        value: `call ${PHONE}`,
      });
      expect((await api.request('POST', `/dead-letters/${deadLetters[3].id}/replay`)).status).toBe(409);
      expect((await apis.order.request('GET', `/dead-letters/${deadLetters[0].id}`)).status).toBe(404);
    });

    test.concurrent('only a lower sequence is stale, at full 64-bit precision, and duplicates are skipped first', async () => {
      const { api, publishAndConsume, listNotificationIds } = getTenantFixture('order');
      await saveLogProvider(api);
      const createSequencedEvent = (sequenceNo, payload = {}) =>
        buildPaymentEvent({ aggregateId: 'one', sequenceNo }, payload);
      const serializeWithNumericSequence = (event) => JSON.stringify(event).replace(/"(\d{16,})"/, '$1');
      const [first, high, equal, unnumbered] = [
        createSequencedEvent(1),
        createSequencedEvent('9007199254740993'),
        createSequencedEvent('9007199254740993'),
        createSequencedEvent(null),
      ];
      const [stale, staleLater] = [createSequencedEvent('9007199254740992'), createSequencedEvent('9007199254740992')];
      const [rejected, otherAggregate] = [
        createSequencedEvent('9223372036854775807', { currency: null }),
        buildPaymentEvent({ sequenceNo: 0 }),
      ];

      await publishAndConsume([
        first,
        serializeWithNumericSequence(high),
        serializeWithNumericSequence(stale),
        rejected,
        first,
        unnumbered,
        otherAggregate,
      ]);
      await publishAndConsume([staleLater, equal, stale, first, { ...first, occurredAt: getTimestampDaysAgo(30) }]);

      expect(await listNotificationIds()).toEqual(toNotificationIds(first, high, equal, unnumbered, otherAggregate));
      expect(await api.listItems('/dead-letters')).toMatchObject([
        { eventId: stale.eventId, reason: 'STALE' },
        { eventId: rejected.eventId, reason: 'REFUSED' },
        { eventId: staleLater.eventId, reason: 'STALE' },
      ]);
    });

    test.concurrent('deduplicates a CloudEvent across structured and binary modes, by source and id', async () => {
      const { api, publishAndConsume, listNotificationIds } = getTenantFixture('cloud');
      await saveLogProvider(api);
      const { eventType: type, payload: data } = buildPaymentEvent();
      const buildAttributes = (source, id) => ({ specversion: '1.0', type, source, id, time: getTimestampDaysAgo(0) });
      const toCloudEventHeaders = (fields) =>
        Object.fromEntries(Object.entries(fields).map(([name, value]) => [`ce_${name}`, value]));

      await publishAndConsume([{ ...buildAttributes('/cards', '1'), data }], {
        'content-type': 'application/cloudevents+json',
      });
      await publishAndConsume([data], toCloudEventHeaders(buildAttributes('/cards', '1')));
      await publishAndConsume([data], toCloudEventHeaders(buildAttributes('/loans', '1')));

      const events = [{ eventId: '/cards 1' }, { eventId: '/loans 1' }];
      expect(await listNotificationIds()).toEqual(toNotificationIds(...events));
      for (const event of events)
        expect(await waitForEventNotification(api, event)).toMatchObject({ status: 'SENT', partyId: 'p-1' });
      expect(await api.listItems('/dead-letters')).toEqual([]);
    });

    test.concurrent('stores dead letters once, and replays them singly or in bulk after the cause is fixed', async () => {
      const { api, publishAndConsume, listNotificationIds } = getTenantFixture('replay');
      const unroutable = [3, 4, 5].map((sequenceNo) => buildPaymentEvent({ aggregateId: 'one', sequenceNo }));
      await publishAndConsume([...unroutable, ...unroutable]);
      await publishAndConsume(unroutable);
      const [firstDeadLetter, ...otherDeadLetters] = await api.listItems('/dead-letters?reason=REFUSED');
      expect([firstDeadLetter, ...otherDeadLetters].map(({ eventId }) => eventId)).toEqual(
        unroutable.map(({ eventId }) => eventId),
      );
      const replayDeadLetter = ({ id }) => api.request('POST', `/dead-letters/${id}/replay`);
      expect(await replayDeadLetter(firstDeadLetter)).toMatchObject({ status: 422, body: { code: 'CC-NOT-1002' } });

      await saveLogProvider(api);
      const newest = buildPaymentEvent({ aggregateId: 'one', sequenceNo: 9 });
      const [tooOld, stale] = [
        buildPaymentEvent({ occurredAt: getTimestampDaysAgo(30) }),
        buildPaymentEvent({ aggregateId: 'one' }),
      ];
      await publishAndConsume([newest, tooOld, stale]);
      const replayed = {
        status: 200,
        body: { status: 'REPLAYED', notificationId: toNotificationIds(unroutable[0])[0] },
      };
      expect(await Promise.all([replayDeadLetter(firstDeadLetter), replayDeadLetter(firstDeadLetter)])).toMatchObject([
        replayed,
        replayed,
      ]);
      expect((await api.request('POST', '/dead-letters/replay', {})).status).toBe(400);
      const bulkReplay = await api.requestOrThrow('POST', '/dead-letters/replay', { reason: 'REFUSED' });
      expect(bulkReplay.items).toMatchObject(otherDeadLetters.map(({ id }) => ({ id, status: 'REPLAYED' })));

      const [tooOldDeadLetter, staleDeadLetter] = await api.listItems('/dead-letters');
      expect([tooOldDeadLetter.reason, staleDeadLetter.reason]).toEqual(['TOO_OLD', 'STALE']);
      await api.requestOrThrow('POST', '/dead-letters/replay', { ids: [tooOldDeadLetter.id] });
      await api.requestOrThrow('DELETE', `/dead-letters/${staleDeadLetter.id}`);
      expect((await replayDeadLetter(staleDeadLetter)).status).toBe(409);
      expect((await replayDeadLetter({ id: randomUUID() })).status).toBe(404);
      expect(await waitForEventNotification(api, tooOld)).toMatchObject({ status: 'SENT' });

      // A replay does not lower the highest sequence.
      const between = buildPaymentEvent({ aggregateId: 'one', sequenceNo: 7 });
      await publishAndConsume([...unroutable, tooOld, stale, between]);
      expect(await api.listItems('/dead-letters')).toMatchObject([{ eventId: between.eventId, reason: 'STALE' }]);
      expect(await listNotificationIds()).toEqual(toNotificationIds(...unroutable, newest, tooOld));
    });

    test.concurrent('queries the directory by aggregate for an event without a recipient', async (context) => {
      const { api, publishAndConsume } = getTenantFixture('directory');
      const gateway = await connectSureNotify(api);
      const lookups = [];
      const directory = await startLoopbackServer(({ body }, response) => {
        lookups.push(JSON.parse(body));
        response.writeHead(body.includes('"known"') ? 200 : 404).end(JSON.stringify({ phone: PHONE }));
      });
      context.onTestFinished(async () => void (await Promise.all([gateway.close(), directory.close()])));
      await api.requestOrThrow('PUT', '/directory', { url: directory.url });
      const [known, unknown] = ['known', 'unknown'].map((aggregateId) =>
        buildPaymentEvent({ aggregateId }, { partyId: '' }),
      );
      await publishAndConsume([known, unknown]);

      expect(await waitForEventNotification(api, known)).toMatchObject({ status: 'SENT' });
      expect(await waitForEventNotification(api, unknown)).toMatchObject({ status: 'FAILED', failCode: 'NO_ADDRESS' });
      expect(lookups).toContainEqual({
        partyId: null,
        accountId: null,
        aggregateId: 'known',
        eventType: known.eventType,
      });
      expect(gateway.messages).toMatchObject([{ address: '+886912345678' }]);
    });

    test('a topic whose events cannot be committed does not delay other topics', async (context) => {
      const [blockedTenant, healthyTenant] = [getTenantFixture('order'), getTenantFixture('cloud')];
      await Promise.all([saveLogProvider(blockedTenant.api), saveLogProvider(healthyTenant.api)]);
      await installation.sql("ALTER TABLE consumed_events ADD CONSTRAINT held CHECK (event_key <> 'held')");
      const dropConstraint = () => installation.sql('ALTER TABLE consumed_events DROP CONSTRAINT IF EXISTS held');
      context.onTestFinished(async () => void (await dropConstraint()));
      const [blockedEvent, healthyEvent] = [buildPaymentEvent({ eventId: 'held' }), buildPaymentEvent()];
      await kafka.publish(blockedTenant.topic, [blockedEvent]);
      await server.waitForOutput(new RegExp(`${blockedTenant.topic}.*Failed to process Kafka records`));

      await healthyTenant.publishAndConsume([healthyEvent]);
      expect(await healthyTenant.listNotificationIds()).toContain(toNotificationIds(healthyEvent)[0]);
      // The notification and its consumed_events row are written in one transaction.
      expect(await blockedTenant.listNotificationIds()).not.toContain(toNotificationIds(blockedEvent)[0]);
      await dropConstraint();
      expect(await waitForEventNotification(blockedTenant.api, blockedEvent)).toMatchObject({ status: 'SENT' });
    });

    test('a database outage creates no dead letter, and the offset does not advance until recovery', async () => {
      const { api, topic } = getTenantFixture('cloud');
      await saveLogProvider(api);
      const name = new URL(installation.databaseUrl).pathname.slice(1);
      const runAdminSql = (sql) => queryOnce(inject('servers').postgresUrl, sql);
      const offsetsBefore = await fetchCommittedOffsets(kafka.brokers, installation.group, topic);
      await runAdminSql(`ALTER DATABASE ${name} ALLOW_CONNECTIONS false`);
      await runAdminSql(`SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = '${name}'`);
      const events = [buildPaymentEvent(), buildPaymentEvent()];
      await kafka.publish(topic, events);
      await server.waitForOutput(new RegExp(`${topic}.*Failed to process Kafka records`));
      expect(await fetchCommittedOffsets(kafka.brokers, installation.group, topic)).toEqual(offsetsBefore);

      await runAdminSql(`ALTER DATABASE ${name} ALLOW_CONNECTIONS true`);
      for (const event of events) expect(await waitForEventNotification(api, event)).toMatchObject({ status: 'SENT' });
      expect(await api.listItems('/dead-letters')).toEqual([]);
    });
  });

  const scenarios = FULL_RUN_EVENT_COUNT
    ? [[FULL_RUN_EVENT_COUNT, 'sent']]
    : [
        [10_000, 'accepted'],
        [300, 'sent'],
      ];

  test.for(scenarios as [number, string][])(
    '%i events, a tenth of them duplicates, are each %s once when one of two consumers dies between database and offset commits',
    { timeout: 300_000 + FULL_RUN_EVENT_COUNT * 100 },
    async ([eventCount, targetState], context) => {
      const topic = generateUniqueName();
      await createTopic(kafka.brokers, topic, 4);
      const installation = await setUpInstallation([buildPaymentRoute(topic)]);
      context.onTestFinished(installation.close);
      const { group, sql } = installation;
      const [killedConsumer, survivingConsumer] = await Promise.all([
        installation.serve({ roles: 'consumer' }),
        installation.serve({ roles: targetState === 'sent' ? 'api,consumer,worker' : 'api,consumer' }),
      ]);
      await saveLogProvider(survivingConsumer.api);
      await Promise.all([killedConsumer.waitForOutput(/"Working"/), survivingConsumer.waitForOutput(/"Working"/)]);
      await waitUntil('both consumers to join the group', async () => {
        const { groups } = await withKafkaAdmin(kafka.brokers, (admin) => admin.describeGroups([group]));
        return groups[0].state === 'Stable' && groups[0].members.length === 2;
      });

      const uniqueEvents = Array.from({ length: eventCount * 0.9 }, () => buildPaymentEvent());
      // Duplicates use different record keys, so that both consumers may process the same event concurrently.
      const records = uniqueEvents
        .flatMap((event, index) => (index % 9 === 0 ? [event, event] : [event]))
        .map((event, index) => ({ topic, key: String(index), value: JSON.stringify(event) }));
      expect(records).toHaveLength(eventCount);

      // The first records exclude duplicates; otherwise one consumer could block on the other instead of on this lock.
      const initialRecords = records.filter((_, index) => index < 200 && index % 10 !== 0);
      const lockClient = new pg.Client(installation.databaseUrl);
      await lockClient.connect();
      context.onTestFinished(() => lockClient.end());
      await lockClient.query('BEGIN; LOCK consumed_events IN SHARE MODE');
      await kafka.client.publish(initialRecords);
      const blockedTransactionsQuery = `SELECT backend_xid::text AS xid FROM pg_stat_activity
        WHERE datname = current_database() AND wait_event = 'relation' AND query LIKE '%INSERT INTO consumed_events%'`;
      const blockedTransactions = await waitUntil('both consumers to block before committing', async () => {
        const rows = await sql(blockedTransactionsQuery);
        return rows.length === 2 && rows;
      });
      // PostgreSQL already has the consumer's COMMIT; once stopped, the process cannot commit its Kafka offset.
      process.kill(killedConsumer.pid, 'SIGSTOP');
      await lockClient.query('ROLLBACK');
      for (const { xid } of blockedTransactions) {
        const getTransactionStatus = async () =>
          (await sql('SELECT pg_xact_status($1::xid8) AS status', xid))[0].status;
        await waitUntil('the commit', async () => (await getTransactionStatus()) === 'committed');
      }
      await killedConsumer.kill();
      await kafka.client.publish(records.filter((record) => !initialRecords.includes(record)));

      const expected = uniqueEvents.map(({ eventId }) => computeNotificationId(eventId)).sort();
      const timeoutMs = 120_000 + FULL_RUN_EVENT_COUNT * 100;
      const countNotifications = async () => (await sql('SELECT count(*)::int FROM notifications'))[0].count;
      await waitUntil('every notification', async () => (await countNotifications()) >= expected.length, timeoutMs);
      await kafka.waitForZeroLag(group, topic);
      expect((await sql('SELECT id FROM notifications ORDER BY id')).map(({ id }) => id)).toEqual(expected);
      expect(await survivingConsumer.api.listItems('/dead-letters')).toEqual([]);
      if (targetState !== 'sent') return;

      const sent = installation.watch('sent');
      const getDistinctValues = (field) => [...new Set(sent.map((event) => event[field]))].sort();
      await waitUntil(
        'every sent event',
        () => sent.length >= expected.length && getDistinctValues('aggregateId').length >= expected.length,
        timeoutMs,
      );
      expect(getDistinctValues('aggregateId')).toEqual(expected);
      expect(getDistinctValues('eventId')).toHaveLength(expected.length);
      expect(await sql('SELECT count(*)::int FROM outbox')).toEqual([{ count: expected.length }]);
    },
  );
});
