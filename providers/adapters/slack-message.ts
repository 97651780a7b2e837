import type { MessageContent } from '../../domain/channels/message-content.ts';
import { escapeHtml } from '../../lib/html.ts';
import { validateAbsoluteLinks } from '../chat-webhooks.ts';
import { validateSize } from '../limits.ts';

/** Block Kit's limits. */
const MAX_TEXT_LENGTH = 3000;
const MAX_HEADER_LENGTH = 150;
const MAX_LABEL_LENGTH = 75;

/** Every mention and link in Slack's markup begins with `<`. Slack decodes only these three entities. */
function escapeText(text: string): string {
  return text.replace(/[&<>]/g, escapeHtml);
}

const toPlainText = (text: string): object => ({ type: 'plain_text', text: escapeText(text), emoji: false });

/** A `|` would begin the link's label. */
const formatLink = (url: string): string => `<${escapeText(url.replaceAll('|', '%7C'))}>`;

function buildBlocks({ subject, body, imageUrl, url, actions }: MessageContent): object[] {
  const buttons = actions?.map((action) => ({ type: 'button', text: toPlainText(action.label), url: action.url }));
  return [
    ...(subject ? [{ type: 'header', text: toPlainText(subject) }] : []),
    { type: 'section', text: toPlainText(body) },
    ...(imageUrl
      ? [
          {
            type: 'image',
            image_url: imageUrl,
            alt_text: escapeText((subject || body).trim().slice(0, 200).toWellFormed()),
          },
        ]
      : []),
    ...(url ? [{ type: 'section', text: { type: 'mrkdwn', text: formatLink(url), verbatim: true } }] : []),
    ...(buttons ? [{ type: 'actions', elements: buttons }] : []),
  ];
}

/** The arguments that `chat.postMessage` and an incoming webhook share. */
export function buildSlackMessage(content: MessageContent): object {
  const { subject, body, imageUrl, url, actions, data } = content;
  return {
    // With blocks, this is the text of the desktop and mobile notification.
    text: escapeText(body),
    blocks: subject || imageUrl || url || actions ? buildBlocks(content) : undefined,
    metadata: data && { event_type: 'tidings_notification', event_payload: data },
    mrkdwn: false,
    parse: 'none',
    link_names: false,
    // Slack would otherwise fetch each link, including one that can be used only once.
    unfurl_links: false,
    unfurl_media: false,
  };
}

export function validateSlackMessage(content: MessageContent): string | undefined {
  const { subject = '', body, url = '', actions = [] } = content;
  if (body.trim() === '') return 'The body is empty';
  return [
    validateSize('body', escapeText(body).length, MAX_TEXT_LENGTH),
    validateSize('subject', escapeText(subject).length, MAX_HEADER_LENGTH),
    validateSize('url', formatLink(url).length, MAX_TEXT_LENGTH),
    ...actions.map(({ label }, index) =>
      validateSize(`actions.${index}.label`, escapeText(label).length, MAX_LABEL_LENGTH),
    ),
    validateAbsoluteLinks(content),
  ].find(Boolean);
}
