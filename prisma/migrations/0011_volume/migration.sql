-- A foreign key costs a query and a row lock for each inserted row, and a query for each deleted one. These rows are
-- written only with their notification or under its row lock, and the purge deletes them with it.
DO $$
DECLARE
  foreign_key record;
BEGIN
  FOR foreign_key IN SELECT conrelid::regclass AS table_name, conname FROM pg_constraint
    WHERE confrelid = 'notifications'::regclass AND conrelid = ANY('{deliveries,queue,timeline}'::regclass[])
  LOOP
    EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I', foreign_key.table_name, foreign_key.conname);
  END LOOP;
END $$;

-- A part holds its rows as they are inserted, with personal values already encrypted, so one statement unpacks it.
-- Only parts of earlier releases have `notifications`.
ALTER TABLE upload_parts
  ALTER notifications DROP NOT NULL,
  ADD shared_values json,
  ADD notification_rows json,
  ADD delivery_rows json;
ALTER TABLE upload_parts
  ALTER notification_rows SET STORAGE EXTERNAL,
  ALTER delivery_rows SET STORAGE EXTERNAL,
  ALTER identifier_hashes SET STORAGE EXTERNAL;

-- The sum of a batch's rows here is its progress, including purged notifications. Each database session has its own
-- row, so that concurrent transactions never wait for a shared counter.
CREATE TABLE batch_counts (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  batch_id uuid NOT NULL,
  backend_pid integer NOT NULL,
  sent integer NOT NULL,
  failed integer NOT NULL,
  PRIMARY KEY (tenant_id, batch_id, backend_pid)
);

-- tenancy {
ALTER TABLE batches NO FORCE ROW LEVEL SECURITY;
ALTER TABLE notifications NO FORCE ROW LEVEL SECURITY;
-- }
INSERT INTO batch_counts (tenant_id, batch_id, backend_pid, sent, failed)
SELECT
-- tenancy {
  tenant_id,
-- }
  id, 0, purged_sent + sent, purged_failed + failed
FROM batches b, LATERAL (
  SELECT count(*) FILTER (WHERE status = 'SENT') AS sent, count(*) FILTER (WHERE status = 'FAILED') AS failed
  FROM notifications WHERE
-- tenancy {
    tenant_id = b.tenant_id AND
-- }
    batch_id = b.id AND status <> 'QUEUED') counts;
-- tenancy {
ALTER TABLE batches FORCE ROW LEVEL SECURITY;
ALTER TABLE notifications FORCE ROW LEVEL SECURITY;
CALL isolate_tenants('batch_counts');
GRANT SELECT, INSERT, UPDATE ON batch_counts TO tidings_app;
-- }

ALTER TABLE batches DROP purged_sent, DROP purged_failed;
DROP INDEX notifications_ended_by_batch;
CREATE INDEX notifications_unsent_by_batch ON notifications (tenant_id, batch_id, status, batch_row)
  WHERE batch_id IS NOT NULL AND status <> 'SENT';

-- Runs once for each statement. It writes nothing unless the status of a batch row has changed.
CREATE FUNCTION count_batch_results() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  INSERT INTO batch_counts AS counts (tenant_id, batch_id, backend_pid, sent, failed)
  SELECT * FROM (
    SELECT
-- tenancy {
      tenant_id,
-- }
      batch_id, pg_backend_pid(), sum(weight * (status = 'SENT')::integer) AS sent,
      sum(weight * (status = 'FAILED')::integer) AS failed
    FROM (SELECT *, 1 AS weight FROM new_rows UNION ALL SELECT *, -1 FROM old_rows) versions
    WHERE batch_id IS NOT NULL AND status <> 'QUEUED'
    GROUP BY
-- tenancy {
      tenant_id,
-- }
      batch_id) changes
  WHERE sent <> 0 OR failed <> 0
  ON CONFLICT ON CONSTRAINT batch_counts_pkey
  DO UPDATE SET sent = counts.sent + excluded.sent, failed = counts.failed + excluded.failed;
  RETURN NULL;
END $$;
CREATE TRIGGER count_batch_results AFTER UPDATE ON notifications
  REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows EXECUTE FUNCTION count_batch_results();
