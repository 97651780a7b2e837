/** Bounds the time spent matching patterns. Vendors state the cause at the start. */
const MAX_CLASSIFIED_LENGTH = 1_000;
const EMAIL_ADDRESS_PATTERN = /[^\s<>,:;"]+@[\p{L}\d-]+(?:\.[\p{L}\d-]+)*/gu;

/** SES names the identities that are not verified. In its sandbox, these include recipients. */
export const UNVERIFIED_RECIPIENT_PATTERN = /failed the check in region [\w-]+: \[recipient\](?:, \[recipient\])*\.?$/;

/**
 * Prepares `errorText` for an error table. Each address becomes `[recipient]` or `[address]`, so that a rule can tell
 * whom an error concerns, and never matches a word inside an address.
 */
export function replaceEmailAddresses(
  errorText: string,
  { from, to, copies = [] }: { from: string; to: string; copies?: readonly string[] },
): string {
  const isRecipient = (address: string): boolean =>
    (address === to.toLowerCase() || copies.includes(address)) && address !== from.toLowerCase();
  return errorText
    .slice(0, MAX_CLASSIFIED_LENGTH)
    .replace(EMAIL_ADDRESS_PATTERN, (address) => (isRecipient(address.toLowerCase()) ? '[recipient]' : '[address]'))
    .replace(/\s+/g, ' ')
    .trim();
}

/** True for status 5.7.x: the receiving server refused the sender or the content, so the mailbox may exist. */
export function isPolicyBounce(diagnosticText: string | undefined): boolean {
  return /(?<![\d.])5\.7\.\d{1,3}(?!\.?\d)/.test(diagnosticText ?? '');
}
