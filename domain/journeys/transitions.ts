// The state changes of a run. Each function returns a new run, because a commit can lose a race and be computed again.

import type { Program, ProgramStep } from './program.ts';
import type { Run, RunProgress, RunState, StepRecord } from './run.ts';

const INITIAL_RETRY_DELAY_MS = 1_000;
const MAX_RETRY_DELAY_MS = 5 * 60_000;
/** Applies to a step with no timeout of its own, while the directory is down or the tenant is suspended. */
const DEFAULT_RETRY_TIMEOUT_MS = 24 * 3_600_000;

export function getCurrentStep({ steps }: Program, { state }: Run): ProgramStep {
  const programStep = steps[state.stepIndex];
  if (!programStep) throw new RangeError(`stepIndex ${state.stepIndex} is outside the ${steps.length} steps`);
  return programStep;
}

function updateState(run: Run, changes: Partial<RunState>): Run {
  return { ...run, state: { ...run.state, ...changes } };
}

export function updateStepRecord(run: Run, stepId: string, record: StepRecord): Run {
  return updateState(run, { steps: { ...run.state.steps, [stepId]: record } });
}

interface StepResult {
  record?: Partial<StepRecord>;
  /** The value of `steps.<id>`. */
  output?: Record<string, unknown>;
  /** Default: the step that follows. */
  nextIndex?: number;
}

/** Ends the current step, and completes the run if it was the last. */
export function finishStep(program: Program, run: Run, now: number, result: StepResult = {}): Run {
  const { step, nextIndex } = getCurrentStep(program, run);
  const { startedAt = now, dueAt } = run.state.steps[step.id] ?? {};
  const record: StepRecord = { status: 'COMPLETED', startedAt, dueAt, endedAt: now, ...result.record };
  const stepIndex = result.nextIndex ?? nextIndex;
  const isLastStep = stepIndex === program.steps.length;
  const data = { ...run.data, outputs: { ...run.data.outputs, [step.id]: result.output ?? {} } };
  return updateState(updateStepRecord({ ...run, data }, step.id, record), {
    stepIndex,
    retry: undefined,
    ...(isLastStep && { status: step.type === 'exit' && record.status === 'COMPLETED' ? 'EXITED' : 'COMPLETED' }),
    ...(isLastStep && { endedAt: now }),
  });
}

export function skipStep(program: Program, run: Run, now: number, reason: string): Run {
  return finishStep(program, run, now, { record: { status: 'SKIPPED', reason }, output: { skipped: true } });
}

export function failStep(program: Program, run: Run, now: number, reason: string): Run {
  const { id } = getCurrentStep(program, run).step;
  const record: StepRecord = { startedAt: now, ...run.state.steps[id], status: 'FAILED', endedAt: now, reason };
  return updateState(updateStepRecord(run, id, record), {
    status: 'FAILED',
    failReason: `Step "${id}": ${reason}`,
    endedAt: now,
    retry: undefined,
  });
}

/** Schedules another attempt of the current step with exponential backoff, or fails the run after the step's timeout. */
export function retryStep(program: Program, run: Run, now: number, reason: string): Run {
  const { step } = getCurrentStep(program, run);
  const { failureCount = 0, firstFailedAt = now } = run.state.retry ?? {};
  const fetchDeadline = step.type === 'fetch' ? run.state.steps[step.id]?.dueAt : undefined;
  const deadline = fetchDeadline ?? firstFailedAt + DEFAULT_RETRY_TIMEOUT_MS;
  if (now >= deadline) return failStep(program, run, now, `timed out after ${failureCount + 1} attempts: ${reason}`);
  const delayMs = Math.min(INITIAL_RETRY_DELAY_MS * 2 ** failureCount, MAX_RETRY_DELAY_MS);
  const dueAt = Math.min(now + delayMs, deadline);
  return updateState(run, { retry: { failureCount: failureCount + 1, firstFailedAt, dueAt, reason } });
}

export interface StopRequest {
  status: 'EXITED' | 'CANCELLED';
  exitEvent?: string;
}

/** What cancelling one of a run's notifications achieved. */
export interface StopResult {
  notificationId: string;
  isStopped: boolean;
  isTooLate: boolean;
}

/** Applies an exit event or a cancellation. A run that has passed its last step changes only if a send was stopped. */
export function stopRun(run: Run, now: number, request: StopRequest, results: readonly StopResult[]): Run {
  function stopStep(record: StepRecord): StepRecord {
    if (record.status === 'WAITING') return { ...record, status: 'CANCELLED', endedAt: now };
    const result = results.find(({ notificationId }) => notificationId === record.notificationId);
    if (result?.isTooLate) return { ...record, tooLate: true };
    return result?.isStopped ? { ...record, status: 'CANCELLED' } : record;
  }
  const { status } = run.state;
  const changesStatus = status === 'RUNNING' || (status === 'COMPLETED' && results.some(({ isStopped }) => isStopped));
  return updateState(run, {
    steps: Object.fromEntries(Object.entries(run.state.steps).map(([id, record]) => [id, stopStep(record)])),
    retry: undefined,
    ...(changesStatus && { status: request.status, exitEvent: request.exitEvent, endedAt: now }),
  });
}

export function listNotificationIds({ state }: Run): string[] {
  return Object.values(state.steps).flatMap(({ notificationId }) => notificationId ?? []);
}

/** Returns when the current step's timer fires, or undefined if the run is not waiting. */
export function getWaitEnd(program: Program, run: Run): number | undefined {
  const { status, retry, steps } = run.state;
  if (status !== 'RUNNING') return undefined;
  const { step } = getCurrentStep(program, run);
  return retry?.dueAt ?? (step.type === 'fetch' ? undefined : steps[step.id]?.dueAt);
}

export function toRunProgress(program: Program, run: Run): RunProgress {
  const { status } = run.state;
  if (status !== 'RUNNING') return { status, isWaiting: false };
  const { index, step } = getCurrentStep(program, run);
  return { status, step: { index, id: step.id, type: step.type }, isWaiting: getWaitEnd(program, run) !== undefined };
}
