-- `size` and `details` are null while the content is being written. An attachment without references is deleted after
-- `expires_at`, and with its last reference in any case.
CREATE TABLE attachments (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  id uuid NOT NULL,
  size integer,
  details bytea,
  created_at timestamptz(3) NOT NULL DEFAULT now(),
  expires_at timestamptz(3),
  PRIMARY KEY (tenant_id, id)
);
CREATE INDEX attachments_by_expiry ON attachments (tenant_id, expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE attachment_chunks (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  attachment_id uuid NOT NULL,
  chunk_index integer NOT NULL,
  content bytea NOT NULL,
  PRIMARY KEY (tenant_id, attachment_id, chunk_index),
  FOREIGN KEY (tenant_id, attachment_id) REFERENCES attachments ON DELETE CASCADE
);
-- Ciphertext does not compress.
ALTER TABLE attachment_chunks ALTER content SET STORAGE EXTERNAL;

-- It has no foreign key to `notifications`, which would add a trigger to the purge of every notification.
CREATE TABLE notification_attachments (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  notification_id uuid NOT NULL,
  attachment_id uuid NOT NULL,
  PRIMARY KEY (tenant_id, notification_id, attachment_id),
  FOREIGN KEY (tenant_id, attachment_id) REFERENCES attachments
);
CREATE INDEX notification_attachments_by_attachment ON notification_attachments (tenant_id, attachment_id);

-- The references of a batch's rows that are not yet unpacked.
CREATE TABLE upload_part_attachments (
  tenant_id text NOT NULL DEFAULT current_tenant(),
  upload_id uuid NOT NULL,
  part integer NOT NULL,
  notification_id uuid NOT NULL,
  attachment_id uuid NOT NULL,
  PRIMARY KEY (tenant_id, upload_id, part, notification_id, attachment_id),
  FOREIGN KEY (tenant_id, upload_id, part) REFERENCES upload_parts ON DELETE CASCADE,
  FOREIGN KEY (tenant_id, attachment_id) REFERENCES attachments
);
CREATE INDEX upload_part_attachments_by_attachment ON upload_part_attachments (tenant_id, attachment_id);

-- The uploads that the encrypted definition names, which the purge must keep.
ALTER TABLE routes ADD attachment_ids uuid[] NOT NULL DEFAULT '{}';

-- tenancy {
CALL isolate_tenants('attachments', 'attachment_chunks', 'notification_attachments', 'upload_part_attachments');
GRANT SELECT, INSERT, UPDATE, DELETE ON attachments, attachment_chunks TO tidings_app;
GRANT SELECT, INSERT, DELETE ON notification_attachments, upload_part_attachments TO tidings_app;
-- }
