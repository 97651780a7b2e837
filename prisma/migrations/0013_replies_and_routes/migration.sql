-- The first time that a recipient saw or clicked a notification, from any source.

CREATE TABLE engagements (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  notification_id uuid NOT NULL,
  kind text NOT NULL CHECK (kind IN ('seen', 'clicked')),
  at timestamptz(3) NOT NULL DEFAULT now(),
  PRIMARY KEY (tenant_id, notification_id, kind),
  FOREIGN KEY (tenant_id, notification_id) REFERENCES notifications ON DELETE CASCADE
);

-- The notifications whose reply a journey step waits for. A row can be inserted before its notification.

CREATE TABLE awaited_replies (
  tenant_id text NOT NULL DEFAULT current_tenant() REFERENCES tenants,
  notification_id uuid NOT NULL,
  run_id uuid NOT NULL,
  step_id text NOT NULL,
  written bigint GENERATED ALWAYS AS IDENTITY,
  PRIMARY KEY (tenant_id, notification_id, run_id, step_id)
);
CREATE INDEX awaited_replies_by_run ON awaited_replies (tenant_id, run_id, step_id);

-- `run_id` and `step_id` name the journey step that the reply answered. A reply is purged with its notification.

CREATE TABLE replies (
  tenant_id text NOT NULL DEFAULT current_tenant() REFERENCES tenants,
  id uuid NOT NULL,
  channel text NOT NULL,
  provider_name text NOT NULL,
  address_hash bytea NOT NULL,
  content bytea NOT NULL,
  party_id text,
  notification_id uuid,
  run_id uuid,
  step_id text,
  received_at timestamptz(3) NOT NULL DEFAULT now(),
  written bigint GENERATED ALWAYS AS IDENTITY,
  PRIMARY KEY (tenant_id, id),
  FOREIGN KEY (tenant_id, notification_id) REFERENCES notifications ON DELETE CASCADE
);
CREATE INDEX replies_in_order ON replies (tenant_id, written);
CREATE INDEX replies_by_party ON replies (tenant_id, party_id, written) WHERE party_id IS NOT NULL;
CREATE INDEX replies_by_notification ON replies (tenant_id, notification_id, written) WHERE notification_id IS NOT NULL;
CREATE INDEX replies_by_run ON replies (tenant_id, run_id, step_id) WHERE run_id IS NOT NULL;
CREATE INDEX replies_by_address ON replies (tenant_id, address_hash) WHERE party_id IS NULL;
CREATE INDEX replies_unmatched ON replies (tenant_id, received_at) WHERE notification_id IS NULL;

-- The event types are listed in domain/events/output-events.ts.
ALTER TABLE outbox DROP CONSTRAINT IF EXISTS outbox_type_check;

-- A topic belongs to one tenant, because an unparseable event's dead letter is assigned by topic alone.

CREATE TABLE topic_assignments (
  tenant_id text NOT NULL DEFAULT current_tenant() REFERENCES tenants,
  topic text NOT NULL,
  assigned_at timestamptz(6) NOT NULL DEFAULT now(),
  PRIMARY KEY (tenant_id, topic)
);

-- `definition` is encrypted, because it can hold addresses and content. `active_since` is the time at which the route
-- was enabled on its topic: a consumer group that has no offsets starts there.

CREATE TABLE routes (
  tenant_id text NOT NULL DEFAULT current_tenant() REFERENCES tenants,
  name text NOT NULL,
  definition bytea NOT NULL,
  version uuid NOT NULL,
  active_since timestamptz(3) NOT NULL,
  PRIMARY KEY (tenant_id, name)
);

-- tenancy {
CALL isolate_tenants('engagements', 'awaited_replies', 'replies', 'topic_assignments', 'routes');
GRANT SELECT, INSERT, UPDATE, DELETE ON engagements, awaited_replies, replies, topic_assignments, routes TO tidings_app;
GRANT SELECT ON topic_assignments TO tidings_root;
-- }
