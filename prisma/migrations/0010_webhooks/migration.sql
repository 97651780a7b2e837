-- Jobs are claimed for each tenant and kind, so that one backlog does not delay other jobs.
CREATE INDEX jobs_by_partition ON jobs (tenant_id, kind, due_at);
DROP INDEX jobs_due;

-- The time of a webhook delivery's next attempt. It is null once the delivery has ended, and while an existing
-- `webhook` workflow owns it.
ALTER TABLE webhook_deliveries ADD COLUMN due_at timestamptz(3);
CREATE INDEX webhook_deliveries_due ON webhook_deliveries (tenant_id, endpoint, due_at) WHERE due_at IS NOT NULL;
-- Every poll reads past that index's dead entries until a vacuum removes them.
ALTER TABLE webhook_deliveries SET (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 10000);
-- tenancy {
GRANT SELECT (tenant_id, endpoint, due_at) ON webhook_deliveries TO tidings_root;
-- }

-- The inputs of a batch's estimate. `workload` summarizes its rows, and is null for an existing batch.
ALTER TABLE batches ADD COLUMN workload jsonb, ADD COLUMN ended_before_resume integer NOT NULL DEFAULT 0;
