import { describe, expect } from 'vitest';
import { CHANNELS } from '../../../domain/channels/channels.ts';
import type { ApiClient } from '../../harness/api-client.ts';
import { startSmtpSimulator } from '../../simulators/smtp.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import {
  createTenantTest,
  EMAIL_REQUEST,
  expectProblem,
  getIsoTimeFromNow,
  saveTemplateContent,
  sendAndWaitForResult,
  waitForGatewayCall,
} from '../../support/tenant-test.ts';

const server = setUpSharedServer();
const test = createTenantTest(server);

const sendAndGetBody = async (api: ApiClient, request: object) => {
  const { notificationId } = await sendAndWaitForResult(api, { partyId: 'p-1', ...request });
  return (await api.listItems(`/notifications/${notificationId}/messages`))[0].body;
};
const NESTED_LOOP_TEMPLATE =
  '{% for a in (1..900) %}\n{% for b in (1..900) %}{% for c in (1..900) %}x{% endfor %}{% endfor %}{% endfor %}';

describe.concurrent('template', () => {
  test('resolves to the next variant in the fallback chain as each variant is deleted', async ({ api }) => {
    const fallbackChain = [
      [api, '/templates/CHAIN/IN_APP/en'],
      [api, '/templates/CHAIN/IN_APP/*'],
      [server.api, '/global-templates/CHAIN/IN_APP/en'],
      [server.api, '/global-templates/CHAIN/IN_APP/*'],
      [api, '/templates/CHAIN/IN_APP/zh-TW'],
      [server.api, '/global-templates/CHAIN/IN_APP/zh-TW'],
    ] as const;
    const request = { templateCode: 'CHAIN', language: 'en_CA' };
    for (const [client, path] of fallbackChain) await client.requestOrThrow('PUT', path, { body: path });
    for (const [client, path] of fallbackChain) {
      expect(await sendAndGetBody(api, request)).toBe(path);
      await client.requestOrThrow('DELETE', path);
    }
    expectProblem(await api.postNotification(request), 422, 'CC-NOT-1001');
  });

  test('of a tenant overrides or disables a built-in template per channel', async ({ api }) => {
    await api.requestOrThrow('PUT', '/templates/AUTH_APPROVED/SMS/*', { body: 'Ours' });
    await api.requestOrThrow('PUT', '/templates/AUTH_APPROVED/EMAIL/*', { enabled: false });
    const { channels } = await api.requestOrThrow('POST', '/templates/AUTH_APPROVED/preview');
    expect(channels.map(({ channel, source }) => `${channel} ${source}`)).toEqual([
      'LINE_BC built-in',
      'PUSH built-in',
      'SMS tenant',
    ]);
  });

  test('stores each revision verbatim, and rolls back by appending a revision', async ({ api }) => {
    const path = '/templates/NOTE/IN_APP/zh-TW';
    const body = ' a > b & "c"\r\n你好 ';
    const firstVersion = await api.requestOrThrow('PUT', '/templates/NOTE/IN_APP/zh_tw', { body });
    const secondVersion = await api.requestOrThrow('PUT', path, { body: 'Second' });
    const restoredVersion = await api.requestOrThrow('POST', `${path}/rollback`, { revision: firstVersion.revision });

    const { actor: savedBy } = await api.requestOrThrow('GET', '/tenant');
    expect(await api.listItems(`${path}/revisions`)).toMatchObject([
      { revision: restoredVersion.revision, body, savedBy },
      { revision: secondVersion.revision, body: 'Second' },
      { revision: firstVersion.revision, body },
    ]);
    const { nextCursor } = await api.requestOrThrow('GET', `${path}/revisions?limit=2`);
    expect(await api.listItems(`${path}/revisions?cursor=${nextCursor}`)).toMatchObject([
      { revision: firstVersion.revision },
    ]);
    expect(await sendAndGetBody(api, { templateCode: 'NOTE' })).toBe(body);
    expectProblem(
      await api.request('POST', '/templates/NOTE/SMS/en/rollback', { revision: firstVersion.revision }),
      404,
      'CC-PLT-4040',
    );
    await expect(server.installation.sql("UPDATE template_revisions SET body = ''")).rejects.toThrow('append-only');
  });

  test('reports the settings without effect when its policy or a variant is saved', async ({ api }) => {
    const policy = { throttle: { limit: 1, per: '1d' } };
    const warnings = ['throttle has no effect: a template with priority=critical is never throttled'];
    const variantPath = '/templates/AUTH_APPROVED/SMS/en';
    expect(await api.requestOrThrow('PUT', '/templates/AUTH_APPROVED', policy)).toMatchObject({ ...policy, warnings });
    const { revision, ...saved } = await api.requestOrThrow('PUT', variantPath, { body: 'Ours' });
    expect(saved.warnings).toEqual(warnings);
    await api.requestOrThrow('PUT', '/templates/AUTH_APPROVED', { ...policy, priority: 'normal' });
    expect((await api.requestOrThrow('POST', `${variantPath}/rollback`, { revision })).warnings).toEqual([]);
  });

  test('keeps every policy as a revision, and restores one by rollback', async ({ api }) => {
    const policy = { category: 'alerts', mandatory: true };
    await api.requestOrThrow('PUT', '/templates/NOTE', policy);
    await api.requestOrThrow('PUT', '/templates/NOTE', {});
    const { actor: savedBy } = await api.requestOrThrow('GET', '/tenant');
    const [, { revision }] = await api.listItems('/templates/NOTE/revisions');

    await api.requestOrThrow('POST', '/templates/NOTE/rollback', { revision });

    expect(await api.requestOrThrow('GET', '/templates/NOTE')).toMatchObject(policy);
    expect((await api.listItems('/templates/NOTE/revisions')).map((item) => [item.policy, item.savedBy])).toEqual([
      [policy, savedBy],
      [{}, savedBy],
      [policy, savedBy],
    ]);
    expectProblem(await api.request('POST', '/templates/OTHER/rollback', { revision }), 404, 'CC-PLT-4040');
    await expect(server.installation.sql('DELETE FROM template_policy_revisions')).rejects.toThrow('append-only');
  });

  test('renders the revision that was current at acceptance', async ({ api }) => {
    await saveTemplateContent(api, 'NOTE', ['IN_APP'], 'Before');
    const id = await api.sendNotification({
      templateCode: 'NOTE',
      partyId: 'p-1',
      sendAt: getIsoTimeFromNow(3_600_000),
    });
    await saveTemplateContent(api, 'NOTE', ['IN_APP'], 'After');
    await server.installation.sql('UPDATE queue SET due_at = now() WHERE notification_id = $1', id);
    await api.waitForFinalStatus(id);
    expect(await api.listItems('/recipients/p-1/inbox')).toMatchObject([{ body: 'Before' }]);
  });

  test.for([
    ['NOTE/SMS', { body: 'Hello\n  {% if a %}' }, 'body, line 2, column 3'],
    ['NOTE/EMAIL', { subject: 'Hi {{ a | shout }}', body: 'b' }, 'subject, line 1, column 4: unknown filter "shout"'],
    ['NOTE/SMS', { body: '{% include "other" %}' }, 'body, line 1, column 1'],
    ['NOTE/EMAIL', { body: 'b' }, 'subject: is required'],
    ['EMAIL_LAYOUT/EMAIL', { body: '<html></html>' }, '{{ content }} exactly once'],
    ['EMAIL_LAYOUT/EMAIL', { body: '{{ content }}{{ content }}' }, '{{ content }} exactly once'],
  ] as const)('variant %s rejects the content %j', async ([path, content, expectedDetail], { api }) => {
    expectProblem(await api.request('PUT', `/templates/${path}/en`, content), 400, 'CC-PLT-4000', expectedDetail);
    expect(await api.listItems(`/templates/${path}/en/revisions`)).toEqual([]);
  });

  test('preview returns each channel, the variables and the segment count, and sends nothing', async ({ api }) => {
    await saveTemplateContent(api, 'NOTE', ['SMS', 'EMAIL'], '{{ shop }}');
    const drafts = [{ channel: 'PUSH', body: '{{ absent }}' }];
    const shop = `<&>${'店'.repeat(70)}`;
    expect(await api.requestOrThrow('POST', '/templates/NOTE/preview', { variables: { shop }, drafts })).toMatchObject({
      variables: ['absent', 'shop'],
      channels: [
        { channel: 'PUSH', error: 'absent is missing' },
        { channel: 'EMAIL', subject: 'Notice', html: expect.stringContaining('&lt;&amp;&gt;店') },
        { channel: 'SMS', body: shop, segments: 2 },
      ],
    });
    expect(await api.listItems('/notifications')).toEqual([]);
  });

  test("uses the tenant's email layout, and the stored message is unaffected by later layout changes", async ({
    api,
    addProvider,
  }) => {
    const smtp = await addProvider(startSmtpSimulator(), { type: 'smtp', channels: ['EMAIL'] });
    await api.requestOrThrow('PUT', '/templates/EMAIL_LAYOUT/EMAIL/zh-TW', {
      body: '<main title="{{ brand }}">{{ content }}</main>',
    });
    await saveTemplateContent(api, 'NOTE', ['EMAIL'], '<b>{{ note }}</b>');
    const { notificationId } = await sendAndWaitForResult(api, {
      ...EMAIL_REQUEST,
      templateCode: 'NOTE',
      language: 'fr',
      variables: { note: '$& {{ brand }}' },
    });
    const { content: html } = await waitForGatewayCall(smtp);
    expect(html).toMatch(
      /^<main title="Test Bank"><b>\$&amp; \{\{ brand \}\}<\/b>\n<p.*\/unsubscribe\/.*<\/p><\/main>$/,
    );

    await api.requestOrThrow('PUT', '/templates/EMAIL_LAYOUT/EMAIL/zh-TW', { body: 'New {{ content }}' });
    await api.requestOrThrow('PATCH', '/tenant', { brand: 'Renamed', defaultLocale: 'en' });
    expect(await api.listItems(`/notifications/${notificationId}/messages`)).toMatchObject([{ html }]);
    expectProblem(await api.postNotification({ ...EMAIL_REQUEST, templateCode: 'EMAIL_LAYOUT' }), 422, 'CC-NOT-1001');
  });

  test("evidence has the email as sent and its built-in variant, after the account's owner changes", async ({
    api,
    addProvider,
  }) => {
    const smtp = await addProvider(startSmtpSimulator(), { type: 'smtp', channels: ['EMAIL'] });
    await api.requestOrThrow('PUT', '/recipients/p-1', { email: 'mei@example.com', accountIds: ['a-1'] });
    const request = { ...EMAIL_REQUEST, to: undefined, accountId: 'a-1', language: 'en' };
    const { notificationId } = await sendAndWaitForResult(api, request);
    await api.requestOrThrow('PUT', '/recipients/p-1', { email: 'mei@example.com', accountIds: [] });

    const { messages, templates } = await api.requestOrThrow('GET', `/notifications/${notificationId}/evidence`);
    expect(messages).toMatchObject([{ html: expect.stringContaining('/unsubscribe/'), htmlSource: 'recorded' }]);
    expect(messages[0].html.trim()).toBe((await waitForGatewayCall(smtp)).content.trim());
    const {
      code: _code,
      etag: _etag,
      ...variant
    } = await api.requestOrThrow('GET', '/templates/PAYMENT_RECEIVED/EMAIL/en');
    expect(templates).toEqual([variant]);
  });

  test('a complete HTML document can print unsubscribeUrl', async ({ api, addProvider }) => {
    const smtp = await addProvider(startSmtpSimulator(), { type: 'smtp', channels: ['EMAIL'] });
    await saveTemplateContent(api, 'NOTE', ['EMAIL'], '<body><a href="{{ unsubscribeUrl }}">Stop</a></body>');
    await sendAndWaitForResult(api, { ...EMAIL_REQUEST, templateCode: 'NOTE' });
    expect((await waitForGatewayCall(smtp)).content).toMatch(
      /^<body><a href="https?:[^"]+\/unsubscribe\/[\w-]+">Stop<\/a><\/body>$/,
    );
    expect(await api.requestOrThrow('POST', '/templates/NOTE/preview')).toMatchObject({
      variables: [],
      channels: [{ html: '<body><a href="https://example.com/unsubscribe/sample-token">Stop</a></body>' }],
    });
  });
});

test('a template that exceeds the render budget is aborted without blocking another tenant', async ({ api }) => {
  const otherTenant = await server.api.createTenant();
  await saveTemplateContent(api, 'LOOP', ['IN_APP'], NESTED_LOOP_TEMPLATE);
  await saveTemplateContent(otherTenant, 'HELLO', ['IN_APP'], 'Hello');
  const expectedDetail = /exceeds the work or memory limit at line 2, column \d+/;
  const drafts = CHANNELS.map((channel) => ({ channel, subject: NESTED_LOOP_TEMPLATE, body: NESTED_LOOP_TEMPLATE }));
  const sendAsOtherTenant = () => otherTenant.sendNotification({ templateCode: 'HELLO', partyId: 'p-1' });
  await sendAsOtherTenant();
  expectProblem(
    await api.postNotification({ templateCode: 'LOOP', partyId: 'p-1' }),
    422,
    'CC-NOT-1003',
    expectedDetail,
  );

  let isPreviewSettled = false;
  const previewPromise = api.requestOrThrow('POST', '/templates/LOOP/preview', { drafts }).finally(() => {
    isPreviewSettled = true;
  });
  // If the preview's 12 renders did not yield, only the first of these requests could complete before it.
  for (let index = 0; index < 3; index += 1) await sendAsOtherTenant();
  expect(isPreviewSettled).toBe(false);
  expect((await previewPromise).channels).toMatchObject(
    drafts.map(() => ({ error: expect.stringMatching(expectedDetail) })),
  );
});
