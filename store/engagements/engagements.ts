import type { Engagement } from '../../domain/notification/engagements.ts';
import type { NotificationRef } from '../../domain/notification/notification.ts';
import type { Transaction } from '../database/database.ts';
import { buildWakeByNotificationsSql } from '../journeys/wake-runs.ts';
import { RESOLVED_PARTY_ID_SQL } from '../notifications/lock-notifications.ts';
import type { Store } from '../store.ts';

export interface EngagementTimes {
  notificationId: string;
  seenAt: Date | null;
  clickedAt: Date | null;
}

// A click implies that the message was seen. A digest's members send nothing, and share the engagements of their digest.
const INSERT_ENGAGEMENTS = `
  WITH inserted AS (
    INSERT INTO engagements (notification_id, kind)
    SELECT DISTINCT n.id, implied.kind
    FROM unnest($1::uuid[], $2::text[]) AS input (id, kind),
      LATERAL (VALUES (input.kind), ('seen')) AS implied (kind),
      LATERAL (
        SELECT id FROM notifications WHERE id = input.id
        UNION ALL SELECT id FROM notifications WHERE digest_id = input.id) n
    ORDER BY 1, 2
    ON CONFLICT ON CONSTRAINT engagements_pkey DO NOTHING RETURNING notification_id)
  ${buildWakeByNotificationsSql('SELECT notification_id FROM inserted')}`;

/** Keeps the first time of each kind, and wakes journey runs. Issues no statement if `engagements` is empty. */
export function insertEngagements(tx: Transaction, engagements: readonly Engagement[]): void {
  if (engagements.length === 0) return;
  tx.enqueueStatement(
    INSERT_ENGAGEMENTS,
    engagements.map(({ notificationId }) => notificationId),
    engagements.map(({ kind }) => kind),
  );
}

const SELECT_ENGAGEMENT_TIMES = `
  SELECT id AS "notificationId",
    (SELECT at FROM engagements WHERE notification_id = n.id AND kind = 'seen') AS "seenAt",
    (SELECT at FROM engagements WHERE notification_id = n.id AND kind = 'clicked') AS "clickedAt"
  FROM notifications n WHERE id = $1`;

export async function readEngagements(store: Store, ref: NotificationRef): Promise<EngagementTimes | undefined> {
  return (await store.queryAsTenant<EngagementTimes>(ref.tenant, SELECT_ENGAGEMENT_TIMES, ref.id))[0];
}

const SELECT_OWN_NOTIFICATION = `
  SELECT FROM notifications n WHERE id = $1 AND ($2::text IS NULL OR ${RESOLVED_PARTY_ID_SQL} = $2)`;

/** Returns undefined if the notification does not exist, or if `partyId` is set and is not its recipient. */
export function recordEngagement(
  store: Store,
  { tenant, id }: NotificationRef,
  kind: Engagement['kind'],
  partyId: string | undefined,
): Promise<EngagementTimes | undefined> {
  return store.withTenantTransaction(tenant, async (tx) => {
    if ((await tx.query(SELECT_OWN_NOTIFICATION, id, partyId)).length === 0) return undefined;
    insertEngagements(tx, [{ notificationId: id, kind }]);
    return (await tx.query<EngagementTimes>(SELECT_ENGAGEMENT_TIMES, id))[0];
  });
}
