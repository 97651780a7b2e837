-- Only key rotation updates a revision. The numbering continues after a journey is deleted, so an ETag never recurs.
CREATE TABLE journey_revisions (
  tenant_id text NOT NULL DEFAULT current_tenant() REFERENCES tenants,
  code text NOT NULL,
  revision integer NOT NULL,
  definition bytea NOT NULL,
  attachment_ids uuid[] NOT NULL,
  saved_by text NOT NULL,
  saved_at timestamptz(3) NOT NULL DEFAULT now(),
  PRIMARY KEY (tenant_id, code, revision)
);
CREATE INDEX journey_revisions_with_attachments ON journey_revisions (tenant_id, code, revision) WHERE attachment_ids <> '{}';

CREATE TABLE journeys (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  code text NOT NULL,
  revision integer NOT NULL,
  PRIMARY KEY (tenant_id, code),
  FOREIGN KEY (tenant_id, code, revision) REFERENCES journey_revisions
);

-- `due_at` is when to wake the run's workflow: at the end of a wait, or when the claim of `claimed_by` expires. It is
-- null once the run and its workflow have ended. `version` changes with the state, and with each input that arrives.
CREATE TABLE journey_runs (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  id uuid NOT NULL,
  journey_code text NOT NULL,
  revision integer NOT NULL,
  origin text NOT NULL,
  party_id text,
  account_id text,
  address_hashes bytea[] NOT NULL,
  correlation_key text,
  event_names text[] NOT NULL,
  exit_event_names text[] NOT NULL,
  request_hash bytea NOT NULL,
  data bytea,
  status text NOT NULL DEFAULT 'RUNNING' CHECK (status IN ('RUNNING', 'COMPLETED', 'EXITED', 'CANCELLED', 'FAILED')),
  state jsonb NOT NULL,
  version integer NOT NULL DEFAULT 0,
  started_at timestamptz(3) NOT NULL,
  occurred_at timestamptz(3),
  cancelled_at timestamptz(3),
  ended_at timestamptz(3),
  erased_at timestamptz(3),
  due_at timestamptz(3),
  claimed_by uuid,
  claim_count integer NOT NULL DEFAULT 0,
  is_fetching boolean NOT NULL DEFAULT false,
  PRIMARY KEY (tenant_id, id),
  CHECK ((status = 'RUNNING') = (ended_at IS NULL)),
  CHECK (status <> 'RUNNING' OR due_at IS NOT NULL)
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 2000);
CREATE INDEX journey_runs_due ON journey_runs (tenant_id, journey_code, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX journey_runs_claimed ON journey_runs (claimed_by) WHERE claimed_by IS NOT NULL;
CREATE INDEX journey_runs_by_time ON journey_runs (tenant_id, started_at, id);
CREATE INDEX journey_runs_by_journey ON journey_runs (tenant_id, journey_code, started_at, id);
CREATE INDEX journey_runs_by_status ON journey_runs (tenant_id, status, started_at, id);
CREATE INDEX journey_runs_by_party ON journey_runs (tenant_id, party_id, started_at, id) WHERE party_id IS NOT NULL;
CREATE INDEX journey_runs_by_account ON journey_runs (tenant_id, account_id, started_at, id) WHERE account_id IS NOT NULL;
CREATE INDEX journey_runs_by_key ON journey_runs (tenant_id, correlation_key, started_at, id) WHERE correlation_key IS NOT NULL;
CREATE INDEX journey_runs_by_address ON journey_runs (tenant_id, id)
  WHERE party_id IS NULL AND account_id IS NULL AND erased_at IS NULL;

CREATE TABLE journey_notifications (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  notification_id uuid NOT NULL,
  run_id uuid NOT NULL,
  PRIMARY KEY (tenant_id, notification_id),
  FOREIGN KEY (tenant_id, run_id) REFERENCES journey_runs ON DELETE CASCADE
);
CREATE INDEX journey_notifications_by_run ON journey_notifications (tenant_id, run_id);

CREATE TABLE journey_events (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  id uuid NOT NULL,
  name text NOT NULL,
  correlation_key text NOT NULL,
  request_hash bytea NOT NULL,
  data bytea,
  received_at timestamptz(3) NOT NULL,
  occurred_at timestamptz(3),
  PRIMARY KEY (tenant_id, id)
);
CREATE INDEX journey_events_by_key ON journey_events (tenant_id, correlation_key, name, received_at);
CREATE INDEX journey_events_by_time ON journey_events (tenant_id, received_at);

-- A run that an input has reached is served before the runs of its journey whose timers have fired.
CREATE FUNCTION wake_journey_runs(run_ids uuid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF cardinality(run_ids) = 0 THEN
    RETURN;
  END IF;
  UPDATE journey_runs SET version = version + 1, due_at = 'epoch'
  WHERE id = ANY(ARRAY(SELECT id FROM journey_runs WHERE id = ANY(run_ids) ORDER BY id FOR NO KEY UPDATE));
  PERFORM pg_notify('tidings_journeys', '');
END $$;

-- A notification may have no workflow of its own, so its final commit wakes the run that awaits its result. With a
-- trigger, the notifications that no run awaits cost no statement.
ALTER TABLE notifications ADD awaiting_run_id uuid;

CREATE FUNCTION wake_awaiting_run() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  PERFORM wake_journey_runs(ARRAY(SELECT id FROM journey_runs WHERE id = NEW.awaiting_run_id AND ended_at IS NULL));
  RETURN NULL;
END $$;
CREATE TRIGGER wake_awaiting_run AFTER UPDATE OF status ON notifications FOR EACH ROW
  WHEN (NEW.awaiting_run_id IS NOT NULL AND NEW.status <> OLD.status) EXECUTE FUNCTION wake_awaiting_run();

-- For a journey's event, `outbox.notification_id` and `webhook_deliveries.notification_id` hold the run's id.
ALTER TABLE outbox DROP CONSTRAINT IF EXISTS outbox_type_check;

-- Covers every table, so that a new one needs no entry in a list.
CREATE OR REPLACE FUNCTION analyze_grown_tables() RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
  grown regclass;
BEGIN
  FOR grown IN SELECT oid FROM pg_class WHERE relnamespace = to_regnamespace(quote_ident(current_schema()))
    AND relkind = 'r' AND pg_has_role(relowner, 'USAGE')
    AND reltuples < 5000 AND pg_stat_get_live_tuples(oid) > 3 * reltuples + 100
  LOOP
    EXECUTE format('ANALYZE (SKIP_LOCKED) %s', grown);
  END LOOP;
END $$;

-- tenancy {
CALL isolate_tenants('journey_revisions', 'journeys', 'journey_runs', 'journey_notifications', 'journey_events');
GRANT SELECT, INSERT, UPDATE (definition) ON journey_revisions TO tidings_app;
GRANT SELECT, INSERT, UPDATE, DELETE ON journeys, journey_runs, journey_notifications, journey_events TO tidings_app;
GRANT SELECT ON journey_runs TO tidings_root;
-- }
