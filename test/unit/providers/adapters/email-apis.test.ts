import { randomBytes } from 'node:crypto';
import { EventWebhook } from '@sendgrid/eventwebhook';
import * as fc from 'fast-check';
import { Resend } from 'resend';
import { describe, expect, test } from 'vitest';
import { FROM_ADDRESS } from '../../../simulators/email-api.ts';
import { buildMailgunWebhook, startMailgunSimulator } from '../../../simulators/mailgun.ts';
import {
  buildPostmarkPartialAcceptance,
  buildPostmarkWebhook,
  startPostmarkSimulator,
} from '../../../simulators/postmark.ts';
import { buildSendRequest, connectToSimulator } from '../../../simulators/provider-fixture.ts';
import { buildResendWebhook, startResendSimulator } from '../../../simulators/resend.ts';
import {
  buildSendGridEvent,
  buildSendGridWebhook,
  signSendGridEvents,
  startSendGridSimulator,
} from '../../../simulators/sendgrid.ts';
import { getFuzzOptions } from '../../../support/fuzz.ts';

const POLICY_REJECTION = '550 5.7.1 Message rejected as spam';
const MAILBOX_FULL = '552 5.2.2 Mailbox full';
const COPIES = { cc: ['cc1@example.com', 'cc2@example.com'], bcc: ['audit@example.com'] };
const RECEIPT = { messageId: 'message-1' };

/** `events` pairs an event with its receipt kinds. Those that the contract suite covers are omitted. */
const VENDORS = {
  sendgrid: {
    startSimulator: startSendGridSimulator,
    buildWebhook: buildSendGridWebhook,
    webhookKeyField: 'webhookPublicKey',
    events: [
      [{ event: 'processed' }, []],
      [{ event: 'deferred' }, []],
      [{ event: 'open', sg_machine_open: true }, []],
      [{ event: 'bounce', type: 'bounce', status: '5.7.1', reason: 'Rejected' }, ['bounce']],
      [{ event: 'bounce', type: 'bounce', reason: MAILBOX_FULL }, ['bounce']],
      [{ event: 'dropped', reason: 'Bounced Address' }, ['permanent-bounce']],
      [{ event: 'dropped', reason: 'Spam Reporting Address' }, ['complaint', 'bounce']],
      [{ event: 'dropped', reason: 'Unsubscribed Address' }, ['bounce']],
      [{ event: 'dropped', reason: 'Recipient List over Package Quota' }, ['send-failure']],
      [
        { event: 'bounce', type: 'bounce', sg_message_id: undefined, 'smtp-id': '<message-1@geopod-ismtpd-1>' },
        ['permanent-bounce'],
      ],
    ],
  },
  postmark: {
    startSimulator: startPostmarkSimulator,
    buildWebhook: buildPostmarkWebhook,
    events: [
      [{ RecordType: 'Bounce', Type: 'Transient' }, []],
      [{ RecordType: 'Bounce', Type: 'AutoResponder' }, []],
      [{ RecordType: 'SubscriptionChange' }, []],
      [{ RecordType: 'Bounce', Type: 'HardBounce', Details: POLICY_REJECTION }, ['bounce']],
      [{ RecordType: 'Bounce', Type: 'SpamNotification' }, ['bounce']],
      [{ RecordType: 'Bounce', Type: 'DMARCPolicy' }, ['bounce']],
      [{ RecordType: 'Bounce', Type: 'BadEmailAddress' }, ['permanent-bounce']],
    ],
  },
  resend: {
    startSimulator: startResendSimulator,
    buildWebhook: buildResendWebhook,
    events: [
      [{ type: 'email.sent' }, []],
      [{ type: 'email.delivery_delayed' }, []],
      [{ type: 'email.bounced', bounce: { type: 'Permanent', diagnosticCode: [POLICY_REJECTION] } }, ['bounce']],
      [{ type: 'email.bounced', bounce: { type: 'Undetermined' } }, ['bounce']],
      [{ type: 'email.failed', failed: { reason: 'reached_daily_quota' } }, ['send-failure']],
      [{ type: 'email.suppressed', suppressed: { message: 'On the suppression list' } }, ['permanent-bounce']],
    ],
  },
  mailgun: {
    startSimulator: startMailgunSimulator,
    buildWebhook: buildMailgunWebhook,
    events: [
      [{ event: 'accepted' }, []],
      [{ event: 'failed', severity: 'temporary', reason: 'generic' }, []],
      [{ event: 'opened', 'client-info': { bot: 'apple' } }, []],
      [{ event: 'failed', reason: 'bounce', 'delivery-status': { message: POLICY_REJECTION } }, ['bounce']],
      [{ event: 'failed', severity: 'permanent', reason: 'espblock', 'delivery-status': null }, ['bounce']],
      [{ event: 'failed', severity: 'permanent', reason: 'suppress-bounce' }, ['permanent-bounce']],
      [{ event: 'failed', severity: 'permanent', reason: 'suppress-complaint' }, ['complaint', 'bounce']],
      [{ event: 'failed', severity: 'permanent', reason: 'suppress-unsubscribe' }, ['bounce']],
    ],
  },
};

const connect = (type, config = {}) => connectToSimulator(type, VENDORS[type].startSimulator(), { config });

/** Returns the email as the vendor decodes it. */
async function sendEmail({ simulator, gateway }, overrides = {}) {
  expect(await gateway.send(buildSendRequest('EMAIL', overrides))).toMatchObject({ outcome: 'accepted' });
  return simulator.messages.at(-1).email;
}

describe.each(Object.entries(VENDORS))('%s', (type, { buildWebhook, events, webhookKeyField = 'webhookSecret' }) => {
  test('sends copies, a reply address and attachments byte for byte', async () => {
    const attachments = [
      { filename: '一月 對帳單.pdf', contentType: 'application/pdf', content: randomBytes(100_000) },
      { filename: 'a "b";c.txt', contentType: 'text/plain', content: Buffer.from('one\ntwo\r\n') },
    ];
    const fields = { ...COPIES, replyTo: 'help@example.com' };
    const email = await sendEmail(await connect(type), { ...fields, attachments });
    const toComparable = (file) => ({ ...file, content: file.content.toString('base64') });
    expect(email).toMatchObject({ to: 'mei@example.com', ...fields });
    expect(email.attachments.map(toComparable)).toEqual(attachments.map(toComparable));
  });

  test('sends a media type that has parameters, and an email that has no text', async () => {
    const attachments = [{ filename: 'a.csv', contentType: 'text/csv; charset=big5', content: Buffer.from('a') }];
    const email = await sendEmail(await connect(type), { attachments, html: '<img src="https://example.com/a.png">' });
    expect(email.attachments[0].contentType).toMatch(/^text\/csv/);
    expect(email.text).toBeUndefined();
  });

  test("sends the sender's name, a text part and the unsubscribe headers", async () => {
    const brand = '楓葉 "Bank", Ltd. \\';
    const html = '<p><a href="https://example.com/pay">Pay</a></p>';
    const unsubscribeUrl = 'https://example.com/unsubscribe/t';
    expect(await sendEmail(await connect(type), { brand, html, unsubscribeUrl })).toMatchObject({
      from: { address: FROM_ADDRESS, name: brand },
      text: 'Pay [https://example.com/pay]',
      headers: { 'List-Unsubscribe': `<${unsubscribeUrl}>`, 'List-Unsubscribe-Post': 'List-Unsubscribe=One-Click' },
    });
  });

  test("names the copy in a copy's bounce", async () => {
    const fixture = await connect(type);
    fixture.simulator.setBehavior(() => ({ receipts: [] }));
    await sendEmail(fixture, COPIES);
    const [call] = fixture.simulator.messages;
    await fixture.simulator.postRecipientReceipt(call, 'permanent-bounce', 'CC1@Example.com');
    expect(fixture.webhookResults).toMatchObject([
      { receipts: [{ messageId: call.messageId, kind: 'permanent-bounce', address: 'cc1@example.com' }] },
    ]);
  });

  test('has no receipts without a webhook key', async () => {
    const { provider, config, gateway } = await connect(type, { [webhookKeyField]: undefined });
    expect(provider.getCapabilities(config, 'EMAIL').receipts).toBe('none');
    expect(gateway.parseWebhook).toBeUndefined();
  });

  test('classifies each event, and ignores an unknown one', async () => {
    const { parseWebhook } = await connect(type);
    for (const [event, kinds] of events) {
      expect(await parseWebhook(buildWebhook(event, RECEIPT)), JSON.stringify(event)).toMatchObject({
        receipts: kinds.map((kind) => ({ ...RECEIPT, kind, address: 'mei@example.com' })),
      });
    }
    const unknownEvent = { event: 'constructor', type: 'constructor', RecordType: 'constructor' };
    expect(await parseWebhook(buildWebhook(unknownEvent, RECEIPT))).toMatchObject({ status: 'ignored' });
  });

  test('parses authentic events with arbitrary fields into storable receipts (fuzz)', async () => {
    const { parseWebhook } = await connect(type);
    const anyText = fc.oneof(fc.string({ unit: 'binary' }), fc.constantFrom('\0', '\ud800', 'x'.repeat(400)));
    const fieldNames = [...new Set(events.flatMap(([event]) => Object.keys(event)))];
    const overrides = fc.dictionary(fc.constantFrom(...fieldNames), fc.oneof(anyText, fc.jsonValue({ maxDepth: 2 })), {
      maxKeys: 1,
    });
    const receipt = fc.record({ messageId: fc.oneof(fc.constant('message-1'), anyText), address: anyText });
    let receiptCount = 0;
    const property = fc.asyncProperty(fc.constantFrom(...events), overrides, receipt, async ([event], fields, ids) => {
      const { status, receipts = [] } = await parseWebhook(buildWebhook({ ...event, ...fields }, ids));
      expect(status).not.toBe('bad-signature');
      for (const { messageId, occurrence, reason = '', address = '' } of receipts) {
        receiptCount += 1;
        expect(messageId).toMatch(/^[ -~]{1,255}$/);
        for (const text of [occurrence, reason, address]) expect(text).toMatch(/^[^\p{Cc}\p{Cs}]{0,301}$/u);
      }
    });
    await fc.assert(property, getFuzzOptions(1, 50));
    expect(receiptCount).toBeGreaterThan(0);
  });
});

test.each(['sendgrid', 'postmark', 'mailgun'])('%s tracks only if configured, and never with copies', async (type) => {
  const untracked = { trackOpens: false, trackClicks: false };
  expect(await sendEmail(await connect(type))).toMatchObject(untracked);
  for (const setting of ['trackOpens', 'trackClicks']) {
    const fixture = await connect(type, { [setting]: true });
    expect(await sendEmail(fixture)).toMatchObject({ ...untracked, [setting]: true });
    expect(await sendEmail(fixture, { bcc: COPIES.bcc })).toMatchObject(untracked);
  }
});

describe('sendgrid', () => {
  test("agrees with SendGrid's library on a valid and a modified signature", async () => {
    const { config, parseWebhook } = await connect('sendgrid');
    const library = new EventWebhook();
    const publicKey = library.convertPublicKeyToECDSA(config.webhookPublicKey);
    const { headers, body } = buildSendGridWebhook({ event: 'delivered', response: '已送達' }, RECEIPT);
    const [timestamp, signature] = ['timestamp', 'signature'].map(
      (name) => headers[`x-twilio-email-event-webhook-${name}`],
    );
    for (const [candidate, isValid] of [
      [body, true],
      [body.trim(), false],
    ]) {
      expect(library.verifySignature(publicKey, candidate, signature, timestamp)).toBe(isValid);
      expect((await parseWebhook({ headers, body: candidate })).status).toBe(isValid ? 'parsed' : 'bad-signature');
    }
  });

  test.each([
    ['14c5d75ce93.dfd.64b469', '.filter0001.16648.5515E0B88.0'],
    ['cJzCzytgTeiyRns9uybNaQ', '.filterdrecv-5645d9c87f-78xgx-1-62841247-17.0'],
  ])('reads the message id %s before the suffix %s', async (messageId, suffix) => {
    const { parseWebhook } = await connect('sendgrid');
    const webhook = buildSendGridWebhook({ event: 'delivered', sg_message_id: messageId + suffix }, RECEIPT);
    expect(await parseWebhook(webhook)).toMatchObject({ receipts: [{ messageId }] });
  });

  test('keeps the readable events of a batch', async () => {
    const { parseWebhook } = await connect('sendgrid');
    const events = [
      buildSendGridEvent({ event: 'delivered' }, { messageId: 'message-1' }),
      null,
      { event: 'bounce' },
      buildSendGridEvent({ event: 'dropped', reason: 'Recipient List over Package Quota' }, { messageId: 'message-2' }),
    ];
    expect((await parseWebhook(signSendGridEvents(events))).receipts).toMatchObject([
      { messageId: 'message-1', kind: 'delivery' },
      { messageId: 'message-2', kind: 'send-failure', isAccountFault: true },
    ]);
  });

  test("turns off the account's footer, subscription tracking and Google Analytics", async () => {
    const fixture = await connect('sendgrid');
    await sendEmail(fixture);
    expect(JSON.parse(fixture.simulator.calls[0].request.body)).toMatchObject({
      mail_settings: { footer: { enable: false } },
      tracking_settings: { subscription_tracking: { enable: false }, ganalytics: { enable: false } },
    });
  });
});

test.each([
  [['mei@example.com', 'cc1@example.com'], { outcome: 'dead-address', address: 'mei@example.com' }],
  [
    ['cc2@example.com', 'audit@example.com', 'xmei@example.com'],
    {
      outcome: 'accepted',
      rejectedCopies: ['cc2@example.com', 'audit@example.com'].map((address) => ({ address, isDeadAddress: true })),
    },
  ],
])('postmark reports the inactive addresses %j of an accepted request', async (addresses, expected) => {
  const { simulator, gateway } = await connect('postmark');
  simulator.setBehavior(() => buildPostmarkPartialAcceptance(...addresses));
  expect(await gateway.send(buildSendRequest('EMAIL', COPIES))).toMatchObject(expected);
});

describe('resend', () => {
  test("agrees with Resend's library on a valid, a modified and an expired signature", async () => {
    const { config, parseWebhook } = await connect('resend');
    const valid = buildResendWebhook({ type: 'email.delivered' }, RECEIPT);
    const signedAt = new Date(Date.now() - 600_000);
    const verifyWithLibrary = ({ headers, body }) =>
      new Resend('re_unused').webhooks.verify({
        payload: body,
        headers: { id: headers['svix-id'], timestamp: headers['svix-timestamp'], signature: headers['svix-signature'] },
        webhookSecret: config.webhookSecret,
      });

    expect(verifyWithLibrary(valid)).toMatchObject({ type: 'email.delivered' });
    expect(await parseWebhook(valid)).toMatchObject({ status: 'parsed' });
    for (const invalid of [
      { ...valid, body: `${valid.body} ` },
      buildResendWebhook({ type: 'email.delivered' }, { ...RECEIPT, signedAt }),
    ]) {
      expect(() => verifyWithLibrary(invalid)).toThrow();
      expect(await parseWebhook(invalid)).toEqual({ status: 'bad-signature' });
    }
  });

  test("does not name the main recipient in an event that could be a copy's", async () => {
    const fixture = await connect('resend');
    fixture.simulator.setBehavior(() => ({ receipts: ['permanent-bounce'] }));
    for (const fields of [{}, COPIES]) {
      await sendEmail(fixture, fields);
      await fixture.simulator.waitForReceipts();
    }
    expect(fixture.webhookResults.map(({ receipts }) => receipts[0].address)).toEqual(['mei@example.com', undefined]);
  });

  test.each([
    ['a delivery', { type: 'email.delivered' }, []],
    ['a failure', { type: 'email.failed' }, [['send-failure', undefined]]],
    ...[
      ['Mei@example.com', 'mei@example.com'],
      ['amei@example.com', undefined],
    ].map(([quotedAddress, expectedAddress]) => [
      `a bounce that quotes ${quotedAddress}`,
      {
        type: 'email.bounced',
        bounce: { type: 'Permanent', diagnosticCode: [`550 5.1.1 <${quotedAddress}>: unknown`] },
      },
      [['permanent-bounce', expectedAddress]],
    ]),
  ])('parses %s of an email with copies', async (_label, event, expected) => {
    const fixture = await connect('resend');
    const email = await sendEmail(fixture, COPIES);
    const { receipts } = await fixture.parseWebhook(buildResendWebhook(event, { ...RECEIPT, call: { email } }));
    expect(receipts.map(({ kind, address }) => [kind, address])).toEqual(expected);
  });

  test('does not fail over when the content has changed since an attempt with an unknown outcome', async () => {
    const { simulator, gateway } = await connect('resend');
    const request = buildSendRequest('EMAIL');
    await gateway.send(request);
    expect(await gateway.send({ ...request, brand: 'Renamed' })).toMatchObject({ outcome: 'unknown' });
    expect(simulator.messages).toHaveLength(1);
  });
});

test.each([
  [11, 'parsed'],
  [13, 'bad-signature'],
])('mailgun treats a signature that is %i hours old as %s', async (ageHours, status) => {
  const { parseWebhook } = await connect('mailgun');
  const signedAt = new Date(Date.now() - ageHours * 3_600_000);
  const webhook = buildMailgunWebhook({ event: 'delivered' }, { ...RECEIPT, signedAt });
  expect(await parseWebhook(webhook)).toMatchObject({ status });
});

test('mailgun receives no text that it would replace as a variable', async () => {
  const suffix = ' 5% to 10% recipient https://example.com/%25';
  const text = `%recipient%unsubscribe_url% %recipient.name%${suffix}`;
  const email = await sendEmail(await connect('mailgun'), { subject: text, html: `<p>${text}</p>` });
  const expectedText = `%\u2060recipient%\u2060unsubscribe_url% %\u2060recipient.name%${suffix}`;
  expect(email).toMatchObject({
    subject: expectedText,
    text: expectedText,
    html: `<p>&#37;recipient&#37;unsubscribe_url% &#37;recipient.name%${suffix}</p>`,
  });
});
