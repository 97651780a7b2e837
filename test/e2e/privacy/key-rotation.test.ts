import { randomBytes } from 'node:crypto';
import { expect, inject, test } from 'vitest';
import { ENCRYPTED_COLUMNS } from '../../../store/crypto/key-rotation.ts';
import { createApiClient } from '../../harness/api-client.ts';
import { buildPaymentsCsv, SMS_PAYMENT_BATCH_QUERY, startBatch } from '../../harness/batches.ts';
import { createInstallation } from '../../harness/installation.ts';
import { readTenantTables, SEEDED_RECIPIENT, seedTenant } from '../../support/seeded-tenant.ts';
import { buildSmsRequest, EMAIL_REQUEST, sendAndWaitForResult } from '../../support/tenant-test.ts';

test('encryption keys rotate under live traffic, after which the old key can be removed', async ({
  onTestFinished,
}) => {
  const installation = await createInstallation(inject('servers'));
  onTestFinished(installation.close);
  const oldKey = installation.environment.TIDINGS_ENCRYPTION_KEYS;
  const newKey = `k2:${randomBytes(32).toString('base64')}`;
  const [bothKeys, newKeyOnly] = [
    { TIDINGS_ENCRYPTION_KEYS: `${newKey},${oldKey}` },
    { TIDINGS_ENCRYPTION_KEYS: newKey },
  ];

  const columns = await installation.sql(
    `SELECT table_name || '.' || column_name AS name FROM information_schema.columns
     WHERE table_schema = 'public' AND data_type = 'bytea' AND column_name NOT LIKE '%\\_hash' AND table_name <> 'installation'`,
  );
  expect(ENCRYPTED_COLUMNS.map(({ table, column }) => `${table}.${column}`).sort()).toEqual(
    columns.map(({ name }) => name).sort(),
  );

  const firstServer = await installation.serve({ environment: { TIDINGS_ENCRYPTION_KEYS: `${oldKey},${newKey}` } });
  const tenant = await firstServer.api.createTenant();
  const { gateway, request, idempotencyHeaders, bouncedId } = await seedTenant(tenant, installation, onTestFinished);
  const { token } = await tenant.requestOrThrow('POST', `/recipients/${SEEDED_RECIPIENT.partyId}/inbox/token`);
  // Postpones unpacking, so that the batch's row is still inside an upload part when the keys rotate.
  await installation.sql(`
    CREATE FUNCTION postpone_job() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.due_at = now() + interval ''1 day''; RETURN NEW; END';
    CREATE TRIGGER postpone BEFORE INSERT ON jobs FOR EACH ROW WHEN (NEW.kind = 'advance-batch') EXECUTE FUNCTION postpone_job()`);
  const packedBatchId = await startBatch(tenant, SMS_PAYMENT_BATCH_QUERY, buildPaymentsCsv(['+886922333444']));
  const [secondServer, prematureReencrypt] = await Promise.all([
    installation.serve({ environment: bothKeys }),
    installation.run(['reencrypt'], newKeyOnly),
    firstServer.stop(),
  ]);
  expect(prematureReencrypt).toMatchObject({ code: 1, output: expect.stringContaining('lacks key "k1"') });
  const liveApi = createApiClient(secondServer.url, tenant.apiKey);
  gateway.setWebhookUrl(gateway.webhookUrl.replace(firstServer.url, secondServer.url));

  let isDone = false;
  const reencryptResult = installation.run(['reencrypt'], bothKeys).finally(() => {
    isDone = true;
  });
  for (let index = 0; !isDone; index += 1)
    expect((await sendAndWaitForResult(liveApi, buildSmsRequest(index))).status).toBe('SENT');
  expect(await reencryptResult).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('The other keys can be removed'),
  });

  const [thirdServer] = await Promise.all([installation.serve({ environment: newKeyOnly }), secondServer.stop()]);
  const tables = await readTenantTables({ ...installation, environment: newKeyOnly }, tenant.slug);
  for (const { table, column } of ENCRYPTED_COLUMNS) {
    const values = tables[table].flatMap((row) => row[column] ?? []);
    expect(values.length, table).toBeGreaterThan(0);
    for (const value of values) expect(value, table).toHaveProperty('decrypted');
  }
  const api = createApiClient(thirdServer.url, tenant.apiKey);
  expect(await api.requestOrThrow('GET', `/batches/${packedBatchId}/results`)).toContain('+886922333444');
  expect((await api.postNotification(request, idempotencyHeaders)).headers['idempotent-replayed']).toBe('true');
  expect(await sendAndWaitForResult(api, { ...EMAIL_REQUEST, to: { email: SEEDED_RECIPIENT.email } })).toMatchObject({
    failCode: 'SUPPRESSED',
  });
  expect(
    await createApiClient(thirdServer.url, token).listItems(`/recipients/${SEEDED_RECIPIENT.partyId}/inbox`),
  ).toMatchObject([{ notificationId: bouncedId }]);
  expect(await thirdServer.api.listItems('/audit?limit=1')).toMatchObject([
    { action: 'tidings reencrypt', target: { keyId: 'k2' } },
  ]);
});
