import type { ErrorTable } from '../error-table.ts';

const ACCOUNT_FAULT = { scope: 'account', outcome: 'account-fault' } as const;

/** `code` is Postmark's `ErrorCode`. Most arrive with HTTP status 422. */
export const POSTMARK_ERRORS = {
  inactiveRecipient: { code: '406', text: /\[recipient\]/, scope: 'address', outcome: 'dead-address' },

  invalidToken: { code: '10', ...ACCOUNT_FAULT },
  invalidServer: { code: '422', ...ACCOUNT_FAULT },
  unauthorizedIpAddress: { code: '1480', ...ACCOUNT_FAULT },
  invalidSender: { code: '300', text: /^(?:Invalid|Error parsing) 'From'/, ...ACCOUNT_FAULT },
  unconfirmedSender: { code: ['400', '401'], ...ACCOUNT_FAULT },
  noCredits: { code: '405', ...ACCOUNT_FAULT },
  accountNotApproved: { code: ['412', '413'], ...ACCOUNT_FAULT },
  invalidMessageStream: { code: ['1235', '1236'], ...ACCOUNT_FAULT },

  maintenance: { code: '100', scope: 'account', outcome: 'retryable' },
  rateLimit: { status: 429, scope: 'account', outcome: 'retryable' },

  // Includes a forbidden attachment type, and an address that only Postmark refuses.
  invalidRequest: { status: [413, 422], scope: 'message', outcome: 'failover' },
} satisfies ErrorTable;
