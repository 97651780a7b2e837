import aws4 from 'aws4';
import { z } from 'zod';
import { EMAIL_FIELDS } from '../../domain/providers/capabilities.ts';
import type { SendResult } from '../../domain/providers/gateway.ts';
import { baseUrlSchema, emailAddressSchema, fromNameSchema, headerValueSchema } from '../config-fields.ts';
import { replaceEmailAddresses } from '../email-errors.ts';
import { buildUnsubscribeHeaders, convertHtmlToText, getSenderName } from '../email-text.ts';
import { classifyGatewayError } from '../error-table.ts';
import type { HttpResponse } from '../http/http-call.ts';
import { isSuccess, JSON_HEADERS, sendOverHttp, toSendFailure } from '../http/http-send.ts';
import { tryParseJson } from '../json.ts';
import { validateSubject } from '../limits.ts';
import { buildMimeMessage } from '../mime-message.ts';
import type { ProviderType, SendRequest } from '../provider.ts';
import { gatewayIdSchema, optionalTextSchema } from '../response-text.ts';
import { SES_ERRORS } from './ses-errors.ts';
import { parseSesEvent } from './ses-events.ts';
import { createSnsWebhookParser, getAwsOrigin } from './sns.ts';

const configSchema = z
  .strictObject({
    region: z
      .string()
      .regex(/^[a-z]{2}(-[a-z]+){1,2}-\d$/, 'must be an AWS region, such as ap-northeast-1')
      .describe('The AWS region, such as `ap-northeast-1`'),
    accessKeyId: z
      .string()
      .regex(/^\w{1,128}$/, 'must be an AWS access key id')
      .describe(
        "The id of an access key with the `ses:SendEmail` permission, and `ses:SendRawEmail` for attachments. The host's AWS role is never used",
      ),
    secretAccessKey: headerValueSchema.describe('Secret. The secret of that access key'),
    fromAddress: emailAddressSchema.describe('The sender address'),
    fromName: fromNameSchema,
    configurationSet: z
      .string()
      .regex(/^[\w-]{1,64}$/, 'must be the name of a configuration set')
      .optional()
      .describe('The name of the SES configuration set to send with'),
    topicArn: z
      .string()
      .regex(/^arn:aws[a-z-]*:sns:[a-z\d-]+:\d{12}:[\w-]{1,256}$/, 'must be the ARN of an SNS topic')
      .optional()
      .describe('The SNS topic that publishes receipts, in the same region. Without it, there are no receipts'),
    baseUrl: baseUrlSchema
      .optional()
      .describe("The SES origin, for a VPC endpoint or a simulator. Default: the region's public endpoint"),
    snsBaseUrl: baseUrlSchema
      .optional()
      .describe("The SNS origin, for a VPC endpoint or a simulator. Default: the region's public endpoint"),
  })
  .refine(({ region, topicArn }) => !topicArn || topicArn.split(':')[3] === region, {
    path: ['topicArn'],
    error: 'must be in the same region as the account',
  })
  .meta({
    description: 'Amazon SES (API v2), with receipts through Amazon SNS.',
    examples: [
      {
        region: 'ap-northeast-1',
        accessKeyId: 'AKIAIOSFODNN7EXAMPLE',
        secretAccessKey: 'your-secret-access-key',
        fromAddress: 'notice@example.com',
        topicArn: 'arn:aws:sns:ap-northeast-1:123456789012:receipts',
      },
    ],
  });
type Config = z.infer<typeof configSchema>;

/** SES copies this verbatim into the From header, so it must be ASCII. */
async function formatSender(fromName: string | undefined, fromAddress: string): Promise<string> {
  if (!fromName) return fromAddress;
  const { encodeWord, isPlainText, quoteString } = await import('nodemailer/lib/mime-funcs');
  return `${isPlainText(fromName) ? quoteString(fromName) : encodeWord(fromName, 'B', 52)} <${fromAddress}>`;
}

async function buildContent(config: Config, message: SendRequest): Promise<object> {
  // Raw, so that Tidings determines how a file name is encoded.
  if (message.attachments) return { Raw: { Data: (await buildMimeMessage(config, message)).toString('base64') } };
  const { subject = '', body, html = body, unsubscribeUrl } = message;
  const toContentPart = (Data: string): object => ({ Data, Charset: 'UTF-8' });
  const Headers =
    unsubscribeUrl && Object.entries(buildUnsubscribeHeaders(unsubscribeUrl)).map(([Name, Value]) => ({ Name, Value }));
  return {
    Simple: {
      Subject: toContentPart(subject),
      Body: { Html: toContentPart(html), Text: toContentPart(await convertHtmlToText(html)) },
      Headers,
    },
  };
}

async function buildRequestBody(config: Config, message: SendRequest): Promise<string> {
  const { address, cc, bcc, replyTo, attachments } = message;
  return JSON.stringify({
    FromEmailAddress: await formatSender(getSenderName(config, message), config.fromAddress),
    Destination: { ToAddresses: [address], CcAddresses: cc, BccAddresses: bcc },
    // A raw message has its own Reply-To header.
    ReplyToAddresses: replyTo && !attachments ? [replyTo] : undefined,
    Content: await buildContent(config, message),
    ConfigurationSetName: config.configurationSet,
  });
}

function buildSigV4Headers(
  { region, accessKeyId, secretAccessKey }: Config,
  url: URL,
  body: string,
): Record<string, string> {
  const request = { service: 'ses', region, method: 'POST', host: url.host, path: url.pathname, body };
  const { headers = {} } = aws4.sign({ ...request, headers: JSON_HEADERS }, { accessKeyId, secretAccessKey });
  return Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, String(value)]));
}

const successSchema = z.object({ MessageId: gatewayIdSchema });
const errorSchema = z.object({ __type: optionalTextSchema, message: optionalTextSchema, Message: optionalTextSchema });

function parseSendResponse(
  response: HttpResponse,
  envelope: { from: string; to: string; copies: string[] },
): SendResult {
  const sent = isSuccess(response) ? tryParseJson(response.text, successSchema) : undefined;
  const requestId = gatewayIdSchema.safeParse(response.headers['x-amzn-requestid']).data;
  if (sent) return { outcome: 'accepted', messageId: sent.MessageId, requestId };
  const error = tryParseJson(response.text, errorSchema);
  // The name can have a namespace before `#` and a URL after `:`.
  const code = String(response.headers['x-amzn-errortype'] ?? error?.__type ?? '').replace(/^[\w.]*#|:.*$/g, '');
  const message = error?.message ?? error?.Message ?? '';
  const text = replaceEmailAddresses(message, envelope);
  const classification = classifyGatewayError(SES_ERRORS, { status: response.status, code, text });
  return toSendFailure(response, `${code} ${message}`.trim(), classification);
}

export const ses: ProviderType<Config> = {
  channels: ['EMAIL'],
  config: configSchema,
  secrets: ['secretAccessKey'],
  getCapabilities: ({ topicArn }) => ({
    receipts: topicArn ? 'delivered' : 'none',
    idempotent: false,
    fields: EMAIL_FIELDS,
  }),
  validateContent: (_config, _channel, message) => validateSubject(message),
  connect(config, context) {
    const { region, topicArn, snsBaseUrl } = config;
    const url = new URL(`${config.baseUrl ?? getAwsOrigin('email', region)}/v2/email/outbound-emails`);
    const parseSnsWebhook = topicArn
      ? createSnsWebhookParser({ region, topicArn, snsBaseUrl }, context, parseSesEvent)
      : undefined;
    return {
      async send(message) {
        const body = await buildRequestBody(config, message);
        const headers = buildSigV4Headers(config, url, body);
        const secrets = [config.secretAccessKey, headers.Authorization];
        const { address, cc = [], bcc = [] } = message;
        const envelope = { from: config.fromAddress, to: address, copies: [...cc, ...bcc] };
        return sendOverHttp(context, {
          url: url.href,
          headers,
          body,
          secrets,
          parseResponse: (response) => parseSendResponse(response, envelope),
        });
      },
      parseWebhook: parseSnsWebhook && (({ body }) => parseSnsWebhook(body)),
    };
  },
};
