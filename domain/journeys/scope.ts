import { type Recipient, recipientShape } from '../recipients/recipient.ts';
import type { Step } from './definition.ts';
import type { RunData } from './run.ts';

/** `accountIds` is omitted, because the send path does not read it. */
export const RECIPIENT_SCOPE_FIELDS = [
  'partyId',
  'accountId',
  ...Object.keys(recipientShape).filter((name) => name !== 'accountIds'),
];

/** What conditions, `at` and a `fetch` URL read. */
export function buildScope({ request, outputs }: RunData, recipient: Recipient | undefined): object {
  return {
    variables: request.variables ?? {},
    recipient: { ...recipient, partyId: request.partyId ?? recipient?.partyId, accountId: request.accountId },
    steps: outputs,
  };
}

/** True if executing `step` may depend on the recipient or its time zone, in which Liquid compares and formats dates. */
export function needsRecipient(step: Step, hasStarted: boolean): boolean {
  // These strings are rendered when the step acts, which can be long after it started.
  if (step.type === 'fetch' && /recipient|\|/.test(step.url)) return true;
  if (step.type === 'send' && step.attachments?.some(({ filename, url = '' }) => /\||\{%/.test(filename + url)))
    return true;
  if (hasStarted) return false;
  const conditions = [step.if, ...(step.type === 'branch' ? step.cases.map((branchCase) => branchCase.if) : [])];
  if (conditions.some((condition) => /recipient|[<>|]/.test(condition ?? ''))) return true;
  return step.type === 'send' && step.at !== undefined;
}
