import { useQuery } from '@tanstack/preact-query';
import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Batch, Notification } from '../../client/index.ts';
import { api, refetchQueries } from '../api.ts';
import { ActionButton, ConfirmButton } from '../components/action-button.tsx';
import { Badge } from '../components/badge.tsx';
import { CodeSelect } from '../components/fields.tsx';
import { Card, DescriptionList, Heading, Time } from '../components/layout.tsx';
import { Meter } from '../components/meter.tsx';
import { NotificationList, STATUS_OPTIONS } from '../components/notification-list.tsx';
import { PaginatedTable, usePagination } from '../components/paginated-table.tsx';
import { QueryView } from '../components/query-view.tsx';
import { downloadFile } from '../download.ts';
import { t } from '../i18n/translate.ts';
import { buildHref, navigateTo } from '../navigation.ts';

function BatchProgress({ rows, sent, failed }: Batch): VNode {
  return (
    <>
      <Meter total={rows} countsByTone={{ 'series-primary': sent, danger: failed }} />
      <span class="muted">{t('{sent} sent and {failed} failed, of {rows}', { sent, failed, rows })}</span>
    </>
  );
}

function BatchEstimate({ estimate }: Batch): VNode {
  const { finishesAt = null, expiringRows = 0, provider } = estimate ?? {};
  return (
    <>
      <Time at={finishesAt} />
      {provider && expiringRows > 0 && (
        <p class="warning">
          {t('About {expiringRows} rows will expire before they are sent, because of the rate limit of {provider}.', {
            expiringRows,
            provider,
          })}
        </p>
      )}
    </>
  );
}

function BatchActions({ batchId, state, queued, failed }: Batch): VNode {
  const downloadResults = async (): Promise<void> =>
    downloadFile(await (await api.getBatchResults({ batchId })).blob(), `batch-${batchId}.csv`);
  const isPaused = state === 'PAUSED';
  return (
    <div class="row">
      {(isPaused || state === 'RUNNING') && (
        <>
          <ActionButton
            label={isPaused ? 'Resume' : 'Pause'}
            requiredScope="send"
            run={() => (isPaused ? api.resumeBatch : api.pauseBatch)({ batchId }).then(refetchQueries)}
          />
          <ConfirmButton
            label="Cancel batch"
            requiredScope="send"
            confirmationText={t('This cancels every message that has not yet been passed to a gateway.')}
            run={() => api.cancelBatch({ batchId }).then(refetchQueries)}
          />
        </>
      )}
      {queued === 0 && failed > 0 && (
        <ConfirmButton
          label="Retry failed rows"
          requiredScope="send"
          confirmationText={t('This resends the failed rows as a new batch.')}
          run={async () => navigateTo('batches', (await api.retryBatch({ batchId })).batchId)}
        />
      )}
      <ActionButton label="Download results" run={downloadResults} />
    </div>
  );
}

export function BatchPage({ id }: { id: string }): VNode {
  const batchQuery = useQuery({
    queryKey: ['batch', id],
    queryFn: () => api.getBatch({ batchId: id }),
    refetchInterval: ({ state }) => (state.data?.queued ? 3_000 : false),
  });
  const [status, setStatus] = useState<Notification['status']>();
  return (
    <QueryView query={batchQuery}>
      {(batch) => (
        <>
          <Heading title={`${t('Batch')} · ${batch.templateCode}`}>
            <BatchActions {...batch} />
          </Heading>
          <Card>
            <DescriptionList
              items={[
                ['Status', <Badge key="state" code={batch.state} />],
                ['Progress', <BatchProgress key="progress" {...batch} />],
                ['Estimated finish', batch.estimate && <BatchEstimate key="estimate" {...batch} />],
                ['Accepted at', <Time key="at" at={batch.createdAt} />],
                ['Resend of', batch.retryOf && <a href={buildHref('batches', batch.retryOf)}>{batch.retryOf}</a>],
                ['ID', batch.batchId],
              ]}
            />
          </Card>
          <div class="row">
            <CodeSelect label="Status" codes={STATUS_OPTIONS} value={status} onSelect={setStatus} />
          </div>
          <NotificationList
            key={batch.queued === 0}
            filter={{ batchId: id, status }}
            alwaysRefresh={batch.queued > 0}
          />
        </>
      )}
    </QueryView>
  );
}

export function BatchesPage(): VNode {
  const pagination = usePagination(['batches'], api.listBatches, (rows) => rows.some(({ queued }) => queued > 0));
  return (
    <>
      <Heading title={t('Batches')} />
      <Card>
        <PaginatedTable
          pagination={pagination}
          columns={[
            ['Batch', ({ templateCode, batchId }) => <a href={buildHref('batches', batchId)}>{templateCode}</a>],
            ['Accepted at', ({ createdAt }) => <Time at={createdAt} />],
            ['Status', ({ state }) => <Badge code={state} />],
            ['Progress', (batch) => <BatchProgress {...batch} />],
            ['Estimated finish', (batch) => <BatchEstimate {...batch} />],
            ['Actions', (batch) => <BatchActions key={batch.batchId} {...batch} />],
          ]}
        />
      </Card>
    </>
  );
}
