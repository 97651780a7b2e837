import { isClientError, type Problem } from '../../domain/errors.ts';
import type { DeliveryMessage } from '../../domain/notification/delivery-messages.ts';
import { formatYearMonth } from '../../domain/notification/ids.ts';
import { LAYOUT_CODE } from '../../domain/templates/email-layout.ts';
import { mapInSlices } from '../../lib/time-slices.ts';
import type { NewNotification } from '../../store/notifications/new-notification.ts';
import { findRecipients } from '../../store/recipients/recipients.ts';
import type { Store } from '../../store/store.ts';
import { readTemplate } from '../../store/templates/templates.ts';
import { getTenantConfig } from '../../store/tenants/tenant-config.ts';
import { loadAttachmentResolver } from '../attachments/resolve-attachments.ts';
import { runWithRenderQuota } from '../templates/render-quota.ts';
import { buildNotification } from './build-notification.ts';
import type { Submission } from './submission.ts';

export interface PreparedSubmission {
  submission: Submission;
  result: NewNotification | Problem;
  /** The output of the validation render. */
  messages: DeliveryMessage[];
}

/** Reads what the submissions need, and builds a notification or a client error for each. Writes nothing. */
export async function prepareSubmissions(
  store: Store,
  tenant: string,
  submissions: readonly Submission[],
): Promise<PreparedSubmission[]> {
  const [tenantConfig, layout, recipients, templates, resolveAttachments] = await Promise.all([
    getTenantConfig(store, tenant),
    readTemplate(store, tenant, LAYOUT_CODE),
    findRecipients(
      store,
      tenant,
      submissions.map(({ request }) => request),
    ),
    Promise.all(submissions.map(({ request }) => readTemplate(store, tenant, request.templateCode))),
    loadAttachmentResolver(store, tenant, submissions),
  ]);
  const yearMonth = formatYearMonth(new Date(), tenantConfig.profile.timeZone);
  const isBackground = submissions.every(({ batch, consumedEvent }) => batch ?? consumedEvent);
  return mapInSlices(submissions, isBackground ? store.priorityGate : undefined, async (submission, index) => {
    try {
      const context = {
        tenantConfig,
        yearMonth,
        resolveAttachments,
        layoutRevision: layout?.revision ?? 0,
        template: templates[index],
        storedRecipient: recipients[index],
      };
      const { notification, messages } = await runWithRenderQuota(tenant, () => buildNotification(submission, context));
      return { submission, result: notification, messages };
    } catch (error) {
      if (!isClientError(error)) throw error;
      return { submission, result: error, messages: [] };
    }
  });
}
