import { listRichStrings } from '../channels/rich-content.ts';
import type { RenderedMessage } from '../notification/unit-of-work.ts';
import { maskAddressesIn } from '../recipients/addresses.ts';

const CONTENT_PREFIX_LENGTH = 12;
const WITHHELD_NOTE = 'error text withheld for a sensitive template';

/** Removes content and addresses that the gateway echoed, because `reason` is stored unencrypted and widely shown. */
export function redactGatewayError(
  { reason, httpStatus }: { reason: string; httpStatus?: number },
  message: RenderedMessage | undefined,
  isSensitive: boolean,
): string {
  // A one-time code can be echoed alone or in part, so it cannot be detected reliably.
  if (isSensitive) return httpStatus ? `HTTP ${httpStatus} (${WITHHELD_NOTE})` : `Gateway ${WITHHELD_NOTE}`;
  let text = reason;
  const richStrings = message ? listRichStrings(message.content).map((entry) => entry.text) : [];
  for (const content of [message?.content.body, message?.content.subject, ...richStrings]) {
    // The echo may be truncated, so everything from its prefix onward is removed.
    const prefix = content?.replace(/\s+/g, ' ').slice(0, CONTENT_PREFIX_LENGTH) ?? '';
    const prefixIndex = prefix.length === CONTENT_PREFIX_LENGTH ? text.replace(/\s+/g, ' ').indexOf(prefix) : -1;
    if (prefixIndex >= 0) text = `${text.replace(/\s+/g, ' ').slice(0, prefixIndex)}[the message]`;
  }
  for (const { filename } of message?.attachments ?? []) text = text.replaceAll(filename, '[file name]');
  return maskAddressesIn(text, message?.to ? [message.to.address] : []);
}
