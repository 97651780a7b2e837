import { z } from 'zod';
import { optional } from '../validation.ts';

/** With both lists full, an email stays below the 50 recipients that most gateways allow. */
const MAX_COPIES = 20;

const copiesSchema = optional(
  z.union([z.string(), z.array(z.string()).max(MAX_COPIES)], {
    error: `must be an address, or a list of at most ${MAX_COPIES}`,
  }),
);

export const emailOptionsShape = {
  cc: copiesSchema.describe(`An address, or up to ${MAX_COPIES}. An email with copies has no unsubscribe link`),
  bcc: copiesSchema.describe('As `cc`, but hidden from the other recipients'),
  replyTo: optional(z.string()).describe('The address that receives replies'),
};

export const emailOptionsSchema = z.strictObject(emailOptionsShape).partial();
