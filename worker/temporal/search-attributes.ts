import { defineSearchAttributeKey, type SearchAttributePair } from '@temporalio/common';
import type { NativeConnection } from '@temporalio/worker';
import type { NotificationRef } from '../../domain/notification/notification.ts';
import type { NotificationWorkflowInput } from '../../domain/notification/snapshot.ts';

const NOTIFICATION_ID = defineSearchAttributeKey('NotificationId', 'KEYWORD');
const TEMPLATE_CODE = defineSearchAttributeKey('TemplateCode', 'KEYWORD');
const TENANT = defineSearchAttributeKey('Tenant', 'KEYWORD');

/** `INDEXED_VALUE_TYPE_KEYWORD` of Temporal's API. */
const KEYWORD = 2;

export const SEARCH_ATTRIBUTE_NAMES = [NOTIFICATION_ID.name, TEMPLATE_CODE.name, TENANT.name];

export function buildSearchAttributes(
  { tenant, id }: NotificationRef,
  { templateCode }: NotificationWorkflowInput,
): SearchAttributePair[] {
  return [
    { key: NOTIFICATION_ID, value: id },
    { key: TEMPLATE_CODE, value: templateCode },
    { key: TENANT, value: tenant },
  ];
}

export function buildTenantSearchAttributes({ tenant }: { tenant: string }): SearchAttributePair[] {
  return [{ key: TENANT, value: tenant }];
}

export async function registerSearchAttributes(
  { operatorService }: NativeConnection,
  namespace: string,
): Promise<void> {
  const { customAttributes } = await operatorService.listSearchAttributes({ namespace });
  const missing = SEARCH_ATTRIBUTE_NAMES.filter((name) => !(name in customAttributes));
  if (missing.length === 0) return;
  const searchAttributes = Object.fromEntries(missing.map((name) => [name, KEYWORD]));
  await operatorService.addSearchAttributes({ namespace, searchAttributes });
}
