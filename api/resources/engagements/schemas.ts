import { z } from 'zod';
import { ENGAGEMENT_KINDS } from '../../../domain/notification/engagements.ts';
import { notificationIdSchema } from '../common-schemas.ts';

export const recordEngagementBody = z
  .strictObject({ kind: z.enum(ENGAGEMENT_KINDS).describe('What the recipient did. `clicked` also records `seen`') })
  .meta({ examples: [{ kind: 'seen' }] });

export const engagementsSchema = z
  .object({
    notificationId: notificationIdSchema,
    seenAt: z.date().nullable().describe('When the notification was first reported as seen, opened, read or clicked'),
    clickedAt: z.date().nullable().describe('When the notification was first reported as clicked'),
  })
  .meta({ id: 'Engagements' });
