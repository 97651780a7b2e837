import { readFile } from 'node:fs/promises';
import { request } from 'node:http';
import { parse } from 'csv-parse/sync';
import { describe, expect } from 'vitest';
import {
  buildCsvHeaders,
  buildPaymentsCsv,
  SMS_PAYMENT_BATCH_QUERY,
  startBatch,
  uploadBatch,
  waitForBatchCompletion,
} from '../../harness/batches.ts';
import { buildPhoneNumber } from '../../harness/load.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import {
  createTenantTest,
  expectProblem,
  getIsoTimeFromNow,
  HOUR_MS,
  NO_RECEIPTS,
  SMS_REQUEST,
  saveTemplateContent,
  sendAndWaitForResult,
  waitForGatewayCall,
} from '../../support/tenant-test.ts';

const server = setUpSharedServer();
const test = createTenantTest(server);

const generatePhones = (count) => Array.from({ length: count }, (_, index) => buildPhoneNumber(index));
const buildScheduledQuery = (delayMs = HOUR_MS) => `${SMS_PAYMENT_BATCH_QUERY}&sendAt=${getIsoTimeFromNow(delayMs)}`;
const getSentAddresses = (gateway) => gateway.messages.map(({ address }) => address).sort();
const postDryRun = (api, query, file, headers = {}) =>
  api.request('POST', `/batches/dry-run?${query}`, file, buildCsvHeaders(headers));
const getResults = async (api, batchId) =>
  parse(await api.requestOrThrow('GET', `/batches/${batchId}/results`), { bom: true, columns: true });
const countRows = async (table, api) =>
  (await server.installation.sql(`SELECT FROM ${table} WHERE tenant_id = $1`, api.slug)).length;

async function expectNothingStored(api) {
  await waitUntil('upload parts to be deleted', async () => (await countRows('upload_parts', api)) === 0);
  expect([await api.listItems('/batches'), await api.listItems('/notifications')]).toEqual([[], []]);
}

describe.concurrent('a batch', () => {
  test('sends each row of the example file as a bulk notification', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider();

    const { status, headers, body } = await uploadBatch(
      api,
      'templateCode=PAYMENT_RECEIVED',
      await readFile('examples/payments.csv'),
    );

    expect([status, body.rows, headers.location]).toEqual([201, 3, `/api/v1/batches/${body.batchId}`]);
    expect(await waitForBatchCompletion(api, body.batchId)).toMatchObject({
      state: 'FINISHED',
      rows: 3,
      sent: 3,
      failed: 0,
    });
    expect(getSentAddresses(gateway)).toEqual([
      '+886912345678',
      '+886922333444',
      'chen@example.com',
      'mei@example.com',
    ]);
    expect(gateway.messages.find(({ address }) => address === '+886922333444')?.content).toContain('payment of NT$980');
    expect(await api.listItems(`/notifications?batchId=${body.batchId}`)).toMatchObject(
      Array(3).fill({ priority: 'bulk', origin: 'BATCH' }),
    );
    expect(await api.listItems('/batches')).toMatchObject([{ batchId: body.batchId }]);
    expectProblem(await server.api.request('GET', `/batches/${body.batchId}`), 404, 'CC-PLT-4040');
  });

  test('accepts JSON rows, and rows that reference a stored recipient', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    await api.requestOrThrow('PUT', '/recipients/p-1', { phone: buildPhoneNumber(1) });
    const rows = [{ partyId: 'p-1' }, { phone: buildPhoneNumber(2) }, { partyId: 'nobody' }];
    const file = rows.map((row) => ({ ...row, amount: 100, currency: 'TWD' }));

    const batchId = await startBatch(api, SMS_PAYMENT_BATCH_QUERY, file, { 'content-type': 'application/json' });

    expect(await waitForBatchCompletion(api, batchId)).toMatchObject({ sent: 2, failed: 1 });
    expect(getSentAddresses(gateway)).toEqual([buildPhoneNumber(1), buildPhoneNumber(2)]);
    expect((await getResults(api, batchId))[2]).toMatchObject({ row: '3', failCode: 'NO_ADDRESS' });
  });

  test('is idempotent for the same key and file, including concurrent uploads', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    const uploadWithSameKey = (file) =>
      uploadBatch(api, SMS_PAYMENT_BATCH_QUERY, file, { 'x-idempotency-key': 'january-payments' });
    const file = buildPaymentsCsv(generatePhones(3));

    const responses = await Promise.all([uploadWithSameKey(file), uploadWithSameKey(file), uploadWithSameKey(file)]);
    await waitForBatchCompletion(api, responses[0].body.batchId);
    responses.push(await uploadWithSameKey(file));

    expect(new Set(responses.map(({ status, body }) => `${status} ${body.batchId}`)).size).toBe(1);
    expect(responses.filter(({ headers }) => headers['idempotent-replayed'])).toHaveLength(3);
    expectProblem(await uploadWithSameKey(buildPaymentsCsv(generatePhones(4))), 422, 'CC-NOT-1004');
    expect(getSentAddresses(gateway)).toEqual(generatePhones(3));
    expect([await countRows('notifications', api), await countRows('upload_parts', api)]).toEqual([3, 0]);
  });

  test('sends nothing when the upload is aborted, and leaves the idempotency key unused', async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider();
    const key = { 'x-idempotency-key': 'broken-upload' };
    const headers = { ...buildCsvHeaders(key), authorization: `Bearer ${api.apiKey}` };
    const uploadRequest = request(`${api.url}/api/v1/batches?${buildScheduledQuery()}`, { method: 'POST', headers }).on(
      'error',
      () => {},
    );
    // Padding gives the parser enough bytes to start in few rows; all received rows are validated before the abort is seen.
    uploadRequest.write(buildPaymentsCsv(generatePhones(100)).replaceAll('\n', `${' '.repeat(2_000)}\n`));
    await waitUntil('a stored part', () => countRows('upload_parts', api));

    uploadRequest.destroy();

    await expectNothingStored(api);
    expect(await uploadBatch(api, buildScheduledQuery(), buildPaymentsCsv(generatePhones(2)), key)).toMatchObject({
      status: 201,
      body: { rows: 2 },
    });
  });

  test('is rejected entirely for one invalid row late in the file', async ({ api, addSureNotifyProvider }) => {
    await addSureNotifyProvider();

    const { status, body } = await uploadBatch(
      api,
      SMS_PAYMENT_BATCH_QUERY,
      buildPaymentsCsv([...generatePhones(600), '0912']),
    );

    expect([status, body.code, body.errors]).toMatchObject([422, 'CC-NOT-1005', [{ row: 602, column: 'phone' }]]);
    await expectNothingStored(api);
  });

  test('is rejected early when a large file starts with invalid rows, and the request body is drained', async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider();
    const headers = { ...buildCsvHeaders(), authorization: `Bearer ${api.apiKey}` };
    const uploadRequest = request(`${api.url}/api/v1/batches?${SMS_PAYMENT_BATCH_QUERY}`, { method: 'POST', headers });
    const responsePromise = new Promise((resolve) => uploadRequest.on('response', resolve));

    // Many clients read the response only after writing the whole request body.
    await new Promise((resolve, reject) =>
      uploadRequest.on('error', reject).end(buildPaymentsCsv(Array(1_500_000).fill('0912')), resolve),
    );

    expect((await responsePromise).resume().statusCode).toBe(422);
  });

  test('does not expire while paused, and continues when resumed', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    const batchId = await startBatch(api, buildScheduledQuery(), buildPaymentsCsv(generatePhones(3)));
    expect(await api.requestOrThrow('POST', `/batches/${batchId}/pause`)).toMatchObject({ state: 'PAUSED', queued: 3 });
    await waitUntil('the rows to be queued', () => countRows('queue', api));
    // Simulates two days passing.
    await server.installation.sql(
      `WITH aged AS (UPDATE notifications SET expires_at = now() - interval '1 day' WHERE tenant_id = $1)
       UPDATE queue SET due_at = now() - interval '2 days' WHERE tenant_id = $1`,
      api.slug,
    );

    // To reach this notification, the dispatcher must skip the paused batch's earlier rows.
    await sendAndWaitForResult(api, { ...SMS_REQUEST, priority: 'bulk', sendAt: getIsoTimeFromNow(1_000) });
    expect(gateway.calls).toHaveLength(1);

    expect(await api.requestOrThrow('POST', `/batches/${batchId}/resume`)).toMatchObject({ state: 'RUNNING' });
    expect(await waitForBatchCompletion(api, batchId)).toMatchObject({ state: 'FINISHED', sent: 3 });
    expectProblem(await api.request('POST', `/batches/${batchId}/pause`), 409, 'CC-PLT-4090', 'FINISHED');
  });

  test('cancels every row, and cannot then be resumed or retried', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    const batchId = await startBatch(api, buildScheduledQuery(), buildPaymentsCsv(generatePhones(1_100)));

    expect(await api.requestOrThrow('POST', `/batches/${batchId}/cancel`)).toMatchObject({ state: 'CANCELLED' });

    expect(await getResults(api, batchId)).toHaveLength(1_100);
    expect(await waitForBatchCompletion(api, batchId)).toMatchObject({ state: 'CANCELLED', sent: 0, failed: 1_100 });
    expect(new Set((await getResults(api, batchId)).map(({ failCode }) => failCode))).toEqual(new Set(['CANCELLED']));
    expectProblem(await api.request('POST', `/batches/${batchId}/resume`), 409, 'CC-PLT-4090', 'CANCELLED');
    expectProblem(await api.request('POST', `/batches/${batchId}/retry`), 409, 'CC-PLT-4090', 'no failed row');
    expect(gateway.calls).toEqual([]);
  });

  test('cancels the rows that are waiting for a retry', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider({ ...NO_RECEIPTS, retry: { initialInterval: '1h' } });
    gateway.setBehavior(({ address }) => (address === buildPhoneNumber(0) ? {} : { status: 500 }));
    const batchId = await startBatch(api, SMS_PAYMENT_BATCH_QUERY, buildPaymentsCsv(generatePhones(3)));
    await waitForGatewayCall(gateway, 3);
    expectProblem(await api.request('POST', `/batches/${batchId}/retry`), 409, 'CC-PLT-4090', 'still queued');

    await api.requestOrThrow('POST', `/batches/${batchId}/cancel`);

    expect(await waitForBatchCompletion(api, batchId)).toMatchObject({ sent: 1, failed: 2 });
  });

  test('reports 23 of 68 emails as failed, and retries only those, exactly once', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    const emailAddresses = Array.from({ length: 68 }, (_, index) => `recipient-${index}@example.com`).sort();
    const failingAddresses = emailAddresses.filter((_, index) => index % 3 === 0);
    gateway.setBehavior(({ address, attempt }) =>
      attempt === 1 && failingAddresses.includes(address) ? { rejectAs: 'permanent' } : {},
    );
    const file = buildPaymentsCsv(emailAddresses).replace('phone', 'email');
    const batchId = await startBatch(api, 'templateCode=PAYMENT_RECEIVED&preferredChannels=EMAIL', file);
    expect(await waitForBatchCompletion(api, batchId)).toMatchObject({ sent: 45, failed: 23 });
    const failures = (await getResults(api, batchId)).filter(({ status }) => status === 'FAILED');
    expect(failures.map(({ email }) => email)).toEqual(failingAddresses);
    const retryBatch = (key) =>
      api.requestOrThrow('POST', `/batches/${batchId}/retry`, undefined, { 'x-idempotency-key': key });

    const firstRetry = await retryBatch('first-click');

    expect(await waitForBatchCompletion(api, firstRetry.batchId)).toMatchObject({
      retryOf: batchId,
      rows: 23,
      sent: 23,
    });
    expect(await retryBatch('second-click')).toMatchObject({ batchId: firstRetry.batchId });
    expect(getSentAddresses(gateway)).toEqual(emailAddresses);
    expect((await getResults(api, firstRetry.batchId)).map(({ row }) => row)).toEqual(failures.map(({ row }) => row));
  });

  test('does not retry a row that was already resent', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    gateway.setBehavior(({ attempt }) => (attempt === 1 ? { rejectAs: 'permanent' } : {}));
    const batchId = await startBatch(api, SMS_PAYMENT_BATCH_QUERY, buildPaymentsCsv(generatePhones(2)));
    await waitForBatchCompletion(api, batchId);
    const [{ notificationId }] = await getResults(api, batchId);
    await api.requestOrThrow('POST', `/notifications/${notificationId}/resend`, {});

    expect(await api.requestOrThrow('POST', `/batches/${batchId}/retry`)).toMatchObject({ rows: 1 });
  });

  test('exports results with spreadsheet-safe cells, masked without the reveal scope', async ({
    api,
    addSureNotifyProvider,
    createScopedClient,
  }) => {
    await addSureNotifyProvider();
    const file = 'partyId,phone,amount,currency\n=1+1,0912345678,1,TWD\n000123,,1,TWD\n"林, 美",,1,TWD\n';
    const batchId = await startBatch(api, buildScheduledQuery(), file);

    const { headers, body } = await api.request('GET', `/batches/${batchId}/results`);

    expect(headers).toMatchObject({ 'content-type': 'text/csv; charset=utf-8', 'content-disposition': /attachment/ });
    expect(parse(body, { bom: true, columns: true })).toMatchObject([
      { row: '2', partyId: "'=1+1", phone: "'0912345678", status: 'QUEUED' },
      { row: '3', partyId: "'000123", phone: '' },
      { row: '4', partyId: '林, 美' },
    ]);
    expect((await getResults(await createScopedClient('read'), batchId))[0].phone).not.toContain('345');
  });

  test('dry run returns the first previews and the total SMS segment count without sending', async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider();
    await saveTemplateContent(api, 'NOTE', ['SMS'], '{{ text }}');
    const texts = ['Hello', 'a'.repeat(161), '卡'.repeat(71), 'Bye'];
    const file = `phone,text\n${texts.map((text, index) => `${buildPhoneNumber(index)},${text}\n`).join('')}`;

    expect((await postDryRun(api, 'templateCode=NOTE', file)).body).toEqual({
      rows: 4,
      smsSegments: 6,
      estimate: null,
      warnings: [],
      unusedColumns: [],
      previews: texts.slice(0, 3).map((body, index) => ({ row: index + 2, channel: 'SMS', body })),
    });
    await expectNothingStored(api);
  });

  test('warns of rows that a rate limit will expire, counting the backlog, and estimates the finish', async ({
    api,
    addSureNotifyProvider,
  }) => {
    // Bulk messages may use 90% of the limit: 324 calls in an hour.
    await addSureNotifyProvider({ ...NO_RECEIPTS, ratePerSecond: 0.1 });
    const sendAt = getIsoTimeFromNow(HOUR_MS);
    const addToSendAt = (ms) => new Date(Date.parse(sendAt) + ms).toISOString();
    const query = `${SMS_PAYMENT_BATCH_QUERY}&sendAt=${sendAt}&expiresAt=${addToSendAt(HOUR_MS)}`;
    const file = buildPaymentsCsv(generatePhones(243));
    const getEstimate = async (batchId) => (await api.requestOrThrow('GET', `/batches/${batchId}`)).estimate;

    const { body: first } = await uploadBatch(api, query, file);
    expect(first).toMatchObject({ estimate: { basis: 'RATE_LIMIT', expiringRows: 0, provider: 'main' }, warnings: [] });
    expect(Date.parse(first.estimate.finishesAt)).toBeCloseTo(Date.parse(addToSendAt(0.75 * HOUR_MS)), -1);

    const estimate = { finishesAt: addToSendAt(HOUR_MS), expiringRows: 81, otherMessages: 243 };
    const expected = { estimate, warnings: [expect.stringMatching(/81 rows will expire.* provider main.* 243 other/)] };
    expect((await postDryRun(api, query, file)).body).toMatchObject(expected);
    const { body: second } = await uploadBatch(api, query, file);
    expect(second).toMatchObject(expected);
    expect(await api.listItems('/batches')).toMatchObject([{ estimate }, { estimate }]);

    expect(await api.requestOrThrow('POST', `/batches/${second.batchId}/pause`)).toMatchObject({ estimate: null });
    expect(await getEstimate(first.batchId)).toEqual(first.estimate);
    expect(await api.requestOrThrow('POST', `/batches/${second.batchId}/resume`)).toMatchObject({ estimate });
  });

  test('counts single notifications that wait for the rate limit in an estimate', async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider({ ...NO_RECEIPTS, ratePerSecond: 0.01 });
    await Promise.all(Array.from({ length: 10 }, () => api.sendNotification(SMS_REQUEST)));
    const file = buildPaymentsCsv(generatePhones(1));
    const query = `${SMS_PAYMENT_BATCH_QUERY}&expiresAt=${getIsoTimeFromNow(300_000)}`;
    const estimate = await waitUntil('a backlog', async () => {
      const { body } = await postDryRun(api, query, file);
      return body.estimate.otherMessages >= 5 && body.estimate;
    });
    expect(estimate).toMatchObject({ expiringRows: 1 });
  });

  test('schedules, expires and cancels each row by its own columns, and reports unused columns', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    const file = `Phone Number,Send At,expiresAt,cancellationKey,amount,currency,notes
      ${buildPhoneNumber(0)},2060/1/5 9:00,2060-01-06T00:00:00Z,k-0,100,TWD,a
      ${buildPhoneNumber(1)},,,,100,TWD,b`;
    const sendAt = '2060-01-05T01:00:00.000Z';

    expect((await postDryRun(api, SMS_PAYMENT_BATCH_QUERY, file)).body).toMatchObject({
      previews: [{ sendAt }, {}],
      unusedColumns: ['notes'],
    });
    const { body } = await uploadBatch(api, SMS_PAYMENT_BATCH_QUERY, file);
    await waitForGatewayCall(gateway, 1);
    const [{ notificationId }] = await getResults(api, body.batchId);

    expect(body.unusedColumns).toEqual(['notes']);
    expect(await api.requestOrThrow('GET', `/notifications/${notificationId}`)).toMatchObject({
      status: 'QUEUED',
      sendAt,
      expiresAt: '2060-01-06T00:00:00.000Z',
    });
    await api.requestOrThrow('POST', '/notifications/cancel', { cancellationKey: 'k-0' });
    expect(await waitForBatchCompletion(api, body.batchId)).toMatchObject({ sent: 1, failed: 1 });
    expect(getSentAddresses(gateway)).toEqual([buildPhoneNumber(1)]);
  });

  test('a replay reports unused columns, and succeeds after a template change invalidates the file', async ({
    api,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider(NO_RECEIPTS);
    await saveTemplateContent(api, 'NOTE', ['SMS'], '{{ mobile }} {{ cell }}');
    // Exceeds the read buffers, so that the header error leaves part of the body unread.
    const file = `partyId,mobile,cell,notes\n${`p-1,a,b,${'x'.repeat(9_000)}\n`.repeat(60)}`;
    const headers = buildCsvHeaders();
    const path = '/batches?templateCode=NOTE&sendAt=2060-01-01T00:00:00Z';
    const uploadFile = () => api.requestOrThrow('POST', path, file, headers);
    const { batchId } = await uploadFile();

    expect(await uploadFile()).toMatchObject({ batchId, unusedColumns: ['notes'] });
    await saveTemplateContent(api, 'NOTE', ['SMS'], 'Hello');
    expect(await uploadFile()).toMatchObject({ batchId });
  });

  test('cancels a row by key before the row is unpacked', async ({ api, addSureNotifyProvider }) => {
    await addSureNotifyProvider();
    // Unpacking takes three steps, with a pause after each, and the key is in the last row.
    const rows = generatePhones(600).map((phone, index) => `${phone},100,TWD,k-${index}`);
    await startBatch(api, buildScheduledQuery(), ['phone,amount,currency,cancellationKey', ...rows].join('\n'));

    const { items } = await api.requestOrThrow('POST', '/notifications/cancel', { cancellationKey: 'k-599' });

    expect(items).toHaveLength(1);
  });

  test('sends no SMS to a number that is not mobile', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider(NO_RECEIPTS);
    const reason = 'The phone number is a landline, and SMS requires a mobile number';
    await api.requestOrThrow('PUT', '/recipients/p-1', { phone: '02-2345-6789' });
    const file = 'phone,email,partyId,amount,currency\n02-2345-6789,mei@example.com,,100,TWD\n,,p-1,100,TWD';

    const rejection = await uploadBatch(api, SMS_PAYMENT_BATCH_QUERY, file);
    const batchId = await startBatch(api, 'templateCode=PAYMENT_RECEIVED', file);

    expect(rejection.body.errors).toEqual([{ row: 2, column: 'phone', code: 'CC-NOT-1005', detail: reason }]);
    expectProblem(
      await api.postNotification({ ...SMS_REQUEST, to: { phone: '0800-123-456' } }),
      422,
      'CC-NOT-1005',
      'toll-free',
    );
    expect(await waitForBatchCompletion(api, batchId)).toMatchObject({ sent: 1, failed: 1 });
    for (const { notificationId } of await getResults(api, batchId)) {
      const { deliveries } = await api.requestOrThrow('GET', `/notifications/${notificationId}`);
      expect(deliveries.at(-1)).toMatchObject({ channel: 'SMS', status: 'NO_ADDRESS', reason });
    }
    expect(getSentAddresses(gateway)).toEqual(['mei@example.com']);
  });

  test('reports request-level errors', async ({ api, addSureNotifyProvider }) => {
    await addSureNotifyProvider();
    const file = buildPaymentsCsv(generatePhones(1));
    const buildContentTypeHeader = (value) => ({ 'content-type': value });
    expectProblem(await uploadBatch(api, 'templateCode=NONE', file), 422, 'CC-NOT-1001');
    expectProblem(await uploadBatch(api, SMS_PAYMENT_BATCH_QUERY, buildPaymentsCsv([])), 422, 'CC-NOT-1006', 'no rows');
    expectProblem(
      await uploadBatch(api, SMS_PAYMENT_BATCH_QUERY, file, buildContentTypeHeader('application/pdf')),
      400,
      'CC-PLT-4000',
      'text/csv',
    );
    expectProblem(
      await uploadBatch(api, SMS_PAYMENT_BATCH_QUERY, '{', buildContentTypeHeader('application/json')),
      422,
      'CC-NOT-1006',
      'Line 1, column 2 is not valid JSON',
    );
    expectProblem(
      await uploadBatch(api, `${SMS_PAYMENT_BATCH_QUERY}&sendAt=2060-01-01T09:00`, file),
      400,
      'CC-PLT-4000',
      'offset',
    );
    expectProblem(
      await uploadBatch(api, SMS_PAYMENT_BATCH_QUERY, file, { 'x-idempotency-key': undefined }),
      400,
      'CC-PLT-4000',
    );
  });
});

describe.concurrent('CSV files exported from spreadsheets', () => {
  const CANONICAL_CSV = 'phone,name,amount,dueDate\n0912345678,林美,150000,2027-02-05\n0922333444,Lee,0,2027-12-25\n';
  const TEMPLATE_BODY = `{{ name }}: {% if amount == 0 %}nothing{% else %}{{ amount | money: 'TWD' }}{% endif %}, {{ dueDate | date: '%F' }}`;
  const BIG5 = Buffer.from(CANONICAL_CSV.replace('林美', '\xaa\x4c\xac\xfc'), 'latin1');
  const UTF16 = Buffer.from(`\ufeff${CANONICAL_CSV.replaceAll(',', '\t')}`, 'utf16le');
  const buildCharsetHeader = (charset) => ({ 'content-type': `text/csv${charset ? `; charset=${charset}` : ''}` });

  test('produce the same messages as the canonical file', async ({ api, addSureNotifyProvider }) => {
    await addSureNotifyProvider();
    await saveTemplateContent(api, 'DUE', ['SMS'], TEMPLATE_BODY);
    const files = {
      clean: [CANONICAL_CSV],
      'a byte-order mark and CRLF': [`\ufeff${CANONICAL_CSV.replaceAll('\n', '\r\n')}`],
      semicolons: [CANONICAL_CSV.replaceAll(',', ';')],
      tabs: [CANONICAL_CSV.replaceAll(',', '\t')],
      'header case and spaces': [CANONICAL_CSV.replace('phone,name,amount,dueDate', ' PHONE , Name,AMOUNT,Due Date')],
      'empty rows': [CANONICAL_CSV.replaceAll('\n', '\n\n,,,\n')],
      'a title': [`二月繳款通知,,,\n\n${CANONICAL_CSV}`],
      'dropped zeros': [CANONICAL_CSV.replaceAll('\n09', '\n9')],
      'a dropped plus': [CANONICAL_CSV.replaceAll('\n09', '\n8869')],
      "a Taiwanese spreadsheet's dates": [
        CANONICAL_CSV.replace('2027-02-05', '2027/2/5').replace('2027-12-25', '2027/12/25'),
      ],
      Big5: [BIG5, 'big5'],
      'UTF-16': [UTF16],
    };
    for (const [name, [file, charset]] of Object.entries(files)) {
      const batchId = await startBatch(
        api,
        `templateCode=DUE&sendAt=${getIsoTimeFromNow(HOUR_MS)}`,
        file,
        buildCharsetHeader(charset),
      );
      const messages = [];
      for (const { notificationId } of await getResults(api, batchId)) {
        messages.push(...(await api.listItems(`/notifications/${notificationId}/messages`)));
      }
      expect(messages, name).toMatchObject([
        { to: '+886912345678', body: '林美: NT$1,500, 2027-02-05' },
        { to: '+886922333444', body: 'Lee: nothing, 2027-12-25' },
      ]);
    }
  });

  test('are rejected with row, column and cause when a cell is ambiguous', async ({ api, addSureNotifyProvider }) => {
    await addSureNotifyProvider();
    await saveTemplateContent(api, 'DUE', ['SMS'], TEMPLATE_BODY);
    for (const [cell, replacement, column, expectedDetail] of [
      ['0912345678', '9.12E+08', 'phone', 'lost digits'],
      ['150000', '"1,500"', 'amount', 'minor units'],
      ['150000', '1.5E+05', 'amount', 'lost digits'],
      ['0912345678', 'Total', 'phone', 'not a valid number'],
      ['2027-02-05', '46423', 'dueDate', 'YYYY-MM-DD'],
      ['150000', '15.00', 'amount', 'minor units'],
      ['2027-02-05', '01/02/2027', 'dueDate', 'YYYY-MM-DD'],
      ['林美', '', 'name', 'missing'],
      ['0912345678', '', null, 'no phone, email or partyId'],
    ]) {
      const { status, body } = await uploadBatch(api, 'templateCode=DUE', CANONICAL_CSV.replace(cell, replacement));
      expect([status, body.errors]).toMatchObject([
        422,
        [{ row: 2, column, detail: expect.stringContaining(expectedDetail) }],
      ]);
    }
    for (const file of [BIG5, UTF16.subarray(2)]) {
      expectProblem(
        await uploadBatch(api, 'templateCode=DUE', file),
        422,
        'CC-NOT-1006',
        /Line \d .*specify the file's encoding/,
      );
    }
    await expectNothingStored(api);
  });

  test('expose address columns as variables, and parse FALSE as a boolean', async ({ api, addSureNotifyProvider }) => {
    await addSureNotifyProvider();
    await saveTemplateContent(api, 'NOTE', ['SMS'], '{{ partyId }}{% if vip %} VIP{% endif %}');

    const { body } = await postDryRun(api, 'templateCode=NOTE', 'partyId,vip\np-1,FALSE\np-2,TRUE\n');

    expect(body.previews).toMatchObject([{ body: 'p-1' }, { body: 'p-2 VIP' }]);
  });
});
