import type { Step } from './definition.ts';
import { listReachableSteps, listSuccessors, type Program } from './program.ts';
import type { Run } from './run.ts';

export interface AwaitedReply {
  /** Identifies the run's nth reply, and not a step, because a branch may choose the step after the reply arrives. */
  key: string;
  notificationIds: string[];
}

function isReplyWait(step: Step | undefined): boolean {
  return step?.type === 'wait' && step.for.reply === true;
}

/**
 * True if the run can reach a reply wait without submitting a template other than `sentTemplateCodes`. Otherwise its
 * question has not been sent, and a reply to an earlier notification must not answer it.
 */
function canReachWaitWithoutNewTemplate(
  program: Program,
  stepIndex: number,
  sentTemplateCodes: ReadonlySet<string>,
): boolean {
  return listReachableSteps(program, stepIndex, (programStep) => {
    const { step } = programStep;
    const isNewQuestion = step.type === 'send' && step.if === undefined && !sentTemplateCodes.has(step.templateCode);
    return isNewQuestion ? [] : listSuccessors(programStep);
  }).some(({ step }) => isReplyWait(step));
}

/**
 * Returns the notifications whose reply the run's next reply wait receives: those sent since the previous one ended.
 * With none, the wait listens to the earlier notifications, and only from its own start.
 */
export function getAwaitedReply(program: Program, { state }: Run): AwaitedReply | undefined {
  if (state.status !== 'RUNNING' || !listReachableSteps(program, state.stepIndex).some(({ step }) => isReplyWait(step)))
    return undefined;
  const earlierIds: string[] = [];
  const recentIds: string[] = [];
  const recentTemplateCodes = new Set<string>();
  let endedWaitCount = 0;
  for (const { step } of program.steps) {
    const record = state.steps[step.id];
    if (step.type === 'send' && record?.notificationId) {
      recentIds.push(record.notificationId);
      recentTemplateCodes.add(step.templateCode);
    }
    if (!isReplyWait(step) || record?.status !== 'COMPLETED') continue;
    earlierIds.push(...recentIds.splice(0));
    recentTemplateCodes.clear();
    endedWaitCount += 1;
  }
  const key = `reply-${endedWaitCount}`;
  if (!canReachWaitWithoutNewTemplate(program, state.stepIndex, recentTemplateCodes))
    return { key, notificationIds: [] };
  const usesEarlierIds = recentIds.length === 0 && isReplyWait(program.steps[state.stepIndex]?.step);
  return { key, notificationIds: usesEarlierIds ? earlierIds : recentIds };
}
