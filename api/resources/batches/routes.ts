import { NIL } from 'uuid';
import { listEstimateWarnings } from '../../../domain/batches/estimate.ts';
import { ACCEPTANCE_ERROR_CODES } from '../../../domain/errors.ts';
import { acceptBatch, type BatchUpload, computeBatchId } from '../../../services/batches/accept-batch.ts';
import { changeBatchState, requireBatchView, requireEstimatedBatch } from '../../../services/batches/batch-state.ts';
import { dryRunBatch } from '../../../services/batches/dry-run.ts';
import { addEstimates, type EstimatedBatch } from '../../../services/batches/estimate-batches.ts';
import { buildRetryUpload, computeRetryBatchId } from '../../../services/batches/retry-batch.ts';
import { listBatches } from '../../../store/batches/batches.ts';
import { requireIdempotencyKey } from '../../headers.ts';
import { defineRoute, type RequestContext, type Route } from '../../route.ts';
import { createPageSchema, paginationQuery } from '../common-schemas.ts';
import { writeResultsCsv } from './results.ts';
import { batchDefaultsQuery, batchParams, batchSchema, dryRunSchema, uploadedBatchSchema } from './schemas.ts';
import { createUpload } from './upload.ts';

async function createBatch(
  { store, tenant, response }: RequestContext<unknown, unknown, unknown>,
  batchId: string,
  upload: BatchUpload,
): Promise<EstimatedBatch> {
  const { replayed } = await acceptBatch(store, { tenant, batchId }, upload);
  response.setHeader('location', `/api/v1/batches/${batchId}`);
  if (replayed) response.setHeader('idempotent-replayed', 'true');
  return requireEstimatedBatch(store, { tenant, batchId });
}

function createStateChangeRoute(action: string, state: 'PAUSED' | 'RUNNING' | 'CANCELLED', summary: string): Route {
  return defineRoute({
    method: 'post',
    path: `/batches/:batchId/${action}`,
    name: `${action}Batch`,
    summary,
    scope: 'send',
    params: batchParams,
    response: batchSchema,
    errorCodes: ['CC-PLT-4090'],
    handle: ({ store, tenant, params: { batchId } }) => changeBatchState(store, { tenant, batchId }, state),
  });
}

export const batchRoutes: Route[] = [
  defineRoute({
    method: 'post',
    path: '/batches',
    name: 'sendBatch',
    summary: 'Send one notification per row of a CSV file, workbook or JSON array; all rows are accepted or none',
    scope: 'send',
    // The batch row is the audit record, and this request commits other transactions before the one that creates it.
    audit: 'none',
    query: batchDefaultsQuery,
    status: 201,
    upload: true,
    idempotencyKey: 'required',
    response: uploadedBatchSchema,
    errorCodes: [...ACCEPTANCE_ERROR_CODES, 'CC-NOT-1006'],
    async handle(context) {
      const { request, query } = context;
      const batchId = computeBatchId(requireIdempotencyKey(request));
      const upload = await createUpload(context, batchId, query);
      const batch = await createBatch(context, batchId, upload);
      return {
        ...batch,
        unusedColumns: [...(upload.unusedColumns ?? [])],
        warnings: listEstimateWarnings(batch.estimate),
      };
    },
  }),
  defineRoute({
    method: 'post',
    path: '/batches/dry-run',
    name: 'dryRunBatch',
    summary: 'Validate a file, preview its first messages and count SMS segments, without sending',
    scope: 'send',
    audit: 'none',
    query: batchDefaultsQuery,
    upload: true,
    response: dryRunSchema,
    errorCodes: [...ACCEPTANCE_ERROR_CODES, 'CC-NOT-1006'],
    handle: async (context) =>
      dryRunBatch(context.store, context.tenant, await createUpload(context, NIL, context.query)),
  }),
  defineRoute({
    method: 'get',
    path: '/batches',
    name: 'listBatches',
    summary: 'List batches, newest first',
    scope: 'read',
    query: paginationQuery,
    response: createPageSchema(batchSchema),
    async handle({ store, tenant, query }) {
      const page = await listBatches(store, tenant, query);
      return { ...page, items: await addEstimates(store, tenant, page.items) };
    },
  }),
  defineRoute({
    method: 'get',
    path: '/batches/:batchId',
    name: 'getBatch',
    summary: "Get a batch's progress",
    scope: 'read',
    params: batchParams,
    response: batchSchema,
    handle: ({ store, tenant, params: { batchId } }) => requireEstimatedBatch(store, { tenant, batchId }),
  }),
  defineRoute({
    method: 'get',
    path: '/batches/:batchId/results',
    name: 'getBatchResults',
    summary: 'Download the result of each row as CSV',
    scope: 'read',
    audit: 'reveal',
    params: batchParams,
    response: 'text/csv',
    async handle({ store, tenant, caller, response, params: { batchId } }) {
      await requireBatchView(store, { tenant, batchId });
      return () => writeResultsCsv(store, caller, { tenant, batchId }, response);
    },
  }),
  createStateChangeRoute('pause', 'PAUSED', 'Pause a batch, so that nothing more is sent until it is resumed'),
  createStateChangeRoute('resume', 'RUNNING', 'Resume a paused batch'),
  createStateChangeRoute('cancel', 'CANCELLED', 'Cancel the rows of a batch that no gateway has accepted yet'),
  defineRoute({
    method: 'post',
    path: '/batches/:batchId/retry',
    name: 'retryBatch',
    summary: 'Retry the failed rows of a finished batch as a new batch',
    scope: 'send',
    params: batchParams,
    status: 201,
    idempotencyKey: 'optional',
    response: batchSchema,
    errorCodes: [...ACCEPTANCE_ERROR_CODES, 'CC-NOT-1006', 'CC-PLT-4090'],
    async handle(context) {
      const { store, tenant } = context;
      const originalBatch = await requireBatchView(store, { tenant, batchId: context.params.batchId });
      const upload = buildRetryUpload(store, tenant, originalBatch);
      return createBatch(context, computeRetryBatchId(originalBatch.batchId), upload);
    },
  }),
];
