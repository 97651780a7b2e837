import { startHttpSimulator } from '../../simulators/http-simulator.ts';

export const FROM_ADDRESS = 'notice@example.com';
export const MAILBOX_NOT_FOUND = '550 5.1.1 The email account that you tried to reach does not exist';

export const toJsonResponse = (status, body) => ({ status, body: JSON.stringify(body) });

/** Splits `"name" <address>`. */
export function parseMailbox(mailbox) {
  const [, quotedName, address = mailbox] = /^"(.*)" <(.*)>$/.exec(mailbox) ?? [];
  return { address, name: quotedName?.replace(/\\(.)/g, '$1') };
}

/**
 * Starts a vendor's email API. Each call has an `email`: the request, which `vendor.parseEmail` decodes into the same
 * shape for all vendors. Tracking is on in `email` unless the request turns it off, as for an account that enabled it.
 */
export async function startEmailApiSimulator(vendor) {
  const simulator = await startHttpSimulator({
    async parseRequest(request) {
      if (request.url.pathname !== vendor.path) return vendor.notFoundResponse;
      const email = await vendor.parseEmail(request);
      return {
        submission: {
          channel: 'EMAIL',
          address: email.to,
          subject: email.subject,
          content: email.html,
          messageId: vendor.generateMessageId(),
          idempotencyKey: vendor.getIdempotencyKey?.(request),
          email,
        },
        rejection: vendor.validateRequest(request, email),
      };
    },
    buildSuccessResponse: vendor.buildSuccessResponse,
    buildErrorResponse: (_call, { rejectAs }) => vendor.errorResponses[rejectAs],
    buildReceipt: ({ messageId, kind, at, call }) =>
      vendor.eventsByKind[kind] &&
      vendor.buildWebhook(vendor.eventsByKind[kind], { messageId, at, call, address: call?.address }),
  });
  return {
    ...simulator,
    config: { ...vendor.config, fromAddress: FROM_ADDRESS, baseUrl: simulator.url },
    /** Posts a receipt for one of the recipients of `call`. */
    postRecipientReceipt: (call, kind, address) =>
      simulator.postWebhook(() =>
        vendor.buildWebhook(vendor.eventsByKind[kind], { messageId: call.messageId, call, address }),
      ),
  };
}
