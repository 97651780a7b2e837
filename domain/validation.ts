import { z } from 'zod';
import { formatIssue, InvalidRequestError, type Issue } from './errors.ts';
import { canonicalizeLocale, isTimeZone } from './templates/formatting/locales.ts';

const MAX_REPORTED_ISSUES = 20;

/** Makes `schema` optional, and converts null to undefined. */
export function optional<Schema extends z.ZodType>(schema: Schema): z.ZodType<z.output<Schema> | undefined> {
  return schema.nullish().transform((value) => value ?? undefined);
}

function isMissingValue(issue: { code?: string; input?: unknown }): boolean {
  return issue.code === 'invalid_type' && issue.input === undefined;
}

const PARSE_OPTIONS: z.core.ParseContext<z.core.$ZodIssue> = {
  reportInput: true,
  error: (issue) => (isMissingValue(issue) ? 'is required' : undefined),
};

function toIssues(issue: z.core.$ZodIssue, pathPrefix: readonly string[]): Issue[] {
  const segments = [...pathPrefix, ...issue.path.map(String)];
  if (issue.code === 'unrecognized_keys') {
    return issue.keys.map((key) => ({
      path: [...segments, key.slice(0, 100)].join('.'),
      code: 'unknown_field',
      message: 'no such field',
    }));
  }
  const code = isMissingValue(issue) ? 'required' : issue.code === 'too_big' ? 'limit_exceeded' : 'invalid';
  return [{ path: segments.join('.'), code, message: issue.message }];
}

/** Returns the issues that `parseOrThrow` would throw. */
export function listSchemaIssues(schema: z.ZodType, value: unknown): Issue[] {
  const issues = schema.safeParse(value, PARSE_OPTIONS).error?.issues ?? [];
  return issues.flatMap((issue) => toIssues(issue, [])).slice(0, MAX_REPORTED_ISSUES);
}

/** Parses `value`, or throws an `InvalidRequestError` whose issues name the invalid fields without their values. */
export function parseOrThrow<Output>(schema: z.ZodType<Output>, value: unknown, ...pathPrefix: string[]): Output {
  const parsed = schema.safeParse(value, PARSE_OPTIONS);
  if (parsed.success) return parsed.data;
  const issues = parsed.error.issues.flatMap((issue) => toIssues(issue, pathPrefix)).slice(0, MAX_REPORTED_ISSUES);
  const detail = issues.map((issue) => formatIssue({ ...issue, path: issue.path || 'body' })).join('; ');
  throw new InvalidRequestError(detail, { issues });
}

export const templateCodeSchema = z
  .string()
  .regex(/^[A-Za-z0-9][\w.-]{0,99}$/, 'must be 1 to 100 letters, digits, "_", "." or "-"');

/** The name of a tenant's provider, webhook endpoint or legal hold. */
export const nameSchema = z
  .string()
  .regex(/^[A-Za-z0-9][\w.-]{0,62}$/, 'must be 1 to 63 letters, digits, "_", "." or "-"');

export const tenantSlugSchema = z
  .string()
  .regex(/^[a-z0-9][a-z0-9-]{0,62}$/, 'must be 1 to 63 lower-case letters, digits or "-"');

/** A caller-assigned identifier, such as `partyId`. */
export const referenceSchema = z.string().min(1).max(200);

export const localeSchema = z
  .string()
  .max(50)
  .meta({ description: 'A language tag', examples: ['zh-TW', 'en'] })
  .refine((text) => canonicalizeLocale(text) !== undefined, 'must be a language tag, such as "zh-TW" or "en"')
  .transform((text) => canonicalizeLocale(text) ?? text);

export const timeZoneSchema = z
  .string()
  .max(100)
  .meta({ description: 'An IANA time zone', examples: ['Asia/Taipei'] })
  .refine(isTimeZone, 'must be a time zone, such as "Asia/Taipei"');

export const instantSchema = z.iso
  .datetime({ offset: true, error: 'must be a time with an offset, such as "2027-01-31T09:00:00+08:00"' })
  .transform((text) => new Date(text))
  .refine(
    (instant) => instant.getUTCFullYear() >= 1970 && instant.getUTCFullYear() < 9000,
    'must be in a year from 1970 to 8999',
  )
  .transform((instant) => instant.toISOString());
