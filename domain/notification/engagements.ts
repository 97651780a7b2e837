import type { TimelineEntry } from './unit-of-work.ts';

export const ENGAGEMENT_KINDS = ['seen', 'clicked'] as const;

export interface Engagement {
  notificationId: string;
  kind: (typeof ENGAGEMENT_KINDS)[number];
}

/** Returns the engagements that the `open` and `click` receipts among `entries` report. */
export function listReceiptEngagements(notificationId: string, entries: readonly TimelineEntry[]): Engagement[] {
  return entries.flatMap((entry): Engagement[] => {
    if (entry.type !== 'receipt') return [];
    if (entry.kind === 'open') return [{ notificationId, kind: 'seen' }];
    return entry.kind === 'click' ? [{ notificationId, kind: 'clicked' }] : [];
  });
}
