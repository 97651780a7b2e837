import { hash } from 'node:crypto';
import { stringify } from 'uuid';
import type { DeliveryKey, GroupRef, NotificationRef } from './notification.ts';

/** A version 3 UUID with no namespace, as Java's `UUID.nameUUIDFromBytes` makes it. */
export function createNameUuid(name: string): string {
  const bytes = hash('md5', name, 'buffer');
  bytes.writeUInt8((bytes.readUInt8(6) & 0x0f) | 0x30, 6);
  bytes.writeUInt8((bytes.readUInt8(8) & 0x3f) | 0x80, 8);
  return stringify(bytes);
}

export function computeNotificationId(idempotencyKey: string): string {
  return createNameUuid(`notif:${idempotencyKey}`);
}

export function buildWorkflowId({ tenant, id }: NotificationRef): string {
  return `${tenant}:${id}`;
}

export function buildGroupWorkflowId({ tenant, groupId }: GroupRef): string {
  return `${tenant}:group:${groupId}`;
}

/** Stable across attempts, and distinct for two tenants that share an idempotency key and a gateway account. */
export function computeGatewayIdempotencyKey(ref: NotificationRef, { channel, slot }: DeliveryKey): string {
  return createNameUuid(`delivery:${buildWorkflowId(ref)}:${channel}:${slot}`);
}

export const NOTIFICATION_NO_PATTERN = /^NOTIF(\d{6})(\d{6,18})$/;

export function formatNotificationNo(yearMonth: string, number: bigint | string): string {
  return `NOTIF${yearMonth}${String(number).padStart(6, '0')}`;
}

/** Returns `YYYYMM` in `timeZone`. */
export function formatYearMonth(instant: Date, timeZone: string): string {
  const { year, month } = instant.toTemporalInstant().toZonedDateTimeISO(timeZone);
  return String(year * 100 + month);
}
