import { expect, test } from 'vitest';
import { decideNextSendAction } from '../../../domain/notification/lifecycle/next-send-action.ts';
import type { ProviderCandidate } from '../../../domain/notification/lifecycle/provider-selection.ts';
import { addMs } from '../../../lib/time.ts';
import { createNotificationFixture } from '../../support/notification-fixture.ts';
import { buildCandidate, buildFailoverContext, OPEN_CIRCUIT, OUTAGE } from '../../support/provider-candidate.ts';

function decideAction(
  candidates: ProviderCandidate[],
  uncertainProviderId: string | null = null,
  hasConnection = true,
) {
  const { unitOfWork, getDelivery } = createNotificationFixture(['EMAIL']);
  const delivery = Object.assign(getDelivery('EMAIL'), { uncertainProviderId });
  const action = decideNextSendAction(
    unitOfWork,
    delivery,
    buildFailoverContext(candidates, { tryReserveConnection: () => hasConnection }),
  );
  return { action, delivery, now: unitOfWork.now };
}

test.each([
  ['both are available', {}, {}, 'main', true],
  ['the first has an open circuit', { openCircuit: OPEN_CIRCUIT }, {}, 'backup', false],
  ['both have an open circuit', { openCircuit: OPEN_CIRCUIT }, { openCircuit: OPEN_CIRCUIT }, 'main', false],
  [
    'both are down, and only the second is due a probe',
    { openCircuit: OUTAGE },
    { openCircuit: { ...OUTAGE, idleMs: 5000 } },
    'backup',
    false,
  ],
  ['the first has been skipped for 10 s', { openCircuit: { ...OUTAGE, idleMs: 10_000 } }, {}, 'main', true],
  ['the first is paused', { pauseMs: 1000 }, { openCircuit: OPEN_CIRCUIT }, 'backup', false],
  ['the first rejects the content', { validateContent: () => 'Too long' }, {}, 'backup', false],
])('selects a provider when %s', (_, mainOverrides, backupOverrides, name, canFailOver) => {
  const { action } = decideAction([buildCandidate('main', mainOverrides), buildCandidate('backup', backupOverrides)]);
  expect(action).toMatchObject({ kind: 'send', account: { name }, canFailOver });
});

test('prefers the provider of an unknown outcome only if it is idempotent', () => {
  for (const [idempotent, name] of [
    [true, 'backup'],
    [false, 'main'],
  ] as const) {
    const backup = buildCandidate('backup', { capabilities: { receipts: 'none', idempotent } });
    expect(decideAction([buildCandidate('main'), backup], 'backup').action).toMatchObject({ account: { name } });
  }
});

test('fails the delivery if every provider rejects the content', () => {
  const { delivery } = decideAction([buildCandidate('main', { validateContent: () => 'Too long' })]);
  expect(delivery).toMatchObject({ failCode: 'REJECTED', reason: 'Provider main rejects the content: Too long' });
});

test('retries without an attempt if the channel has no provider', () => {
  const { delivery, now } = decideAction([]);
  expect(delivery).toMatchObject({ status: 'PENDING', attempts: 0, retryAt: addMs(now, 2000) });
});

test('acquires no lease until a connection is reserved', () => {
  const { action, delivery } = decideAction([buildCandidate('main')], null, false);
  expect(action).toMatchObject({ kind: 'wait-for-connection', account: { name: 'main' }, canFailOver: false });
  expect(delivery).toMatchObject({ leaseId: null, leaseEndsAt: null, attempts: 0 });
});
