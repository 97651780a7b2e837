import { apiKeyRoutes } from './resources/api-keys/routes.ts';
import { attachmentRoutes } from './resources/attachments/routes.ts';
import { auditRoutes } from './resources/audit/routes.ts';
import { batchRoutes } from './resources/batches/routes.ts';
import { deadLetterRoutes } from './resources/dead-letters/routes.ts';
import { directoryRoutes } from './resources/directory/routes.ts';
import { engagementRoutes } from './resources/engagements/routes.ts';
import { eventRouteRoutes } from './resources/event-routes/routes.ts';
import { eventRoutes } from './resources/events/routes.ts';
import { inboxRoutes } from './resources/inbox/routes.ts';
import { journeyRunRoutes } from './resources/journey-runs/routes.ts';
import { journeyRoutes } from './resources/journeys/routes.ts';
import { notificationRoutes } from './resources/notifications/routes.ts';
import { overviewRoutes } from './resources/overview/routes.ts';
import { preferenceRoutes } from './resources/preferences/routes.ts';
import { providerRoutes } from './resources/providers/routes.ts';
import { recipientRoutes } from './resources/recipients/routes.ts';
import { replyRoutes } from './resources/replies/routes.ts';
import { retentionRoutes } from './resources/retention/routes.ts';
import { searchRoutes } from './resources/searches/routes.ts';
import { suppressionRoutes } from './resources/suppressions/routes.ts';
import { templateRoutes } from './resources/templates/routes.ts';
import { tenantRoutes } from './resources/tenants/routes.ts';
import { webhookEndpointRoutes } from './resources/webhook-endpoints/routes.ts';
import type { Route } from './route.ts';

/** Routes by OpenAPI tag. Express matches in registration order, so the most frequently called come first. */
export const ROUTES_BY_TAG: Record<string, readonly Route[]> = {
  Notifications: notificationRoutes,
  Events: eventRoutes,
  Inbox: inboxRoutes,
  'Journey runs': journeyRunRoutes,
  Journeys: journeyRoutes,
  Engagements: engagementRoutes,
  Replies: replyRoutes,
  Recipients: recipientRoutes,
  Preferences: preferenceRoutes,
  Batches: batchRoutes,
  Attachments: attachmentRoutes,
  Directory: directoryRoutes,
  Providers: providerRoutes,
  Suppressions: suppressionRoutes,
  Templates: templateRoutes,
  Routes: eventRouteRoutes,
  'Dead letters': deadLetterRoutes,
  'Webhook endpoints': webhookEndpointRoutes,
  Retention: retentionRoutes,
  Searches: searchRoutes,
  Overview: overviewRoutes,
  Audit: auditRoutes,
  'API keys': apiKeyRoutes,
  Tenants: tenantRoutes,
};

export const ROUTES: readonly Route[] = Object.values(ROUTES_BY_TAG).flat();

/** Sorts static paths first, so that a path parameter never captures a segment such as `search`. */
export function groupRoutesByPath(): [string, Route[]][] {
  const paths = [...new Set(ROUTES.map(({ path }) => path))];
  return paths
    .sort((left, right) => Number(left.includes(':')) - Number(right.includes(':')))
    .map((path) => [path, ROUTES.filter((route) => route.path === path)]);
}
