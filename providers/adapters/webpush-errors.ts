import type { ErrorTable } from '../error-table.ts';

/** From RFC 8030 and RFC 8292. A device chooses its push service, so no error has the scope of the account. */
export const WEB_PUSH_ERRORS = {
  expiredSubscription: { status: [404, 410], scope: 'address', outcome: 'dead-address' },
  // The subscription may be restricted to the VAPID key of another provider.
  vapidRejected: { status: [401, 403], scope: 'message', outcome: 'failover' },
  invalidRequest: { status: [400, 413], scope: 'message', outcome: 'permanent' },
  // Microsoft's service reports its rate limit as 406.
  rateLimit: { status: [406, 429], scope: 'message', outcome: 'retryable' },
} satisfies ErrorTable;
