import type { ProviderAccount } from '../domain/providers/provider-account.ts';
import { apns } from './adapters/apns.ts';
import { fcm } from './adapters/fcm.ts';
import { http } from './adapters/http.ts';
import { line } from './adapters/line.ts';
import { log } from './adapters/log.ts';
import { mailgun } from './adapters/mailgun.ts';
import { mitake } from './adapters/mitake.ts';
import { postmark } from './adapters/postmark.ts';
import { resend } from './adapters/resend.ts';
import { sendgrid } from './adapters/sendgrid.ts';
import { ses } from './adapters/ses.ts';
import { slack } from './adapters/slack.ts';
import { smtp } from './adapters/smtp.ts';
import { surenotify } from './adapters/surenotify.ts';
import { teams } from './adapters/teams.ts';
import { twilio } from './adapters/twilio.ts';
import { webpush } from './adapters/webpush.ts';
import type { ProviderType } from './provider.ts';

/** Adapters, keyed by a provider's `type`. To add a provider, write its adapter in `adapters/` and list it here. */
export const PROVIDER_TYPES: Record<string, ProviderType> = {
  log,
  surenotify,
  line,
  fcm,
  smtp,
  ses,
  twilio,
  http,
  mitake,
  sendgrid,
  postmark,
  resend,
  mailgun,
  apns,
  webpush,
  slack,
  teams,
};

export function getProviderType({ type }: ProviderAccount): ProviderType {
  const providerType = PROVIDER_TYPES[type];
  if (!providerType) throw new Error(`Unknown provider type: ${type}`);
  return providerType;
}
