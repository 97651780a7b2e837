import { listReplies } from '../../../store/replies/list-replies.ts';
import { defineRoute, type Route } from '../../route.ts';
import { createPageSchema } from '../common-schemas.ts';
import { listRepliesQuery, replySchema } from './schemas.ts';

export const replyRoutes: Route[] = [
  defineRoute({
    method: 'get',
    path: '/replies',
    name: 'listReplies',
    summary: "List recipients' replies, newest first",
    scope: 'read',
    audit: 'reveal',
    query: listRepliesQuery,
    response: createPageSchema(replySchema),
    handle: ({ store, tenant, caller, query }) => listReplies(store, tenant, query, caller.scopes.includes('reveal')),
  }),
];
