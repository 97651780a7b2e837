import { parseDurationMs } from '../../lib/durations.ts';
import { InvalidVariablesError, type Issue } from '../errors.ts';
import { getValueAtPath } from '../json.ts';
import { parseDate } from '../templates/formatting/dates.ts';
import { MAX_RUN_DURATION, type Schedule } from './definition.ts';

const OFFSET_UNITS = { s: 'seconds', m: 'minutes', h: 'hours', d: 'days' } as const;

function parseZonedDate(value: unknown, timeZone: string): Temporal.ZonedDateTime | undefined {
  const date = parseDate(value);
  if (!date || date.precision === 0) return undefined;
  const instant = Temporal.Instant.fromEpochMilliseconds(date.time);
  if (date.precision === 2) return instant.toZonedDateTimeISO(timeZone);
  return instant.toZonedDateTimeISO('UTC').toPlainDate().toZonedDateTime(timeZone);
}

/** Returns the epoch milliseconds of `at`. Throws an `InvalidVariablesError` if its date is unusable. */
export function resolveSchedule(at: Schedule, scope: object, timeZone: string, runStartedAt: number): number {
  function fail(code: Issue['code'], message: string): never {
    throw new InvalidVariablesError([{ path: at.date, code, message }]);
  }
  const value = getValueAtPath(scope, at.date) ?? fail('required', 'is missing');
  const date = parseZonedDate(value, timeZone) ?? fail('invalid', 'is not an ISO 8601 date, or a time with an offset');
  const { offset = '0d', time } = at;
  const unit = OFFSET_UNITS[offset.at(-1) as keyof typeof OFFSET_UNITS];
  const shifted = date.add({ [unit]: Number.parseInt(offset, 10) });
  const { epochMilliseconds } = time ? shifted.withPlainTime(time) : shifted;
  if (epochMilliseconds > runStartedAt + parseDurationMs(MAX_RUN_DURATION))
    fail('limit_exceeded', `gives a time more than ${MAX_RUN_DURATION} after the start of the run`);
  return epochMilliseconds;
}
