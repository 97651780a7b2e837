import type { ErrorTable } from '../error-table.ts';

const ACCOUNT_FAULT = { scope: 'account', outcome: 'account-fault' } as const;

/** SendGrid has no error codes, so `code` is the error's `field`. It reports a dead address only in an event. */
export const SENDGRID_ERRORS = {
  invalidKeyOrNoCredits: { status: 401, ...ACCOUNT_FAULT },
  forbidden: { status: 403, ...ACCOUNT_FAULT },
  invalidSender: { status: 400, code: /^from\b/, ...ACCOUNT_FAULT },
  rateLimit: { status: 429, scope: 'account', outcome: 'retryable' },
  invalidRequest: { status: [400, 413], scope: 'message', outcome: 'failover' },
} satisfies ErrorTable;
