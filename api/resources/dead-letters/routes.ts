import { ACCEPTANCE_ERROR_CODES, ConflictError, NotFoundError } from '../../../domain/errors.ts';
import type { EventRoute } from '../../../domain/events/event-routes.ts';
import { listTemplateCodes } from '../../../domain/journeys/program.ts';
import { maskUrlsIn } from '../../../domain/recipients/address-masking.ts';
import { isProviderWebhook } from '../../../providers/channel-providers.ts';
import { reingestDeadLetters, replayDeadLetters } from '../../../services/events/replay-dead-letters.ts';
import { listTopicRoutes } from '../../../services/events/topics.ts';
import {
  type DecryptedDeadLetter,
  listDeadLetters,
  readDeadLetters,
  updateDeadLetters,
} from '../../../store/events/dead-letters.ts';
import { readJourney } from '../../../store/journeys/journeys.ts';
import { readTemplate } from '../../../store/templates/templates.ts';
import { getTenantConfig } from '../../../store/tenants/tenant-config.ts';
import { type ApiDeps, defineRoute, type Route } from '../../route.ts';
import { createPageSchema } from '../common-schemas.ts';
import {
  deadLetterDetailSchema,
  deadLetterParams,
  deadLetterSchema,
  listDeadLettersQuery,
  REPLAY_BATCH_SIZE,
  replayDeadLettersBody,
} from './schemas.ts';

type DeadLetterContext = ApiDeps & { tenant: string; params: { deadLetterId: string } };

async function requireDeadLetter({ store, tenant, params }: DeadLetterContext): Promise<DecryptedDeadLetter> {
  const [decrypted] = await readDeadLetters(store, tenant, [params.deadLetterId]);
  if (!decrypted) throw new NotFoundError('The dead letter was not found');
  return decrypted;
}

async function listRouteTemplateCodes({ store, tenant }: DeadLetterContext, route: EventRoute): Promise<string[]> {
  if (route.templateCode) return [route.templateCode];
  const journey = route.journeyCode ? await readJourney(store, tenant, route.journeyCode) : undefined;
  return journey ? listTemplateCodes(journey.program) : [];
}

/** An unparsable event may belong to any of its topic's `routes`, so one sensitive template among them is enough. */
async function canContainSecret(context: DeadLetterContext, routes: EventRoute[]): Promise<boolean> {
  const { store, tenant } = context;
  const codes = (await Promise.all(routes.map((route) => listRouteTemplateCodes(context, route)))).flat();
  const templates = await Promise.all(codes.map((code) => readTemplate(store, tenant, code)));
  return templates.some((template) => template?.policy.sensitive);
}

/** A chat webhook or a push endpoint is a credential. If a route reads either, any URL in its event can be one. */
async function createUrlMasker(
  { store, tenant }: DeadLetterContext,
  routes: EventRoute[],
): Promise<(text: string) => string> {
  const readsUrlAddress = routes.some(({ recipient }) => recipient?.chat ?? recipient?.webPushSubscriptions);
  const { providers } = await getTenantConfig(store, tenant);
  return (text) => maskUrlsIn(text, (url) => readsUrlAddress || isProviderWebhook(providers, url));
}

export const deadLetterRoutes: Route[] = [
  defineRoute({
    method: 'get',
    path: '/dead-letters',
    name: 'listDeadLetters',
    summary: 'List input events that a route could not process, oldest first',
    scope: 'read',
    query: listDeadLettersQuery,
    response: createPageSchema(deadLetterSchema),
    handle: ({ store, tenant, query }) => listDeadLetters(store, tenant, query),
  }),
  defineRoute({
    method: 'get',
    path: '/dead-letters/:deadLetterId',
    name: 'getDeadLetter',
    summary: 'Get a dead letter, including its Kafka record if the caller has the scope `reveal`',
    scope: 'read',
    audit: 'reveal',
    params: deadLetterParams,
    response: deadLetterDetailSchema,
    async handle(context) {
      const { deadLetter, record } = await requireDeadLetter(context);
      if (!record || !context.caller.scopes.includes('reveal')) return deadLetter;
      const routes = await listTopicRoutes(context, { tenant: context.tenant, topic: deadLetter.topic });
      if (await canContainSecret(context, routes)) return deadLetter;
      const maskUrls = await createUrlMasker(context, routes);
      return { ...deadLetter, headers: record.headers, value: record.value ? maskUrls(record.value.toString()) : null };
    },
  }),
  defineRoute({
    method: 'post',
    path: '/dead-letters/:deadLetterId/replay',
    name: 'replayDeadLetter',
    summary: 'Replay a dead letter, skipping the age and sequence checks',
    scope: 'manage',
    params: deadLetterParams,
    response: deadLetterSchema,
    errorCodes: [...ACCEPTANCE_ERROR_CODES, 'CC-PLT-4090'],
    async handle(context) {
      const [result] = await reingestDeadLetters(context, context.tenant, [context.params.deadLetterId]);
      if (!result) throw new NotFoundError('The dead letter was not found');
      const { deadLetter, problem } = result;
      if (deadLetter.status === 'OPEN') {
        throw problem ?? new ConflictError(`The event is rejected as ${deadLetter.reason}: ${deadLetter.detail}`);
      }
      if (deadLetter.status === 'DISCARDED') throw new ConflictError('The dead letter has been discarded');
      return deadLetter;
    },
  }),
  defineRoute({
    method: 'post',
    path: '/dead-letters/replay',
    name: 'replayDeadLetters',
    summary: 'Replay open dead letters by id or by reason',
    scope: 'manage',
    body: replayDeadLettersBody,
    response: createPageSchema(deadLetterSchema),
    async handle(context) {
      const filter = { ...context.body, status: 'OPEN', limit: REPLAY_BATCH_SIZE };
      const { items, nextCursor } = await listDeadLetters(context.store, context.tenant, filter);
      const ids = items.map(({ id }) => id);
      return { items: await replayDeadLetters(context, context.tenant, ids), nextCursor };
    },
  }),
  defineRoute({
    method: 'delete',
    path: '/dead-letters/:deadLetterId',
    name: 'discardDeadLetter',
    summary: 'Discard a dead letter',
    scope: 'manage',
    params: deadLetterParams,
    status: 204,
    errorCodes: ['CC-PLT-4090'],
    async handle(context) {
      const { deadLetter } = await requireDeadLetter(context);
      if (await updateDeadLetters(context.store, context.tenant, [{ ...deadLetter, status: 'DISCARDED' }])) return;
      if ((await requireDeadLetter(context)).deadLetter.status === 'REPLAYED')
        throw new ConflictError('The dead letter is already REPLAYED, so it cannot be discarded');
    },
  }),
];
