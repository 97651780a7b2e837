import type { Batch, Client, Notification } from '../../../client/index.ts';
import { pickRichContent, type RichContent } from '../../../domain/channels/rich-content.ts';
import { formatColumns, formatCount, indentLines, printJson, printLines } from '../../terminal.ts';
import { formatEstimateLines, formatFinishTime } from './batch-estimate.ts';
import { createProgressBar } from './progress-bar.ts';

/** Distinct from 1, so that a script can distinguish a failed notification from a failed command. */
export const EXIT_NOT_SENT = 2;

export interface ReportOptions {
  wait?: boolean;
  json?: boolean;
}

export function formatMessageLines(
  heading: string,
  message: { subject?: string | null; body?: string | null } & RichContent,
): string[] {
  const { subject, body } = message;
  const richLines = Object.entries(pickRichContent(message)).map(([field, value]) =>
    indentLines(`${field}: ${JSON.stringify(value)}`),
  );
  return [heading, ...(subject ? [indentLines(`Subject: ${subject}`)] : []), indentLines(body ?? ''), ...richLines, ''];
}

export function formatNotificationLines(notification: Notification): string[] {
  const { notificationNo, notificationId, templateCode, status, failCode, failReason, deliveries } = notification;
  const dueAt = status === 'QUEUED' && (notification.heldUntil ?? notification.sendAt);
  const rows = deliveries.map(({ channel, status, provider, attempts, reason, possibleDuplicate }) => [
    channel,
    status,
    provider ?? '',
    attempts > 0 ? formatCount(attempts, 'attempt') : '',
    [reason, possibleDuplicate && 'possible duplicate'].filter(Boolean).join('; '),
  ]);
  return [
    `${notificationNo}  ${notificationId}  ${templateCode}`,
    status + (failCode ? ` ${failCode}: ${failReason}` : '') + (dueAt ? `, due at ${dueAt}` : ''),
    ...formatColumns(rows).map(indentLines),
  ];
}

function formatBatchCounts({ sent, failed, queued }: Batch): string {
  return Object.entries({ sent, failed, queued })
    .map(([name, count]) => `${count.toLocaleString('en')} ${name}`)
    .join(', ');
}

/** With `wait`, returns the notification once it has a final status. Otherwise returns it unchanged. */
export async function waitForNotificationIfRequested(
  client: Client,
  notification: Notification,
  { wait }: ReportOptions,
): Promise<Notification> {
  if (!wait) return notification;
  if (notification.status === 'QUEUED')
    console.error(`Waiting for ${notification.notificationNo} to complete. Ctrl-C does not cancel it.`);
  const completed = await client.waitForNotification(notification.notificationId);
  if (completed.status === 'FAILED') process.exitCode = EXIT_NOT_SENT;
  return completed;
}

export async function printBatchReport(
  client: Client,
  initialBatch: Batch,
  { wait, json }: ReportOptions,
): Promise<void> {
  let batch = initialBatch;
  if (wait) {
    console.error(`Waiting for batch ${batch.batchId} to complete. Ctrl-C does not cancel it.`);
    const bar = createProgressBar('Sending');
    const onProgress = (current: Batch): void =>
      bar.show(
        current.rows - current.queued,
        current.rows,
        current.state === 'PAUSED'
          ? 'paused'
          : formatBatchCounts(current) + (current.estimate ? `, until ${formatFinishTime(current.estimate)}` : ''),
      );
    batch = await client.waitForBatch(batch.batchId, { onProgress }).finally(bar.clear);
    if (batch.failed > 0) process.exitCode = EXIT_NOT_SENT;
  }
  if (json) printJson(batch);
  else
    printLines(
      `Batch ${batch.batchId}  ${batch.templateCode}`,
      `${batch.state}: ${formatCount(batch.rows, 'row')}, ${formatBatchCounts(batch)}`,
      ...formatEstimateLines(batch.estimate),
    );
}
