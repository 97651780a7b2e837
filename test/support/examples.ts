import { cp, glob, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { resolvePackagePath } from '../../lib/package-files.ts';
import type { ApiClient, Json } from '../harness/api-client.ts';
import { createTempDirectory, type OnFinished } from '../harness/temp-directory.ts';
import { launchTidings } from '../harness/tidings-process.ts';
import { waitUntil } from '../harness/wait-until.ts';

/** Returns a function that runs the command line as `api`, with a cache directory of its own. */
export async function createCliRunner(api: ApiClient, onFinished: OnFinished) {
  const XDG_CACHE_HOME = await createTempDirectory(onFinished);
  return async (...args: string[]) => {
    const child = launchTidings(args, { TIDINGS_URL: api.url, TIDINGS_API_KEY: api.apiKey, XDG_CACHE_HOME });
    return { code: await child.exited, stdout: child.stdout(), output: child.output() };
  };
}

/** Saves a copy of `examples/<name>` with `tidings push`, after replacing text in its journeys and routes. */
export async function pushExample(
  api: ApiClient,
  name: string,
  replacements: Record<string, string>,
  onFinished: OnFinished,
): Promise<void> {
  const directory = await createTempDirectory(onFinished);
  await cp(resolvePackagePath('examples', name), directory, { recursive: true });
  const unusedTexts = new Set(Object.keys(replacements));
  for await (const file of glob(join(directory, '{journeys,routes}/*.json'))) {
    let text = await readFile(file, 'utf8');
    for (const [original, replacement] of Object.entries(replacements)) {
      if (text.includes(original)) unusedTexts.delete(original);
      text = text.replaceAll(original, replacement);
    }
    await writeFile(file, text);
  }
  expect([...unusedTexts]).toEqual([]);
  const runCli = await createCliRunner(api, onFinished);
  expect(await runCli('push', directory)).toMatchObject({ code: 0, output: expect.not.stringContaining('warning') });
}

/** Waits until the run with `correlationKey` satisfies `predicate`, which by default tests that it has ended. */
export function waitForRunByKey(
  api: ApiClient,
  correlationKey: string,
  predicate = (run: Json): unknown => run.status !== 'RUNNING',
): Promise<Json> {
  return waitUntil(`the run with the key ${correlationKey}`, async () => {
    const [run] = await api.listItems(`/journey-runs?correlationKey=${correlationKey}`);
    if (!run || !predicate(run)) throw new Error(`The run does not satisfy the predicate: ${JSON.stringify(run)}`);
    return run;
  });
}

export const getStep = ({ steps }: Json, stepId: string): Json => steps.find(({ id }: Json) => id === stepId);
