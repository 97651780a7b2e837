import { assertPrecondition, type Precondition } from '../../domain/preconditions.ts';
import { containsPersonIdentifier } from '../../domain/recipients/person-identifiers.ts';
import { listDeadLetters, readDeadLetters } from '../../store/events/dead-letters.ts';
import {
  assertNoLegalHold,
  deleteDeadLetters,
  deletePerson,
  findPersonNotificationIds,
  type Person,
  redactNotifications,
  redactSuppressions,
} from '../../store/privacy/erasure.ts';
import { findPersonRunIds, findRunNotificationIds, redactRuns } from '../../store/privacy/journey-data.ts';
import { claimRecipientVersion, type RecipientRef, readRecipient } from '../../store/recipients/recipients.ts';
import type { Store } from '../../store/store.ts';
import { getTenantConfig } from '../../store/tenants/tenant-config.ts';
import type { ServiceContext } from '../context.ts';
import { cancelRuns } from '../journeys/stop-runs.ts';
import { cancelNotifications } from '../notifications/cancel.ts';
import { identifyPerson } from './identify-person.ts';

const ERASE_BATCH_SIZE = 500;

function excludeIds(ids: readonly string[], excludedIds: readonly string[]): string[] {
  const excluded = new Set(excludedIds);
  return ids.filter((id) => !excluded.has(id));
}

async function eraseDeadLetters(store: Store, { tenant, partyId, accountIds, addresses }: Person): Promise<void> {
  const identifiers = { ids: new Set([partyId, ...accountIds]), addresses: new Set(addresses) };
  const { region } = (await getTenantConfig(store, tenant)).profile;
  let cursor: string | undefined;
  do {
    const page = await listDeadLetters(store, tenant, { status: 'OPEN', limit: 100, cursor });
    const deadLetters = await readDeadLetters(
      store,
      tenant,
      page.items.map(({ id }) => id),
    );
    const matching = deadLetters.filter(
      ({ record }) => record && containsPersonIdentifier(record, identifiers, region),
    );
    await deleteDeadLetters(
      store,
      tenant,
      matching.map(({ deadLetter }) => deadLetter.id),
    );
    cursor = page.nextCursor ?? undefined;
  } while (cursor);
}

/**
 * Erases a person from every table. The rows used to find the others are deleted last, so that an interrupted erasure
 * can be retried.
 */
export async function erasePerson(
  context: ServiceContext,
  ref: RecipientRef,
  precondition: Precondition,
): Promise<void> {
  const { store } = context;
  const { tenant } = ref;
  const recipient = await readRecipient(store, ref);
  // Both checks are repeated below. Here they reject the request before it calls the directory or unpacks an upload.
  assertPrecondition(precondition, { etag: recipient?.etag, isSaved: recipient !== undefined }, 'recipient');
  await assertNoLegalHold(store, ref, []);

  const { person, referencedIds } = await identifyPerson(context, ref, recipient?.value);
  const matchedIds = await findPersonNotificationIds(store, person);
  const runIds = await findPersonRunIds(store, person, matchedIds);
  await assertNoLegalHold(store, ref, [...matchedIds, ...(await findRunNotificationIds(store, tenant, runIds))]);
  await claimRecipientVersion(store, ref, precondition);

  // Runs come first, so that none submits another notification.
  await cancelRuns(context, tenant, runIds);
  await cancelNotifications(context, tenant, matchedIds);
  // A digest that closed before its members were cancelled has copied their variables.
  const newlyMatchedIds = excludeIds(await findPersonNotificationIds(store, person), matchedIds);
  await cancelNotifications(context, tenant, newlyMatchedIds);
  // A step that notifies someone else has also copied the run's variables.
  const runNotificationIds = excludeIds(await findRunNotificationIds(store, tenant, runIds), [
    ...matchedIds,
    ...newlyMatchedIds,
  ]);
  const ids = [...excludeIds([...matchedIds, ...newlyMatchedIds], referencedIds), ...referencedIds];
  await redactNotifications(store, person, runNotificationIds);
  await redactRuns(store, person, runIds);
  await eraseDeadLetters(store, person);
  await redactSuppressions(store, person);
  for (let start = 0; start < ids.length; start += ERASE_BATCH_SIZE)
    await redactNotifications(store, person, ids.slice(start, start + ERASE_BATCH_SIZE));
  await deletePerson(store, person);
}
