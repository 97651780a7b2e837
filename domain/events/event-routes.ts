import { z } from 'zod';
import { durationSchema } from '../../lib/durations.ts';
import type { UploadReference } from '../attachments/attachment.ts';
import { ADDRESS_FIELDS } from '../channels/address-fields.ts';
import { CHANNELS } from '../channels/channels.ts';
import { InvalidRequestError, type Issue, isClientError } from '../errors.ts';
import { validateCondition } from '../journeys/conditions.ts';
import { eventNameSchema } from '../journeys/definition.ts';
import { createEmailSourcesShape, validateEmailSources } from '../notification/email-sources.ts';
import { MODES, PRIORITIES } from '../notification/notification.ts';
import { templateCodeSchema } from '../validation.ts';

/** The fields of an event that a path or a condition can read. */
const EVENT_FIELDS = ['payload', 'eventId', 'eventType', 'aggregateId', 'occurredAt'];

const pathSchema = z
  .string()
  .regex(
    /^(payload(\.[^.]+)*|eventId|eventType|aggregateId|occurredAt)$/,
    'must be a path into the event, such as "payload.amount" or "aggregateId"',
  );

const variableSourceSchema = z.union(
  [
    pathSchema,
    z.strictObject({
      from: pathSchema.describe('The path of a string'),
      last: z.int().min(1).describe('The number of characters to keep from its end'),
    }),
    z.strictObject({
      value: z
        .unknown()
        .refine((value) => value !== undefined)
        .describe('A constant'),
    }),
  ],
  { error: 'must be a path such as "payload.amount", { "from": path, "last": characters } or { "value": constant }' },
);

export type VariableSource = z.output<typeof variableSourceSchema>;

export function isEventPath(text: string): boolean {
  return pathSchema.safeParse(text).success;
}

const emailSourceSchema = z.union([z.string().min(1), z.strictObject({ value: z.string().describe('A constant') })], {
  error: 'must be a path such as "payload.statementUrl", or a constant',
});

export const topicSchema = z.string().regex(/^[\w.-]{1,249}$/, 'must be the name of a Kafka topic');

export const routeDefinitionSchema = z.strictObject({
  topic: topicSchema.describe('The Kafka topic'),
  eventType: z.string().min(1).max(1000).describe('The `eventType` that the route matches'),
  enabled: z.boolean().default(true).describe('False disables the route'),
  if: z
    .string()
    .min(1)
    .max(2000)
    .optional()
    .describe(
      'A Liquid condition over the event, such as `payload.amount > 1000`. If it is false, the route does nothing',
    ),
  templateCode: templateCodeSchema.optional().describe('Action: sends this template'),
  journeyCode: templateCodeSchema.optional().describe('Action: starts a run of this journey'),
  journeyEvent: eventNameSchema.optional().describe('Action: sends the journey event with this name'),
  cancelKey: pathSchema
    .optional()
    .describe('Action: cancels the notifications whose `cancellationKey` is at this path'),
  recipient: z
    .partialRecord(z.enum(['partyId', 'accountId', ...ADDRESS_FIELDS, 'language']), pathSchema)
    .optional()
    .describe('The path in the event of each recipient field. Default: `payload.partyId` and `payload.accountId`'),
  variables: z
    .record(z.string(), variableSourceSchema)
    .optional()
    .describe(
      "The source of each variable, or of each field of a journey event's `data`: a path, the last characters at a path, or a constant",
    ),
  correlationKey: pathSchema.optional().describe("The path of the run's or the journey event's `correlationKey`"),
  sendAt: pathSchema.optional().describe("The path of the notification's `sendAt`"),
  cancellationKey: pathSchema.optional().describe("The path of the notification's `cancellationKey`"),
  ...createEmailSourcesShape(emailSourceSchema, 'A string that is a path is replaced by the value there'),
  maxAge: durationSchema.default('3d').describe('An older event becomes a `TOO_OLD` dead letter'),
  preferredChannels: z.array(z.enum(CHANNELS)).optional().describe('Limits the channels. Default: all usable channels'),
  mode: z.enum(MODES).optional().describe("Overrides the template policy's `mode`"),
  priority: z.enum(PRIORITIES).optional().describe("Overrides the template policy's `priority`"),
});

/** What one type of event on one topic causes. */
export type RouteDefinition = z.output<typeof routeDefinitionSchema>;

export interface EventRoute extends RouteDefinition {
  tenant: string;
  /** Set if the route was saved by API. A route of the routes file has no name. */
  name?: string;
}

/** The field that selects each action, with the other fields that the action reads. */
const ACTION_FIELDS = {
  templateCode: [
    'recipient',
    'variables',
    'sendAt',
    'cancellationKey',
    'preferredChannels',
    'mode',
    'priority',
    'email',
    'attachments',
  ],
  journeyCode: ['recipient', 'variables', 'correlationKey'],
  journeyEvent: ['variables', 'correlationKey'],
  cancelKey: [],
} satisfies { [Action in keyof RouteDefinition]?: (keyof RouteDefinition)[] };

export const ACTION_NAMES = Object.keys(ACTION_FIELDS) as (keyof typeof ACTION_FIELDS)[];

function findActionIssues(route: RouteDefinition): Issue[] {
  const [action, ...otherActions] = ACTION_NAMES.filter((name) => route[name] !== undefined);
  if (!action) {
    const message = 'is required unless journeyCode, journeyEvent or cancelKey is set';
    return [{ path: 'templateCode', code: 'required', message }];
  }
  const allowedFields: string[] = ACTION_FIELDS[action];
  const unusedFields = [...new Set(Object.values(ACTION_FIELDS).flat())].filter(
    (field) => route[field] !== undefined && !allowedFields.includes(field),
  );
  const issues = [...otherActions, ...unusedFields].map(
    (path): Issue => ({ path, code: 'invalid', message: `cannot be used with ${action}` }),
  );
  if (action === 'journeyEvent' && !route.correlationKey)
    issues.push({ path: 'correlationKey', code: 'required', message: 'is required with journeyEvent' });
  return issues;
}

export function listRouteUploads({ attachments = [] }: RouteDefinition): UploadReference[] {
  return attachments.flatMap(({ attachmentId: source }, index) => {
    const id = typeof source === 'string' ? !isEventPath(source) && source : source?.value;
    return id ? { id, path: `attachments.${index}.attachmentId` } : [];
  });
}

function findEmailIssues(route: RouteDefinition): readonly Issue[] {
  try {
    validateEmailSources(route, isEventPath);
    return [];
  } catch (error) {
    if (!isClientError(error)) throw error;
    return error.issues;
  }
}

/** Checks the rules that involve several fields. `pathPrefix` starts the path of each issue, as in `routes.0.`. */
export function validateRoute(route: RouteDefinition, pathPrefix = ''): void {
  const issues = [...findActionIssues(route), ...findEmailIssues(route)];
  // A missing value is falsy, so a condition on a misspelled field would filter out every event.
  const unknownField = (route.if ? validateCondition(route.if, `${pathPrefix}if`) : [])
    .map(([field = '']) => field)
    .find((field) => !EVENT_FIELDS.includes(field));
  if (unknownField !== undefined)
    issues.push({
      path: 'if',
      code: 'invalid',
      message: `reads "${unknownField}"; expected ${EVENT_FIELDS.join(', ')}`,
    });
  if (issues.length > 0)
    throw new InvalidRequestError(issues.map((issue) => ({ ...issue, path: pathPrefix + issue.path })));
}
