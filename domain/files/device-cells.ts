import { InvalidAddressError } from '../errors.ts';

function parseSubscriptionsCell(cell: string): unknown[] {
  try {
    return [JSON.parse(cell)].flat();
  } catch {
    const message = 'is not the JSON of a PushSubscription, or of an array of them';
    throw new InvalidAddressError([{ path: 'webPushSubscriptions', code: 'invalid', message }]);
  }
}

/** Converts each device column's text to a list. Any other value is left for the request schema to validate. */
export function parseDeviceCells(cells: Record<string, unknown>): Record<string, unknown> {
  const parsed = { ...cells };
  for (const field of ['pushTokens', 'apnsTokens']) {
    const cell = cells[field];
    if (typeof cell === 'string') parsed[field] = cell.split(/[\s,;]+/).filter(Boolean);
  }
  if (typeof cells.webPushSubscriptions === 'string')
    parsed.webPushSubscriptions = parseSubscriptionsCell(cells.webPushSubscriptions);
  return parsed;
}
