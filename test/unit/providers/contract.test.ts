import { createHash, generateKeyPairSync } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { generateVAPIDKeys } from 'web-push';
import { PROVIDER_TYPES } from '../../../providers/registry.ts';
import { APNS_TOKEN, generateApnsKey, startApnsSimulator } from '../../simulators/apns.ts';
import { startFcmSimulator } from '../../simulators/fcm.ts';
import { startHttpGatewaySimulator } from '../../simulators/http-gateway.ts';
import { startLineSimulator } from '../../simulators/line.ts';
import { startMailgunSimulator } from '../../simulators/mailgun.ts';
import { startMitakeSimulator } from '../../simulators/mitake.ts';
import { startPostmarkSimulator } from '../../simulators/postmark.ts';
import { buildSendRequest, connectToSimulator, NEVER_RESOLVES } from '../../simulators/provider-fixture.ts';
import { startResendSimulator } from '../../simulators/resend.ts';
import { generateSendGridKeys, startSendGridSimulator } from '../../simulators/sendgrid.ts';
import { startSesSimulator } from '../../simulators/ses.ts';
import { startSlackSimulator } from '../../simulators/slack.ts';
import { startSmtpSimulator } from '../../simulators/smtp.ts';
import { startConfiguredSureNotify } from '../../simulators/surenotify.ts';
import { startTeamsSimulator } from '../../simulators/teams.ts';
import { startTwilioSimulator } from '../../simulators/twilio.ts';
import { startWebPushSimulator, WEB_PUSH_PATH } from '../../simulators/webpush.ts';

const ALL_RECEIPT_KINDS = ['delivery', 'bounce', 'permanent-bounce', 'complaint', 'open', 'click'];
const SMS_RECEIPT_KINDS = ['delivery', 'bounce', 'permanent-bounce'];
const unrelatedPrivateKey = generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({
  type: 'pkcs8',
  format: 'pem',
});

const surenotify = {
  type: 'surenotify',
  startSimulator: startConfiguredSureNotify,
  invalidCredentials: { apiKey: 'another-key' },
};
const line = {
  type: 'line',
  channel: 'LINE_BC',
  invalidCredentials: { channelAccessToken: 'another-token', channelSecret: 'another-secret' },
  reportsDeadAddresses: false,
  maxBodyLength: 5000,
  serverErrorOutcome: 'unknown',
};

const emailApi = {
  channel: 'EMAIL',
  invalidCredentials: { apiKey: 'another-key' },
  mismatchedWebhookConfig: { webhookSecret: `whsec_${'A'.repeat(32)}` },
  reportsDeadAddresses: false,
  receiptKinds: ALL_RECEIPT_KINDS,
};

/** Sends to the simulator's webhook URL. */
function defineChatWebhookAccount(type, startSimulator) {
  return {
    type,
    name: `${type} by webhook`,
    channel: 'CHAT',
    isAddressCredential: true,
    async startSimulator() {
      const simulator = await startSimulator();
      return { ...simulator, destination: { address: simulator.destinationUrl } };
    },
  };
}

/**
 * - `mismatchedWebhookConfig` makes webhook verification fail. It defaults to `invalidCredentials`.
 * - `signsReceipts: false`: the vendor authenticates a webhook, but not its content.
 * - `hasDeviceEndpoints`: a device chooses the server, so no response is an `account-fault`.
 * - `isAddressCredential`: the address is a secret URL, so a response concerns only that address.
 * - `hasErrorText: false`: the adapter reads only a code from an error.
 */
const ACCOUNTS = [
  { ...surenotify, name: 'surenotify SMS', channel: 'SMS', receiptKinds: SMS_RECEIPT_KINDS, maxBodyLength: 268 },
  { ...surenotify, name: 'surenotify email', channel: 'EMAIL', receiptKinds: ALL_RECEIPT_KINDS },
  { ...line, name: 'line by user id', startSimulator: startLineSimulator },
  {
    ...line,
    name: 'line by phone',
    startSimulator: () => startLineSimulator({ addressBy: 'phone' }),
    to: { address: '+886912345678' },
    recordedAddress: createHash('sha256').update('+886912345678').digest('hex'),
    receiptKinds: ['delivery'],
  },
  {
    type: 'fcm',
    startSimulator: startFcmSimulator,
    channel: 'PUSH',
    invalidCredentials: { privateKey: unrelatedPrivateKey },
    maxBodyLength: 3862,
  },
  {
    type: 'smtp',
    startSimulator: startSmtpSimulator,
    channel: 'EMAIL',
    invalidCredentials: { password: 'another-password' },
  },
  {
    type: 'ses',
    startSimulator: startSesSimulator,
    channel: 'EMAIL',
    invalidCredentials: { secretAccessKey: 'another-key' },
    mismatchedWebhookConfig: { topicArn: 'arn:aws:sns:ap-northeast-1:123456789012:another' },
    reportsDeadAddresses: false,
    receiptKinds: ALL_RECEIPT_KINDS,
  },
  {
    type: 'twilio',
    startSimulator: startTwilioSimulator,
    channel: 'SMS',
    invalidCredentials: { authToken: 'another-token' },
    receiptKinds: SMS_RECEIPT_KINDS,
    maxBodyLength: 1600,
  },
  {
    type: 'http',
    startSimulator: startHttpGatewaySimulator,
    channel: 'PUSH',
    invalidCredentials: { secret: `whsec_${btoa('quite another secret of enough length')}` },
    receiptKinds: ALL_RECEIPT_KINDS,
  },
  {
    type: 'mitake',
    startSimulator: startMitakeSimulator,
    channel: 'SMS',
    invalidCredentials: { password: 'another-password' },
    mismatchedWebhookConfig: { webhookSecret: 'A'.repeat(32) },
    reportsDeadAddresses: false,
    receiptKinds: ['delivery', 'bounce'],
    signsReceipts: false,
    hasErrorText: false,
    maxBodyLength: 160,
  },
  {
    ...emailApi,
    type: 'sendgrid',
    startSimulator: startSendGridSimulator,
    mismatchedWebhookConfig: { webhookPublicKey: generateSendGridKeys().webhookPublicKey },
  },
  {
    ...emailApi,
    type: 'postmark',
    startSimulator: startPostmarkSimulator,
    reportsDeadAddresses: true,
    signsReceipts: false,
  },
  { ...emailApi, type: 'resend', startSimulator: startResendSimulator },
  { ...emailApi, type: 'mailgun', startSimulator: startMailgunSimulator, signsReceipts: false },
  {
    type: 'apns',
    startSimulator: startApnsSimulator,
    channel: 'PUSH',
    to: { address: APNS_TOKEN },
    invalidCredentials: { privateKey: generateApnsKey() },
    maxBodyLength: 3966,
  },
  {
    type: 'webpush',
    startSimulator: startWebPushSimulator,
    channel: 'PUSH',
    recordedAddress: WEB_PUSH_PATH,
    invalidCredentials: generateVAPIDKeys(),
    hasDeviceEndpoints: true,
    maxBodyLength: 3899,
  },
  {
    type: 'slack',
    name: 'slack by bot token',
    startSimulator: startSlackSimulator,
    channel: 'CHAT',
    to: { address: 'C0123456789', subject: 'Payment received' },
    invalidCredentials: { botToken: 'xoxb-another-token' },
    maxBodyLength: 3000,
  },
  { ...defineChatWebhookAccount('slack', startSlackSimulator), maxBodyLength: 3000, hasErrorText: false },
  defineChatWebhookAccount('teams', startTeamsSimulator),
];

test('the suite covers every provider type except log', () => {
  expect(new Set(['log', ...ACCOUNTS.map(({ type }) => type)])).toEqual(new Set(Object.keys(PROVIDER_TYPES)));
});

for (const account of ACCOUNTS) {
  const {
    type,
    name = type,
    channel,
    invalidCredentials,
    mismatchedWebhookConfig = invalidCredentials,
    receiptKinds = [],
    maxBodyLength,
    reportsDeadAddresses = true,
    serverErrorOutcome = 'retryable',
    signsReceipts = true,
    hasDeviceEndpoints = false,
    hasErrorText = true,
    isAddressCredential = false,
  } = account;
  const accountErrorOutcome = hasDeviceEndpoints ? 'permanent' : 'account-fault';
  const wrongUrlOutcome = isAddressCredential ? 'permanent' : accountErrorOutcome;
  const buildRequest = (overrides = {}) => buildSendRequest(channel, { ...account.to, ...overrides });

  async function connect(options = {}) {
    const fixture = await connectToSimulator(type, account.startSimulator(), options);
    // An address that is a URL contains the simulator's port.
    const send = (request) => fixture.gateway.send({ ...request, ...fixture.simulator.destination });
    return { ...fixture, gateway: { ...fixture.gateway, send } };
  }

  async function sendWithBehavior(behavior, options = {}) {
    const fixture = await connect(options);
    fixture.simulator.setBehavior(typeof behavior === 'function' ? behavior : () => behavior);
    return { ...fixture, result: await fixture.gateway.send(buildRequest()) };
  }

  describe(name, () => {
    test('sends one message with its content unchanged', async () => {
      const { simulator, gateway } = await connect();
      const request = buildRequest({ body: 'Lin & Sons <TW> "said" \\ 100% a+b=c\n.\n已收到 🎉 ?x=1&y=2' });
      expect(await gateway.send(request)).toMatchObject({ outcome: 'accepted' });
      expect(simulator.calls).toMatchObject([
        {
          accepted: true,
          address: account.recordedAddress ?? simulator.destination?.address ?? request.address,
          content: request.body,
        },
      ]);
      expect(simulator.calls[0].subject).toBe(request.subject);
    });

    test('sends each of 20 concurrent messages exactly once', async () => {
      const { simulator, gateway } = await connect();
      const bodies = Array.from({ length: 20 }, (_, index) => `Message ${index}`);
      const results = await Promise.all(bodies.map((body) => gateway.send(buildRequest({ body }))));
      expect(results.map(({ outcome }) => outcome)).toEqual(bodies.map(() => 'accepted'));
      expect(simulator.calls.map(({ content }) => content).sort()).toEqual(bodies.sort());
    });

    const failureOutcomes = [
      'retryable',
      'permanent',
      ...(hasDeviceEndpoints || isAddressCredential ? [] : ['account-fault']),
      ...(reportsDeadAddresses ? ['dead-address'] : []),
    ];
    test.each(failureOutcomes)("classifies the vendor's %s error, and sends the next message", async (rejectAs) => {
      const { simulator, gateway, result } = await sendWithBehavior({ rejectAs });
      expect(result).toMatchObject({ outcome: rejectAs, reason: expect.stringMatching(/[a-z]{2,} [a-z]{2,}/i) });
      expect(simulator.calls).toHaveLength(1);
      simulator.setBehavior();
      expect(await gateway.send(buildRequest())).toMatchObject({ outcome: 'accepted' });
    });

    if (isAddressCredential) {
      test('does not classify a URL with a wrong secret as an error of the account', async () => {
        const { simulator, gateway } = await connectToSimulator(type, account.startSimulator());
        const { outcome } = await gateway.send(buildRequest({ address: `${simulator.destinationUrl}x` }));
        expect(outcome).toBeOneOf(['permanent', 'dead-address']);
        expect(simulator.messages).toEqual([]);
      });
    } else {
      test(`classifies invalid credentials as ${accountErrorOutcome} and omits them from the reason`, async () => {
        const { simulator, result } = await sendWithBehavior({}, { config: invalidCredentials });
        expect(result.outcome).toBe(accountErrorOutcome);
        expect(result.reason).not.toContain(Object.values(invalidCredentials)[0]);
        expect(simulator.messages).toEqual([]);
      });
    }

    test('classifies a refused connection as retryable', async () => {
      const { simulator, gateway } = await connect();
      await simulator.close();
      expect(await gateway.send(buildRequest())).toMatchObject({
        outcome: 'retryable',
        reason: expect.stringContaining('ECONNREFUSED'),
      });
    });

    test('does not connect to a private address outside the egress allowlist', async () => {
      const { simulator, result } = await sendWithBehavior({}, { allow: [] });
      expect(result).toEqual({ outcome: accountErrorOutcome, reason: expect.stringContaining('TIDINGS_EGRESS_ALLOW') });
      expect(simulator.calls).toEqual([]);
    });

    test.each(['before-accepting', 'after-accepting'])(
      'classifies a connection dropped %s as unknown and does not resend',
      async (drop) => {
        const { simulator, gateway } = await sendWithBehavior({});
        simulator.setBehavior(() => ({ drop }));
        expect(await gateway.send(buildRequest())).toMatchObject({ outcome: 'unknown' });
        expect(simulator.calls).toHaveLength(2);
      },
    );

    test('classifies a response timeout as unknown', async () => {
      const { simulator, gateway } = await connect({ timeoutMs: 300 });
      simulator.setBehavior(() => ({ stall: NEVER_RESOLVES }));
      // Under load the timeout can expire before the request is sent, which is correctly classified as retryable.
      await expect
        .poll(() => gateway.send(buildRequest()), { timeout: 15_000 })
        .toMatchObject({ outcome: 'unknown', reason: expect.stringContaining('ETIMEDOUT') });
    });

    test('declares idempotent if and only if the gateway deduplicates a resend', async () => {
      const { simulator, provider, config, gateway } = await connect();
      simulator.setBehavior(({ attempt }) => (attempt === 1 ? { drop: 'after-accepting' } : {}));
      const request = buildRequest();
      await gateway.send(request);
      expect(await gateway.send(request)).toMatchObject({ outcome: 'accepted' });
      expect(simulator.messages).toHaveLength(provider.getCapabilities(config, channel).idempotent ? 1 : 2);
    });

    test('declares receipts if and only if the gateway sends them', async () => {
      const { simulator, provider, config, webhookResults } = await sendWithBehavior({});
      await simulator.waitForReceipts();
      expect(webhookResults).toHaveLength(provider.getCapabilities(config, channel).receipts === 'none' ? 0 : 1);
    });

    test('rejects an unknown config field, and lists only config fields as secrets', async () => {
      const { simulator, provider } = await connect();
      expect(provider.config.safeParse({ ...simulator.config, apikey: 'x' }).error.message).toContain('apikey');
      for (const secret of provider.secrets) {
        expect(provider.config.safeParse({ ...simulator.config, [secret]: 'a\r\nb: c' }).error.issues[0].path).toEqual([
          secret,
        ]);
      }
    });

    if (maxBodyLength) {
      test('validates the maximum body length', async () => {
        const { provider, config, gateway } = await connect();
        const longestRequest = buildRequest({ body: 'x'.repeat(maxBodyLength) });
        expect(await gateway.send(longestRequest)).toMatchObject({ outcome: 'accepted' });
        const validateBodyLength = (length) =>
          provider.validateContent(config, channel, buildRequest({ body: 'x'.repeat(length) }));
        expect(validateBodyLength(maxBodyLength)).toBeUndefined();
        expect(validateBodyLength(maxBodyLength + 1)).toMatch(/^The .* the limit is \d+(;|$)/);
      });
    }

    if (channel === 'EMAIL') {
      test('rejects an email without a subject', async () => {
        const { provider, config } = await connect();
        expect(provider.validateContent(config, channel, buildRequest())).toBeUndefined();
        expect(provider.validateContent(config, channel, buildRequest({ subject: ' ' }))).toContain('subject');
      });

      test('sends the full HTML document', async () => {
        const { simulator, gateway } = await connect();
        await gateway.send(buildRequest({ body: '<p>Paid</p>', html: '<html><p>Paid</p></html>' }));
        expect(simulator.messages[0].content).toBe('<html><p>Paid</p></html>');
      });
    }

    if (type !== 'smtp') {
      test.each([
        ['an HTML error page', { status: 502, body: '<html>Bad Gateway</html>' }, serverErrorOutcome],
        ['an empty error', { status: 503, body: '' }, serverErrorOutcome],
        ['an oversized error', { status: 503, body: 'x'.repeat(2_000_000) }, serverErrorOutcome],
        ["a proxy's timeout", { status: 504, body: '<html>Gateway Timeout</html>' }, 'unknown'],
        ['a 400 without details', { status: 400, body: 'null' }, 'permanent'],
        ['a 404', { status: 404, body: 'Not Found' }, hasDeviceEndpoints ? 'dead-address' : wrongUrlOutcome],
        ['a redirect', { status: 307, headers: { location: '/elsewhere' } }, wrongUrlOutcome],
        ['an HTML page with 200', { status: 200, body: '<html>Welcome</html>' }, 'unknown'],
        ['an empty 200', { status: 200, body: '' }, 'unknown'],
        ["another API's JSON with 200", { status: 200, body: '{"hello":"world"}' }, 'unknown'],
        ['an oversized 200', { status: 200, body: `${' '.repeat(2_000_000)}{}` }, 'unknown'],
      ])('classifies %s', async (_label, behavior, outcome) => {
        const { simulator, result } = await sendWithBehavior(behavior);
        expect(result).toMatchObject({ outcome, reason: expect.stringContaining(`HTTP ${behavior.status}`) });
        expect(simulator.calls).toHaveLength(1);
      });

      test('returns Retry-After as retryAfterMs', async () => {
        const { result } = await sendWithBehavior({ status: 429, retryAfter: 7 });
        expect(result).toMatchObject({ outcome: 'retryable', retryAfterMs: 7000 });
      });

      test('redacts a credential that the gateway echoes', async () => {
        const { result } = await sendWithBehavior(
          ({ address, request: { headers, body } }) => {
            const credential = headers['x-api-key'] ?? headers['x-postmark-server-token'] ?? headers.authorization;
            const message = `Refused ${isAddressCredential ? address : (credential ?? body)} here`;
            const error = {
              message,
              Message: message,
              reason: message,
              error: type === 'slack' ? message : { message },
              errors: [{ message }],
            };
            return { status: 403, body: JSON.stringify(error) };
          },
          { config: type === 'http' ? { authorization: 'Bearer own-token' } : {} },
        );
        expect(result.reason).toMatch(hasErrorText ? /Refused (Bearer |Basic )?\[secret\] here$/i : /^HTTP 403$/);
      });
    }

    if (receiptKinds.length > 0) {
      test('parses each receipt kind with the messageId that send returned', async () => {
        const { simulator, result, webhookResults } = await sendWithBehavior({ receipts: receiptKinds });
        await simulator.waitForReceipts();
        const { messageId } = result;
        expect(webhookResults).toMatchObject(
          receiptKinds.map((kind) => ({ status: 'parsed', receipts: [{ messageId, kind }] })),
        );
      });

      test('parses a duplicate receipt as the same occurrence', async () => {
        const { simulator, webhookResults } = await connect();
        const at = new Date();
        await simulator.postReceipt('message-1', 'delivery', at);
        await simulator.postReceipt('message-1', 'delivery', at);
        expect(webhookResults[0].receipts).toHaveLength(1);
        expect(webhookResults[1]).toEqual(webhookResults[0]);
      });

      test("rejects another account's receipt", async () => {
        const { simulator, webhookResults } = await connect({ config: mismatchedWebhookConfig });
        await simulator.postReceipt('message-1', 'delivery');
        expect(webhookResults).toEqual([{ status: 'bad-signature' }]);
      });
    }

    if (receiptKinds.length > 0 && !signsReceipts) {
      test('rejects a receipt without its credential', async () => {
        const { simulator, webhooks, webhookUrl, parseWebhook } = await connect();
        await simulator.postReceipt('message-1', 'delivery');
        const [{ url, body }] = webhooks;
        const anonymousWebhook = { headers: {}, body: body.toString().replace(/"signature":"\w+"/, '"signature":""') };
        expect(await parseWebhook(anonymousWebhook, webhookUrl + new URL(url).search)).toEqual({
          status: 'bad-signature',
        });
      });
    }

    if (receiptKinds.length > 0 && signsReceipts) {
      test('rejects a modified, unsigned or malformed receipt', async () => {
        const { simulator, webhooks, parseWebhook } = await connect();
        await simulator.postReceipt('message-1', 'delivery');
        const [{ headers, body }] = webhooks;
        for (const invalidWebhook of [
          { headers, body: body.toString().replaceAll('message-1', 'message-2') },
          { headers: {}, body: body.toString().replace(/"Signature":"[^"]+"/, '"Signature":""') },
          ...['', 'null', '[]', '{', Buffer.from([0xff, 0])].map((invalidBody) => ({ headers, body: invalidBody })),
        ]) {
          expect(await parseWebhook(invalidWebhook)).toEqual({ status: 'bad-signature' });
        }
      });
    }

    if (receiptKinds.includes('open')) {
      test('parses a later open as a new occurrence', async () => {
        const { simulator, webhookResults } = await connect();
        await simulator.postReceipt('message-1', 'open', new Date('2027-01-01T00:00:00Z'));
        await simulator.postReceipt('message-1', 'open', new Date('2027-01-01T00:00:01Z'));
        expect(webhookResults[1].receipts[0].occurrence).not.toBe(webhookResults[0].receipts[0].occurrence);
      });
    }
  });
}
