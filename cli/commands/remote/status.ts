import type { Client, Notification, Overview, Provider, TimelineItem } from '../../../client/index.ts';
import { formatColumns, indentLines, printJson, printLines } from '../../terminal.ts';
import { createApiClient, ignoreStatusCodes } from './api-client.ts';
import {
  formatNotificationLines,
  printBatchReport,
  type ReportOptions,
  waitForNotificationIfRequested,
} from './reports.ts';

const RECENT_NOTIFICATION_LIMIT = 5;

function formatSection(title: string, rows: string[][]): string[] {
  return rows.length === 0 ? [] : ['', title, ...formatColumns(rows).map(indentLines)];
}

function formatVolume({ buckets }: Overview): string {
  const lowerBoundPrefix = buckets.some(({ capped }) => capped) ? 'at least ' : '';
  const counts = (['sent', 'failed', 'queued'] as const).map(
    (name) => `${buckets.reduce((sum, bucket) => sum + bucket[name], 0).toLocaleString('en')} ${name}`,
  );
  return lowerBoundPrefix + counts.join(', ');
}

function toBacklogRows({ backlog }: Overview): string[][] {
  return backlog
    .filter(({ waiting, scheduled, started }) => waiting + scheduled + started > 0)
    .map(({ priority, waiting, scheduled, started, oldestWaitMs, capped }) => [
      priority + (capped ? ', at least' : ''),
      `${waiting} waiting${oldestWaitMs ? ` for up to ${Math.round(oldestWaitMs / 1000)} s` : ''}`,
      `${started} started`,
      `${scheduled} scheduled`,
    ]);
}

function toProviderRow({ name, type, channels, health }: Provider): string[] {
  return [name, type, channels.join(','), health.problems.join(', ') || health.status];
}

async function printTenantReport(client: Client, { json }: ReportOptions): Promise<void> {
  const [tenant, overview, { items: latest }, providers] = await Promise.all([
    client.getOwnTenant(),
    client.getOverview({ window: '24h' }),
    client.listNotifications({ limit: RECENT_NOTIFICATION_LIMIT }),
    // Listing providers needs the `manage` scope; a read-only key still gets the other sections.
    client.listProviders().catch(ignoreStatusCodes(403)),
  ]);
  if (json) return printJson({ tenant, overview, latest, providers: providers?.items });
  printLines(
    `${tenant.brand} (${tenant.slug}), last 24 hours: ${formatVolume(overview)}`,
    ...formatSection(
      'Failures',
      overview.failures.map(({ failCode, count }) => [failCode, String(count)]),
    ),
    ...formatSection('Backlog', toBacklogRows(overview)),
    ...formatSection('Providers', providers?.items.map(toProviderRow) ?? []),
    ...formatSection(
      'Latest',
      latest.map((notification) => [
        notification.notificationNo,
        notification.createdAt,
        notification.templateCode,
        notification.status,
        notification.failCode ?? '',
      ]),
    ),
  );
}

function getTimelineDetails(item: TimelineItem): (string | null | undefined)[] {
  switch (item.type) {
    case 'attempt':
      return [item.channel, item.provider, item.outcome, item.reason];
    case 'receipt':
      return [item.channel, item.kind, item.reason];
    case 'delivery':
      return [item.channel, item.status, item.reason];
    case 'copy':
      return [item.channel, item.outcome, item.reason];
    case 'held':
      return [`until ${item.until}`];
    case 'cancel':
      return [
        ...item.stopped.map((channel) => `${channel} stopped`),
        ...item.tooLate.map((channel) => `${channel} too late`),
      ];
    case 'failed':
      return [item.failCode];
    default:
      return [];
  }
}

async function findNotification(client: Client, reference: string): Promise<Notification | undefined> {
  if (!/^NOTIF/i.test(reference))
    return client.getNotification({ notificationId: reference }).catch(ignoreStatusCodes(404));
  return (await client.listNotifications({ notificationNo: reference.toUpperCase() })).items[0];
}

export async function runStatus(reference: string | undefined, options: ReportOptions): Promise<void> {
  if (reference === undefined && options.wait) throw new Error('--wait requires a notification or batch id');
  const client = await createApiClient();
  if (reference === undefined) return printTenantReport(client, options);

  const found = await findNotification(client, reference);
  if (!found) {
    const batch = await client.getBatch({ batchId: reference }).catch(ignoreStatusCodes(400, 404));
    if (!batch) throw new Error(`No notification or batch found with id or number ${reference}`);
    return printBatchReport(client, batch, options);
  }
  const notification = await waitForNotificationIfRequested(client, found, options);
  const { items: timeline } = await client.listTimeline({ notificationId: notification.notificationId });
  if (options.json) return printJson({ ...notification, timeline });
  const rows = timeline.map((item) => [item.at, item.type, getTimelineDetails(item).filter(Boolean).join(', ')]);
  printLines(...formatNotificationLines(notification), ...formatSection('Timeline', rows));
}
