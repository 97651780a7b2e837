import { parseDurationMs } from '../../lib/durations.ts';
import type { Channel } from '../channels/channels.ts';
import type { Execution, Mode, Priority } from '../notification/notification.ts';
import type { NotificationRequest } from '../notification/request.ts';
import type { TemplatePolicy } from '../templates/template-policy.ts';

const DEFAULT_LIFETIME = '24h';
const SENSITIVE_LIFETIME = '10m';

/** The effective settings of one notification. */
export interface DeliveryOptions {
  mode: Mode;
  priority: Priority;
  sensitive: boolean;
  mandatory: boolean;
  category?: string;
  /** The request's `preferredChannels`. */
  namedChannels: Channel[];
  /** The time from release to expiry, unless the request has `expiresAt`. */
  lifetimeMs: number;
}

export function resolveExecution(
  batchExecution: Execution | undefined,
  policy: TemplatePolicy,
  isBatch: boolean,
): Execution {
  return batchExecution ?? policy.execution ?? (isBatch ? 'grouped' : 'individual');
}

/** The request overrides the template's policy, which overrides the defaults. */
export function resolveDeliveryOptions(request: NotificationRequest, policy: TemplatePolicy): DeliveryOptions {
  const { sensitive = false, mandatory = false, category } = policy;
  return {
    mode: request.mode ?? policy.mode ?? 'all',
    priority: request.priority ?? policy.priority ?? (sensitive ? 'critical' : 'normal'),
    sensitive,
    mandatory,
    category,
    namedChannels: request.preferredChannels ?? [],
    lifetimeMs: parseDurationMs(policy.expiresAfter ?? (sensitive ? SENSITIVE_LIFETIME : DEFAULT_LIFETIME)),
  };
}
