import { z } from 'zod';
import type { MessageContent } from '../domain/channels/message-content.ts';
import { isWithinDomain } from '../domain/providers/links.ts';
import type { ErrorTable } from './error-table.ts';

/** The hosts to which a provider posts. They also tell one vendor's webhook URLs from another's. */
export function createWebhookHostsSchema(defaultHosts: string[]): z.ZodType<string[]> {
  const hostSchema = z
    .string()
    .toLowerCase()
    .regex(/^(?=.{1,253}$)[a-z\d-]+(?:\.[a-z\d-]+)+$/, 'must be a host name, such as "hooks.example.com"');
  return z
    .array(hostSchema)
    .max(20)
    .default(defaultHosts)
    .describe('The hosts, with their subdomains, of the webhook URLs that this provider serves');
}

export function isWebhookOnHosts(address: string, hosts: readonly string[]): boolean {
  const hostname = URL.parse(address)?.hostname;
  return hostname !== undefined && hosts.some((host) => isWithinDomain(hostname, host));
}

/** The parts of a webhook URL that an error text may echo: the whole, then each long segment and parameter. */
export function listWebhookSecrets(webhookUrl: string): string[] {
  const { pathname, searchParams } = new URL(webhookUrl);
  return [webhookUrl, ...[...pathname.split('/'), ...searchParams.values()].filter((part) => part.length >= 16)];
}

/** Each destination has its own URL, so its errors must not pause the provider for the other destinations. */
export const WEBHOOK_STATUS_ERRORS = {
  rateLimit: { status: 429, scope: 'message', outcome: 'retryable' },
  unusableWebhook: {
    status: [301, 302, 303, 307, 308, 401, 402, 403, 404, 405, 407, 410],
    scope: 'message',
    outcome: 'permanent',
  },
} satisfies ErrorTable;

/** A chat client has no origin to resolve a path against. Returns an error message that names the field. */
export function validateAbsoluteLinks({ url, actions = [] }: MessageContent): string | undefined {
  const index = actions.findIndex((action) => action.url.startsWith('/'));
  const field = url?.startsWith('/') ? 'url' : index >= 0 && `actions.${index}.url`;
  return field ? `The ${field} is a path, and a chat message requires an absolute URL` : undefined;
}
