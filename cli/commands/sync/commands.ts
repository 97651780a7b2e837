import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { createApiClient } from '../remote/api-client.ts';
import { planTemplatePull, planTemplatePush, readLocalTemplates } from '../templates/sync.ts';
import { DOCUMENT_KINDS } from './document-kinds.ts';
import { planDocumentPull, planDocumentPush, readLocalDocuments } from './documents.ts';
import { combinePlans, runPlan, type SyncOptions, type SyncPlan, throwIfInvalidFiles } from './plan.ts';

const TEMPLATES_DIRECTORY = 'templates';

/** Writes the saved templates, journeys and routes to subdirectories of `root`. */
export async function pullAll(root: string, options: SyncOptions): Promise<void> {
  const templates = await readLocalTemplates(join(root, TEMPLATES_DIRECTORY), false);
  throwIfInvalidFiles(templates.errors);
  const client = await createApiClient();
  const getTarget = (subdirectory: string) => ({ client, options, directory: join(root, subdirectory) });
  const plans: [string, SyncPlan][] = [
    [TEMPLATES_DIRECTORY, await planTemplatePull(getTarget(TEMPLATES_DIRECTORY), templates)],
  ];
  for (const kind of DOCUMENT_KINDS)
    plans.push([kind.subdirectory, await planDocumentPull(kind, getTarget(kind.subdirectory))]);
  await runPlan(combinePlans(plans), options, 'tidings pull');
}

/** Saves the templates, journeys and routes under `root`. A missing subdirectory is skipped, so it is never pruned. */
export async function pushAll(root: string, options: SyncOptions): Promise<void> {
  const hasSubdirectory = (name: string): boolean => existsSync(join(root, name));
  const templates = await readLocalTemplates(join(root, TEMPLATES_DIRECTORY), true);
  const documentSets = await Promise.all(
    DOCUMENT_KINDS.filter(({ subdirectory }) => hasSubdirectory(subdirectory)).map(async (kind) => ({
      kind,
      ...(await readLocalDocuments(kind, join(root, kind.subdirectory))),
    })),
  );
  throwIfInvalidFiles([templates, ...documentSets].flatMap(({ errors }) => errors));
  if (templates.entries.size === 0 && documentSets.every(({ documents }) => documents.length === 0))
    throw new Error(`${root} has no files in templates/, journeys/ or routes/. Run "tidings pull" to create them.`);

  const client = await createApiClient();
  const getTarget = (subdirectory: string) => ({ client, options, directory: join(root, subdirectory) });
  const plans: [string, SyncPlan][] = [];
  if (hasSubdirectory(TEMPLATES_DIRECTORY))
    plans.push([TEMPLATES_DIRECTORY, await planTemplatePush(getTarget(TEMPLATES_DIRECTORY), templates)]);
  for (const { kind, ...local } of documentSets)
    plans.push([kind.subdirectory, await planDocumentPush(kind, getTarget(kind.subdirectory), local)]);
  await runPlan(combinePlans(plans), options, 'tidings pull');
}
