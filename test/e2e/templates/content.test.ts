import { describe, expect } from 'vitest';
import { PAYMENT_REQUEST } from '../../harness/api-client.ts';
import { startFcmSimulator } from '../../simulators/fcm.ts';
import { startLineSimulator } from '../../simulators/line.ts';
import { startSmtpSimulator } from '../../simulators/smtp.ts';
import { startTwilioSimulator } from '../../simulators/twilio.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import {
  ALERT_REQUEST,
  createTenantTest,
  expectProblem,
  listAttempts,
  PHONE,
  SMS_REQUEST,
  saveTemplateContent,
  sendAndWaitForResult,
  waitForGatewayCall,
} from '../../support/tenant-test.ts';

const test = createTenantTest(setUpSharedServer());

const buildEchoRequest = (value: string) => ({ templateCode: 'ECHO', variables: { value }, to: ALERT_REQUEST.to });

describe.concurrent('rendered content', () => {
  test.for([
    ['Lin & Sons <TW>', 'Lin &amp; Sons &lt;TW&gt;'],
    ['https://example.com/?x=1&y=2', 'https://example.com/?x=1&amp;y=2'],
    ['{{name}} {% if x %}', '{&#123;name}} {% if x %}'],
  ] as const)(
    '%s is unchanged, except for one HTML escaping in an email body',
    async ([value, html], { api, addProvider, addSureNotifyProvider }) => {
      const line = await addProvider(startLineSimulator(), { type: 'line', channels: ['LINE_BC'] });
      const push = await addProvider(startFcmSimulator(), { type: 'fcm', channels: ['PUSH'] });
      const gateway = await addSureNotifyProvider();
      await saveTemplateContent(api, 'ECHO', ['LINE_BC', 'PUSH', 'EMAIL', 'SMS'], '{{ value }}', '{{ value }}');

      await sendAndWaitForResult(api, buildEchoRequest(value));

      const [email, sms] = ['EMAIL', 'SMS'].map((name) => gateway.messages.find(({ channel }) => channel === name));
      const stripZeroWidthSpaces = (text = '') => text.replaceAll('\u200b', '');
      expect(line.messages).toMatchObject([{ content: value }]);
      expect(push.messages).toMatchObject([{ subject: value, content: value }]);
      expect([stripZeroWidthSpaces(sms?.content), stripZeroWidthSpaces(email?.subject)]).toEqual([value, value]);
      expect(email?.content).toContain(html);
    },
  );

  test('quotes, a backslash and a newline arrive intact in LINE and push', async ({ api, addProvider }) => {
    const line = await addProvider(startLineSimulator(), { type: 'line', channels: ['LINE_BC'] });
    const push = await addProvider(startFcmSimulator(), { type: 'fcm', channels: ['PUSH'] });
    await saveTemplateContent(api, 'ECHO', ['LINE_BC', 'PUSH'], '{{ value }}');
    const content = 'say "hi" \\ and\ngo';
    await sendAndWaitForResult(api, buildEchoRequest(content));
    expect([...line.messages, ...push.messages]).toMatchObject([{ content }, { content }]);
  });

  test('CR LF in a subject does not inject a header', async ({ api, addProvider }) => {
    const smtp = await addProvider(startSmtpSimulator(), { type: 'smtp', channels: ['EMAIL'] });
    await saveTemplateContent(api, 'ECHO', ['EMAIL'], 'Hello', '{{ value }}');
    await sendAndWaitForResult(api, buildEchoRequest('Hi\r\nBcc: other@example.com'));

    const { subject, request } = await waitForGatewayCall(smtp);
    expect(subject).toMatch(/^Hi +Bcc: other@example\.com$/);
    expect(request.body).not.toMatch(/^Bcc:/im);
  });

  test('a template with > and & is read back byte for byte', async ({ api }) => {
    const variant = { subject: 'A > B & C', body: '{% if n > 1 %}<b>A &amp; B</b> & more{% endif %}\r\n ' };
    await api.requestOrThrow('PUT', '/templates/ECHO/EMAIL/en', variant);
    expect(await api.requestOrThrow('GET', '/templates/ECHO/EMAIL/en')).toMatchObject(variant);
  });

  test.for([
    [15000, 'TWD', /of NT\$150\. /],
    [15000, 'JPY', /of (JP¥|JPY )15,000\. /],
    [15000, 'KWD', /of KWD 15\.000\. /],
    [-50, 'USD', /of -(US\$|USD )0\.50\. /],
  ] as const)(
    '%i %s is scaled from minor units and includes its currency',
    async ([amount, currency, expected], { api, addSureNotifyProvider }) => {
      const gateway = await addSureNotifyProvider();
      await api.sendNotification({ ...SMS_REQUEST, language: 'en', variables: { amount, currency } });
      expect((await waitForGatewayCall(gateway)).content).toMatch(expected);
    },
  );

  test('a recipient with locale en_CA, saved 20 times concurrently, gets one message in English', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider({ channels: ['SMS'] });
    const recipient = { phone: PHONE, locale: 'en_CA', accountIds: ['a-1'] };
    await Promise.all(Array.from({ length: 20 }, () => api.requestOrThrow('PUT', '/recipients/p-1', recipient)));

    await sendAndWaitForResult(api, { ...PAYMENT_REQUEST, accountId: 'a-1' });

    expect(gateway.messages).toMatchObject([{ address: PHONE, content: expect.stringContaining('We have received') }]);
  });
});

describe.concurrent('an SMS', () => {
  test.for([
    ['a', 160, 'GSM-7', 1],
    ['a', 161, 'GSM-7', 2],
    ['款', 70, 'UCS-2', 1],
    ['款', 135, 'UCS-2', 3],
  ] as const)(
    'of %s × %i is reported as %s in %i segments',
    async ([character, units, encoding, segments], { api, addSureNotifyProvider }) => {
      await addSureNotifyProvider({ receiptTimeout: '0s' });
      await saveTemplateContent(api, 'ECHO', ['SMS'], '{{ value }}');
      const { notificationId: id } = await sendAndWaitForResult(api, buildEchoRequest(character.repeat(units)));

      expect(await api.listItems(`/notifications/${id}/messages`)).toMatchObject([{ encoding, units, segments }]);
      expect(await listAttempts(api, id)).toMatchObject([{ segments }]);
    },
  );

  test.for([
    ['is too long', 'a'.repeat(269), /269 characters.*268/],
    ['has an unapproved link', 'Pay at https://bank.example.com.other.example/pay', /approvedDomains/],
  ] as const)(
    'that %s is rejected at acceptance unless an eligible provider exists',
    async ([, text, detail], { api, addProvider, addSureNotifyProvider }) => {
      const gateway = await addSureNotifyProvider({ approvedDomains: ['bank.example.com'] });
      await saveTemplateContent(api, 'ECHO', ['SMS'], '{{ value }}');

      expectProblem(await api.postNotification(buildEchoRequest(text)), 422, 'CC-NOT-1002', detail);
      expect(await api.listItems('/notifications')).toEqual([]);

      await addProvider(startTwilioSimulator(), { type: 'twilio', channels: ['SMS'], order: 20 });
      expect(await sendAndWaitForResult(api, buildEchoRequest(text))).toMatchObject({
        status: 'SENT',
        deliveries: [{ provider: 'twilio' }],
      });
      expect(gateway.calls).toEqual([]);
    },
  );

  test('may link to an approved domain or its subdomains', async ({ api, addSureNotifyProvider }) => {
    await addSureNotifyProvider({ approvedDomains: ['bank.example.com'] });
    await saveTemplateContent(api, 'ECHO', ['SMS'], '{{ value }}');
    const text = 'See https://bank.example.com/a or https://PAY.bank.example.com.';
    expect(await sendAndWaitForResult(api, buildEchoRequest(text))).toMatchObject({ status: 'SENT' });
  });
});
