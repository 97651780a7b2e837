-- `queue.group_id`: the group that last claimed the row. `recheck_at`: when a row that waits for a provider returns to
-- its ordinary partition. `deferrals`: how often the row has been returned to the queue.
ALTER TABLE queue
  ADD COLUMN group_id uuid,
  ADD COLUMN recheck_at timestamptz(3),
  ADD COLUMN deferrals integer NOT NULL DEFAULT 0;

-- The reconciler checks individual workflows only. A group has one job instead.
DROP INDEX queue_started;
CREATE INDEX queue_started ON queue (due_at) WHERE started AND group_id IS NULL;
CREATE INDEX queue_by_group ON queue (tenant_id, group_id) WHERE started AND group_id IS NOT NULL;
CREATE INDEX queue_to_recheck ON queue (recheck_at) WHERE recheck_at IS NOT NULL;

-- Copied from the queue row when the notification ends.
ALTER TABLE notifications ADD COLUMN group_id uuid;
