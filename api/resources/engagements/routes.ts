import { readEngagements, recordEngagement } from '../../../store/engagements/engagements.ts';
import { createNotificationNotFoundError } from '../../../store/notifications/update-notification.ts';
import { defineRoute, type Route } from '../../route.ts';
import { parseNotificationRef } from '../notifications/routes.ts';
import { notificationParams } from '../notifications/schemas.ts';
import { engagementsSchema, recordEngagementBody } from './schemas.ts';

export const engagementRoutes: Route[] = [
  defineRoute({
    method: 'post',
    path: '/notifications/:notificationId/engagements',
    name: 'recordEngagement',
    summary: 'Report that the recipient saw or clicked a notification',
    scope: 'send',
    audit: 'none',
    allowsInboxToken: 'checked-by-handler',
    params: notificationParams,
    body: recordEngagementBody,
    response: engagementsSchema,
    async handle(context) {
      const { store, caller, body } = context;
      const times = await recordEngagement(store, parseNotificationRef(context), body.kind, caller.inboxOf);
      if (!times) throw createNotificationNotFoundError();
      return times;
    },
  }),
  defineRoute({
    method: 'get',
    path: '/notifications/:notificationId/engagements',
    name: 'getEngagements',
    summary: 'Get when a notification was first seen and clicked',
    scope: 'read',
    params: notificationParams,
    response: engagementsSchema,
    async handle(context) {
      const times = await readEngagements(context.store, parseNotificationRef(context));
      if (!times) throw createNotificationNotFoundError();
      return times;
    },
  }),
];
