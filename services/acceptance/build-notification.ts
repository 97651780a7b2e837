import { assertEmailChannel, selectVariants } from '../../domain/acceptance/channel-selection.ts';
import { resolveDeliveryOptions, resolveExecution } from '../../domain/acceptance/delivery-options.ts';
import { buildDigestGrouping, buildThrottleRule } from '../../domain/acceptance/grouping-keys.ts';
import { computeHeldUntil } from '../../domain/acceptance/queue-deferral.ts';
import { validateRequest } from '../../domain/acceptance/request-validation.ts';
import { ForbiddenError, TemplateNotFoundError } from '../../domain/errors.ts';
import {
  type DeliveryMessage,
  type RenderInput,
  renderDeliveryMessages,
  resolveRecipient,
} from '../../domain/notification/delivery-messages.ts';
import { computeNotificationId } from '../../domain/notification/ids.ts';
import type { Recipient } from '../../domain/recipients/recipient.ts';
import { LAYOUT_CODE } from '../../domain/templates/email-layout.ts';
import type { TenantConfig } from '../../domain/tenants/tenant.ts';
import { getAddressFields, getChannelProviders } from '../../providers/channel-providers.ts';
import type { NewNotification } from '../../store/notifications/new-notification.ts';
import type { Template } from '../../store/templates/templates.ts';
import type { ResolveAttachments } from '../attachments/resolve-attachments.ts';
import { assembleNotification } from './assemble-notification.ts';
import { deferRendering, planDispatch } from './dispatch-plan.ts';
import { computeFingerprint, type Submission } from './submission.ts';

/** The stored data that one submission is accepted against. */
interface AcceptanceContext {
  tenantConfig: TenantConfig;
  template: Template | undefined;
  storedRecipient: Recipient | undefined;
  layoutRevision: number;
  yearMonth: string;
  resolveAttachments: ResolveAttachments;
}

function requireTemplate(template: Template | undefined, templateCode: string): Template {
  if (template?.rows.length && template.code !== LAYOUT_CODE) return template;
  throw new TemplateNotFoundError(`No template has the code ${templateCode}`);
}

function buildRenderInput({ request, items }: Submission, template: Template, context: AcceptanceContext): RenderInput {
  const { profile, providers } = context.tenantConfig;
  return {
    request,
    variants: template.rows,
    profile,
    recipient: resolveRecipient(request, context.storedRecipient, profile.region),
    items: items ?? (template.policy.digest && [request.variables ?? {}]),
    isMandatory: template.policy.mandatory,
    layoutRevision: context.layoutRevision,
    getAddressFields: (channel) => getAddressFields(providers, channel),
  };
}

/**
 * Runs the acceptance stages. Throws for every error detectable at acceptance, while it can still be returned to the
 * caller. `messages` are always rendered, for validation, even if the workflow renders them again.
 */
export function buildNotification(
  original: Submission,
  context: AcceptanceContext,
): { notification: NewNotification; messages: DeliveryMessage[] } {
  const { submission, inlineContents } = context.resolveAttachments(original);
  const { request, event, batch, resend } = submission;
  const { tenantConfig } = context;
  const { providers, restrictions } = tenantConfig;
  if (restrictions.suspended) throw new ForbiddenError('The tenant is suspended');
  const template = requireTemplate(context.template, request.templateCode);
  validateRequest(request);

  const { policy, revision: templateRevision } = template;
  const options = resolveDeliveryOptions(request, policy);
  const renderInput = buildRenderInput(submission, template, context);
  const variants = selectVariants(renderInput, {
    requestedChannels: resend?.channels ?? options.namedChannels,
    sensitive: options.sensitive,
    getProviders: (channel) => getChannelProviders(providers, channel),
  });
  const messages = renderDeliveryMessages(renderInput, variants);
  // A resend omits the email if that was sent. A batch or a route sets these fields for recipients without email too.
  if (!resend) assertEmailChannel(request, messages, !batch && !event);
  const execution = resolveExecution(submission.execution, policy, batch !== undefined);
  const plan = planDispatch({ submission, execution, tenantConfig, renderInput, options, messages });

  const { recipient, items } = renderInput;
  const groupingInput = { request, aggregateId: event?.aggregateId, recipient, policy, templateRevision, options };
  // An operator is waiting for the result of a batch row or a resend, so neither joins a digest.
  const digestGrouping = batch || resend ? undefined : buildDigestGrouping(groupingInput);

  const notification = assembleNotification({
    // A batch is replayed as a whole, so its rows need no idempotency key or fingerprint.
    id: batch ? submission.key : computeNotificationId(submission.key),
    fingerprint: batch ? '' : computeFingerprint(original),
    yearMonth: context.yearMonth,
    templateRevision: Math.max(templateRevision, context.layoutRevision),
    source: { ...submission, items },
    options,
    plan: digestGrouping ? deferRendering(plan, messages) : plan,
    heldUntil: digestGrouping ? undefined : computeHeldUntil(plan.quietHours, request.sendAt, new Date()),
    throttle: buildThrottleRule(groupingInput),
    digestGrouping,
    inlineContents,
  });
  return { notification, messages };
}
