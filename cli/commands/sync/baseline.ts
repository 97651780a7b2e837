import { createHash, randomUUID } from 'node:crypto';
import { mkdir, rename, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import type { Client } from '../../../client/index.ts';
import { getCacheDirectory } from '../../dev/embedded/cache.ts';
import { ignoreErrorCodes, readFileIfExists } from '../../dev/embedded/files.ts';
import { formatErrorMessage, printLines } from '../../terminal.ts';
import { resolveApiEndpoint } from '../remote/api-client.ts';
import { type SyncChange, type SyncOptions, type SyncPlan, selectChanges } from './plan.ts';

/**
 * The server's resources as of a directory's last pull or push, as content hashes by canonical path. An `ETag` read during
 * a push covers only that push; the baseline detects an edit made at any time since the files were synchronized.
 */
export type Baseline = Map<string, string>;

function hashText(text: string): string {
  return createHash('sha256').update(text).digest('hex');
}

export function toBaseline(files: readonly { path: string; text: string }[]): Baseline {
  return new Map(files.map(({ path, text }) => [path, hashText(text)]));
}

/** Outside `directory`, because a committed baseline would be stale after every push from another checkout. */
async function resolveBaselineFile(client: Client, directory: string, { global }: SyncOptions): Promise<string> {
  const owner = global ? 'global' : `tenant ${(await client.getOwnTenant()).slug}`;
  const key = JSON.stringify([resolve(directory), (await resolveApiEndpoint()).url.replace(/\/+$/, ''), owner]);
  return join(getCacheDirectory(), 'template-baselines', `${hashText(key)}.json`);
}

async function readBaseline(file: string): Promise<Baseline | undefined> {
  const text = await readFileIfExists(file).catch(ignoreErrorCodes('EACCES', 'ENOTDIR'));
  return text === undefined ? undefined : new Map(Object.entries(JSON.parse(text)));
}

/** Only warns on failure: the changes are already applied, and a CI job may have no writable home directory. */
async function writeBaseline(file: string, baseline: Baseline): Promise<void> {
  const temporaryFile = `${file}.${randomUUID()}`;
  try {
    await mkdir(dirname(file), { recursive: true });
    await writeFile(temporaryFile, JSON.stringify(Object.fromEntries(baseline)));
    await rename(temporaryFile, file);
  } catch (error) {
    printLines(`warning: the baseline for the next push was not saved: ${formatErrorMessage(error)}`);
  }
}

/** Returns one message for each of `changes` that would undo an edit made on the server since `baseline`. */
function listConflicts(changes: readonly SyncChange[], baseline: Baseline, server: Baseline): string[] {
  return changes
    .filter(({ path }) => baseline.get(path) !== server.get(path))
    .map(({ path }) => {
      const edit = !server.has(path) ? 'deleted' : baseline.has(path) ? 'changed' : 'added';
      return `${path}: was ${edit} on the server since this directory was last pulled or pushed`;
    });
}

/** Advances `baseline` for every path on which the files and the server agree. */
function advanceBaseline(baseline: Baseline, local: Baseline, server: Baseline): Baseline {
  const advanced = new Map(baseline);
  for (const path of [...baseline.keys(), ...server.keys()]) {
    const hash = server.get(path);
    if (hash !== local.get(path)) continue;
    if (hash === undefined) advanced.delete(path);
    else advanced.set(path, hash);
  }
  return advanced;
}

export interface SyncTarget {
  client: Client;
  directory: string;
  options: SyncOptions;
}

/** Adds the baseline to the changes of a pull. */
export function createPullPlan(
  { client, directory, options }: SyncTarget,
  changes: SyncChange[],
  server: Baseline,
): SyncPlan {
  return {
    changes,
    conflicts: [],
    async finish(isComplete) {
      if (isComplete) await writeBaseline(await resolveBaselineFile(client, directory, options), server);
    },
  };
}

/** Adds conflict detection to the changes of a push. `server` is updated as they are applied. */
export async function createPushPlan(
  { client, directory, options }: SyncTarget,
  changes: readonly SyncChange[],
  local: Baseline,
  server: Baseline,
): Promise<SyncPlan> {
  const file = await resolveBaselineFile(client, directory, options);
  const baseline = (options.force ? undefined : await readBaseline(file)) ?? new Map(server);
  return {
    changes: changes.map((change) => ({
      ...change,
      async apply() {
        await change.apply();
        const savedHash = local.get(change.path);
        if (savedHash === undefined) server.delete(change.path);
        else server.set(change.path, savedHash);
      },
    })),
    conflicts: listConflicts(selectChanges(changes, options), baseline, server),
    // Also after a failure, so that a rerun reports the same conflict and does not overwrite it.
    finish: () => writeBaseline(file, advanceBaseline(baseline, local, server)),
  };
}
