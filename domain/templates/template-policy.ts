import { z } from 'zod';
import { createDurationSchema, durationSchema } from '../../lib/durations.ts';
import { EXECUTIONS, MODES, PRIORITIES } from '../notification/notification.ts';

export const categorySchema = z
  .string()
  .regex(/^[\w.-]{1,64}$/, 'must be 1 to 64 letters, digits, dots, hyphens or underscores');

/** Settings that apply to a template in every channel and locale. */
export const templatePolicySchema = z.strictObject({
  category: categorySchema.optional().describe('A group of templates that a recipient can opt out of together'),
  mandatory: z.boolean().optional().describe("Ignores the recipient's preferences and the throttle. Default: false"),
  sensitive: z
    .boolean()
    .optional()
    .describe('The content is a secret, such as a one-time code, and the API never returns it. Default: false'),
  mode: z.enum(MODES).optional().describe('Used if the request has no `mode`. Default: `all`'),
  priority: z
    .enum(PRIORITIES)
    .optional()
    .describe('Used if the request has no `priority`. Default: `normal`, or `critical` if sensitive'),
  execution: z
    .enum(EXECUTIONS)
    .optional()
    .describe(
      '`individual` starts one workflow per notification, and `grouped` one for many. Default: `grouped` in a batch, otherwise `individual`',
    ),
  expiresAfter: durationSchema
    .optional()
    .describe(
      'The time from release to expiry, used if the request has no `expiresAt`. Default: 24h, or 10m if sensitive',
    ),
  digest: z
    .strictObject({
      window: createDurationSchema('100ms', '31d').describe(
        'How long the digest collects notifications after the first. From 100ms to 31d',
      ),
      key: z
        .string()
        .regex(/^[\p{L}\d_-]+(\.[\p{L}\d_-]+)*$/u, 'must be the name of a variable, such as "cardLast4"')
        .optional()
        .describe('The name of a variable. Each of its values gets a separate digest'),
    })
    .optional()
    .describe("Combines a recipient's notifications within a window into one message"),
  throttle: z
    .strictObject({
      limit: z.int().min(1).max(10_000).describe('The maximum number of notifications in any period of length `per`'),
      per: createDurationSchema('100ms', '366d').describe('The length of the sliding window. From 100ms to 366d'),
    })
    .optional()
    .describe('Limits the notifications of this template per recipient. Critical and mandatory ones are exempt'),
});

export type TemplatePolicy = z.infer<typeof templatePolicySchema>;
