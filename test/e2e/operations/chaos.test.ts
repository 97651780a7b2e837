import { expect, test } from 'vitest';
import { findViolations } from '../../../bench/chaos/checker.ts';
import { runChaos } from '../../../bench/chaos/run.ts';
import { runInScope } from '../../../bench/harness/scope.ts';
import { checkKafkaAvailability } from '../../harness/kafka/broker.ts';

const MAX_DURATION_MS = 480_000;
/** Maximum time to record a gateway response on a heavily loaded machine. */
const MAX_WRITE_DELAY_MS = 15_000;

test('under process kills and gateway faults, every notification completes once and every duplicate is flagged', {
  timeout: MAX_DURATION_MS + 60_000,
}, async () => {
  const withKafka = checkKafkaAvailability({ java: true }).available;
  const options = { seed: 34, notifications: 600, seconds: 14, perSecond: 8, faults: 4, withKafka };

  const record = await runInScope({ timeoutMs: MAX_DURATION_MS }, (scope) => runChaos(scope, options));

  expect(findViolations(record, MAX_WRITE_DELAY_MS)).toEqual([]);
  expect(record.acceptedNotifications.length).toBeGreaterThan(600);
  expect(record.acceptedNotifications.some(({ notBefore }) => notBefore)).toBe(true);
  expect(record.reportedStates.some(({ digestSize }) => digestSize > 1)).toBe(true);
  expect(record.reportedRuns.map(({ status }) => status)).toEqual(expect.arrayContaining(['COMPLETED', 'EXITED']));
  expect(record.faults.map(({ kind }) => kind)).toEqual(
    expect.arrayContaining(['kill -9 of both workers', 'kill -9 of PostgreSQL', 'kill -9 of Temporal']),
  );
});
