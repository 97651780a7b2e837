import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { defineCodec } from '../../../store/codecs/codec.ts';
import { deadLetterRecordCodec } from '../../../store/codecs/events.ts';
import { renderedMessageCodec } from '../../../store/codecs/messages.ts';
import { storedRequestCodec, uploadPartCodec } from '../../../store/codecs/notifications.ts';
import { TOKEN_CODECS } from '../../../store/codecs/tokens.ts';

const toJson = (value) => JSON.parse(JSON.stringify(value));

describe('defineCodec', () => {
  const v1 = z.strictObject({ text: z.string() }).transform(({ text }) => ({ body: text }));
  const codec = defineCodec('note', v1, z.strictObject({ body: z.string() }));

  test('decodes every version and encodes the latest', () => {
    expect(codec.decode({ text: 'a' })).toEqual({ body: 'a' });
    expect(codec.encode({ body: 'a' })).toEqual({ $version: 2, value: { body: 'a' } });
    expect(codec.decode({ $version: 2, value: { body: 'a' } })).toEqual({ body: 'a' });
  });

  test('rejects a version that a later release wrote', () => {
    expect(() => codec.decode({ $version: 3, value: {} })).toThrow('has version 3; this release reads versions 1 to 2');
  });

  test('names an unknown key, and not its value', () => {
    const decode = () => codec.decode({ text: 'a', phone: '+886912345678' });
    expect(decode).toThrow('phone');
    expect(decode).not.toThrow('886912345678');
  });
});

describe('format 1', () => {
  const quiet = { start: '22:00', end: '08:00', timeZone: 'Asia/Taipei' };
  const to = { field: 'email', address: 'a@example.com' };
  const page = { brand: 'Bank', layoutRevision: 2, defaultLocale: 'en' };
  const message = { message: { subject: 'Hi', body: 'Hello' }, locale: 'en', templateRevision: 3, page, quiet, to };
  const request = {
    request: { templateCode: 'A', variables: { amount: 1 }, partyId: 'p-1' },
    event: { aggregateId: 'a-1', eventType: 'paid.v1' },
    items: [{ amount: 1 }],
    throttle: { subject: '["A"]', limit: 3, perMs: 1000 },
    digest: { windowMs: 500, lane: 'sms', quiet, deliveries: [{ channel: 'SMS', slot: 0, address: '+886912345678' }] },
  };
  const batchRow = {
    id: 'id',
    kept: request,
    fingerprint: '{}',
    yearMonth: '202701',
    templateRevision: 3,
    origin: 'BATCH',
    mode: 'all',
    priority: 'bulk',
    sensitive: false,
    mandatory: false,
    category: 'billing',
    namedChannels: ['EMAIL'],
    resendOf: 'other',
    batch: { id: 'batch', row: 2 },
    heldUntil: '2027-01-08T00:00:00.000Z',
    lifetimeMs: 1000,
    lane: 'smtp#batch',
    plan: { templateCode: 'A', mode: 'all', quiet, deliveries: [{ channel: 'EMAIL', slot: 0 }], traceparent: '00' },
    deliveries: [{ channel: 'EMAIL', slot: 0, letter: message }],
  };

  test.each([
    ['notifications.request', storedRequestCodec, request],
    [
      'dead_letters.record',
      deadLetterRecordCodec,
      { value: 'e30=', headers: {}, timestamp: '2027-01-08T00:00:00.000Z' },
    ],
  ])('%s keeps every stored key through decode and encode', (_column, codec: any, stored) => {
    expect(toJson(codec.encode(codec.decode(stored)))).toEqual(stored);
  });

  test.each([
    ['deliveries.letter', renderedMessageCodec, message],
    ['upload_parts.notifications', uploadPartCodec, [batchRow]],
  ])('%s keeps every field when it is encoded as version 2', (_column, codec: any, stored) => {
    const encoded = toJson(codec.encode(codec.decode(stored)));
    expect(encoded.$version).toBe(2);
    expect(codec.decode(encoded)).toEqual(codec.decode(stored));
  });

  test('maps stored keys to field names', () => {
    const [notification] = uploadPartCodec.decode([batchRow]);
    expect(notification).toMatchObject({
      partitionKey: 'smtp#batch',
      workflowInput: { quietHours: quiet },
      storedRequest: { digest: { partitionKey: 'sms', quietHours: quiet } },
      deliveries: [{ message: { content: { body: 'Hello' }, emailLayout: page, quietHours: quiet, to } }],
    });
  });

  test('rejects a field that no version describes', () => {
    const decoded: any = renderedMessageCodec.decode(message);
    expect(() => renderedMessageCodec.encode({ ...decoded, content: { body: '', undeclaredField: 'x' } })).toThrow(
      'undeclaredField',
    );
  });

  test('keeps the key order of an unsubscribe token, on which its bytes depend', () => {
    const claims = { tenant: 't', locale: 'en', category: 'c', templateCode: 'A', partyId: 'p' };
    expect(JSON.stringify(TOKEN_CODECS.unsubscribe.encode(claims))).toBe(
      '{"partyId":"p","templateCode":"A","category":"c","locale":"en","tenant":"t"}',
    );
  });
});
