import type { FailCode } from '../notification/notification.ts';
import { getAwaitedReply } from './awaited-reply.ts';
import type { WaitStep } from './definition.ts';
import { findExitEvent, type JourneyEvent } from './events.ts';
import { applyFetchResult, executeStep, type SendEffect, type StepInputs, type WaitResult } from './interpreter.ts';
import type { Program } from './program.ts';
import type { Run } from './run.ts';
import { failStep, getCurrentStep, getWaitEnd, stopRun } from './transitions.ts';

const ASSUMED_FAIL_CODE: FailCode = 'REJECTED';

/** What happens around a simulated run. Times are epoch milliseconds. */
export interface Assumptions {
  events: JourneyEvent[];
  engagements: { step: string; kind: 'seen' | 'clicked'; receivedAt: number }[];
  /** A notification that has none is `SENT` as soon as it is submitted. */
  results: { step: string; status: 'SENT' | 'FAILED'; receivedAt: number }[];
  replies: { text: string; receivedAt: number }[];
  /** The `data` of each `fetch` step, by step id. */
  responses: Record<string, unknown>;
}

export interface SimulationContext extends Pick<StepInputs, 'recipient' | 'timeZone'> {
  /** Resolves to the reason if the notification would be rejected. */
  submit(stepId: string, effect: SendEffect): Promise<string | undefined>;
}

/** Executes `initialRun` to its end on a virtual clock. */
export async function simulateRun(
  program: Program,
  initialRun: Run,
  assumptions: Assumptions,
  { recipient, timeZone, submit }: SimulationContext,
): Promise<Run> {
  const { events, engagements, results, responses } = assumptions;
  const pendingReplies = assumptions.replies.toSorted((left, right) => left.receivedAt - right.receivedAt);
  const arrivalTimes = [...events, ...engagements, ...results, ...pendingReplies].map(({ receivedAt }) => receivedAt);
  const repliesByKey = new Map<string, WaitResult>();
  let run = initialRun;
  let now = run.startedAt;

  /** A reply is discarded if, when it arrives, no notification awaits one. */
  function receiveReplies(): void {
    for (let reply = pendingReplies[0]; reply && reply.receivedAt <= now; reply = pendingReplies[0]) {
      const awaited = getAwaitedReply(program, run);
      if (awaited?.notificationIds.length && !repliesByKey.has(awaited.key))
        repliesByKey.set(awaited.key, { receivedAt: reply.receivedAt, output: { text: reply.text } });
      pendingReplies.shift();
    }
  }

  function findWaitResult({ for: target }: WaitStep): WaitResult | undefined {
    if (target.reply) return repliesByKey.get(getAwaitedReply(program, run)?.key ?? '');
    if (target.result) {
      const { status = 'SENT', receivedAt = now } = results.find(({ step }) => step === target.step) ?? {};
      const failCode = status === 'FAILED' ? ASSUMED_FAIL_CODE : null;
      return receivedAt <= now ? { receivedAt, output: { status, failCode } } : undefined;
    }
    // A click implies that the notification was seen.
    const engagement = engagements.find(
      ({ step, kind, receivedAt }) =>
        step === target.step && receivedAt <= now && (kind === 'clicked' || target.engagement === 'seen'),
    );
    return engagement && { receivedAt: engagement.receivedAt, output: {} };
  }

  while (run.state.status === 'RUNNING') {
    const arrivedEvents = events.filter(({ receivedAt }) => receivedAt <= now);
    const exitEvent = findExitEvent(program, run, arrivedEvents);
    if (exitEvent) return stopRun(run, now, { status: 'EXITED', exitEvent: exitEvent.name }, []);

    const { step } = getCurrentStep(program, run);
    const waitResult = step.type === 'wait' ? findWaitResult(step) : undefined;
    const { run: next, effect } = executeStep(program, run, {
      now,
      recipient,
      timeZone,
      events: arrivedEvents,
      waitResult,
    });
    const rejection = effect?.type === 'send' ? await submit(step.id, effect) : undefined;
    if (rejection !== undefined) return failStep(program, run, now, rejection);
    if (effect?.type === 'fetch' && !Object.hasOwn(responses, step.id))
      return failStep(program, next, now, `the simulation needs responses.${step.id}`);
    run = effect?.type === 'fetch' ? applyFetchResult(program, next, now, { data: responses[step.id] }) : next;

    const waitEnd = getWaitEnd(program, run);
    if (waitEnd === undefined) continue;
    // A reply that is due already arrives before the clock advances.
    now = Math.min(
      waitEnd,
      ...arrivalTimes.filter((time) => time > now),
      Math.max(now, pendingReplies[0]?.receivedAt ?? waitEnd),
    );
    receiveReplies();
  }
  return run;
}
