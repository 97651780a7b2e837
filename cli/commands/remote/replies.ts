import { printJson, printLines } from '../../terminal.ts';
import { createApiClient } from './api-client.ts';
import { parsePositiveInteger } from './arguments.ts';
import type { ReportOptions } from './reports.ts';
import { printTable } from './tables.ts';

export async function listReplies(
  options: ReportOptions & { party?: string; notification?: string; limit: string },
): Promise<void> {
  const { party: partyId, notification: notificationId } = options;
  const limit = parsePositiveInteger('--limit', options.limit);
  const page = await (await createApiClient()).listReplies({ partyId, notificationId, limit });
  printTable(page, options, ['RECEIVED', 'CHANNEL', 'PARTY', 'NOTIFICATION', 'FROM', 'TEXT'], (reply) => [
    reply.receivedAt,
    reply.channel,
    reply.partyId,
    reply.notificationId,
    reply.from,
    reply.text,
  ]);
}

export async function runEngagement(
  notificationId: string,
  kind: 'seen' | 'clicked' | undefined,
  { json }: ReportOptions,
): Promise<void> {
  const client = await createApiClient();
  const times = await (kind
    ? client.recordEngagement({ notificationId, body: { kind } })
    : client.getEngagements({ notificationId }));
  if (json) printJson(times);
  else printLines(`Seen     ${times.seenAt ?? 'no'}`, `Clicked  ${times.clickedAt ?? 'no'}`);
}
