import { z } from 'zod';
import { ADDRESS_FIELDS } from '../domain/channels/address-fields.ts';
import { type Addresses, normalizeAddresses } from '../domain/recipients/addresses.ts';
import {
  type DirectoryConfig,
  type Recipient,
  type RecipientIdentity,
  recipientShape,
} from '../domain/recipients/recipient.ts';
import { referenceSchema } from '../domain/validation.ts';
import { callHttp } from './http/http-call.ts';
import { JSON_HEADERS } from './http/http-send.ts';
import { tryParseJson } from './json.ts';
import type { Egress } from './provider.ts';

export type DirectoryLookupResult =
  | { outcome: 'found'; recipient: Recipient; invalidFields: string[] }
  | { outcome: 'not-found' }
  | { outcome: 'failed'; reason: string };

const RECIPIENT_FIELDS = ['partyId', 'accountIds', ...ADDRESS_FIELDS, 'locale', 'timeZone', 'quietHours'] as const;

/** An integer id becomes its decimal string, as in an event. */
const idSchema = z.union([referenceSchema, z.int().transform(String)]);
const FIELD_SCHEMAS = { ...recipientShape, partyId: idSchema, accountIds: z.array(idSchema) };

function parseField(field: (typeof RECIPIENT_FIELDS)[number], value: unknown, region: string): Recipient | undefined {
  const parsed = FIELD_SCHEMAS[field].safeParse(value);
  if (!parsed.success) return undefined;
  if (!ADDRESS_FIELDS.some((addressField) => addressField === field)) return { [field]: parsed.data };
  try {
    return normalizeAddresses({ [field]: parsed.data } as Addresses, region);
  } catch {
    return undefined;
  }
}

/** Validates each field separately, so that an invalid email address in the directory does not block an SMS. */
function parseRecipient(fields: Record<string, unknown>, region: string): DirectoryLookupResult {
  const recipient: Recipient = {};
  const invalidFields: string[] = [];
  for (const field of RECIPIENT_FIELDS) {
    if ((fields[field] ?? '') === '') continue;
    const parsedField = parseField(field, fields[field], region);
    if (parsedField) Object.assign(recipient, parsedField);
    else invalidFields.push(field);
  }
  return { outcome: 'found', recipient, invalidFields };
}

export async function lookUpRecipient(
  egress: Egress,
  { url, headers }: DirectoryConfig,
  { partyId, accountId, aggregateId, eventType }: RecipientIdentity,
  region: string,
): Promise<DirectoryLookupResult> {
  const body = JSON.stringify({ partyId, accountId, aggregateId, eventType }, (_name, value) => value ?? null);
  const response = await callHttp(egress, { url, headers: { ...headers, ...JSON_HEADERS }, body });
  if ('outcome' in response) return { outcome: 'failed', reason: response.reason };
  if (response.status === 404) return { outcome: 'not-found' };
  if (response.status !== 200) return { outcome: 'failed', reason: `HTTP ${response.status}` };
  const fields = tryParseJson(response.text, z.record(z.string(), z.unknown()));
  return fields
    ? parseRecipient(fields, region)
    : { outcome: 'failed', reason: 'The response body is not a JSON object' };
}
