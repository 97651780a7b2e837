import type { MessageAttachment } from '../attachments/attachment.ts';
import { InvalidAddressError, type Issue } from '../errors.ts';
import type { EmailOptions } from '../providers/gateway.ts';
import { normalizeEmail } from '../recipients/addresses.ts';
import type { NotificationRequest } from './request.ts';
import type { RenderedMessage } from './unit-of-work.ts';

/** Returns the cc and bcc addresses. */
export function listCopies({ email }: Pick<RenderedMessage, 'email'>): string[] {
  return email ? [...(email.cc ?? []), ...(email.bcc ?? [])] : [];
}

export function hasCopies({ email }: Pick<RenderedMessage, 'email'>): boolean {
  return email?.cc !== undefined || email?.bcc !== undefined;
}

function toNonEmptyList<Item>(items: Item[] | undefined): Item[] | undefined {
  return items?.length ? items : undefined;
}

/** Returns `email` without the copies in `addresses`. */
export function removeCopies(email: EmailOptions | undefined, addresses: readonly string[]): EmailOptions {
  const filterList = (list: string[] | undefined): string[] | undefined =>
    toNonEmptyList(list?.filter((address) => !addresses.includes(address)));
  return { ...email, cc: filterList(email?.cc), bcc: filterList(email?.bcc) };
}

/** Each address remains once, in the first of: the main recipient, cc and bcc. Throws if any address is invalid. */
function normalizeEmailOptions(
  { cc, bcc, replyTo }: NonNullable<NotificationRequest['email']>,
  mainAddress: string | undefined,
): EmailOptions {
  const issues: Issue[] = [];
  function normalizeField(text: string, path: string): string {
    const address = normalizeEmail(text);
    if (!address) issues.push({ path, code: 'invalid', message: 'is not a single valid email address' });
    return address ?? '';
  }
  let seenAddresses = new Set([mainAddress]);
  function normalizeList(list: string | string[] = [], field: string): string[] | undefined {
    const addresses = new Set([list].flat().map((text, index) => normalizeField(text, `email.${field}.${index}`)));
    const newAddresses = addresses.difference(seenAddresses);
    seenAddresses = seenAddresses.union(addresses);
    return toNonEmptyList([...newAddresses]);
  }
  const email = {
    cc: normalizeList(cc, 'cc'),
    bcc: normalizeList(bcc, 'bcc'),
    replyTo: replyTo === undefined ? undefined : normalizeField(replyTo, 'email.replyTo'),
  };
  if (issues.length > 0) throw new InvalidAddressError(issues);
  return email;
}

/** Returns the parts of an email that come from its request, whose attachments acceptance has resolved. */
export function buildEmailParts(
  { email, attachments }: NotificationRequest,
  mainAddress: string | undefined,
): Pick<RenderedMessage, 'email' | 'attachments'> {
  return {
    email: email && normalizeEmailOptions(email, mainAddress),
    attachments: toNonEmptyList(attachments as MessageAttachment[] | undefined),
  };
}

/** Returns the path of each field of `request` that only an email carries. */
export function listEmailOnlyFields({ email, attachments }: NotificationRequest): string[] {
  if (!email && !attachments) return [];
  const fields = { attachments, 'email.cc': email?.cc, 'email.bcc': email?.bcc, 'email.replyTo': email?.replyTo };
  return Object.entries(fields).flatMap(([path, value]) => (value?.length ? path : []));
}
