import { randomUUID } from 'node:crypto';
import { describe, expect, inject } from 'vitest';
import { recordJourneyEvents } from '../../../services/journeys/record-events.ts';
import { startRuns } from '../../../services/journeys/start-runs.ts';
import type { ApiClient, Json } from '../../harness/api-client.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { buildStandardWebhook, startHttpGatewaySimulator } from '../../simulators/http-gateway.ts';
import { startSmtpSimulator } from '../../simulators/smtp.ts';
import { startReceiver } from '../../support/http-receiver.ts';
import {
  DELAY_STEPS,
  getStepStatuses,
  postRun,
  startRun,
  waitForRun,
  waitForRunEnd,
  waitForStep,
} from '../../support/journeys.ts';
import { readTenantTables, runPurge, withStore } from '../../support/seeded-tenant.ts';
import { connectTemporal } from '../../support/temporal-client.ts';
import {
  createTenantTest,
  EMAIL_ADDRESS,
  expectProblem,
  getIsoTimeFromNow,
  HOUR_MS,
  PHONE,
  saveTemplateContent,
  waitForGatewayCall,
} from '../../support/tenant-test.ts';
import { setUpTestServer } from '../../support/test-server.ts';

const server = setUpTestServer();
const test = createTenantTest(server).extend<{ gateway: Awaited<ReturnType<typeof startHttpGatewaySimulator>> }>({
  async gateway({ api, addProvider }, use) {
    await saveTemplateContent(api, 'NOTE', ['SMS'], '{{ note }}');
    await use(await addProvider(startHttpGatewaySimulator(), { type: 'http', channels: ['SMS'] }));
  },
});

const RUN = { to: { phone: PHONE }, correlationKey: 'key-1' };

const buildSend = (id: string, fields: object = {}) => ({
  id,
  type: 'send',
  templateCode: 'NOTE',
  variables: { note: id },
  ...fields,
});
const buildWait = (id: string, target: object, timeout = '1h') => ({ id, type: 'wait', for: target, timeout });
const saveJourney = (api: ApiClient, steps: object[], exitOn?: string[]) =>
  api.requestOrThrow('PUT', '/journeys/J', { steps, exitOn });
const sendEvent = (api: ApiClient, name: string, data?: object, key: string = randomUUID()) =>
  api.request(
    'POST',
    '/journey-events',
    { name, correlationKey: RUN.correlationKey, data },
    { 'x-idempotency-key': key },
  );
const listSentTexts = (gateway: Json) => gateway.calls.map(({ content }: Json) => content);

describe.concurrent('a definition', () => {
  test('has revisions and ETags, and a run keeps the revision that it started with', async ({ api, gateway }) => {
    const firstSteps = [buildWait('go', { event: 'go' }), buildSend('first')];
    const created = await api.request('PUT', '/journeys/J', { steps: firstSteps }, { 'if-none-match': '*' });
    const runId = await startRun(api, 'J', RUN);
    const ifMatch = { 'if-match': created.headers.etag as string };
    const edits = await Promise.all(
      ['a', 'b'].map((id) => api.request('PUT', '/journeys/J', { steps: [buildSend(id)] }, ifMatch)),
    );
    expect(edits.map(({ status }) => status).sort()).toEqual([200, 412]);

    await api.requestOrThrow('DELETE', '/journeys/J');
    expect(await api.listItems('/journeys')).toEqual([]);
    expectProblem(await postRun(api, 'J', RUN), 404, 'CC-PLT-4040', 'No journey has the code J');
    await sendEvent(api, 'go');
    expect(await waitForRunEnd(api, runId)).toMatchObject({ status: 'COMPLETED', revision: 1 });
    expect((await waitForGatewayCall(gateway)).content).toBe('first');

    await api.requestOrThrow('POST', '/journeys/J/rollback', { revision: 1 });
    expect(await api.listItems('/journeys')).toMatchObject([{ code: 'J', revision: 3, steps: firstSteps }]);
    expect((await api.listItems('/journeys/J/revisions')).map(({ revision }) => revision)).toEqual([3, 2, 1]);
    const invalid = await api.request('PUT', '/journeys/J', { steps: [buildSend('a', { templateCode: 'NONE' })] });
    expectProblem(invalid, 400, 'CC-PLT-4000', 'steps.0.templateCode: no template has the code NONE');
  });

  test('keeps an uploaded attachment while it or one of its runs uses it', async ({ api, addProvider }) => {
    await addProvider(startSmtpSimulator(), { type: 'smtp', channels: ['EMAIL'] });
    await saveTemplateContent(api, 'NOTE', ['EMAIL'], '{{ note }}');
    const { attachmentId } = await api.requestOrThrow('POST', '/attachments', 'Terms', {
      'content-type': 'text/plain',
    });
    const steps = [...DELAY_STEPS, buildSend('a', { attachments: [{ filename: 'terms.txt', attachmentId }] })];
    const deleteAttachment = async () => (await api.request('DELETE', `/attachments/${attachmentId}`)).status;
    await saveJourney(api, steps);
    expect(await deleteAttachment()).toBe(409);
    const runId = await startRun(api, 'J', { to: { email: EMAIL_ADDRESS } });
    await saveJourney(api, DELAY_STEPS);
    expect(await deleteAttachment()).toBe(409);
    await api.requestOrThrow('POST', `/journey-runs/${runId}/cancel`);
    await waitUntil('the attachment to be released', async () => (await deleteAttachment()) === 204);
    const rollback = await api.request('POST', '/journeys/J/rollback', { revision: 1 });
    expectProblem(rollback, 400, 'CC-PLT-4000', 'steps.1.attachments.0.attachmentId: no attachment has this id');
  });

  test("is simulated in the recipient's zone, and sends nothing", async ({ api, gateway }) => {
    await api.requestOrThrow('PUT', '/recipients/p-1', { phone: PHONE, timeZone: 'America/New_York' });
    const at = (offset: string) => ({ at: { date: 'variables.dueDate', offset, time: '09:00' } });
    await saveJourney(
      api,
      [buildSend('month', at('-30d')), buildSend('week', at('-7d')), buildSend('late', at('1d'))],
      ['paid'],
    );
    const simulation = await api.requestOrThrow('POST', '/journeys/J/simulate', {
      partyId: 'p-1',
      variables: { dueDate: '2031-03-12' },
      startAt: '2031-03-01T00:00:00Z',
      events: [{ name: 'paid', after: '10d' }],
    });
    expect(simulation).toMatchObject({
      status: 'EXITED',
      endedAt: '2031-03-11T00:00:00.000Z',
      steps: [
        { status: 'SKIPPED', messages: [] },
        { status: 'COMPLETED', endedAt: '2031-03-05T14:00:00.000Z', messages: [{ channel: 'SMS', body: 'week' }] },
        // Daylight saving time has begun.
        { status: 'CANCELLED', dueAt: '2031-03-13T13:00:00.000Z', messages: [] },
      ],
    });
    expect([await api.listItems('/journey-runs'), await api.listItems('/notifications'), gateway.calls]).toEqual([
      [],
      [],
      [],
    ]);
  });
});

describe.concurrent('a run', () => {
  test('starts once for each key, and fails fast on a variable that a later step needs', async ({ api, gateway }) => {
    await saveJourney(api, [
      buildSend('a'),
      { id: 'pause', type: 'delay', duration: '1ms' },
      buildSend('b', { variables: {} }),
    ]);
    expectProblem(await postRun(api, 'J', RUN), 422, 'CC-NOT-1003', 'Step "b": note is missing');

    const [body, key] = [{ ...RUN, variables: { note: 'own' } }, randomUUID()];
    const responses = await Promise.all([1, 2, 3].map(() => postRun(api, 'J', body, key)));
    expect(responses.map(({ headers }) => headers['idempotent-replayed']).sort()).toEqual(['true', 'true', undefined]);
    expectProblem(
      await postRun(api, 'J', { ...body, correlationKey: 'other' }, key),
      422,
      'CC-NOT-1004',
      'different body',
    );
    const run = await waitForRunEnd(api, responses[0]?.body.runId);
    await Promise.all([0, 2].map((index) => api.waitForFinalStatus(run.steps[index].notificationId)));
    expect(listSentTexts(gateway).sort()).toEqual(['a', 'own']);
    expect(await api.listItems('/journey-runs?journeyCode=J&status=COMPLETED&correlationKey=key-1')).toEqual([run]);
    expectProblem(await api.request('POST', `/journey-runs/${run.runId}/cancel`), 409, 'CC-PLT-4090', 'COMPLETED');
  });

  test('counts an event from its start, once, and gives its data to later templates', async ({ api, gateway }) => {
    await saveTemplateContent(api, 'ECHO', ['SMS'], '{{ steps.first.data.code }} {{ steps.second.timedOut }}');
    await saveJourney(api, [buildSend('echo', { templateCode: 'ECHO' }), buildWait('first', { event: 'code' })]);
    expectProblem(await postRun(api, 'J', RUN), 422, 'CC-NOT-1003', 'steps.first.data.code is missing');
    await saveJourney(api, [
      buildWait('go', { event: 'go' }),
      buildWait('first', { event: 'code' }),
      buildWait('second', { event: 'code' }, '1ms'),
      buildSend('echo', { templateCode: 'ECHO' }),
    ]);
    await sendEvent(api, 'code', { code: 'before the start' });
    await startRun(api, 'J', RUN);
    const key = randomUUID();
    for (const _repeat of [1, 2]) expect((await sendEvent(api, 'code', { code: 'X7' }, key)).status).toBe(202);
    expectProblem(await sendEvent(api, 'code', { code: 'X8' }, key), 422, 'CC-NOT-1004');
    expectProblem(await sendEvent(api, 'code', { code: 'x'.repeat(40_000) }), 400, 'CC-PLT-4000', 'data: is larger');
    await sendEvent(api, 'go');
    expect((await waitForGatewayCall(gateway)).content).toBe('X7 true');
  });

  test('orders two Kafka events by occurredAt', async ({ api, gateway }) => {
    await saveJourney(api, [buildSend('reminder')], ['paid']);
    const [earlier, later] = await withStore(server.installation, async (store) => {
      const event = { key: 'payment', name: 'paid', correlationKey: RUN.correlationKey, occurredAt: new Date(2_000) };
      await recordJourneyEvents({ store } as Json, api.slug, [event]);
      const submission = { journeyCode: 'J', origin: 'SYSTEM', request: RUN } as const;
      const submissions = [1_000, 3_000].map((time) => ({
        ...submission,
        key: `at ${time}`,
        occurredAt: new Date(time),
      }));
      return (await startRuns(store, api.slug, submissions)) as Json[];
    });
    expect(await waitForRunEnd(api, earlier.view.runId)).toMatchObject({
      status: 'EXITED',
      steps: [{ notificationId: null }],
    });
    expect(await waitForRunEnd(api, later.view.runId)).toMatchObject({ status: 'COMPLETED' });
    await waitForGatewayCall(gateway);
  });

  test('waits for the result of a notification that runs in a group', async ({ api, gateway }) => {
    await api.requestOrThrow('PUT', '/templates/NOTE', { execution: 'grouped' });
    await saveJourney(api, [
      buildSend('first'),
      buildWait('result', { result: true, step: 'first' }),
      buildSend('second', { if: "steps.result.status == 'SENT'" }),
    ]);
    await startRun(api, 'J', RUN);
    await waitForGatewayCall(gateway, 2);
    expect(listSentTexts(gateway)).toEqual(['first', 'second']);
  });

  test('emits nothing while its tenant is suspended', async ({ api }) => {
    await saveJourney(api, [buildWait('go', { event: 'go' }), { id: 'report', type: 'emit', name: 'done' }]);
    const runId = await startRun(api, 'J', RUN);
    await waitForStep(api, runId, 'go');
    await server.api.requestOrThrow('PATCH', `/tenants/${api.slug}`, { suspended: true });
    const { sql } = server.installation;
    await sql(
      "UPDATE journey_runs SET due_at = now(), state = jsonb_set(state, '{steps,go,dueAt}', '0') WHERE id = $1",
      runId,
    );
    await waitUntil(
      'a retry',
      async () => (await sql("SELECT FROM journey_runs WHERE id = $1 AND state ? 'retry'", runId)).length > 0,
    );
    expect(await sql('SELECT FROM outbox WHERE notification_id = $1', runId)).toEqual([]);

    await server.api.requestOrThrow('PATCH', `/tenants/${api.slug}`, { suspended: false });
    expect(await waitForRunEnd(api, runId)).toMatchObject({ status: 'COMPLETED' });
    expect(await api.listItems(`/events?notificationId=${runId}`)).toHaveLength(1);
  });

  test('waits for a result, an engagement and a reply, and one reply answers one run', async ({ api, gateway }) => {
    await saveJourney(api, [
      buildSend('ask'),
      buildWait('result', { result: true, step: 'ask' }),
      buildWait('answer', { reply: true }),
      buildWait('seen', { engagement: 'seen', step: 'ask' }),
      {
        id: 'report',
        type: 'emit',
        if: "steps.answer.text == 'N' and steps.result.status == 'SENT'",
        name: 'fraud.reported',
      },
    ]);
    const runs: Json[] = [];
    for (const _index of [0, 1]) runs.push(await waitForStep(api, await startRun(api, 'J', RUN), 'answer'));
    for (const text of ['N', 'Y'])
      await gateway.postWebhook(() => buildStandardWebhook(text, { kind: 'reply', from: PHONE, text }));
    for (const { runId, steps } of runs) {
      await waitForStep(api, runId, 'seen');
      await api.requestOrThrow('POST', `/notifications/${steps[0].notificationId}/engagements`, { kind: 'clicked' });
    }
    const endedRuns = await Promise.all(runs.map(({ runId }) => waitForRunEnd(api, runId)));
    expect(endedRuns.map((run) => getStepStatuses(run).report)).toEqual(['SKIPPED', 'COMPLETED']);
    const { runId } = runs[1];
    expect(await api.listItems(`/events?notificationId=${runId}`)).toMatchObject([
      {
        eventType: 'journey.event.v1',
        sequenceNo: 1,
        payload: { runId, name: 'fraud.reported', correlationKey: 'key-1' },
      },
    ]);
  });

  test('ignores a reply that arrives before its question is sent', async ({ api, gateway }) => {
    await saveTemplateContent(api, 'QUESTION', ['SMS'], 'Was this you?');
    await saveJourney(api, [
      buildSend('welcome'),
      buildWait('go', { event: 'go' }),
      buildSend('question', { templateCode: 'QUESTION' }),
      buildWait('answer', { reply: true }),
      { id: 'report', type: 'emit', if: "steps.answer.text == 'N'", name: 'fraud.reported' },
    ]);
    const postReply = (text: string) =>
      gateway.postWebhook(() => buildStandardWebhook(text, { kind: 'reply', from: PHONE, text }));
    const runId = await startRun(api, 'J', RUN);
    await waitForGatewayCall(gateway);
    await postReply('Thanks');
    await sendEvent(api, 'go');
    await waitForGatewayCall(gateway, 2);
    await postReply('N');
    expect(getStepStatuses(await waitForRunEnd(api, runId)).report).toBe('COMPLETED');
    expect((await api.listItems('/replies')).map((reply) => reply.runId)).toEqual([runId, null]);
  });

  test('on an exit event, cancels what it has not sent and reports what it was too late for', async ({
    api,
    gateway,
  }) => {
    gateway.setBehavior(() => ({ receipts: [] }));
    const steps = [buildSend('now'), buildSend('held', { sendAt: getIsoTimeFromNow(HOUR_MS) })];
    await saveJourney(api, [...steps, { id: 'pause', type: 'delay', duration: '1h' }, buildSend('never')], ['paid']);
    const waitingRunId = await startRun(api, 'J', RUN);
    await saveJourney(api, steps.slice(1), ['paid']);
    const completedRunId = await startRun(api, 'J', RUN);
    await Promise.all([
      waitForStep(api, waitingRunId, 'pause'),
      waitForRunEnd(api, completedRunId),
      waitForGatewayCall(gateway),
    ]);

    await sendEvent(api, 'paid');
    const run = await api.requestOrThrow('GET', `/journey-runs/${waitingRunId}`);
    expect(run).toMatchObject({
      status: 'EXITED',
      exitEvent: 'paid',
      steps: [{ tooLate: true }, { tooLate: false }, {}, {}],
    });
    expect(getStepStatuses(run)).toEqual({
      now: 'COMPLETED',
      held: 'CANCELLED',
      pause: 'CANCELLED',
      never: 'CANCELLED',
    });
    expect(await api.waitForFinalStatus(run.steps[1].notificationId)).toMatchObject({ failCode: 'CANCELLED' });
    expect(await api.requestOrThrow('GET', `/journey-runs/${completedRunId}`)).toMatchObject({
      status: 'EXITED',
      steps: [{ status: 'CANCELLED' }],
    });
  });

  test('in a race of an exit event with a send, reports every message that was sent', async ({ api, gateway }) => {
    gateway.setBehavior(() => ({ receipts: [] }));
    await saveJourney(
      api,
      [buildWait('go', { event: 'go' }), buildSend('a', { variables: {} }), buildWait('end', { event: 'end' })],
      ['paid'],
    );
    const runs = await Promise.all(
      Array.from({ length: 6 }, async (_, index) => {
        const correlationKey = `race-${index}`;
        const runId = await startRun(api, 'J', { ...RUN, correlationKey, variables: { note: correlationKey } });
        await api.requestOrThrow('POST', '/journey-events', { name: 'go', correlationKey });
        if (index % 2 === 0) await waitForStep(api, runId, 'end');
        await api.requestOrThrow('POST', '/journey-events', { name: 'paid', correlationKey });
        return api.requestOrThrow('GET', `/journey-runs/${runId}`);
      }),
    );
    expect(runs.map(({ status }) => status)).toEqual(Array(6).fill('EXITED'));
    const tooLateKeys = runs.filter(({ steps }) => steps[1].tooLate).map(({ correlationKey }) => correlationKey);
    await waitUntil('the calls in flight', () => gateway.calls.length >= tooLateKeys.length);
    expect(listSentTexts(gateway).sort()).toEqual(tooLateKeys);
    for (const { steps } of runs) expect(steps[1].status).toBe(steps[1].tooLate ? 'COMPLETED' : 'CANCELLED');
  });

  test('retries a fetch, keeps its headers secret, and fails at its timeout without taking a branch', async ({
    api,
    gateway,
    onTestFinished,
  }) => {
    const service = await startReceiver(onTestFinished, ({ path }) =>
      path.includes('down') || service.requests.length === 1 ? 503 : { isActive: true },
    );
    const url = `${service.url}/cards/{{ variables.card }}`;
    const branch = {
      id: 'branch',
      type: 'branch',
      cases: [{ if: 'steps.card.data.isActive', steps: [buildSend('active')] }],
      else: [buildSend('inactive')],
    };
    const { steps } = await saveJourney(api, [
      { id: 'card', type: 'fetch', url, headers: { 'x-key': 'secret' } },
      branch,
    ]);
    expect(steps[0].headers).toEqual({ 'x-key': '********' });
    await saveJourney(api, steps);
    const run = await waitForRunEnd(api, await startRun(api, 'J', { ...RUN, variables: { card: 'a/b?c' } }));
    expect(getStepStatuses(run)).toMatchObject({ active: 'COMPLETED', inactive: 'SKIPPED' });
    expect(service.requests).toMatchObject(Array(2).fill({ path: '/cards/a%2Fb%3Fc', headers: { 'x-key': 'secret' } }));
    await waitForGatewayCall(gateway);

    await saveJourney(api, [{ ...steps[0], timeout: '100ms' }, branch]);
    const failed = await waitForRunEnd(api, await startRun(api, 'J', { ...RUN, variables: { card: 'down' } }));
    expect(failed).toMatchObject({ status: 'FAILED', failReason: expect.stringMatching(/^Step "card": timed out/) });
    expect(getStepStatuses(failed)).toEqual({
      card: 'FAILED',
      branch: 'CANCELLED',
      active: 'CANCELLED',
      inactive: 'CANCELLED',
    });
  });

  test("takes its recipient's zone and party from the directory, and retries a failed lookup", async ({
    api,
    gateway,
    onTestFinished,
  }) => {
    const entry = { partyId: 'p-directory', phone: PHONE, timeZone: 'Asia/Kolkata' };
    const directory = await startReceiver(onTestFinished, () => (directory.requests.length === 1 ? 503 : entry));
    await api.requestOrThrow('PUT', '/directory', { url: directory.url });
    await saveJourney(api, [buildSend('a', { at: { date: 'variables.dueDate', time: '09:00' } })]);
    const dueDate = getIsoTimeFromNow(72 * HOUR_MS).slice(0, 10);
    const runId = await startRun(api, 'J', { accountId: 'a-1', variables: { dueDate } });
    expect(await waitForRun(api, runId, ({ steps }) => steps[0].dueAt)).toMatchObject({
      partyId: entry.partyId,
      steps: [{ status: 'WAITING', dueAt: `${dueDate}T03:30:00.000Z`, reason: null }],
    });
    await api.requestOrThrow('DELETE', `/recipients/${entry.partyId}`);
    expect(await api.listItems('/journey-runs')).toMatchObject([{ status: 'CANCELLED', accountId: null }]);
    expect(gateway.calls).toEqual([]);
  });

  test('fails with the cause if its template is deleted', async ({ api, gateway }) => {
    await saveJourney(api, [buildWait('go', { event: 'go' }), buildSend('a')]);
    const runId = await startRun(api, 'J', RUN);
    await api.requestOrThrow('DELETE', '/templates/NOTE/SMS/*');
    await sendEvent(api, 'go');
    const failReason = 'Step "a": No template has the code NOTE (CC-NOT-1001)';
    expect(await waitForRunEnd(api, runId)).toMatchObject({ status: 'FAILED', failReason });
    expect(gateway.calls).toEqual([]);
  });

  test('resumes from PostgreSQL if its workflow is lost, and puts no personal data in Temporal', async ({
    api,
    gateway,
    onTestFinished,
  }) => {
    const { client, close } = await connectTemporal(inject('servers').temporalAddress);
    onTestFinished(close);
    await saveJourney(api, [
      buildSend('a'),
      buildWait('go', { event: 'go' }),
      buildSend('b'),
      buildWait('end', { event: 'end' }),
    ]);
    const { runId, workflowId } = await waitForStep(api, await startRun(api, 'J', RUN), 'go');
    const workflow = client.workflow.getHandle(workflowId);
    await workflow.terminate();
    await sendEvent(api, 'go', { secret: 'event data' });
    await waitForGatewayCall(gateway, 2);
    expect(listSentTexts(gateway).sort()).toEqual(['a', 'b']);

    for (const _repeat of [1, 2])
      expect(await api.requestOrThrow('POST', `/journey-runs/${runId}/cancel`)).toMatchObject({ status: 'CANCELLED' });
    expect(await workflow.result()).toBe('CANCELLED');
    const history = JSON.stringify(await workflow.fetchHistory(), (name, value) =>
      name === 'data' && typeof value === 'string' ? Buffer.from(value, 'base64').toString() : value,
    );
    expect(history).toContain(runId);
    expect(history).not.toMatch(/event data|key-1|912345678/);
  });

  test('is cancelled and redacted by erasure, and purged only after it ends', async ({ api, gateway }) => {
    await api.requestOrThrow('PUT', '/recipients/party-erased', { phone: PHONE });
    await saveJourney(api, [
      { id: 'emit', type: 'emit', name: 'started' },
      buildSend('a'),
      buildWait('answer', { reply: true }),
    ]);
    const runIds = [
      await startRun(api, 'J', { partyId: 'party-erased', correlationKey: 'key-1' }),
      await startRun(api, 'J', RUN),
      await startRun(api, 'J', { to: { phone: '+886912000001' }, correlationKey: 'key-2' }),
    ];
    const runs = await Promise.all(runIds.map((runId) => waitForStep(api, runId, 'answer')));
    await Promise.all(runs.map(({ steps }) => api.waitForFinalStatus(steps[1].notificationId)));
    for (const correlationKey of ['key-1', 'key-2', 'key-3'])
      await api.requestOrThrow('POST', '/journey-events', { name: 'unused', correlationKey });
    expect(gateway.calls).toHaveLength(3);

    await api.requestOrThrow('DELETE', '/recipients/party-erased');
    const erased = { status: 'CANCELLED', partyId: null, correlationKey: null, erasedAt: expect.any(String) };
    expect((await api.listItems('/journey-runs')).toReversed()).toMatchObject([erased, erased, { status: 'RUNNING' }]);
    const tables = await readTenantTables(server.installation, api.slug);
    expect(JSON.stringify(tables)).not.toMatch(/party-erased|key-1/);

    await api.requestOrThrow('PUT', '/retention', { default: '1ms' });
    await waitUntil('the ended runs to be purged', async () => {
      await runPurge(server.installation);
      return (await api.listItems('/journey-runs')).length === 1;
    });
    expect(await readTenantTables(server.installation, api.slug)).toMatchObject({
      journey_runs: [{ id: runIds[2] }],
      journey_events: [{ correlation_key: 'key-2' }],
      notifications: [{ id: runs[2].steps[1].notificationId }],
    });
  });
});
