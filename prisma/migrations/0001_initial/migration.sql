-- Statuses and kinds are text with a CHECK: a comparison of enums is not leakproof, so row-level security would keep
-- it from using an index. Every bytea column but a hash holds AES-256-GCM ciphertext.
--
-- A single-owner installation runs this same file without the blocks between `-- tenancy {` and `-- }`, without the
-- tenant column's lines, and without its place at the head of each key.

-- tenancy {
CREATE FUNCTION current_tenant() RETURNS text LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
  tenant text := current_setting('tidings.tenant', true);
BEGIN
  IF tenant IS NULL OR tenant = '' THEN
    RAISE EXCEPTION 'No tenant is set for this transaction' USING ERRCODE = 'insufficient_privilege';
  END IF;
  RETURN tenant;
END $$;

CREATE TABLE tenants (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  name text NOT NULL,
  created_at timestamptz(3) NOT NULL DEFAULT now(),
  PRIMARY KEY (tenant_id)
);
-- }

-- Tables of the installation

CREATE TABLE installation (
  only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  id text NOT NULL,
  hash_key bytea NOT NULL
);

CREATE TABLE relay_cursors (
  name text PRIMARY KEY,
  position bigint NOT NULL
);

CREATE TABLE kafka_topics (
  group_id text NOT NULL,
  topic text NOT NULL,
  existed_at_first boolean NOT NULL,
  PRIMARY KEY (group_id, topic)
);

CREATE SEQUENCE notification_numbers;
CREATE SEQUENCE event_positions;
CREATE SEQUENCE template_revision_numbers;

CREATE TABLE global_template_policies (
  code text PRIMARY KEY,
  policy jsonb NOT NULL
);

CREATE TABLE global_template_revisions (
  code text NOT NULL,
  channel text NOT NULL,
  locale text NOT NULL,
  revision integer NOT NULL DEFAULT nextval('template_revision_numbers'),
  subject text,
  body text NOT NULL,
  enabled boolean NOT NULL,
  removed boolean NOT NULL,
  saved_by text NOT NULL,
  saved_at timestamptz(3) NOT NULL DEFAULT now(),
  PRIMARY KEY (code, channel, locale, revision)
);

-- Tables of the tenants

CREATE TABLE settings (
  tenant_id text NOT NULL DEFAULT current_tenant() REFERENCES tenants,
  name text NOT NULL,
  value bytea NOT NULL,
  PRIMARY KEY (tenant_id, name)
);

CREATE TABLE api_keys (
  tenant_id text NOT NULL DEFAULT current_tenant() REFERENCES tenants,
  id uuid NOT NULL,
  name text NOT NULL,
  key_hash bytea NOT NULL,
  scopes text[] NOT NULL,
  created_at timestamptz(3) NOT NULL DEFAULT now(),
  revoked_at timestamptz(3),
  PRIMARY KEY (tenant_id, id)
);
CREATE INDEX api_keys_by_hash ON api_keys (key_hash);

-- A deleted provider keeps its row, without its secrets, because deliveries and receipts name it.
CREATE TABLE providers (
  tenant_id text NOT NULL DEFAULT current_tenant() REFERENCES tenants,
  id uuid NOT NULL,
  name text NOT NULL,
  version integer NOT NULL,
  account bytea,
  PRIMARY KEY (tenant_id, id),
  CONSTRAINT providers_name_key UNIQUE (tenant_id, name)
);
-- tenancy {
CREATE INDEX providers_by_id ON providers (id);
-- }

-- The last time that each thing happened at a provider: its health is read from these.
CREATE TABLE provider_signs (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  provider_id uuid NOT NULL,
  sign text NOT NULL,
  at timestamptz(3) NOT NULL,
  PRIMARY KEY (tenant_id, provider_id, sign),
  FOREIGN KEY (tenant_id, provider_id) REFERENCES providers
);

-- Unlogged: after a crash, a fresh clock is as good as the old one.
CREATE UNLOGGED TABLE rate_clocks (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  name text NOT NULL,
  free_at timestamptz NOT NULL,
  PRIMARY KEY (tenant_id, name)
);

CREATE TABLE template_policies (
  tenant_id text NOT NULL DEFAULT current_tenant() REFERENCES tenants,
  code text NOT NULL,
  policy jsonb NOT NULL,
  PRIMARY KEY (tenant_id, code)
);

CREATE TABLE template_revisions (
  tenant_id text NOT NULL DEFAULT current_tenant() REFERENCES tenants,
  code text NOT NULL,
  channel text NOT NULL,
  locale text NOT NULL,
  revision integer NOT NULL DEFAULT nextval('template_revision_numbers'),
  subject text,
  body text NOT NULL,
  enabled boolean NOT NULL,
  removed boolean NOT NULL,
  saved_by text NOT NULL,
  saved_at timestamptz(3) NOT NULL DEFAULT now(),
  PRIMARY KEY (tenant_id, code, channel, locale, revision)
);

CREATE TABLE recipients (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  party_id text NOT NULL,
  details bytea NOT NULL,
  PRIMARY KEY (tenant_id, party_id)
);

CREATE TABLE recipient_accounts (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  account_id text NOT NULL,
  party_id text NOT NULL,
  PRIMARY KEY (tenant_id, account_id),
  FOREIGN KEY (tenant_id, party_id) REFERENCES recipients ON DELETE CASCADE
);
CREATE INDEX recipient_accounts_by_party ON recipient_accounts (tenant_id, party_id);

-- A reader is a party, or for one who has none the hash of an address. `*` stands for every channel or category.
CREATE TABLE preferences (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  reader_kind text NOT NULL CHECK (reader_kind IN ('party', 'address')),
  reader text NOT NULL,
  kind text NOT NULL CHECK (kind IN ('template', 'category')),
  name text NOT NULL,
  channel text NOT NULL,
  enabled boolean NOT NULL,
  PRIMARY KEY (tenant_id, reader_kind, reader, kind, name, channel)
);

-- Outlives the notification, so that a purge never lets an old key send again.
CREATE TABLE accepted_keys (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  notification_id uuid NOT NULL,
  PRIMARY KEY (tenant_id, notification_id)
);

CREATE TABLE notifications (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  id uuid NOT NULL,
  number bigint NOT NULL,
  year_month text NOT NULL,
  template_code text NOT NULL,
  template_revision integer NOT NULL,
  origin text NOT NULL,
  mode text NOT NULL CHECK (mode IN ('all', 'strict', 'first')),
  priority text NOT NULL CHECK (priority IN ('critical', 'normal', 'bulk')),
  sensitive boolean NOT NULL,
  mandatory boolean NOT NULL,
  category text,
  party_id text,
  account_id text,
  named_channels text[] NOT NULL,
  resend_of uuid,
  cancellation_hash bytea,
  batch_id uuid,
  batch_row integer,
  digest_hash bytea,
  digest_id uuid,
  digest_size integer,
  request_hash bytea NOT NULL,
  request bytea,
  created_at timestamptz(3) NOT NULL DEFAULT date_trunc('milliseconds', now()),
  send_at timestamptz(3),
  held_until timestamptz(3),
  expires_at timestamptz(3) NOT NULL,
  expiry_is_fixed boolean NOT NULL,
  lifetime_ms double precision NOT NULL,
  status text NOT NULL DEFAULT 'QUEUED' CHECK (status IN ('QUEUED', 'SENT', 'FAILED')),
  fail_code text,
  fail_reason text,
  ended_at timestamptz(3),
  cancelled_at timestamptz(3),
  erased_at timestamptz(3),
  event_count integer NOT NULL DEFAULT 0,
  PRIMARY KEY (tenant_id, id),
  CHECK ((status = 'QUEUED') = (ended_at IS NULL)),
  CHECK ((status = 'FAILED') = (fail_code IS NOT NULL AND fail_reason IS NOT NULL))
);
CREATE UNIQUE INDEX notifications_by_number ON notifications (tenant_id, number);
CREATE INDEX notifications_by_time ON notifications (tenant_id, created_at, number);
CREATE INDEX notifications_by_status ON notifications (tenant_id, status, created_at, number);
CREATE INDEX notifications_by_template ON notifications (tenant_id, template_code, created_at, number);
CREATE INDEX notifications_by_party ON notifications (tenant_id, party_id, created_at, number) WHERE party_id IS NOT NULL;
CREATE INDEX notifications_by_account ON notifications (tenant_id, account_id, created_at, number) WHERE account_id IS NOT NULL;
CREATE INDEX notifications_to_cancel ON notifications (tenant_id, cancellation_hash)
  WHERE cancellation_hash IS NOT NULL AND status = 'QUEUED';
CREATE INDEX notifications_by_batch ON notifications (tenant_id, batch_id, batch_row) WHERE batch_id IS NOT NULL;
CREATE INDEX notifications_ended_by_batch ON notifications (tenant_id, batch_id, status)
  WHERE batch_id IS NOT NULL AND status <> 'QUEUED';
CREATE INDEX notifications_to_digest ON notifications (tenant_id, digest_hash, greatest(created_at, send_at), number)
  WHERE digest_hash IS NOT NULL AND digest_id IS NULL AND status = 'QUEUED';
CREATE INDEX notifications_by_digest ON notifications (tenant_id, digest_id, status) WHERE digest_id IS NOT NULL;

CREATE TABLE deliveries (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  notification_id uuid NOT NULL,
  channel text NOT NULL,
  slot integer NOT NULL,
  letter bytea,
  address_hash bytea,
  status text NOT NULL DEFAULT 'PENDING' CHECK (status IN (
    'PENDING', 'ACCEPTED', 'DELIVERED', 'RELAYED', 'UNCONFIRMED', 'BOUNCED', 'FAILED', 'SUPPRESSED', 'NO_ADDRESS', 'SKIPPED'
  )),
  fail_code text,
  reason text,
  provider_id uuid,
  provider_name text,
  message_id text,
  attempts integer NOT NULL DEFAULT 0,
  failed_attempts integer NOT NULL DEFAULT 0,
  unknown_outcomes integer NOT NULL DEFAULT 0,
  uncertain_provider_id uuid,
  faulted_provider_ids uuid[] NOT NULL DEFAULT '{}',
  possible_duplicate boolean NOT NULL DEFAULT false,
  lease_id uuid,
  lease_ends_at timestamptz(3),
  started_at timestamptz(3),
  retry_at timestamptz(3),
  give_up_at timestamptz(3),
  wait_ends_at timestamptz(3),
  bounce_grace_ms integer,
  left_gateway boolean NOT NULL DEFAULT false,
  PRIMARY KEY (tenant_id, notification_id, channel, slot),
  FOREIGN KEY (tenant_id, notification_id) REFERENCES notifications ON DELETE CASCADE
);
CREATE INDEX deliveries_by_message ON deliveries (tenant_id, provider_id, message_id) WHERE message_id IS NOT NULL;
CREATE INDEX deliveries_by_address ON deliveries (tenant_id, address_hash) WHERE address_hash IS NOT NULL;

-- One row for each QUEUED notification but the members of digests. Until `started`, `due_at` is when to start its
-- workflow; after that, when to look whether the workflow still exists.
CREATE TABLE queue (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  notification_id uuid NOT NULL,
  number bigint NOT NULL,
  priority text NOT NULL,
  lane text NOT NULL,
  plan jsonb NOT NULL,
  due_at timestamptz(3) NOT NULL,
  started boolean NOT NULL DEFAULT false,
  checks integer NOT NULL DEFAULT 0,
  PRIMARY KEY (tenant_id, notification_id),
  FOREIGN KEY (tenant_id, notification_id) REFERENCES notifications ON DELETE CASCADE
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 2000);
CREATE INDEX queue_waiting ON queue (tenant_id, priority, lane, due_at, number) WHERE NOT started;
CREATE INDEX queue_started ON queue (due_at) WHERE started;

CREATE TABLE timeline (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  notification_id uuid NOT NULL,
  position bigint GENERATED ALWAYS AS IDENTITY,
  at timestamptz(3) NOT NULL,
  entry jsonb NOT NULL,
  PRIMARY KEY (tenant_id, notification_id, position),
  FOREIGN KEY (tenant_id, notification_id) REFERENCES notifications ON DELETE CASCADE
);

CREATE TABLE receipts (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  provider_id uuid NOT NULL,
  message_id text NOT NULL,
  kind text NOT NULL,
  occurrence text NOT NULL,
  details bytea NOT NULL,
  received_at timestamptz(3) NOT NULL DEFAULT now(),
  applied boolean NOT NULL DEFAULT false,
  PRIMARY KEY (tenant_id, provider_id, message_id, kind, occurrence)
);
CREATE INDEX receipts_unapplied ON receipts (received_at) WHERE NOT applied;

-- `position` is given by the relay after the commit, so that a reader who follows it never skips a late one.
CREATE TABLE outbox (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  notification_id uuid NOT NULL,
  sequence_no integer NOT NULL,
  event_id uuid NOT NULL DEFAULT gen_random_uuid(),
  type text NOT NULL CHECK (type IN ('sent', 'failed', 'bounced')),
  payload json NOT NULL,
  occurred_at timestamptz(3) NOT NULL,
  written bigint GENERATED ALWAYS AS IDENTITY,
  position bigint,
  PRIMARY KEY (tenant_id, notification_id, sequence_no)
);
CREATE INDEX outbox_unnumbered ON outbox (written) WHERE position IS NULL;
CREATE INDEX outbox_in_order ON outbox (position) WHERE position IS NOT NULL;
-- tenancy {
CREATE INDEX outbox_by_position ON outbox (tenant_id, position) WHERE position IS NOT NULL;
-- }

-- Lifting one keeps its row, as the record of who was unreachable when, and why. An opt-out at a gateway holds for
-- that gateway's channel: blocking one LINE account does not block the other.
CREATE TABLE suppressions (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  address_hash bytea NOT NULL,
  channel text NOT NULL DEFAULT '*',
  id uuid NOT NULL DEFAULT gen_random_uuid(),
  address bytea NOT NULL,
  source text NOT NULL,
  reason text NOT NULL,
  created_at timestamptz(3) NOT NULL DEFAULT now(),
  lifted_at timestamptz(3),
  lift_reason text,
  PRIMARY KEY (tenant_id, address_hash, channel)
);
CREATE UNIQUE INDEX suppressions_by_id ON suppressions (tenant_id, id);
CREATE INDEX suppressions_by_time ON suppressions (tenant_id, created_at, id);
CREATE INDEX suppressions_lifted ON suppressions (tenant_id, created_at, id) WHERE lifted_at IS NOT NULL;

CREATE TABLE consumed_events (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  event_key text NOT NULL,
  PRIMARY KEY (tenant_id, event_key)
);

CREATE TABLE aggregate_sequences (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  topic text NOT NULL,
  aggregate_id text NOT NULL,
  sequence_no bigint NOT NULL,
  PRIMARY KEY (tenant_id, topic, aggregate_id)
);

CREATE TABLE dead_letters (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  id uuid NOT NULL,
  topic text NOT NULL,
  partition integer NOT NULL,
  "offset" bigint NOT NULL,
  event_id text,
  event_type text,
  reason text NOT NULL,
  detail text NOT NULL,
  record bytea,
  created_at timestamptz(3) NOT NULL DEFAULT now(),
  written bigint GENERATED ALWAYS AS IDENTITY,
  status text NOT NULL DEFAULT 'OPEN' CHECK (status IN ('OPEN', 'REPLAYED', 'DISCARDED')),
  notification_id uuid,
  PRIMARY KEY (tenant_id, id)
);
CREATE INDEX dead_letters_by_status ON dead_letters (tenant_id, status, written);
CREATE INDEX dead_letters_by_reason ON dead_letters (tenant_id, status, reason, written);

-- Work that no notification's workflow owns. Claiming a row pushes `due_at` ahead, so a dead worker's comes round again.
CREATE TABLE jobs (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  kind text NOT NULL,
  subject uuid NOT NULL,
  due_at timestamptz(3) NOT NULL DEFAULT date_trunc('milliseconds', now()),
  PRIMARY KEY (tenant_id, kind, subject)
);
CREATE INDEX jobs_due ON jobs (due_at);

CREATE TABLE throttle_uses (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  throttle_hash bytea NOT NULL,
  notification_id uuid NOT NULL,
  at timestamptz NOT NULL,
  ends_at timestamptz NOT NULL,
  PRIMARY KEY (tenant_id, throttle_hash, notification_id)
);
CREATE INDEX throttle_uses_by_end ON throttle_uses (tenant_id, ends_at);

CREATE TABLE batches (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  id uuid NOT NULL,
  upload_id uuid NOT NULL,
  upload_hash bytea NOT NULL,
  template_code text NOT NULL,
  row_count integer NOT NULL,
  retry_of uuid,
  state text NOT NULL DEFAULT 'RUNNING' CHECK (state IN ('RUNNING', 'PAUSED', 'CANCELLED')),
  created_at timestamptz(3) NOT NULL DEFAULT now(),
  resumed_at timestamptz(3),
  cancelled_up_to integer NOT NULL DEFAULT 0,
  purged_sent integer NOT NULL DEFAULT 0,
  purged_failed integer NOT NULL DEFAULT 0,
  PRIMARY KEY (tenant_id, id)
);
CREATE INDEX batches_by_time ON batches (tenant_id, created_at, id);

-- The checked rows of an upload. They mean nothing until a batch names the upload, and then become notifications.
CREATE TABLE upload_parts (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  upload_id uuid NOT NULL,
  part integer NOT NULL,
  notifications bytea NOT NULL,
  PRIMARY KEY (tenant_id, upload_id, part)
);
ALTER TABLE upload_parts ALTER notifications SET STORAGE EXTERNAL;

-- The count is kept here because a browser asks for it on every page. Its row lock also orders the positions.
CREATE TABLE inboxes (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  party_id text NOT NULL,
  last_position integer NOT NULL,
  unread integer NOT NULL CHECK (unread >= 0),
  PRIMARY KEY (tenant_id, party_id)
);

CREATE TABLE inbox_messages (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  notification_id uuid NOT NULL,
  party_id text NOT NULL,
  position integer NOT NULL,
  template_code text NOT NULL,
  message bytea NOT NULL,
  created_at timestamptz(3) NOT NULL DEFAULT now(),
  read_at timestamptz(3),
  archived_at timestamptz(3),
  PRIMARY KEY (tenant_id, notification_id),
  FOREIGN KEY (tenant_id, party_id) REFERENCES inboxes ON DELETE CASCADE
);
CREATE INDEX inbox_messages_current ON inbox_messages (tenant_id, party_id, position) WHERE archived_at IS NULL;
CREATE INDEX inbox_messages_archived ON inbox_messages (tenant_id, party_id, position) WHERE archived_at IS NOT NULL;
CREATE INDEX inbox_messages_unread ON inbox_messages (tenant_id, party_id, position) WHERE read_at IS NULL;
CREATE INDEX inbox_messages_by_party ON inbox_messages (tenant_id, party_id);

CREATE TABLE webhook_endpoints (
  tenant_id text NOT NULL DEFAULT current_tenant() REFERENCES tenants,
  name text NOT NULL,
  endpoint bytea NOT NULL,
  enabled boolean NOT NULL,
  PRIMARY KEY (tenant_id, name)
);

CREATE TABLE webhook_deliveries (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  id uuid NOT NULL,
  endpoint text NOT NULL,
  notification_id uuid NOT NULL,
  event json NOT NULL,
  status text NOT NULL DEFAULT 'PENDING' CHECK (status IN ('PENDING', 'DELIVERED', 'FAILED')),
  failures integer NOT NULL DEFAULT 0,
  attempts jsonb NOT NULL DEFAULT '[]',
  created_at timestamptz(3) NOT NULL DEFAULT now(),
  written bigint GENERATED ALWAYS AS IDENTITY,
  PRIMARY KEY (tenant_id, id)
);
CREATE INDEX webhook_deliveries_by_endpoint ON webhook_deliveries (tenant_id, endpoint, written);
CREATE INDEX webhook_deliveries_by_notification ON webhook_deliveries (tenant_id, notification_id);

CREATE TABLE legal_holds (
  tenant_id text NOT NULL DEFAULT current_tenant() REFERENCES tenants,
  name text NOT NULL,
  party_id text,
  category text,
  reason text NOT NULL,
  created_at timestamptz(3) NOT NULL DEFAULT now(),
  PRIMARY KEY (tenant_id, name)
);

-- It can never be changed, so it holds no personal data: a party is there only as a keyed hash.
CREATE TABLE audit (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  id uuid NOT NULL,
  written bigint GENERATED ALWAYS AS IDENTITY,
  at timestamptz(3) NOT NULL DEFAULT now(),
  actor text NOT NULL,
  kind text NOT NULL CHECK (kind IN ('change', 'reveal')),
  action text NOT NULL,
  target jsonb NOT NULL,
  fields text[] NOT NULL,
  party_hash bytea,
  notification_id uuid,
  PRIMARY KEY (tenant_id, id)
);
CREATE INDEX audit_in_order ON audit (tenant_id, written);
CREATE INDEX audit_by_kind ON audit (tenant_id, kind, written);
CREATE INDEX audit_by_actor ON audit (tenant_id, actor, written);
CREATE INDEX audit_by_party ON audit (tenant_id, party_hash, written) WHERE party_hash IS NOT NULL;
CREATE INDEX audit_by_notification ON audit (tenant_id, notification_id, written) WHERE notification_id IS NOT NULL;

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE EXCEPTION '% is append-only', TG_TABLE_NAME USING ERRCODE = 'insufficient_privilege';
END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit EXECUTE FUNCTION refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON template_revisions EXECUTE FUNCTION refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON global_template_revisions EXECUTE FUNCTION refuse_change();

-- A prepared plan is kept until its table is analysed, and one made for a few rows reads them all. Autovacuum looks only
-- once a minute, in which a burst can add a hundred thousand.
CREATE FUNCTION analyze_grown_tables() RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
  grown regclass;
BEGIN
  FOR grown IN SELECT oid FROM pg_class WHERE relnamespace = to_regnamespace(quote_ident(current_schema())) AND relname IN (
      'notifications', 'deliveries', 'queue', 'receipts', 'outbox', 'jobs', 'inbox_messages', 'recipients',
      'recipient_accounts', 'consumed_events', 'aggregate_sequences', 'suppressions', 'dead_letters', 'webhook_deliveries')
    AND reltuples < 5000 AND pg_stat_get_live_tuples(oid) > 3 * reltuples + 100
  LOOP
    EXECUTE format('ANALYZE (SKIP_LOCKED) %s', grown);
  END LOOP;
END $$;
REVOKE ALL ON FUNCTION analyze_grown_tables FROM PUBLIC;

-- tenancy {
-- Roles. Tidings never queries as the user it connects as, who may be a superuser and so above every policy.

DO $$
DECLARE
  role_name text;
BEGIN
  FOREACH role_name IN ARRAY ARRAY['tidings_app', 'tidings_root'] LOOP
    BEGIN
      IF to_regrole(role_name) IS NULL THEN
        EXECUTE format('CREATE ROLE %I NOLOGIN', role_name);
      END IF;
    EXCEPTION WHEN duplicate_object OR unique_violation THEN
      -- Roles belong to the cluster, and another database's migration has just made this one.
    END;
    BEGIN
      EXECUTE format('SET LOCAL ROLE %I', role_name);
      SET LOCAL ROLE NONE;
    EXCEPTION WHEN insufficient_privilege THEN
      EXECUTE format('GRANT %I TO CURRENT_USER', role_name);
    END;
    EXECUTE format('GRANT USAGE ON SCHEMA %I TO %I', current_schema(), role_name);
  END LOOP;
END $$;

CREATE PROCEDURE isolate_tenants(VARIADIC table_names text[]) LANGUAGE plpgsql AS $$
DECLARE
  table_name text;
BEGIN
  FOREACH table_name IN ARRAY table_names LOOP
    EXECUTE format('ALTER TABLE %I ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', table_name);
    -- One plan serves every tenant, so it must be made for the largest. Were the planner to see a small tenant's name, or
    -- many distinct ones, it would take any index that begins with the tenant for as good as the right one.
    EXECUTE format('CREATE POLICY own_tenant ON %I TO tidings_app USING (tenant_id = (SELECT current_tenant()))', table_name);
    EXECUTE format('ALTER TABLE %I ALTER tenant_id SET (n_distinct = 1)', table_name);
    EXECUTE format('CREATE POLICY every_tenant ON %I TO tidings_root USING (true)', table_name);
  END LOOP;
END $$;

CALL isolate_tenants(
  'tenants', 'settings', 'api_keys', 'providers', 'provider_signs', 'rate_clocks', 'template_policies',
  'template_revisions', 'recipients', 'recipient_accounts', 'notifications', 'deliveries', 'queue', 'timeline',
  'receipts', 'outbox', 'suppressions', 'consumed_events', 'aggregate_sequences', 'dead_letters', 'preferences',
  'accepted_keys', 'jobs', 'throttle_uses', 'batches', 'upload_parts', 'inboxes', 'inbox_messages', 'webhook_endpoints',
  'webhook_deliveries', 'legal_holds', 'audit'
);

GRANT SELECT, INSERT, UPDATE, DELETE ON
  settings, api_keys, providers, provider_signs, rate_clocks, template_policies, recipients, recipient_accounts,
  notifications, deliveries, queue, receipts, suppressions, consumed_events, aggregate_sequences, dead_letters, timeline,
  outbox, preferences, jobs, throttle_uses, batches, upload_parts, inboxes, inbox_messages, webhook_endpoints,
  webhook_deliveries, legal_holds
  TO tidings_app;
GRANT SELECT, INSERT ON tenants, template_revisions, accepted_keys, audit TO tidings_app;
GRANT SELECT ON global_template_policies, global_template_revisions, relay_cursors TO tidings_app;
GRANT USAGE ON notification_numbers, template_revision_numbers TO tidings_app;

-- The root role finds and claims across tenants. It adds no row to a tenant's table.
GRANT SELECT ON tenants, api_keys, providers, receipts, deliveries TO tidings_root;
GRANT SELECT, UPDATE ON queue, outbox, jobs TO tidings_root;
GRANT SELECT, INSERT, UPDATE ON installation, relay_cursors, kafka_topics, global_template_policies TO tidings_root;
GRANT SELECT, INSERT ON global_template_revisions TO tidings_root;
GRANT USAGE ON template_revision_numbers TO tidings_root;
GRANT EXECUTE ON FUNCTION analyze_grown_tables TO tidings_root;
GRANT SELECT, USAGE, UPDATE ON notification_numbers, event_positions TO tidings_root;
-- }
