import { mkdir, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Client, ConditionalOptions, Template } from '../../../client/index.ts';
import { formatErrorMessage, printLines } from '../../terminal.ts';
import { createApiClient } from '../remote/api-client.ts';
import { type Baseline, createPullPlan, createPushPlan, type SyncTarget, toBaseline } from '../sync/baseline.ts';
import { runPlan, type SyncChange, type SyncOptions, type SyncPlan, throwIfInvalidFiles } from '../sync/plan.ts';
import { readTemplateDirectory } from './directory.ts';
import {
  diffEntries,
  type EntryChange,
  getEntryPath,
  getPrecondition,
  serializeEntry,
  type TemplateEntry,
  toEntries,
} from './entries.ts';
import { readEntry, validateEntry } from './read-entry.ts';

const PULL_COMMAND = 'tidings templates pull';

interface LocalTemplates {
  /** Keyed by canonical path; `path` is the file's actual path. */
  entries: Map<string, { entry: TemplateEntry; path: string }>;
  errors: string[];
}

/** With `shouldValidate` false, invalid content is allowed so a pull can overwrite it. */
export async function readLocalTemplates(directory: string, shouldValidate: boolean): Promise<LocalTemplates> {
  const { files, misnamedPaths } = await readTemplateDirectory(directory);
  const errors = shouldValidate
    ? misnamedPaths.map(
        (path) => `${path}: invalid file name; expected TEMPLATE/CHANNEL.locale.liquid or TEMPLATE/policy.json`,
      )
    : [];
  const entries: LocalTemplates['entries'] = new Map();
  for (const file of files) {
    try {
      const entry = readEntry(file);
      const duplicate = entries.get(getEntryPath(entry));
      if (duplicate) throw new Error(`${file.path}: is a duplicate of ${duplicate.path}`);
      entries.set(getEntryPath(entry), { entry, path: file.path });
      if (shouldValidate) validateEntry(file, entry);
    } catch (error) {
      errors.push(formatErrorMessage(error));
    }
  }
  return { entries, errors };
}

function listEntries({ entries }: LocalTemplates): TemplateEntry[] {
  return [...entries.values()].map(({ entry }) => entry);
}

function getSource({ global }: SyncOptions): 'tenant' | 'global' {
  return global ? 'global' : 'tenant';
}

function fetchTemplates({ client, options }: SyncTarget): Promise<Template[]> {
  return Array.fromAsync(client.all(options.global ? 'listGlobalTemplates' : 'listTemplates'));
}

function hashEntries(entries: readonly TemplateEntry[]): Baseline {
  // The server does not distinguish an empty policy from no policy.
  const storedEntries = entries.filter((entry) => 'text' in entry || Object.keys(entry.policy).length > 0);
  return toBaseline(storedEntries.map((entry) => ({ path: getEntryPath(entry), text: serializeEntry(entry) })));
}

function listChanges(
  desired: readonly TemplateEntry[],
  current: readonly TemplateEntry[],
  apply: (change: EntryChange) => Promise<unknown>,
): SyncChange[] {
  const currentTexts = new Map(current.map((entry) => [getEntryPath(entry), serializeEntry(entry)]));
  return diffEntries(desired, current).map((change) => {
    const { action, entry } = change;
    const path = getEntryPath(entry);
    const after = action === 'remove' ? undefined : serializeEntry(entry);
    return { action, path, before: currentTexts.get(path), after, apply: () => apply(change) };
  });
}

export async function planTemplatePull(target: SyncTarget, local: LocalTemplates): Promise<SyncPlan> {
  const { directory, options } = target;
  const source = getSource(options);
  const templates = await fetchTemplates(target);
  const remote = templates.flatMap((template) => toEntries(template, source, options.inherited));
  const changes = listChanges(remote, listEntries(local), async ({ action, entry }) => {
    const path = local.entries.get(getEntryPath(entry))?.path ?? join(directory, getEntryPath(entry));
    if (action === 'remove') return rm(path);
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, serializeEntry(entry));
  });
  if (remote.length === 0)
    printLines('No template has been saved yet. Use --inherited to pull the built-in templates.');
  return createPullPlan(target, changes, hashEntries(templates.flatMap((template) => toEntries(template, source))));
}

/** Returns the template's warnings after the change. Deleting a variant returns undefined. */
export async function saveChange(
  client: Client,
  resourceName: 'Template' | 'GlobalTemplate',
  { action, entry }: EntryChange,
  precondition: ConditionalOptions,
): Promise<string[] | undefined> {
  const { code } = entry;
  if ('policy' in entry) {
    const policy = action === 'remove' ? {} : entry.policy;
    return (await client[`save${resourceName}Policy`]({ code, body: policy }, precondition)).warnings;
  }
  const { channel, locale, ...content } = entry.text;
  const key = { code, channel, locale };
  if (action !== 'remove')
    return (await client[`save${resourceName}Text`]({ ...key, body: content }, precondition)).warnings;
  await client[`delete${resourceName}Text`](key, precondition);
  return undefined;
}

export async function planTemplatePush(target: SyncTarget, local: LocalTemplates): Promise<SyncPlan> {
  const { client, options } = target;
  const source = getSource(options);
  const templates = await fetchTemplates(target);
  const [localEntries, remoteEntries] = [
    listEntries(local),
    templates.flatMap((template) => toEntries(template, source)),
  ];
  // Each response describes the whole template, so a later one supersedes an earlier one.
  const warningsByCode = new Map<string, string[]>();
  const changes = listChanges(localEntries, remoteEntries, async (change) => {
    const { entry } = change;
    const template = templates.find(({ code }) => code === entry.code);
    const precondition = getPrecondition(entry, template, source);
    const warnings = await saveChange(client, options.global ? 'GlobalTemplate' : 'Template', change, precondition);
    if (warnings) warningsByCode.set(entry.code, warnings);
  });
  const plan = await createPushPlan(target, changes, hashEntries(localEntries), hashEntries(remoteEntries));
  return {
    ...plan,
    async finish(isComplete) {
      await plan.finish(isComplete);
      for (const [code, warnings] of warningsByCode)
        for (const warning of warnings) printLines(`warning: ${code}: ${warning}`);
    },
  };
}

export async function pullTemplates(directory: string, options: SyncOptions): Promise<void> {
  const local = await readLocalTemplates(directory, false);
  throwIfInvalidFiles(local.errors);
  const plan = await planTemplatePull({ client: await createApiClient(), directory, options }, local);
  await runPlan(plan, options, PULL_COMMAND);
}

export async function pushTemplates(directory: string, options: SyncOptions): Promise<void> {
  const local = await readLocalTemplates(directory, true);
  throwIfInvalidFiles(local.errors);
  // With --prune, a mistyped directory name would delete every template.
  if (local.entries.size === 0)
    throw new Error(
      `${directory} contains no templates. Run "${PULL_COMMAND} --inherited" to export the built-in templates.`,
    );
  const plan = await planTemplatePush({ client: await createApiClient(), directory, options }, local);
  await runPlan(plan, options, PULL_COMMAND);
}
