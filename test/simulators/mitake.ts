import { randomInt } from 'node:crypto';
import iconv from 'iconv-lite';
import { startHttpSimulator } from '../../simulators/http-simulator.ts';

const username = '12345678';
const password = 'mitake pass+word&1';
const webhookSecret = 'mitake-callback-secret-0123456789';
const headers = { 'content-type': 'text/plain' };

const buildResponse = (...lines) => ({ status: 200, headers, body: `${lines.join('\r\n')}\r\n` });
export const buildMitakeError = (code) => buildResponse('[1]', `statuscode=${code}`);

/** Mitake's responses for each entry of the adapter's error table. */
export const MITAKE_ERROR_RESPONSES = Object.fromEntries(
  Object.entries({
    invalidContent: 'u5',
    expired: 't8',
    stopped: '79',
    invalidNumber: 'v6',
    invalidRequest: 'xy',
    systemError: '*',
    servicePaused: 'abr',
    tooManyConnections: 'l',
    invalidCredentials: 'cde',
    accountDisabled: 'fh',
    unregisteredIpAddress: 'k',
    passwordExpired: 'mn',
    apiNotEnabled: 'p',
    billingFailed: 's',
  }).map(([ruleName, codes]) => [ruleName, [...codes].map(buildMitakeError)]),
);
const ERROR_CODES = { retryable: 'a', permanent: 'u', 'account-fault': 's' };
const STATUS_BY_KIND = {
  delivery: { statusstr: 'DELIVRD', statuscode: '0', StatusFlag: '4' },
  bounce: { statusstr: 'EXPIRED', statuscode: '0', StatusFlag: '8' },
};

/** Builds a callback: an unsigned GET request to `url`. */
export function buildMitakeCallback(url, fields) {
  return { method: 'GET', url: `${url}?${new URLSearchParams(fields)}`, headers: {}, body: '' };
}

/** Decodes `smbody` as Mitake does: in Big5 unless `CharsetURL` is set, with `+` kept and ASCII 6 as a line break. */
function decodeText(url, body) {
  const encoded = /(?:^|&)smbody=([^&]*)/.exec(body)?.[1] ?? '';
  const bytes = Buffer.from(unescape(encoded), 'latin1');
  return iconv.decode(bytes, url.searchParams.get('CharsetURL') ?? 'big5').replaceAll('\x06', '\n');
}

export async function startMitakeSimulator() {
  const buildSuccessResponse = ({ idempotencyKey = '1', messageId }, ...lines) =>
    buildResponse(`[${idempotencyKey}]`, `msgid=${messageId}`, 'statuscode=1', 'AccountPoint=126', ...lines);

  const simulator = await startHttpSimulator({
    parseRequest({ url, body }, findCall) {
      const form = new URLSearchParams(body);
      const isAuthorized = form.get('username') === username && form.get('password') === password;
      if (url.pathname === '/api/mtk/SmQuery') {
        if (!isAuthorized) return buildResponse('statuscode=e');
        const call = findCall(form.get('msgid'));
        const status = call ? (STATUS_BY_KIND[call.events.at(-1)?.kind]?.StatusFlag ?? '1') : 'z';
        return buildResponse(`${form.get('msgid')}\t${status}\t20270101080000`);
      }
      if (url.pathname !== '/api/mtk/SmSend') return { status: 404, body: 'Not Found' };
      return {
        submission: {
          channel: 'SMS',
          address: form.get('dstaddr').replace(/^0/, '+886'),
          content: decodeText(url, body),
          messageId: String(randomInt(1e10)).padStart(10, '0'),
          idempotencyKey: form.get('clientid') ?? undefined,
        },
        rejection: isAuthorized ? undefined : buildMitakeError('e'),
      };
    },
    buildSuccessResponse,
    buildDuplicateResponse: (originalCall) => buildSuccessResponse(originalCall, 'Duplicate=Y'),
    buildErrorResponse: (_call, { rejectAs }) => rejectAs && buildMitakeError(ERROR_CODES[rejectAs]),
    buildReceipt({ messageId, kind, url, call }) {
      // Each message names its own callback URL.
      const form = new URLSearchParams(call?.request.body ?? { response: `${url}/${webhookSecret}` });
      if (!form.has('response') || !STATUS_BY_KIND[kind]) return undefined;
      return buildMitakeCallback(form.get('response'), {
        msgid: messageId,
        dstaddr: form.get('dstaddr') ?? '0912345678',
        dlvtime: '20270101080000',
        donetime: '20270101080005',
        ...STATUS_BY_KIND[kind],
      });
    },
  });
  return { ...simulator, config: { username, password, webhookSecret, baseUrl: `${simulator.url}/api/mtk` } };
}
