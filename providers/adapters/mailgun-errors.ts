import type { ErrorTable } from '../error-table.ts';

const ACCOUNT_FAULT = { scope: 'account', outcome: 'account-fault' } as const;

/** Mailgun has no error codes, and reports a dead address only in an event. */
export const MAILGUN_ERRORS = {
  // A sandbox domain or a free account can send only to its authorized recipients.
  unauthorizedRecipient: { text: /authorized recipients/i, scope: 'message', outcome: 'failover' },
  sendingLimit: { text: /(?:recipient|request|bytes) limit.* exceeded/i, scope: 'account', outcome: 'retryable' },
  rateLimit: { status: 429, scope: 'account', outcome: 'retryable' },

  domainDisabled: { text: /is not allowed to send/i, ...ACCOUNT_FAULT },
  invalidSender: { status: 400, text: /^'?from'? parameter/i, ...ACCOUNT_FAULT },
  invalidKey: { status: [401, 403], ...ACCOUNT_FAULT },
  domainNotFound: { status: 404, ...ACCOUNT_FAULT },
  // Mailgun answers an unknown path with this text and status 200.
  unknownPath: { status: 200, text: /^Mailgun Magnificent API/, ...ACCOUNT_FAULT },

  invalidRequest: { status: [400, 413], scope: 'message', outcome: 'failover' },
} satisfies ErrorTable;
