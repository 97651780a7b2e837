import { hash, randomBytes, randomUUID } from 'node:crypto';
import { Readable } from 'node:stream';
import PostalMime from 'postal-mime';
import { describe, expect } from 'vitest';
import { createClient } from '../../../client/index.ts';
import { MAX_ATTACHMENT_BYTES } from '../../../domain/attachments/attachment.ts';
import { startLoopbackServer } from '../../../simulators/loopback-server.ts';
import { purgeUnusedAttachments } from '../../../store/attachments/references.ts';
import { INITIAL_PURGE_CURSOR, purgeNotifications } from '../../../store/privacy/purge.ts';
import { startBatch, uploadBatch, waitForBatchCompletion } from '../../harness/batches.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { buildStandardWebhook, startHttpGatewaySimulator } from '../../simulators/http-gateway.ts';
import { startSmtpSimulator } from '../../simulators/smtp.ts';
import { findTablesContaining, readTenantTables, withStore } from '../../support/seeded-tenant.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import {
  createTenantTest,
  EMAIL_ADDRESS,
  EMAIL_REQUEST,
  expectProblem,
  getTimeline,
  listEvents,
  SMS_REQUEST,
  saveTemplateContent,
  sendAndWaitForResult,
  waitForGatewayCall,
} from '../../support/tenant-test.ts';

const server = setUpSharedServer();
const test = createTenantTest(server);

const SMTP = { type: 'smtp', channels: ['EMAIL'] };
const HTTP = { type: 'http', channels: ['EMAIL'] };
const [CC, BCC] = ['cc@example.com', 'bcc@example.com'];
const COPIES_REQUEST = { ...EMAIL_REQUEST, email: { cc: [CC], bcc: [BCC] } };
const INLINE = { filename: '明細.csv', contentBase64: btoa('amount\n150\n') };
const BINARY_HEADERS = { 'content-type': 'application/octet-stream' };
/** Spans two chunks. */
const LARGE_CONTENT = randomBytes(1_100_000);

const computeHash = (content) => hash('sha256', content);
const uploadFile = (api, content) => api.requestOrThrow('POST', '/attachments', content, BINARY_HEADERS);
const readRequestBody = (call) => JSON.parse(call.request.body);
const listSuppressedAddresses = async (api) => (await api.listItems('/suppressions')).map(({ address }) => address);
const listCopyOutcomes = async (api, id) =>
  (await getTimeline(api, id)).flatMap(({ type, outcome }) => (type === 'copy' ? outcome : []));

async function countStoredRows(api, table = 'attachments') {
  const countSql = `SELECT count(*)::integer FROM ${table}`;
  const [{ count }] = await withStore(server.installation, (store) => store.queryAsTenant(api.slug, countSql));
  return count;
}

async function startFileServer(onTestFinished, handleRequest) {
  const fileServer = await startLoopbackServer(handleRequest);
  onTestFinished(fileServer.close);
  return fileServer.url;
}

describe.concurrent('attachments', () => {
  test('of each source arrive byte for byte, are encrypted, and appear in the evidence', async ({
    api,
    addProvider,
    onTestFinished,
  }) => {
    const gateway = await addProvider(startSmtpSimulator(), SMTP);
    const fetchedContent = Buffer.from('a fetched statement');
    const url = await startFileServer(onTestFinished, ({ url: { pathname } }, response) =>
      pathname === '/file' ? response.end(fetchedContent) : response.writeHead(302, { location: '/file' }).end(),
    );
    const upload = await createClient({ url: api.url, apiKey: api.apiKey }).uploadAttachment({
      body: { file: LARGE_CONTENT },
    });
    const { attachmentId } = upload;
    expect(upload).toEqual({ attachmentId, size: LARGE_CONTENT.length, sha256: computeHash(LARGE_CONTENT) });
    const attachments = [
      INLINE,
      { filename: '一月帳單.pdf', attachmentId },
      { filename: 'statement', contentType: 'text/plain', url: `${url}/redirect?signature=secret` },
    ];
    const [request, headers] = [{ ...EMAIL_REQUEST, attachments }, { 'x-idempotency-key': 'statement' }];

    const [id, replayedId] = await Promise.all([1, 2].map(() => api.sendNotification(request, headers)));

    expect(await api.waitForFinalStatus(id)).toMatchObject({ notificationId: replayedId, status: 'SENT' });
    const expected = [
      ['明細.csv', 'text/csv', Buffer.from(INLINE.contentBase64, 'base64')],
      ['一月帳單.pdf', 'application/pdf', LARGE_CONTENT],
      ['statement', 'text/plain', fetchedContent],
    ].map(([filename, contentType, content]) => ({
      filename,
      contentType,
      size: content.length,
      sha256: computeHash(content),
    }));
    expect(gateway.messages).toHaveLength(1);
    const email = await PostalMime.parse(gateway.messages[0].request.body);
    expect(
      email.attachments.map(({ filename, mimeType, content }) => ({
        filename,
        contentType: mimeType,
        size: content.byteLength,
        sha256: computeHash(Buffer.from(content)),
      })),
    ).toEqual(expected);
    expect((await api.requestOrThrow('GET', `/notifications/${id}/evidence`)).messages[0].attachments).toEqual(
      expected,
    );
    const rawRows = await server.installation.sql(
      'SELECT FROM attachment_chunks WHERE position($1::bytea IN content) > 0 OR position($2::bytea IN content) > 0',
      fetchedContent,
      LARGE_CONTENT.subarray(0, 32),
    );
    expect(rawRows).toEqual([]);
    const tables = await readTenantTables(server.installation, api.slug, ['notifications', 'deliveries']);
    expect(findTablesContaining(tables, INLINE.contentBase64)).toEqual([]);
    const changedRequest = {
      ...request,
      attachments: attachments.with(0, { ...INLINE, contentBase64: btoa('other') }),
    };
    expectProblem(await api.postNotification(changedRequest, headers), 422, 'CC-NOT-1004');
    expect(await countStoredRows(api)).toBe(3);
    expectProblem(await api.request('DELETE', `/attachments/${attachmentId}`), 409, 'CC-PLT-4090');
  });

  test('a failed fetch is retried without calling the provider, and a gateway retry does not fetch again', async ({
    api,
    addProvider,
    onTestFinished,
  }) => {
    const gateway = await addProvider(startHttpGatewaySimulator(), HTTP);
    gateway.setBehavior(({ attempt }) => (attempt === 1 ? { status: 503 } : {}));
    let fetchCount = 0;
    const url = await startFileServer(onTestFinished, (_request, response) => {
      fetchCount += 1;
      if (fetchCount === 1) response.writeHead(404).end();
      else if (fetchCount > 2) response.end(LARGE_CONTENT);
      else
        response
          .writeHead(200, { 'content-length': 2 * LARGE_CONTENT.length })
          .write(LARGE_CONTENT, () => response.socket.end());
    });

    const result = await sendAndWaitForResult(api, { ...EMAIL_REQUEST, attachments: [{ filename: 'a.pdf', url }] });

    expect(result).toMatchObject({ status: 'SENT', deliveries: [{ attempts: 2 }] });
    expect(fetchCount).toBe(3);
    expect(
      gateway.calls.map((call) =>
        computeHash(Buffer.from(readRequestBody(call).attachments[0].contentBase64, 'base64')),
      ),
    ).toEqual([computeHash(LARGE_CONTENT), computeHash(LARGE_CONTENT)]);
    const waits = (await getTimeline(api, result.notificationId)).filter(({ status }) => status === 'PENDING');
    expect(waits.map(({ reason }) => reason)).toEqual([
      'Failed to fetch attachments.0.url: HTTP 404',
      expect.stringContaining('attachments.0.url: The request failed'),
    ]);
    expect(await countStoredRows(api, 'attachment_chunks')).toBe(2);
  });

  test('a fetched file over the limit fails the email, and a resend has the same files and copies', async ({
    api,
    addProvider,
    onTestFinished,
  }) => {
    const gateway = await addProvider(startSmtpSimulator(), SMTP);
    let size = MAX_ATTACHMENT_BYTES + 1;
    const url = await startFileServer(onTestFinished, (_request, response) =>
      response.writeHead(200, { 'content-length': size }).end('ok'),
    );
    const request = { ...COPIES_REQUEST, attachments: [INLINE, { filename: 'a.pdf', url }] };

    const failed = await sendAndWaitForResult(api, request);
    expect(failed).toMatchObject({ failCode: 'REJECTED', failReason: expect.stringContaining('attachments.1.url') });
    expect(gateway.calls).toEqual([]);

    size = 2;
    const { notificationId } = await api.requestOrThrow('POST', `/notifications/${failed.notificationId}/resend`, {});
    expect(await api.waitForFinalStatus(notificationId)).toMatchObject({ status: 'SENT' });
    const { body, recipients } = gateway.messages[0].request;
    expect((await PostalMime.parse(body)).attachments).toMatchObject([{ filename: '明細.csv' }, { filename: 'a.pdf' }]);
    expect(recipients).toEqual([EMAIL_ADDRESS, CC, BCC]);
  });

  test('bad input names the field and stores nothing', async ({ api, addProvider }) => {
    await addProvider(startHttpGatewaySimulator(), { type: 'http', channels: ['EMAIL', 'SMS'] });
    const foreign = await uploadFile(await server.api.createTenant(), 'theirs');
    const withAttachment = (fields) => ({ attachments: [INLINE, { filename: 'a.pdf', ...fields }] });
    for (const [fields, status, code, expectedDetail] of [
      [withAttachment({ attachmentId: randomUUID() }), 400, 'CC-PLT-4000', 'attachments.1.attachmentId: no attachment'],
      [
        withAttachment({ attachmentId: foreign.attachmentId }),
        400,
        'CC-PLT-4000',
        'attachments.1.attachmentId: no attachment',
      ],
      [withAttachment({ ...INLINE, filename: 'a\r\nBcc: x' }), 400, 'CC-PLT-4000', 'attachments.1.filename'],
      [{ attachments: [INLINE], email: { cc: `${CC}\r\nBcc: ${BCC}` } }, 422, 'CC-NOT-1005', 'email.cc.0'],
      [{ attachments: [INLINE], ...SMS_REQUEST }, 422, 'CC-NOT-1002', 'attachments: requires EMAIL'],
      [{ email: { bcc: BCC }, to: SMS_REQUEST.to }, 422, 'CC-NOT-1002', 'email.bcc: requires an email address'],
    ])
      expectProblem(await api.postNotification({ ...EMAIL_REQUEST, ...fields }), status, code, expectedDetail);

    expectProblem(await api.request('POST', '/attachments', '', BINARY_HEADERS), 400, 'CC-PLT-4000', 'body: is empty');
    const formHeaders = { 'content-type': 'multipart/form-data; boundary=x' };
    expectProblem(await api.request('POST', '/attachments', '--x--', formHeaders), 400, 'CC-PLT-4000', 'Content-Type');
    // Without a Content-Length, the limit is reached only after chunks have been written.
    const oversized = await fetch(`${api.url}/api/v1/attachments`, {
      method: 'POST',
      headers: { authorization: `Bearer ${api.apiKey}` },
      body: Readable.from([Buffer.alloc(MAX_ATTACHMENT_BYTES), Buffer.alloc(1)]),
      duplex: 'half',
    });
    expect(await oversized.json()).toMatchObject({ status: 413, detail: expect.stringContaining('20971520 bytes') });
    expect([await countStoredRows(api), await api.listItems('/notifications')]).toEqual([0, []]);

    const { attachmentId } = await uploadFile(api, Buffer.alloc(MAX_ATTACHMENT_BYTES / 10 + 1));
    const attachments = Array.from({ length: 10 }, () => ({ filename: 'a.pdf', attachmentId }));
    expectProblem(
      await api.postNotification({ ...EMAIL_REQUEST, attachments }),
      400,
      'CC-PLT-4000',
      'attachments: have',
    );
    await api.requestOrThrow('DELETE', `/attachments/${attachmentId}`);
    expect(await countStoredRows(api, 'attachment_chunks')).toBe(0);
  });

  test('a provider that cannot carry a field is skipped', async ({ api, addProvider, addSureNotifyProvider }) => {
    const limited = await addSureNotifyProvider({ order: 1 });
    const request = { ...EMAIL_REQUEST, attachments: [INLINE], email: { replyTo: CC } };
    expectProblem(await api.postNotification(request), 422, 'CC-NOT-1002', 'does not support attachments, replyTo');
    const capable = await addProvider(startSmtpSimulator(), { ...SMTP, order: 2 });
    expect(await sendAndWaitForResult(api, request)).toMatchObject({ status: 'SENT' });
    expect([limited.calls.length, capable.calls.length]).toEqual([0, 1]);
  });

  test('a batch stores a shared file once, whether uploaded or fetched', async ({
    api,
    addProvider,
    onTestFinished,
  }) => {
    const gateway = await addProvider(startHttpGatewaySimulator(), HTTP);
    const url = await startFileServer(onTestFinished, (_request, response) => response.end('fetched'));
    const { attachmentId } = await uploadFile(api, 'uploaded');
    const query = `templateCode=PAYMENT_RECEIVED&attachmentId=${attachmentId}&attachmentFilename=terms.pdf`;
    const header = 'email,amount,currency,Attachment URL,attachmentFilename,cc\n';
    const rows = [',,', `,,"${CC}, ${BCC}"`, `${url}/2,二.pdf,`, `${url}/3,三.pdf,`];
    const csv = header + rows.map((cells, index) => `row${index}@example.com,1,TWD,${cells}\n`).join('');

    const rejected = await uploadBatch(api, query, `${csv}bad@example.com,1,TWD,ftp://example.com/a,a.pdf,\n`);
    expect(rejected.body.errors).toMatchObject([{ row: 6, column: 'attachmentUrl' }]);
    expect(await waitForBatchCompletion(api, await startBatch(api, query, csv))).toMatchObject({ sent: 4 });

    const bodies = gateway.messages.map(readRequestBody).toSorted((left, right) => left.to.localeCompare(right.to));
    expect(bodies.map(({ cc, attachments: [file] }) => [file.filename, atob(file.contentBase64), cc])).toEqual([
      ['terms.pdf', 'uploaded', undefined],
      ['terms.pdf', 'uploaded', [CC, BCC]],
      ['二.pdf', 'fetched', undefined],
      ['三.pdf', 'fetched', undefined],
    ]);
    expect([
      await countStoredRows(api, 'attachment_chunks'),
      await countStoredRows(api, 'notification_attachments'),
    ]).toEqual([2, 4]);
  });

  test('a notification with a file joins no digest, and members with different copies are not merged', async ({
    api,
    addProvider,
  }) => {
    const gateway = await addProvider(startSmtpSimulator(), SMTP);
    await saveTemplateContent(api, 'NOTE', ['EMAIL'], '{{ count }} notes');
    await api.requestOrThrow('PUT', '/templates/NOTE', { digest: { window: '500ms' } });
    const results = await Promise.all(
      [{ attachments: [INLINE] }, { email: { cc: CC } }, {}].map((fields) =>
        sendAndWaitForResult(api, { templateCode: 'NOTE', to: EMAIL_REQUEST.to, ...fields }),
      ),
    );
    expect(results.map(({ digestId }) => digestId !== null)).toEqual([false, true, true]);
    expect(gateway.messages.map(({ request }) => request.recipients.length).toSorted()).toEqual([1, 1, 2]);
  });

  test("a sensitive notification's files are deleted when it completes", async ({ api, addProvider }) => {
    const gateway = await addProvider(startHttpGatewaySimulator(), HTTP);
    await api.requestOrThrow('PUT', '/templates/PAYMENT_RECEIVED', { sensitive: true });
    const { notificationId } = await sendAndWaitForResult(api, { ...EMAIL_REQUEST, attachments: [INLINE] });
    expect(readRequestBody(gateway.messages[0]).attachments).toMatchObject([INLINE]);
    expect((await api.listItems(`/notifications/${notificationId}/messages`))[0].attachments).toEqual([
      { filename: null, contentType: 'text/csv', size: 11, sha256: null },
    ]);
    const tables = await readTenantTables(server.installation, api.slug);
    expect([tables.attachment_chunks, findTablesContaining(tables, INLINE.filename)]).toEqual([[], []]);
  });

  test('content is deleted with the last notification that uses it, and an unused upload when it expires', async ({
    api,
    addProvider,
    onTestFinished,
  }) => {
    await addProvider(startSmtpSimulator(), SMTP);
    const [personal, unused] = await Promise.all(['personal', 'unused'].map((content) => uploadFile(api, content)));
    const personalFile = { filename: 'statement.pdf', attachmentId: personal.attachmentId };
    await sendAndWaitForResult(api, { ...EMAIL_REQUEST, partyId: 'erased', attachments: [INLINE, personalFile] });
    await sendAndWaitForResult(api, { ...EMAIL_REQUEST, partyId: 'other', attachments: [INLINE] });
    const pendingResponses = [];
    const url = await startFileServer(onTestFinished, (_request, response) => pendingResponses.push(response));
    const fetchingId = await api.sendNotification({
      ...EMAIL_REQUEST,
      partyId: 'erased',
      attachments: [{ filename: 'a.pdf', url }],
    });
    const pendingResponse = await waitUntil('the fetch', () => pendingResponses[0]);

    await api.requestOrThrow('DELETE', '/recipients/erased');
    pendingResponse.end('fetched after the erasure');
    expect(await api.waitForFinalStatus(fetchingId)).toMatchObject({ failCode: 'CANCELLED' });
    expectProblem(await api.request('GET', `/attachments/${personal.attachmentId}`), 404, 'CC-PLT-4040');

    await withStore(server.installation, async (store) => {
      const countAttachments = async () => (await store.queryAsTenant(api.slug, 'SELECT FROM attachments')).length;
      await purgeUnusedAttachments(store, api.slug);
      expect(await countAttachments()).toBe(2);
      await waitUntil('the shared file to be purged', async () => {
        await purgeNotifications(store, api.slug, { default: '1ms', categories: {} }, undefined, INITIAL_PURGE_CURSOR);
        return (await countAttachments()) === 1;
      });
      expect(await api.requestOrThrow('GET', `/attachments/${unused.attachmentId}`)).toEqual(unused);
      await store.queryAsTenant(api.slug, "UPDATE attachments SET expires_at = expires_at - interval '31 days'");
      await purgeUnusedAttachments(store, api.slug);
      expect(await store.queryAsTenant(api.slug, 'SELECT FROM attachment_chunks')).toEqual([]);
    });
  });
});

describe.concurrent('copies', () => {
  test('are omitted if suppressed or rejected, and get no unsubscribe link', async ({ api, addProvider }) => {
    const gateway = await addProvider(startSmtpSimulator(), SMTP);
    const body = '# Hi\n\n{% if unsubscribeUrl %}[Stop]({{ unsubscribeUrl }}){% endif %}';
    await api.requestOrThrow('PUT', '/templates/NOTE/EMAIL/*', { subject: 'Note', format: 'markdown', body });
    await api.requestOrThrow('POST', '/suppressions', { address: 'suppressed@example.com', reason: 'Requested' });
    gateway.rejectRecipient('unknown@example.com', '550 5.1.1 <unknown@example.com> does not exist');
    const email = {
      cc: ['CC@example.com', 'suppressed@example.com', EMAIL_ADDRESS],
      bcc: [BCC, CC, 'unknown@example.com'],
    };
    const request = { templateCode: 'NOTE', to: EMAIL_REQUEST.to };

    const { notificationId: id, status } = await sendAndWaitForResult(api, { ...request, email });
    await sendAndWaitForResult(api, { ...request, email: { replyTo: CC } });

    expect(status).toBe('SENT');
    expect(gateway.messages[0].request.recipients).toEqual([EMAIL_ADDRESS, CC, BCC]);
    const [withCopies, withoutCopies] = await Promise.all(
      gateway.messages.map((call) => PostalMime.parse(call.request.body)),
    );
    expect(withCopies).toMatchObject({ cc: [{ address: CC }], html: expect.stringContaining('<h1>Hi</h1>') });
    expect(JSON.stringify(withCopies)).not.toMatch(/unsubscribe/i);
    expect(withoutCopies.html).toMatch(/<a href="http[^"]+\/unsubscribe\/[^"]+">Stop<\/a>/);
    expect(await listCopyOutcomes(api, id)).toEqual(['suppressed', 'rejected']);
    expect(JSON.stringify(await getTimeline(api, id))).not.toMatch(/suppressed@|unknown@/);
    expect(await listSuppressedAddresses(api)).toEqual(['unknown@example.com', 'suppressed@example.com']);
    expect(await api.listItems(`/notifications/${id}/messages`)).toMatchObject([
      { cc: [CC], bcc: [BCC], omittedCopies: ['suppressed@example.com', 'unknown@example.com'] },
    ]);
  });

  test("a receipt changes the status only if it is the main recipient's", async ({ api, addProvider }) => {
    const gateway = await addProvider(startHttpGatewaySimulator(), HTTP);
    gateway.setBehavior(() => ({ receipts: [] }));
    const id = await api.sendNotification(COPIES_REQUEST);
    const { messageId } = await waitForGatewayCall(gateway);
    await api.waitForNotification(id, ({ deliveries }) => deliveries[0].status === 'ACCEPTED');
    // One id for all, as for a gateway that reports several recipients in one event.
    const postReceipt = (kind, address) =>
      gateway.postWebhook(() => buildStandardWebhook('event', { messageId, kind, address }));

    await postReceipt('permanent-bounce', 'CC@example.com');
    await postReceipt('permanent-bounce', undefined);
    await postReceipt('permanent-bounce', 'stranger@example.com');
    await postReceipt('delivery', BCC);
    expect(await api.requestOrThrow('GET', `/notifications/${id}`)).toMatchObject({
      deliveries: [{ status: 'ACCEPTED' }],
    });
    await postReceipt('delivery', EMAIL_ADDRESS);

    expect(await api.waitForFinalStatus(id)).toMatchObject({ status: 'SENT', deliveries: [{ status: 'DELIVERED' }] });
    expect(await listSuppressedAddresses(api)).toEqual([CC]);
    expect(await listCopyOutcomes(api, id)).toEqual([...Array(3).fill('permanent-bounce'), 'delivery']);
    const { receipts } = await api.requestOrThrow('GET', `/notifications/${id}/evidence`);
    expect(receipts.map(({ occurrence, address }) => [occurrence, address])).toEqual(
      [CC, undefined, undefined, BCC, EMAIL_ADDRESS].map((address) => ['event', address]),
    );
    expect(await waitUntil('the event', async () => (await listEvents(api, id))[0])).toMatchObject({
      eventType: 'notification.sent.v1',
    });
  });

  test('an email that is rejected for a copy is sent again without it', async ({ api, addProvider }) => {
    const gateway = await addProvider(startHttpGatewaySimulator(), { ...HTTP, retry: { maxAttempts: 1 } });
    const rejections = [{ address: CC }, {}].map((fields) => JSON.stringify({ outcome: 'dead-address', ...fields }));
    gateway.setBehavior(({ attempt }) => (attempt <= 2 ? { status: 422, body: rejections[attempt - 1] } : {}));

    expect(await sendAndWaitForResult(api, COPIES_REQUEST)).toMatchObject({ status: 'SENT' });

    expect(gateway.calls.map(readRequestBody).map(({ cc, bcc }) => [cc, bcc])).toEqual([
      [[CC], [BCC]],
      [undefined, [BCC]],
      [undefined, undefined],
    ]);
    expect(await listSuppressedAddresses(api)).toEqual([CC]);
  });
});
