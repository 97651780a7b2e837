import type { Response } from 'express';
import { z } from 'zod';
import { ACCEPTANCE_ERROR_CODES } from '../../../domain/errors.ts';
import type { NotificationRef } from '../../../domain/notification/notification.ts';
import {
  type NotificationView,
  notificationViewSchema,
  toNotificationView,
} from '../../../domain/notification/views.ts';
import { type AcceptanceResult, createAcceptNotification } from '../../../services/acceptance/accept.ts';
import { cancelByKey, cancelNotification } from '../../../services/notifications/cancel.ts';
import { collectEvidence } from '../../../services/notifications/evidence.ts';
import { readMessages } from '../../../services/notifications/messages.ts';
import { loadResendSubmission } from '../../../services/notifications/resend.ts';
import { readTimeline } from '../../../store/notifications/notification-history.ts';
import { listNotifications, readNotification } from '../../../store/notifications/notifications.ts';
import { createNotificationNotFoundError } from '../../../store/notifications/update-notification.ts';
import { normalizeAddressOrThrow } from '../../addresses.ts';
import { requireScope } from '../../auth/access-control.ts';
import { getIdempotencyKey, requireIdempotencyKey, requireOrigin } from '../../headers.ts';
import { defineRoute, type Route } from '../../route.ts';
import { createPageSchema } from '../common-schemas.ts';
import { messageSchema } from '../templates/schemas.ts';
import {
  cancelByKeyBody,
  cancellationResultSchema,
  cancelledNotificationSchema,
  exportedEvidenceSchema,
  listNotificationsQuery,
  notificationParams,
  resendNotificationBody,
  sendNotificationBody,
  timelineItemSchema,
} from './schemas.ts';

export function parseNotificationRef(context: {
  tenant: string;
  params: z.output<typeof notificationParams>;
}): NotificationRef {
  const id = z.guid().safeParse(context.params.notificationId).data;
  if (!id) throw createNotificationNotFoundError();
  return { tenant: context.tenant, id: id.toLowerCase() };
}

function prepareCreatedResponse(response: Response, { view, replayed }: AcceptanceResult): NotificationView {
  response.setHeader('location', `/api/v1/notifications/${view.notificationId}`);
  if (replayed) response.setHeader('idempotent-replayed', 'true');
  return view;
}

export const notificationRoutes: Route[] = [
  defineRoute({
    method: 'post',
    path: '/notifications',
    name: 'sendNotification',
    summary: 'Send a notification',
    scope: 'send',
    audit: 'none',
    body: sendNotificationBody,
    status: 201,
    idempotencyKey: 'required',
    response: notificationViewSchema,
    errorCodes: ACCEPTANCE_ERROR_CODES,
    handle: async ({ accept, tenant, body, request, response }) =>
      prepareCreatedResponse(
        response,
        await accept(tenant, {
          origin: requireOrigin(request),
          key: requireIdempotencyKey(request),
          request: body,
          traceparent: request.get('traceparent'),
        }),
      ),
  }),
  defineRoute({
    method: 'get',
    path: '/notifications/:notificationId',
    name: 'getNotification',
    summary: 'Get a notification',
    scope: 'read',
    params: notificationParams,
    response: notificationViewSchema,
    handle: async (context) => toNotificationView(await readNotification(context.store, parseNotificationRef(context))),
  }),
  defineRoute({
    method: 'get',
    path: '/notifications',
    name: 'listNotifications',
    summary: 'List notifications, newest first',
    scope: 'read',
    query: listNotificationsQuery,
    response: createPageSchema(notificationViewSchema),
    errorCodes: ['CC-NOT-1005'],
    async handle({ store, tenant, query }) {
      const address =
        query.address === undefined ? undefined : await normalizeAddressOrThrow(store, tenant, query.address);
      return listNotifications(store, tenant, { ...query, address });
    },
  }),
  defineRoute({
    method: 'get',
    path: '/notifications/:notificationId/timeline',
    name: 'listTimeline',
    summary: "List a notification's timeline entries, oldest first",
    scope: 'read',
    params: notificationParams,
    response: createPageSchema(timelineItemSchema),
    handle: async (context) => ({
      items: await readTimeline(context.store, parseNotificationRef(context)),
      nextCursor: null,
    }),
  }),
  defineRoute({
    method: 'get',
    path: '/notifications/:notificationId/messages',
    name: 'listMessages',
    summary: "List a notification's rendered messages",
    scope: 'reveal',
    audit: 'reveal',
    params: notificationParams,
    response: createPageSchema(messageSchema),
    handle: async (context) => ({
      items: await readMessages(context, parseNotificationRef(context)),
      nextCursor: null,
    }),
  }),
  defineRoute({
    method: 'get',
    path: '/notifications/:notificationId/evidence',
    name: 'getEvidence',
    summary: "Export a notification's messages, addresses, attempts and receipts",
    scope: 'reveal',
    audit: 'reveal',
    params: notificationParams,
    response: exportedEvidenceSchema,
    handle: async (context) => ({
      exportedAt: new Date(),
      exportedBy: context.caller.actor,
      tenant: context.tenant,
      ...(await collectEvidence(context, parseNotificationRef(context))),
    }),
  }),
  defineRoute({
    method: 'post',
    path: '/notifications/cancel',
    name: 'cancelByKey',
    summary: 'Cancel all queued notifications with a cancellation key',
    scope: 'send',
    body: cancelByKeyBody,
    response: createPageSchema(cancellationResultSchema),
    handle: async (context) => ({
      items: await cancelByKey(context, context.tenant, context.body.cancellationKey),
      nextCursor: null,
    }),
  }),
  defineRoute({
    method: 'post',
    path: '/notifications/:notificationId/cancel',
    name: 'cancelNotification',
    summary: 'Cancel the deliveries that no gateway has accepted yet',
    scope: 'send',
    params: notificationParams,
    response: cancelledNotificationSchema,
    errorCodes: ['CC-NOT-3001', 'CC-NOT-3002'],
    async handle(context) {
      const cancellation = await cancelNotification(context, parseNotificationRef(context));
      return {
        ...toNotificationView(await readNotification(context.store, parseNotificationRef(context))),
        cancellation,
      };
    },
  }),
  defineRoute({
    method: 'post',
    path: '/notifications/:notificationId/resend',
    name: 'resendNotification',
    summary: 'Resend a failed or bounced notification on the channels that were not sent',
    scope: 'send',
    params: notificationParams,
    body: resendNotificationBody,
    status: 201,
    idempotencyKey: 'optional',
    response: notificationViewSchema,
    errorCodes: [...ACCEPTANCE_ERROR_CODES, 'CC-NOT-3001', 'CC-NOT-3002', 'CC-PLT-4090'],
    async handle(context) {
      const { store, tenant, caller, request, response } = context;
      // Not `context.accept`, whose shared transaction would not include the audit entry.
      const accept = createAcceptNotification(store);
      const { to } = context.body;
      // Overriding `to` would let the caller read the content at an address that it controls.
      if (to) requireScope(caller, 'reveal');
      return prepareCreatedResponse(
        response,
        await accept(
          tenant,
          await loadResendSubmission(store, parseNotificationRef(context), { key: getIdempotencyKey(request), to }),
        ),
      );
    },
  }),
];
