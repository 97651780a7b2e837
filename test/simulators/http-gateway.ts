import { randomUUID } from 'node:crypto';
import { Webhook } from 'standardwebhooks';
import { MESSAGE_FIELDS } from '../../domain/providers/capabilities.ts';
import type { HTTP_ERRORS } from '../../providers/adapters/http-errors.ts';
import { startHttpSimulator } from '../../simulators/http-simulator.ts';

const secret = `whsec_${btoa('the secret of a home-made gateway')}`;
const signer = new Webhook(secret);
const STATUS_CODE_BY_OUTCOME = { retryable: 503, permanent: 422, 'dead-address': 422, 'account-fault': 402 };

const buildError = (status: number, outcome: string) => ({ status, body: JSON.stringify({ outcome }) });

/** A response for each rule of the error table. Each declared outcome differs from its status code's default. */
export const HTTP_ERROR_RESPONSES = {
  retryable: [buildError(504, 'retryable')],
  permanent: [buildError(503, 'permanent')],
  deadAddress: [buildError(200, 'dead-address')],
  accountFault: [buildError(429, 'account-fault')],
  unknown: [buildError(500, 'unknown')],
} satisfies Record<keyof typeof HTTP_ERRORS, object[]>;

function validateSignature({ body, headers }) {
  try {
    signer.verify(body, headers);
    return undefined;
  } catch {
    return { status: 401, body: { reason: 'Wrong signature' } };
  }
}

export function buildStandardWebhook(id, payload, at = new Date()) {
  const body = JSON.stringify(payload);
  const headers = {
    'content-type': 'application/json',
    'webhook-id': id,
    'webhook-timestamp': String(Math.floor(at.getTime() / 1000)),
    'webhook-signature': signer.sign(id, at, body),
  };
  return { headers, body };
}

/** Simulates a tenant's custom HTTP gateway that implements the full documented protocol. */
export async function startHttpGatewaySimulator() {
  const simulator = await startHttpSimulator({
    parseRequest(request) {
      const { id, channel, to, subject, body, html } = JSON.parse(request.body);
      return {
        submission: {
          channel,
          address: to,
          subject,
          content: html ?? body,
          messageId: randomUUID(),
          idempotencyKey: id,
        },
        rejection: validateSignature(request),
      };
    },
    buildSuccessResponse: ({ messageId }) => ({ status: 202, body: { outcome: 'accepted', messageId } }),
    buildErrorResponse: (_call, { rejectAs }) =>
      rejectAs && { status: STATUS_CODE_BY_OUTCOME[rejectAs], body: { outcome: rejectAs, reason: 'As told' } },
    buildReceipt: ({ messageId, kind, at }) =>
      buildStandardWebhook(`${messageId}-${kind}-${at.getTime()}`, { messageId, kind }),
  });
  return {
    ...simulator,
    config: { url: `${simulator.url}/send`, secret, receipts: 'delivered', idempotent: true, fields: MESSAGE_FIELDS },
  };
}
