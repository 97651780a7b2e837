import * as fc from 'fast-check';
import PostalMime from 'postal-mime';
import { describe, expect, test } from 'vitest';
import { attachmentShape } from '../../../domain/attachments/attachment.ts';
import { buildMimeMessage } from '../../../providers/mime-message.ts';
import { buildSendRequest, connectToSimulator } from '../../simulators/provider-fixture.ts';
import { buildSesError, buildSnsWebhook, startSesSimulator } from '../../simulators/ses.ts';
import { formatUnverifiedIdentities } from '../../simulators/ses-messages.ts';
import { startSmtpSimulator } from '../../simulators/smtp.ts';
import { getFuzzOptions } from '../../support/fuzz.ts';

const [MAIN, CC, BCC] = ['mei@example.com', 'cc@example.com', 'bcc@example.com'];
const EMAIL_OPTIONS = { cc: [CC], bcc: [BCC], replyTo: 'help@example.com' };
const ATTACHMENTS = [
  {
    filename: '二〇二七年一月份信用卡電子帳單（林美玲，末四碼 4242）.pdf',
    contentType: 'application/pdf',
    content: Buffer.from(Array.from({ length: 70_000 }, (_, index) => (index * 7) % 256)),
  },
  { filename: 'a "b"; c.csv', contentType: 'text/csv', content: Buffer.from('lf\ncrlf\r\n.\r\ncr\r trailing \n') },
];

const parseAttachments = ({ attachments }) =>
  attachments.map(({ filename, mimeType, content }) => ({
    filename,
    contentType: mimeType,
    content: Buffer.from(content),
  }));

/** postal-mime shares no code with nodemailer, which builds the message. */
async function expectCompleteEmail(rawMessage) {
  const email = await PostalMime.parse(rawMessage);
  expect(parseAttachments(email)).toEqual(ATTACHMENTS);
  expect(email).toMatchObject({
    to: [{ address: MAIN }],
    cc: [{ address: CC }],
    replyTo: [{ address: 'help@example.com' }],
  });
  expect([email.html.trim(), email.text.trim()]).toEqual(['We have received NT$150.', 'We have received NT$150.']);
  expect(rawMessage).toMatch(/^\p{ASCII}*$/u);
  expect(rawMessage).not.toContain(BCC);
}

test('an independent parser reads back any valid file name and any content', async () => {
  const filenames = fc
    .string({ unit: fc.constantFrom(...'ab.帳單😀 ";=?%*\'()é'), minLength: 1, maxLength: 120 })
    .filter((filename) => attachmentShape.filename.safeParse(filename).success)
    .map((filename) => attachmentShape.filename.parse(filename));
  const contentTypes = fc.constantFrom('application/pdf', 'text/plain', 'text/html', 'image/png');
  const contents = fc.uint8Array({ minLength: 1, maxLength: 300 }).map((bytes) => Buffer.from(bytes));
  const attachmentLists = fc.array(fc.record({ filename: filenames, contentType: contentTypes, content: contents }), {
    minLength: 1,
    maxLength: 3,
  });
  await fc.assert(
    fc.asyncProperty(attachmentLists, async (attachments) => {
      const request = buildSendRequest('EMAIL', { attachments });
      const email = await PostalMime.parse(await buildMimeMessage({ fromAddress: 'bank@example.com' }, request));
      expect(parseAttachments(email)).toEqual(attachments);
    }),
    getFuzzOptions(15),
  );
});

describe.each([
  ['with', {}],
  ['without', { hidePIPELINING: true }],
])('smtp, %s pipelining', (_label, serverOptions) => {
  const connect = () => connectToSimulator('smtp', startSmtpSimulator(serverOptions));
  const request = buildSendRequest('EMAIL', { ...EMAIL_OPTIONS, attachments: ATTACHMENTS });

  test('sends attachments byte for byte, and bcc only in the envelope', async () => {
    const { simulator, gateway } = await connect();
    expect(await gateway.send(request)).toEqual({ outcome: 'accepted', requestId: request.idempotencyKey });
    const { body, recipients } = simulator.messages[0].request;
    expect(recipients).toEqual([MAIN, CC, BCC]);
    await expectCompleteEmail(body);
  });

  test('reports rejected copies with the acceptance', async () => {
    const { simulator, gateway } = await connect();
    simulator.rejectRecipient(CC, '550 5.1.1 No such user');
    simulator.rejectRecipient(BCC, '452 4.2.2 Over quota');
    expect(await gateway.send(request)).toMatchObject({
      outcome: 'accepted',
      rejectedCopies: [
        { address: CC, reason: '550 5.1.1 No such user', isDeadAddress: true },
        { address: BCC, reason: '452 4.2.2 Over quota', isDeadAddress: false },
      ],
    });
    expect(simulator.messages[0].request.recipients).toEqual([MAIN]);
  });

  test.each([
    ['550 5.1.1 No such user', undefined, 'dead-address'],
    ['450 4.2.0 Greylisted', undefined, 'retryable'],
    ['450 4.2.0 Greylisted', '550 5.1.1 No such user', 'retryable'],
    ['550 5.1.1 No such user', '450 4.2.0 Greylisted', 'dead-address'],
  ])('sends to nobody if the main recipient gets %s and the copies %s', async (mainReply, copyReply, outcome) => {
    const { simulator, gateway } = await connect();
    simulator.rejectRecipient(MAIN, mainReply);
    simulator.rejectCommand('RCPT TO', copyReply);
    expect(await gateway.send(request)).toMatchObject({ outcome, reason: mainReply, address: MAIN });
    simulator.rejectRecipient(MAIN);
    simulator.rejectCommand('RCPT TO');
    expect(await gateway.send(request)).toMatchObject({ outcome: 'accepted' });
    expect(simulator.calls).toHaveLength(1);
  });
});

describe('ses', () => {
  const connect = () => connectToSimulator('ses', startSesSimulator());
  const destination = { ToAddresses: [MAIN], CcAddresses: [CC], BccAddresses: [BCC] };

  test('sends copies and reply-to as fields, and attachments as a raw message', async () => {
    const { simulator, gateway } = await connect();
    await gateway.send(buildSendRequest('EMAIL', EMAIL_OPTIONS));
    await gateway.send(buildSendRequest('EMAIL', { ...EMAIL_OPTIONS, attachments: ATTACHMENTS }));
    const [simple, raw] = simulator.messages.map(({ request }) => JSON.parse(request.body));
    expect(simple).toMatchObject({ Destination: destination, ReplyToAddresses: ['help@example.com'] });
    expect(raw.Destination).toEqual(destination);
    await expectCompleteEmail(Buffer.from(raw.Content.Raw.Data, 'base64').toString());
  });

  test('an unverified copy in the sandbox is not an account error', async () => {
    const { simulator, gateway } = await connect();
    simulator.setBehavior(() => buildSesError(400, 'MessageRejected', formatUnverifiedIdentities(`${CC}, ${BCC}`)));
    expect(await gateway.send(buildSendRequest('EMAIL', EMAIL_OPTIONS))).toMatchObject({
      outcome: 'retryable',
      isMessageScoped: true,
    });
  });

  const bouncedRecipients = [
    { emailAddress: CC, status: '5.1.1' },
    { emailAddress: BCC, status: '5.7.1' },
  ];
  const buildComplaint = (...addresses) => ({
    eventType: 'Complaint',
    complaint: { complainedRecipients: addresses.map((emailAddress) => ({ emailAddress })) },
  });

  test.each([
    [{ eventType: 'Delivery', delivery: { recipients: [MAIN, CC] } }, [`delivery ${MAIN}`, `delivery ${CC}`]],
    [
      { eventType: 'Bounce', bounce: { bounceType: 'Permanent', bouncedRecipients } },
      [`permanent-bounce ${CC}`, `bounce ${BCC}`],
    ],
    [buildComplaint(CC), [`complaint ${CC}`]],
    [buildComplaint(MAIN, CC), ['complaint undefined']],
    [{ eventType: 'Reject', reject: { reason: 'Bad content' } }, [MAIN, CC, BCC].map((address) => `bounce ${address}`)],
    [{ eventType: 'Open' }, ['open undefined']],
  ])('an event has one receipt for each recipient that it identifies: %j', async (event, expected) => {
    const { parseWebhook } = await connect();
    const Message = JSON.stringify({ ...event, mail: { messageId: 'm-1', destination: [MAIN, CC, BCC] } });
    const { receipts } = await parseWebhook(buildSnsWebhook({ Message }));
    expect(receipts.map(({ kind, address }) => `${kind} ${address}`)).toEqual(expected);
  });
});
