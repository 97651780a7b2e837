import { type BatchEstimate, listEstimateWarnings } from '../../domain/batches/estimate.ts';
import { createWorkloadBuilder } from '../../domain/batches/workload.ts';
import { type Channel, isInboxChannel, isSmsChannel } from '../../domain/channels/channels.ts';
import type { MessageContent } from '../../domain/channels/message-content.ts';
import { countSegments } from '../../domain/channels/sms-segments.ts';
import { describeUnusableAddress } from '../../domain/providers/routing.ts';
import type { Store } from '../../store/store.ts';
import { getTenantConfig } from '../../store/tenants/tenant-config.ts';
import type { BatchUpload } from './accept-batch.ts';
import { estimateWorkload } from './estimate-batches.ts';
import { getRowWorkload } from './row-workload.ts';
import { validateRows } from './validate-rows.ts';

const PREVIEW_ROW_COUNT = 3;

export interface DryRunResult {
  rows: number;
  /** The total over every SMS that has an address or may resolve one. */
  smsSegments: number;
  previews: (MessageContent & { row: number; channel: Channel; sendAt?: string })[];
  unusedColumns: string[];
  estimate: BatchEstimate | null;
  warnings: string[];
}

/** Validates a file as an upload would, without storing anything. */
export async function dryRunBatch(
  store: Store,
  tenant: string,
  { entries, unusedColumns = new Set() }: BatchUpload,
): Promise<DryRunResult> {
  const result: Pick<DryRunResult, 'rows' | 'smsSegments' | 'previews'> = { rows: 0, smsSegments: 0, previews: [] };
  const { providers } = await getTenantConfig(store, tenant);
  const workload = createWorkloadBuilder();
  for await (const part of validateRows(store, tenant, entries)) {
    for (const row of part) workload.add(getRowWorkload(row, providers));
    for (const { row, messages, submission } of part) {
      result.rows += 1;
      for (const { channel, slot, message } of messages) {
        if (slot > 0 || (submission.request.to && !message.to && !isInboxChannel(channel))) continue;
        if (describeUnusableAddress(channel, message.to)) continue;
        if (isSmsChannel(channel)) result.smsSegments += countSegments(message.content.body).segments;
        if (result.rows <= PREVIEW_ROW_COUNT)
          result.previews.push({ row, channel, sendAt: submission.request.sendAt, ...message.content });
      }
    }
  }
  const estimate = await estimateWorkload(store, tenant, workload.build());
  return { ...result, unusedColumns: [...unusedColumns], estimate, warnings: listEstimateWarnings(estimate) };
}
