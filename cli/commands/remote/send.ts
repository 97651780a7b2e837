import type { Client, NotificationRequest } from '../../../client/index.ts';
import { formatCount, printJson, printLines } from '../../terminal.ts';
import { createApiClient, throwWithRetryKey } from './api-client.ts';
import { buildRecipientFields, type RecipientOptions } from './arguments.ts';
import {
  formatMessageLines,
  formatNotificationLines,
  type ReportOptions,
  waitForNotificationIfRequested,
} from './reports.ts';

/** Options shared by single and CSV sends. */
export interface SharedOptions extends ReportOptions {
  channels?: string;
  language?: string;
  mode?: NonNullable<NotificationRequest['mode']>;
  sendAt?: string;
  expiresAt?: string;
  key?: string;
  dryRun?: boolean;
}

interface SendOptions extends SharedOptions, RecipientOptions {
  priority?: NotificationRequest['priority'];
}

/** Does not validate: the API reports unknown channels. */
export function parseChannels({
  channels,
}: SharedOptions): NonNullable<NotificationRequest['preferredChannels']> | undefined {
  return channels?.toUpperCase().split(/\s*,\s*/) as ReturnType<typeof parseChannels>;
}

function buildRequest(templateCode: string, options: SendOptions): NotificationRequest {
  const { language, mode, priority, sendAt, expiresAt } = options;
  return {
    templateCode,
    ...buildRecipientFields(options),
    preferredChannels: parseChannels(options),
    ...{ language, mode, priority, sendAt, expiresAt },
  };
}

async function printPreview(client: Client, request: NotificationRequest, { json }: SendOptions): Promise<void> {
  const { templateCode: code, variables, language, preferredChannels } = request;
  const preview = await client.previewTemplate({ code, body: { variables, language } });
  const channels = preview.channels.filter(({ channel }) => preferredChannels?.includes(channel) ?? true);
  if (channels.length === 0)
    throw new Error(`Template ${code} has no content for ${preferredChannels?.join(', ') ?? 'any channel'}`);
  const errors = channels.flatMap(({ channel, error }) => (error ? `${channel}: ${error}` : []));
  if (errors.length > 0) throw new Error(errors.join('\n'));
  if (json) return printJson({ ...preview, channels });
  const lines = channels.flatMap((rendered) =>
    formatMessageLines(
      rendered.channel + (rendered.segments ? `, ${formatCount(rendered.segments, 'segment')}` : ''),
      rendered,
    ),
  );
  printLines(...lines, 'Nothing was sent.');
}

export async function runSend(templateCode: string, options: SendOptions): Promise<void> {
  const body = buildRequest(templateCode, options);
  const client = await createApiClient();
  if (options.dryRun) return printPreview(client, body, options);
  const { replayed, ...accepted } = await client
    .sendNotification({ body }, { idempotencyKey: options.key })
    .catch(throwWithRetryKey);
  if (replayed && options.key) console.error('This idempotency key was already accepted, so nothing is sent again.');
  const notification = await waitForNotificationIfRequested(client, accepted, options);
  if (options.json) printJson(notification);
  else printLines(...formatNotificationLines(notification));
}
