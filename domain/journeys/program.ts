import type { JourneyDefinition, Step } from './definition.ts';

/** A step, with its position in the definition. An index equal to the step count is the end of the run. */
export interface ProgramStep {
  step: Step;
  index: number;
  /** Such as `steps.2.cases.0.steps.1`. */
  path: string;
  /** The number of enclosing branches. */
  depth: number;
  /** The step that follows this one, and for a branch all the steps inside it. */
  nextIndex: number;
  /** For a branch: the first step of each case, then that of `else`. */
  caseIndexes: number[];
}

/** A definition flattened in document order, so that one index identifies a run's position and only increases. */
export interface Program {
  steps: ProgramStep[];
  exitOn: string[];
}

function listBranchBodies(step: Step): { path: string; steps: Step[] }[] {
  if (step.type !== 'branch') return [];
  const cases = step.cases.map(({ steps }, index) => ({ path: `cases.${index}.steps`, steps }));
  return [...cases, { path: 'else', steps: step.else ?? [] }];
}

function countSteps(steps: readonly Step[]): number {
  return steps.length + steps.flatMap(listBranchBodies).reduce((sum, body) => sum + countSteps(body.steps), 0);
}

export function compileProgram({ steps: rootSteps, exitOn = [] }: JourneyDefinition): Program {
  const programSteps: ProgramStep[] = [];

  function appendSteps(steps: readonly Step[], parentPath: string, depth: number, continuationIndex: number): void {
    for (const [position, step] of steps.entries()) {
      const index = programSteps.length;
      const path = `${parentPath}.${position}`;
      const nextIndex = position === steps.length - 1 ? continuationIndex : index + countSteps([step]);
      const caseIndexes: number[] = [];
      programSteps.push({ step, index, path, depth, nextIndex, caseIndexes });
      for (const body of listBranchBodies(step)) {
        caseIndexes.push(body.steps.length === 0 ? nextIndex : programSteps.length);
        appendSteps(body.steps, `${path}.${body.path}`, depth + 1, nextIndex);
      }
    }
  }

  appendSteps(rootSteps, 'steps', 0, countSteps(rootSteps));
  return { steps: programSteps, exitOn };
}

/** Returns the indexes that can directly follow a step. */
export function listSuccessors({ step, nextIndex, caseIndexes }: ProgramStep): number[] {
  const successors = step.type === 'exit' ? [] : step.type === 'branch' ? caseIndexes : [nextIndex];
  return step.if === undefined ? successors : [...successors, nextIndex];
}

/** Returns the steps that a run at `startIndex` can still execute, including that step. */
export function listReachableSteps(
  { steps }: Program,
  startIndex: number,
  getSuccessors = listSuccessors,
): ProgramStep[] {
  const reachable = new Set([startIndex]);
  for (const programStep of steps)
    if (reachable.has(programStep.index)) for (const index of getSuccessors(programStep)) reachable.add(index);
  return steps.filter(({ index }) => reachable.has(index));
}

export function listTemplateCodes({ steps }: Program): string[] {
  return steps.flatMap(({ step }) => (step.type === 'send' ? step.templateCode : []));
}

/** Returns the steps that can run before the step at `index`. */
export function listEarlierSteps({ steps }: Program, index: number): Step[] {
  const ancestors = new Set([index]);
  const candidates = steps.slice(0, index);
  for (const candidate of candidates.toReversed())
    if (listSuccessors(candidate).some((successor) => ancestors.has(successor))) ancestors.add(candidate.index);
  return candidates.filter((candidate) => ancestors.has(candidate.index)).map(({ step }) => step);
}
