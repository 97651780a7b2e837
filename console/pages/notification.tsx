import { useQuery } from '@tanstack/preact-query';
import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Delivery, Message, Notification } from '../../client/index.ts';
import { api, refetchQueries } from '../api.ts';
import { hasScope } from '../caller.ts';
import { ActionButton, ConfirmButton } from '../components/action-button.tsx';
import { Badge } from '../components/badge.tsx';
import { DeliverySummary } from '../components/delivery-summary.tsx';
import { Card, DescriptionList, Heading, Time } from '../components/layout.tsx';
import { MessagePreview } from '../components/message-preview.tsx';
import { QueryView } from '../components/query-view.tsx';
import { ResendButton } from '../components/resend-button.tsx';
import { type Column, Table } from '../components/table.tsx';
import { Timeline } from '../components/timeline.tsx';
import { config } from '../config.ts';
import { downloadFile } from '../download.ts';
import { EMPTY_VALUE } from '../i18n/formats.ts';
import { t, translateCode } from '../i18n/translate.ts';
import { buildHref } from '../navigation.ts';

const DELIVERY_COLUMNS: Column<Delivery>[] = [
  ['Channel', ({ channel }) => translateCode(channel)],
  ['Status', ({ status }) => <Badge code={status} />],
  ['Provider', ({ provider }) => provider ?? EMPTY_VALUE],
  ['Attempts', ({ attempts }) => attempts],
  [
    'Reason',
    ({ reason, possibleDuplicate }) => reason ?? (possibleDuplicate ? t('May have been sent twice') : EMPTY_VALUE),
  ],
];

function MessagesCard({ notificationId }: { notificationId: string }): VNode {
  const [messages, setMessages] = useState<Message[]>();
  const loadMessages = async (): Promise<void> => setMessages((await api.listMessages({ notificationId })).items);
  return (
    <Card title={t('Messages')}>
      <div class="row justify-between">
        <span class="muted">
          {hasScope('reveal')
            ? t('Viewing addresses and content is recorded in the audit log.')
            : t('Viewing addresses and content requires the "reveal" scope.')}
        </span>
        <ActionButton
          label={messages ? 'Hide messages' : 'Show messages'}
          requiredScope="reveal"
          run={messages ? () => setMessages(undefined) : loadMessages}
        />
      </div>
      {messages?.length === 0 && (
        <p class="muted">{t('No stored messages: they are not rendered yet, or were erased.')}</p>
      )}
      {messages?.map((message, index) => (
        <MessagePreview key={index} message={message} />
      ))}
    </Card>
  );
}

function buildWorkflowUrl({ workflowId }: Notification): string | undefined {
  if (!config.temporalUi || !workflowId) return undefined;
  const { url, namespace } = config.temporalUi;
  const segments = ['namespaces', namespace, 'workflows', workflowId];
  return [url.replace(/\/$/, ''), ...segments.map(encodeURIComponent)].join('/');
}

function NotificationDetails({ notification }: { notification: Notification }): VNode {
  const renderTime = (at: string | null): VNode | null => (at ? <Time at={at} /> : null);
  const renderNotificationLink = (id: string | null): VNode | null =>
    id ? <a href={buildHref('notifications', id)}>{id}</a> : null;
  return (
    <DescriptionList
      items={[
        ['Status', <Badge key="status" code={notification.status} />],
        [
          'Template',
          <a key="template" href={buildHref('templates', notification.templateCode)}>
            {notification.templateCode}
          </a>,
        ],
        ['Party', notification.partyId],
        ['Account', notification.accountId],
        ['Priority', translateCode(notification.priority)],
        ['Origin', notification.origin],
        ['Accepted at', renderTime(notification.createdAt)],
        ['Scheduled', renderTime(notification.sendAt)],
        ['Expires', notification.status === 'QUEUED' && renderTime(notification.expiresAt)],
        ['Erased', renderTime(notification.erasedAt)],
        ['Resend of', renderNotificationLink(notification.resendOf)],
        [
          'Resent as',
          notification.resends.length > 0 &&
            notification.resends.map(({ notificationId, notificationNo, status }) => (
              <div key={notificationId}>
                <a href={buildHref('notifications', notificationId)}>{notificationNo}</a> <Badge code={status} />
              </div>
            )),
        ],
        ['Sent in the digest', renderNotificationLink(notification.digestId)],
        ['Notifications in this digest', notification.digestSize],
        [
          'Batch',
          notification.batchId && <a href={buildHref('batches', notification.batchId)}>{notification.batchId}</a>,
        ],
        ['ID', notification.notificationId],
      ]}
    />
  );
}

async function downloadEvidence({ notificationId, notificationNo }: Notification): Promise<void> {
  const evidence = JSON.stringify(await api.getEvidence({ notificationId }));
  downloadFile(new Blob([evidence], { type: 'application/json' }), `${notificationNo}.json`);
}

export function NotificationPage({ id: notificationId }: { id: string }): VNode {
  const notificationQuery = useQuery({
    queryKey: ['notification', notificationId],
    async queryFn() {
      // Fetch the timeline second, so that it is never older than the status.
      const notification = await api.getNotification({ notificationId });
      return { notification, timeline: (await api.listTimeline({ notificationId })).items };
    },
    refetchInterval: ({ state: { data } }) => data && (data.notification.status === 'QUEUED' ? 2_000 : 15_000),
  });
  return (
    <QueryView query={notificationQuery}>
      {({ notification, timeline }) => {
        const workflowUrl = buildWorkflowUrl(notification);
        return (
          <>
            <Heading title={notification.notificationNo}>
              {notification.status === 'QUEUED' && (
                <ConfirmButton
                  label="Cancel notification"
                  requiredScope="send"
                  confirmationText={t('This cancels every message that has not yet been passed to a gateway.')}
                  run={() => api.cancelNotification({ notificationId }).then(refetchQueries)}
                />
              )}
              {notification.canResend && <ResendButton notificationId={notificationId} />}
              <ActionButton label="Export evidence" requiredScope="reveal" run={() => downloadEvidence(notification)} />
              {workflowUrl && (
                <a class="button" href={workflowUrl} target="_blank" rel="noreferrer">
                  {t('Open workflow')}
                </a>
              )}
            </Heading>
            <DeliverySummary notification={notification} />
            <Card>
              <NotificationDetails notification={notification} />
              <Table rows={notification.deliveries} columns={DELIVERY_COLUMNS} />
            </Card>
            <div class="two-columns">
              <Card title={t('Timeline')}>
                <Timeline items={timeline} />
              </Card>
              <MessagesCard notificationId={notificationId} />
            </div>
          </>
        );
      }}
    </QueryView>
  );
}
