import { expect, test } from 'vitest';
import { recordFetchResult } from '../../../domain/notification/lifecycle/attachment-fetch.ts';
import { decideNextSendAction } from '../../../domain/notification/lifecycle/next-send-action.ts';
import { EMAIL_FIELDS } from '../../../domain/providers/capabilities.ts';
import { createNotificationFixture } from '../../support/notification-fixture.ts';
import { buildCandidate, buildFailoverContext } from '../../support/provider-candidate.ts';

const URL_ATTACHMENT = { filename: 'a.pdf', contentType: 'application/pdf', url: 'https://files.example.com/a' };
const buildFetchResult = (attachmentId, size) => ({ attachmentId, size, sha256: 'hash' });

function createEmailFixture(parts) {
  const fixture = createNotificationFixture(['EMAIL']);
  const { unitOfWork } = fixture;
  const delivery = fixture.getDelivery('EMAIL');
  unitOfWork.setMessage(delivery, { ...unitOfWork.getMessage(delivery), ...parts });
  const candidates = [10, 20].map((maxAttachmentBytes) =>
    buildCandidate(`limit-${maxAttachmentBytes}`, {
      capabilities: { receipts: 'none', idempotent: false, fields: EMAIL_FIELDS, maxAttachmentBytes },
    }),
  );
  const decideAction = (overrides) =>
    decideNextSendAction(unitOfWork, delivery, buildFailoverContext(candidates, overrides));
  return { ...fixture, delivery, decideAction };
}

test('the size of the first fetched content selects the provider, and the lease follows the preparation', () => {
  const { unitOfWork, delivery, decideAction } = createEmailFixture({ attachments: [URL_ATTACHMENT] });
  expect(decideAction().kind).toBe('prepare-email');
  recordFetchResult(unitOfWork, delivery, 0, buildFetchResult('first', 11));
  recordFetchResult(unitOfWork, delivery, 0, buildFetchResult('second', 1));
  expect([decideAction({ isEmailPrepared: () => false }).kind, delivery.leaseId]).toEqual(['prepare-email', null]);
  expect(decideAction()).toMatchObject({
    account: { name: 'limit-20' },
    message: { attachments: [{ attachmentId: 'first' }] },
  });
});

test('a fetch that keeps failing consumes no attempt, is recorded once, and ends when the delivery expires', () => {
  const { unitOfWork, delivery, decideAction } = createEmailFixture({ attachments: [URL_ATTACHMENT] });
  while (decideAction().kind === 'prepare-email') {
    recordFetchResult(unitOfWork, delivery, 0, { reason: 'HTTP 503' });
    unitOfWork.now = delivery.retryAt;
  }
  expect(delivery).toMatchObject({ failCode: 'EXPIRED', attempts: 0, reason: expect.stringContaining('HTTP 503') });
  expect(unitOfWork.timeline.map(({ status }) => status)).toEqual(['PENDING', 'FAILED']);
});

test('an email that is redirected to a test recipient loses its copies', () => {
  const email = { cc: ['cc@example.com'], bcc: ['bcc@example.com'], replyTo: 'help@example.com' };
  const { decideAction } = createEmailFixture({ email });
  const testRecipients = { EMAIL: { field: 'email', address: 'email@example.com' } };
  expect(decideAction({ testRecipients }).kind).toBe('reload');
  expect(decideAction({ testRecipients }).message.email).toEqual({ replyTo: email.replyTo });
});

test('a dead main address fails an email with copies, and suppresses only that address', () => {
  const { unitOfWork, delivery, runAttempt } = createEmailFixture({ email: { cc: ['cc@example.com'] } });
  runAttempt('EMAIL', { outcome: 'dead-address', reason: 'No such user', address: 'Email@example.com' });
  expect(delivery.failCode).toBe('REJECTED');
  expect(unitOfWork.suppressions).toMatchObject([{ address: 'email@example.com' }]);
});
