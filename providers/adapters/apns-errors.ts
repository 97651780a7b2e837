import type { ErrorTable } from '../error-table.ts';

const ACCOUNT_FAULT = { scope: 'account', outcome: 'account-fault' } as const;

/** `code` is the response's `reason`. */
export const APNS_ERRORS = {
  unregistered: { code: ['Unregistered', 'ExpiredToken'], scope: 'address', outcome: 'dead-address' },

  // The token may belong to another app or to the other environment, so neither error suppresses it.
  foreignToken: { code: ['BadDeviceToken', 'DeviceTokenNotForTopic'], scope: 'message', outcome: 'failover' },
  invalidPayload: { code: ['PayloadTooLarge', 'PayloadEmpty'], scope: 'message', outcome: 'permanent' },
  deviceRateLimit: { code: 'TooManyRequests', scope: 'message', outcome: 'retryable' },

  staleProviderToken: {
    code: ['ExpiredProviderToken', 'TooManyProviderTokenUpdates'],
    scope: 'account',
    outcome: 'retryable',
  },
  unavailable: {
    code: ['IdleTimeout', 'InternalServerError', 'ServiceUnavailable', 'Shutdown'],
    scope: 'account',
    outcome: 'retryable',
  },

  invalidTopic: { code: ['BadTopic', 'MissingTopic', 'TopicDisallowed'], ...ACCOUNT_FAULT },
  invalidKey: { status: 403, ...ACCOUNT_FAULT },
} satisfies ErrorTable;
