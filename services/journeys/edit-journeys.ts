import { NotFoundError } from '../../domain/errors.ts';
import type { JourneyDefinition } from '../../domain/journeys/definition.ts';
import { restoreHeaderValues } from '../../domain/journeys/header-secrets.ts';
import { compileProgram } from '../../domain/journeys/program.ts';
import { validateDefinition, validateDefinitionSize } from '../../domain/journeys/validate-definition.ts';
import { LAYOUT_CODE } from '../../domain/templates/email-layout.ts';
import { type Journey, type JourneyEdit, readJourney, saveJourneyRevision } from '../../store/journeys/journeys.ts';
import type { Store } from '../../store/store.ts';
import { readTemplate } from '../../store/templates/templates.ts';
import { runWithRenderQuota } from '../templates/render-quota.ts';

async function checkDefinition(store: Store, tenant: string, definition: JourneyDefinition): Promise<void> {
  validateDefinitionSize(definition);
  const templateCodes = new Set<string>();
  for (const { step } of compileProgram(definition).steps) {
    if (step.type !== 'send' || step.templateCode === LAYOUT_CODE) continue;
    if ((await readTemplate(store, tenant, step.templateCode))?.rows.length) templateCodes.add(step.templateCode);
  }
  await runWithRenderQuota(tenant, () => validateDefinition(definition, templateCodes));
}

export async function saveJourney(store: Store, edit: JourneyEdit, definition: JourneyDefinition): Promise<Journey> {
  await checkDefinition(store, edit.tenant, definition);
  return saveJourneyRevision(store, edit, (current) => restoreHeaderValues(definition, current?.program));
}

/** Saves `revision` as a new revision. It is checked again, because its templates may have been deleted. */
export async function rollBackJourney(store: Store, edit: JourneyEdit, revision: number): Promise<Journey> {
  const restored = await readJourney(store, edit.tenant, edit.code, revision);
  if (!restored) throw new NotFoundError(`Revision ${revision} of this journey was not found`);
  return saveJourney(store, edit, restored.definition);
}
