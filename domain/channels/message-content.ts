import type { RichContent } from './rich-content.ts';

/** One channel's rendered content. */
export interface MessageContent extends RichContent {
  /** An email's subject or a push title: one line of plain text. */
  subject?: string;
  /** Plain text, except on an HTML channel, where it is an HTML fragment that a layout wraps at send time. */
  body: string;
}
