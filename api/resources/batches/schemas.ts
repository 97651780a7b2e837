import { z } from 'zod';
import { ESTIMATE_BASES } from '../../../domain/batches/estimate.ts';
import { CHANNELS } from '../../../domain/channels/channels.ts';
import { EXECUTIONS, MODES } from '../../../domain/notification/notification.ts';
import { richContentSchema } from '../../../domain/templates/template-fields.ts';
import { instantSchema, localeSchema, templateCodeSchema } from '../../../domain/validation.ts';
import { emailDefaultsShape } from '../../../services/batches/email-columns.ts';
import { channelSchema, createdAtSchema } from '../common-schemas.ts';

export const batchParams = z.object({ batchId: z.guid().describe('Batch id') });

export const batchDefaultsQuery = z.strictObject({
  templateCode: templateCodeSchema.describe('The template for every row'),
  preferredChannels: z
    .string()
    .transform((text) => text.split(','))
    .pipe(z.array(z.enum(CHANNELS)))
    .optional()
    .describe('Comma-separated channels to use, such as `EMAIL,SMS`. Default: all usable channels'),
  mode: z.enum(MODES).optional().describe('As `mode` in `NotificationRequest`'),
  execution: z
    .enum(EXECUTIONS)
    .optional()
    .describe(
      "`grouped` runs many rows in one workflow, and `individual` starts one per row. Default: the template's policy, or else `grouped`",
    ),
  language: localeSchema.optional().describe('Language tag for rows without their own `language`'),
  sendAt: instantSchema.optional().describe('As `sendAt` in `NotificationRequest`, for rows without their own'),
  expiresAt: instantSchema.optional().describe('As `expiresAt` in `NotificationRequest`, for rows without their own'),
  ...emailDefaultsShape,
});

const rowsSchema = z
  .array(z.record(z.string(), z.unknown()))
  .describe(
    'Request fields: `phone`, `email`, `lineUserId`, `pushTokens`, `apnsTokens`, `webPushSubscriptions`, `chat`, `partyId`, `language`, `sendAt`, `expiresAt`, `cancellationKey`, `cc`, `bcc`, `replyTo`, `attachmentUrl`, `attachmentId`, `attachmentFilename`, `attachmentContentType` and `attachments`. Other fields are template variables',
  );

/** For the OpenAPI document only: uploads are validated row by row as they are parsed. */
export const jsonUploadSchema = z
  .union([rowsSchema, z.strictObject({ rows: rowsSchema })])
  .meta({ examples: [[{ phone: '+886912345678', amount: 15000, currency: 'TWD' }]] });

const estimateSchema = z
  .object({
    finishesAt: z.date().describe('When the last row is expected to be sent, or to expire'),
    basis: z
      .enum(ESTIMATE_BASES)
      .describe(
        "What `finishesAt` is computed from: a provider's rate limit, the measured progress, or the last `sendAt`",
      ),
    expiringRows: z.int().describe('Number of rows that are expected to expire while they wait for the rate limit'),
    provider: z.string().nullable().describe('The provider whose rate limit applies'),
    otherMessages: z.int().describe("Number of other queued messages that share that provider's rate"),
  })
  .meta({ id: 'BatchEstimate' });

const warningsSchema = z
  .array(z.string())
  .describe('Problems that do not reject the file, such as rows that will expire');

export const batchSchema = z
  .object({
    batchId: z.guid().describe('Batch id'),
    templateCode: z.string().describe('The template for every row'),
    state: z.enum(['RUNNING', 'PAUSED', 'CANCELLED', 'FINISHED']).describe('Processing state'),
    rows: z.int().describe('Total number of rows'),
    queued: z.int().describe('Number of rows with the status `QUEUED`'),
    sent: z.int().describe('Number of rows with the status `SENT`'),
    failed: z.int().describe('Number of rows with the status `FAILED`'),
    retryOf: z.guid().nullable().describe('Id of the batch that this batch retries'),
    createdAt: createdAtSchema,
    estimate: estimateSchema
      .nullable()
      .describe('Null unless the batch is `RUNNING` and has a rate limit, a schedule or some progress'),
  })
  .meta({ id: 'Batch' });

const UNUSED_COLUMNS_DESCRIPTION = 'Columns that are neither a request field nor a variable of the template';

export const uploadedBatchSchema = batchSchema
  .extend({
    unusedColumns: z.array(z.string()).describe(UNUSED_COLUMNS_DESCRIPTION),
    warnings: warningsSchema,
  })
  .meta({ id: 'UploadedBatch' });

export const dryRunSchema = z
  .object({
    rows: z.int().describe('Total number of rows'),
    smsSegments: z.int().describe('Total SMS segments, including messages that may not be sent'),
    previews: z
      .array(
        z.object({
          row: z.int().describe('Line of the CSV file, row of the sheet, or position in the JSON array'),
          channel: channelSchema,
          sendAt: z.iso.datetime().optional().describe('When the row is scheduled to be sent'),
          subject: z.string().optional().describe('Rendered subject'),
          body: z.string().describe('Rendered body'),
          ...richContentSchema.shape,
        }),
      )
      .describe('The messages of the first three rows'),
    unusedColumns: z.array(z.string()).describe(UNUSED_COLUMNS_DESCRIPTION),
    estimate: estimateSchema
      .nullable()
      .describe('The estimate if the file were uploaded now. Null without a rate limit or a schedule'),
    warnings: warningsSchema,
  })
  .meta({ id: 'DryRun' });
