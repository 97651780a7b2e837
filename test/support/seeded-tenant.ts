// Seeds a tenant with a row in every table, and reads all of a tenant's rows back.

import { randomUUID } from 'node:crypto';
import { inject } from 'vitest';
import { createEnvironmentParser } from '../../app/environment.ts';
import { readRoutes } from '../../app/kafka-settings.ts';
import { createLogger } from '../../app/logger.ts';
import { readSchemaOptions, readStoreOptions } from '../../app/settings.ts';
import { ingestEvents } from '../../services/events/ingest-events.ts';
import { insertAttachment, toPendingContent } from '../../store/attachments/attachments.ts';
import { uploadPartCodec } from '../../store/codecs/notifications.ts';
import { decrypt, parseKeyring } from '../../store/crypto/keyring.ts';
import { saveRoute } from '../../store/events/routes.ts';
import { insertTopicAssignment } from '../../store/events/topic-assignments.ts';
import { insertRunNotification } from '../../store/journeys/run-snapshots.ts';
import { openStore } from '../../store/open-store.ts';
import { scheduleJob } from '../../store/queue/jobs.ts';
import { insertAwaitedReplies } from '../../store/replies/awaited-replies.ts';
import { insertReply } from '../../store/replies/insert-reply.ts';
import type { Store } from '../../store/store.ts';
import type { ApiClient, Json } from '../harness/api-client.ts';
import { buildCsvHeaders } from '../harness/batches.ts';
import { connectSureNotify } from '../harness/gateway.ts';
import type { Installation } from '../harness/installation.ts';
import type { OnFinished } from '../harness/temp-directory.ts';
import { waitUntil } from '../harness/wait-until.ts';
import { startReceiver } from './http-receiver.ts';
import { DELAY_STEPS, startRun, waitForStep } from './journeys.ts';
import { buildPaymentEvent } from './kafka/fixtures.ts';
import { connectTemporal } from './temporal-client.ts';
import { getIsoTimeFromNow, HOUR_MS, saveTemplateContent } from './tenant-test.ts';

export type TenantApiClient = ApiClient & { slug: string };
type DatabaseAccess = Pick<Installation, 'environment' | 'sql'>;

export const SEEDED_RECIPIENT = {
  partyId: 'party-quill',
  accountId: 'account-quill',
  phone: '+886918273645',
  email: 'quillfeather@example.com',
  /** A template variable in this recipient's notifications. */
  note: 'Marmalade Emporium',
};
export const NOTE_REQUEST = { templateCode: 'NOTE', variables: { note: SEEDED_RECIPIENT.note } };

export async function withStore<Result>({ environment }: DatabaseAccess, callback: (store: Store) => Promise<Result>) {
  const store = await openStore({ ...readStoreOptions(createEnvironmentParser(environment), false), poolSize: 1 });
  return callback(store).finally(() => store.close());
}

/** Ingests payment events for `tenant` as the Kafka consumer would, without a broker. */
export function ingestPaymentEvents(installation: DatabaseAccess, tenant: string, ...events: object[]) {
  const topic = 'cc.payment.payment.posted';
  const routes = readRoutes(createEnvironmentParser({})).map((route) => ({ ...route, tenant }));
  const recordMetadata = { topic, partition: 0, offset: '0', headers: {}, timestamp: new Date() };
  const records = events.map((event) => ({ ...recordMetadata, value: Buffer.from(JSON.stringify(event)) }));
  return withStore(installation, (store) =>
    ingestEvents({ store, routes, log: createLogger('error') }, { tenant, topic }, records),
  );
}

/** Resolves once outbox events have positions, webhook deliveries have ended, jobs have run and receipts are applied. */
export function waitForTenantIdle(api: TenantApiClient, installation: DatabaseAccess) {
  return waitUntil('the tenant to be idle', async () => {
    const tables = await readTenantTables(installation, api.slug, ['outbox', 'jobs', 'receipts', 'webhook_deliveries']);
    const { outbox, jobs, receipts, webhook_deliveries: webhookDeliveries } = tables;
    return (
      outbox.every(({ position }) => position) &&
      webhookDeliveries.every(({ status }) => status !== 'PENDING') &&
      jobs.every(({ kind }) => kind === 'drop-upload') &&
      receipts.every(({ applied }) => applied)
    );
  });
}

/** Creates a row in every tenant table. All personal data belongs to `SEEDED_RECIPIENT`, whose email address bounces. */
export async function seedTenant(api: TenantApiClient, installation: DatabaseAccess, onFinished: OnFinished) {
  const { partyId, accountId, phone, email, note } = SEEDED_RECIPIENT;
  const gateway = await connectSureNotify(api, { bounceGrace: '1h' });
  onFinished(gateway.close);
  gateway.setBehavior(({ channel }) => (channel === 'EMAIL' ? { receipts: ['permanent-bounce'] } : {}));
  const receiver = await startReceiver(onFinished, ({ path }) => (path === '/our-own-directory' ? 404 : 204));
  await saveTemplateContent(api, 'NOTE', ['SMS', 'EMAIL', 'IN_APP'], 'Our own words: {{ note }}');
  await api.requestOrThrow('PUT', '/templates/NOTE', { category: 'notes', throttle: { limit: 100, per: '1h' } });
  await api.requestOrThrow('PUT', '/webhook-endpoints/main', { url: `${receiver.url}/our-own-hook` });
  await api.requestOrThrow('PUT', '/directory', { url: `${receiver.url}/our-own-directory` });
  await api.requestOrThrow('PUT', '/legal-holds/main', { reason: 'Our own lawsuit', category: 'disputes' });
  await api.requestOrThrow('PUT', `/recipients/${partyId}`, { phone, email, accountIds: [accountId] });
  await api.requestOrThrow('PUT', `/recipients/${partyId}/preferences`, {
    preferences: [{ category: 'offers', enabled: false }],
  });

  const bouncedId = await api.sendNotification({ ...NOTE_REQUEST, partyId });
  await api.waitForFinalStatus(bouncedId);
  const smsRequest = { ...NOTE_REQUEST, preferredChannels: ['SMS'] };
  const idempotencyHeaders = { 'x-idempotency-key': 'the-same-key' };
  const request = { ...smsRequest, to: { phone } };
  const sentId = await api.sendNotification(request, idempotencyHeaders);
  const byAccountId = await api.sendNotification({ ...smsRequest, accountId });
  const scheduledId = await api.sendNotification({
    ...smsRequest,
    partyId,
    sendAt: getIsoTimeFromNow(HOUR_MS),
    cancellationKey: 'later',
  });
  const { batchId } = await api.requestOrThrow(
    'POST',
    '/batches?templateCode=NOTE&preferredChannels=SMS',
    `phone,note\n${phone},${note}\n`,
    buildCsvHeaders(),
  );
  const event = buildPaymentEvent({ aggregateId: accountId, sequenceNo: 2 }, { partyId });
  const staleEvent = buildPaymentEvent({ aggregateId: accountId, sequenceNo: 1 }, { partyId, note });
  const [ingestResult]: Json[] = await ingestPaymentEvents(installation, api.slug, event, staleEvent);
  await withStore(installation, (store) =>
    store.withTenantTransaction(api.slug, async (tx) => {
      const [uploadId, attachmentId] = [randomUUID(), randomUUID()];
      tx.enqueueStatement(
        'INSERT INTO upload_parts (upload_id, part, notifications) VALUES ($1, 0, $2)',
        uploadId,
        store.cipher.encrypt(api.slug, uploadPartCodec, []),
      );
      // JSON, so that `readTenantTables` can show it.
      const content = toPendingContent(Buffer.from('{ "text": "Our own terms" }'));
      await insertAttachment(tx, store, { tenant: api.slug, attachmentId }, content, HOUR_MS);
      const referenceColumns = 'notification_id, attachment_id';
      tx.enqueueStatement(
        `INSERT INTO notification_attachments (${referenceColumns}) VALUES ($1, $2)`,
        bouncedId,
        attachmentId,
      );
      tx.enqueueStatement(
        `INSERT INTO upload_part_attachments (upload_id, part, ${referenceColumns}) VALUES ($1, 0, gen_random_uuid(), $2)`,
        uploadId,
        attachmentId,
      );
    }),
  );

  await Promise.all([sentId, byAccountId, ingestResult.notificationId].map(api.waitForFinalStatus));
  await waitUntil(
    'the batch row to be sent',
    async () => (await api.requestOrThrow('GET', `/batches/${batchId}`)).sent === 1,
  );
  await api.requestOrThrow('POST', `/notifications/${bouncedId}/engagements`, { kind: 'seen' });
  await withStore(installation, async (store) => {
    const route = {
      topic: `our-own-${api.slug}`,
      eventType: 'note',
      enabled: true,
      maxAge: '3d',
      templateCode: 'NOTE',
    };
    await insertTopicAssignment(store, route.topic, api.slug);
    await saveRoute(store, { tenant: api.slug, name: 'main' }, route, {});
    const reply = { id: randomUUID(), from: phone, text: note, providerName: 'main', channels: ['LINE_BC'] as const };
    await insertReply(store, api.slug, reply);
    await store.withTenantTransaction(api.slug, (tx) =>
      insertAwaitedReplies(tx, { runId: randomUUID(), stepId: 'step' }, [randomUUID()]),
    );
  });
  await api.requestOrThrow('PUT', '/journeys/NOTE', { description: 'Our own journey', steps: DELAY_STEPS });
  const runId = await startRun(api, 'NOTE', { partyId, variables: { note }, correlationKey: accountId });
  await api.requestOrThrow('POST', '/journey-events', { name: 'seeded', correlationKey: accountId, data: { note } });
  await waitForStep(api, runId, 'pause');
  await withStore(installation, (store) =>
    store.withTenantTransaction(api.slug, (tx) => {
      insertRunNotification(tx, runId, scheduledId);
      scheduleJob(tx, 'drop-upload', randomUUID(), HOUR_MS);
    }),
  );
  await waitForTenantIdle(api, installation);
  return {
    runId,
    gateway,
    receiver,
    bouncedId,
    sentId,
    scheduledId,
    batchId,
    event,
    request,
    idempotencyHeaders,
  };
}

/** Returns the rows of `tenant` by table name, decrypting every value that the keyring can decrypt. */
export async function readTenantTables(
  { environment, sql }: DatabaseAccess,
  tenant: string,
  tableNames?: string[],
): Promise<Json> {
  const { schema, tenancy } = readSchemaOptions(createEnvironmentParser(environment));
  const keyring = parseKeyring(environment.TIDINGS_ENCRYPTION_KEYS ?? '');
  const tables = await sql(
    `SELECT DISTINCT table_name AS name FROM information_schema.columns
     WHERE table_schema = $1 AND (column_name = 'tenant_id' OR $2) AND coalesce(table_name = ANY($3), true) ORDER BY 1`,
    schema,
    tenancy === 'single',
    tableNames,
  );
  const tenantFilter = tenancy === 'single' ? '' : `WHERE tenant_id = '${tenant}'`;
  const selects = tables.map(
    ({ name }) =>
      `(SELECT coalesce(json_agg(t ORDER BY t::text), '[]')::text FROM ${schema}.${name} t ${tenantFilter}) AS ${name}`,
  );
  const [jsonByTable] = await sql(`SELECT ${selects}`);

  function decryptValue(key: string, value: unknown) {
    if (typeof value !== 'string') return value;
    const isBytea = value.startsWith('\\x');
    // The rows inside an upload part have these values in Base64.
    if (!isBytea && key !== 'request' && key !== 'letter') return value;
    const bytes = isBytea ? Buffer.from(value.slice(2), 'hex') : Buffer.from(value, 'base64');
    try {
      const stored = JSON.parse(decrypt(keyring, tenant, bytes).toString());
      const plaintext = stored.$version ? stored.value : stored;
      // A dead letter stores its event in base64.
      return {
        decrypted: plaintext,
        ...(typeof plaintext.value === 'string' && { event: Buffer.from(plaintext.value, 'base64').toString() }),
      };
    } catch {
      return { bytes: bytes.toString('latin1') };
    }
  }
  return Object.fromEntries(tables.map(({ name }) => [name, JSON.parse(jsonByTable[name], decryptValue)]));
}

export const findTablesContaining = (tables: Json, ...searchTerms: string[]) =>
  Object.keys(tables).filter((name) =>
    searchTerms.some((searchTerm) => JSON.stringify(tables[name]).includes(searchTerm)),
  );

let previousPurge: Promise<unknown> = Promise.resolve();

/**
 * Runs the purge schedule's workflow after any run in progress, as the schedule would. Triggering the schedule is
 * unreliable: Temporal silently drops the second of two triggers within one second.
 */
export async function runPurge({ environment, sql }: DatabaseAccess): Promise<void> {
  const [{ id }] = await sql(
    `SELECT id FROM ${readSchemaOptions(createEnvironmentParser(environment)).schema}.installation`,
  );
  const { client, close } = await connectTemporal(inject('servers').temporalAddress);
  const { action } = await waitUntil('the purge schedule to exist', () =>
    client.schedule.getHandle(`tidings-${id}-purge`).describe(),
  );
  const executePurge = () =>
    client.workflow.execute(action.workflowType, { taskQueue: action.taskQueue, workflowId: randomUUID() });
  previousPurge = previousPurge.then(executePurge, executePurge);
  await previousPurge.finally(close);
}
