import { randomUUID } from 'node:crypto';
import type { Response } from 'express';
import { z } from 'zod';
import { ACCEPTANCE_ERROR_CODES, Problem } from '../../../domain/errors.ts';
import type { RunRef } from '../../../domain/journeys/run.ts';
import { runViewSchema } from '../../../domain/journeys/views.ts';
import { recordJourneyEvents } from '../../../services/journeys/record-events.ts';
import { startRuns } from '../../../services/journeys/start-runs.ts';
import { cancelRun } from '../../../services/journeys/stop-runs.ts';
import { createRunNotFoundError, listRuns, readRunView } from '../../../store/journeys/runs.ts';
import { getIdempotencyKey, requireIdempotencyKey, requireOrigin } from '../../headers.ts';
import { API_BASE, defineRoute, type Route } from '../../route.ts';
import { createPageSchema } from '../common-schemas.ts';
import { journeyParams } from '../journeys/schemas.ts';
import { journeyEventBody, listRunsQuery, recordedEventSchema, runParams, startRunBody } from './schemas.ts';

function parseRunRef({ tenant, params }: { tenant: string; params: { runId: string } }): RunRef {
  const id = z.guid().safeParse(params.runId).data;
  if (!id) throw createRunNotFoundError();
  return { tenant, id: id.toLowerCase() };
}

/** Returns the result of a batch of one submission, or throws its problem. */
function unwrapResult<Result extends { replayed: boolean }>(response: Response, results: (Result | Problem)[]): Result {
  const result = results[0] as Result | Problem;
  if (result instanceof Problem) throw result;
  if (result.replayed) response.setHeader('idempotent-replayed', 'true');
  return result;
}

export const journeyRunRoutes: Route[] = [
  defineRoute({
    method: 'post',
    path: '/journeys/:code/runs',
    name: 'startJourneyRun',
    summary: 'Start a run of a journey',
    scope: 'send',
    audit: 'none',
    params: journeyParams,
    body: startRunBody,
    status: 201,
    idempotencyKey: 'required',
    response: runViewSchema,
    errorCodes: ACCEPTANCE_ERROR_CODES,
    async handle({ store, tenant, params, body, request, response }) {
      const [origin, key] = [requireOrigin(request), requireIdempotencyKey(request)];
      const results = await startRuns(store, tenant, [{ origin, key, journeyCode: params.code, request: body }]);
      const { view } = unwrapResult(response, results);
      response.setHeader('location', `${API_BASE}/journey-runs/${view.runId}`);
      return view;
    },
  }),
  defineRoute({
    method: 'post',
    path: '/journey-events',
    name: 'sendJourneyEvent',
    summary: 'Send an event to every run with its correlation key',
    scope: 'send',
    audit: 'none',
    body: journeyEventBody,
    status: 202,
    idempotencyKey: 'optional',
    response: recordedEventSchema,
    errorCodes: ['CC-NOT-1004'],
    async handle(context) {
      const { tenant, body, request, response } = context;
      const submission = { ...body, key: getIdempotencyKey(request) ?? randomUUID() };
      const { eventId } = unwrapResult(response, await recordJourneyEvents(context, tenant, [submission]));
      return { eventId };
    },
  }),
  defineRoute({
    method: 'get',
    path: '/journey-runs/:runId',
    name: 'getJourneyRun',
    summary: 'Get a run and its steps',
    scope: 'read',
    params: runParams,
    response: runViewSchema,
    handle: (context) => readRunView(context.store, parseRunRef(context)),
  }),
  defineRoute({
    method: 'get',
    path: '/journey-runs',
    name: 'listJourneyRuns',
    summary: 'List runs, newest first',
    scope: 'read',
    query: listRunsQuery,
    response: createPageSchema(runViewSchema),
    handle: ({ store, tenant, query }) => listRuns(store, tenant, query),
  }),
  defineRoute({
    method: 'post',
    path: '/journey-runs/:runId/cancel',
    name: 'cancelJourneyRun',
    summary: 'Cancel a run, and the notifications that it has not sent',
    scope: 'send',
    params: runParams,
    response: runViewSchema,
    errorCodes: ['CC-PLT-4090'],
    handle: (context) => cancelRun(context, parseRunRef(context)),
  }),
];
