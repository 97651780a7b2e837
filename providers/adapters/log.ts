import { z } from 'zod';
import type { Channel } from '../../domain/channels/channels.ts';
import { GATEWAY_CHANNELS, isHtmlChannel } from '../../domain/channels/channels.ts';
import { MESSAGE_FIELDS } from '../../domain/providers/capabilities.ts';
import { extractVisibleText } from '../email-text.ts';
import { validateSize } from '../limits.ts';
import type { ProviderType } from '../provider.ts';

const MAX_BODY_LENGTHS: Partial<Record<Channel, number>> = {
  SMS: 160,
  PUSH: 200,
  LINE_BC: 1000,
  LINE_AOA: 1000,
  EMAIL: 2000,
};

async function validateBodyLength(channel: Channel, body: string): Promise<string | undefined> {
  const limit = MAX_BODY_LENGTHS[channel];
  const error = validateSize(`${channel} body`, body.length, limit);
  if (!error || !isHtmlChannel(channel)) return error;
  return validateSize(`${channel} body`, (await extractVisibleText(body)).length, limit, 'visible characters');
}

/** Sends nothing. Its limits apply at send time, so that a failed delivery can be tested without a gateway. */
export const log: ProviderType<Record<string, never>> = {
  channels: GATEWAY_CHANNELS,
  config: z
    .strictObject({})
    .meta({ description: 'Sends nothing, for development. It has no settings.', examples: [{}] }),
  secrets: [],
  getCapabilities: () => ({ receipts: 'none', idempotent: true, fields: MESSAGE_FIELDS }),
  connect: () => ({
    async send({ channel, body }) {
      const reason = await validateBodyLength(channel, body);
      return reason ? { outcome: 'permanent', reason } : { outcome: 'accepted' };
    },
  }),
};
