import * as fc from 'fast-check';
import { describe, expect } from 'vitest';
import { startFcmSimulator } from '../../simulators/fcm.ts';
import { startLineSimulator } from '../../simulators/line.ts';
import { startTwilioSimulator } from '../../simulators/twilio.ts';
import { checkScenario } from '../../support/consent/model.ts';
import {
  buildPreferenceSteps,
  buildScenarioArbitrary,
  RECIPIENT_NAMES,
  SUPPRESSION_STEPS,
} from '../../support/consent/scenario.ts';
import { createStoredSystem } from '../../support/consent/stored-system.ts';
import { findTablesContaining, readTenantTables, withStore } from '../../support/seeded-tenant.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import {
  ALERT_REQUEST,
  buildPushToken,
  buildSmsRequest,
  createTenantTest,
  EMAIL_ADDRESS,
  EMAIL_REQUEST,
  expectProblem,
  getDeliveryStatuses,
  LINE_USER_ID,
  PHONE,
  SMS_REQUEST,
  saveTemplateContent,
  sendAndWaitForResult,
} from '../../support/tenant-test.ts';

const server = setUpSharedServer();
const test = createTenantTest(server);

describe.concurrent('suppression list', () => {
  test('blocks an address until the suppression is lifted', async ({ api, addSureNotifyProvider }) => {
    const gateway = await addSureNotifyProvider();
    const added = await api.request('POST', '/suppressions', {
      address: '0912-345-678',
      reason: 'Asked at the counter',
    });
    expect(added).toMatchObject({ status: 201, body: { address: PHONE, source: 'manual', liftedAt: null } });
    expect(await api.listItems('/suppressions')).toEqual([added.body]);

    for (const phone of ['0912-345-678', '912345678', '+886 912 345 678', '+8860912345678']) {
      expect(await sendAndWaitForResult(api, { ...SMS_REQUEST, to: { phone } }), phone).toMatchObject({
        failCode: 'SUPPRESSED',
      });
    }
    expect(gateway.calls).toEqual([]);

    const liftSuppression = (body: object) => api.request('POST', `/suppressions/${added.body.id}/lift`, body);
    expectProblem(await liftSuppression({}), 400, 'CC-PLT-4000', 'reason');
    const lifted = await liftSuppression({ reason: 'Asked again' });
    expect(lifted.body).toMatchObject({ liftReason: 'Asked again', liftedAt: expect.any(String) });
    expectProblem(await liftSuppression({ reason: 'Twice' }), 404, 'CC-PLT-4040');
    expect(await api.listItems('/suppressions')).toEqual([]);
    expect(await api.listItems('/suppressions?lifted=true')).toEqual([lifted.body]);
    expect(await sendAndWaitForResult(api, SMS_REQUEST)).toMatchObject({ status: 'SENT' });

    await api.requestOrThrow('POST', '/suppressions', { address: PHONE, reason: 'Changed their mind' });
    expect(await sendAndWaitForResult(api, SMS_REQUEST)).toMatchObject({ failCode: 'SUPPRESSED' });
    expect(await api.listItems('/suppressions?lifted=true')).toEqual([lifted.body]);
  });

  test('keeps a record for each reason, and lifts them separately', async ({ api }) => {
    const suppress = (reason: string) => api.requestOrThrow('POST', '/suppressions', { address: PHONE, reason });
    const [fraud, asked] = [await suppress('Fraud'), await suppress('Asked')];
    expect(await suppress('Fraud')).toEqual(fraud);

    await api.requestOrThrow('POST', `/suppressions/${fraud.id}/lift`, { reason: 'Cleared' });

    expect(await api.listItems('/suppressions')).toEqual([asked]);
    expect(asked.reason).toBe('Asked');
  });

  test('stores reasons whole and encrypted, and masks them only without the reveal scope', async ({
    api,
    createScopedClient,
  }) => {
    const { id } = await api.requestOrThrow('POST', '/suppressions', { address: PHONE, reason: 'Ticket 12345678' });
    await api.requestOrThrow('POST', `/suppressions/${id}/lift`, { reason: 'Ticket 87654321' });

    expect(await api.listItems('/suppressions?lifted=true')).toMatchObject([
      { reason: 'Ticket 12345678', liftReason: 'Ticket 87654321' },
    ]);
    expect(await (await createScopedClient('read')).listItems('/suppressions?lifted=true')).toMatchObject([
      { reason: 'Ticket 12****78', liftReason: 'Ticket 87****21' },
    ]);
    const {
      suppressions: [{ reasons, ...unencrypted }],
      ...otherTables
    } = await readTenantTables(server.installation, api.slug);
    expect(reasons.decrypted).toEqual({ reason: 'Ticket 12345678', liftReason: 'Ticket 87654321' });
    expect(findTablesContaining({ ...otherTables, suppressions: unencrypted }, 'Ticket')).toEqual([]);
  });

  test('masks addresses, including those in reasons, without the reveal scope', async ({ api, createScopedClient }) => {
    await api.requestOrThrow('POST', '/suppressions', { address: PHONE, reason: 'Called from 0912345678' });
    const operatorApi = await createScopedClient('read', 'manage');
    const added = await operatorApi.requestOrThrow('POST', '/suppressions', {
      address: EMAIL_ADDRESS,
      reason: 'Asked',
    });

    expect(added.address).toBe('m***@example.com');
    expect(await operatorApi.listItems('/suppressions?address=0912345678')).toMatchObject([
      { address: '+8869*****678', reason: 'Called from +8869*****678' },
    ]);
  });

  test('deduplicates addresses, paginates by cursor, and rejects an invalid address', async ({ api }) => {
    const phones = [1, 2, 3].map((index) => buildSmsRequest(index).to.phone);
    for (const address of [...phones, ...phones])
      await api.requestOrThrow('POST', '/suppressions', { address, reason: 'Asked' });
    expectProblem(
      await api.request('POST', '/suppressions', { address: 'nobody', reason: 'Asked' }),
      422,
      'CC-NOT-1005',
    );

    const firstPage = await api.requestOrThrow('GET', '/suppressions?limit=2');
    const secondPage = await api.requestOrThrow('GET', `/suppressions?limit=2&cursor=${firstPage.nextCursor}`);

    expect([...firstPage.items, ...secondPage.items].map(({ address }) => address).sort()).toEqual(phones);
    expect(secondPage.nextCursor).toBeNull();
  });
});

describe.concurrent('suppressions from gateways', () => {
  test('a permanent bounce of an address with a display name suppresses the normalized address', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider();
    gateway.setBehavior(() => ({ receipts: ['permanent-bounce'] }));
    await sendAndWaitForResult(api, { ...EMAIL_REQUEST, to: { email: 'Mei <MEI@Example.com>' } });

    expect(await sendAndWaitForResult(api, EMAIL_REQUEST)).toMatchObject({ failCode: 'SUPPRESSED' });
    expect(gateway.calls).toHaveLength(1);
  });

  test('a temporary bounce does not suppress the phone number', async ({ api, addSureNotifyProvider }) => {
    (await addSureNotifyProvider()).setBehavior(({ attempt }) => (attempt === 1 ? { receipts: ['bounce'] } : {}));
    expect(await sendAndWaitForResult(api, SMS_REQUEST)).toMatchObject({ failCode: 'BOUNCED' });
    expect(await sendAndWaitForResult(api, SMS_REQUEST)).toMatchObject({ status: 'SENT' });
  });

  test('an unregistered FCM token is suppressed, and other devices are retried independently', async ({
    api,
    addProvider,
  }) => {
    const fcm = await addProvider(startFcmSimulator(), { type: 'fcm', channels: ['PUSH'] });
    const pushTokens = ['dead', 'busy', 'fine'].map(buildPushToken);
    const [deadToken, retriedToken] = pushTokens;
    fcm.setBehavior(({ address, attempt }) => {
      if (address === deadToken) return { rejectAs: 'dead-address' };
      return address === retriedToken && attempt === 1 ? { status: 503, retryAfter: 1 } : {};
    });
    const countCallsByDevice = () =>
      pushTokens.map((token) => fcm.calls.filter(({ address }) => address === token).length);

    expect(await sendAndWaitForResult(api, { ...ALERT_REQUEST, to: { pushTokens } })).toMatchObject({
      status: 'SENT',
      channels: ['PUSH'],
    });
    expect(countCallsByDevice()).toEqual([1, 2, 1]);
    expect(await api.listItems('/suppressions')).toMatchObject([{ address: deadToken, source: 'gateway' }]);

    expect(await sendAndWaitForResult(api, { ...ALERT_REQUEST, to: { pushTokens } })).toMatchObject({ status: 'SENT' });
    expect(countCallsByDevice()).toEqual([1, 3, 2]);
  });

  test('a LINE unfollow suppresses one account until a later follow', async ({ api, addProvider }) => {
    const businessGateway = await addProvider(
      startLineSimulator(),
      { type: 'line', channels: ['LINE_BC'] },
      'business',
    );
    await addProvider(startLineSimulator(), { type: 'line', channels: ['LINE_AOA'] }, 'official');
    await saveTemplateContent(api, 'NEWS', ['LINE_BC', 'LINE_AOA'], 'News');
    const sendAndGetStatuses = async () =>
      getDeliveryStatuses(await sendAndWaitForResult(api, { templateCode: 'NEWS', to: { lineUserId: LINE_USER_ID } }));
    const getTimeMinutesAgo = (minutes: number) => new Date(Date.now() - minutes * 60_000);

    await businessGateway.postFollow(LINE_USER_ID, 'unfollow', getTimeMinutesAgo(2));
    await businessGateway.postFollow(LINE_USER_ID, 'follow', getTimeMinutesAgo(3));
    expect(await sendAndGetStatuses()).toEqual({ LINE_BC: 'SUPPRESSED', LINE_AOA: 'ACCEPTED' });

    await businessGateway.postFollow(LINE_USER_ID, 'follow', getTimeMinutesAgo(1));
    expect(await sendAndGetStatuses()).toEqual({ LINE_BC: 'ACCEPTED', LINE_AOA: 'ACCEPTED' });
    expect(businessGateway.calls).toHaveLength(1);
  });

  test('a Twilio STOP suppresses SMS until START', async ({ api, addProvider }) => {
    const twilio = await addProvider(startTwilioSimulator(), { type: 'twilio', channels: ['SMS'] });

    await twilio.postReply(PHONE, 'Stop');
    expect(await sendAndWaitForResult(api, SMS_REQUEST)).toMatchObject({ failCode: 'SUPPRESSED' });
    expect(await api.listItems('/suppressions')).toMatchObject([{ address: PHONE, channel: 'SMS', source: 'opt-out' }]);

    await twilio.postReply(PHONE, 'START');
    expect(await sendAndWaitForResult(api, SMS_REQUEST)).toMatchObject({ status: 'SENT' });
    expect(twilio.calls).toHaveLength(1);
  });

  test('START lifts a suppression created by a Twilio rejection, but not a manual one', async ({
    api,
    addProvider,
  }) => {
    const twilio = await addProvider(startTwilioSimulator(), { type: 'twilio', channels: ['SMS'] });
    twilio.setBehavior(() => ({ rejectAs: 'dead-address' }));
    const blockedPhone = buildSmsRequest(1).to.phone;
    await sendAndWaitForResult(api, SMS_REQUEST);
    await api.requestOrThrow('POST', '/suppressions', { address: blockedPhone, reason: 'Fraud' });
    expect(await api.listItems('/suppressions')).toHaveLength(2);

    for (const phone of [PHONE, blockedPhone]) await twilio.postReply(phone, 'START');

    expect(await api.listItems('/suppressions')).toMatchObject([{ address: blockedPhone }]);
  });

  test('START leaves a manual suppression of the same number in effect', async ({ api, addProvider }) => {
    const twilio = await addProvider(startTwilioSimulator(), { type: 'twilio', channels: ['SMS'] });
    twilio.setBehavior(({ attempt }) => (attempt === 1 ? { rejectAs: 'dead-address' } : {}));
    await sendAndWaitForResult(api, SMS_REQUEST);
    const manual = await api.requestOrThrow('POST', '/suppressions', { address: PHONE, reason: 'Fraud' });
    expect(manual).toMatchObject({ source: 'manual', channel: '*', reason: 'Fraud' });

    await twilio.postReply(PHONE, 'START');

    expect(await sendAndWaitForResult(api, SMS_REQUEST)).toMatchObject({ failCode: 'SUPPRESSED' });
    expect(await api.listItems('/suppressions')).toEqual([manual]);
    expect(await api.listItems('/suppressions?lifted=true')).toMatchObject([
      { channel: 'SMS', liftReason: 'The recipient opted in again at the gateway' },
    ]);
  });

  test('each STOP is a record of its own', async ({ api, addProvider }) => {
    const twilio = await addProvider(startTwilioSimulator(), { type: 'twilio', channels: ['SMS'] });
    for (const keyword of ['START', 'STOP', 'STOP', 'START', 'STOP']) await twilio.postReply(PHONE, keyword);

    expect(await api.listItems('/suppressions')).toMatchObject([{ source: 'opt-out' }]);
    expect(await api.listItems('/suppressions?lifted=true')).toMatchObject([{ source: 'opt-out' }]);
  });
});

test('an opt-out or suppression blocks its messages until it is withdrawn, however a request names the recipient', async ({
  api,
  addProvider,
  addSureNotifyProvider,
}) => {
  await addSureNotifyProvider({ channels: ['EMAIL'] });
  const { postReply } = await addProvider(startTwilioSimulator(), { type: 'twilio', channels: ['SMS'] });
  const scenarioArbitrary = buildScenarioArbitrary(
    [...buildPreferenceSteps(RECIPIENT_NAMES), ...SUPPRESSION_STEPS],
    30,
  );
  let runIndex = 0;
  await withStore(server.installation, (store) =>
    fc.assert(
      fc.asyncProperty(scenarioArbitrary, async (steps) =>
        checkScenario(await createStoredSystem({ api, store, postReply }, runIndex++), RECIPIENT_NAMES, steps),
      ),
      // Shrinking would repeat the scenario hundreds of times.
      {
        seed: Number(process.env.CONSENT_SEED ?? 1),
        numRuns: Number(process.env.CONSENT_RUNS ?? 5),
        endOnFailure: true,
      },
    ),
  );
});
