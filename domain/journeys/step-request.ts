import type { NotificationRequest } from '../notification/request.ts';
import type { SendStep } from './definition.ts';
import type { RunData } from './run.ts';
import { renderStepEmail } from './step-email.ts';

/** The idempotency key of a step's notification. A header cannot contain a line break, so no request can take it. */
export function buildStepKey(runId: string, stepId: string): string {
  return `journey\n${runId}\n${stepId}`;
}

export function hasRecipient({ partyId, accountId, to }: Partial<NotificationRequest>): boolean {
  return (partyId ?? accountId ?? to) !== undefined;
}

/** A step that names a recipient, such as an operations team, takes no part of the run's recipient. */
export function buildStepRequest(data: RunData, step: SendStep, timeZone: string): NotificationRequest {
  const { request, outputs } = data;
  const { id: _id, type: _type, if: _if, at: _at, ...stepRequest } = step;
  const { partyId, accountId, to, language } = hasRecipient(step) ? step : request;
  return {
    ...stepRequest,
    ...renderStepEmail(data, step, timeZone),
    partyId,
    accountId,
    to,
    language: step.language ?? language,
    variables: { ...request.variables, ...step.variables, steps: outputs },
  };
}
