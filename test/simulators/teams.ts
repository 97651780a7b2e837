import { randomUUID } from 'node:crypto';
import { startHttpSimulator } from '../../simulators/http-simulator.ts';

const WORKFLOW_ID = '0f1e2d3c4b5a69788796a5b4c3d2e1f0';
const SIGNATURE = 'simulated-workflow-signature-0123456789abcd';
const TRIGGER_PATH = `/powerautomate/automations/direct/workflows/${WORKFLOW_ID}/triggers/manual/paths/invoke`;

const buildError = (status, code, message) => ({ status, body: JSON.stringify({ error: { code, message } }) });
const buildTriggerError = (state) =>
  buildError(
    400,
    'WorkflowTriggerIsNotEnabled',
    `Could not execute workflow '${WORKFLOW_ID}' trigger 'manual' with state '${state}': trigger is not enabled.`,
  );

/** The workflow trigger's response for each entry of the adapter's error table. */
export const TEAMS_ERROR_RESPONSES = {
  missingWorkflow: buildError(404, 'WorkflowNotFound', `The workflow '${WORKFLOW_ID}' could not be found.`),
  deletedWorkflow: buildTriggerError('Deleted'),
  disabledWorkflow: buildTriggerError('Suspended'),
  rateLimit: buildError(429, 'WorkflowRequestsThrottled', 'The number of requests exceeds the limit.'),
  unusableWebhook: buildError(401, 'AuthorizationFailed', 'The authentication credentials are not valid.'),
};
const ERROR_RESPONSES = {
  retryable: TEAMS_ERROR_RESPONSES.rateLimit,
  permanent: TEAMS_ERROR_RESPONSES.disabledWorkflow,
  'dead-address': TEAMS_ERROR_RESPONSES.missingWorkflow,
};

/** Simulates one workflow that posts each attached card. Its URL is `destinationUrl`. */
export async function startTeamsSimulator() {
  const simulator = await startHttpSimulator({
    parseRequest({ url, body }) {
      if (url.pathname !== TRIGGER_PATH) return TEAMS_ERROR_RESPONSES.missingWorkflow;
      const {
        type,
        attachments: [{ contentType, content }],
      } = JSON.parse(body);
      if (
        type !== 'message' ||
        contentType !== 'application/vnd.microsoft.card.adaptive' ||
        content.type !== 'AdaptiveCard'
      )
        return buildError(400, 'InvalidRequestContent', 'The request content is not valid.');
      const runs = content.body.flatMap(({ inlines = [] }) => inlines).filter(({ selectAction }) => !selectAction);
      const { heading = [], line = [] } = Object.groupBy(runs, ({ weight }) => (weight ? 'heading' : 'line'));
      return {
        submission: {
          channel: 'CHAT',
          address: url.href,
          subject: heading[0]?.text,
          content: line.map(({ text }) => text).join('\n'),
          messageId: randomUUID(),
        },
        rejection: url.searchParams.get('sig') === SIGNATURE ? undefined : TEAMS_ERROR_RESPONSES.unusableWebhook,
      };
    },
    buildSuccessResponse: ({ messageId }) => ({
      status: 202,
      headers: { 'x-ms-workflow-run-id': messageId },
      body: '',
    }),
    buildErrorResponse: (_call, { rejectAs }) => ERROR_RESPONSES[rejectAs],
    buildReceipt: () => undefined,
  });
  return {
    ...simulator,
    config: { webhookHosts: [new URL(simulator.url).hostname] },
    destinationUrl: `${simulator.url}${TRIGGER_PATH}?api-version=1&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=${SIGNATURE}`,
  };
}
