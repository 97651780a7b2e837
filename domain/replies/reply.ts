type Consent = 'withdrawn' | 'restored';

/** A message from a recipient, as an adapter returns it. Only ever read from signed content. */
export interface InboundReply {
  /** The gateway's id for the message or event. A repeated webhook has the same id. */
  id: string;
  /** The sender's address, in any notation. */
  from: string;
  /** Empty for a message without text, such as a sticker. */
  text: string;
  /** Set if the text is an opt-out or opt-in keyword. */
  consent?: Consent;
  /** The gateway's timestamp, which orders consent changes. */
  at?: Date;
}

/** The keywords that carriers require, and their equivalents in Traditional and Simplified Chinese. */
const OPT_OUT_KEYWORDS = new Set(
  'STOP STOPALL UNSUBSCRIBE CANCEL END QUIT REVOKE OPTOUT 退訂 退订 取消訂閱 取消订阅 拒收'.split(' '),
);
const OPT_IN_KEYWORDS = new Set('START UNSTOP 恢復訂閱 恢复订阅'.split(' '));

/** Converts the full-width letters that Chinese input methods produce, so that "Ｎ " equals "N". */
export function normalizeReplyText(text: string): string {
  return text.normalize('NFKC').trim();
}

/** Returns undefined unless the whole text is one keyword, ignoring case, spaces and punctuation. */
export function parseConsentKeyword(text: string): Consent | undefined {
  const keyword = normalizeReplyText(text)
    .replace(/[\s\p{P}\p{Cf}]/gu, '')
    .toUpperCase();
  if (OPT_OUT_KEYWORDS.has(keyword)) return 'withdrawn';
  return OPT_IN_KEYWORDS.has(keyword) ? 'restored' : undefined;
}

/** An opt-out or a message without text leaves the question open. */
export function canAnswerQuestion({ text, consent }: Pick<InboundReply, 'text' | 'consent'>): boolean {
  return consent !== 'withdrawn' && normalizeReplyText(text) !== '';
}
