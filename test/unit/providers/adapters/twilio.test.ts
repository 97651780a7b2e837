import { getExpectedBodyHash, getExpectedTwilioSignature } from 'twilio/lib/webhooks/webhooks.js';
import { expect, test } from 'vitest';
import { buildSendRequest, connectToSimulator } from '../../../simulators/provider-fixture.ts';
import { buildTwilioError, buildTwilioWebhook, startTwilioSimulator } from '../../../simulators/twilio.ts';

const connect = (config = {}) => connectToSimulator('twilio', startTwilioSimulator(), { config });
const phone = '+886912345678';
const fixedLineNumber = '+886223456789';

async function sendAndGetForm(config, overrides) {
  const { simulator, gateway, webhookUrl } = await connect(config);
  await gateway.send(buildSendRequest('SMS', { body: 'Hi', ...overrides }));
  return { form: Object.fromEntries(new URLSearchParams(simulator.messages[0].request.body)), webhookUrl };
}

test("requests status callbacks with retries, and caps ValidityPeriod at Twilio's maximum", async () => {
  const { form, webhookUrl } = await sendAndGetForm({}, { expiresAt: new Date('2200-01-01') });
  const StatusCallback = `${webhookUrl}#rc=3&rp=all`;
  expect(form).toEqual({ To: phone, From: '+15005550006', Body: 'Hi', ValidityPeriod: '36000', StatusCallback });
});

test('supports messagingServiceSid instead of from, and disabling status callbacks', async () => {
  const messagingServiceSid = `MG${'0'.repeat(32)}`;
  const { form } = await sendAndGetForm(
    { from: undefined, messagingServiceSid, statusCallbacks: false },
    { expiresAt: new Date(0) },
  );
  expect(form).toEqual({ To: phone, MessagingServiceSid: messagingServiceSid, Body: 'Hi', ValidityPeriod: '1' });
});

test.each([
  [21610, phone, { outcome: 'dead-address', isOptOut: true }],
  [21612, phone, { outcome: 'permanent', allowsFailover: true }],
  [30006, phone, { outcome: 'permanent' }],
  [30006, fixedLineNumber, { outcome: 'dead-address' }],
])('classifies error %i for %s as %j', async (code, address, expected) => {
  const { simulator, gateway } = await connect();
  simulator.setBehavior(() => buildTwilioError(400, code, 'No'));
  expect(await gateway.send(buildSendRequest('SMS', { address }))).toEqual({
    ...expected,
    reason: `HTTP 400: ${code} No`,
    httpStatus: 400,
  });
});

test.each([
  ['STOP', {}, ['withdrawn']],
  [' unsubscribe\n', {}, ['withdrawn']],
  ['退訂', { OptOutType: 'STOP' }, ['withdrawn']],
  ['退訂', {}, ['withdrawn']],
  ['yes', {}, ['restored']],
  ['Start', {}, ['restored']],
  ['Please stop by 🎉', {}, []],
  ['END', { OptOutType: 'HELP' }, []],
])('maps the reply %j with %j to the consent changes %j', async (text, fields, consents) => {
  const { simulator, webhookResults } = await connect();
  await simulator.postReply(phone, text, fields);
  expect(webhookResults).toEqual([
    {
      status: 'parsed',
      receipts: [],
      replies: [{ id: expect.stringMatching(/^SM/), from: phone, text, consent: consents[0] }],
      reply: { contentType: 'text/xml', body: expect.stringMatching(/<Response><\/Response>$/) },
    },
  ]);
});

test.each([
  [{ MessageStatus: 'sent' }, { status: 'parsed', receipts: [] }],
  [
    { MessageStatus: 'failed', ErrorCode: '21610' },
    { receipts: [{ kind: 'permanent-bounce', isOptOut: true, reason: 'failed 21610' }] },
  ],
  [{ MessageStatus: 'undelivered', ErrorCode: '30005' }, { receipts: [{ kind: 'bounce' }] }],
  [{ MessageStatus: 'undelivered', ErrorCode: '30006', To: phone }, { receipts: [{ kind: 'bounce' }] }],
  [{ MessageStatus: 'undelivered', ErrorCode: '30006', To: '+14155552671' }, { receipts: [{ kind: 'bounce' }] }],
  [
    { MessageStatus: 'undelivered', ErrorCode: '30006', To: fixedLineNumber },
    { receipts: [{ kind: 'permanent-bounce' }] },
  ],
  [{ MessageStatus: 'failed', ErrorCode: '30001' }, { receipts: [{ kind: 'send-failure' }] }],
  [{ MessageStatus: 'failed', ErrorCode: '30002' }, { receipts: [{ kind: 'send-failure', isAccountFault: true }] }],
  [{ MessageStatus: 'failed', ErrorCode: '21612' }, { receipts: [{ kind: 'send-failure' }] }],
  [{ MessageStatus: 'read' }, { receipts: [{ kind: 'open' }] }],
  [{ MessageStatus: 'novel' }, { status: 'ignored' }],
])('parses the callback %j as %j', async (fields, expected) => {
  const { parseWebhook, webhookUrl } = await connect();
  expect(await parseWebhook(buildTwilioWebhook(webhookUrl, { MessageSid: 'SM1', ...fields }))).toMatchObject(expected);
});

test.each([
  ['https://example.com:443/hook?a=1', 'https://example.com/hook?a=1', 'parsed'],
  ['https://example.com/hook', 'https://example.com:8443/hook', 'parsed'],
  ["https://example.com/hook?a=it's", "https://example.com/hook?a=it's", 'parsed'],
  ['https://example.com/hook?a=it%27s', "https://example.com/hook?a=it's", 'parsed'],
  ['https://example.com:443/hook?a=b%20c', 'https://example.com/hook?a=b+c', 'parsed'],
  ['https://example.com/other', 'https://example.com/hook', 'bad-signature'],
  ['https://example.com/hook', 'https://example.com/hook?a=1', 'bad-signature'],
])('a webhook signed for %s and received at %s results in %s', async (signedUrl, url, status) => {
  const { parseWebhook } = await connect();
  expect(
    await parseWebhook(buildTwilioWebhook(signedUrl, { MessageSid: 'SM1', MessageStatus: 'delivered' }), url),
  ).toMatchObject({
    status,
  });
});

test.each([
  ['HMAC_SHA256', 'algorithm=HMAC_SHA256', 'parsed'],
  ['HMAC_SHA1', '', 'parsed'],
  ['HMAC_SHA1', 'algorithm=HMAC_SHA256', 'bad-signature'],
  ['HMAC_SHA1', 'algorithm=MD5', 'bad-signature'],
])('a %s signature of repeated fields with the settings %j results in %s', async (algorithm, settings, status) => {
  const { parseWebhook, webhookUrl, config } = await connect();
  const form = { MessageSid: 'SM1', MessageStatus: 'sent', Tag: ['b', 'a', 'b'] };
  const headers = {
    'x-twilio-signature': getExpectedTwilioSignature(config.authToken, webhookUrl, form, algorithm),
    'x-twilio-webhooks-signature-settings': settings,
  };
  const body = 'MessageSid=SM1&Tag=b&MessageStatus=sent&Tag=a&Tag=b';
  expect(await parseWebhook({ headers, body })).toMatchObject({ status });
});

test('verifies a JSON body by the bodySHA256 in the signed URL', async () => {
  const { parseWebhook, webhookUrl, config } = await connect();
  const url = `${webhookUrl}?bodySHA256=${getExpectedBodyHash('{}')}`;
  const headers = { 'x-twilio-signature': getExpectedTwilioSignature(config.authToken, url, {}) };
  expect(await parseWebhook({ headers, body: '{}' }, url)).toMatchObject({ status: 'ignored' });
  expect(await parseWebhook({ headers, body: 'SmsStatus=received' }, url)).toEqual({ status: 'bad-signature' });
});
