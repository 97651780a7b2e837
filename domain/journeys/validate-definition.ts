import { parseDurationMs } from '../../lib/durations.ts';
import { validateRequest } from '../acceptance/request-validation.ts';
import { InvalidRequestError, type Issue, isClientError } from '../errors.ts';
import { validateCondition } from './conditions.ts';
import {
  DEFAULT_FETCH_TIMEOUT,
  type JourneyDefinition,
  MAX_BRANCH_DEPTH,
  MAX_DEFINITION_BYTES,
  MAX_RUN_DURATION,
  MAX_STEPS,
  type Step,
} from './definition.ts';
import { validateFetchUrl } from './fetch-url.ts';
import {
  compileProgram,
  listEarlierSteps,
  listReachableSteps,
  listSuccessors,
  type Program,
  type ProgramStep,
} from './program.ts';
import { RECIPIENT_SCOPE_FIELDS } from './scope.ts';
import { validateStepEmail } from './step-email.ts';

const MAX_REPORTED_ISSUES = 20;

/** The fields that `steps.<id>` has once the step has run. */
function listOutputFields(step: Step): string[] {
  if (step.type === 'send') return ['notificationId'];
  if (step.type === 'fetch') return ['data'];
  if (step.type !== 'wait') return [];
  const { event, result, reply } = step.for;
  return ['timedOut', ...(event ? ['data'] : result ? ['status', 'failCode'] : reply ? ['text'] : [])];
}

function findReferenceError([root, name, field]: string[], earlierSteps: Step[]): string | undefined {
  if (root === 'variables') return undefined;
  if (root === 'recipient') {
    if (name === undefined || RECIPIENT_SCOPE_FIELDS.includes(name)) return undefined;
    return `recipient has no field "${name}"; it has ${RECIPIENT_SCOPE_FIELDS.join(', ')}`;
  }
  if (root !== 'steps') return `"${root}" is not defined; a path starts with variables, recipient or steps`;
  if (name === undefined) return undefined;
  const step = earlierSteps.find(({ id }) => id === name);
  if (!step) return `no step with the id "${name}" runs before this one`;
  const fields = [...listOutputFields(step), 'skipped'];
  if (field === undefined || fields.includes(field)) return undefined;
  return `step "${name}" has no field "${field}"; it has ${fields.join(', ')}`;
}

function findStepIssues(program: Program, programStep: ProgramStep, templateCodes: ReadonlySet<string>): Issue[] {
  const { step, path, depth, index } = programStep;
  const earlierSteps = listEarlierSteps(program, index);
  const issues: Issue[] = [];

  function addIssue(field: string, message: string | undefined, code: Issue['code'] = 'invalid'): void {
    if (message) issues.push({ path: `${path}.${field}`, code, message });
  }
  function collectIssues(validate: () => void): void {
    try {
      validate();
    } catch (error) {
      if (!isClientError(error)) throw error;
      issues.push(...error.issues.map((issue) => ({ ...issue, path: `${path}.${issue.path}` })));
    }
  }
  function checkSource(field: string, source: string, validate: typeof validateCondition): void {
    collectIssues(() => {
      for (const reference of validate(source, field)) addIssue(field, findReferenceError(reference, earlierSteps));
    });
  }

  if (program.steps.slice(0, index).some((other) => other.step.id === step.id))
    addIssue('id', `another step has the id "${step.id}"`);
  if (step.if !== undefined) checkSource('if', step.if, validateCondition);
  if (step.type === 'fetch') checkSource('url', step.url, validateFetchUrl);
  if (step.type === 'branch') {
    if (depth === MAX_BRANCH_DEPTH)
      addIssue('cases', `branches are nested more than ${MAX_BRANCH_DEPTH} deep`, 'limit_exceeded');
    for (const [position, branchCase] of step.cases.entries())
      checkSource(`cases.${position}.if`, branchCase.if, validateCondition);
  }
  if (step.type === 'send') {
    if (!templateCodes.has(step.templateCode))
      addIssue('templateCode', `no template has the code ${step.templateCode}`);
    if (step.at) addIssue('at.date', findReferenceError(step.at.date.split('.'), earlierSteps));
    if (step.at && step.sendAt) addIssue('sendAt', 'cannot be combined with at');
    if (step.variables && 'steps' in step.variables) addIssue('variables.steps', 'is reserved for step results');
    collectIssues(() => validateRequest(step));
    collectIssues(() => {
      for (const { field, reference } of validateStepEmail(step))
        addIssue(field, findReferenceError(reference, earlierSteps));
    });
  }
  if (step.type === 'wait') {
    const sendIds = earlierSteps.filter(({ type }) => type === 'send').map(({ id }) => id);
    const { step: sendId, reply, event } = step.for;
    if (sendId !== undefined && !sendIds.includes(sendId))
      addIssue('for.step', `no send step with the id "${sendId}" runs before this one`);
    if (reply && sendIds.length === 0) addIssue('for.reply', 'no send step runs before this one');
    if (event !== undefined && program.exitOn.includes(event))
      addIssue('for.event', `"${event}" is in exitOn, so it ends the run instead of this wait`);
  }
  return issues;
}

function getMaxWaitMs(step: Step): number {
  if (step.type === 'delay') return parseDurationMs(step.duration);
  if (step.type === 'wait') return parseDurationMs(step.timeout);
  return step.type === 'fetch' ? parseDurationMs(step.timeout ?? DEFAULT_FETCH_TIMEOUT) : 0;
}

/** The sum of the durations and timeouts on the longest path. */
function computeMaxDurationMs({ steps }: Program): number {
  const remainingMs: number[] = [];
  for (const programStep of steps.toReversed()) {
    const successorMs = listSuccessors(programStep).map((index) => remainingMs[index] ?? 0);
    remainingMs[programStep.index] = getMaxWaitMs(programStep.step) + Math.max(0, ...successorMs);
  }
  return remainingMs[0] ?? 0;
}

/** Throws unless `definition` is within the limits. It is cheap, so it runs before any template is read. */
export function validateDefinitionSize(definition: JourneyDefinition): void {
  const program = compileProgram(definition);
  function fail(message: string): never {
    throw new InvalidRequestError([{ path: 'steps', code: 'limit_exceeded', message }]);
  }
  if (program.steps.length > MAX_STEPS) fail(`has ${program.steps.length} steps; the limit is ${MAX_STEPS}`);
  if (Buffer.byteLength(JSON.stringify(definition)) > MAX_DEFINITION_BYTES)
    fail(`is larger than ${MAX_DEFINITION_BYTES} bytes`);
  if (computeMaxDurationMs(program) > parseDurationMs(MAX_RUN_DURATION))
    fail(`the durations and timeouts on one path add up to more than ${MAX_RUN_DURATION}`);
}

/** Applies the checks that the schema cannot express. `templateCodes` are the templates that exist. */
export function validateDefinition(definition: JourneyDefinition, templateCodes: ReadonlySet<string>): void {
  const program = compileProgram(definition);
  const reachableSteps = listReachableSteps(program, 0);
  const issues = program.steps.flatMap((programStep): Issue[] =>
    reachableSteps.includes(programStep)
      ? findStepIssues(program, programStep, templateCodes)
      : [{ path: programStep.path, code: 'invalid', message: 'never runs, because it follows an exit step' }],
  );
  if (issues.length > 0) throw new InvalidRequestError(issues.slice(0, MAX_REPORTED_ISSUES));
}
