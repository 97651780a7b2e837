import type { ErrorTable } from '../error-table.ts';

const ACCOUNT_FAULT = { scope: 'account', outcome: 'account-fault' } as const;

/** `code` is Mitake's `statuscode`, which arrives with HTTP status 200. */
export const MITAKE_ERRORS = {
  invalidContent: { code: ['u', '5'], scope: 'message', outcome: 'permanent' },
  expired: { code: ['t', '8'], scope: 'message', outcome: 'permanent' },
  stopped: { code: ['7', '9'], scope: 'message', outcome: 'permanent' },
  // No proof that the number is unreachable: it may be in a country that this account does not serve.
  invalidNumber: { code: ['v', '6'], scope: 'message', outcome: 'failover' },
  invalidRequest: { code: ['x', 'y'], scope: 'message', outcome: 'failover' },

  systemError: { code: '*', scope: 'account', outcome: 'retryable' },
  servicePaused: { code: ['a', 'b', 'r'], scope: 'account', outcome: 'retryable' },
  tooManyConnections: { code: 'l', scope: 'account', outcome: 'retryable' },

  invalidCredentials: { code: ['c', 'd', 'e'], ...ACCOUNT_FAULT },
  accountDisabled: { code: ['f', 'h'], ...ACCOUNT_FAULT },
  unregisteredIpAddress: { code: 'k', ...ACCOUNT_FAULT },
  passwordExpired: { code: ['m', 'n'], ...ACCOUNT_FAULT },
  apiNotEnabled: { code: 'p', ...ACCOUNT_FAULT },
  billingFailed: { code: 's', ...ACCOUNT_FAULT },
} satisfies ErrorTable;

/** Mitake's own error text is optional, and can be in Big5. */
const STATUS_DESCRIPTIONS = new Map(
  Object.entries({
    5: 'the content is invalid',
    6: 'the number is wrong',
    7: 'SMS is disabled for the number',
    8: 'not delivered before it expired',
    9: 'the message was cancelled',
    '*': 'system error',
    a: 'sending is paused',
    b: 'sending is paused',
    c: 'the username is missing',
    d: 'the password is missing',
    e: 'the username or password is wrong',
    f: 'the account has expired',
    h: 'the account is disabled',
    k: 'the source IP address is not registered',
    l: 'the account has too many connections',
    m: 'the password must be changed',
    n: 'the password has expired',
    p: 'the API is not enabled for the account',
    r: 'the service is paused',
    s: 'billing failed; check the balance',
    t: 'the message has expired',
    u: 'the text is empty',
    v: 'the mobile number is invalid',
    x: 'the request is too large',
    y: 'a parameter is invalid',
  }),
);

export function describeMitakeStatus(code: string): string {
  return `statuscode ${code}, ${STATUS_DESCRIPTIONS.get(code) ?? 'which is not documented'}`;
}
