import { WEBHOOK_STATUS_ERRORS } from '../chat-webhooks.ts';
import type { ErrorTable } from '../error-table.ts';

/** `chat.postMessage` returns most errors with status 200. Any other code is permanent. */
export const SLACK_API_ERRORS = {
  archivedChannel: { code: 'is_archived', scope: 'address', outcome: 'dead-address' },
  // Another provider's workspace or app may have access.
  inaccessibleChannel: {
    code: /^(?:channel_not_found|not_in_channel|messages_tab_disabled|restricted_action\w*)$/,
    scope: 'message',
    outcome: 'failover',
  },
  // Slack allows about one message per second in each channel.
  rateLimit: { code: ['ratelimited', 'rate_limited'], scope: 'message', outcome: 'retryable' },
  rateLimitStatus: { status: 429, scope: 'message', outcome: 'retryable' },
  invalidToken: {
    code: [
      'not_authed',
      'invalid_auth',
      'account_inactive',
      'token_revoked',
      'token_expired',
      'not_allowed_token_type',
    ],
    scope: 'account',
    outcome: 'account-fault',
  },
  missingPermission: {
    code: [
      'missing_scope',
      'no_permission',
      'accesslimited',
      'ekm_access_denied',
      'team_access_not_granted',
      'message_limit_exceeded',
    ],
    scope: 'account',
    outcome: 'account-fault',
  },
  unavailable: {
    code: ['service_unavailable', 'request_timeout', 'org_login_required', 'team_added_to_org'],
    scope: 'account',
    outcome: 'retryable',
  },
  // Slack says that part of the operation may have succeeded.
  internalError: { code: ['internal_error', 'fatal_error'], scope: 'account', outcome: 'unknown' },
  invalidMessage: { status: 200, code: /^\w+$/, scope: 'message', outcome: 'permanent' },
} satisfies ErrorTable;

/** An incoming webhook returns its error code as the whole body. */
export const SLACK_WEBHOOK_ERRORS = {
  removedWebhook: {
    code: [
      'no_service',
      'no_active_hooks',
      'invalid_token',
      'no_team',
      'team_disabled',
      'channel_not_found',
      'channel_is_archived',
    ],
    scope: 'address',
    outcome: 'dead-address',
  },
  ...WEBHOOK_STATUS_ERRORS,
} satisfies ErrorTable;
