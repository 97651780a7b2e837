import type { Batch } from '../../../client/index.ts';
import { formatCount } from '../../terminal.ts';

export function formatFinishTime({ finishesAt }: NonNullable<Batch['estimate']>): string {
  return finishesAt.replace(/\.\d+Z$/, 'Z');
}

export function formatEstimateLines(estimate: Batch['estimate']): string[] {
  if (!estimate) return [];
  const { provider, expiringRows } = estimate;
  const limitClause = provider ? `, at the rate limit of ${provider}` : '';
  const expiryClause = expiringRows > 0 ? `; about ${formatCount(expiringRows, 'row')} will expire unsent` : '';
  return [`Estimated finish: ${formatFinishTime(estimate)}${limitClause}${expiryClause}`];
}
