import { randomUUID } from 'node:crypto';
import { startHttpSimulator } from '../../simulators/http-simulator.ts';

const botToken = 'xoxb-simulated-bot-token';
const WEBHOOK_PATH = '/services/T00000000/B00000000/simulatedWebhookSecret00';

const buildApiError = (error, status = 200) => ({ status, body: JSON.stringify({ ok: false, error }) });
const buildWebhookError = (status, body) => ({ status, body, headers: { 'content-type': 'text/html' } });

/** Slack's response for each entry of the adapter's error tables. */
export const SLACK_API_ERROR_RESPONSES = {
  archivedChannel: buildApiError('is_archived'),
  inaccessibleChannel: buildApiError('not_in_channel'),
  rateLimit: buildApiError('ratelimited', 429),
  rateLimitStatus: { status: 429, body: '' },
  invalidToken: buildApiError('invalid_auth'),
  missingPermission: buildApiError('missing_scope'),
  unavailable: buildApiError('service_unavailable'),
  internalError: buildApiError('fatal_error'),
  invalidMessage: buildApiError('invalid_blocks'),
};
export const SLACK_WEBHOOK_ERROR_RESPONSES = {
  removedWebhook: buildWebhookError(410, 'channel_is_archived'),
  rateLimit: buildWebhookError(429, 'rate_limited'),
  unusableWebhook: buildWebhookError(403, 'action_prohibited'),
};
const ERROR_RESPONSES = {
  api: {
    retryable: SLACK_API_ERROR_RESPONSES.rateLimit,
    permanent: SLACK_API_ERROR_RESPONSES.invalidMessage,
    'dead-address': SLACK_API_ERROR_RESPONSES.archivedChannel,
    'account-fault': SLACK_API_ERROR_RESPONSES.missingPermission,
  },
  webhook: {
    retryable: SLACK_WEBHOOK_ERROR_RESPONSES.rateLimit,
    permanent: buildWebhookError(400, 'invalid_payload'),
    'dead-address': SLACK_WEBHOOK_ERROR_RESPONSES.removedWebhook,
  },
};

const decodeEntities = (text) => text?.replaceAll('&lt;', '<').replaceAll('&gt;', '>').replaceAll('&amp;', '&');
const isWebhookCall = ({ address }) => address.startsWith('http');
const hasLength = (text, maxLength) => typeof text === 'string' && text.length > 0 && text.length <= maxLength;

const BLOCK_VALIDATORS = {
  header: ({ text }) => text.type === 'plain_text' && hasLength(text.text, 150),
  section: ({ text }) => hasLength(text.text, 3000),
  image: (block) => hasLength(block.image_url, 3000) && hasLength(block.alt_text, 2000),
  actions: ({ elements }) =>
    elements.length > 0 && elements.every(({ text, url }) => hasLength(text.text, 75) && URL.canParse(url)),
};

/** Returns the mentions that Slack would notify for a request's body. */
export function listSlackMentions(requestBody) {
  const { text, blocks = [], link_names: linksNames, parse } = JSON.parse(requestBody);
  const markupTexts = blocks.flatMap((block) => (block.text?.type === 'mrkdwn' ? [block.text] : []));
  return [{ text, verbatim: !linksNames && parse !== 'full' }, ...markupTexts].flatMap(
    (item) => item.text.match(item.verbatim ? /<[!@#][^>]*>/g : /<[!@#][^>]*>|[@#]\w+/g) ?? [],
  );
}

/** Simulates `chat.postMessage` and one incoming webhook, whose URL is `destinationUrl`. */
export async function startSlackSimulator() {
  const simulator = await startHttpSimulator({
    parseRequest({ url, headers, body }) {
      const isWebhook = url.pathname.startsWith('/services/');
      if (isWebhook && url.pathname !== WEBHOOK_PATH) return buildWebhookError(404, 'no_service');
      if (!isWebhook && url.pathname !== '/api/chat.postMessage') return buildApiError('unknown_method');
      const { channel, text, blocks = [] } = JSON.parse(body);
      const isAuthorized = isWebhook || headers.authorization === `Bearer ${botToken}`;
      const isValid = Boolean(text) && blocks.every((block) => BLOCK_VALIDATORS[block.type]?.(block));
      const invalidResponse = isValid ? undefined : ERROR_RESPONSES[isWebhook ? 'webhook' : 'api'].permanent;
      return {
        submission: {
          channel: 'CHAT',
          address: isWebhook ? url.href : channel,
          subject: decodeEntities(blocks.find(({ type }) => type === 'header')?.text.text),
          content: decodeEntities(blocks.find(({ type }) => type === 'section')?.text.text ?? text),
          messageId: randomUUID(),
        },
        rejection: isAuthorized ? invalidResponse : SLACK_API_ERROR_RESPONSES.invalidToken,
      };
    },
    buildSuccessResponse: (call) => ({
      status: 200,
      body: isWebhookCall(call) ? 'ok' : { ok: true, channel: call.address, ts: (call.arrivedAt / 1000).toFixed(6) },
    }),
    buildErrorResponse: (call, { rejectAs }) => ERROR_RESPONSES[isWebhookCall(call) ? 'webhook' : 'api'][rejectAs],
    buildReceipt: () => undefined,
  });
  return {
    ...simulator,
    config: { botToken, baseUrl: `${simulator.url}/api`, webhookHosts: [new URL(simulator.url).hostname] },
    destinationUrl: simulator.url + WEBHOOK_PATH,
  };
}
