import { WEBHOOK_STATUS_ERRORS } from '../chat-webhooks.ts';
import type { ErrorTable } from '../error-table.ts';

/** Microsoft publishes no list for the workflow trigger, so the codes are those that its users report. */
export const TEAMS_ERRORS = {
  missingWorkflow: { status: 404, code: 'WorkflowNotFound', scope: 'address', outcome: 'dead-address' },
  deletedWorkflow: {
    code: 'WorkflowTriggerIsNotEnabled',
    text: /state 'Deleted'/,
    scope: 'address',
    outcome: 'dead-address',
  },
  // Its owner can turn it on again.
  disabledWorkflow: { code: 'WorkflowTriggerIsNotEnabled', scope: 'message', outcome: 'permanent' },
  ...WEBHOOK_STATUS_ERRORS,
} satisfies ErrorTable;
