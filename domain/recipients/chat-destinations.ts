import { normalizeDestinationUrl } from './destination-urls.ts';

const SLACK_ID = /^[CDGUW][A-Z\d]{2,20}$/;
const SLACK_CHANNEL_NAME = /^#[\p{L}\p{M}\p{N}._-]{1,80}$/u;

/** A Slack conversation or user id, a Slack `#channel`, or the URL of an incoming webhook. */
export function normalizeChatDestination(text: string): string | undefined {
  const destination = text.trim();
  if (SLACK_ID.test(destination)) return destination;
  return SLACK_CHANNEL_NAME.test(destination) ? destination.toLowerCase() : normalizeDestinationUrl(destination);
}

/** Stricter than `normalizeChatDestination`, so that a word or a truncated LINE user id is not taken for a Slack id. */
export function isDetectableChatDestination(text: string): boolean {
  return /^(?:#|(?=.*\d)[CDGUW][A-Z\d]{8,12}$)/.test(text);
}
