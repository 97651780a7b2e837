import { validateRequest } from '../acceptance/request-validation.ts';
import { InvalidRequestError, isClientError, Problem } from '../errors.ts';
import type { Recipient } from '../recipients/recipient.ts';
import { evaluateCondition, listConditionPaths } from './conditions.ts';
import type { SendStep } from './definition.ts';
import { listVariablePaths } from './expressions.ts';
import { renderFetchUrl } from './fetch-url.ts';
import { listEarlierSteps, listReachableSteps, type Program, type ProgramStep } from './program.ts';
import type { RunData } from './run.ts';
import { resolveSchedule } from './schedule.ts';
import { buildScope } from './scope.ts';
import { omitUnknownEmailFields, renderStepEmail } from './step-email.ts';
import { hasRecipient } from './step-request.ts';

export function toStepProblem(stepId: string, { code, message, issues }: Problem): Problem {
  return new Problem(code, `Step "${stepId}": ${message}`, { issues });
}

/**
 * Removes the issues of step `stepId` about the results of earlier steps, which have no values before the run starts.
 * Returns undefined if no issue remains.
 */
export function omitStepResultIssues(program: Program, stepId: string, problem: Problem): Problem | undefined {
  const stepIndex = program.steps.findIndex(({ step }) => step.id === stepId);
  const earlierIds = listEarlierSteps(program, stepIndex).map(({ id }) => id);
  const issues = problem.issues.filter(({ path }) => {
    const [isAboutSteps, id] = /^variables\.steps\b(?:\.([\w-]+))?/.exec(path) ?? [];
    return !isAboutSteps || (id !== undefined && !earlierIds.includes(id));
  });
  if (issues.length === problem.issues.length) return problem;
  if (issues.length === 0) return undefined;
  return new Problem(problem.code, issues.map(({ path, message }) => `${path} ${message}`).join('; '), { issues });
}

interface StartContext {
  now: number;
  recipient: Recipient | undefined;
  timeZone: string;
}

/**
 * Checks all that is known before a run starts, and returns the `send` steps that it may reach, for the caller to
 * render. A step is exempt if a condition over `variables` or `recipient` already excludes it.
 */
export function checkRunStart(program: Program, data: RunData, { now, recipient, timeZone }: StartContext): SendStep[] {
  const { variables } = data.request;
  validateRequest({ templateCode: '', variables });
  if (variables && 'steps' in variables)
    throw new InvalidRequestError([
      { path: 'variables.steps', code: 'invalid', message: 'is reserved for step results' },
    ]);
  const scope = buildScope(data, recipient);
  const sendSteps: SendStep[] = [];

  /** Returns undefined if the condition depends on a step's result. */
  function evaluateIfKnown(condition: string): boolean | undefined {
    if (listConditionPaths(condition).some(([root]) => root === 'steps')) return undefined;
    return evaluateCondition(condition, scope, timeZone);
  }

  function checkStep({ step, nextIndex, caseIndexes }: ProgramStep): number[] {
    if (step.type === 'exit') return [];
    if (step.type === 'branch') {
      const successors: number[] = [];
      for (const [position, index] of caseIndexes.entries()) {
        const condition = step.cases[position]?.if;
        const holds = condition === undefined || evaluateIfKnown(condition);
        if (holds !== false) successors.push(index);
        if (holds) break;
      }
      return successors;
    }
    if (step.type === 'fetch' && listVariablePaths(step.url).every(([root]) => root === 'variables'))
      renderFetchUrl(step.url, scope, timeZone);
    if (step.type === 'send') {
      const hasPassed = step.at?.date.startsWith('variables.') && resolveSchedule(step.at, scope, timeZone, now) < now;
      if (hasPassed) return [nextIndex];
      const knownStep = omitUnknownEmailFields(step);
      renderStepEmail(data, knownStep, timeZone);
      sendSteps.push(knownStep);
    }
    return [nextIndex];
  }

  listReachableSteps(program, 0, (programStep) => {
    const { step, nextIndex } = programStep;
    try {
      const holds = step.if === undefined || evaluateIfKnown(step.if);
      return [...(holds === false ? [] : checkStep(programStep)), ...(holds ? [] : [nextIndex])];
    } catch (error) {
      throw isClientError(error) ? toStepProblem(step.id, error) : error;
    }
  });
  if (!hasRecipient(data.request) && !data.event && !sendSteps.every(hasRecipient))
    throw new InvalidRequestError([
      { path: 'partyId', code: 'required', message: 'is required without accountId or to' },
    ]);
  return sendSteps;
}
