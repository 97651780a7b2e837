import { join } from 'node:path';
import { TidingsProblem } from '../../../client/index.ts';
import { formatCount, formatErrorMessage, indentLines, printLines } from '../../terminal.ts';
import { formatDiffLines } from './diff.ts';

export interface SyncOptions {
  dryRun?: boolean;
  prune?: boolean;
  global?: boolean;
  inherited?: boolean;
  force?: boolean;
}

export interface SyncChange {
  action: 'add' | 'change' | 'remove';
  /** The canonical path, relative to the synchronized directory. */
  path: string;
  /** The canonical text at the destination and at the source. */
  before: string | undefined;
  after: string | undefined;
  apply(): Promise<unknown>;
}

/** What a pull or a push would do to one directory. Building a plan changes nothing. */
export interface SyncPlan {
  changes: SyncChange[];
  /** One message for each change that would undo an edit on the server. Each starts with the path. */
  conflicts: string[];
  /** Records the baseline. It is called after the changes, with false if one failed, and not in a dry run. */
  finish(isComplete: boolean): Promise<void>;
}

export function throwIfInvalidFiles(errors: readonly string[]): void {
  if (errors.length > 0)
    throw new Error([...errors, `Nothing was changed: ${formatCount(errors.length, 'invalid file')}.`].join('\n'));
}

export function selectChanges(changes: readonly SyncChange[], { prune }: SyncOptions): SyncChange[] {
  return changes.filter(({ action }) => prune || action !== 'remove');
}

/**
 * Combines the plans of subdirectories. Each may refer to the resources of earlier ones, so additions are made in
 * order, and removals afterwards in reverse order.
 */
export function combinePlans(plans: readonly (readonly [subdirectory: string, plan: SyncPlan])[]): SyncPlan {
  const changeLists = plans.map(([subdirectory, { changes }]) =>
    changes.map((change) => ({ ...change, path: join(subdirectory, change.path) })),
  );
  const isRemoval = ({ action }: SyncChange): boolean => action === 'remove';
  return {
    changes: [
      ...changeLists.flat().filter((change) => !isRemoval(change)),
      ...changeLists.toReversed().flat().filter(isRemoval),
    ],
    conflicts: plans.flatMap(([subdirectory, { conflicts }]) => conflicts.map((text) => `${subdirectory}/${text}`)),
    async finish(isComplete) {
      for (const [, plan] of plans) await plan.finish(isComplete);
    },
  };
}

function formatChangeError(error: unknown, conflictAdvice: string): string {
  if (error instanceof TidingsProblem && error.status === 412)
    return `was changed on the server during this push, and was not overwritten\nThe changes above were applied. ${conflictAdvice}`;
  return `${formatErrorMessage(error)}\nThe changes above were applied. Rerun the command to apply the rest.`;
}

function printSummary({ changes }: SyncPlan, options: SyncOptions): void {
  if (!options.prune)
    for (const { action, path } of changes) if (action === 'remove') printLines(`keep    ${path} (--prune removes it)`);
  const changeCount = selectChanges(changes, options).length;
  printLines(
    changeCount === 0
      ? 'Nothing to change.'
      : `${formatCount(changeCount, 'change')}${options.dryRun ? ' would be made' : ' made'}.`,
  );
}

/** Applies the plan, or prints its diff in a dry run. `pullCommand` is named in the advice on a conflict. */
export async function runPlan(plan: SyncPlan, options: SyncOptions, pullCommand: string): Promise<void> {
  const { conflicts } = plan;
  const conflictAdvice = `Commit your files, run "${pullCommand}" and merge, or push with --force to overwrite the server.`;
  if (conflicts.length > 0) {
    const summary = `Nothing was changed: ${formatCount(conflicts.length, 'conflict')}. ${conflictAdvice}`;
    throw new Error([...conflicts, summary].join('\n'));
  }
  for (const { action, path, before, after, apply } of selectChanges(plan.changes, options)) {
    try {
      if (!options.dryRun) await apply();
    } catch (error) {
      await plan.finish(false);
      throw new Error(`${path}: ${formatChangeError(error, conflictAdvice)}`);
    }
    printLines(
      `${action.padEnd(6)}  ${path}`,
      ...(options.dryRun ? formatDiffLines(before, after).map(indentLines) : []),
    );
  }
  printSummary(plan, options);
  if (!options.dryRun) await plan.finish(true);
}
