import type { VNode } from 'preact';
import type { TimelineItem } from '../../client/index.ts';
import { EMPTY_VALUE, formatList, formatTime } from '../i18n/formats.ts';
import { t, translateCode } from '../i18n/translate.ts';
import { Badge, getTone } from './badge.tsx';
import { Time } from './layout.tsx';

const formatChannels = (channels: string[]): string => formatList(channels.map(translateCode)) || EMPTY_VALUE;

function describeItem(item: TimelineItem): { text: string; code?: string; notes?: (string | false | undefined)[] } {
  switch (item.type) {
    case 'accepted':
      return { text: t('Accepted by Tidings') };
    case 'attempt':
      return {
        text: t('{channel}: call to {provider}', {
          channel: translateCode(item.channel),
          provider: item.provider ?? EMPTY_VALUE,
        }),
        code: item.outcome,
        notes: [
          item.reason,
          item.messageId && t('Gateway message ID {id}', { id: item.messageId }),
          item.possibleDuplicate && t('May have been sent twice'),
        ],
      };
    case 'receipt':
      return {
        text: t('{channel}: receipt', { channel: translateCode(item.channel) }),
        code: item.kind,
        notes: [item.reason],
      };
    case 'delivery':
      return { text: translateCode(item.channel), code: item.status, notes: [item.reason] };
    case 'copy':
      return { text: translateCode('copy'), code: item.outcome, notes: [item.reason] };
    case 'held':
      return { text: t('Deferred for quiet hours until {time}', { time: formatTime(item.until) }) };
    case 'cancel': {
      const channels = { stopped: formatChannels(item.stopped), tooLate: formatChannels(item.tooLate) };
      return { text: t('Cancellation requested'), notes: [t('Stopped: {stopped}. Too late: {tooLate}.', channels)] };
    }
    case 'sent':
      return { text: t('Completed'), code: 'SENT' };
    case 'failed':
      return { text: t('Completed'), code: 'FAILED', notes: [translateCode(item.failCode), item.reason] };
  }
}

export function Timeline({ items }: { items: TimelineItem[] }): VNode {
  return (
    <ol class="timeline">
      {items.map((item, index) => {
        const { text, code, notes = [] } = describeItem(item);
        return (
          <li key={index} class={getTone(code ?? '')}>
            <div>
              {text} {code && <Badge code={code} />}
            </div>
            <div class="muted">
              <Time at={item.at} />
              {notes.map((note) => note && ` · ${note}`)}
            </div>
          </li>
        );
      })}
    </ol>
  );
}
