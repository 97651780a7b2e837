import { ForbiddenError, Problem } from '../../domain/errors.ts';
import { applyFetchResult, executeStep, type SendEffect, type Transition } from '../../domain/journeys/interpreter.ts';
import type { Run, RunProgress, RunRef } from '../../domain/journeys/run.ts';
import { needsRecipient } from '../../domain/journeys/scope.ts';
import { hasRecipient } from '../../domain/journeys/step-request.ts';
import { failStep, getCurrentStep, retryStep, toRunProgress } from '../../domain/journeys/transitions.ts';
import { markRunFetching } from '../../store/journeys/run-claims.ts';
import {
  insertEmittedEvent,
  insertRunNotification,
  type RunSnapshot,
  readRunSnapshot,
  writeRun,
} from '../../store/journeys/run-snapshots.ts';
import { recordRunParty } from '../../store/journeys/runs.ts';
import { insertNotifications } from '../../store/notifications/insert-notifications.ts';
import type { Store } from '../../store/store.ts';
import { getTenantConfig } from '../../store/tenants/tenant-config.ts';
import { prepareSubmissions } from '../acceptance/prepare-submissions.ts';
import type { ServiceContext } from '../context.ts';
import { runWithRenderQuota } from '../templates/render-quota.ts';
import { callTenantService } from './call-service.ts';
import { loadRecipient, loadWaitResult } from './step-inputs.ts';
import { reportRunEnd, retryWhileStale, stopRunIfRequested } from './stop-runs.ts';

async function commitRun(store: Store, snapshot: RunSnapshot, run: Run): Promise<Run> {
  await store.withTenantTransaction(snapshot.ref.tenant, (tx) => writeRun(tx, store, snapshot, run));
  return run;
}

/** The notification and the step commit together, so a step is never submitted twice or after an exit event. */
async function commitSend(store: Store, snapshot: RunSnapshot, run: Run, { key, request }: SendEffect): Promise<Run> {
  const { ref, program, origin, now } = snapshot;
  const { step } = getCurrentStep(program, snapshot.run);
  const event = step.type === 'send' && hasRecipient(step) ? undefined : run.data.event;
  const [prepared] = await prepareSubmissions(store, ref.tenant, [{ key, origin, request, event }]);
  const { result } = prepared as NonNullable<typeof prepared>;
  if (result instanceof Problem) {
    // A suspension is temporary.
    const handleRejection = result instanceof ForbiddenError ? retryStep : failStep;
    return commitRun(
      store,
      snapshot,
      handleRejection(program, snapshot.run, now, `${result.message} (${result.code})`),
    );
  }
  await insertNotifications(store, ref.tenant, [result], (tx) => {
    insertRunNotification(tx, ref.id, result.id);
    return writeRun(tx, store, snapshot, run);
  });
  return run;
}

async function commitEmit(store: Store, snapshot: RunSnapshot, run: Run, name: string): Promise<Run> {
  const { tenant } = snapshot.ref;
  const { webhooks } = await getTenantConfig(store, tenant);
  await store.withTenantTransaction(tenant, async (tx) => {
    await writeRun(tx, store, snapshot, run);
    insertEmittedEvent(tx, snapshot, name, webhooks);
  });
  store.listeners.onEventWritten?.();
  return run;
}

async function computeTransition(context: ServiceContext, snapshot: RunSnapshot): Promise<Transition> {
  const { store } = context;
  const { ref, version, program, run, now, events } = snapshot;
  if (now < (run.state.retry?.dueAt ?? 0)) return { run };
  const { step } = getCurrentStep(program, run);
  const hasStarted = run.state.steps[step.id] !== undefined;
  const recipientInputs = needsRecipient(step, hasStarted)
    ? await loadRecipient(context, ref.tenant, run.data, () => markRunFetching(store, ref, version))
    : { recipient: undefined, timeZone: 'UTC' };
  if ('error' in recipientInputs) return { run: retryStep(program, run, now, recipientInputs.error) };
  const partyId = recipientInputs.recipient?.partyId;
  if (partyId && !snapshot.partyId) await recordRunParty(store, ref, partyId);
  const waitResult = step.type === 'wait' ? await loadWaitResult(store, snapshot, step) : undefined;
  return runWithRenderQuota(ref.tenant, () =>
    executeStep(program, run, { ...recipientInputs, now, events, waitResult }),
  );
}

async function advanceSnapshot(context: ServiceContext, snapshot: RunSnapshot): Promise<Run> {
  const { store, gateways } = context;
  const { ref, version, program, now } = snapshot;
  const stopped = await stopRunIfRequested(context, snapshot);
  if (stopped || snapshot.run.state.status !== 'RUNNING') return commitRun(store, snapshot, stopped ?? snapshot.run);

  const { run, effect } = await computeTransition(context, snapshot);
  if (!effect) return commitRun(store, snapshot, run);
  if (effect.type === 'send') return commitSend(store, snapshot, run, effect);
  if ((await getTenantConfig(store, ref.tenant)).restrictions.suspended)
    return commitRun(store, snapshot, retryStep(program, snapshot.run, now, 'The tenant is suspended'));
  if (effect.type === 'emit') return commitEmit(store, snapshot, run, effect.name);

  const calledAt = performance.now();
  await markRunFetching(store, ref, version);
  const remainingMs = (run.state.steps[effect.step.id]?.dueAt ?? now) - now;
  const result = await callTenantService(gateways.egress, snapshot, effect, remainingMs);
  const respondedAt = now + Math.round(performance.now() - calledAt);
  return commitRun(store, snapshot, applyFetchResult(program, run, respondedAt, result));
}

/** Executes the run's current step as far as it can go now. The stored run determines which step that is. */
export function advanceRun(context: ServiceContext, ref: RunRef): Promise<RunProgress> {
  return retryWhileStale(async (): Promise<RunProgress> => {
    const snapshot = await readRunSnapshot(context.store, ref);
    // Only a run that has ended is purged.
    if (!snapshot) return { status: 'COMPLETED', isWaiting: false };
    const run = await advanceSnapshot(context, snapshot);
    reportRunEnd(context, snapshot, run);
    return toRunProgress(snapshot.program, run);
  });
}
