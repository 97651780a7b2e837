import type { Response } from 'express';
import type { z } from 'zod';
import { ACCEPTANCE_ERROR_CODES } from '../../../domain/errors.ts';
import { maskHeaderValues } from '../../../domain/journeys/header-secrets.ts';
import type { Page } from '../../../domain/notification/views.ts';
import { rollBackJourney, saveJourney } from '../../../services/journeys/edit-journeys.ts';
import { simulateJourney } from '../../../services/journeys/simulate.ts';
import {
  createJourneyNotFoundError,
  deleteJourney,
  formatJourneyEtag,
  type Journey,
  type JourneyEdit,
  listJourneyRevisions,
  listJourneys,
  readJourney,
} from '../../../store/journeys/journeys.ts';
import { setEtag } from '../../headers.ts';
import { defineRoute, type RequestContext, type Route } from '../../route.ts';
import { createPageSchema, paginationQuery } from '../common-schemas.ts';
import { rollBackBody } from '../templates/schemas.ts';
import { journeyParams, journeySchema, saveJourneyBody, simulateJourneyBody, simulationSchema } from './schemas.ts';

type JourneyView = z.output<typeof journeySchema>;

function toJourneyView({ code, revision, definition, savedBy, savedAt }: Journey): JourneyView {
  return { code, revision, ...maskHeaderValues(definition), savedBy, savedAt };
}

function toJourneyPage({ items, nextCursor }: Page<Journey>): Page<JourneyView> {
  return { items: items.map(toJourneyView), nextCursor };
}

function prepareJourneyResponse(response: Response, journey: Journey): JourneyView {
  setEtag(response, formatJourneyEtag(journey));
  return toJourneyView(journey);
}

function toJourneyEdit(context: RequestContext<{ code: string }, unknown, unknown>): JourneyEdit {
  const { tenant, params, caller, precondition } = context;
  return { tenant, code: params.code, actor: caller.actor, precondition };
}

export const journeyRoutes: Route[] = [
  defineRoute({
    method: 'get',
    path: '/journeys',
    name: 'listJourneys',
    summary: 'List journeys',
    scope: 'read',
    query: paginationQuery,
    response: createPageSchema(journeySchema),
    handle: async ({ store, tenant, query }) => toJourneyPage(await listJourneys(store, tenant, query)),
  }),
  defineRoute({
    method: 'get',
    path: '/journeys/:code',
    name: 'getJourney',
    summary: "Get a journey's current revision",
    scope: 'read',
    params: journeyParams,
    response: journeySchema,
    versioned: true,
    async handle({ store, tenant, params, response }) {
      const journey = await readJourney(store, tenant, params.code);
      if (!journey) throw createJourneyNotFoundError();
      return prepareJourneyResponse(response, journey);
    },
  }),
  defineRoute({
    method: 'put',
    path: '/journeys/:code',
    name: 'saveJourney',
    summary: 'Check a journey, and save it as a new revision',
    scope: 'manage',
    params: journeyParams,
    body: saveJourneyBody,
    response: journeySchema,
    versioned: true,
    errorCodes: ['CC-PLT-4090'],
    handle: async (context) =>
      prepareJourneyResponse(context.response, await saveJourney(context.store, toJourneyEdit(context), context.body)),
  }),
  defineRoute({
    method: 'delete',
    path: '/journeys/:code',
    name: 'deleteJourney',
    summary: 'Delete a journey; its runs continue, and its revisions are retained',
    scope: 'manage',
    params: journeyParams,
    status: 204,
    versioned: true,
    handle: (context) => deleteJourney(context.store, toJourneyEdit(context)),
  }),
  defineRoute({
    method: 'get',
    path: '/journeys/:code/revisions',
    name: 'listJourneyRevisions',
    summary: 'List the revisions of a journey, newest first',
    scope: 'read',
    params: journeyParams,
    query: paginationQuery,
    response: createPageSchema(journeySchema),
    handle: async ({ store, tenant, params, query }) =>
      toJourneyPage(await listJourneyRevisions(store, tenant, params.code, query)),
  }),
  defineRoute({
    method: 'post',
    path: '/journeys/:code/rollback',
    name: 'rollBackJourney',
    summary: 'Restore an earlier revision of a journey as a new revision',
    scope: 'manage',
    params: journeyParams,
    body: rollBackBody,
    status: 201,
    response: journeySchema,
    versioned: true,
    errorCodes: ['CC-PLT-4090'],
    async handle(context) {
      const journey = await rollBackJourney(context.store, toJourneyEdit(context), context.body.revision);
      return prepareJourneyResponse(context.response, journey);
    },
  }),
  defineRoute({
    method: 'post',
    path: '/journeys/:code/simulate',
    name: 'simulateJourney',
    summary: 'Show the steps, times and messages of a run, without sending',
    scope: 'read',
    audit: 'none',
    params: journeyParams,
    body: simulateJourneyBody,
    response: simulationSchema,
    errorCodes: ACCEPTANCE_ERROR_CODES.filter((code) => code !== 'CC-NOT-1004'),
    handle: (context) => simulateJourney(context, context.tenant, context.params.code, context.body),
  }),
];
