import type { NotificationRequest } from '../../../client/index.ts';
import { Problem } from '../../../domain/errors.ts';
import { isRecord, parseJson } from '../../../domain/json.ts';

export interface RecipientOptions {
  phone?: string;
  email?: string;
  lineUser?: string;
  pushToken?: string[];
  apnsToken?: string[];
  chat?: string;
  party?: string;
  account?: string;
  var?: string[];
  variables?: string;
}

export function parseJsonOption(name: string, text: string): unknown {
  try {
    return parseJson(text);
  } catch (error) {
    throw error instanceof Problem ? new Error(`${name}: ${error.message}`) : error;
  }
}

export function parseJsonObjectOption(name: string, text: string): Record<string, unknown> {
  const value = parseJsonOption(name, text);
  if (!isRecord(value)) throw new Error(`${name}: must be a JSON object`);
  return value;
}

export function parsePositiveInteger(name: string, text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new Error(`${name}: must be a positive integer, but is "${text}"`);
  return Number(text);
}

/** Values stay strings, so "0042" keeps its zeros. Booleans are converted, because "false" is truthy in Liquid. */
function parseVariableAssignment(assignment: string): [string, unknown] {
  const [, name, value = ''] = /^([^=]+)=(.*)$/s.exec(assignment) ?? [];
  if (!name) throw new Error('--var must have the form NAME=VALUE, such as --var amount=15000');
  return [name, /^(true|false)$/.test(value) ? value === 'true' : value];
}

/** Returns the fields that a notification request and a run request share. */
export function buildRecipientFields(
  options: RecipientOptions,
): Pick<NotificationRequest, 'variables' | 'to' | 'partyId' | 'accountId'> {
  const to = {
    phone: options.phone,
    email: options.email,
    lineUserId: options.lineUser,
    pushTokens: options.pushToken,
    apnsTokens: options.apnsToken,
    chat: options.chat,
  };
  return {
    variables: {
      ...parseJsonObjectOption('--variables', options.variables ?? '{}'),
      ...Object.fromEntries((options.var ?? []).map(parseVariableAssignment)),
    },
    to: Object.values(to).some((address) => address !== undefined) ? to : undefined,
    partyId: options.party,
    accountId: options.account,
  };
}
