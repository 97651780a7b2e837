/** The optional fields of a message. An adapter lists those that it carries in `ChannelCapabilities.fields`. */
export const MESSAGE_FIELDS = [
  'attachments',
  'cc',
  'bcc',
  'replyTo',
  'url',
  'imageUrl',
  'data',
  'actions',
  'lineMessage',
] as const;
export type MessageField = (typeof MESSAGE_FIELDS)[number];

export const EMAIL_FIELDS: readonly MessageField[] = ['attachments', 'cc', 'bcc', 'replyTo'];
