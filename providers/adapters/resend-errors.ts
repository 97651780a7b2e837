import type { ErrorTable } from '../error-table.ts';

const ACCOUNT_FAULT = { scope: 'account', outcome: 'account-fault' } as const;

/** `code` is the error's `name`. Resend reports a dead address only in an event. */
export const RESEND_ERRORS = {
  // An earlier attempt with this key is in progress, or was processed with other content. Failover could duplicate it.
  keyInUse: {
    code: ['concurrent_idempotent_requests', 'invalid_idempotent_request'],
    scope: 'account',
    outcome: 'unknown',
  },

  // These have the same status as the per-second limit, but last for hours or weeks.
  quotaExceeded: { code: ['daily_quota_exceeded', 'monthly_quota_exceeded'], ...ACCOUNT_FAULT },
  rateLimit: { status: 429, scope: 'account', outcome: 'retryable' },

  invalidKey: { code: /^(?:missing|invalid|restricted|suspended)_api_key$/i, ...ACCOUNT_FAULT },
  invalidSender: { code: 'invalid_from_address', ...ACCOUNT_FAULT },
  // `validation_error` otherwise concerns one message.
  invalidAccountField: { code: 'validation_error', text: /API key is invalid|Invalid `from`/i, ...ACCOUNT_FAULT },
  unverifiedDomain: { status: 403, ...ACCOUNT_FAULT },

  invalidRequest: { status: [400, 413, 422, 451], scope: 'message', outcome: 'failover' },
} satisfies ErrorTable;
