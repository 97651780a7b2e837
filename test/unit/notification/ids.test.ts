import { expect, test } from 'vitest';
import { computeBatchRowId } from '../../../domain/notification/batch-row-ids.ts';
import {
  computeGatewayIdempotencyKey,
  computeNotificationId,
  formatNotificationNo,
  formatYearMonth,
  NOTIFICATION_NO_PATTERN,
} from '../../../domain/notification/ids.ts';

// Computed with Python's hashlib and uuid.
test.each([
  ['order-0001', 'a48966d6-18c6-378b-9151-77cc47f0a753'],
  ['訂單-0001', 'f256ccdb-c8b9-3d93-a6d2-f78e350441bb'],
])('derives from the key %s the stable id %s', (key, id) => {
  expect(computeNotificationId(key)).toBe(id);
});

test('the gateway idempotency key is stable per delivery and differs by tenant, notification, channel and device', () => {
  const [ref, key] = [{ tenant: 'a', id: '1' }, { channel: 'PUSH', slot: 0 } as const];
  const keys = [
    computeGatewayIdempotencyKey(ref, key),
    computeGatewayIdempotencyKey({ ...ref, tenant: 'b' }, key),
    computeGatewayIdempotencyKey({ ...ref, id: '2' }, key),
    computeGatewayIdempotencyKey(ref, { ...key, channel: 'SMS' }),
    computeGatewayIdempotencyKey(ref, { ...key, slot: 1 }),
  ];
  expect(new Set(keys).size).toBe(5);
  expect(computeGatewayIdempotencyKey(ref, key)).toBe(keys[0]);
});

test.each([
  [3n, 'NOTIF202701000003'],
  [999_999n, 'NOTIF202701999999'],
  [1_000_000n, 'NOTIF2027011000000'],
])('sequence number %s is formatted as %s and round-trips', (number, text) => {
  expect(formatNotificationNo('202701', number)).toBe(text);
  expect(BigInt(NOTIFICATION_NO_PATTERN.exec(text)?.[2] ?? 0)).toBe(number);
});

test.each([
  ['Asia/Taipei', '202701'],
  ['UTC', '202612'],
])('the year and month of 2026-12-31T16:00Z in %s is %s', (timeZone, month) => {
  expect(formatYearMonth(new Date('2026-12-31T16:00:00Z'), timeZone)).toBe(month);
});

test('the ids of batch rows are UUIDs that sort in row order, and differ between batches', () => {
  const rows = [1, 9, 10, 255, 256, 1_000_001, 2 ** 31 - 1];
  const ids = rows.map((row) => computeBatchRowId('first', row));
  expect([...new Set(ids)].sort()).toEqual(ids);
  for (const id of ids) expect(id).toMatch(/^[\da-f]{8}-[\da-f]{4}-3[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/);
  expect(ids).not.toContain(computeBatchRowId('second', 1));
});
